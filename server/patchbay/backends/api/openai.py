"""OpenAI, and any server that speaks its chat completions: Ollama, llama.cpp, vLLM and the like."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from patchbay.backends.api import instructions, openai_chat, openai_responses
from patchbay.backends.api.connection import ModelConnection
from patchbay.backends.api.failure import Failure
from patchbay.backends.api.messages import ModelRequest, Reply
from patchbay.backends.api.progress import TurnInProgress
from patchbay.backends.api.remote import OPTIONS, RemoteBackend
from patchbay.backends.api.written import written_calls
from patchbay.backends.interface import Readiness
from patchbay.text.debris import without_reasoning
from patchbay.tools.toolbox import WRITING

if TYPE_CHECKING:
    import httpx2
    import openai

_OPENAI = "https://api.openai.com/v1"
# How a server says that it does not take a part of the request.
_REFUSALS = {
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
        "edit_format": Literal["auto", "tools", "text"],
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
    def _edit_format(self) -> str:
        return str(self.settings.get("edit_format", "auto"))

    def client(self, connection: ModelConnection) -> openai.OpenAI:
        return connection.client(_client, self._url, self.key)

    def attempt(self, request: ModelRequest, progress: TurnInProgress) -> Reply:
        reply = super().attempt(request, progress)
        reply.text = without_reasoning(reply.text)
        # A model that has edited with tools only describes its work in text: a diff there is not to be applied again.
        progress.has_called_editing_tools |= any(call.name in WRITING for call in reply.calls)
        if not (reply.calls or progress.has_called_editing_tools or self._edit_format == "tools"):
            reply.calls = written_calls(reply.text, request.tools, progress.turn.path)
            reply.is_written = bool(reply.calls)
        return reply

    def stream(self, connection: ModelConnection, request: ModelRequest, reply: Reply) -> Iterator[str]:
        import httpx2
        import openai

        if request.tools and (self._edit_format == "text" or (self._url, request.model, "tools") in _refused):
            words = instructions.ASK_IN_TEXT if request.read_only else instructions.EDIT_IN_TEXT
            request = replace(request, instructions=words, tools=())
        # Only Responses keeps a model's reasoning from one tool call to the next, but few other servers have it.
        uses_responses = self.settings.get("api", "responses" if self._url == _OPENAI else "chat") == "responses"
        protocol = openai_responses if uses_responses else openai_chat
        body = protocol.request(request, self.settings.get("max_tokens"), self.settings.get("effort"))
        if (self._url, request.model, "stream_options") in _refused:
            body.pop("stream_options", None)
        if not uses_responses and (self._url, request.model, "user after tool") in _refused:
            body["messages"] = list(openai_chat.with_reply_after_results(body["messages"]))
        # Read to its end by us: the SDK's stream stops at [DONE], which costs the connection.
        response = self.client(connection).post(
            protocol.PATH,
            body=body,
            cast_to=httpx2.Response,
            stream=True,
            options={"headers": {} if self.key else {"Authorization": openai.omit}},
        )
        yield from protocol.read(_events(response), reply)

    def adapt(self, failure: Failure, request: ModelRequest) -> str | None:
        has_called = any(isinstance(each, Reply) and each.calls and not each.is_written for each in request.messages)
        # The fault may lie with one tool of an MCP server, so those are left out first.
        may_lack_tools = self._edit_format == "auto" and not has_called and not request.has_mcp_tools
        for part, refusal in _REFUSALS.items():
            is_optional = part != "tools" or may_lack_tools
            if is_optional and (self._url, request.model, part) not in _refused and failure.rejects(refusal):
                _refused.add((self._url, request.model, part))
                return part
        return None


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
        texts = (text for text in [response.read().decode()])
    for event in (json.loads(text) for text in texts if text.strip() not in ("", "[DONE]")):
        if error := event.get("error") or (event.get("response") or {}).get("error"):
            raise Failure.in_stream(error)
        if event.get("type") == "error":
            raise Failure.in_stream(event)
        yield event
