"""The daily jobs. Each adds material to a run's prompt, and reads its result."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, Literal

from patchbay.errors import PatchbayError, Problem
from patchbay.git.repository import Repository
from patchbay.landing.combine import lines_of
from patchbay.landing.intent import intended
from patchbay.landing.present import Present
from patchbay.records import FileChange, FileState, Finding
from patchbay.runs.run import Run
from patchbay.text.lines import split_lines
from patchbay.text.merge import conflicts_in, has_marker
from patchbay.text.models.quoting import fenced, patch_for_models
from patchbay.text.patches import git_patch
from patchbay.text.printable import printable
from patchbay.text.selection import select
from patchbay.workspace.base import text_in
from patchbay.workspace.copy import Copy


def material_for(run: Run, copy: Copy) -> dict[str, str]:
    """The passages for the prompt, by subject. Raises PatchbayError if there is nothing to work on."""
    gather = {"review": _review_material, "commit_message": _message_material, "resolve": _conflict_material}
    return dict(gather[run.request.job](run, copy)) if run.request.job else {}


def read_result(run: Run, copy: Copy, changes: Sequence[FileChange]) -> None:
    match run.request.job:
        case "review":
            _read_findings(run, copy)
        case "commit_message":
            _read_message(run)
        case "resolve":
            _warn_of_markers(run, changes)


# Reviewing the user's uncommitted changes.

# Models dress the asked-for `path:line: severity: words` in bullets, numbers, bold, backticks and ranges.
_FINDING = re.compile(
    r"""^[ \t>\#*_`\[+-]* (?:\d+[.)][ *_`\[]+)?
    (?P<path>[^\s:*`\[\]][^:*`\[\]\n]{0,300}?) [`*]* (?::L?|,?\ \(?lines?\ ) (?P<line>\d+) (?:[-:\u2013]\d+)?
    (?:\]\([^)\n]*\))? [`*]* [ :*()\[\]\u2013\u2014-]+
    (?:`?(?P<severity>error|warning|note|information|info) [*`)\]]* \ ? [:)\]\u2013\u2014-] [ :*`]*)?
    (?P<message>\S.*)$""",
    re.MULTILINE | re.IGNORECASE | re.VERBOSE,
)
_SEVERITIES: dict[str, Literal["error", "warning", "information"]] = {
    "error": "error", "note": "information", "info": "information", "information": "information",
}  # fmt: skip
_MOST_FINDINGS = 200


def _review_material(run: Run, copy: Copy) -> Iterator[tuple[str, str]]:
    unsaved = Present(copy.root, run.host.editor, run.buffers).unsaved(None, run.warn)
    shown = [path for path in unsaved if not copy.exclusions.excludes(path)]
    if not (diff := _diff_from_head(run, copy, [*_repository_of(run).uncommitted([]), *shown], copy.read)):
        raise PatchbayError("There is nothing to review: every change is committed, or is in an excluded file.")
    yield "diff of the uncommitted changes", f"The uncommitted changes, unsaved ones included:\n{diff}"


def _read_findings(run: Run, copy: Copy) -> None:
    """A finding about a file or a line that does not exist stays in the answer, and is no more than that."""
    record = run.record
    listed = record.structured.get("findings") if isinstance(record.structured, dict) else None
    found = listed if isinstance(listed, list) else [match.groupdict() for match in _FINDING.finditer(record.output)]
    for each in found[:_MOST_FINDINGS]:
        with suppress(PatchbayError, KeyError, TypeError, ValueError):
            if (finding := _located(each, copy)) and finding not in record.findings:
                record.findings.append(finding)


def _located(said: dict[str, Any], copy: Copy) -> Finding | None:
    name, line = str(said["path"]).strip(), int(said["line"])
    for path in map(copy.resolve, (name, re.sub("^[ab]/", "", name))):
        lines = split_lines(decoded.text) if (decoded := text_in(copy, path)) else []
        if 1 <= line <= len(lines):
            severity = _SEVERITIES.get(str(said.get("severity")).lower(), "warning")
            text, message = lines[line - 1].rstrip("\r\n")[:500], printable(str(said["message"])).strip()[:2000]
            return {"path": path, "line": line, "text": text, "severity": severity, "message": message}
    return None


# A message for what is staged, in the style of the project's log.

_EXAMPLES, _EXAMPLE_SHOWN = 15, 600  # Commits, and the characters of each.
_FENCED = re.compile(r"^(`{3,})\w*\n(.*)\n\1$", re.DOTALL | re.MULTILINE)
_TRAILER = re.compile(r"(?im)^(?:[\w-]+-by|Patchbay-\w+|Change-Id): .*\n?")


