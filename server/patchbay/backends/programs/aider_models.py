"""Models for aider, whose own defaults have been retired and whose table ends before today's models."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from patchbay.backends.models import most_reply_tokens
from patchbay.backends.programs.providers import KEYS, provider_of

_DEFAULTS = {
    "openrouter": "openrouter/anthropic/claude-sonnet-5.5",
    "anthropic": "anthropic/claude-sonnet-5-5",
    "deepseek": "deepseek/deepseek-v4-pro",
    "openai": "openai/gpt-6.2-sol",
    "gemini": "gemini/gemini-4-hydrogen",
}
_NEWER = re.compile(r"gpt-(5\.[3-9]|[6-9])|gemini-(3\.\d|[4-9])|deepseek-(v[4-9]|flash)")
_MODEL = re.compile(r"""(?m)(?:^(?:export )?(?:model|AIDER_MODEL)\s*[:=]|^--model[=\n])\s*["']?([^\s"']+)""")


def named_model(settings: str) -> str | None:
    """The last that is named in the text of aider's own files, variables and arguments."""
    return next(reversed(_MODEL.findall(settings)), None)


def default_model(settings: str, env: Mapping[str, str]) -> str:
    """For the key that aider would choose. Empty if it has none that we know."""
    for provider, keys in KEYS.items():
        stored = rf"(?im)^[^#\n]*\b{provider}([-_]api[-_]key\s*[:=]|=)[ \t\"']*[^\s\"']"
        if any(map(env.get, keys)) or re.search(stored, settings):
            return _DEFAULTS[provider]
    return ""


def with_provider(model: str) -> str:
    """Its litellm tells the provider only of a name that it knows."""
    return f"{provider_of(model)}/{model}" if "/" not in model and provider_of(model) and settings_of(model) else model


def settings_of(model: str) -> dict[str, Any] | None:
    """Without them it asks for whole files in 4,096 tokens, with a temperature that such models refuse."""
    most = most_reply_tokens(model)
    if not (most or _NEWER.search(model)):
        return None
    return {
        "name": model,
        "edit_format": "diff-fenced" if "gemini" in model else "diff",
        "use_repo_map": True,
        "use_temperature": False,
        "extra_params": {"max_tokens": most} if most else None,
    }
