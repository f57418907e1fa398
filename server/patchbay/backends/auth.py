"""Which of the user's credentials pays, and keeping the others away from the agent."""

from __future__ import annotations

import os
import warnings
from collections import ChainMap
from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple

from patchbay.backends.interface import Readiness
from patchbay.records import Auth

# --- Choosing among Anthropic's credentials.

MODES: tuple[Auth, ...] = ("bedrock", "api_key", "oauth")  # The order in which `auto` tries them.

PAYERS: Mapping[Auth | None, str] = {
    "api_key": "an API key",
    "bedrock": "AWS Bedrock",
    "oauth": "a subscription login",
    "inherit": "the account in the agent's own settings",
    None: "whatever account the agent is set up with",
}
_CREDENTIALS: Mapping[Auth, tuple[str, ...]] = {
    "bedrock": (
        "AWS_BEARER_TOKEN_BEDROCK", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_PROFILE",
    ),
    "api_key": ("ANTHROPIC_API_KEY",),
    "oauth": ("CLAUDE_CODE_OAUTH_TOKEN",),
}  # fmt: skip
PROVIDER_SWITCHES = (
    "CLAUDE_CODE_USE_BEDROCK", "CLAUDE_CODE_USE_VERTEX", "CLAUDE_CODE_USE_FOUNDRY", "CLAUDE_CODE_USE_MANTLE",
    "CLAUDE_CODE_USE_ANTHROPIC_AWS", "CLAUDE_CODE_USE_ANTHROPIC_GOOGLE_CLOUD", "CLAUDE_CODE_USE_GATEWAY",
)  # fmt: skip
# Each of these silently sends the bill elsewhere.
_OVERRIDES = (
    *PROVIDER_SWITCHES, "ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_PROFILE", "ANTHROPIC_FEDERATION_RULE_ID",
    "ANTHROPIC_AWS_API_KEY", "ANTHROPIC_FOUNDRY_API_KEY", "ANTHROPIC_FOUNDRY_AUTH_TOKEN",
)  # fmt: skip
_NEEDS: Mapping[Auth, str] = {
    "bedrock": "set AWS_BEARER_TOKEN_BEDROCK, AWS_PROFILE, or AWS_ACCESS_KEY_ID with AWS_SECRET_ACCESS_KEY",
    "api_key": "set ANTHROPIC_API_KEY",
    "oauth": "run `patchbay login claude_code` (claude auth login) or set CLAUDE_CODE_OAUTH_TOKEN",
}
_DEPRECATED = 'use_bedrock is deprecated: set auth_mode to "bedrock" or "api_key" instead.'


def choose_auth(
    options: Mapping[str, Any],
    env: Mapping[str, str],
    modes: Collection[Auth] = MODES,
    logged_in: Callable[[bool], bool] = lambda _: False,
) -> Readiness:
    """Who pays, among the `modes` that the backend has. A mode that was asked for never falls back to another.

    `logged_in` tells whether there is a stored login. Its argument is true if the answer decides, and so is
    worth starting a program for.
    """
    mode, notes = options.get("auth_mode"), []
    if options.get("use_bedrock") is not None:
        warnings.warn(_DEPRECATED, DeprecationWarning, stacklevel=2)
        notes.append(_DEPRECATED)
        mode = mode or ("bedrock" if options["use_bedrock"] else "api_key")
    if mode not in (None, "auto", *modes):
        return Readiness(False, f"This backend cannot use auth_mode {mode!r}. Set it to auto, {' or '.join(modes)}.")

    lacks = {each: _lack(each, options, env) for each in MODES if each in modes and mode in (None, "auto", each)}
    ready = [each for each, lack in lacks.items() if lack is None]
    is_stray = mode != "bedrock" and "bedrock" in ready and _is_only_a_profile(options, env)
    if lacks.get("oauth") and logged_in(ready == ["bedrock"] if is_stray else not ready):
        ready.append("oauth")
    if is_stray:  # People export one for S3 and the like, so it pays only if nothing else can.
        ready = [*ready[1:], "bedrock"]
    if not ready:
        start = "No credentials" if mode in (None, "auto") else f"auth_mode is {mode}, but its credentials are missing"
        return Readiness(False, f"{start}: {'; or '.join(filter(None, lacks.values()))}.")
    if len(ready) > 1:
        notes.append(f"Found credentials for {' and '.join(ready)}: {ready[0]} pays. Set auth_mode to choose.")
    elif is_stray:
        notes.append(f"The AWS profile {env['AWS_PROFILE']} pays, through Bedrock. Set auth_mode to confirm that.")
    return Readiness(True, auth=ready[0], note=" ".join(notes) or None)


def aws_region(options: Mapping[str, Any], env: Mapping[str, str]) -> str | None:
    return options.get("aws_region") or env.get("AWS_REGION") or env.get("AWS_DEFAULT_REGION")


def rivals_of(auth: Auth | None) -> list[str]:
    """The variables that must not reach an agent for which `auth` pays."""
    return [*_OVERRIDES, *(name for mode, names in _CREDENTIALS.items() if mode != auth for name in names)]


def _is_only_a_profile(options: Mapping[str, Any], env: Mapping[str, str]) -> bool:
    """Whether AWS_PROFILE is set, and nothing says that it is meant for Bedrock."""
    signs = ("AWS_BEARER_TOKEN_BEDROCK", "CLAUDE_CODE_USE_BEDROCK", "ANTHROPIC_BEDROCK_BASE_URL")
    return bool(env.get("AWS_PROFILE")) and not (options.get("aws_region") or any(map(env.get, signs)))


def _lack(mode: Auth, options: Mapping[str, Any], env: Mapping[str, str]) -> str | None:
    """What the user must do before `mode` can pay."""
    if mode != "bedrock":
        return None if env.get(_CREDENTIALS[mode][0], "").strip() else _NEEDS[mode]
    if env.get("AWS_PROFILE"):
        return None  # A profile may name its own region.
    if not (env.get("AWS_BEARER_TOKEN_BEDROCK") or (env.get("AWS_ACCESS_KEY_ID") and env.get("AWS_SECRET_ACCESS_KEY"))):
        return _NEEDS[mode]
    return None if aws_region(options, env) else "for Bedrock, set AWS_REGION or the backend's aws_region"


# --- A credential goes only to the address that it was configured for.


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
    """The headers to withhold. The SDKs read them from the process's variables, whatever they are given."""
    texts = (os.environ[name] for name in withheld_variables(options, provider) if name.endswith("_HEADERS"))
    return [line.partition(":")[0].strip() for text in texts for line in text.split("\n")]


def explaining_withheld(readiness: Readiness, options: Mapping[str, Any], provider: str) -> Readiness:
    """`readiness`, naming the withheld variables. Otherwise its advice would be to set a key that is set."""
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
