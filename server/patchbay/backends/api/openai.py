"""OpenAI, and any server that speaks its chat completions: Ollama, llama.cpp, vLLM and the like."""

from __future__ import annotations

import json
import re
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from patchbay.backends.api import instructions, openai_chat, openai_responses
from patchbay.backends.api.connection import ModelConnection
from patchbay.backends.api.failure import Failure
from patchbay.backends.api.inquiry import traits_of
from patchbay.backends.api.messages import ModelRequest, Reply
from patchbay.backends.api.progress import TurnInProgress
from patchbay.backends.api.remote import OPTIONS, RemoteBackend
from patchbay.backends.api.traits import EditFormat, ModelTraits
from patchbay.backends.interface import Logged, Readiness, Warned
from patchbay.process.cancel import Cancel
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
    "user after tool": r"role .user. after role .tool.|roles must alternate",
    "tools": r"\btools\b|tool.choice|tool (?:use|call)|function.call",
}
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
            words = instructions.ASK_IN_TEXT if request.read_only else instructions.EDIT_IN_TEXT
            request = replace(request, instructions=words, tools=())
        uses_responses = self._uses_responses(request)
        protocol = openai_responses if uses_responses else openai_chat
        body = protocol.request(request, self.settings.get("max_tokens"), self.settings.get("effort"))
        if request.rewrite_tokens and not uses_responses:
            # Local servers sample freely by default, which garbles the lines that are to be copied.
            body = {"temperature": 0, "max_tokens": request.rewrite_tokens} | body
        if self._has_refused("stream_options", request):
            body.pop("stream_options", None)
        if not uses_responses and self._has_refused("user after tool", request):
            body["messages"] = list(openai_chat.with_reply_after_results(body["messages"]))
        if not uses_responses and self._has_refused("replies without reasoning_content", request):
            body["messages"] = openai_chat.with_reasoning_field(body["messages"])
        # Read to its end by us: the SDK's stream stops at [DONE], which costs the connection.
        response = self.client(connection).post(
            protocol.PATH,
            body=body,
            cast_to=httpx2.Response,
            stream=True,
            options={"headers": {} if self.key else {"Authorization": openai.omit}},
        )
        yield from protocol.read(_events(response), reply)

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
        event: Any = openai_chat.END if text == "[DONE]" else json.loads(text)
        for holder in (event, event.get("response") or {}, *(event.get("choices") or ())):
            if holder.get("error"):
                raise Failure.in_stream(holder["error"])
        if event.get("type") == "error":
            raise Failure.in_stream(event)
        yield event
