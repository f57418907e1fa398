"""What `backend = "auto"` comes to: something that works, on the account that the user most likely means."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence

from patchbay.backends.auth import PAYERS
from patchbay.backends.interface import Backend, Readiness
from patchbay.backends.programs.providers import KEYS, provider_of
from patchbay.errors import PatchbayError

AUTO_ORDER = ("claude_code", "claude", "gemini", "codex", "opencode", "aider")
# The others take any provider's model, also as provider/model.
_PROVIDERS = {"claude_code": "anthropic", "claude": "anthropic", "gemini": "gemini", "codex": "openai"}


def first_ready(build: Callable[[str], Backend]) -> Backend:
    """One that has an account of its own comes before one that would use a key from the environment."""
    backends = [build(name) for name in AUTO_ORDER]
    reasons = []
    for backend in sorted(backends, key=lambda backend: not backend.has_own_account()):
        if (obstacle := _obstacle(backend)) is None:
            return backend
        reasons.append(f"\n- {backend.config.agent_type}: {obstacle}")
    raise PatchbayError(
        "No backend is ready. Set ANTHROPIC_API_KEY or GOOGLE_API_KEY, or name one in the `backend` setting.\n"
        f"`patchbay doctor` shows what each lacks:{''.join(reasons)}",
        "not_ready",
    )


def about_the_choice(chosen: Backend, readiness: Readiness, others: Sequence[Backend]) -> str | None:
    """Who pays, if another vendor's key or another agent's account could have."""
    name = chosen.config.agent_type
    keys = {provider: key for provider, names in KEYS.items() for key in names if os.environ.get(key, "").strip()}
    own = _PROVIDERS.get(name) or provider_of(chosen.config.model)
    if not own and readiness.auth == "api_key":
        own = next(iter(keys), "")
    accounts = [other.config.agent_type for other in others if other.has_own_account()]
    rivals = [key for provider, key in keys.items() if provider != own]
    rivals += [f"the account in {other}" for other in accounts if other != name]
    if not rivals:
        return None
    payer = keys[own] if readiness.auth == "api_key" and own in keys else PAYERS[readiness.auth]
    return f"`auto` chose {name}, so {payer} pays, and not {' or '.join(rivals)}. Set `backend` to choose."


def _obstacle(backend: Backend) -> str | None:
    model, mode = backend.config.model, backend.option("auth_mode", "auto")
    provider = _PROVIDERS.get(backend.config.agent_type)
    is_for_many = "/" in model and not model.startswith(("arn:", "models/"))
    if provider and (is_for_many or provider_of(model.removeprefix("models/").partition("/")[0]) not in ("", provider)):
        return f"It does not offer the model {model}."
    if not (readiness := backend.readiness()).available:
        return readiness.reason
    return None if mode in ("auto", readiness.auth) else f"It cannot pay by {mode}, as auth_mode asks."