def _message_material(run: Run, copy: Copy) -> Iterator[tuple[str, str]]:
    repository = _repository_of(run)

    def staged(path: str) -> FileState | None:
        entry = repository.staged([path]).get(path)
        return repository.checked_out(entry, path) if entry else None

    paths = repository.git.fields("diff", "--cached", "--name-only", "--no-renames", "-z")
    if not (diff := _diff_from_head(run, copy, paths, staged)):
        raise PatchbayError("Nothing is staged, apart from any excluded file. Stage the changes with `git add` first.")
    yield "diff of what is staged", f"What is staged:\n{diff}"
    if run.settings.history != "off" and repository.head():
        options = (f"-{_EXAMPLES}", "--no-merges", "--no-show-signature", "--encoding=UTF-8", "-z", "--format=%B")
        messages = repository.git.run("log", *options).decode(errors="replace").split("\0")
        # Trailers are other people's signatures, which a model would copy.
        examples = (fenced(_TRAILER.sub("", message).strip()[:_EXAMPLE_SHOWN]) for message in messages if message)
        yield "log of the project", "\n".join(["The project's latest commit messages:", *examples])


def _read_message(run: Run) -> None:
    """`output` becomes the bare message, fit for `git commit -F -`."""
    text = printable(run.record.output).strip()
    found = _FENCED.search(text)
    is_wrapped = found and (found.start() == 0 or text[: found.start()].strip().lower().endswith("message:"))
    run.record.output = run.record.message = run.redact(found[2].strip() if found and is_wrapped else text)


# Resolving the merge conflict at the cursor.

_DIFF_SHOWN = 16_000  # Characters.
_THEIRS = ("MERGE_HEAD", "REBASE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD")


def select_conflict(run: Run, copy: Copy) -> None:
    """Select the conflict at the cursor or, failing that, the file's only one. Without a cursor, select them all."""
    request = run.request
    decoded = text_in(copy, request.path) if request.path else None
    lines = split_lines(decoded.text) if decoded else []
    conflicts, repository = conflicts_in(lines), Repository.at(copy.root)
    if lines and not conflicts and repository and _unmerged(repository, request.path or ""):
        return run.remember(replace(request, selection=None))  # A merge editor shows the file without its markers.
    if request.path is None or not conflicts:
        raise PatchbayError(f"{request.path or 'The project'} shows no merge conflict. Name a file that has one.")
    if at := request.selection:
        meant = [place for place in conflicts if place.start <= at.end[0] and at.start[0] < place.stop]
        if not meant and len(conflicts) > 1:
            starts = ", ".join(str(place.start + 1) for place in conflicts[:20])
            raise PatchbayError(f"The cursor is in no merge conflict. Put it in one: they start at lines {starts}.")
        conflicts = meant or conflicts
    start, end = (len("".join(lines[:line])) for line in (conflicts[0].start, conflicts[-1].stop))
    return run.remember(replace(request, selection=select(request.path, "".join(lines), start, end)))


def _conflict_material(run: Run, copy: Copy) -> Iterator[tuple[str, str]]:
    """What each side did to the file, and why. The markers alone show neither."""
    repository, path = Repository.at(copy.root), run.request.path
    if repository is None or path is None:
        return
    with suppress(PatchbayError):  # Markers can outlast the merge that made them.
        base, ours, theirs = (_at_stage(repository, path, stage) for stage in (1, 2, 3))
        other = next((name for name, found in zip(_THEIRS, repository.objects(_THEIRS), strict=True) if found), None)
        for side, state, commit in (("upper", ours, "HEAD"), ("lower", theirs, other)):
            patch = fenced(git_patch([FileChange(path, base, state)])[:_DIFF_SHOWN], "diff")
            why = _last_subject(repository, commit, path) if commit and run.settings.history != "off" else ""
            yield f"{side} side of the conflict", f"What the {side} side did to the file{why}:\n{patch}"
        if run.request.selection is None:
            yield "state of the conflict", f"{path} has no conflict markers. Bring in what it lacks of both sides."


