"""A project's history without the contents of excluded files, kept in the cache and brought up to date by difference.

A copy cannot simply borrow the user's objects: git would then show every one of them, even a secret that was only
staged once.
"""

from __future__ import annotations

import hashlib
import marshal
import math
import os
import shutil
import time
from collections.abc import Callable, Container, Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from patchbay import limits
from patchbay.errors import PatchbayError
from patchbay.git.command import SLOW_SECONDS, Git, GitError
from patchbay.git.own_repository import initialize, isolated_git, joined, missing_in, write_stand_in
from patchbay.git.repository import object_id
from patchbay.process.background import in_background
from patchbay.records import FileState
from patchbay.settings.folders import project_key
from patchbay.workspace import disk
from patchbay.workspace.exclusions import SECRETS, Exclusions
from patchbay.workspace.history.snapshot import SUBMODULE, Snapshot
from patchbay.workspace.patterns import lines_of
from patchbay.workspace.pool import histories_folder

WAIT_SECONDS = 2.0
LARGEST_BYTES = 2048 * limits.MIB
_COMMITS_IN_A_STEP = 4000
_MOST_PACKS = 20
_RECENT_COMMITS = 100  # Those that a user is likely to amend or rebase.
_UNUSED_SECONDS = 30 * 86_400
_PACK = ("-c", "core.fsync=none", "pack-objects", "-q", "--delta-base-offset", "--window=0")

# The latest update of each project's archive, and when runs stop waiting for it.
_updates: dict[Path, tuple[Future[None], float]] = {}


class HistoryUnavailable(PatchbayError):
    """The history cannot be shown. The message says why, and names the setting."""


class HistoryNotReady(HistoryUnavailable):
    """A later run will have it."""


@dataclass
class _Learned:
    basis: str = ""  # All is learned again when this changes.
    searched: set[str] = field(default_factory=set)  # Tips whose history has been searched for excluded files.
    packed: set[str] = field(default_factory=set)  # Tips whose history is in the archive.
    settled: set[str] = field(default_factory=set)  # Older commits, whose history is a pack of its own.
    settled_pack: str = ""
    withheld: Withheld = field(default_factory=dict)


def rules_digest(exclusions: Exclusions, rule_files: Sequence[str]) -> str:
    files = ((path, lines_of(exclusions.root / path)) for path in sorted(rule_files))
    rules = [SECRETS, exclusions.patterns, exclusions.lifted, *files]
    return hashlib.sha256(ascii(rules).encode()).hexdigest()


def is_being_updated(root: Path) -> bool:
    return root in _updates and not _updates[root][0].done()


def is_news(root: Path, note: str) -> bool:
    """True the first time that it is asked for this project and note."""
    marker = histories_folder() / project_key(root) / "told" / hashlib.sha256(ascii(note).encode()).hexdigest()[:16]
    with suppress(OSError):
        if marker.exists():
            return False
        marker.parent.mkdir(parents=True, exist_ok=True)
        marker.touch()
    return True


def copy_objects(source: Git, oids: Sequence[str], repository: Path) -> None:
    """Git keeps a delta only if its base comes too, so nothing but these objects can be read from the pack."""
    if oids:
        source.run(*_PACK, str(repository / "objects/pack/pack"), stdin=joined(oids), seconds=SLOW_SECONDS)


def is_abandoned(source: Git, commits: set[str], tips: set[str]) -> bool:
    """Whether any of the commits is no longer in the history of the tips."""
    if not (former := commits - tips):
        return False
    revisions = joined([*former, *(f"^{tip}" for tip in tips)])
    return bool(missing_in(source, former) or source.text("rev-list", "-n1", "--stdin", stdin=revisions))


def _since(source: Git, tips: set[str], known: set[str], *options: str) -> list[str]:
    # A known tip may have been pruned from the user's repository since.
    there = known - missing_in(source, known) if known else known
    revisions = joined([*tips, *(f"^{tip}" for tip in there)])
    return source.text("rev-list", *options, "--stdin", stdin=revisions).splitlines()


