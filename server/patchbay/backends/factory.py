"""From settings to a backend that is ready to be given work."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from patchbay.backends import registry
from patchbay.backends.adapters import CodingAgentInterface, as_interface, describe_error, instantiate
from patchbay.backends.auth import PAYERS
from patchbay.backends.interface import CAPABILITIES, Backend, CodingAgentConfig, Readiness
from patchbay.backends.programs.packages import PACKAGES
from patchbay.backends.programs.providers import KEYS, provider_of
from patchbay.backends.registry import BackendEntry
from patchbay.errors import PatchbayError, UsageError, unknown
from patchbay.process.background import thread_pool
from patchbay.records import BackendListing
from patchbay.settings.check import check_value
from patchbay.settings.model import AuthMode, Settings

_COMMON_OPTIONS: Mapping[str, Any] = {"model": str, "debug_model": str, "auth_mode": AuthMode}


class CodingAgentFactory:
    """Backends for Python callers."""

    @staticmethod
    def build_config(
        agent_type: str = "auto",
        model: str | None = None,
        debug_model: str | None = None,
        workspace: str = "",
        agent_specific: Mapping[str, Any] | None = None,
        **options: Any,
    ) -> CodingAgentConfig:
        """`agent_type` is any value of the `backend` setting. Other keywords join `agent_specific`."""
        options = {**(agent_specific or {}), **options, **({"debug_model": debug_model} if debug_model else {})}
        if agent_type == "auto":
            agent_type = choose_backend(Settings(), model=model).agent_type
        entry, rest = registry.find(agent_type)
        config = _configure(entry, rest, Settings(backends={entry.name: options}), model, is_default=False)
        return replace(config, workspace=str(workspace))

    @staticmethod
    def create(config: CodingAgentConfig) -> CodingAgentInterface:
        """The backend itself: a plug-in is imported into this process."""
        entry, config = _entry_for(config)
        try:
            return as_interface(build(entry, config))
        except (ImportError, SyntaxError) as error:
            raise PatchbayError(f"The backend {entry.name} cannot be loaded: {describe_error(error)}") from error


def check_backend_name(backend: str) -> None:
    if backend != "auto":
        registry.find(backend)


def choose_backend(settings: Settings, backend: str | None = None, model: str | None = None) -> CodingAgentConfig:
    """What a request's `backend` and `model` come to, with the settings behind them."""
    wanted = backend or settings.backend
    if wanted == "auto":
        return first_ready(partial(_candidate, settings, model)).config
    entry, rest = registry.find(wanted)
    default, _, default_rest = settings.backend.partition(":")
    is_default = wanted == settings.backend or registry.canonical(default) == entry.name
    if is_default and ":" not in wanted:
        rest = default_rest
    return _configure(entry, rest, settings, model, is_default)


def notes_on_paying(settings: Settings, wanted: str | None, backend: Backend, readiness: Readiness) -> list[str]:
    """What the user should hear before that backend spends anything. `wanted` is the request's `backend`."""
    notes = [readiness.note]
    if (wanted or settings.backend) == "auto":
        notes.append(about_the_choice(backend, readiness, [_candidate(settings, None, name) for name in AUTO_ORDER]))
    has_budget = settings.budget_usd is not None or settings.daily_budget_usd is not None
    if has_budget and not backend.knows_its_cost(model := backend.model_for(False), settings.prices):
        notes.append(f"{model} has no known price, so no budget binds unless its service reports costs. Set `prices`.")
    return [note for note in notes if note]


def stray_options(settings: Settings) -> list[str]:
    """A warning for each `backends.<name>` that no backend reads: it may hold the setting that decides who pays."""
    names = [
        name for name in settings.backends if ":" not in name and registry.canonical(name) not in registry.BUILT_IN
    ]
    known = registry.list_agents() if names else []
    return [unknown("backend in `backends`:", name, known) for name in names if registry.canonical(name) not in known]


def backend_for_runs(config: CodingAgentConfig) -> Backend:
    """The backend as a run uses it: a plug-in stays in a worker process, where it can be stopped."""
    entry, config = _entry_for(config)
    if entry.outside:
        from patchbay.backends.plugins.isolated import IsolatedBackend

        return IsolatedBackend(entry, config)
    return build(entry, config)


