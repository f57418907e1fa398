"""Claude, through Anthropic's API or AWS Bedrock."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterator, Mapping
from importlib import import_module
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from patchbay.backends.api import claude_messages
from patchbay.backends.api.connection import ModelConnection
from patchbay.backends.api.failure import Failure
from patchbay.backends.api.messages import ModelRequest, Reply
from patchbay.backends.api.remote import OPTIONS, RemoteBackend
from patchbay.backends.auth import aws_region, choose_auth
from patchbay.backends.interface import CodingAgentConfig, Readiness

if TYPE_CHECKING:
    import anthropic
    import httpx2

_MAX_TOKENS = 32_000
_BEFORE_ADAPTIVE_THINKING = re.compile(r"claude-(?:3|[a-z]+-4(?:-[015])?(?:-\d{8}|$|-v|@))")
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
        "aws_region": str,
        "use_bedrock": bool,
    }

    def __init__(self, config: CodingAgentConfig) -> None:
        super().__init__(config)
        self._cannot_think: set[str] = set()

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

    def model_for(self, debug: bool) -> str:
        model = super().model_for(debug)
        if not (self._on_bedrock and model.startswith("claude-")):
            return model
        # Bedrock serves current models only through an inference profile. Stay in the region's part of the world.
        area = re.match(r"us-gov|us|eu", aws_region(self.settings, self.env) or "")
        return f"{area[0] if area else 'global'}.anthropic.{model}"

    def client(self, connection: ModelConnection) -> anthropic.Anthropic | anthropic.AnthropicBedrock:
        if not self._on_bedrock:
            return connection.client(_direct_client, self.base_url("ANTHROPIC_BASE_URL"), self.key)
        chosen = _AWS_KEYS if self.credential in _AWS_KEYS else (self.credential,)
        credentials = tuple((name, value) for name in chosen if (value := self.env.get(name, "").strip()))
        url, region = self.base_url("ANTHROPIC_BEDROCK_BASE_URL"), aws_region(self.settings, self.env)
        return connection.client(_bedrock_client, url, region, credentials)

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

        body = claude_messages.request(request) | {"max_tokens": self.settings.get("max_tokens", _MAX_TOKENS)}
        if self._thinks(request.model):
            body["thinking"] = {"type": "adaptive"}
        if effort := self.settings.get("effort"):
            body["output_config"] = {"effort": effort}
        # As plain JSON: the typed events of `messages.stream` cost more than all the rest of a small edit.
        events = self.client(connection).post(
            "/v1/messages", body=body, cast_to=object, stream=True, stream_cls=anthropic.Stream[object]
        )
        return claude_messages.read(events, reply)

    def reasoning_scope(self, request: ModelRequest) -> Hashable:
        """A signature also covers the instructions and the tools, which differ between a question and an edit."""
        return hash(repr((request.model, request.instructions, claude_messages.declared(request.tools))))

    def adapt(self, failure: Failure, request: ModelRequest) -> str | None:
        """A name, such as a gateway's or an ARN, may not tell what the model can do."""
        if self._thinks(request.model) and "thinking" not in self.settings and failure.rejects("adaptive"):
            self._cannot_think.add(request.model)
            return "thinking"
        return None

    def _thinks(self, model: str) -> bool:
        can = model not in self._cannot_think and not _BEFORE_ADAPTIVE_THINKING.search(model)
        return bool(self.settings.get("thinking", can))


def _direct_client(http: httpx2.Client, url: str | None, key: str) -> anthropic.Anthropic:
    from anthropic import Anthropic

    url = url or "https://api.anthropic.com"  # The SDK would take an empty variable for an address.
    return Anthropic(api_key=key, base_url=url, http_client=http, max_retries=0, open_telemetry=False)


def _bedrock_client(
    http: httpx2.Client, url: str | None, region: str | None, credentials: tuple[tuple[str, str], ...]
) -> anthropic.AnthropicBedrock:
    from anthropic import AnthropicBedrock

    given = dict(credentials)
    client = AnthropicBedrock(
        api_key="", aws_region=region, base_url=url, http_client=http, max_retries=0, open_telemetry=False
    )
    # Set afterwards: the constructor would mix them with a token from the environment, even an empty one.
    client.api_key, client.aws_profile = given.get(_AWS_TOKEN), given.get("AWS_PROFILE")
    client.aws_access_key, client.aws_secret_key, client.aws_session_token = map(given.get, _AWS_KEYS)
    return client
