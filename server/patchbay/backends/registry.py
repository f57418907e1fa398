"""Which backends there are. Nothing is imported until it is asked for."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from importlib import import_module
from importlib.machinery import PathFinder
from importlib.util import find_spec
from itertools import chain
from typing import TypeVar

from patchbay.errors import PatchbayError, UsageError, unknown
from patchbay.process.caller import callers_python
from patchbay.settings.check import backend_key

ENTRY_POINTS = "patchbay.backends"
MODULES_VARIABLE = "PATCHBAY_EXTERNAL_AGENTS"

BUILT_IN = {
    "aider": "programs.aider:Aider",
    "claude_code": "programs.claude.program:ClaudeCode",
    "claude": "api.claude:ClaudeBackend",
    "gemini": "api.gemini:GeminiBackend",
    "openai": "api.openai:OpenAIBackend",
    "opencode": "programs.opencode.program:OpenCode",
    "codex": "programs.codex.program:Codex",
    "openhands": "programs.openhands:OpenHands",
    "mini_swe_agent": "programs.mini_swe_agent:MiniSweAgent",
    "swe_agent": "programs.swe_agent:SweAgent",
    "acp": "programs.acp:AcpBackend",
    "shell": "shell:ShellBackend",
    "mock": "mock:MockBackend",
    "noop": "mock:NoopBackend",
    "scripted": "scripted:ScriptedBackend",
}
ALIASES = {"openhands_sdk": "openhands", "mini_swe_agent_v2": "mini_swe_agent"}

_CLASS_PATH = re.compile(r"(?!\d)\w+(\.\w+)*:(?!\d)\w+(\.\w+)*")
_Class = TypeVar("_Class", bound=type)
_registered: dict[str, type] = {}


@dataclass(frozen=True)
class BackendEntry:
    """Where a backend's class is. Without an `attribute`, importing `module` registers it under `name`."""

    name: str
    module: str
    attribute: str = ""
    outside: bool = False  # Someone else's code, which this process has not loaded.
    problem: str | None = None  # Why it is known not to load.

    def load(self) -> type:
        if not self.outside and self.name in _registered:
            return _registered[self.name]
        found: object = import_module(self.module)
        for part in self.attribute.split("."):
            found = getattr(found, part, None) if part else _registered.get(self.name)
        if not isinstance(found, type):
            wanted = f"class {self.attribute}" if self.attribute else f"@register_agent({self.name!r})"
            raise PatchbayError(f"{self.module} has no {wanted}.")
        return found


def register_agent(name: str) -> Callable[[_Class], _Class]:
    """A class decorator that makes a backend known by `name`."""
    if not isinstance(name, str) or not re.fullmatch(r"[\w.-]+", name) or name == "auto":
        raise UsageError(f'{name!r} cannot name a backend. Write @register_agent("my_agent").')

    def register(backend: _Class) -> _Class:
        _registered[canonical(name)] = backend
        return backend

    return register


def list_agents() -> list[str]:
    """The name of every backend, plug-ins included."""
    return list(dict.fromkeys([*BUILT_IN, *_registered, *(entry.name for entry in _plugins())]))


def registered() -> list[str]:
    """The names that `register_agent` was given in this process."""
    return list(_registered)


def canonical(name: str) -> str:
    name = backend_key(name)
    return ALIASES.get(name, name)


def find(backend: str) -> tuple[BackendEntry, str]:
    """The backend that `name`, `name:rest` or `pkg.module:Class` stands for, and the rest."""
    head, _, rest = backend.strip().partition(":")
    name = canonical(head)
    if name in _registered or name in BUILT_IN:
        return _own(name), rest
    plugins = []
    for entry in _plugins():
        if entry.name in (name, head) and not (entry.module == head and _is_class_path(head, rest)):
            return entry, rest
        plugins.append(entry)
    if _is_class_path(head, rest):
        return BackendEntry(f"{head}:{rest}", head, rest, outside=True), ""
    names = ["auto", *BUILT_IN, *_registered, *(entry.name for entry in plugins if not entry.problem)]
    hints = [f"Nor is {head} a module that Patchbay's Python can import."] if rest else []
    hints += [entry.problem for entry in plugins if entry.problem]
    raise UsageError(" ".join([unknown("backend", head, names), *hints]))


def _own(name: str) -> BackendEntry:
    if name in _registered:
        return BackendEntry(name, _registered[name].__module__)
    module, _, attribute = BUILT_IN[name].partition(":")
    return BackendEntry(name, f"{__package__}.{module}", attribute)


def _is_class_path(module: str, attribute: str) -> bool:
    # Only the top package is looked for: finding a module inside it would run the package's code here.
    if not _CLASS_PATH.fullmatch(f"{module}:{attribute}"):
        return False
    top = module.partition(".")[0]
    try:
        return bool(PathFinder.find_spec(top, callers_python()[1]) or find_spec(top))
    except ValueError:  # A script's own __main__.
        return False


def _listed_modules() -> list[str]:
    return re.findall(r"[^,\s]+", os.environ.get(MODULES_VARIABLE, ""))


def _plugins() -> Iterator[BackendEntry]:
    from importlib.metadata import distributions

    points = (each.entry_points.select(group=ENTRY_POINTS) for each in distributions(path=callers_python()[1]))
    for point in dict.fromkeys(chain.from_iterable(points)):
        module, _, attribute = point.value.partition("[")[0].partition(":")
        yield BackendEntry(canonical(point.name), module.strip(), attribute.strip(), outside=True)
    if modules := _listed_modules():
        from patchbay.backends.plugins.channel import listings

        for module, listing in listings(modules):
            # A module that gives no name stands under its own, so that it is listed with what is wrong.
            for name in listing.names or [module]:
                yield BackendEntry(name, module, outside=True, problem=listing.problem)
