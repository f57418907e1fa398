"""Which text a run's commit gets, by before-and-after examples and for any history."""

import itertools

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from patchbay.text.layout import differs_in_layout_only
from patchbay.text.tracking.alignment import separate_edits
from patchbay.text.tracking.gate import as_landed
from patchbay.text.tracking.shares import Batch, LandedText, TrackedText


def lines(text):
    return [f"{line}\n" for line in text.split("|")] if text else []


def commits(changes, saved, committed, base=None, path="a.txt"):
    """For each change (before, after): the text of its commit, and its share."""
    landings = [LandedText(str(run), *change) for run, change in enumerate(changes)]
    text, found = TrackedText(path, committed if base is None else base, landings, saved, committed), []
    for run in range(len(changes)):
        share = text.share_of(Batch({str(run)}, later={str(later) for later in range(run + 1, len(changes))}))
        found.append((text.lines(share.versions), share))
        text.take(share)
    return found


def check(before, after, saved, expected, doubts=(), committed=None, path="a.txt"):
    """`expected` of None is the saved text."""
    ((text, share),) = commits([(lines(before), lines(after))], lines(saved), lines(committed or before), path=path)
    assert (text, share.doubts) == (lines(saved if expected is None else expected), set(doubts))


@st.composite
def histories(draw):
    """A committed text, then the text after each of some runs."""
    numbers = itertools.count()
    some = st.lists(st.sampled_from(["\n", "}\n", None, None]), max_size=4)
    versions = [[]]
    for _ in range(draw(st.integers(2, 5))):
        text = list(versions[-1])
        for _ in range(draw(st.integers(1, 3))):
            start = draw(st.integers(0, len(text)))
            text[start : start + draw(st.integers(0, 3))] = [line or f"{next(numbers)}\n" for line in draw(some)]
        versions.append(text)
    return versions[1:]


@settings(max_examples=200)
@given(histories(), st.data())
def test_whichever_version_is_committed_the_rest_leads_to_the_saved_file(versions, data):
    committed = data.draw(st.sampled_from(versions))
    found = commits(list(itertools.pairwise(versions)), versions[-1], committed, base=versions[0])
    done = max(index for index, version in enumerate(versions) if version == committed)
    assert [text for text, _ in found] == [committed] * done + versions[done + 1 :]
    assert not any(share.doubts for _, share in found)


@given(histories())
def test_the_users_line_elsewhere_stays_out_and_a_discarded_session_commits_nothing(versions):
    versions = [["top\n", *version] for version in versions]
    changes, first, last = list(itertools.pairwise(versions)), versions[0], versions[-1]
    for mine in ([], ["mine\n"]):
        assert all(text == first for text, _ in commits(changes, [*mine, *first], first)[-1:])
    assert commits(changes, ["mine\n", *last], first)[-1][0] == last


@given(*[st.lists(st.sampled_from(["\n", ")\n", "a = f(\n", "  b, c\n", "a = f(b, c)\n", "b\n", "c = 1\n"]))] * 2)
def test_separate_edits_add_up_to_the_new_text(old, new):
    built, done = [], 0
    for edit in separate_edits(old, new):
        assert done <= edit.a1 and len(built) + edit.a1 - done == edit.b1
        built, done = [*built, *old[done : edit.a1], *edit.added(new)], edit.a2
    assert [*built, *old[done:]] == new


