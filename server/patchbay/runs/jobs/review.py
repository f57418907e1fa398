"""Reviewing the user's uncommitted changes, and reading the findings out of the answer."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, Literal

from patchbay.errors import PatchbayError
from patchbay.landing.present import Present
from patchbay.records import FileChange, Finding
from patchbay.runs.jobs.differences import diff_from_head, repository_of
from patchbay.runs.run import Run
from patchbay.text.lines import split_lines
from patchbay.text.printable import printable
from patchbay.workspace.base import text_in
from patchbay.workspace.copy import Copy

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


def material(run: Run, copy: Copy) -> Iterator[tuple[str, str]]:
    unsaved = Present(copy.root, run.host.editor, run.buffers).unsaved(None, run.warn)
    shown = [path for path in unsaved if not copy.exclusions.excludes(path)]
    if not (diff := diff_from_head(run, copy, [*repository_of(run).uncommitted([]), *shown], copy.read)):
        raise PatchbayError("There is nothing to review: every change is committed, or is in an excluded file.")
    yield "diff of the uncommitted changes", f"The uncommitted changes, unsaved ones included:\n{diff}"


def read_result(run: Run, copy: Copy, changes: Sequence[FileChange]) -> None:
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