class Archive:
    """`repository` has the refs of the snapshot, and no work tree."""

    def __init__(self, snapshot: Snapshot, exclusions: Exclusions, rules: str, copied: Container[str] = ()) -> None:
        self._snapshot, self._exclusions = snapshot, exclusions
        self._home = histories_folder() / project_key(snapshot.root)
        self.repository = self._home / "repository"
        self._basis = ascii((rules, snapshot.is_sha256, sorted(snapshot.shallow)))
        self.withheld_now = withheld_now(snapshot, exclusions, copied)
        self._learned = _Learned()

    @contextmanager
    def up_to_date(self, at_any_cost: bool, report: Callable[[str], None]) -> Iterator[None]:
        """Nobody alters the archive during the block. Raises HistoryUnavailable, while any update goes on."""
        if not at_any_cost and self._size_of_the_users() > LARGEST_BYTES:
            raise HistoryUnavailable(
                f"it is larger than {LARGEST_BYTES // limits.MIB:,} MiB. Set `history` to on to have it all the same"
            )
        root = self._snapshot.root
        for _ in range(3):  # A run with other settings may come between the update and its use.
            if not is_being_updated(root):
                _updates[root] = in_background(self._update), time.monotonic() + WAIT_SECONDS
            update, deadline = _updates[root]
            _await(update, math.inf if at_any_cost else deadline, report)
            with _lock_of(self._home):
                self._load()
                if self._is_complete():
                    self._snapshot.write_refs(self.repository)
                    yield
                    return
        raise HistoryNotReady("runs with other `exclude` settings keep changing it")

    def link_objects_into(self, repository: Path) -> None:
        """With hard links, a copy needs no mount for the objects, and keeps them whatever becomes of the archive."""
        shutil.copytree(self.repository / "objects", repository / "objects", copy_function=_link, dirs_exist_ok=True)

    def _is_complete(self) -> bool:
        learned = self._learned
        return learned.packed == self._snapshot.tips and learned.withheld.keys() >= self.withheld_now.keys()

    def _update(self) -> None:
        with _lock_of(self._home):
            self._load()
            if not self._learned.packed:
                _remove_unused_archives(but=self._home)
            self._withhold(self.withheld_now)
            if not self._is_complete():
                source = self._snapshot.object_reader(self._home / "reader")
                self._search(source)
                self._pack(source)
            self._save()

    def _search(self, source: Git) -> None:
        """Search new commits for excluded files. Progress is saved in steps, in case the program ends first."""
        learned = self._learned
        listed = _since(source, self._snapshot.tips, learned.searched, "--parents", "--topo-order", "--reverse")
        for start in range(0, len(listed), _COMMITS_IN_A_STEP):
            step = [line.split() for line in listed[start : start + _COMMITS_IN_A_STEP]]
            commits = [commit for commit, *_ in step]
            self._withhold(withheld_in(source, commits, self._exclusions))
            learned.searched = learned.searched.union(commits).difference(*(parents for _, *parents in step))
            self._save()
        # With every tip named, git need not walk back to an old tag to find that it is known.
        learned.searched = self._snapshot.tips

    def _withhold(self, found: Withheld) -> None:
        new = found.keys() - self._learned.withheld.keys()
        if new and new != missing_in(isolated_git(self.repository, self._home), new):
            self._empty()  # It was packed under an earlier name.
        self._learned.withheld |= found

    def _pack(self, source: Git) -> None:
        """Pack new history. What the user amended away or deleted leaves, but the settled pack can mostly stay."""
        learned, tips, folder = self._learned, self._snapshot.tips, self.repository / "objects/pack"
        if is_abandoned(source, learned.settled, tips):
            self._empty()
        elif is_abandoned(source, learned.packed, tips):
            (self._home / "learned").unlink(missing_ok=True)
            learned.packed = set(learned.settled)
            for file in [file for file in folder.iterdir() if file.stem != learned.settled_pack]:
                disk.remove(file)
        if not learned.packed:
            recent = _since(source, tips, set(), "--boundary", f"--max-count={_RECENT_COMMITS}")
            if settled := {line[1:] for line in recent if line.startswith("-")}:
                learned.settled_pack, learned.settled = self._add(source, settled), settled
        self._add(source, tips)
        self._merge_small_packs()

    def _add(self, source: Git, tips: set[str]) -> str:
        """Returns the name of the pack that has their history, as far as the archive lacked it."""
        learned, name = self._learned, ""
        listed = _since(source, tips, learned.packed, "--objects", "--no-object-names", "--missing=allow-any")
        for oid in learned.withheld.keys() & listed:
            write_stand_in(self.repository, oid, STAND_IN)
        # Not straight into the archive, where a git that outlives this program could still put it much later.
        copy_objects(source, [oid for oid in listed if oid not in learned.withheld], source.folder)
        for file in sorted((source.folder / "objects/pack").iterdir(), reverse=True):  # The index comes last.
            name = file.replace(self.repository / "objects/pack" / file.name).stem
        learned.packed = tips
        return name

    def _merge_small_packs(self) -> None:
        folder = self.repository / "objects/pack"
        small = [pack for pack in folder.glob("*.pack") if pack.stem != self._learned.settled_pack]
        if len(small) >= _MOST_PACKS:
            git = isolated_git(self.repository, self._home)
            listed = (git.text("show-index", stdin=pack.with_suffix(".idx").read_bytes()) for pack in small)
            oids = [line.split()[1] for text in listed for line in text.splitlines()]
            merged = git.text(*_PACK, str(folder / "pack"), stdin=joined(oids))
            for file in (file for pack in small if merged not in pack.name for file in folder.glob(f"{pack.stem}.*")):
                disk.remove(file)

    def _empty(self) -> None:
        self._learned.packed, self._learned.settled, self._learned.settled_pack = set(), set(), ""
        (self._home / "learned").unlink(missing_ok=True)
        disk.remove(self.repository)
        initialize(self.repository, self._snapshot.is_sha256)

    def _load(self) -> None:
        with suppress(OSError, ValueError, EOFError, TypeError):
            self._learned = _Learned(**marshal.loads((self._home / "learned").read_bytes()))
            if self._learned.basis == self._basis and (self.repository / "config").exists():
                return
        self._learned = _Learned(self._basis)
        self._empty()

    def _save(self) -> None:
        disk.write_state(self._home, "learned", FileState(marshal.dumps(vars(self._learned))))
        (self._home / "root").write_bytes(os.fsencode(self._snapshot.root))

    def _size_of_the_users(self) -> int:
        packs = (self._snapshot.common_folder / "objects/pack").glob("*.pack")
        return sum(status.st_size for status in map(disk.status_of, packs) if status)


