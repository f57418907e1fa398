"""JSON-RPC in both directions over a live program's pipes, as Codex and the ACP agents speak it."""

from __future__ import annotations

import itertools
from abc import abstractmethod
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from patchbay.backends.programs.call import Call
from patchbay.backends.programs.dialogue import Dialogue
from patchbay.backends.programs.output import ODD_SHAPE
from patchbay.backends.programs.program import Program
from patchbay.backends.programs.wire import Wire
from patchbay.errors import PatchbayError
from patchbay.process.cancel import Cancel

# It gives the result of a request of the program's. It may wait for the user, until the signal withdraws the request.
Answering = Callable[[Cancel], Mapping[str, Any]]


class RpcRefusal(PatchbayError):
    """The program answered a request with an error."""

    def __init__(self, program: str, error: Mapping[str, Any]) -> None:
        self.number, self.reason, self.data = error.get("code"), str(error.get("message")), error.get("data")
        super().__init__(f"{program} failed ({self.number}): {self.reason[:1500]}")


class JsonRpcDialogue(Dialogue):
    def __init__(self, program: Program, wire: Wire) -> None:
        super().__init__(program, wire)
        self._numbers = itertools.count(1)
        self._awaited: dict[int, Callable[[dict[str, Any]], object]] = {}

    @abstractmethod
    def on_notification(self, call: Call, method: str, params: dict[str, Any]) -> None:
        """It must not wait."""

    @abstractmethod
    def on_request(self, call: Call, method: str, params: dict[str, Any]) -> Answering | None:
        """None for a method that we do not offer."""

    def request(self, call: Call, method: str, params: Mapping[str, Any]) -> dict[str, Any]:
        """The result. Other messages are handled meanwhile."""
        replies: list[dict[str, Any]] = []
        self._awaited[self.request_later(method, params)] = replies.append
        self.listen_until(call, lambda: replies)
        if error := replies[0].get("error"):
            raise RpcRefusal(self.program.config.agent_type, error)
        return replies[0].get("result") or {}

    def request_later(self, method: str, params: Mapping[str, Any]) -> int:
        """Nobody waits for the result."""
        number = next(self._numbers)
        self._send(id=number, method=method, params=params)
        return number

    def notify(self, method: str, params: Mapping[str, Any]) -> None:
        self._send(method=method, params=params)

    def on_message(self, call: Call, message: dict[str, Any]) -> None:
        match message:
            case {"method": str(method), "id": int(number) | str(number)}:
                answering = None
                try:
                    answering = self.on_request(call, method, message.get("params") or {})
                finally:  # Unanswered, the program would wait for ever.
                    if answering:
                        self.answer_later(number, partial(self._reply, number, answering))
                    else:
                        self._send(id=number, error={"code": -32601, "message": f"Patchbay does not offer {method}."})
            case {"method": str(method)}:
                self.on_notification(call, method, message.get("params") or {})
            case {"id": int(number)} if number in self._awaited:
                self._awaited.pop(number)(message)

    def _reply(self, number: int | str, answering: Answering, withdrawn: Cancel) -> None:
        try:
            self._send(id=number, result=answering(withdrawn))
        except ODD_SHAPE as error:
            self._send(id=number, error={"code": -32602, "message": f"Patchbay cannot read that request: {error!r}"})

    def _send(self, **fields: object) -> None:
        self.send({"jsonrpc": "2.0", **fields})
