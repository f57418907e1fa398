"""OpenAI, and any server that speaks its chat completions: Ollama, llama.cpp, vLLM and the like."""

from __future__ import annotations

import json
import re
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from patchbay.backends.api import instructions
from patchbay.backends.api.caching import mark
from patchbay.backends.api.connection import ModelConnection
from patchbay.backends.api.failure import Failure
from patchbay.backends.api.messages import (
    CacheLifetime,
    Ending,
    ModelRequest,
    Prompt,
    Reply,
    ToolCall,
    data_url,
    parsed,
    reported_cost,
)
from patchbay.backends.api.model import EditFormat, ModelTraits, TurnInProgress
from patchbay.backends.api.remote import OPTIONS, RemoteBackend
from patchbay.backends.api.served import traits_of
from patchbay.backends.interface import Logged, Readiness, Warned
from patchbay.process.cancel import Cancel
from patchbay.records import Usage
from patchbay.text.models.debris import without_reasoning

if TYPE_CHECKING:
    import httpx2
    import openai

_OPENAI = "https://api.openai.com/v1"
_OPENAI_REGION = re.compile(r"https://(\w+\.)?api\.openai\.com/v1")
_WANTS_RESPONSES = (
    r"/responses\b|\bresponses (?:api|endpoint)|not a chat model|chatCompletion operation does not work"
    r"|tools with reasoning_effort"
)
# How a server says that it does not take a part of the request.
_REFUSALS = {
    "chat completions": _WANTS_RESPONSES,
    "replies without reasoning_content": r"reasoning_content.* (?:passed back|missing)|missing .?reasoning_content",
    "stream_options": r"stream_options|include_usage",
    "a cache for an hour": r"\bttl\b",
    "cache_control": r"cache_control",
    "user after tool": r"role .user. after role .tool.|roles must alternate",
    "tools": r"\btools\b|tool.choice|tool (?:use|call)|function.call",
}
_CLAUDE = re.compile(r"(?i)claude|anthropic|sonnet|opus|haiku")  # A gateway's name for one may be short.
_found_to_be_claude: set[tuple[str, str]] = set()  # Server and model, by their first reply.
_refused: set[tuple[str, str, str]] = set()  # Server, model and part: remembered, so that only one request is lost.