def describe_backends(settings: Settings) -> list[BackendListing]:
    """Each backend, with whether it could run now. One that is broken is listed with its reason."""
    names = registry.list_agents()
    with suppress(UsageError):  # `auto`, or a wrong name, which a run reports.
        names = list(dict.fromkeys([*names, registry.find(settings.backend)[0].name]))
    # Some wait for a program or a worker process.
    with thread_pool(4) as pool:
        return list(pool.map(lambda name: _describe(name, settings), names))


def build(entry: BackendEntry, config: CodingAgentConfig) -> Backend:
    backend = entry.load()
    return instantiate(backend, replace(config, agent_specific=_checked(entry.name, backend, config.agent_specific)))


def _describe(name: str, settings: Settings) -> BackendListing:
    backend: Backend | None = None
    try:
        if name in registry.BUILT_IN:  # A wrong option must not hide what the backend is.
            backend = backend_for_runs(CodingAgentConfig(name))
        backend = backend_for_runs(choose_backend(settings, name))
        ready = backend.readiness()
    except Exception as error:
        ready = Readiness(False, describe_error(error))
    return BackendListing(
        name=name,
        description=backend.description if backend else "",
        capabilities={each: backend is not None and each in backend.capabilities for each in CAPABILITIES},
        available=ready.available,
        reason=ready.reason,
        auth=ready.auth,
        note=ready.note,
        installable=name in PACKAGES,
        has_terminal=bool(getattr(backend, "signals", None)),
    )


def _entry_for(config: CodingAgentConfig) -> tuple[BackendEntry, CodingAgentConfig]:
    """A config that was written by hand may hold any value of `backend`."""
    if config.agent_type == "auto":
        config = replace(config, agent_type=choose_backend(Settings(), model=config.model).agent_type)
    entry, rest = registry.find(config.agent_type)
    if rest and entry.name == "shell":
        config = replace(config, agent_specific={**config.agent_specific, "command": rest})
    elif rest:
        config = replace(config, model=config.model or rest)
    return entry, replace(config, agent_type=entry.name)


def _configure(
    entry: BackendEntry, rest: str, settings: Settings, model: str | None, is_default: bool
) -> CodingAgentConfig:
    options: dict[str, Any] = {} if settings.auth_mode == "auto" else {"auth_mode": settings.auth_mode}
    for name, own in settings.backends.items():
        if registry.canonical(name) == entry.name:
            options |= {key: value for key, value in own.items() if value is not None}
    if rest and entry.name == "shell":
        options["command"], rest = rest, ""
    options = _checked(entry.name, None if entry.outside else entry.load(), options)
    own_model, own_debug_model = options.pop("model", None), options.pop("debug_model", None)
    return CodingAgentConfig(
        agent_type=entry.name,
        model=model or rest or own_model or (is_default and settings.model) or "",
        debug_model=own_debug_model or (is_default and settings.debug_model) or "",
        agent_specific=options,
    )


def _checked(name: str, backend: type | None, options: Mapping[str, Any]) -> dict[str, Any]:
    own: Mapping[str, Any] | None = None
    if backend is not None and issubclass(backend, Backend | CodingAgentInterface):
        own = backend.options
    types = {**_COMMON_OPTIONS, **(own or {})}
    checked = {}
    for key, value in options.items():
        if value is None:
            continue
        if key not in types and own is not None:
            raise PatchbayError(unknown(f"setting of backends.{name}:", key, types))
        checked[key] = check_value(f"backends.{name}.{key}", value, types[key]) if key in types else value
    return checked


def _candidate(settings: Settings, model: str | None, name: str) -> Backend:
    entry, _ = registry.find(name)
    is_default = settings.backend.partition(":")[0] in ("auto", name)
    return build(entry, _configure(entry, "", settings, model, is_default))


# --- What `backend = "auto"` comes to: something that works, on the account that the user most likely means.

AUTO_ORDER = ("claude_code", "claude", "gemini", "codex", "opencode", "aider")
# The others take any provider's model, also as provider/model.
_PROVIDERS = {"claude_code": "anthropic", "claude": "anthropic", "gemini": "gemini", "codex": "openai"}


def first_ready(build: Callable[[str], Backend]) -> Backend:
    """The first backend that could run. One with an account of its own comes before one that would use a key."""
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