@pytest.mark.parametrize(("before", "after", "saved", "expected"), [
    # Formatted, corrected, added to, cut down.
    ("a|x = 1|b", "a|x=f('y')|b", 'a|x = f("y")|b', None),
    ("a|x = 1|b", "a|x = f(y, z)|b", "a|x = f(|    y, z|)|b", None),
    ("a|b", "a|size = big|b", "a|size = large|b", None),
    ("a|b", "a|one|two|b", "a|one|mine|two|b", None),
    ("a|b", "a|one|two|b", "a|two|b", None),
    ("a|b", "a|def f():|  one|b", "a|def f():|  one|  two|b", None),
    ("", "one|two", "mine|one|two|mine too", None),
    # The formatter reached the lines around it.
    ("f(|  a,|  b|)", "f(|  a,|  c|)", "f(a, c)", None),
    ("a|b", "a|def f(): 1|b", "a|||def f(): 1|||b", None),
    ("a int|b int", "a int|long int|b int", "a    int|long int|b    int", None),
    ("if a:|  b||  c = 1|d", "if a:|  b||  c = 2|d", "if a:|    b||    c = 2|d", None),
    ("'''A|b|'''|c", "'''Z|b|'''|c", '"""Z|b|"""|c', None),
    ("one two|three four|five", "one two|three and four|five", "one two three|and four five", None),
    # Moved.
    ("import b|import c||x", "import b|import c|import a||x", "import a|import b|import c||x", None),
    ("def f:| a|| b = 1|g|h|i|j", "def f:| a|| b = 2|g|h|i|j", "g|h|i|j|def f:| a|| b = 2", None),
    # The user's own edits stay out, however near.
    ("x = 1|y = 1", "x = 2|y = 1", "x = 3|y = 5", "x = 3|y = 1"),
    ("x = 1|y = 'a'", "x = 2|y = 'a'", 'x = 2|y = "a"', "x = 2|y = 'a'"),
    ("a|x = 1", "a|x = f(y, z)", "a|x = f(|    y, z|)||mine", "a|x = f(|    y, z|)"),
    ("x = 1|y = g(a, b)", "x = f(c, d)|y = g(a, b)", "x = f(|  c, d|)|y = g(|  a, e|)", "x = f(|  c, d|)|y = g(a, b)"),
    ("a", "a|||def f():|  one", "a|||def mine():|  two|||def f():|  one", "a|||def f():|  one"),
    ("a|||def f():|  one", "a", "a|||mine = 1", "a"),
    # Taken back.
    ("a|one|two|b", "a|b", "a|two|b", None),
    ("a|x = 1|b", "a|x = 2|b", "a|x = 1  # mine|b", "a|x = 1|b"),
    ("a|x='y'|b", "a|x = 2|b", 'a|x = "y"|b', "a|x='y'|b"),
    ("a|return sum(x)", "a|if not x: fail|return sum(x)", "a|return sum(x) + 1", "a|return sum(x)"),
    ("a|b|c|d", "a|b|new|c|d", "a|d", "a|b|c|d"),
    ("b|end|}|mid|c", "end|end|end|mid|x", "b|end|}|mid|x|mine", "b|end|}|mid|x"),
    ("}|b||end|c|mid|d", "x||y|}|end|c|mid|z", "}|b||end|c|mid|z|mine", "}|b||end|c|mid|z"),
    ("end|b|mid|c", "}|x|}|end|end|mid|c", "end|b|mid|c|mine", "end|b|mid|c"),
])  # fmt: skip
def test_a_place_is_committed_as_it_stands(before, after, saved, expected):
    check(before, after, saved, expected)


@pytest.mark.parametrize(("committed", "before", "after", "expected", "rests"), [
    ("a|1|b", "a|5|b", "a|6|b", "a|6|b", True),
    ("a|1|b", "a|5|b", "a|5|x|b", "a|1|x|b", False),
    ("a|1|b", "a|5|b", "a|x|5|b", "a|x|1|b", False),
    ("a", "import os|a", "import os|import re|a", "import re|a", False),
    ("a", "a|def f:| one", "a|def f:| one| two", "a|def f:| one| two", True),
    ("a", "u|v|a|w", "u|x|v|a|w", "u|x|v|a", True),
    ("a|b", "a|u|b", "a|b", "a|b", False),
    ("a|x='1'|b", 'a|x = "1"|b', 'a|x = "2"|b', 'a|x = "2"|b', False),
    ("a|b = 1", "try:|  a|  b = 1|except: c", "try:|  a|  b = 2|except: c", None, True),
])  # fmt: skip
def test_when_a_change_rests_on_the_users_lines(committed, before, after, expected, rests):
    check(before, after, after, expected, ["rests_on_yours"] * rests, committed)


def test_an_edit_across_the_edge_of_a_place_is_a_doubt():
    check("a|x = 1|yes|b", "a|x = limit|yes|b", "a|go(limit, 5, far, away)|b", None, ["crossed"])


