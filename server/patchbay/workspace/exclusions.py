"""Which files stay out of copies, tools and prompts: those that are excluded, and those that git ignores."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from patchbay.errors import PatchbayError
from patchbay.git.command import GitError
from patchbay.settings.folders import cache_folder, state_folder
from patchbay.workspace.patterns import Patterns, lines_of, literal
from patchbay.workspace.repository import git_folders, is_repository, reader

EXCLUDE_FILE = ".patchbayignore"
SECRETS = (
    ".env", ".env.*", "!.env.example", "!.env.sample", "!.env.template", "!.env.dist", ".envrc",
    "*.pem", "*.key", "*.p12", "*.pfx", "*.jks", "*.keystore", "*.ppk", "*.kdbx", "*.tfstate", "*.tfstate.backup",
    "id_rsa", "id_dsa", "id_ecdsa", "id_ed25519", ".ssh/", ".aws/", ".gnupg/",
    ".netrc", ".pgpass", ".pypirc", ".git-credentials",
)  # fmt: skip
# Ignored in every project, unless tracked.
LITTER = (
    "__pycache__/", "*.py[co]", "*.egg-info/", ".pytest_cache/", ".mypy_cache/", ".ruff_cache/", ".hypothesis/",
    ".tox/", ".nox/", ".coverage", ".venv/", "node_modules/", ".DS_Store", ".*.sw[op]",
    ".aider.chat.history.md", ".aider.input.history", ".aider.llm.history", ".aider.tags.cache.*/",
)  # fmt: skip
_CASE_BLIND = sys.platform in ("darwin", "win32")

# Patterns with the folder that they start from ("" or ending in /), strongest first.
_Layers = tuple[tuple[str, Patterns], ...]


class Exclusions:
    """Each ignore file is read once, so make a new one for each run."""

    def __init__(self, root: Path | str, patterns: Sequence[str] = ()) -> None:
        self.root = Path(root)
        self.patterns = tuple(patterns)
        self._forbidden = _Forbidden(self.root, self.patterns)
        self._ignored = _Ignored(self.root)
        self._tracked: dict[str, bool] = {}

    def excludes(self, path: str, is_folder: bool = False) -> bool:
        """Whether it is no part of the project. What git tracks is part of it, even if .gitignore matches it."""
        return self.forbids(path, is_folder) or (self.ignores(path, is_folder) and not self._is_tracked(path))

    def forbids(self, path: str, is_folder: bool = False) -> bool:
        """Whether `exclude`, its defaults or a .patchbayignore match it, or it belongs to git."""
        return self._forbidden.hides(path, is_folder)

    def ignores(self, path: str, is_folder: bool = False) -> bool:
        """Whether it would be ignored if it were untracked."""
        return self._ignored.hides(path, is_folder)

    def _is_tracked(self, path: str) -> bool:
        if path not in self._tracked:
            self._tracked[path] = False
            owner = next((above for above in Path(path).parents if is_repository(self.root / above)), None)
            if owner is not None:
                with suppress(GitError):
                    inner = Path(path).relative_to(owner).as_posix()
                    self._tracked[path] = bool(reader(self.root / owner).run("ls-files", "-z", "--", inner))
        return self._tracked[path]


def excluded_error(path: str) -> PatchbayError:
    if ".git" in path.lower().split("/"):
        return PatchbayError(f"{path} belongs to git itself, and is excluded. Work on the project's files.")
    return PatchbayError(
        f"{path} is kept from agents by the `exclude` setting, its defaults, {EXCLUDE_FILE} or .gitignore. "
        "Work on another file, or change the pattern that matches it."
    )


class _Rules:
    """Rules that gather from the root downwards. Nothing below a hidden folder can be shown again."""

    def __init__(self, root: Path, fixed: Sequence[Patterns]) -> None:
        self._root = root
        self._fixed = [patterns for patterns in fixed if patterns]
        self._folders: dict[str, _Layers | None] = {}

    def hides(self, path: str, is_folder: bool) -> bool:
        if not path:
            return False
        layers = self._inside(path.rpartition("/")[0])
        if layers is None or any(patterns.verdict(path, is_folder) for patterns in self._fixed):
            return True
        verdicts = (patterns.verdict(path[len(start) :], is_folder) for start, patterns in layers)
        return next((verdict for verdict in verdicts if verdict is not None), False)

    def _inside(self, folder: str) -> _Layers | None:
        """The layers that apply in a folder; None if it is hidden."""
        if folder not in self._folders:
            if self.hides(folder, is_folder=True):
                self._folders[folder] = None
            else:
                above = self._inside(folder.rpartition("/")[0]) if folder else ()
                layers = self._layers(f"{folder}/" if folder else "", above or ())
                self._folders[folder] = tuple(layer for layer in layers if layer[1])
        return self._folders[folder]

    def _layers(self, start: str, above: _Layers) -> _Layers:
        raise NotImplementedError


class _Forbidden(_Rules):
    def __init__(self, root: Path, patterns: Sequence[str]) -> None:
        # A project may hold Patchbay's own folders: a home folder under git does.
        ours = [folder.resolve() for folder in (cache_folder(), state_folder())]
        inside = [literal(folder.relative_to(root).as_posix()) for folder in ours if folder.is_relative_to(root)]
        # Apart, so that no source can negate another's pattern.
        super().__init__(root, [Patterns([*SECRETS, ".git", *inside], True), Patterns(patterns, _CASE_BLIND)])

    def _layers(self, start: str, above: _Layers) -> _Layers:
        return ((start, Patterns(lines_of(self._root / start / EXCLUDE_FILE), _CASE_BLIND)), *above)


class _Ignored(_Rules):
    def __init__(self, root: Path) -> None:
        super().__init__(root, [Patterns(LITTER)])

    def _layers(self, start: str, above: _Layers) -> _Layers:
        folder = self._root / start
        files = [folder / ".gitignore"]
        if not start or is_repository(folder):  # A repository's rules start afresh.
            files += [*(git / "info/exclude" for git in git_folders(folder)[-1:]), self._global_file]
            above = ()
        return (*((start, Patterns(lines_of(file), _CASE_BLIND)) for file in files), *above)

    @cached_property
    def _global_file(self) -> Path:
        with suppress(GitError):
            return self._root / reader(self._root).text("config", "--path", "--get", "core.excludesFile")
        return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config") / "git/ignore"