class OpenAIBackend(RemoteBackend):
    description = "OpenAI, or any compatible server, local ones too"
    default_model = "gpt-6.2-sol"
    provider = "openai"
    options: ClassVar[Mapping[str, Any]] = {
        **OPTIONS,
        "effort": Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"],
        "api": Literal["chat", "responses"],
        "api_key_env": str,
        "edit_format": EditFormat,
        "cache": CacheLifetime,
    }

    def credentials(self) -> Readiness:
        if self.key:
            return Readiness(True, auth="api_key")
        if self._url != _OPENAI and "api_key_env" not in self.settings:
            return Readiness(True)
        return Readiness(False, f"No credentials: set {self.credential}, or the backend's base_url for a local server.")

    @property
    def credential(self) -> str:
        return str(self.settings.get("api_key_env", "OPENAI_API_KEY"))

    @property
    def _url(self) -> str:
        return (self.base_url("OPENAI_BASE_URL") or _OPENAI).rstrip("/")

    @property
    def address(self) -> str:
        return self._url

    @property
    def _edit_format(self) -> EditFormat:
        chosen: EditFormat = self.settings.get("edit_format", "auto")
        return chosen

    def traits(self, model: str, cancel: Cancel) -> ModelTraits:
        if _OPENAI_REGION.fullmatch(self._url):
            return ModelTraits(self._edit_format)
        return traits_of(self._url, model, self._edit_format, self.key, self.prepare, cancel)

    def client(self, connection: ModelConnection) -> openai.OpenAI:
        return connection.client(_client, self._url, self.key)

    def attempt(self, request: ModelRequest, progress: TurnInProgress) -> Reply:
        if request.tools and self._has_refused("tools", request):
            told = f"The server takes no tools for {request.model}, so the model sees only what the prompt holds"
            progress.emit(Warned(f"{told}. Attach the files that it needs, or choose a model that can call tools."))
        reply = super().attempt(request, progress)
        reply.text = without_reasoning(reply.text)
        return reply

    def stream(self, connection: ModelConnection, request: ModelRequest, reply: Reply) -> Iterator[str]:
        import httpx2
        import openai

        if request.tools and self._has_refused("tools", request):
            request = replace(request, instructions=instructions.WITHOUT_TOOLS, tools=())
        uses_responses = self._uses_responses(request)
        body_of, read = (_responses_body, read_responses) if uses_responses else (_chat_body, read_chat)
        body = body_of(request, self.settings.get("max_tokens"), self.settings.get("effort"))
        if request.rewrite_tokens and not uses_responses:
            # Local servers sample freely by default, which garbles the lines that are to be copied.
            body = {"temperature": 0, "max_tokens": request.rewrite_tokens} | body
        if self._has_refused("stream_options", request):
            body.pop("stream_options", None)
        if not uses_responses and self._has_refused("user after tool", request):
            body["messages"] = list(_with_reply_after_results(body["messages"]))
        if not uses_responses and self._has_refused("replies without reasoning_content", request):
            body["messages"] = _with_reasoning_field(body["messages"])
        if (lifetime := self._cache_for_claude(request)) != "off":
            mark([body] if uses_responses else _markable(body["messages"]), lifetime)
        if request.cache != "off" and _OPENAI_REGION.fullmatch(self._url):
            body["prompt_cache_key"] = request.cache_key  # Or its requests may be spread over machines that lack it.
        # Read to its end by us: the SDK's stream stops at [DONE], which costs the connection.
        response = self.client(connection).post(
            "/responses" if uses_responses else "/chat/completions",
            body=body,
            cast_to=httpx2.Response,
            stream=True,
            options={"headers": {} if self.key else {"Authorization": openai.omit}},
        )
        yield from read(self._noting_claude(_events(response), request.model), reply)
        reply.cached_for_an_hour = reply.usage.cache_write_tokens if reply.usage and lifetime == "1h" else 0

    def _noting_claude(self, events: Iterable[Any], model: str) -> Iterator[Any]:
        """Behind a name such as team-coder, it shows by its own name or by its way of counting."""
        for event in events:
            if _CLAUDE.search(str(event.get("model"))) or "cache_creation_input_tokens" in (event.get("usage") or ()):
                _found_to_be_claude.add((self._url, model))
            yield event

    def _cache_for_claude(self, request: ModelRequest) -> CacheLifetime:
        """Other models cache unasked."""
        is_claude = _CLAUDE.search(request.model) or (self._url, request.model) in _found_to_be_claude
        if not is_claude or self._has_refused("cache_control", request):
            return "off"
        return "5m" if request.cache == "1h" and self._has_refused("a cache for an hour", request) else request.cache

    def reasoning_scope(self, request: ModelRequest) -> Hashable:
        return request.model, self._uses_responses(request)

    def adapt(self, failure: Failure, request: ModelRequest) -> Logged | None:
        has_called = any(isinstance(each, Reply) and each.calls and not each.is_written for each in request.messages)
        # The fault may lie with one tool of an MCP server, so those are left out first.
        may_lack_tools = self._edit_format == "auto" and not has_called and not request.has_mcp_tools
        is_optional = {
            "chat completions": "api" not in self.settings and not self._uses_responses(request),
            "tools": may_lack_tools and bool(request.tools) and not failure.rejects(_WANTS_RESPONSES),
        }
        for part, refusal in _REFUSALS.items():
            if is_optional.get(part, True) and not self._has_refused(part, request) and failure.rejects(refusal):
                _refused.add((self._url, request.model, part))
                return Logged(f"{failure.host} does not take {part} for {request.model}: asking another way.")
        return None

    def _has_refused(self, part: str, request: ModelRequest) -> bool:
        return (self._url, request.model, part) in _refused

    def _uses_responses(self, request: ModelRequest) -> bool:
        """Only Responses keeps a model's reasoning from one tool call to the next, but few other servers have it."""
        if "api" in self.settings:
            return bool(self.settings["api"] == "responses")
        return bool(_OPENAI_REGION.fullmatch(self._url)) or self._has_refused("chat completions", request)


def _client(http: httpx2.Client, url: str, key: str) -> openai.OpenAI:
    from openai import OpenAI

    # The SDK insists on a key; requests leave this one out.
    return OpenAI(api_key=key or "none", admin_api_key="", base_url=url, http_client=http, max_retries=0)