def _await(update: Future[None], deadline: float, report: Callable[[str], None]) -> None:
    while not wait([update], timeout=max(0, min(0.5, deadline - time.monotonic()))).done:
        if time.monotonic() >= deadline:
            raise HistoryNotReady("it is still being searched for excluded files. Set `history` to on to wait")
        report("Reading the git history")
    try:
        update.result()
    except (GitError, OSError) as error:
        raise HistoryUnavailable(f"it cannot be read ({error}). Set `history` to off to stop trying") from error


def _lock_of(home: Path, timeout: float = -1) -> AbstractContextManager[object]:
    from filelock import FileLock

    home.mkdir(parents=True, exist_ok=True)
    return FileLock(home.with_suffix(".lock"), timeout=timeout)


def _remove_unused_archives(but: Path) -> None:
    for note in histories_folder().glob("*/root"):
        with suppress(OSError):  # Also when it is locked.
            is_old = time.time() - note.stat().st_mtime > _UNUSED_SECONDS
            if note.parent != but and (is_old or not os.path.isdir(note.read_bytes())):
                with _lock_of(note.parent, timeout=0):
                    disk.remove(note.parent)


def _link(source: str, target: str) -> None:
    try:
        os.link(source, target)
    except OSError:  # Some file systems have no hard links.
        shutil.copy(source, target)


