"""Placeholders for omitted code are found; honest dots and comments are not."""

import pytest

from patchbay.text.models.elision import find_elision

HEAD, BODY = "first()\n\n", "second()\nthird()\n\nfourth()\nfifth()\n"
PLAIN = [
    "# ... rest unchanged", "# ... other functions as before", "// ... existing code ...",
    "/* ... rest of the file ... */", "<!-- ... other sections unchanged ... -->", "{/* ...existing code... */}",
    "-- … remaining columns", "# existing code", "; rest of the file remains the same", "% ... (unchanged) ...",
    "(* other definitions omitted *)", "# Rest of the code", "# (implementation omitted for brevity)",
    "REM ... rest of the script", "' ... other methods ...", "... rest of the code", "[rest of the file unchanged]",
    "<existing code here>", "// Keep the existing code", '"""... rest of the class ..."""',
    "def b(): ...  # other methods unchanged", "function b() { /* ... same as before ... */ }",
    "# Other tests go here", "{# ... existing content ... #}", "# Everything else stays the same",
    "... (rest of the code)", "# [... previous code ...]",
]  # fmt: skip
DOUBTFUL = [
    "...", "…", "// ...", "/* … */", "[...]", "# unchanged", "// snip", "# same as above", "# etc.", "<!-- same -->",
    "# ... el resto del código", "// 其余代码保持不变", "# Rest bleibt unverändert",
    "# second() and third() stay as they were", "# keep the other three functions", "# second, third, fourth...",
    "pass  # as before", "# Other methods", "# your code here", "# ... 40 more lines", "function b() { ... }",
    "TABLE = [...]", "g()  # rest of the file unchanged", '"...": "rest unchanged",', "# (no changes below this line)",
    "// TODO: rest of the handlers", "# everything below is identical", "# b, c: see original", "# code continues",
    "# other functions left out", "# remaining functions are not affected", "# Other fields are unchanged",
]  # fmt: skip


@pytest.mark.parametrize("line", PLAIN + DOUBTFUL)
def test_a_placeholder_in_the_place_of_code(line):
    assert find_elision(HEAD + BODY, f"changed()\n\n    {line}\n", "a.src") == line


@pytest.mark.parametrize("line", PLAIN)
def test_a_plain_placeholder_even_in_a_new_file(line):
    assert find_elision("", f"{HEAD}{line}\n", "a.src") == line


@pytest.mark.parametrize("line", PLAIN + DOUBTFUL)
def test_what_the_file_already_holds_may_stay_or_move(line):
    assert find_elision(f"{line}\n{HEAD}{BODY}", f"{HEAD}{line}\n", "a.src") is None


@pytest.mark.parametrize(("path", "text"), [
    ("a.py", "class Shape(Protocol):\n    def area(self) -> float:\n        ...\n\n    def name(self): ...\n"),
    ("a.py", 'def later():\n    """Not yet."""\n    ...\n'),
    ("a.py", "x = image[..., 0]\nT = tuple[int, ...]\nprint('Loading...')\n"),
    ("a.py", 'def f():\n    """\n    >>> for x in y:\n    ...     print(rest)\n    """\n'),
    ("a.py", 'MARK = "# ... rest unchanged"\n'),
    ("a.py", "# Return the input unchanged.\nreturn x\n"),
    ("a.py", "# Load the other files...\nload()\n"),
    ("a.py", "# The rest of the file is parsed lazily.\nparse()\n"),
    ("a.py", "# Keep the original order of the lines\nkeep()\n"),
    ("a.py", 'def f(x):\n    """Return the text unchanged."""\n    return x\n'),
    ("a.py", "# Removed the other handlers.\n"),
    ("a.py", "limit = 5  # unchanged\n"),
    ("a.py", "# Removed: nothing calls these any more.\n"),
    ("a.js", "const a = {\n  ...existing,\n  ...rest\n};\nf(\n  ...other.items,\n  ...(await more())\n);\n"),
    ("a.c", "int log(const char *format,\n        ...);\n"),
    ("a.toml", "[other]\nx = 1\n[existing.code]\n"),
    ("a.html", "<p>Loading...</p>\n<b>unchanged</b>\n"),
    ("a.md", "# Other options\n\nAnd so on...\n\nThe old flags work as before, but are slower.\n"),
])  # fmt: skip
@pytest.mark.parametrize("before", ["", BODY * 4], ids=["new", "rewritten"])
def test_honest_text(path, text, before):
    assert find_elision(before, text, path) is None


@pytest.mark.parametrize(("path", "added"), [
    ("a.md", "```python\nsetup()\n# ... existing code ...\n```\n"),
    ("a.md", "... and that was that.\n"),
    ("a.py", 'SAMPLE = """\n# ... rest unchanged\n"""\n'),
    ("a.py", "# Other methods\n\ndef more(): pass\n"),
    ("a.py", "# First we read...\nread()\n# ... and then we write\nwrite()\n"),
    ("a.py", "# Leave other fields unchanged\nreplace(q, a=1)\n# The original file is left untouched\ncopy(a, b)\n"),
    ("a.yaml", "...\n"),
])  # fmt: skip
def test_a_doubtful_line_is_honest_where_nothing_vanished(path, added):
    assert find_elision(BODY, BODY + added, path) is None


def test_dots_may_make_a_stub_but_not_swallow_a_body():
    assert find_elision("def f():\n    return 0\n", "def f():\n    ...\n", "a.py") is None
    twins = "def a():\n    return 0\n\n\ndef b():\n    return 0\n"
    assert find_elision(twins, "def a():\n    return 1\n\n\ndef b(): ...\n", "a.py") == "..."
    assert find_elision("x = 0\ndef b():\n    pass\n", "x = 1\ndef b():\n    ...\n", "a.py") is None
    long = "def f():\n    a()\n    b()\n    c()\n    d()\n"
    assert find_elision(long, "def f():\n    ...\n", "a.py") == "..."
    assert find_elision(long, "def f(): ...\n", "a.py") == "..."
    assert find_elision(f"@abstractmethod\n{long}", "@abstractmethod\ndef f():\n    ...\n", "a.py") is None


@pytest.mark.parametrize(
    "line", ["[... rest of the document ...]", "*(remaining sections unchanged)*", "Rest of the file unchanged."]
)
def test_a_placeholder_in_prose(line):
    assert find_elision("# Title\n\nOne.\n\nTwo.\n", f"# New title\n\n{line}\n", "a.md") == line


def test_a_comment_on_a_heading_is_a_placeholder_only_if_the_body_has_gone():
    heading = "class Item:  # other\n"
    assert find_elision("class Item:\n    n = 1\n", f"{heading}    n = 1\n", "a.py") is None
    assert find_elision("class Item:\n    n = 1\n", heading, "a.py") == heading.strip()
