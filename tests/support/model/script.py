"""What a test tells the model to say, and what it learns of each request."""

import json
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple


class Call(NamedTuple):
    """A tool call. A string is sent as it is: broken JSON or, in the Responses API, a custom tool's input."""

    name: str
    arguments: Any


SUBMIT = Call("submit", {"summary": "Change the value"})


def edit(file_path, old_text, new_text):
    return Call("edit_file", {"file_path": file_path, "old_text": old_text, "new_text": new_text})


@dataclass
class Reply:
    """`ending` is one of:

    complete, token_limit, blocked, empty: the model's own ways to stop;
    cut: the stream ends without its closing events; dropped: the connection breaks there;
    error: an overload is reported there; hang: silence from there on; silent: not even headers.
    """

    calls: list = field(default_factory=list)
    text: str = "Done."
    ending: str = "complete"
    thinking: str = ""
    status: int = 200
    error: str = "scripted failure"  # The message that goes with a status other than 200.
    headers: dict = field(default_factory=dict)
    input_tokens: int = 1000  # The cached ones included.
    output_tokens: int = 100
    cached_tokens: int = 0

    def __post_init__(self):
        if self.ending == "empty":
            self.calls, self.text = [], ""

    @property
    def finished(self):
        return self.ending in ("complete", "token_limit", "blocked", "empty")


@dataclass
class Request:
    number: int
    path: str
    headers: dict  # Names are in lower case.
    body: str
    port: int  # The client's: equal for requests on one connection.

    @cached_property
    def json(self):
        return json.loads(self.body)


def as_text(arguments):
    return arguments if isinstance(arguments, str) else json.dumps(arguments)


def halves(text):
    """Streams deliver text in pieces, cut anywhere."""
    return [piece for piece in (text[: len(text) // 2], text[len(text) // 2 :]) if piece]


def sse(event, named=True):
    name = f"event: {event['type']}\n" if named else ""
    return f"{name}data: {json.dumps(event)}\n\n".encode()
