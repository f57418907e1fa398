"""Which files make up a project, and which stay out of copies, tools and prompts as excluded or ignored by git."""

from __future__ import annotations

import os
from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path

from patchbay.errors import PatchbayError
from patchbay.git.command import GitError
from patchbay.process.platform.files import is_real_folder
from patchbay.process.platform.names import StoredNames, stored_path
from patchbay.settings.folders import cache_folder, state_folder
from patchbay.workspace import disk
from patchbay.workspace.patterns import Layers, Patterns, Rules, in_both_unicode_forms, lines_of, literal
from patchbay.workspace.repository import global_ignore_file, info_exclude_files, is_repository, reader

EXCLUDE_FILE = ".patchbayignore"
CERTIFICATES = ("*.pem", "*.key", "*.p12", "*.pfx", "*.jks", "*.keystore")
SECRETS = (
    ".env", ".env.*", "!.env.example", "!.env.sample", "!.env.template", "!.env.dist", ".envrc",
    *CERTIFICATES, "*.ppk", "*.kdbx", "*.tfstate", "*.tfstate.backup",
    "id_rsa", "id_dsa", "id_ecdsa", "id_ed25519", ".ssh/", ".aws/", ".gnupg/",
    ".netrc", ".pgpass", ".pypirc", ".git-credentials",
)  # fmt: skip
# Ignored in every project, unless tracked.
JUNK = (
    "__pycache__/", "*.py[co]", "*.egg-info/", ".pytest_cache/", ".mypy_cache/", ".ruff_cache/", ".hypothesis/",
    ".tox/", ".nox/", ".coverage", ".venv/", "node_modules/", ".DS_Store", ".*.sw[op]",
    ".aider.chat.history.md", ".aider.input.history", ".aider.llm.history", ".aider.tags.cache.*/",
)  # fmt: skip
_CERTIFICATES = Patterns(CERTIFICATES, ignore_case=True)


class Exclusions:
    """For the settings `exclude` and `include`. Each ignore file is read once, so make a new one for each run."""

    def __init__(self, root: Path | str, patterns: Sequence[str] = (), include: Sequence[str] = ()) -> None:
        self.root = Path(root)
        self.patterns = tuple(patterns)
        self._forbidden = _forbidden(self.root, self.patterns, [*SECRETS, ".git"])
        self._ignored = _Ignored(self.root)
        self._entries: dict[str, bytes] = {}
        # The tracked files that the defaults would exclude, and that `include` lets in.
        self.lifted = tuple(filter(self.can_lift, sorted({path.removeprefix("./").lstrip("/") for path in include})))
        self._around_lifted = {folder for path in self.lifted for folder in disk.parents_of(path)}

    def excludes(self, path: str, is_folder: bool = False) -> bool:
        """Whether it is no part of the project. What git tracks is part of it, even if .gitignore matches it."""
        return self.forbids(path, is_folder) or (self.ignores(path, is_folder) and not self.is_tracked(path))

    def forbids(self, path: str, is_folder: bool = False) -> bool:
        """Whether `exclude`, its defaults or a .patchbayignore match it, or it belongs to git."""
        return self._forbidden.hides(path, is_folder) and path not in (
            self._around_lifted if is_folder else self.lifted
        )

    def forbids_in_dependency(self, path: str, is_folder: bool) -> bool:
        """Whether a path in an installed package is excluded. A package may be a repository, and keeps its `.git`."""
        return self._forbidden_in_dependencies.hides(path, is_folder)

    def forbids_for_its_ending(self, path: str) -> bool:
        """Whether it is named like a certificate, and no pattern of the user's singles it out from others."""
        folder, _, name = path.rpartition("/")
        if not _CERTIFICATES.verdict(name, False) or self.forbids_in_dependency(folder, True):
            return False
        sources = (Rules(self.root, [Patterns(self.patterns)]), Rules(self.root, file=EXCLUDE_FILE))
        return all(rules.hides(f"any{Path(name).suffix}") or not rules.hides(path) for rules in sources)

    def can_lift(self, path: str) -> bool:
        """Whether it is a tracked file that only the defaults exclude, which `include` may then name."""
        if not self._forbidden.hides(path) or _forbidden(self.root, self.patterns, [".git"]).hides(path):
            return False
        return disk.mode_of(disk.status_of(self.root / path)) is not None and self.is_tracked(path)

    def ignores(self, path: str, is_folder: bool = False) -> bool:
        """Whether it would be ignored if it were untracked."""
        return self._ignored.hides(path, is_folder)

    def is_tracked(self, path: str) -> bool:
        """Whether git tracks it, or anything below it."""
        return bool(self._index_entries(path))

    def is_in_submodule(self, path: str) -> bool:
        """Whether it lies in another repository. One that is not checked out is an empty folder in the index."""
        folders = [name for name in disk.parents_of(path) if disk.is_folder(disk.status_of(self.root / name))]
        if any(is_repository(self.root / folder) for folder in folders):
            return True
        return any(
            not any((self.root / folder).iterdir()) and self._index_entries(folder).startswith(b"160000 ")
            for folder in folders[:1]
        )

    @cached_property
    def _forbidden_in_dependencies(self) -> Rules:
        return _forbidden(self.root, self.patterns, SECRETS)

    def _index_entries(self, path: str) -> bytes:
        if path not in self._entries:
            self._entries[path] = b""
            owner = next((above for above in Path(path).parents if is_repository(self.root / above)), None)
            if owner is not None:
                with suppress(GitError):
                    inner = Path(path).relative_to(owner).as_posix()
                    self._entries[path] = reader(self.root / owner).run("ls-files", "--stage", "--", inner)
        return self._entries[path]


