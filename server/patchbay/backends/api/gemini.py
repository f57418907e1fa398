"""Gemini, through Google's SDK."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from patchbay.backends.api.connection import ModelConnection
from patchbay.backends.api.messages import Ending, ModelRequest, Prompt, Reply, ToolCall
from patchbay.backends.api.remote import OPTIONS, RemoteBackend
from patchbay.backends.interface import Readiness
from patchbay.process.network import tls_context
from patchbay.records import Usage

if TYPE_CHECKING:
    import httpx2
    from google import genai
    from google.genai import types

_KEYS = ("GOOGLE_API_KEY", "GEMINI_API_KEY")
# Gemini wants a signature on a call, and documents this one for a call that another model made.
_NO_SIGNATURE = b"skip_thought_signature_validator"
# The twenty others are kinds of blocking.
_ENDINGS: Mapping[str, Ending] = {
    "STOP": "complete",
    "MAX_TOKENS": "token_limit",
    "CONTINUATION": "cut",
    "FINISH_REASON_UNSPECIFIED": "cut",
    "MALFORMED_FUNCTION_CALL": "malformed",
    "MALFORMED_RESPONSE": "malformed",
    "UNEXPECTED_TOOL_CALL": "malformed",
    "TOO_MANY_TOOL_CALLS": "malformed",
}


class GeminiBackend(RemoteBackend):
    description = "Gemini through the Google Gen AI SDK"
    default_model = "gemini-4-hydrogen"
    provider = "google"
    sample_event: ClassVar[Mapping[str, Any]] = {
        "candidates": [{"content": {"parts": [{"functionCall": {"name": "ls"}}]}, "finishReason": "STOP"}],
        "usageMetadata": {"promptTokenCount": 1},
    }
    options: ClassVar[Mapping[str, Any]] = {
        **OPTIONS,
        "effort": Literal["minimal", "low", "medium", "high", "xhigh"],
        "api_version": str,
    }

    def credentials(self) -> Readiness:
        if not self.key:
            return Readiness(False, "No credentials: set GOOGLE_API_KEY or GEMINI_API_KEY.")
        return Readiness(True, auth="api_key")

    @property
    def credential(self) -> str:
        return next((name for name in _KEYS if self.env.get(name, "").strip()), _KEYS[0])

    def client(self, connection: ModelConnection) -> genai.Client:
        url = self.base_url("GOOGLE_GEMINI_BASE_URL")
        return connection.client(_client, url, self.settings.get("api_version"), self.key)

    def stream(self, connection: ModelConnection, request: ModelRequest, reply: Reply) -> Iterator[str]:
        contents: Any = [content for message in request.messages for content in _contents(message)]
        models = self.client(connection).models
        for chunk in models.generate_content_stream(
            model=request.model, contents=contents, config=self._config(request)
        ):
            yield _read(chunk, reply)

    def _config(self, request: ModelRequest) -> types.GenerateContentConfig:
        from google.genai import types

        functions = [
            types.FunctionDeclaration(
                name=tool.name, description=tool.description, parameters_json_schema=tool.parameters
            )
            for tool in request.tools
        ]
        effort = self.settings.get("effort")
        return types.GenerateContentConfig(
            system_instruction=request.instructions,
            tools=[types.Tool(function_declarations=functions)] if functions else None,
            automatic_function_calling=types.AutomaticFunctionCallingConfig(disable=True),
            max_output_tokens=self.settings.get("max_tokens"),
            thinking_config=types.ThinkingConfig(thinking_level=effort.upper()) if effort else None,
        )


def _client(http: httpx2.Client, url: str | None, api_version: str | None, key: str) -> genai.Client:
    from google import genai

    # For transports that are never used, it would build three TLS contexts and stumble over the proxy variables.
    unused = {"verify": tls_context(), "trust_env": False}
    options = genai.types.HttpOptions(
        base_url=url,
        api_version=api_version,
        httpx_client=http,
        client_args=unused,
        async_client_args=unused | {"ssl": tls_context()},
    )
    return genai.Client(vertexai=False, api_key=key, http_options=options)


def _contents(message: Prompt | Reply) -> list[types.Content]:
    from google.genai import types

    if isinstance(message, Reply):
        return [types.Content(role="model", parts=message.native or _unsigned(message))]
    results = [
        types.Part(
            function_response=types.FunctionResponse(
                id=result.call.id or None,
                name=result.call.name,
                response={"error" if result.failed else "output": result.text},
            )
        )
        for result in message.results
    ]
    images = [types.Part.from_bytes(data=image.data, mime_type=image.media_type) for image in message.images]
    words = [*images, types.Part(text=message.text)] if message.text else images
    # Gemini takes words that share a message with results for its own.
    return [types.Content(role="user", parts=parts) for parts in (results, words) if parts]


def _unsigned(reply: Reply) -> list[types.Part]:
    from google.genai import types

    calls = [
        types.Part(
            function_call=types.FunctionCall(id=call.id or None, name=call.name, args=call.sendable_arguments),
            thought_signature=None if number else _NO_SIGNATURE,
        )
        for number, call in enumerate(reply.calls)
    ]
    return [types.Part(text=reply.text), *calls] if reply.text else calls


def _read(chunk: types.GenerateContentResponse, reply: Reply) -> str:
    if (counts := chunk.usage_metadata) and counts.prompt_token_count:
        output = (counts.candidates_token_count or 0) + (counts.thoughts_token_count or 0)
        reply.usage = Usage(counts.prompt_token_count, output, counts.cached_content_token_count or 0)
    if chunk.prompt_feedback and chunk.prompt_feedback.block_reason:
        reply.ending, reply.stop_reason = "blocked", chunk.prompt_feedback.block_reason.value
    if not chunk.candidates:
        return ""
    candidate = chunk.candidates[0]
    if candidate.finish_reason:
        reply.stop_reason = candidate.finish_reason.value
        reply.ending = _ENDINGS.get(reply.stop_reason, "blocked")
    parts = (candidate.content.parts if candidate.content else None) or []
    reply.native += [part for part in parts if part.text != "" or part.thought_signature]
    calls = [part.function_call for part in parts if part.function_call]
    reply.calls += [ToolCall(call.name or "", call.args or {}, call.id or "") for call in calls]
    return "".join(part.text or "" for part in parts if not part.thought)