def _events(response: httpx2.Response) -> Iterator[Any]:
    """Some servers ignore `stream`, and send the whole reply at once."""
    from httpx2 import EventSource

    if "text/event-stream" in response.headers.get("content-type", ""):
        texts = (event.data for event in EventSource(response, max_event_size=None))
    else:
        texts = (text for text in [response.read().decode(), "[DONE]"])
    for text in filter(None, map(str.strip, texts)):
        event: Any = _END if text == "[DONE]" else json.loads(text)
        for holder in (event, event.get("response") or {}, *(event.get("choices") or ())):
            if holder.get("error"):
                raise Failure.in_stream(holder["error"])
        if event.get("type") == "error":
            raise Failure.in_stream(event)
        yield event


# A conversation in the terms of chat completions, and back. Servers differ in the details.

_END = {"type": "end"}  # Stands for the server's word that it has sent everything.
_ENDINGS: Mapping[str, Ending] = {
    **dict.fromkeys(("stop", "tool_calls", "function_call", "eos", "eos_token"), "complete"),
    **dict.fromkeys(("end_turn", "tool_use", "stop_sequence"), "complete"),
    **dict.fromkeys(("length", "max_tokens", "model_length"), "token_limit"),
    **dict.fromkeys(("error", "abort"), "cut"),
}
_FROM_A_TOOL = "These images belong to the results above."
_CALL_FIELDS = ("index", "id", "type", "function")


@dataclass
class _PartialCall:
    id: str
    name: str = ""
    pieces: list[str] = field(default_factory=list)
    extras: dict[str, Any] = field(default_factory=dict)  # Such as a signature.


@dataclass(frozen=True)
class _Reasoning:
    """The fields that go back with a reply, and with each of its calls."""

    of_message: Mapping[str, Any]
    of_calls: Sequence[Mapping[str, Any]]


def _chat_body(request: ModelRequest, max_tokens: int | None, effort: str | None) -> dict[str, Any]:
    functions = [
        {"name": tool.name, "description": tool.description, "parameters": tool.parameters} for tool in request.tools
    ]
    history = [part for message in request.messages for part in _chat_messages(message)]
    # OpenAI's own models refuse the older name, and many other servers know no other.
    is_openais = request.model.startswith(("gpt-", "o1", "o3", "o4")) and "oss" not in request.model
    body = {
        "model": request.model,
        "stream": True,
        "stream_options": {"include_usage": True},
        "messages": [{"role": "system", "content": request.instructions}, *history],
        "tools": [{"type": "function", "function": function} for function in functions],
        "max_completion_tokens" if is_openais else "max_tokens": max_tokens,
        "reasoning_effort": effort,
    }
    return {name: value for name, value in body.items() if value}


def read_chat(events: Iterable[Any], reply: Reply) -> Iterator[str]:
    calls: list[_PartialCall] = []
    latest: dict[int | None, _PartialCall] = {}
    reasoning: dict[str, Any] = {}
    texts: list[str] = []
    refused = has_ended = False
    for event in events:
        if counts := event.get("usage"):
            reply.usage = _usage_of(counts, "prompt", "completion") or reply.usage
            reply.cost = reported_cost(counts)
        has_ended = event is _END or bool(counts and not event.get("choices"))
        choice = (event.get("choices") or [{}])[0]
        delta = choice.get("delta") or choice.get("message") or {}
        for piece in delta.get("tool_calls") or ():
            _add_call_piece(piece, calls, latest)
        _gather_reasoning(reasoning, delta)
        refused = refused or bool(delta.get("refusal"))
        reply.stop_reason = "refusal" if refused else choice.get("finish_reason") or reply.stop_reason
        texts.append(text_of(delta.get("content")))
        yield texts[-1]
    for number, call in enumerate(calls):
        reply.calls.append(ToolCall(call.name, parsed("".join(call.pieces)), call.id or f"call_{number}"))
    if reasoning or any(call.extras for call in calls):
        reply.native = [_Reasoning(reasoning, [call.extras for call in calls])]
    if reply.stop_reason:
        reply.ending = _ENDINGS.get(reply.stop_reason.lower(), "blocked")
    elif has_ended and _looks_whole("".join(texts), calls):
        reply.ending = "complete"


def _looks_whole(text: str, calls: Sequence[_PartialCall]) -> bool:
    """A gateway may close its stream in good form after the service behind it broke off."""
    if calls:
        return all(any(call.pieces) and isinstance(parsed("".join(call.pieces)), dict) for call in calls)
    return sum(line.lstrip().startswith("```") for line in text.split("\n")) % 2 == 0


