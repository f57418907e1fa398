"""What the next commit of a session holds, over all files, and what stands in its way."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Literal, get_args

from patchbay.git.repository import Repository
from patchbay.landing.branch_files import BranchFiles, versions_in
from patchbay.landing.combine import lines_of, text_of
from patchbay.landing.disk import read_file
from patchbay.landing.lineage import FileShare, LandedChange, Lineage, NamedFile, StandingFile, lineages_of, locate
from patchbay.landing.moved import UncommittedFiles, has_most_of, keys_in, telling_lines
from patchbay.landing.secrets import SecretFinder
from patchbay.process.platform.names import is_one_file
from patchbay.records import FileChange, FileState
from patchbay.text.layout import line_key
from patchbay.text.merge import apply_in_style, pieces
from patchbay.text.standing import Batch, Doubt

# Why a part of a run is committed only if the user adds it. `include_mine` does not.
Surprise = Literal["only_yours", "secret", "ignored"]


@dataclass
class CommitPlan:
    """Where there are doubts or surprises, it is the plan for `include_mine` and `add`."""

    shares: dict[StandingFile, FileShare]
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
    def whole(self) -> list[FileChange]:
        """`underneath` and `changes` in one."""
        return self._with_moves(share.whole for share in self.shares.values())

    def doubts(self) -> dict[Doubt, list[str]]:
        """Each with the files that it concerns."""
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
        self._files: dict[Lineage, StandingFile] = {}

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
                share.own, share.underneath = share.whole, None  # If the run has removed it, no commit gets it.
        plan.surprises = dict(self._surprises(plan, batch))
        # In these files the doubtful part is still there, so it cannot be told from the rest.
        plan.omit(plan.surprises.keys() & batch.omitted)
        return plan

    def saved(self, paths: set[str]) -> dict[str, FileState]:
        return {path: state for path in paths if (state := read_file(self._repository.root, path))}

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
                self._files[lineage] = StandingFile(lineage, base, saved, committed)

    def _surprises(self, plan: CommitPlan, batch: Batch) -> Iterator[tuple[str, Surprise]]:
        """A file's gravest comes last."""
        for surprise in ("only_yours", "secret"):
            yield from ((share.target, surprise) for share in plan.shares.values() if surprise in share.text.doubts)
        whole, landed = plan.whole, [c for run in batch.runs for changes in self._of_run[run].values() for c in changes]
        new = [change.path for change in whole if change.after and (change.renamed_from or not change.before)]
        yield from ((path, "ignored") for path in (self._repository.ignored(new) if new else ()))
        yield from ((path, "secret") for path in self._secrets.added_by(whole, landed))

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


def _in_order(lineages: Iterable[Lineage]) -> list[Lineage]:
    return sorted(dict.fromkeys(lineages), key=lambda lineage: lineage.changes[0].order)


def _with_edits_that_hold(keys: set[str], path: str, planned: FileState | None, present: FileState) -> FileState:
    """The user's other edits to that file stay uncommitted."""
    old, new = lines_of(planned), text_of(present)
    if planned is None or old is None or new is None:
        return present
    edits = [piece for piece in pieces(old, lines_of(present) or []) if not keys.isdisjoint(map(line_key, piece.lines))]
    return FileState(new.encoding.encode("".join(apply_in_style(old, edits)), path), planned.mode)
