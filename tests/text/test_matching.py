"""A search applies in exactly one place, or says why not."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from patchbay.errors import PatchbayError
from patchbay.text.models.matching import Span, find_replacement

TWINS = "def a():\n    return 0\n\n\ndef b():\n    return 0\n"


def edited(text, old, new, **options):
    """A selection is marked « »."""
    selection = Span(text.index("«"), text.index("»") - 1) if "«" in text else None
    text = text.replace("«", "").replace("»", "")
    (start, end), replacement = find_replacement(text, old, new, selection, **options)
    return text[:start] + replacement + text[end:]


@pytest.mark.parametrize(("text", "old", "new", "expected"), [
    ("x = 0\n«x = 0»\n", "x = 0", "x = 1", "x = 0\nx = 1\n"),
    ("  x = 0\n  «x = 0»\n", "  x = 0\n", "  x = 1\n", "  x = 0\n  x = 1\n"),
    ("x = «0»\nx = 0\n", "x = 0", "x = 1", "x = 1\nx = 0\n"),
    ("f(a, «a»)\n", "a", "b", "f(a, b)\n"),
    ("  x\n«    x»\n", "  x", "  y", "  x\n    y\n"),
    ("\tx\n«\tx»\n", "  x", "  y", "\tx\n\ty\n"),
    ("«a»\nb\n", "b", "c", "a\nc\n"),
])  # fmt: skip
def test_the_selection_settles_several_matches(text, old, new, expected):
    assert edited(text, old, new) == expected


@pytest.mark.parametrize(("text", "old"), [
    (TWINS, "return 0"), (f"«{TWINS}»", "return 0"), ("«a»\nx\nx\n", "x"), ("x«»x x\n", "x"), ("aaa", "aa"),
    (TWINS, "\treturn 0 \n"),
])  # fmt: skip
def test_otherwise_several_matches_are_refused(text, old):
    with pytest.raises(PatchbayError, match=r"matches \d places \(lines \d"):
        edited(text, old, "y")


@pytest.mark.parametrize(("text", "old", "new", "expected"), [
    ("  if a:\n    b\n", "if a:\n  b\n", "if a:\n  b\n  c\nd\n", "  if a:\n    b\n    c\n  d\n"),
    ("if a:\n\tb\n", "if a:\n    b", "if a:\n    if c:\n        b", "if a:\n\tif c:\n\t\tb\n"),
    ("\t\tb\n", "        b", "        if c:\n            b", "\t\tif c:\n\t\t\tb\n"),
    ("  b\n", "\tb", "\tif c:\n\t\tb", "  if c:\n    b\n"),
    ("if a:\n    b\n", "if a:\n  b\n", "if a:\n  if c:\n    b\n", "if a:\n    if c:\n        b\n"),
    ("    a\n\n    b\n", "a\n    b", "c\n    b", "    c\n\n    b\n"),
    ("    b\n", "  b", "  a\n  b", "    a\n    b\n"),
    ("  b\n", "      b", "  c\n  d", "  c\n  d\n"),
    ("a\n\n\nb\n", "a\nb\n", "a\nc\n", "a\n\n\nc\n"),
    ("a\nb\n", "a\n\nb\n", "a\n\nc\n", "a\nc\n"),
    ("a  \nb\nz\n", "a\nb\n", "a\nc\n", "a  \nc\nz\n"),
    ("x\n\na\nz\n", "\n\n\na\n\n", "\n\n\nb\n\n", "x\n\nb\nz\n"),
    ("a\nb", "b\n", "c\n", "a\nc"),
    ("a\n\tb\nc\n", "  b\n", "", "a\nc\n"),
])  # fmt: skip
def test_a_unique_near_miss_takes_on_the_files_layout(text, old, new, expected):
    assert edited(text, old, new) == expected


def test_a_quote_that_nests_its_lines_differently_is_no_near_miss():
    with pytest.raises(PatchbayError, match="nearest text"):
        edited("if a:\n    b\nc\n", "if a:\n    b\n    c\n", "if a:\n    b\n    d\n")


def test_a_miss_shows_the_nearest_real_text():
    text = "x = 0\n" * 50 + "def total(items):\n    return sum(item.price for item in items)\n" + "y = 0\n" * 50
    with pytest.raises(PatchbayError, match="lines 50-53") as error:
        edited(text, "def total(items):\n    return sum(i.price for i in items)", "")
    assert "    return sum(item.price for item in items)\n" in str(error.value)
    with pytest.raises(PatchbayError, match="lines 51-53"):
        edited(text, "item.prise", "")
    with pytest.raises(PatchbayError, match="Nothing like it"):
        edited(text, "absent", "")


def test_whole_lines_do_not_match_the_end_of_a_line():
    assert edited("min = 1\nn = 1\n", "n = 1\n", "n = 2\n", whole_lines=True) == "min = 1\nn = 2\n"
    assert edited("n\nn\n", "n\n", "m\n", whole_lines=True, line=2) == "n\nm\n"


@given(*[st.text("ab \t\n", min_size=1, max_size=size) for size in (30, 8, 8)])
def test_only_the_quoted_words_are_ever_replaced(text, old, new):
    try:
        (start, end), replacement = find_replacement(text, old, new)
    except PatchbayError:
        return
    assert (text[start:end].split(), replacement.split()) == (old.split(), new.split())


@pytest.mark.parametrize(("text", "old", "new", "expected"), [
    ("a = 'Prix\u00a0: 5'\n", "'Prix : 5'", "'Prix : 6'", "a = 'Prix\u00a0: 6'\n"),
    ("\u201cIt\u2019s\u201d \u2014 one\u2026\n", '"It\'s" - one...', '"It\'s" - two...',
     "\u201cIt\u2019s\u201d \u2014 two\u2026\n"),
    ("cafe\u0301 = 1\n", "caf\u00e9 = 1", "caf\u00e9 = 2", "cafe\u0301 = 2\n"),
    ("\u00e9\na\u200bb = 1\n", "ab = 1\n", "ab = 2\n", "\u00e9\na\u200bb = 2\n"),
    ("if a:\n\tb\u00a0= 1\n", "if a:\n  b = 1", "if a:\n  b = 2", "if a:\n\tb\u00a0= 2\n"),
    ("it's 1\n", "it\u2019s 1", "it\u2019s 2", "it's 2\n"),
    ("a\u00a01\n\u00aba\u00a01\u00bb\n", "a 1", "a 2", "a\u00a01\na\u00a02\n"),
    ("a\nb\n", "a\\nb", "a\\nc", "a\nc\n"),
])  # fmt: skip
def test_lookalikes_and_escaped_line_ends_match_and_stay_as_they_are(text, old, new, expected):
    assert edited(text, old, new) == expected


def test_a_letter_of_another_script_is_named():
    with pytest.raises(PatchbayError, match="0430 CYRILLIC SMALL LETTER A"):
        edited("v\u0430lue = 1\n", "value = 1", "value = 2")
