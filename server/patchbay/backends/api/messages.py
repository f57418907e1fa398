"""The messages to and from a model, in terms that belong to no one API, and the history that they make up."""

from __future__ import annotations

import json
import math
import os
from base64 import b64encode
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from patchbay.backends.interface import AttachedImage
from patchbay.records import Usage
from patchbay.text.models.replies import sendable_json
from patchbay.tools.tool import Tool

Ending = Literal["complete", "cut", "token_limit", "context_limit", "blocked", "malformed"]
CacheLifetime = Literal["1h", "5m", "off"]


@dataclass
class ToolCall:
    name: str
    arguments: object  # As the model gave them: an object, if all is well.
    id: str = ""
    fault: str = ""  # Why it could not be read.

    @property
    def sendable_arguments(self) -> dict[str, Any]:
        """Broken JSON is not sent back: servers parse the history, and would refuse all of it."""
        return self.arguments if isinstance(self.arguments, dict) else {}


class WithImages(str):
    """A tool's text, with the pictures that it names."""

    images: Sequence[AttachedImage] = ()


@dataclass(frozen=True)
class ToolResult:
    call: ToolCall
    text: str
    failed: bool = False
    images: Sequence[AttachedImage] = ()

    @property
    def marked(self) -> str:
        """The text, for an API that has no flag for a failure."""
        return f"Error: {self.text}" if self.failed else self.text


@dataclass
class Reply:
    """It is filled in as it streams, and counts as cut until the model says why it stopped."""

    text: str = ""
    calls: list[ToolCall] = field(default_factory=list)
    ending: Ending = "cut"
    stop_reason: str = ""  # In the API's own words.
    usage: Usage | None = None
    cached_for_an_hour: int = 0  # Of the tokens that were written to the cache. They cost more.
    cost: float | None = None  # In US dollars, if the service tells.
    # As the API wants it back, with its signed reasoning. Without this, it is made up from the text and the calls.
    native: list[Any] = field(default_factory=list)
    reasoning_scope: Hashable = None  # Where those signatures are valid.
    is_written: bool = False  # Its calls were read out of its text, so their results go back as text.


@dataclass(frozen=True)
class Prompt:
    """Our side's turn: the results of the last reply's calls, then any images and words."""

    text: str = ""
    results: Sequence[ToolResult] = ()
    images: Sequence[AttachedImage] = ()


@dataclass(frozen=True)
class ModelRequest:
    """What a model is asked."""

    model: str
    instructions: str
    tools: Sequence[Tool]
    messages: Sequence[Prompt | Reply]
    cache: CacheLifetime = "off"  # For how long a later request may go on from this one.
    cache_key: str = ""  # The same for all such requests.
    has_mcp_tools: bool = False
    rewrite_tokens: int | None = None  # If a rewrite is asked for: the most that one could need.


def reported_cost(usage: Mapping[str, Any] | None) -> float | None:
    """What a gateway has added to the token counts. With the user's own key, OpenRouter's `cost` is only its fee."""
    match usage:
        case {"is_byok": True, "cost": fee, "cost_details": {"upstream_inference_cost": float(bill) | int(bill)}}:
            return dollars(bill + (dollars(fee) or 0))
        case {"cost": {"total_cost": cost}} | {"cost": cost}:
            return dollars(cost)
    return None


def dollars(value: Any) -> float | None:
    try:
        return float(value) if 0 <= float(value) < math.inf else None
    except (TypeError, ValueError):
        return None


def parsed(arguments: object) -> object:
    """A call's arguments out of their JSON. What cannot be read stays as it is, for the tool to say why."""
    try:
        return sendable_json(json.loads(arguments or "{}", strict=False)) if isinstance(arguments, str) else arguments
    except (ValueError, RecursionError):
        return arguments


def in_base64(image: AttachedImage) -> str:
    return b64encode(image.data).decode()


def data_url(image: AttachedImage) -> str:
    return f"data:{image.media_type};base64,{in_base64(image)}"


def sendable(text: str) -> str:
    """Half an emoji from an editor, or a file name that is not UTF-8, cannot be put in a request."""
    return text.encode(errors="replace").decode()


class ModelHistory:
    """The two sides take turns, and ours has the first and the last. No call is ever in it without its result."""

    def __init__(self) -> None:
        self.id = os.urandom(8).hex()
        self.newest_requests: list[str] = []  # What the present run has asked for, steering included.
        self.is_compacted = False
        self._exchanges: list[tuple[Prompt, Reply]] = []
        self._unanswered = Prompt()

    @property
    def messages(self) -> list[Prompt | Reply]:
        return [*(message for exchange in self._exchanges for message in exchange), self._unanswered]

    @property
    def images(self) -> list[AttachedImage]:
        return [image for message in self.messages if isinstance(message, Prompt) for image in message.images]

    def messages_for(self, reasoning_scope: Hashable) -> list[Prompt | Reply]:
        """The messages to send. A reply from another scope goes back without its reasoning, which would be refused."""
        return [
            replace(message, native=[])
            if isinstance(message, Reply) and message.reasoning_scope != reasoning_scope
            else message
            for message in self.messages
        ]

    def add_words(self, text: str, images: Sequence[AttachedImage] = ()) -> None:
        """The words join our last message: some servers refuse two turns in a row from one side."""
        self._unanswered = _with_words(self._unanswered, sendable(text), [*self._unanswered.images, *images])

    def add_reply(self, reply: Reply, results: Sequence[ToolResult]) -> None:
        self._exchanges.append((self._unanswered, reply))
        as_text = "\n\n".join(result.marked for result in results)
        # Few services take an image inside a result, and all take one after it.
        images = [image for result in results for image in result.images]
        results = [replace(result, images=()) for result in results]
        self._unanswered = Prompt(as_text, (), images) if reply.is_written else Prompt("", results, images)

    def compact_to(self, text: str, images: Sequence[AttachedImage]) -> None:
        self._exchanges, self._unanswered, self.is_compacted = [], Prompt(sendable(text), images=images), True

    def replace_words(self, old: str, new: str) -> None:
        """Replace that text in every prompt of the history."""

        def mended(prompt: Prompt) -> Prompt:
            return replace(prompt, text=prompt.text.replace(old, new))

        self._exchanges = [(mended(prompt), reply) for prompt, reply in self._exchanges]
        self._unanswered = mended(self._unanswered)
        self.newest_requests = [sendable(request).replace(old, new) for request in self.newest_requests]

    def drop_reasoning(self) -> bool:
        """Whether there was any to drop."""
        signed = [reply for _, reply in self._exchanges if any(reply.native)]
        for reply in signed:
            reply.native = []
        return bool(signed)

    def drop_images(self, refused: Sequence[AttachedImage]) -> None:
        def without_them(prompt: Prompt) -> Prompt:
            notes = [f"[The image {each.name} could not be sent.]" for each in prompt.images if each in refused]
            kept = [image for image in prompt.images if image not in refused]
            return _with_words(prompt, sendable("\n".join(notes)), kept)

        self._exchanges = [(without_them(prompt), reply) for prompt, reply in self._exchanges]
        self._unanswered = without_them(self._unanswered)
        self.drop_reasoning()  # A signature may cover all that came before it.


def _with_words(prompt: Prompt, text: str, images: Sequence[AttachedImage]) -> Prompt:
    return replace(prompt, text="\n\n".join(filter(None, [prompt.text, text])), images=images)