def test_a_commit_that_would_not_parse_takes_more_formatting_or_is_a_doubt():
    text = 'def f():|  a = """|top|"""|  b = 1|c = 1'
    landed = text.replace("b = 1", "b = 2")
    check(text, landed, landed.replace("|  ", "|    "), None, path="a.py")
    check("if a:|  b|c", "if a:|  b|d|c", "while a:|  b|  d|c", "if a:|  b|  d|c", path="a.py")
    saved = "try:|  b|  c|except E:|  d|finally: z"
    check("try:|  b|  c|except E:|  d", "try:|  b|  c|except E:|  d|x", saved, None, ["only_yours"], path="a.py")
    check(
        "try:|  a|  b|except E:|  d",
        "try:|  a|  b|except F:|  d",
        "if x:|  a|  b|else:|  d",
        None,
        ["torn", "only_yours"],
        path="a.py",
    )


def test_each_run_gets_the_text_that_stood_before_the_next():
    changes = [(lines("x = 1"), lines("x=f(2)")), (lines("x = f(2)"), lines("x=f(2,3)"))]
    found = commits(changes, lines("x = f(2, 3)"), lines("x = 1"))
    assert [text for text, _ in found] == [lines("x = f(2)"), lines("x = f(2, 3)")]


@pytest.mark.parametrize("committed", ["a|x=f(b,c)", "a|x = f(b, c)", "a|x = f(b, d)"])
def test_what_the_user_edits_after_committing_a_place_is_theirs(committed):
    before = lines("a|x = 1")
    ((text, share),) = commits([(before, lines("a|x=f(b,c)"))], lines("a|x = f(b, e)"), lines(committed), before)
    assert (text, share.was_committed) == (lines(committed), True)


@pytest.mark.parametrize(("one", "other", "is_layout"), [
    ("x=f(1,'a')", 'x = f(|    1,|    "a",|)', True),
    ("if (a): return (b+0XF);", "if a:|    return b + 0xf", True),
    ("x = a + \\|  b", "x = (|  a|  + b|)", True),
    ("f(x => 1)", "f((x) => 1);", True),
    ("x = (a + b) * c", "x = a + b * c", False),
    ("x = f()", "x = f", False),
    ("x = ', '", "x = ','", False),
    ("x = 1", "x = 1  # why", False),
])  # fmt: skip
def test_what_counts_as_layout(one, other, is_layout):
    assert differs_in_layout_only(lines(one), lines(other)) == is_layout


@pytest.mark.parametrize(("before", "after", "now", "expected"), [
    ("a|b|c", "x=f(1,2)|b|c", "x = f(|  1, 2|)|b|mine", "x=f(1,2)|b|mine"),
    ("a|b|c", "x=f(1,2)|b|y=1", "x = f(1, 3)|b|y = 1", "x = f(1, 3)|b|y=1"),
    ("import b|import c", "import b|import c|import a", "import a|import b|import c", "import b|import c|import a"),
    ("if a:|  b", "if a:|  b|  c", "if a:|  b|c", "if a:|  b|c"),
    ("f {|a = 1|}|g|h|i", "f {|a = 2|}|g|h|i", "g|h|i|f {|a = 2|}", "g|h|i|f {|a = 2|}"),
])  # fmt: skip
def test_only_what_was_reformatted_is_put_back_as_it_landed(before, after, now, expected):
    assert as_landed("a.py", *map(lines, (before, after, now))) == lines(expected)


@pytest.mark.parametrize("mine", ["mine = 1;", '|suite("mine", () => {|  mine();|});'])
def test_your_code_after_closing_brackets_that_a_formatter_touched_stays_yours(mine):
    before = "suite('a', () => {|  one()|})"
    after = "suite('a', () => {|  one()|  it('b', () => {|    two()|  })|})"
    formatted = 'suite("a", () => {|  one();|  it("b", () => {|    two();|  });|});'
    expected = "suite('a', () => {|  one()|" + formatted.split("|", 2)[2]
    check(before, after, f"{formatted}|{mine}", expected, path="a.js")


def test_lines_between_which_a_formatter_moved_a_comma_are_committed_together():
    before, after = "var a = f(1)|  , c = f(3);", "var a = f(1)|  , b = f(2)|  , c = f(3);"
    check(before, after, "var a = f(1),|  b = f(2),|  c = f(3);", None, path="a.js")
