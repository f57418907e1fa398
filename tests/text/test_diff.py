"""Diffs are right at every size, and patches are git's."""

import random
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from patchbay.records import EXECUTABLE, FileChange, FileState
from patchbay.text.diff import diff_lines
from patchbay.text.merge import apply_pieces, pieces
from patchbay.text.patches import git_patch

lines = st.lists(st.sampled_from(["a\n", "b\n", "c\n", "\n"]), max_size=14)


@given(lines, lines)
def test_the_edits_lead_from_one_text_to_the_other_and_never_touch(a, b):
    assert apply_pieces(a, pieces(a, b)) == b
    edits = diff_lines(a, b)
    assert all(edits[n].a2 < edits[n + 1].a1 for n in range(len(edits) - 1))


@pytest.mark.parametrize("kinds", [3, 10**9], ids=["repeated lines", "distinct lines"])
def test_a_large_diff_holds_only_what_changed(kinds):
    chance = random.Random(1)
    a = [f"{chance.randrange(kinds)}\n" for _ in range(20_000)]
    b = ["new\n" if number % 500 == 7 else line for number, line in enumerate(a)]
    changes = pieces(a, b)
    assert apply_pieces(a, changes) == b
    assert sum(len(piece.lines) for piece in changes) == 40


def test_the_kind_of_line_end_counts_only_when_asked():
    assert diff_lines(["a\r\n", "b\r"], ["a\n", "b\n"]) == []
    assert diff_lines(["a\r\n", "b\n"], ["a\n", "b\n"], exact=True) == [(0, 1, 0, 1)]
    assert diff_lines(["a"], ["a\n"]) == [(0, 1, 0, 1)]


def test_git_applies_our_patch(project):
    long = "".join(f"{n}\n" for n in range(30)).encode()
    changes = [
        FileChange("two hunks", FileState(long), FileState(long.replace(b"2\n", b"x\n", 1) + b"end")),
        FileChange('we"ird\né', FileState(b"\xef\xbb\xbfa\r\nb\r\n"), FileState(b"\xef\xbb\xbfa\r\nc\r\n", EXECUTABLE)),
        FileChange("new/empty", None, FileState(b"")),
        FileChange("gone", FileState(b"g\n"), None),
        FileChange("new/name", FileState(b"1\n2\n"), FileState(b"1\n3\n"), "old"),
    ]
    project.commit({change.source: change.before.data for change in changes if change.before})
    subprocess.run(["git", "apply"], input=git_patch(changes).encode(), cwd=project.root, check=True)
    assert all(project.read(change.path) == change.after.data for change in changes if change.after)
    assert not (project.root / "gone").exists() and not (project.root / "old").exists()
