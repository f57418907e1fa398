"""Whom a thread works for. The engine serves many clients, and each brings its own variables, folder and Python.

SDKs, git and our own code all read `os.environ`. Passing variables by hand would miss some of them, and the first one
missed would pay with another client's key. So in the engine `os.environ` itself follows the caller.
"""

from __future__ import annotations

import hashlib
import os
import subprocess
import sys
from collections.abc import Callable, Iterator, MutableMapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cached_property, lru_cache, wraps
from typing import Any, ParamSpec, TypeVar, cast

_Parameters = ParamSpec("_Parameters")
_Result = TypeVar("_Result")
# A shell changes these from one command to the next.
FLEETING_VARIABLES = ("_", "PWD", "OLDPWD", "SHLVL", "COLUMNS", "LINES")


@dataclass
class Caller:
    variables: dict[str, str] = field(default_factory=lambda: dict(os.environ), repr=False)
    folder: str = field(default_factory=lambda: _present_folder())
    python: str = sys.executable  # Its plug-ins are installed there.
    import_path: Sequence[str] = field(default_factory=lambda: list(map(os.path.abspath, filter(None, sys.path))))
    at_terminal: Callable[[Callable[[], Any]], Any] | None = None

    @cached_property
    def mark(self) -> str:
        """Equal for two callers whose agents can stand in for each other."""
        lasting = sorted(item for item in self.variables.items() if item[0] not in FLEETING_VARIABLES)
        return hashlib.sha256(ascii((lasting, self.python)).encode()).hexdigest()


_caller: ContextVar[Caller | None] = ContextVar("caller", default=None)  # None outside the engine.


@contextmanager
def working_for(caller: Caller) -> Iterator[None]:
    """It also holds for the threads that the block starts through process/background.py."""
    token = _caller.set(caller)
    try:
        yield
    finally:
        _caller.reset(token)


def callers_mark() -> str:
    return caller.mark if (caller := _caller.get()) else ""


def callers_path(path: str | os.PathLike[str]) -> str:
    """The full path, where a relative one starts in the caller's folder."""
    return os.path.abspath(os.path.join(caller.folder if (caller := _caller.get()) else "", path))


def callers_python() -> tuple[str, list[str]]:
    caller = _caller.get()
    return (caller.python, list(caller.import_path)) if caller else (sys.executable, [*map(os.path.abspath, sys.path)])


def at_callers_terminal(work: Callable[[], _Result]) -> _Result:
    """Do work that may ask for a passphrase where the user can type it: the engine has no terminal."""
    caller = _caller.get()
    return cast(_Result, caller.at_terminal(work)) if caller and caller.at_terminal else work()


def cached_by_caller(function: Callable[_Parameters, _Result]) -> Callable[_Parameters, _Result]:
    """A cache for a result that depends on variables."""
    cached = lru_cache(maxsize=32)(lambda _, /, *arguments, **options: function(*arguments, **options))

    def for_the_caller(*arguments: Any, **options: Any) -> Any:
        return cached(callers_mark(), *arguments, **options)

    vars(for_the_caller)["cache_clear"] = cached.cache_clear
    return wraps(function)(for_the_caller)


def follow_callers(names_ignore_case: bool) -> None:
    """From now on, `os.environ` and what children inherit are the caller's. Call it before libraries are loaded."""
    usual: Any = subprocess.Popen.__init__

    def start(process: Any, *arguments: Any, env: Any = None, **options: Any) -> None:
        usual(process, *arguments, env=dict(os.environ) if env is None else env, **options)

    os.environ = cast(Any, _CallersVariables(dict(os.environ), names_ignore_case))  # noqa: B003 - the process's own are to stay
    subprocess.Popen.__init__ = start  # type: ignore[assignment, method-assign]


class _CallersVariables(MutableMapping[str, str]):
    """A thread that works for nobody has the engine's `own`, which hold no key."""

    def __init__(self, own: dict[str, str], names_ignore_case: bool) -> None:
        self._own, self._spelled = own, str.upper if names_ignore_case else str

    @property
    def _now(self) -> dict[str, str]:
        return caller.variables if (caller := _caller.get()) else self._own

    def __getitem__(self, name: str) -> str:
        return self._now[self._spelled(name)]

    def __setitem__(self, name: str, value: str) -> None:
        self._now[self._spelled(name)] = value

    def __delitem__(self, name: str) -> None:
        del self._now[self._spelled(name)]

    def __iter__(self) -> Iterator[str]:
        return iter(list(self._now))

    def __len__(self) -> int:
        return len(self._now)

    def __or__(self, more: dict[str, str]) -> dict[str, str]:
        return self._now | more

    def copy(self) -> dict[str, str]:
        return dict(self._now)


def _present_folder() -> str:
    try:
        return os.getcwd()
    except FileNotFoundError:  # It has been deleted under an editor.
        return os.sep
