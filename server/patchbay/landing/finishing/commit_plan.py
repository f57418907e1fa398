"""What the next commit of a session holds, over all files, and what may stop it: doubts, moved lines and secrets."""

from __future__ import annotations

import contextlib
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from typing import Literal, get_args

from patchbay.errors import PatchbayError
from patchbay.git.repository import Repository
from patchbay.landing.combine import comparable_lines, lines_of, text_of
from patchbay.landing.editor import Editor
from patchbay.landing.finishing.branch_files import BranchFiles, files_after, versions_in
from patchbay.landing.finishing.lineage import (
    FileShare,
    LandedChange,
    Lineage,
    NamedFile,
    TrackedFile,
    lineages_of,
    locate,
)
from patchbay.landing.present import Present, fixed
from patchbay.process.platform.names import is_one_file
from patchbay.process.secrets import Redactor
from patchbay.records import FileChange, FileState
from patchbay.text.layout import Lines, line_key, tokens, words
from patchbay.text.merge import apply_in_style, pieces
from patchbay.text.tracking.shares import Batch, Doubt

# Why a part of a run is committed only if the user adds it. `include_mine` does not.
Surprise = Literal["only_yours", "secret", "ignored"]


@dataclass
class CommitPlan:
    """Where there are doubts or surprises, it is what would be committed with `include_mine` and `add`."""

    shares: dict[TrackedFile, FileShare]
    moves: list[tuple[str, FileChange]] = field(default_factory=list)  # The file that lines left, and their arrival.
    removals: list[FileChange] = field(default_factory=list)  # Of the old names of files that HEAD has twice.
    surprises: dict[str, Surprise] = field(default_factory=dict)  # By file.

    @property
    def is_empty(self) -> bool:
        return not (
            self.moves or self.removals or any(share.text.is_left and share.own for share in self.shares.values())
        )

    @property
    def underneath(self) -> list[FileChange]:
        return [share.underneath for share in self.shares.values() if share.underneath]

    @property
    def changes(self) -> list[FileChange]:
        return self._with_moves(share.own for share in self.shares.values())

    @property
    def combined(self) -> list[FileChange]:
        """`underneath` and `changes` in one."""
        return self._with_moves(share.combined for share in self.shares.values())

    def doubts(self) -> dict[Doubt, list[str]]:
        """Each doubt, with the files that it concerns."""
        found: dict[Doubt, list[str]] = {}
        sources = dict(self.moves)
        for share in self.shares.values():
            for doubt in sorted(share.text.doubts.difference(get_args(Surprise))) if share.path not in sources else ():
                found.setdefault(doubt, []).append(share.path)
        moves = list(dict.fromkeys(f"{source} to {arrival.path}" for source, arrival in self.moves))
        return found | ({"moved": moves} if moves else {})

    def omit(self, paths: Collection[str]) -> None:
        """Commit nothing in those files."""
        self.shares = {file: share for file, share in self.shares.items() if share.target not in paths}
        self.moves = [(source, arrival) for source, arrival in self.moves if arrival.path not in paths]

    def mark_committed(self) -> None:
        for file, share in self.shares.items():
            file.take(share)

    def _with_moves(self, own: Iterable[FileChange | None]) -> list[FileChange]:
        changes = sorted([*self.removals, *filter(None, own)], key=lambda change: change.after is not None)
        by_path = {change.path: change for change in changes}
        for _, arrival in self.moves:
            by_path[arrival.path] = replace(by_path.get(arrival.path, arrival), after=arrival.after)
        return sorted(by_path.values(), key=lambda change: change.path)


