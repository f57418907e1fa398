"""What the next commit of a session holds, over all files, and what stands in its way."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from patchbay.git.repository import Repository
from patchbay.landing.branch_files import BranchFiles
from patchbay.landing.combine import lines_of, text_of
from patchbay.landing.disk import read_file
from patchbay.landing.lineage import FileShare, LandedChange, Lineage, NamedFile, StandingFile, lineages_of, locate
from patchbay.landing.moved import UncommittedFiles, has_most_of, keys_in, telling_lines
from patchbay.records import FileChange, FileState
from patchbay.text.layout import line_key
from patchbay.text.merge import apply_in_style, pieces
from patchbay.text.standing import Batch, Doubt


@dataclass
class CommitPlan:
    """Where there are doubts, it is the plan for `include_mine`."""

    shares: dict[StandingFile, FileShare]
    moves: list[tuple[str, FileChange]] = field(default_factory=list)  # The file that lines left, and their arrival.

    @property
    def is_empty(self) -> bool:
        return not (self.moves or any(share.text.is_left and share.own for share in self.shares.values()))

    @property
    def underneath(self) -> list[FileChange]:
        return [share.underneath for share in self.shares.values() if share.underneath]

    @property
    def changes(self) -> list[FileChange]:
        own = [share.own for share in self.shares.values() if share.own]
        by_path = {change.path: change for change in sorted(own, key=lambda change: change.after is not None)}
        for _, arrival in self.moves:
            by_path[arrival.path] = replace(by_path.get(arrival.path, arrival), after=arrival.after)
        return sorted(by_path.values(), key=lambda change: change.path)

    def doubts(self) -> dict[Doubt, list[str]]:
        """Each with the files that it concerns."""
        found: dict[Doubt, list[str]] = {}
        for share in self.shares.values():
            for doubt in sorted(share.text.doubts) if share.path not in dict(self.moves) else ():
                found.setdefault(doubt, []).append(share.path)
        moves = list(dict.fromkeys(f"{source} to {arrival.path}" for source, arrival in self.moves))
        return found | ({"moved": moves} if moves else {})

    def mark_committed(self) -> None:
        for file, share in self.shares.items():
            file.take(share)


class CommitPlanner:
    def __init__(
        self,
        repository: Repository,
        changes: Sequence[LandedChange],
        uncommitted: UncommittedFiles,
        hooks: bool,
        is_rehearsal: bool,
    ) -> None:
        self._root, self._uncommitted, self._lineages = repository.root, uncommitted, lineages_of(changes)
        self._changes = sorted(changes, key=lambda landed: landed.order)
        known: dict[str, list[FileState]] = {}
        for change in (landed.change for landed in self._changes):
            known.setdefault(change.source, []).extend(filter(None, [change.before]))
            known.setdefault(change.path, []).extend(filter(None, [change.after]))
        self.branch = BranchFiles(repository, known, hooks, is_rehearsal)
        self._files: dict[Lineage, StandingFile] = {}

    def plan(self, batch: Batch) -> CommitPlan:
        own = [one for one in self._lineages if any(landed.run in batch.runs for landed in one.changes)]
        names = {name for lineage in own for name in lineage.names}
        related = [lineage for lineage in self._lineages if not names.isdisjoint(lineage.names)]
        names.update(name for lineage in related for name in lineage.names)
        located = locate(related, self.saved(names), self.branch.committed(names))
        self._bring_up_to_date({lineage: located[lineage] for lineage in own})
        plan = CommitPlan({self._files[one]: self._files[one].share_of(batch, located[one][1]) for one in own})
        for share in plan.shares.values():
            for arrival in self._arrivals(share, plan):
                plan.moves.append((share.path, arrival))
        return plan

    def saved(self, paths: set[str]) -> dict[str, FileState]:
        return {path: state for path in paths if (state := read_file(self._root, path))}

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
        return (landed.change for landed in self._changes if landed.change.path == path)


def _with_edits_that_hold(keys: set[str], path: str, planned: FileState | None, present: FileState) -> FileState:
    """The user's other edits to that file stay uncommitted."""
    old, new = lines_of(planned), text_of(present)
    if planned is None or old is None or new is None:
        return present
    edits = [piece for piece in pieces(old, lines_of(present) or []) if not keys.isdisjoint(map(line_key, piece.lines))]
    return FileState(new.encoding.encode("".join(apply_in_style(old, edits)), path), planned.mode)
