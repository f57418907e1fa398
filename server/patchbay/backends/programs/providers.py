"""The key that a `provider/model` name needs, for the programs that can use many providers."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from patchbay.backends.auth import choose_auth
from patchbay.backends.interface import Readiness

# In the order in which aider looks for one when no model is named.
KEYS = {
    "openrouter": ("OPENROUTER_API_KEY",),
    "anthropic": ("ANTHROPIC_API_KEY",),
    "deepseek": ("DEEPSEEK_API_KEY",),
    "openai": ("OPENAI_API_KEY",),
    "gemini": ("GEMINI_API_KEY", "GOOGLE_API_KEY"),
}
_BARE_NAMES = {
    "anthropic": r"claude|sonnet|opus|haiku",
    "openai": r"gpt-|o\d|4o",
    "deepseek": "deepseek",
    "gemini": "gemini",
}


def provider_of(model: str) -> str:
    if "/" in model:
        return model.partition("/")[0]
    return next((provider for provider, start in _BARE_NAMES.items() if re.match(start, model)), "")


def paying_provider(model: str, env: Mapping[str, str]) -> str:
    return provider_of(model) if model else next((each for each, keys in KEYS.items() if env.get(keys[0])), "")


def key_readiness(name: str, model: str, options: Mapping[str, Any], env: Mapping[str, str], stored: bool) -> Readiness:
    """`stored` is whether the program's own files hold credentials. A provider that we do not know gets its chance."""
    provider = paying_provider(model, env)
    mode = options.get("auth_mode", "auto")
    if mode == "inherit":
        return Readiness(stored, None if stored else f"{name} has no account in its own settings.", "inherit")
    if provider in ("bedrock", "amazon-bedrock") and mode in ("auto", "bedrock"):
        return Readiness(True, auth="bedrock")
    if provider in ("anthropic", "bedrock", "amazon-bedrock") and mode != "auto":
        choice = choose_auth(options, env, ["api_key" if provider == "anthropic" else "bedrock"])
        return choice if choice.available else Readiness(False, f"{name}: {choice.reason}")
    keys = KEYS.get(provider, ())
    if any(map(env.get, keys)):
        return Readiness(True, auth="api_key")
    if stored or (model and (not keys or options.get("base_url"))):
        return Readiness(True)
    wanted = keys[0] if keys else "ANTHROPIC_API_KEY, OPENAI_API_KEY or GEMINI_API_KEY"
    return Readiness(False, f"{name} has no credentials. Set {wanted}.")
