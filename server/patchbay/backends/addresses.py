"""A credential goes only to the address that it was configured for."""

from __future__ import annotations

import os
from collections import ChainMap
from collections.abc import Mapping
from typing import Any, NamedTuple

from patchbay.backends.interface import Readiness


class ProviderVariables(NamedTuple):
    """Set together, they say that those credentials belong to that address."""

    addresses: tuple[str, ...]
    credentials: tuple[str, ...]


PROVIDER_VARIABLES = {
    "anthropic": ProviderVariables(
        ("ANTHROPIC_BASE_URL", "ANTHROPIC_API_BASE"),
        ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_CUSTOM_HEADERS"),
    ),
    "openai": ProviderVariables(("OPENAI_BASE_URL", "OPENAI_API_BASE"), ("OPENAI_API_KEY", "OPENAI_CUSTOM_HEADERS")),
    "gemini": ProviderVariables(("GOOGLE_GEMINI_BASE_URL", "GEMINI_API_BASE"), ("GOOGLE_API_KEY", "GEMINI_API_KEY")),
    "deepseek": ProviderVariables(("DEEPSEEK_API_BASE",), ("DEEPSEEK_API_KEY",)),
    "openrouter": ProviderVariables(("OPENROUTER_API_BASE",), ("OPENROUTER_API_KEY",)),
}
_OTHER_NAMES = {"google": "gemini"}


def withheld_variables(options: Mapping[str, Any], provider: str) -> list[str]:
    """The inherited variables that belong to another server than the one that the backend's own settings name.

    `provider` is the one that the option `base_url` is about.
    """
    withheld = []
    for name, (addresses, credentials) in PROVIDER_VARIABLES.items():
        inherited = _first(os.environ, addresses)
        own = (name == _OTHER_NAMES.get(provider, provider) and options.get("base_url")) or _first(
            options.get("env") or {}, addresses
        )
        if inherited and own and not is_same_server(inherited, own):
            withheld += [variable for variable in (*addresses, *credentials) if variable in os.environ]
    return withheld


def backend_environment(options: Mapping[str, Any], provider: str) -> Mapping[str, str]:
    withheld = withheld_variables(options, provider)
    inherited = {name: value for name, value in os.environ.items() if name not in withheld} if withheld else os.environ
    return ChainMap(dict(options.get("env") or {}), inherited)


def withheld_headers(options: Mapping[str, Any], provider: str) -> list[str]:
    """The SDKs read their custom headers from the process's own variables, whatever they are given."""
    texts = (os.environ[name] for name in withheld_variables(options, provider) if name.endswith("_HEADERS"))
    return [line.partition(":")[0].strip() for text in texts for line in text.split("\n")]


def explaining_withheld(readiness: Readiness, options: Mapping[str, Any], provider: str) -> Readiness:
    """Without this, the advice would be to set a key that is set."""
    if readiness.available or not (withheld := withheld_variables(options, provider)):
        return readiness
    return Readiness(
        False,
        f"{readiness.reason} The environment's {', '.join(withheld)} are for another server than this backend's, "
        "so they are not used. Put that server's key in the backend's `env`.",
    )


def is_same_server(one: str, other: str) -> bool:
    return one.strip().lower().split("/")[:3] == other.strip().lower().split("/")[:3]


def _first(variables: Mapping[str, str], names: tuple[str, ...]) -> str | None:
    return next(filter(None, map(variables.get, names)), None)
