"""The key that a `provider/model` name needs, for the programs that can use many providers."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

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


class ModelService(NamedTuple):
    hosts: tuple[str, ...]
    variables: tuple[str, ...]  # Patterns.


_GOOGLE_LOGIN = ("oauth2.googleapis.com", "sts.googleapis.com", "iamcredentials.googleapis.com")
# No wider pattern: anybody can have a host at amazonaws.com, such as bedrock-x.s3.amazonaws.com.
_BEDROCK = tuple(
    f"{name}.[a-z][a-z]-{area}-[0-9].{domain}"
    for name, domain in (
        ("bedrock", "amazonaws.com"),
        ("bedrock-runtime", "amazonaws.com"),
        ("bedrock-mantle", "api.aws"),
    )
    for area in ("east", "west", "north", "south", "central", "northeast", "southeast", "gov-east", "gov-west")
)
_SERVICES = {
    "anthropic": ModelService(("api.anthropic.com", "console.anthropic.com", "platform.claude.com"), ("ANTHROPIC_*",)),
    "openai": ModelService(("api.openai.com", "auth.openai.com", "chatgpt.com"), ("OPENAI_*",)),
    "gemini google": ModelService(
        ("generativelanguage.googleapis.com", "cloudcode-pa.googleapis.com", *_GOOGLE_LOGIN),
        ("GEMINI_*", "GOOGLE_*API_KEY", "GOOGLE_*_BASE_URL"),
    ),
    "bedrock amazon": ModelService(_BEDROCK, ("AWS_*",)),
    "vertex": ModelService(
        ("*aiplatform.googleapis.com", *_GOOGLE_LOGIN), ("GOOGLE_APPLICATION_CREDENTIALS", "VERTEX*")
    ),
    "azure": ModelService((), ("AZURE_API_*", "AZURE_AI_*", "AZURE_OPENAI_*", "AZURE_AD_TOKEN")),
    "ollama": ModelService(("localhost:11434",), ("OLLAMA_*",)),
    "lmstudio lm": ModelService(("localhost:1234",), ("LM_STUDIO_*", "LMSTUDIO_*")),
    "github": ModelService(("*.githubcopilot.com", "api.github.com", "models.github.ai"), ("GITHUB_API_KEY",)),
    "huggingface": ModelService(("router.huggingface.co",), ("HF_TOKEN", "HUGGINGFACE_*")),
}
_HOSTS = {
    "openrouter": "openrouter.ai", "deepseek": "api.deepseek.com", "groq": "api.groq.com", "mistral": "api.mistral.ai",
    "xai": "api.x.ai", "opencode": "opencode.ai", "cerebras": "api.cerebras.ai", "fireworks": "api.fireworks.ai",
    "together": "api.together.xyz", "togetherai": "api.together.xyz", "zai": "api.z.ai", "moonshot": "api.moonshot.ai",
}  # fmt: skip


def service_of(provider: str) -> ModelService:
    """Of one that is not listed, the key is known by its name, and the host is a permission like any other."""
    word = "vertex" if "vertex" in provider else re.split(r"[\W_]", provider)[0]
    usual = ModelService((_HOSTS[word],) if word in _HOSTS else (), (f"{word.upper()}*_API_*",) if word else ())
    return next((service for names, service in _SERVICES.items() if word in names.split()), usual)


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