class CommitPlanner:
    def __init__(
        self,
        repository: Repository,
        changes: Sequence[LandedChange],
        uncommitted: UncommittedFiles,
        secrets: SecretFinder,
        is_rehearsal: bool,
    ) -> None:
        self._repository, self._uncommitted, self._secrets = repository, uncommitted, secrets
        self._of_run: defaultdict[str, dict[Lineage, list[FileChange]]] = defaultdict(dict)
        self._with_name: defaultdict[str, list[Lineage]] = defaultdict(list)
        for lineage in lineages_of(changes):
            for name in lineage.names:
                self._with_name[name].append(lineage)
            for landed in lineage.changes:
                self._of_run[landed.run].setdefault(lineage, []).append(landed.change)
        in_order = sorted(changes, key=lambda landed: landed.order)
        self.branch = BranchFiles(repository, versions_in(landed.change for landed in in_order), is_rehearsal)
        self._files: dict[Lineage, TrackedFile] = {}

    def plan(self, batch: Batch) -> CommitPlan:
        own = _in_order(lineage for run in batch.runs for lineage in self._of_run[run])
        related = _in_order(other for lineage in own for name in lineage.names for other in self._with_name[name])
        names = {name for lineage in related for name in lineage.names}
        saved, committed = self.saved(names), self.branch.committed(names)
        located = locate(related, saved, committed)
        unclaimed = saved.keys() - {file.path for file, _ in located.values() if file}
        for one, (new, old) in located.items():
            # `git restore` and `git stash` take a rename back, but leave its new file.
            is_back = old and old.path in unclaimed and saved[old.path] == old.state
            if is_back and old and new and not is_one_file(self._repository.root, old.path, new.path):
                located[one] = (old, old)
        half_renamed = {one: file for one in own if (file := self._deleted_by_half_a_rename(one, *located[one]))}
        located |= {one: (located[one][0], file) for one, file in half_renamed.items()}
        self._bring_up_to_date({lineage: located[lineage] for lineage in own})
        plan = CommitPlan({self._files[one]: self._share(one, batch, located[one][1]) for one in own})
        for one, file in half_renamed.items():
            plan.shares[self._files[one]].create(file)
        # The user may also have committed the new name alone.
        old_names = committed.keys() - saved.keys() - {file.path for _, file in located.values() if file}
        old_names &= {one.change.source for lineage in own for one in lineage.renames if one.run in batch.runs}
        plan.removals = [FileChange(name, committed[name], None) for name in sorted(old_names)]
        for share in plan.shares.values():
            for arrival in self._arrivals(share, plan):
                plan.moves.append((share.path, arrival))
            if share.underneath and any(self._secrets.added_by([share.underneath], ())):
                share.own, share.underneath = share.combined, None  # If the run has removed it, no commit gets it.
        plan.surprises = dict(self._surprises(plan, batch))
        # In these files the doubtful part is still there, so it cannot be told from the rest.
        plan.omit(plan.surprises.keys() & batch.omitted)
        return plan

    def saved(self, paths: set[str]) -> dict[str, FileState]:
        return {path: state for path in paths if (state := self._uncommitted.saved(path))}

    def _share(self, lineage: Lineage, batch: Batch, committed: NamedFile | None) -> FileShare:
        has_secret = partial(self._secrets.is_in, lineage.names[0])
        return self._files[lineage].share_of(replace(batch, has_secret=has_secret), committed)

    def _deleted_by_half_a_rename(
        self, lineage: Lineage, saved: NamedFile | None, committed: NamedFile | None
    ) -> NamedFile | None:
        """`git commit -a` takes only a rename's deletion. This is the file that HEAD had, under its new name."""
        if committed or not saved or not lineage.renames:
            return None
        first = lineage.renames[0]
        state = self.branch.at(first.base, [first.change.source]).get(first.change.source)
        return NamedFile(saved.path, state) if state else None

    def _bring_up_to_date(self, located: Mapping[Lineage, tuple[NamedFile | None, NamedFile | None]]) -> None:
        by_base: dict[str | None, list[Lineage]] = {}
        for lineage, ends in located.items():
            if lineage not in self._files or not self._files[lineage].is_up_to_date(*ends):
                by_base.setdefault(lineage.changes[0].base, []).append(lineage)
        for commit, lineages in by_base.items():
            bases = self.branch.at(commit, [lineage.changes[0].change.source for lineage in lineages])
            for lineage in lineages:
                saved, committed = located[lineage]
                base = bases.get(lineage.changes[0].change.source) if commit else committed.state if committed else None
                self._files[lineage] = TrackedFile(lineage, base, saved, committed)

    def _surprises(self, plan: CommitPlan, batch: Batch) -> Iterator[tuple[str, Surprise]]:
        """Each file with a surprise. Of several for one file, the gravest comes last."""
        for surprise in ("only_yours", "secret"):
            yield from ((share.target, surprise) for share in plan.shares.values() if surprise in share.text.doubts)
        combined = plan.combined
        landed = [change for run in batch.runs for changes in self._of_run[run].values() for change in changes]
        new = [change.path for change in combined if change.after and (change.renamed_from or not change.before)]
        yield from ((path, "ignored") for path in (self._repository.ignored(new) if new else ()))
        yield from ((path, "secret") for path in self._secrets.added_by(combined, landed))

    def _arrivals(self, share: FileShare, plan: CommitPlan) -> Iterator[FileChange]:
        """The changes by which the user put the lines that left this file into others."""
        for wanted in filter(None, (telling_lines(lines, share.is_gone) for lines in share.text.vanished)):
            for path in (path for path in self._uncommitted.holding(wanted) if path != share.path):
                committed = self.branch.committed([path]).get(path)
                planned = next((change.after for change in plan.changes if change.path == path), committed)
                landed = (keys_in(c.after) - keys_in(c.before) for c in self._changes_to(path))
                present = self._uncommitted.read(path)
                if present and has_most_of(keys_in(present).difference(keys_in(planned), *landed), wanted):
                    yield FileChange(path, committed, _with_edits_that_hold(wanted, path, planned, present))

    def _changes_to(self, path: str) -> Iterator[FileChange]:
        return (one.change for lineage in self._with_name[path] for one in lineage.changes if one.change.path == path)


