"""Files and diffs as models are shown them: in fences, with notes, and with embedded data shortened."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from patchbay.records import FileChange
from patchbay.text.encoding import Decoded
from patchbay.text.lines import split_lines, to_lf
from patchbay.text.notebooks.notebook import CellEncoding, Notebook, in_cells
from patchbay.text.patches import git_patch
from patchbay.text.printable import brief, printable

_ABOUT_CELLS = (
    "This notebook is shown as its cells, each below a line `# %% [code]`, `# %% [markdown]` or `# %% [raw]`. "
    "Tools that show it so also edit it so: keep the ids, and give a new cell none. "
    "To other tools it is JSON, which must stay a valid notebook with its outputs."
)
_OUTPUT_SHOWN, _OUTPUTS_SHOWN = 400, 4000  # Characters: of one, and of all.


def notes_on(decoded: Decoded, shown: str, is_first: bool = True) -> str:
    """The lines that follow `shown`, which is that file or a part of it, shortened."""
    notes = [ABOUT_MARKS] if has_marks(shown) else []
    if is_first and isinstance(decoded.encoding, CellEncoding):
        notes.append(_ABOUT_CELLS)
        if outputs := "\n".join(_outputs(decoded.encoding.notebook or Notebook.blank())):
            cut = "\n(The other outputs are left out.)" * (len(outputs) > _OUTPUTS_SHOWN)
            notes.append(f"Its saved outputs in short, which are no part of its text:\n{outputs[:_OUTPUTS_SHOWN]}{cut}")
    return "".join(f"\n{note}\n" for note in notes)


def patch_for_models(changes: Iterable[FileChange]) -> str:
    return shortened(git_patch(map(in_cells, changes)))


def _outputs(notebook: Notebook) -> Iterator[str]:
    """Errors come first, so that they are never the ones left out."""
    found = []
    for number, (cell, fields) in enumerate(zip(notebook.cells, notebook.fields["cells"], strict=True), 1):
        with suppress(TypeError, LookupError, AttributeError):  # A malformed output is no reason to hide the cells.
            for output in fields.get("outputs", ()):
                text = printable(_words_of(output)[: 2 * _OUTPUT_SHOWN]).strip()
                text = text[:_OUTPUT_SHOWN].replace("\n", "\n  ") + " ..." * (len(text) > _OUTPUT_SHOWN)
                found.append(("ename" not in output, number, f"- cell {number} ({brief(cell.source, 30)}): {text}"))
    return (line for *_, line in sorted(found, key=lambda entry: entry[:2]))


def _words_of(output: Mapping[str, Any]) -> str:
    if "ename" in output:
        return f"{output['ename']}: {output['evalue']}"
    data = output.get("data", {})
    return "".join(output.get("text") or data.get("text/plain") or f"({', '.join(data)})")


def fenced(text: str, language: str = "") -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`{3,}", text))])
    body = to_lf(text).removesuffix("\n")
    return f"{fence}{language}\n{body}\n{fence}"


# --- Embedded data is shown to models as a mark, and a mark in what they write becomes that data again.

ABOUT_MARKS = "Each <<omitted ...>> mark stands for data in the file. Repeat a mark exactly to keep its data."

_WRAPPED_LINE = r"""[ \t]*b?["']?[A-Za-z0-9+/]{60,120}={0,2}(?:\\n)?["']?[ ,+\\]*"""
_SUSPECT = re.compile(rf"^(?P<wrapped>{_WRAPPED_LINE}(?:\n{_WRAPPED_LINE}$){{15,}})|^.{{256,}}", re.MULTILINE)
_BASE64 = re.compile(r"(?<![A-Za-z0-9+/])(?=[+/]{0,8}[A-Za-z0-9])[A-Za-z0-9+/]{256,}={0,2}")
# Characters. No paragraph of prose is as long as this, and of a line that is, the two ends are shown.
_LONGEST_LINE, _HEAD, _TAIL = 5000, 600, 200
_MARK = re.compile(r"<<omitted \d+ characters #[0-9a-f]{8}>>")
_LIKE_A_MARK = re.compile(r"omitted [\d,]+ characters #\w+")
_REST_OF_A_MARK = re.compile(r"<<omitted\b[^<>\n]{0,40}>>")


def shortened(text: str) -> str:
    return "".join(shortened_lines(text).values())


def shortened_lines(text: str) -> dict[int, str]:
    """The shortened lines, by their numbers in the text from zero. Data that is wrapped takes only its first line."""
    text = to_lf(text)
    parts, folded, position, line = [], {}, 0, 0
    for start, end in _spans(text):
        parts += [text[position:start], _mark_for(text[start:end])]
        line += text.count("\n", position, start)
        folded[line], position = text.count("\n", start, end), end
    lines, skipped = {}, 0
    for number, shown in enumerate(split_lines("".join([*parts, text[position:]]))):
        lines[number + skipped] = shown
        skipped += folded.get(number, 0)
    return lines


def embedded_data(text: str) -> dict[str, str]:
    """The text's embedded data, by the mark that stands for each piece."""
    text = to_lf(text)
    return {_mark_for(text[start:end]): text[start:end] for start, end in _spans(text)}


def has_marks(text: str) -> bool:
    return _MARK.search(text) is not None


def expanded(text: str, data: Mapping[str, str]) -> str:
    return _MARK.sub(lambda mark: data.get(mark[0], mark[0]), text)


def stray_mark(before: str, after: str) -> str | None:
    """A mark, or what is left of one, that is new in an expanded text."""
    if "omitted" not in after:
        return None
    found = [*_LIKE_A_MARK.findall(after), *(_REST_OF_A_MARK.findall(after) if any(_spans(before)) else ())]
    return next((mark for mark in found if mark not in before), None)


def _mark_for(data: str) -> str:
    return f"<<omitted {len(data)} characters #{hashlib.sha256(data.encode(errors='replace')).hexdigest()[:8]}>>"


def _spans(text: str) -> Iterator[tuple[int, int]]:
    for line in _SUSPECT.finditer(text):
        start, end = line.span()
        if line["wrapped"]:
            if not (line[0].islower() or line[0].isupper()):  # Else it is a list of checksums.
                yield start, end
            continue
        runs = [run.span() for run in _BASE64.finditer(text, start, end)]
        is_short_enough = end - start - sum(last - first for first, last in runs) <= _LONGEST_LINE
        yield from runs if is_short_enough else [(start + _HEAD, end - _TAIL)]


DIFF_SHOWN = 16_000  # Characters.


def with_diff(words: str, changes: Sequence[FileChange]) -> str:
    patch = patch_for_models(changes)
    cut = "\nThe diff is cut here." if len(patch) > DIFF_SHOWN else ""
    return f"{words}:\n{fenced(patch[:DIFF_SHOWN], 'diff')}{cut}"
