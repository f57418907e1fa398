"""Claude, through Anthropic's API or AWS Bedrock."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, cached_property
from importlib import import_module
from typing import TYPE_CHECKING, Any, ClassVar, Literal
from zlib import crc32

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
    in_base64,
    parsed,
    reported_cost,
)
from patchbay.backends.api.remote import OPTIONS, RemoteBackend
from patchbay.backends.auth import aws_region, choose_auth
from patchbay.backends.interface import CodingAgentConfig, Logged, Readiness, Warned
from patchbay.backends.models import bedrock_id, is_before_adaptive_thinking, most_reply_tokens
from patchbay.process.caller import cached_by_caller
from patchbay.records import Usage
from patchbay.tools.tool import Tool

if TYPE_CHECKING:
    import anthropic
    import httpx2

_MODEST_REPLY_TOKENS = 32_000
_WAYS_NOT_TO_THINK = ("disabled", "between_tools")  # A model takes one of them, or neither.
_AWS_KEYS = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")
_AWS_TOKEN = "AWS_BEARER_TOKEN_BEDROCK"


class ClaudeBackend(RemoteBackend):
    description = "Claude through the Anthropic API or AWS Bedrock"
    default_model = "claude-sonnet-5-5"
    provider = "anthropic"
    options: ClassVar[Mapping[str, Any]] = {
        **OPTIONS,
        "effort": Literal["low", "medium", "high", "xhigh", "max"],
        "thinking": bool,
        "cache": CacheLifetime,
        "aws_region": str,
        "use_bedrock": bool,
    }

    def __init__(self, config: CodingAgentConfig) -> None:
        super().__init__(config)
        self._refused_thinking: set[tuple[str, str]] = set()  # Model and type.
        self._brief_caches: set[str] = set()  # The models that keep no prompt for an hour.
        self._reply_limits: dict[str, int] = {}  # By model, as refusals have taught them.

    def credentials(self) -> Readiness:
        return choose_auth(self.settings, self.env, ("bedrock", "api_key"))

    @property
    def credential(self) -> str:
        if not self._on_bedrock:
            return "ANTHROPIC_API_KEY"
        if self.env.get(_AWS_TOKEN):
            return _AWS_TOKEN
        return _AWS_KEYS[0] if all(map(self.env.get, _AWS_KEYS[:2])) else "AWS_PROFILE"

    @property
    def _on_bedrock(self) -> bool:
        return self.credentials().auth == "bedrock"

    @property
    def address(self) -> str | None:
        return None if self._on_bedrock else self.base_url("ANTHROPIC_BASE_URL")

    @cached_property
    def _region(self) -> str | None:
        return aws_region(self.settings, self.env) or _region_of_profile(self.env.get("AWS_PROFILE"))

    def model_for(self, debug: bool) -> str:
        model = super().model_for(debug)
        return bedrock_id(model, self._region) if self._on_bedrock and model.startswith("claude-") else model

    def client(self, connection: ModelConnection) -> anthropic.Anthropic | anthropic.AnthropicBedrock:
        if not self._on_bedrock:
            return connection.client(_direct_client, self.base_url("ANTHROPIC_BASE_URL"), self.key)
        chosen = _AWS_KEYS if self.credential in _AWS_KEYS else (self.credential,)
        credentials = tuple((name, value) for name in chosen if (value := self.env.get(name, "").strip()))
        url = self.base_url("ANTHROPIC_BEDROCK_BASE_URL")
        return connection.client(_bedrock_client, url, self._region, credentials)

    def rehearse(self) -> None:
        if not self._on_bedrock:
            return super().rehearse()
        # Signing a request could start the user's single sign-on, so its parts are only loaded.
        for module in ("botocore.auth", "botocore.eventstream", *(() if self.credential == _AWS_TOKEN else ("boto3",))):
            import_module(module)
        import_module("anthropic._cloud_clients.bedrock._stream_decoder").get_response_stream_shape()
        return None

    def stream(self, connection: ModelConnection, request: ModelRequest, reply: Reply) -> Iterator[str]:
        import anthropic

        if request.cache == "1h" and request.model in self._brief_caches:
            request = replace(request, cache="5m")
        body = _request_body(request) | {"max_tokens": self._max_tokens(request.model)}
        if thinking := self._thinking(request.model):
            body["thinking"] = {"type": thinking}
        if effort := self.settings.get("effort"):
            body["output_config"] = {"effort": effort}
        # As plain JSON: the typed events of `messages.stream` cost more than all the rest of a small edit.
        events = self.client(connection).post(
            "/v1/messages", body=body, cast_to=object, stream=True, stream_cls=anthropic.Stream[object]
        )
        return read_events(events, reply)

    def reasoning_scope(self, request: ModelRequest) -> Hashable:
        """A signature also covers the instructions and the tools."""
        return crc32(ascii((request.model, request.instructions, _declared(request.tools))).encode())

    def adapt(self, failure: Failure, request: ModelRequest) -> Logged | Warned | None:
        """A name, such as a gateway's or an ARN, may not tell what the model can do."""
        model, thinking = request.model, self._thinking(request.model)
        if thinking and not self.settings.get("thinking") and failure.rejects(rf"{thinking}|thinking\.type"):
            self._refused_thinking.add((model, thinking))
            if thinking == _WAYS_NOT_TO_THINK[-1]:
                return Warned(f"{model} cannot have its thinking turned off. A lower `effort` makes it think less.")
            return Logged(f"{failure.host} does not take {thinking} thinking for {model}: asking another way.")
        if request.cache == "1h" and model not in self._brief_caches and failure.rejects(r"\bttl\b"):
            self._brief_caches.add(model)
            return Logged(f"{failure.host} caches prompts to {model} for only five minutes.")
        if "max_tokens" not in self.settings and failure.rejects(r"max_tokens|maximum tokens"):
            named = re.search(r"max_tokens: \d+ > (\d+)|model limit of (\d+)", failure.message)
            if (limit := int(named[1] or named[2]) if named else _MODEST_REPLY_TOKENS) < self._max_tokens(model):
                self._reply_limits[model] = limit
                return Logged(f"{failure.host} allows {model} only shorter replies: asking for {limit:,} tokens.")
        return None

    def _max_tokens(self, model: str) -> int:
        known = self.settings.get("max_tokens") or self._reply_limits.get(model) or most_reply_tokens(model)
        return known or _MODEST_REPLY_TOKENS

    def _thinking(self, model: str) -> str | None:
        """The type to ask for. Current models think unless they are told not to."""
        wanted = self.settings.get("thinking")
        if not wanted and is_before_adaptive_thinking(model):
            return None
        types = _WAYS_NOT_TO_THINK if wanted is False else ("adaptive",)
        return next((each for each in types if (model, each) not in self._refused_thinking), None)


