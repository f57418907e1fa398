"""A notebook's cells as one plain text, in which a line such as `# %% [code] id=a1` starts each cell."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import PurePath
from typing import NamedTuple

from patchbay.text.diff import likeness, matching_lines
from patchbay.text.lines import to_lf

KINDS = ("code", "markdown", "raw")
_HEADING = r"# %%(?: \[(code|markdown|raw)\])?(?: id=(\S+))?[ \t]*$"
_STARTS_A_CELL = re.compile(rf"^{_HEADING}\n?", re.MULTILINE)
# A line of a cell that looks like a heading is shown with one more backslash before it.
_TO_ESCAPE = re.compile(rf"^(?=\\*{_HEADING})", re.MULTILINE)
_ESCAPE = re.compile(rf"^\\(?=\\*{_HEADING})", re.MULTILINE)
_JSON_STRING = re.compile(r'\s*(?:"source": *\[?)?(".*")\]?,?\s*')
_ALIKE, _MOST_PAIRS = 0.6, 10_000


class Cell(NamedTuple):
    kind: str
    source: str
    id: str | None = None

    @classmethod
    def of(cls, kind: str, source: str, cell_id: str | None = None) -> Cell:
        """A cell with LF line ends, and without the lone surrogates that JSON can hold and a file cannot."""
        return cls(kind, to_lf(source).encode(errors="replace").decode(), cell_id)


def is_notebook(path: str | PurePath) -> bool:
    return str(path).lower().endswith(".ipynb")


def text_of_cells(cells: Iterable[Cell]) -> str:
    return "".join(
        f"# %% [{kind}]" + (f" id={cell_id}\n" if cell_id else "\n") + _TO_ESCAPE.sub(r"\\", source) + "\n"
        for kind, source, cell_id in cells
    )


def cells_in(text: str) -> list[Cell]:
    """The cells of such a text. Anything before the first heading is a cell of code."""
    first, *rest = _STARTS_A_CELL.split(to_lf(text))
    found = [(None, None, first)] if first.strip() else []
    return [
        Cell(kind or "code", _ESCAPE.sub("", body.removesuffix("\n")), cell_id)
        for kind, cell_id, body in (*found, *zip(rest[::3], rest[1::3], rest[2::3], strict=True))
    ]


def code_in(text: str) -> str:
    return "".join(f"{cell.source}\n" for cell in cells_in(text) if cell.kind == "code")


def unquoted(json_lines: Iterable[str]) -> Iterator[str]:
    """The lines of a notebook's JSON, with those that are a line of a cell reading as they do in the cell."""
    for line in json_lines:
        if found := _JSON_STRING.fullmatch(line):
            with suppress(ValueError):
                line = json.loads(found[1]).rstrip("\r\n") + "\n"
        yield line


def paired(old: Sequence[Cell], new: Sequence[Cell]) -> list[int | None]:
    """For each new cell, the old one that it is a version of. Older notebooks have no ids, and editors send none."""
    pairs = _Pairs(old, new)
    pairs.by_key(lambda cell: cell.id and cell)
    pairs.by_key(lambda cell: cell.id)
    pairs.by_order()
    pairs.by_key(_content)
    pairs.by_likeness()
    if not any(cell.id for cell in new):
        pairs.by_place()
    return [pairs.found.get(index) for index in range(len(new))]


def _content(cell: Cell) -> str:
    return f"{cell.kind} {cell.source.strip()}"


class _Pairs:
    def __init__(self, old: Sequence[Cell], new: Sequence[Cell]) -> None:
        self.found: dict[int, int] = {}
        self._old, self._new = dict(enumerate(old)), dict(enumerate(new))  # The cells not yet paired.

    def by_key(self, key: Callable[[Cell], Hashable]) -> None:
        waiting: dict[Hashable, list[int]] = {}
        for index, cell in self._old.items():
            waiting.setdefault(key(cell), []).append(index)
        for index, cell in list(self._new.items()):
            if key(cell) and (same := waiting.get(key(cell))):
                self._join(same.pop(0), index)

    def by_order(self) -> None:
        """Of several equal cells, the neighbours tell which is which."""
        old, new = list(self._old), list(self._new)
        for i, j in matching_lines([*map(_content, self._old.values())], [*map(_content, self._new.values())]):
            self._join(old[i], new[j])

    def by_likeness(self) -> None:
        if len(self._old) * len(self._new) > _MOST_PAIRS:
            return
        scores = [
            (-likeness(old.source, new.source), abs(i - j), i, j)
            for i, old in self._old.items()
            for j, new in self._new.items()
            if old.kind == new.kind
        ]
        for score, _, i, j in sorted(scores):
            if -score >= _ALIKE and i in self._old and j in self._new:
                self._join(i, j)

    def by_place(self) -> None:
        for index, cell in list(self._new.items()):
            previous = self.found.get(index - 1) if index else -1
            if previous is not None and (old := self._old.get(previous + 1)) and old.kind == cell.kind:
                self._join(previous + 1, index)

    def _join(self, old: int, new: int) -> None:
        self.found[new] = old
        del self._old[old], self._new[new]