def excluded_error(path: str) -> PatchbayError:
    if ".git" in path.lower().split("/"):
        return PatchbayError(f"{path} belongs to git itself, and is excluded. Work on the project's files.")
    return PatchbayError(
        f"{path} is kept from agents by the `exclude` setting, its defaults, {EXCLUDE_FILE} or .gitignore. "
        "Work on another file, or change the pattern that matches it."
    )


def _forbidden(root: Path, patterns: Sequence[str], defaults: Sequence[str]) -> Rules:
    # A project may hold Patchbay's own folders: a home folder under git does.
    ours = [folder.resolve() for folder in (cache_folder(), state_folder())]
    inside = [literal(folder.relative_to(root).as_posix()) for folder in ours if folder.is_relative_to(root)]
    environment = ["!/.env/"] if os.path.exists(f"{root}/.env/pyvenv.cfg") else []  # From `python -m venv .env`.
    # Apart, so that no source can negate another's pattern.
    return Rules(
        root,
        [Patterns([*defaults, *environment, *inside], ignore_case=True), Patterns(in_both_unicode_forms(patterns))],
        EXCLUDE_FILE,
    )


class _Ignored(Rules):
    def __init__(self, root: Path) -> None:
        super().__init__(root, [Patterns(JUNK)])

    def _layers(self, start: str, above: Layers) -> Layers:
        folder = self._root / start
        files = [folder / ".gitignore"]
        if not start or is_repository(folder):  # A repository's rules start afresh.
            files += [*info_exclude_files(folder), self._global_file]
            above = ()
        return (*((start, Patterns(lines_of(file))) for file in files), *above)

    @cached_property
    def _global_file(self) -> Path:
        return global_ignore_file(self._root)


# --- Listing the files of a project: tracked or untracked, and neither ignored nor excluded.


def project_files(exclusions: Exclusions, under: str = "") -> set[str]:
    """The files below a folder, those of submodules included."""
    owner = next((above for above in (under, *disk.parents_of(under)) if is_repository(exclusions.root / above)), "")
    return files_among(exclusions, candidates(exclusions, owner, under))


def candidates(exclusions: Exclusions, owner: str = "", under: str = "") -> list[str]:
    """What the repository in the folder `owner` lists, or a walk finds: also excluded, missing and nested things."""
    if is_repository(exclusions.root / owner):
        inner = under[len(owner) :].lstrip("/")
        with suppress(GitError):
            listed = reader(exclusions.root / owner).fields(
                *("-c", "core.fsmonitor=", "ls-files", "-z", "--cached", "--others", "--exclude-standard"),
                *(f"--exclude={pattern}" for pattern in (*JUNK, f"!{EXCLUDE_FILE}")),
                *(["--", inner] if inner else []),
            )
            return [f"{owner}/{path}" for path in listed] if owner else listed
    return list(walk(exclusions, under or owner))


def files_among(exclusions: Exclusions, listed: Iterable[str], known: Container[str] = ()) -> set[str]:
    """The files that `listed` stands for. Those in `known` are taken without a look.

    They are named as the disk has them. Where that ignores case or Unicode form, git may have other names.
    """
    root, names_in = exclusions.root, cache(lambda folder: set(os.listdir(folder)))
    stored_folder = cache(lambda folder: folder and stored_path(root, folder, names_in))
    reachable = cache(lambda folder: disk.is_reachable(root, disk.join(folder, "file")))
    stored_names, files = StoredNames(names_in), set()
    for name in listed:
        if name in known:
            files.add(name)
            continue
        folder, _, last = name.rstrip("/").rpartition("/")
        path = disk.join(stored_folder(folder), stored_names.of(f"{root}/{folder}", last))
        status = disk.status_of(f"{root}/{path}")
        nested = disk.is_folder(status)
        if status is None or exclusions.forbids(path, nested) or not reachable(path.rpartition("/")[0]):
            continue
        if disk.mode_of(status):
            files.add(path)
        elif nested and is_repository(root / path):
            files |= files_among(exclusions, candidates(exclusions, path), known)
    return files


def walk(exclusions: Exclusions, under: str) -> Iterator[str]:
    """The entries below a folder that are not ignored, found without git."""
    if not disk.is_folder(disk.status_of(exclusions.root / under)):
        yield under
        return
    with suppress(OSError), os.scandir(exclusions.root / under) as entries:
        for entry in entries:
            path, is_folder = disk.join(under, entry.name), is_real_folder(entry)
            if entry.name != EXCLUDE_FILE and exclusions.ignores(path, is_folder):
                continue
            if not is_folder:
                yield path
            elif not exclusions.forbids(path, is_folder):
                yield from walk(exclusions, path)