def _region_of_profile(profile: str | None) -> str | None:
    from botocore.exceptions import BotoCoreError
    from botocore.session import Session

    try:
        region: str | None = Session(profile=profile).get_scoped_config().get("region")
    except BotoCoreError:  # The first request will say what is wrong with the profile.
        return None
    return region


def _direct_client(http: httpx2.Client, url: str | None, key: str) -> anthropic.Anthropic:
    from anthropic import Anthropic

    url = url or "https://api.anthropic.com"  # The SDK would take an empty variable for an address.
    return Anthropic(api_key=key, base_url=url, http_client=http, max_retries=0, open_telemetry=False)


def _bedrock_client(
    http: httpx2.Client, url: str | None, region: str | None, credentials: tuple[tuple[str, str], ...]
) -> anthropic.AnthropicBedrock:
    from anthropic import AnthropicBedrock

    _keep_aws_sessions_apart()
    given = dict(credentials)
    client = AnthropicBedrock(
        api_key="", aws_region=region, base_url=url, http_client=http, max_retries=0, open_telemetry=False
    )
    # Set afterwards: the constructor would mix them with a token from the environment, even an empty one.
    client.api_key, client.aws_profile = given.get(_AWS_TOKEN), given.get("AWS_PROFILE")
    client.aws_access_key, client.aws_secret_key, client.aws_session_token = map(given.get, _AWS_KEYS)
    return client


@cache
def _keep_aws_sessions_apart() -> None:
    """The SDK keeps one session for each profile's name, and two callers may mean other credentials by it."""
    signing: Any = import_module("anthropic._cloud_clients.aws._auth")
    signing._get_session = cached_by_caller(signing._get_session.__wrapped__)


