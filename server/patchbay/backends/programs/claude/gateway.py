"""Claude Code's gateways: which address, in its variables and settings files, goes with which credential."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from patchbay.backends.auth import PROVIDER_SWITCHES
from patchbay.backends.programs.output import json_object, read_text
from patchbay.records import Auth

ADDRESS, API_KEY, HEADERS = "ANTHROPIC_BASE_URL", "ANTHROPIC_API_KEY", "ANTHROPIC_CUSTOM_HEADERS"
BEDROCK_ADDRESS = "ANTHROPIC_BEDROCK_BASE_URL"
KEY_HELPER = "apiKeyHelper"
LOGIN_TOKEN, _GATEWAY_TOKEN = "CLAUDE_CODE_OAUTH_TOKEN", "ANTHROPIC_AUTH_TOKEN"
PROVIDER_ADDRESSES = (BEDROCK_ADDRESS, "ANTHROPIC_VERTEX_BASE_URL", "ANTHROPIC_FOUNDRY_BASE_URL")
_PROVIDER_NAMES = ("ANTHROPIC_VERTEX_PROJECT_ID", "ANTHROPIC_FOUNDRY_RESOURCE", *PROVIDER_ADDRESSES[1:])
_KEYS = frozenset({API_KEY, _GATEWAY_TOKEN, KEY_HELPER})


def settings_in(path: Path) -> Mapping[str, Any]:
    return _parsed(read_text(path))


@lru_cache(maxsize=4)  # Each turn reads `.claude.json` several times, and it grows to megabytes.
def _parsed(text: str) -> Mapping[str, Any]:
    return json_object(text) or {}


@dataclass(frozen=True)
class VariableSource:
    """One place that Claude Code takes variables from. Its key helper counts as one of them."""

    name: str
    variables: Mapping[str, object]

    @classmethod
    def in_file(cls, path: Path) -> VariableSource:
        settings = settings_in(path)
        variables = settings["env"] if isinstance(settings.get("env"), dict) else {}
        return cls(str(path), variables | {KEY_HELPER: settings.get(KEY_HELPER)})

    def has(self, names: Iterable[str]) -> set[str]:
        return {name for name in names if self.variables.get(name)}

    def switches_on(self, name: str) -> bool:
        return str(self.variables.get(name)).lower() in ("1", "true", "yes", "on")


@dataclass(frozen=True)
class ModelGateway:
    """An address with the names of its own keys. One that has none passes on whichever credential comes."""

    source: VariableSource
    address: str
    keys: set[str]


def gateways(sources: Sequence[VariableSource], variable: str = ADDRESS) -> list[ModelGateway]:
    """In the order of `sources`. An address with no key beside it uses those that stand with no address."""
    loose = {key for one in sources if not one.has([variable]) for key in one.has(_KEYS)}
    return [
        ModelGateway(one, str(one.variables[variable]), one.has(_KEYS) or loose - {API_KEY} or loose)
        for one in sources
        if one.has([variable])
    ]


def switched_provider(sources: Sequence[VariableSource]) -> tuple[VariableSource, str] | None:
    """The variable that turns on Bedrock, Vertex, Foundry or the like, and where it does."""
    for switch in PROVIDER_SWITCHES:
        source = next((source for source in sources if switch in source.variables), None)
        if source and source.switches_on(switch):
            return source, switch
    return None


def chooses_a_provider(sources: Sequence[VariableSource]) -> bool:
    """The last source is the environment, where a switch may be left over unless its provider is named too."""
    *files, environment = sources
    if switched := switched_provider(sources):
        return switched[0] is not environment or any(source.has(_PROVIDER_NAMES) for source in sources)
    return any(file.has(_KEYS) for file in files)


def own_keys(sources: Sequence[VariableSource]) -> set[str]:
    """Those of the strongest source that has any."""
    return next(filter(None, (source.has(_KEYS) for source in sources)), set())


def takes(gateway: ModelGateway, auth: Auth | None, environment: VariableSource) -> bool:
    """Whether the credential that Patchbay chose, from `environment` or a login, was configured for that address."""
    is_beside = gateway.source is environment
    if auth == "api_key":
        return API_KEY in gateway.keys and (is_beside or not gateway.source.has([API_KEY]))
    if auth == "bedrock":
        return not gateway.source.has([_GATEWAY_TOKEN, KEY_HELPER])
    return not gateway.keys or bool(is_beside and environment.has([LOGIN_TOKEN]) and gateway.keys == {API_KEY})