def _usage_of(counts: Mapping[str, Any] | None, sent: str, received: str) -> Usage | None:
    """OpenAI's two APIs count alike, under different names."""
    if not counts or not counts.get(f"{sent}_tokens"):
        return None
    cache = counts.get(f"{sent}_tokens_details") or {}
    return Usage(
        int(counts[f"{sent}_tokens"]),
        int(counts.get(f"{received}_tokens") or 0),
        int(cache.get("cached_tokens") or 0),
        int(cache.get("cache_write_tokens") or counts.get("cache_creation_input_tokens") or 0),
    )


def _arguments_of(call: ToolCall) -> str:
    return json.dumps(call.sendable_arguments)


def _markable(messages: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """The places for `mark`. Gateways take one in a part of a message, except on a tool's result."""
    for message in messages:
        if message["role"] in ("system", "user") and isinstance(message["content"], str):
            message["content"] = [{"type": "text", "text": message["content"]}]
    before_replies = [one for one, after in pairwise(messages) if after["role"] == "assistant"]
    ends = [messages[0], *before_replies[-1:], messages[-1]]
    return [message if message["role"] == "tool" else message["content"][-1] for message in ends]


def _with_reply_after_results(messages: Sequence[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    """Mistral's models refuse the user's words straight after a tool's result."""
    for before, message in zip([{}, *messages], messages, strict=False):
        if (before.get("role"), message["role"]) == ("tool", "user"):
            yield {"role": "assistant", "content": "I have seen the results."}
        yield message


def _with_reasoning_field(messages: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    """DeepSeek demands it of every reply, even of one that came without or from another model."""
    return [{"reasoning_content": ""} | each if each["role"] == "assistant" else each for each in messages]


def _add_call_piece(
    piece: Mapping[str, Any], calls: list[_PartialCall], latest: dict[int | None, _PartialCall]
) -> None:
    """Some servers give every call the same index, or none: then a new id or name starts the next."""
    index, function, given_id = piece.get("index"), piece.get("function") or {}, piece.get("id") or ""
    call = latest.get(index)
    if call is None or (function.get("name") and call.name and (given_id != call.id or not given_id)):
        call = latest[index] = _PartialCall(given_id)
        calls.append(call)
    call.name = function.get("name") or call.name
    call.extras |= {name: value for name, value in piece.items() if value and name not in _CALL_FIELDS}
    arguments = function.get("arguments") or ""
    call.pieces.append(arguments if isinstance(arguments, str) else json.dumps(arguments))


def _chat_messages(message: Prompt | Reply) -> Iterator[dict[str, Any]]:
    if isinstance(message, Prompt):
        for result in message.results:
            yield {"role": "tool", "tool_call_id": result.call.id, "content": result.marked}
        if message.images:
            images = [{"type": "image_url", "image_url": {"url": data_url(image)}} for image in message.images]
            yield {"role": "user", "content": [*images, {"type": "text", "text": message.text or _FROM_A_TOOL}]}
        elif message.text:
            yield {"role": "user", "content": message.text}
    elif message.is_written:
        yield {"role": "assistant", "content": message.text}
    else:
        yield _assistant(message)


def _assistant(reply: Reply) -> dict[str, Any]:
    reasoning: _Reasoning = reply.native[0] if reply.native else _Reasoning({}, [{}] * len(reply.calls))
    message = {"role": "assistant", **reasoning.of_message, "content": reply.text}
    if thoughts := reasoning.of_message.get("content"):
        message["content"] = [*thoughts, {"type": "text", "text": reply.text}] if reply.text else thoughts
    calls = [
        {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": _arguments_of(call)}, **extras}
        for call, extras in zip(reply.calls, reasoning.of_calls, strict=True)
    ]
    return message | {"tool_calls": calls} if calls else message


# The reasoning in a chat completion. Each server has its own fields for it, and wants them back as they came.

_REASONING_FIELDS = re.compile(r"reasoning|thinking|thought|signature|extra_content")
_PROSE = ("text", "summary", "thinking")


def _gather_reasoning(kept: dict[str, Any], delta: Mapping[str, Any]) -> None:
    """Add a delta's reasoning to the message's. An empty string is kept too: DeepSeek demands it back."""
    for name, value in delta.items():
        if value is None or not _REASONING_FIELDS.search(name):
            continue
        if isinstance(value, list):
            _add_blocks(kept.setdefault(name, []), value)
        else:
            kept[name] = kept.get(name, "") + value if isinstance(value, str) else value
    if isinstance(parts := delta.get("content"), list) and (thoughts := list(filter(_is_thought, parts))):
        _add_blocks(kept.setdefault("content", []), thoughts)


def text_of(content: object) -> str:
    """`content` may be a list of parts, of which only some are the answer."""
    if isinstance(content, list):
        return "".join(map(text_of, content))
    if isinstance(content, dict):
        return "" if _is_thought(content) else text_of(content.get("text"))
    return content if isinstance(content, str) else ""


def _is_thought(part: object) -> bool:
    return isinstance(part, dict) and bool(part.get("thought") or _REASONING_FIELDS.search(part.get("type") or ""))


def _add_blocks(blocks: list[Any], pieces: list[Any]) -> None:
    """A block streams in pieces, and its signature holds only for the whole."""
    for piece in pieces:
        if not (blocks and _continues(blocks[-1], piece)):
            blocks.append(piece)
            continue
        block = blocks[-1]
        for name, value in piece.items():
            before = block.get(name)
            if name not in _PROSE or not before:
                block[name] = value or block.get(name, value)
            elif isinstance(value, list):
                _add_blocks(before, value)
            elif value and not (piece.get("signature") and value == before):  # LiteLLM repeats it all as it signs.
                block[name] = before + value


def _continues(block: object, piece: object) -> bool:
    if not (isinstance(block, dict) and isinstance(piece, dict)) or block.get("signature"):
        return False
    is_same = all(piece.get(name) in (None, block.get(name)) for name in ("type", "index"))
    return is_same and any(name in block for name in _PROSE) and not piece.get("encrypted_content")


# A conversation in the terms of the Responses API, and back.


def _responses_body(request: ModelRequest, max_tokens: int | None, effort: str | None) -> dict[str, Any]:
    # Strict mode, the default, would make every optional argument a required one.
    kind = {"type": "function", "strict": False}
    optional = {
        "tools": [
            kind | {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
            for tool in request.tools
        ],
        "max_output_tokens": max_tokens,
        "reasoning": effort and {"effort": effort},
    }
    return {
        "model": request.model,
        "stream": True,
        "instructions": request.instructions,
        "input": [item for message in request.messages for item in _response_items(message)],
        # The user's code is not left on the server, so the reasoning has to travel with us.
        "store": False,
        **({} if request.model.startswith("gpt-4") else {"include": ["reasoning.encrypted_content"]}),
        **{name: value for name, value in optional.items() if value},
    }


def read_responses(events: Iterable[Any], reply: Reply) -> Iterator[str]:
    for event in events:
        if event["type"] == "response.output_item.done":
            reply.native.append(event["item"])
        elif event["type"] in ("response.completed", "response.incomplete"):
            _finish_response(event["response"], reply)
        yield event["delta"] if event["type"] == "response.output_text.delta" else ""


def _finish_response(response: Mapping[str, Any], reply: Reply) -> None:
    reply.usage = _usage_of(response.get("usage"), "input", "output")
    reply.cost = reported_cost(response.get("usage"))
    reply.native = reply.native or response["output"]
    calls = [item for item in reply.native if item["type"] == "function_call"]
    reply.calls = [ToolCall(call["name"], parsed(call["arguments"]), call["call_id"]) for call in calls]
    refused = any(part["type"] == "refusal" for item in reply.native for part in item.get("content") or ())
    reason = "refusal" if refused else (response.get("incomplete_details") or {}).get("reason")
    reply.stop_reason = reason or response["status"]
    if reply.stop_reason == "completed":
        reply.ending = "complete"
    else:
        reply.ending = "token_limit" if reason == "max_output_tokens" else "blocked"


def _response_items(message: Prompt | Reply) -> Iterator[Mapping[str, Any]]:
    if isinstance(message, Reply):
        yield from message.native or _unsigned(message)
        return
    for result in message.results:
        yield {"type": "function_call_output", "call_id": result.call.id, "output": result.marked}
    if message.images:
        images = [{"type": "input_image", "image_url": data_url(image), "detail": "auto"} for image in message.images]
        yield {"role": "user", "content": [*images, {"type": "input_text", "text": message.text or _FROM_A_TOOL}]}
    elif message.text:
        yield {"role": "user", "content": message.text}


def _unsigned(reply: Reply) -> Iterator[Mapping[str, Any]]:
    """The reply without its items' ids, for which the service would demand the reasoning that came with them."""
    if reply.text:
        yield {"role": "assistant", "content": reply.text}
    for call in () if reply.is_written else reply.calls:
        yield {"type": "function_call", "call_id": call.id, "name": call.name, "arguments": _arguments_of(call)}
