"""The caches that toolchains keep in the user's home folder, and cannot work without writing to."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from patchbay.settings.folders import cache_folder, project_key
from patchbay.workspace import disk
from patchbay.workspace.sandbox.base import SandboxView

_OTHERS = (".m2", ".ivy2", ".sbt", ".nuget", ".yarn", ".bun", ".pub-cache", ".hex", ".local/share/pnpm", "go/pkg/sumdb")


@dataclass(frozen=True)
class Cache:
    variable: str  # It moves the cache.
    folder: Path
    # A compiler's cache is keyed by content, and serves any conversation. Downloads belong to the one that made them.
    is_compilers: bool = False
    # Whether the tool is better served by reading the user's than by an empty one that it can write to.
    is_worth_reading: bool = False


def general_caches(env: Mapping[str, str]) -> list[Path]:
    """The folder that most tools use. Some know only its usual place."""
    return [Path(folder) for folder in dict.fromkeys([env.get("XDG_CACHE_HOME"), f"{Path.home()}/.cache"]) if folder]


def toolchain_caches(env: Mapping[str, str]) -> Iterator[Cache]:
    home, general = Path.home(), general_caches(env)[0]
    go_path = Path(env.get("GOPATH", "").partition(":")[0] or home / "go")
    for usual in (
        Cache("CARGO_HOME", home / ".cargo", is_worth_reading=True),
        Cache("GOMODCACHE", go_path / "pkg/mod", is_worth_reading=True),
        Cache("GRADLE_USER_HOME", home / ".gradle"),
        Cache("npm_config_cache", home / ".npm"),
        Cache("UV_CACHE_DIR", general / "uv"),
        Cache("PIP_CACHE_DIR", general / "pip"),
        Cache("GOCACHE", general / "go-build", is_compilers=True),
        Cache("CCACHE_DIR", general / "ccache", is_compilers=True),
        Cache("ZIG_GLOBAL_CACHE_DIR", general / "zig", is_compilers=True),
    ):
        moved = Path(env.get(usual.variable, ""))
        yield Cache(usual.variable, moved, usual.is_compilers, usual.is_worth_reading) if moved.is_absolute() else usual


def other_caches(env: Mapping[str, str]) -> list[Path]:
    """Those that no single variable moves."""
    return [Path.home() / name for name in _OTHERS]


def own_caches(env: Mapping[str, str], view: SandboxView, moves_general: bool = True) -> dict[str, str]:
    """For a sandbox without mounts: the variables that move the caches and the temporary folder into the copy's."""
    own = dict.fromkeys(("TMPDIR", "TMP", "TEMP"), view.shared / "tmp")
    own |= {"XDG_CACHE_HOME": view.shared / "cache"} if moves_general else {}
    for tool in toolchain_caches(env):
        if not (tool.is_worth_reading and tool.folder.is_dir()):
            own[tool.variable] = (view.caches if tool.is_compilers else view.downloads) / tool.variable.lower()
    for folder in (view.caches, view.downloads, *own.values()):
        folder.mkdir(parents=True, exist_ok=True)
    return {name: str(folder) for name, folder in own.items()}


# --- Bubblewrap's options for folders that a command reads as they are, while its writes go elsewhere.

_trials: dict[tuple[str, Path, object], bool] = {}


class Overlays:
    """`works_with` tells whether a trial command starts with some options."""

    def __init__(self, program: str, works_with: Callable[[list[str]], bool]) -> None:
        self._program, self._works_with = program, works_with

    def can_layer(self, *folders: Path) -> bool:
        """It depends on bubblewrap, the kernel and both file systems. One trial settles all that work."""
        keys = {folder: (self._program, folder, disk.identity_of(folder)) for folder in folders}
        if untried := [folder for folder in folders if keys[folder] not in _trials]:
            works = all(folder.is_dir() and not folder.is_symlink() for folder in untried) and self._try(untried)
            for folder in untried:
                _trials[keys[folder]] = works or (len(untried) > 1 and self.can_layer(folder))
        return all(_trials[key] for key in keys.values())

    def for_caches(self, env: Mapping[str, str], view: SandboxView) -> tuple[list[str], dict[str, str]]:
        """The options, and the variables for the caches that have to start empty."""
        general, known = _existing(general_caches(env), view), list(toolchain_caches(env))
        others = _existing(other_caches(env), view)
        self.can_layer(*general, *others, *_existing([cache.folder for cache in known], view))
        options, variables = list[str](), dict[str, str]()
        if not general_caches(env)[0].is_dir():
            variables["XDG_CACHE_HOME"] = str(view.shared / "cache")
        for folder in general:  # It holds our own folders, and no overlay may have its layer inside itself.
            options += thrown_away(folder) if self.can_layer(folder) else _open_to_new_entries(folder)
        for folder in filter(self.can_layer, others):
            options += layered([folder, view.downloads / project_key(folder)], folder, view.work)
        for cache in known:
            own = (view.caches if cache.is_compilers else view.downloads) / cache.variable.lower()
            real = next(iter(_existing([cache.folder], view)), None)
            if real and self.can_layer(real):
                options += layered([real, own], real, view.work)
            elif not (real and cache.is_worth_reading):
                variables[cache.variable] = f"{own}-alone"
        for empty in variables.values():
            Path(empty).mkdir(parents=True, exist_ok=True)
        return options, variables

    def _try(self, folders: Sequence[Path]) -> bool:
        """Each layer is mounted twice, as by an agent and a command, which some kernels refuse."""
        with tempfile.TemporaryDirectory(prefix="trial-", dir=cache_folder(), ignore_cleanup_errors=True) as name:
            trial, options = Path(name).resolve(), list[str]()
            for folder in folders:
                if trial.is_relative_to(folder):
                    options += thrown_away(folder)
                else:
                    layers = [folder, trial / project_key(folder)]
                    options += layered(layers, folder, trial) + layered(layers, folder, trial)
            works = self._works_with(options)
            disk.remove(trial)
        return works


def layered(folders: Sequence[Path], seen: Path, work: Path) -> list[str]:
    """The folders one above the other, of which the last takes the writes."""
    for folder in (folders[-1], work):
        folder.mkdir(parents=True, exist_ok=True)
    lower = [word for folder in folders[:-1] for word in ("--overlay-src", str(folder))]
    return [*lower, "--overlay", str(folders[-1]), tempfile.mkdtemp(dir=work), str(seen)]


def thrown_away(folder: Path) -> list[str]:
    return ["--overlay-src", str(folder), "--tmp-overlay", str(folder)]


def _open_to_new_entries(folder: Path) -> list[str]:
    entries = [str(entry) for entry in folder.iterdir()]
    return ["--tmpfs", str(folder), *(word for entry in entries for word in ("--ro-bind-try", entry, entry))]


def _existing(folders: Sequence[Path], view: SandboxView) -> list[Path]:
    """With links resolved. One within the project is covered by the copy."""
    found = dict.fromkeys(folder.resolve() for folder in folders if folder.is_dir())
    return [folder for folder in found if not folder.is_relative_to(view.root)]
