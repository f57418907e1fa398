"""The three-way merge keeps all that the user typed, and merges at least what git does."""

import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from patchbay.landing.combine import Conflict, keeping_both, merge_change, merge_text
from patchbay.records import FileChange, FileState
from patchbay.text.lines import split_lines
from patchbay.text.merge import merge_lines, pieces


def words(text):
    return text and "".join(f"{word}\n" for word in text.split())


@pytest.mark.parametrize(
    ("base", "ours", "theirs", "merged"),
    [
        ("a b c", "A b c", "a B c", "A B c"),
        ("a b c", "a new b c", "a B c", "a new B c"),
        ("a b c", "a c", "a b C", "a C"),
        ("a b c", "a B c", "a B c", "a B c"),
        ("a b c", "a note B c", "a B c", "a note B c"),
        ("line1 line2", "line1 mine line2", "line1x line2x", "line1x mine line2x"),
        ("a b c", "a mine c", "a B c", None),
        ("a b c", "a c", "a B c", None),
        ("a b c", "a mine c", "a c", None),
        ("a b", "a mine b", "a theirs b", None),
        ("a b c d", "a b mine c d", "a d", None),
    ],
)
def test_only_lines_that_both_changed_conflict(base, ours, theirs, merged):
    assert merge_text(words(base), words(ours), words(theirs)) == words(merged)


def test_line_ends_are_ours():
    assert merge_text("a\nb\n", "A\r\nb\r\n", "a\nb\nc\n") == "A\r\nb\r\nc\r\n"
    assert merge_text("a\n", "b", "a\nc\n") == "b\nc\n"


@st.composite
def versions(draw, mine, theirs):
    base = draw(st.lists(st.sampled_from(["a\n", "b\n", "c\n", "d\n", "\n", "}\n"]), max_size=12))

    def edited(new_lines):
        lines = list(base)
        for _ in range(draw(st.integers(1, 3))):
            start = draw(st.integers(0, len(lines)))
            lines[start : start + draw(st.integers(0, 2))] = draw(st.lists(st.sampled_from(new_lines), max_size=2))
        return "".join(lines)

    return "".join(base), edited(mine), edited(theirs)


@given(versions(["é\n", "a ü\n", "\n"], ["x\n", "a\n", "\n"]))
def test_a_merge_never_drops_a_character_that_the_user_typed(texts):
    base, ours, theirs = map(split_lines, texts)
    # Even past a conflict, and by our own merge alone.
    own = "".join(merge_lines(base, ours, pieces(base, theirs)).lines)
    for merged in filter(None, [merge_text(*texts), own]):
        assert [c for c in merged if not c.isascii()] == [c for c in texts[1] if not c.isascii()]


@settings(max_examples=60)
@given(texts=versions(["a\n", "m\n", "\n"], ["a\n", "t\n", "\n"]))
def test_whatever_git_merges_comes_out_the_same(tmp_path, texts):
    for name, text in zip(("base", "ours", "theirs"), texts, strict=True):
        (tmp_path / name).write_text(text)
    git = subprocess.run(["git", "merge-file", "-p", "ours", "base", "theirs"], cwd=tmp_path, capture_output=True)
    assert git.returncode > 0 or merge_text(*texts) == git.stdout.decode()


@pytest.mark.parametrize(("path", "base", "ours", "theirs"), [
    ("a.py", "if x:|  y = 2|z|", "if x:|  y = 2|  w = 4|z|", "z|"),
    ("a.py", "def f():|  y = 2|  z = 3|", "def f():|  z = 3|", "def f():|  y = 2|"),
    ("a.rs", "fn f() {|if x { y() }|}|", "fn f() {|if x { y() }|else { w() }|}|", "fn f() {|}|"),
    ("a.json", "[|1|]|", "[|1|,2|]|", "[|]|"),
    ("a.yml", "a: 1|b:|  c: 2|", "a: 1|b:|  c: 2|  d: 3|", "a: 1|"),
])  # fmt: skip
def test_what_git_refuses_is_a_conflict_if_our_own_merge_would_not_parse(path, base, ours, theirs):
    base, ours, theirs = (text.replace("|", "\n") for text in (base, ours, theirs))
    assert merge_text(base, ours, theirs, "a.txt") is not None
    change = FileChange(path, FileState(base.encode()), FileState(theirs.encode()))
    for merge in (merge_change, keeping_both):
        with pytest.raises(Conflict):
            merge(change, FileState(ours.encode()))
