"""The messages to and from a model, in terms that belong to no one API."""

from __future__ import annotations

import json
import math
from base64 import b64encode
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from patchbay.backends.interface import AttachedImage
from patchbay.records import Usage
from patchbay.text.models.replies import sendable_json
from patchbay.tools.tool import Tool

Ending = Literal["complete", "cut", "token_limit", "context_limit", "blocked", "malformed"]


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


@dataclass(frozen=True)
class ToolResult:
    call: ToolCall
    text: str
    failed: bool = False

    @property
    def marked(self) -> str:
        """For an API that has no flag for a failure."""
        return f"Error: {self.text}" if self.failed else self.text


@dataclass
class Reply:
    """It is filled in as it streams, and counts as cut until the model says why it stopped."""

    text: str = ""
    calls: list[ToolCall] = field(default_factory=list)
    ending: Ending = "cut"
    stop_reason: str = ""  # In the API's own words.
    usage: Usage | None = None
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
    read_only: bool = False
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