def without_own_edits(repository: Repository, changes: Sequence[FileChange]) -> tuple[list[FileChange], list[str]]:
    """Changes to the user's files as changes to HEAD, and the files in which they rest on uncommitted lines."""
    landed = [LandedChange("", change, base=repository.head()) for change in changes]
    files = UncommittedFiles(repository, Present(repository.root, Editor(), instead=fixed(files_after(changes))))
    plan = CommitPlanner(repository, landed, files, SecretFinder({}), is_rehearsal=True).plan(Batch([""]))
    resting = {*(path for paths in plan.doubts().values() for path in paths), *(one.path for one in plan.underneath)}
    return plan.changes, sorted(resting)


def _in_order(lineages: Iterable[Lineage]) -> list[Lineage]:
    return sorted(dict.fromkeys(lineages), key=lambda lineage: lineage.changes[0].order)


def _with_edits_that_hold(keys: set[str], path: str, planned: FileState | None, present: FileState) -> FileState:
    """The user's other edits to that file stay uncommitted."""
    old, new = lines_of(planned), text_of(present)
    if planned is None or old is None or new is None:
        return present
    edits = [piece for piece in pieces(old, lines_of(present) or []) if not keys.isdisjoint(map(line_key, piece.lines))]
    return FileState(new.encoding.encode("".join(apply_in_style(old, edits)), path), planned.mode)


# --- Finding landed lines that the user has moved to another file. A commit without them would lose code.

# Such a line stands in many files without having moved.
_IMPORT = re.compile(r"\s*(import|from|use|using|require|package|#\s*include)\b")
_FEWEST_TOKENS = 3


def telling_lines(lines: Lines, is_whole_file: bool) -> set[str]:
    """The keys of the lines by which these can be recognised elsewhere."""
    keys = {line_key(line) for line in lines if len(tokens([line])) >= _FEWEST_TOKENS and not _IMPORT.match(line)}
    return (keys - {""} or set(map(line_key, lines if is_whole_file else ()))) - {""}


