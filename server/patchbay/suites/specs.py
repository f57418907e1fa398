"""From an agent's name, as `--agent` takes it, to a maker of such agents."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from pathlib import Path

from patchbay.backends import registry
from patchbay.backends.base import CodingAgentInterface
from patchbay.backends.factory import backend_for_runs, choose_backend
from patchbay.backends.plugins.styles import describe_error
from patchbay.errors import PatchbayError, UsageError
from patchbay.settings.model import Settings
from patchbay.suites.agents import Agent, BackendAgent, GoldenAgent, NoopAgent, ScriptedAgent
from patchbay.suites.trajectory import read_calls

Factory = Callable[[], Agent | CodingAgentInterface]
_OWN: dict[str, Factory] = {"golden": GoldenAgent, "noop": NoopAgent}


def factory_for(spec: str, settings: Settings, here: bool = True) -> Factory:
    """Raises if it could not work. A backend that is to run `here`, not on a cluster, must be ready."""
    name, _, rest = spec.partition(":")
    if spec in _OWN:
        return _OWN[spec]
    if name == "scripted" and (script := rest or settings.backends.get(name, {}).get("script")):
        return _replay(Path(script).expanduser())
    if spec != "auto" and (own := _agent_class(spec)):
        return own
    if here and not (readiness := backend_for_runs(choose_backend(settings, spec)).readiness()).available:
        raise PatchbayError(f"The backend {name} is not ready. {readiness.reason}")
    return partial(BackendAgent, spec)


def _replay(path: Path) -> Factory:
    if path.is_dir():
        return partial(ScriptedAgent, {file.stem: read_calls(file) for file in sorted(path.glob("*.json"))})
    return partial(ScriptedAgent, read_calls(path))


def _agent_class(spec: str) -> type[Agent] | None:
    try:
        entry, _ = registry.find(spec)
    except UsageError as error:
        raise UsageError(f"{error} A suite also takes golden.") from None
    if entry.name != spec or ":" not in spec:
        return None
    try:
        found = entry.load()
    except Exception as error:
        raise PatchbayError(f"The agent {spec} cannot be loaded: {describe_error(error)}") from None
    return found if issubclass(found, Agent) else None