# A conversation in the terms of Anthropic's Messages API, and back.

_ENDINGS: Mapping[str, Ending] = {
    "end_turn": "complete",
    "tool_use": "complete",
    "stop_sequence": "complete",
    "max_tokens": "token_limit",
    "model_context_window_exceeded": "context_limit",
    "pause_turn": "cut",
    "schema_enforcement_failed": "malformed",
}
_DELTA_FIELDS = ("text", "thinking", "signature", "partial_json")


def _request_body(request: ModelRequest) -> dict[str, Any]:
    messages: list[dict[str, Any]] = [
        {"role": "user", "content": _blocks(message)}
        if isinstance(message, Prompt)
        else {"role": "assistant", "content": message.native or _unsigned(message)}
        for message in request.messages
    ]
    system = {"type": "text", "text": request.instructions}
    mark([system, *(prompt["content"][-1] for prompt in messages[-3::2])], request.cache)
    return {
        "model": request.model,
        "stream": True,
        "system": [system],
        **({"tools": _declared(request.tools)} if request.tools else {}),
        "messages": messages,
    }


def _declared(tools: Sequence[Tool]) -> list[dict[str, Any]]:
    return [{"name": tool.name, "description": tool.description, "input_schema": tool.parameters} for tool in tools]


def read_events(events: Iterable[Any], reply: Reply) -> Iterator[str]:
    blocks: dict[int, dict[str, Any]] = {}
    pieces: dict[tuple[int, str], list[str]] = defaultdict(list)
    counts: dict[str, int] = {}
    for event in events:
        block, delta = event.get("content_block", {}), event.get("delta", {})
        if event["type"] == "content_block_start":
            blocks[event["index"]] = block
        elif event["type"] == "content_block_delta":
            for name in delta.keys() & _DELTA_FIELDS:
                pieces[event["index"], name].append(delta[name])
        elif usage := event.get("message", event).get("usage"):
            counts |= {name: count for name, count in usage.items() if isinstance(count, int)}
            counts |= usage.get("cache_creation") or {}
            reply.usage, reply.cached_for_an_hour = _usage(counts), counts.get("ephemeral_1h_input_tokens", 0)
            reply.cost = reported_cost(usage) if "input_tokens" in usage else None  # LiteLLM prices only what is here.
        reply.stop_reason = delta.get("stop_reason") or reply.stop_reason
        yield block.get("text") or delta.get("text") or ""
    for (index, name), parts in pieces.items():
        blocks[index][name] = (blocks[index].get(name) or "") + "".join(parts)
    _finish(reply, blocks.values())


def _finish(reply: Reply, blocks: Iterable[dict[str, Any]]) -> None:
    for block in blocks:
        if block["type"] == "tool_use":
            arguments = parsed(block.pop("partial_json", "") or block.get("input", {}))
            reply.calls.append(ToolCall(block["name"], arguments, block["id"]))
            block["input"] = reply.calls[-1].sendable_arguments
        if block["type"] != "text" or block["text"].strip():  # The API refuses the blank text that it sends.
            reply.native.append(block)
    if reply.stop_reason:
        reply.ending = _ENDINGS.get(reply.stop_reason, "blocked")


def _blocks(prompt: Prompt) -> list[dict[str, Any]]:
    results = [
        {"type": "tool_result", "tool_use_id": result.call.id, "content": result.text, "is_error": result.failed}
        for result in prompt.results
    ]
    images = [
        {"type": "image", "source": {"type": "base64", "media_type": image.media_type, "data": in_base64(image)}}
        for image in prompt.images
    ]
    words = [{"type": "text", "text": prompt.text}] if prompt.text or not (results or images) else []
    return [*results, *images, *words]


def _unsigned(reply: Reply) -> list[dict[str, Any]]:
    calls = [
        {"type": "tool_use", "id": call.id, "name": call.name, "input": call.sendable_arguments} for call in reply.calls
    ]
    return [{"type": "text", "text": reply.text}, *calls] if reply.text.strip() else [*calls]


def _usage(counts: Mapping[str, int]) -> Usage:
    cached, written = counts.get("cache_read_input_tokens", 0), counts.get("cache_creation_input_tokens", 0)
    return Usage(counts.get("input_tokens", 0) + cached + written, counts.get("output_tokens", 0), cached, written)