def keys_in(state: FileState | None) -> set[str]:
    return set(map(line_key, comparable_lines(state)))


def has_most_of(keys: Collection[str], wanted: set[str]) -> bool:
    return bool(wanted) and 2 * len(wanted.intersection(keys)) >= len(wanted)


class UncommittedFiles:
    """The files that moved lines could be in. They are read only once some have vanished."""

    def __init__(self, repository: Repository, present: Present) -> None:
        self._repository, self.unsaved, self.saved = repository, present.unsaved(None, lambda _: None), present.saved

    def holding(self, wanted: set[str]) -> Iterator[str]:
        return (path for path, keys in self._keys.items() if has_most_of(keys, wanted))

    def read(self, path: str) -> FileState | None:
        return FileState(self.unsaved[path]) if path in self.unsaved else self.saved(path)

    @cached_property
    def _keys(self) -> dict[str, set[str]]:
        found = {}
        for path in sorted(self._repository.uncommitted() | self.unsaved.keys()):
            with contextlib.suppress(PatchbayError):  # Too large, or not readable.
                found[path] = keys_in(self.read(path))
        return found


# --- Telling when a commit would get a secret that the user has typed into a change.

# A password has no shape, so it is known by the name that it is given to. One that a template fills in is none.
_NAME = r"(?i:pass(?:word|wd|phrase)|_pass|_pwd|secret|token|credentials?|(?:api|access|private|secret|auth)[_-]?key)"
_GIVEN = r"""["'\]]{0,2}(?:: ?\w+)?[ \t]*(?::=|=>|[:=]|,(?<=["'],))[ \t]*"""
_STRING = r"""[bru]?(?P<quote>["'`])(?![$<{%])(?:(?!(?P=quote)).){3}"""
_RANDOM = r"""["'`]?(?=[\w+/-]{0,20}\d[A-Za-z])[\w+/-]{20}"""
_QUOTED = re.compile(rf"{_NAME}{_GIVEN}{_STRING}|(?i:key|auth){_GIVEN}{_RANDOM}|<{_NAME}>[^\s<${{]{{4,}}<")
# In code, a value without quotes is a name or a type.
_BARE = re.compile(rf"""{_NAME}[ \t]*[:=][ \t]*(?!(?i:true|false|null|none)\b)[^\s"'$<{{(\[%!*&#]\S{{3}}""")
_SETTINGS_FILE = re.compile(r"(?i)(\.(ya?ml|ini|cfg|conf|cnf|properties|sh|md|txt)|(^|/)\.?[^./]+|\.env(\.\w+)?)$")


class SecretFinder:
    """`amendments` are the user's edits to proposals. They land with the agent's text, but are the user's."""

    def __init__(self, env: Mapping[str, str], amendments: Iterable[FileChange] = ()) -> None:
        self._redact, self._amended = Redactor(env), _words_added_by(amendments)

    def is_in(self, path: str, text: str) -> bool:
        is_named = _QUOTED.search(text) or (_SETTINGS_FILE.search(path) and _BARE.search(text))
        return bool(is_named) or self._redact(text) != text

    def added_by(self, changes: Iterable[FileChange], landed: Iterable[FileChange]) -> Iterator[str]:
        """The files to which the changes add a secret that neither the file held nor those landings brought."""
        brought = cache(lambda: _words_added_by(landed) - self._amended)
        for change in changes:
            new_lines = set(comparable_lines(change.after)).difference(comparable_lines(change.before))
            suspects = set(words([line for line in new_lines if self.is_in(change.path, line)]))
            if suspects and suspects - brought() - _words(change.before).keys():
                yield change.path


def _words_added_by(changes: Iterable[FileChange]) -> set[str]:
    return {word for change in changes for word in _words(change.after) - _words(change.before)}


def _words(state: FileState | None) -> Counter[str]:
    return Counter(words(comparable_lines(state)))
