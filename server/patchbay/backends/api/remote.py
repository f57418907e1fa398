"""A tool-loop backend whose model is behind HTTP: its common options, its retries and its bill."""

from __future__ import annotations

import random
import threading
from abc import abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import closing, suppress
from typing import Annotated, Any, ClassVar

from patchbay.backends.addresses import backend_environment, explaining_withheld, withheld_headers
from patchbay.backends.api.agent import LoopAgent
from patchbay.backends.api.connection import Connection, borrowed_connection, canned_connection
from patchbay.backends.api.conversation import Prompt, Reply, Turn
from patchbay.backends.api.exchange import Exchange
from patchbay.backends.api.failure import Failure
from patchbay.backends.api.loop import SUBMIT
from patchbay.backends.base import CodingAgentConfig, Readiness
from patchbay.backends.pricing import cost_of
from patchbay.errors import PatchbayError
from patchbay.process.secrets import Redactor
from patchbay.records import Usage
from patchbay.settings.model import AtLeast, Count, Seconds

OPTIONS: Mapping[str, Any] = {
    "base_url": str,
    "env": Mapping[str, str],
    "max_turns": Count,
    "max_tokens": Count,
    "max_retries": Annotated[int, AtLeast(0)],
    "request_timeout": Seconds,
}
_RETRIES = 3
_SILENT_SECONDS = 600.0  # A local model may read a long prompt for minutes.


class RemoteAgent(LoopAgent):
    capabilities = frozenset({"cost_tracking", "streaming"})
    default_model: ClassVar[str]
    provider: ClassVar[str]  # Whose prices and variables apply.
    sample_event: ClassVar[Mapping[str, Any]] = {"type": "ping"}

    def __init__(self, config: CodingAgentConfig) -> None:
        super().__init__(config)
        self.settings = config.agent_specific

    @property
    @abstractmethod
    def credential(self) -> str:
        """The name of the variable that pays."""

    @abstractmethod
    def credentials(self) -> Readiness:
        """Whether anything could pay."""

    @abstractmethod
    def client(self, connection: Connection) -> Any:
        """The SDK's client, with its own retries off: it would sleep through a cancel."""

    @abstractmethod
    def stream(self, connection: Connection, turn: Turn, reply: Reply) -> Iterator[str]:
        """Send the request and fill in `reply`. Yield once for each event: its text, or ""."""

    def adapt(self, failure: Failure, turn: Turn) -> bool:
        """Whether the next request will leave out something that the server has turned down."""
        return False

    def readiness(self) -> Readiness:
        return explaining_withheld(self.credentials(), self.settings, self.provider)

    @property
    def env(self) -> Mapping[str, str]:
        return backend_environment(self.settings, self.provider)

    @property
    def key(self) -> str:
        return self.env.get(self.credential, "").strip()

    def base_url(self, variable: str) -> str | None:
        return self.settings.get("base_url") or self.env.get(variable) or None

    def model_for(self, debug_mode: bool) -> str:
        return super().model_for(debug_mode) or self.default_model

    def warm_up(self) -> None:
        if self.readiness().available:
            self._cost(self.model_for(False), Usage(1, 1))
            with suppress(Exception), borrowed_connection() as connection:  # The first request will say what is wrong.
                self.client(connection)
                self.rehearse()

    def rehearse(self) -> None:
        """Go through a request that is never sent: SDKs build much of what they need on first use."""
        turn = Turn(self.model_for(False), "", [SUBMIT], [Prompt("Hello")])
        list(self.stream(canned_connection(self.sample_event), turn, Reply()))

    def answer(self, turn: Turn) -> Reply:
        if not (self.key.isascii() and self.key.isprintable()):
            raise PatchbayError(f"{self.credential} holds a character that no key has. Set it again.")
        attempt = 0
        while True:
            try:
                return self._attempt(turn)
            except Failure as failure:
                if self.adapt(failure, turn):
                    continue
                delay = failure.delay(attempt) if attempt < self.settings.get("max_retries", _RETRIES) else None
                explained = self._explained(failure, turn.model)
                if delay is None:
                    raise PatchbayError(explained) from None
            self.context.log(explained)
            self.context.emit("tool", f"Retrying in {delay:.1f} s")
            self._wait(delay * random.uniform(1, 1.2))  # Runs that failed together should not return together.
            attempt += 1

    def _attempt(self, turn: Turn) -> Reply:
        reply = Reply()

        def stream(connection: Connection) -> Iterator[str]:
            connection.patience = self.settings.get("request_timeout", _SILENT_SECONDS)
            connection.withheld_headers = withheld_headers(self.settings, self.provider)
            yield from self.stream(connection, turn, reply)
            if reply.ending == "cut":
                raise Failure("broken", "the stream ended early")

        pieces = []
        try:
            with closing(Exchange(stream).texts(self.context.cancel)) as texts:
                for text in texts:
                    pieces.append(text)
                    self.context.emit("text", text)
        finally:
            if reply.usage or reply.ending != "cut":
                self.count(self._cost(turn.model, reply.usage) if reply.usage else None, reply.usage)
        if pieces:
            self.context.emit("text", "\n")
        reply.text = "".join(pieces)
        return reply

    def _cost(self, model: str, usage: Usage) -> float | None:
        return cost_of(f"{self.provider}/{model}", usage, self.context.prices)

    def _explained(self, failure: Failure, model: str) -> str:
        failure.message = Redactor(self.env, {"API_KEY": self.key})(failure.message)
        return failure.explained(model, self.credential)

    def _wait(self, seconds: float) -> None:
        stopped = threading.Event()
        with self.context.cancel.on_stop(stopped.set):
            stopped.wait(seconds)
        self.context.cancel.check()
