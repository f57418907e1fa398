"""Prompts in comments, and the block around the cursor."""

import pytest

from patchbay.text.comments import find_prompt, prompt_around, without_prompt
from patchbay.text.lines import split_lines
from patchbay.text.selection import block_around


@pytest.mark.parametrize(
    ("line", "prompt", "asks", "rest"),
    [
        ("    # AI: sort it\n", "sort it", False, ""),
        ("x = a // b  # round up AI!\r\n", "round up", False, "x = a // b\r\n"),
        ("// why is this slow? AI?", "why is this slow?", True, ""),
        ("-- AI? what is it for\n", "what is it for", True, ""),
        ("f(/* AI: name it */ 1);\n", "name it", False, "f( 1);\n"),
        ("<!-- AI: add a title -->\n", "add a title", False, ""),
        (" * AI: document it\n", "document it", False, ""),
        (";; AI: use #'car\n", "use #'car", False, ""),
        ("# AI: see issue #4 and don't touch x\n", "see issue #4 and don't touch x", False, ""),
        ("x = 1  # fix bug #4 AI!\n", "fix bug #4", False, "x = 1\n"),
        ("n = 1 #AI: two\n", "two", False, "n = 1\n"),
    ],
)
def test_a_comment_gives_its_prompt(line, prompt, asks, rest):
    found = find_prompt(line)
    assert (found.prompt, found.asks, found.rest) == (prompt, asks, rest)


@pytest.mark.parametrize(
    "line", ['s = "# AI: not this"\n', "AI: int = 1\n", "# OpenAI!\n", "# AI:\n", "# uses AI: a lot\n"]
)
def test_other_text_is_no_prompt(line):
    assert find_prompt(line) is None


@pytest.mark.parametrize(
    ("text", "prompt", "left"),
    [
        ("  # AI: one\n  # two\n  #\n  # other\n  x\n", "one\ntwo", "  #\n  # other\n  x\n"),
        ("x\r\n// one\r\n// two AI!\r\n// other\r\n", "one\ntwo", "x\r\n// other\r\n"),
        ("/* AI: one\n * two\n */\nx\n", "one\ntwo", "x\n"),
        ("<!-- AI: one\n     two -->\nx\n", "one\ntwo", "x\n"),
        ("/*\n * AI: one\n * two\n */\n", "one\ntwo", "/*\n */\n"),
        ("x = 1  # AI: one\n# other\n", "one", "x = 1\n# other\n"),
        ("# AI: one\n# AI: other\n", "one", "# AI: other\n"),
        ("# AI: one\n    # other\n", "one", "    # other\n"),
    ],
)
def test_a_comment_of_several_lines_is_one_prompt(text, prompt, left):
    lines = split_lines(text)
    marked = next(number for number, line in enumerate(lines) if "AI" in line)
    assert prompt_around(lines, marked).prompt == prompt
    assert "".join(without_prompt(lines, prompt, marked, lines)) == left


def test_of_two_like_comments_only_the_one_that_asked_is_removed():
    lines = ["# AI: x\n", "a\n", "b\n", "# AI: x\n"]
    grown = ["new\n"] * 5 + lines
    assert without_prompt(grown, "x", near=2, start=lines) == grown[:-1]
    assert without_prompt(lines[:3], "x", near=3, start=lines) == lines[:3]


@pytest.mark.parametrize(
    "marked",
    [
        "import os\n\n«@cached\ndef f(a):\n    if a:\n\n        re|turn 1\n    return 2\n»\ndef g(): ...\n",
        "class A:\n    def f(self):\n        pass\n\n«    def g(self):\n        pa|ss\n»\n    x = 1\n",
        "«int f()\n{\n    re|turn 1;\n}\n»\nint g;\n",
        "«function f(\n  a,\n) {\n  g();\n|}\n»\nf();\n",
        "a = 1\n\n«# AI: t|wo\nb = 1\nc = 1\n»\nd = 1\n",
    ],
)
def test_the_block_around_the_cursor(marked):
    lines = split_lines(marked.translate(str.maketrans("", "", "«»|")))
    start, cursor, end = (marked[: marked.index(mark)].count("\n") for mark in "«|»")
    assert block_around(lines, cursor) == range(start, end)
