"""A tool-loop backend whose model is behind HTTP: its common options, its retries and its bill."""

from __future__ import annotations

import random
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, suppress
from typing import Annotated, Any, ClassVar

from patchbay.backends.api.agent import LoopBackend
from patchbay.backends.api.connection import Exchange, ModelConnection, borrowed_connection, canned_connection
from patchbay.backends.api.failure import Failure, Retries
from patchbay.backends.api.loop import SUBMIT
from patchbay.backends.api.messages import ModelRequest, Prompt, Reply, dollars
from patchbay.backends.api.model import TurnInProgress
from patchbay.backends.auth import backend_environment, explaining_withheld, withheld_headers
from patchbay.backends.interface import CodingAgentConfig, Logged, Readiness, Said, UsedTool, Warned
from patchbay.backends.models import billed, context_window_of, cost_of, has_price
from patchbay.errors import PatchbayError
from patchbay.process.secrets import Redactor
from patchbay.records import Usage
from patchbay.settings.check import AtLeast, Count, Seconds
from patchbay.settings.model import Price

OPTIONS: Mapping[str, Any] = {
    "base_url": str,
    "env": Mapping[str, str],
    "max_turns": Count,
    "max_tokens": Count,
    "context_window": Count,
    "max_retries": Annotated[int, AtLeast(0)],
    "request_timeout": Seconds,
}
_COST_HEADER = "x-litellm-response-cost"
_SILENT_SECONDS = 600.0  # A local model may read a long prompt for minutes.


class RemoteBackend(LoopBackend):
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
    def client(self, connection: ModelConnection) -> Any:
        """The SDK's client, with its own retries off: it would sleep through a cancel."""

    @abstractmethod
    def stream(self, connection: ModelConnection, request: ModelRequest, reply: Reply) -> Iterator[str]:
        """Send the request and fill in `reply`. Yield once for each event: its text, or ""."""

    def adapt(self, failure: Failure, request: ModelRequest) -> Logged | Warned | None:
        """A note for the run if the next request will do without the part that the server has turned down."""
        return None

    def readiness(self) -> Readiness:
        return explaining_withheld(self.credentials(), self.settings, self.provider)

    @property
    def env(self) -> Mapping[str, str]:
        return backend_environment(self.settings, self.provider)

    @property
    def key(self) -> str:
        return self.env.get(self.credential, "").strip()

    @property
    def address(self) -> str | None:
        """The URL of a server that may not be the provider's, and so may have prices of its own."""
        return None

    def base_url(self, variable: str) -> str | None:
        return self.settings.get("base_url") or self.env.get(variable) or None

    def model_for(self, debug: bool) -> str:
        return super().model_for(debug) or self.default_model

    def context_window(self, model: str) -> int | None:
        return self.settings.get("context_window") or context_window_of(f"{self.provider}/{model}", self.address)

    def knows_its_cost(self, model: str, prices: Mapping[str, Price]) -> bool:
        return has_price(f"{self.provider}/{model}", prices, self.address)

    def warm_up(self) -> None:
        from patchbay.backends.api.transport import prepare_routes

        if self.readiness().available:
            cost_of(f"{self.provider}/{self.model_for(False)}", Usage(1, 1), {})
            with suppress(Exception), borrowed_connection() as connection:  # The first request will say what is wrong.
                self.client(connection)
                self.rehearse()
                prepare_routes(self.env)

    def rehearse(self) -> None:
        """Go through a request that is never sent: SDKs build much of what they need on first use."""
        request = ModelRequest(self.model_for(False), "", [SUBMIT], [Prompt("Hello")])
        list(self.stream(canned_connection(self.sample_event), request, Reply()))

    def answer(self, compose: Callable[[], ModelRequest], progress: TurnInProgress) -> Reply:
        if not (self.key.isascii() and self.key.isprintable()):
            raise PatchbayError(
                f"{self.credential} holds a character that no key has. Set it again.", "bad_credentials"
            )
        retries = Retries(progress.turn, self.settings.get("max_retries"))
        while True:
            request = compose()
            try:
                return self.attempt(request, progress)
            except Failure as failure:
                if news := self.adapt(failure, request):
                    progress.emit(news)
                    continue
                delay = retries.next_delay(failure)
                failure.message = Redactor(self.env, {"API_KEY": self.key})(failure.message)
                error = failure.as_error(request.model, self.credential)
                if delay is None:
                    raise error from None
                progress.emit(Logged(str(error)))
                progress.emit(UsedTool(f"Retrying in {delay:.1f} s. {failure.host}: {failure.reason}"))
            # Runs that failed together should not return together.
            progress.turn.cancel.sleep(delay * random.uniform(1, 1.2))

    def prepare(self, connection: ModelConnection) -> None:
        connection.patience = self.settings.get("request_timeout", _SILENT_SECONDS)
        connection.env = self.env
        connection.withheld_headers = withheld_headers(self.settings, self.provider)

    def attempt(self, request: ModelRequest, progress: TurnInProgress) -> Reply:
        reply = Reply()

        def stream(connection: ModelConnection) -> Iterator[str]:
            self.prepare(connection)
            yield from self.stream(connection, request, reply)
            if reply.cost is None and connection.response:  # It is zero if it was sent before the cost was known.
                reply.cost = dollars(connection.response.headers.get(_COST_HEADER)) or None
            if reply.ending == "cut":
                raise Failure("broken", "the stream ended early")

        pieces = []
        try:
            with closing(Exchange(stream).texts(progress.turn.cancel)) as texts:
                for text in texts:
                    pieces.append(text)
                    progress.emit(Said(text))
        finally:
            if reply.usage or reply.ending != "cut":
                model, prices = f"{self.provider}/{request.model}", progress.workplace.prices
                cost = billed(model, reply.usage, prices, self.address, reply.cost, reply.cached_for_an_hour)
                progress.count(cost, reply.usage)
        if pieces:
            progress.emit(Said("\n"))
        reply.text = "".join(pieces)
        return reply
