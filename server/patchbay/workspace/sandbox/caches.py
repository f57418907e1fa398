"""The caches that toolchains keep in the user's home folder, and cannot work without writing to."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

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
