"""What each project's newest review found, for as long as those lines stand."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Sequence
from pathlib import Path

from lsprotocol import types

from patchbay.records import Finding, Record

_SEVERITIES = {
    "error": types.DiagnosticSeverity.Error,
    "warning": types.DiagnosticSeverity.Warning,
    "information": types.DiagnosticSeverity.Information,
}


class ReviewFindings:
    def __init__(self) -> None:
        self._reviews: dict[Path, Record] = {}  # By project.

    def update(self, record: Record) -> set[Path]:
        """Returns the files whose findings have changed."""
        root = Path(record.project)
        known = self._reviews.get(root, record)
        if record.job != "review" or record.status != "answered" or record.started < known.started:
            return set()
        self._reviews[root] = copy.copy(record)
        return {root / finding["path"] for finding in (*known.findings, *record.findings)}

    def review_of(self, root: Path) -> Record | None:
        review = self._reviews.get(root)
        return review if review and review.findings else None

    def in_file(self, path: Path) -> list[Finding]:
        reviews = list(self._reviews.items())
        return [finding for root, review in reviews for finding in review.findings if root / finding["path"] == path]

    def placed(self, path: Path, lines: Sequence[str] | None) -> Iterator[tuple[Finding, range]]:
        """Each goes to the nearest line that reads as its own did. `lines` is None for a closed file."""
        for finding in self.in_file(path):
            line, text = finding["line"] - 1, finding["text"].strip()
            same = [n for n, now in enumerate(lines) if now[:500].strip() == text] if lines is not None else [line]
            if same:
                nearest = min((abs(number - line), number) for number in same)[1]
                yield finding, range(nearest, nearest + 1)


def finding_diagnostic(finding: Finding, lines: range) -> types.Diagnostic:
    text = finding["text"]
    start = types.Position(line=lines.start, character=len(text) - len(text.lstrip(" \t")))
    end = types.Position(line=lines.start, character=len(text.encode()))  # LSP clips it to the line's end.
    return types.Diagnostic(
        range=types.Range(start=start, end=end),
        message=finding["message"],
        severity=_SEVERITIES[finding["severity"]],
        source="patchbay review",
    )