# --- Finding the blobs that hold an excluded file's content, under whatever name git has them.

STAND_IN = "Patchbay withholds this content, because it is that of an excluded file.\n"
_RAW = ("--raw", "-z", "--no-abbrev")

Withheld = dict[str, str]  # Each blob, with the excluded path that it is withheld for.


class _RawChange(NamedTuple):
    commit: str
    path: str
    status: str
    blob: str  # Empty if it was deleted, or is a submodule.
    renamed_from: str


def withheld_now(snapshot: Snapshot, exclusions: Exclusions, copied: Container[str] = ()) -> Withheld:
    """The excluded files that are staged or lie in the root, unless a file that is not excluded shows the same."""
    root, like = snapshot.root, "0" * (64 if snapshot.is_sha256 else 40)
    others = (entry for entry in snapshot.index if entry.path not in copied and entry.mode != SUBMODULE)
    found = {entry.oid: entry.path for entry in others if exclusions.forbids(entry.path)}
    for name in filter(exclusions.forbids, os.listdir(root)):
        file = root / name
        if os.path.isfile(file) and os.access(file, os.R_OK) and file.stat().st_size <= limits.MIB:
            found[object_id("blob", file.read_bytes(), like)] = name
    for entry in snapshot.index:
        if entry.oid in found and not exclusions.forbids(entry.path) and disk.status_of(root / entry.path):
            del found[entry.oid]
    return without_empty(found)


def withheld_in(git: Git, commits: Sequence[str], exclusions: Exclusions) -> Withheld:
    """What those commits put at excluded paths, and every earlier version of a file that they renamed to one."""
    # With -c, a merge lists only what none of its parents has.
    listed = git.fields("diff-tree", "--stdin", "-r", "--root", "-c", "--no-renames", *_RAW, stdin=joined(commits))
    changes = list(_changes(listed))
    excluded = set(filter(exclusions.forbids, {change.path for change in changes}))
    found = {change.blob: change.path for change in changes if change.blob and change.path in excluded}
    adding = {change.commit for change in changes if change.path in excluded and change.status == "A"}
    removing = {change.commit for change in changes if change.path not in excluded and change.status == "D"}
    if suspects := adding & removing:
        renames = git.fields("diff-tree", "--stdin", "-r", "-M", "--diff-filter=R", *_RAW, stdin=joined(suspects))
        for rename in _changes(renames):
            if rename.path in excluded and rename.renamed_from not in excluded:
                found |= dict.fromkeys(_versions(git, f"{rename.commit}^", rename.renamed_from), rename.path)
    return without_empty(found)


def without_empty(found: Withheld) -> Withheld:
    """An empty file tells nothing, and shares its blob with all others."""
    return {oid: path for oid, path in found.items() if oid != object_id("blob", b"", oid)}


def _versions(git: Git, commit: str, path: str) -> set[str]:
    listed = git.fields("log", "--follow", "--format=%H", *_RAW, commit, "--", path)
    earlier = {change.blob for change in _changes(listed) if change.blob}
    return earlier | {git.text("rev-parse", f"{commit}:{path}")}


def _changes(fields: Sequence[str]) -> Iterator[_RawChange]:
    """From a commit's id, and then `:modes ids status` and a path or two for each of its changes."""
    commit, rest = "", iter(fields)
    for item in map(str.strip, rest):
        if not item.startswith(":"):
            commit = item
            continue
        *sides, status = item.split()
        mode, oid = sides[len(sides) // 2 - 1], sides[-1]
        renamed_from = next(rest) if status[0] in "RC" and len(sides) == 4 else ""
        yield _RawChange(commit, next(rest), status, "" if mode in (SUBMODULE, "000000") else oid, renamed_from)