def _warn_of_markers(run: Run, changes: Sequence[FileChange]) -> None:
    selection = run.request.selection
    for change in (change for change in changes if selection and change.path == selection.path):
        before, after = (sum(map(has_marker, lines_of(side) or [])) for side in (change.before, change.after))
        if after > before - sum(map(has_marker, split_lines(selection.text if selection else ""))):
            run.warn(Problem("needs_review", f"Conflict markers are left in {change.path}. Read it before you accept."))


def _unmerged(repository: Repository, path: str) -> list[str]:
    return repository.git.fields("ls-files", "-z", "--unmerged", "--", path)


def _at_stage(repository: Repository, path: str, stage: int) -> FileState | None:
    """One side of the conflict, or None if it has no such file. Raises PatchbayError if git has no conflict there."""
    if not (listed := _unmerged(repository, path)):
        raise PatchbayError(f"git has no conflict in {path}.")
    if not any(re.match(rf"\d+ \w+ {stage}\t", entry) for entry in listed):
        return None
    return FileState(repository.git.run("cat-file", "--filters", f":{stage}:{path}"))


def _last_subject(repository: Repository, commit: str, path: str) -> str:
    subject = repository.git.run("log", "-1", "--no-show-signature", "--format=%s", commit, "--", path)
    return f" (its last commit: {subject.decode(errors='replace').strip()[:200]})"


# The user's own changes as a diff that a model may see.

_ROOM, _ROOM_FOR_A_FILE = 160_000, 40_000  # Characters.
_MOST_FILES = 300


def _repository_of(run: Run) -> Repository:
    if (repository := Repository.at(run.request.root)) is None:
        raise PatchbayError(f"{run.request.root} is not a git repository, and this action needs one. Run `git init`.")
    return repository


def _diff_from_head(run: Run, copy: Copy, paths: Iterable[str], read: Callable[[str], FileState | None]) -> str:
    """The diff, empty if there is none. Excluded files are not even named, and nothing else is cut in silence."""
    repository = _repository_of(run)
    wanted = sorted(path for path in set(paths) if not copy.exclusions.forbids(path))
    wanted, left_out = wanted[:_MOST_FILES], wanted[_MOST_FILES:]
    committed, changes = repository.committed(repository.head(), wanted) if wanted else {}, []
    for path in wanted:
        try:
            before = repository.checked_out(committed[path], path) if path in committed else None
            changes.append(FileChange(path, before, read(path)))
        except PatchbayError:  # Too large, or a submodule.
            left_out.append(path)
    patches, room = [], _ROOM
    # The small ones first, so that a lock file does not take the room of the code.
    for patch, path in sorted(_patches(changes), key=lambda pair: len(pair[0])):
        if len(patch) > min(room, _ROOM_FOR_A_FILE):
            left_out.append(path)
            patch = patch[: min(room, _ROOM_FOR_A_FILE)].rpartition("\n")[0] + "\n"
        patches.append((path, patch))
        room = max(0, room - len(patch))
    names = ", ".join(sorted(left_out))[:2000]
    if left_out:
        run.warn(f"The diff is too large to be given whole. These files were cut or left out: {names}.")
    diff = "".join(patch for _, patch in sorted(patches) if patch.strip())
    return "\n".join(filter(None, [diff and fenced(diff, "diff"), names and f"Cut or left out above: {names}."]))


def _patches(changes: list[FileChange]) -> Iterable[tuple[str, str]]:
    different = [change for change in changes if change.before != change.after]
    different = intended(different, lambda _: None)  # It finds renames, and passes over line ends.
    return ((patch_for_models([change]), change.path) for change in different)
