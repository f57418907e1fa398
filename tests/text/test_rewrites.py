"""A rewrite lands where it belongs, and takes no code with it."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from patchbay.errors import PatchbayError
from patchbay.text.models.replies import offered_code, without_demonstration
from patchbay.text.models.rewrites import merge_rewrite
from support.small_edits import FILES

AREA = "def area(r):\n    return math.pi * r * r\n"
DOUBLE = "def double(x):\n    return 2 * x\n"
SHAPES = f"import math\n\n\n{AREA}\n\n{DOUBLE}"
CART, NUMBERS = FILES["cart.py"], FILES["numbers.c"]
TOTAL = CART[CART.index("    def total") : CART.index("\n\ndef with_tax")]
SUM = NUMBERS[NUMBERS.index("int sum") : NUMBERS.index("\nint divide")]
STEPS = "def run(job):\n    check(job)\n    print(job.name)\n    save(job, force=False)\n    notify(job.owner)\n"
GO = "func half(n int) int {\n\treturn n / 2\n}\n"


def merged(text, part, code, task="Do it."):
    first = text[: text.index(part)].count("\n") if part else 0
    path = "a.c" if "{\n" in text else "a.py"
    result = merge_rewrite(text, code, range(first, first + part.count("\n")), task, path)
    return result and result.text


@pytest.mark.parametrize(("text", "part", "code"), [
    (SHAPES, AREA, AREA.replace("area", "surface")),
    (SHAPES, AREA, f"@cache\n{AREA}"),
    (SHAPES, AREA, f"{AREA}\n\ndef volume(r):\n    return area(r) * r\n"),
    (SHAPES, DOUBLE, "def double(x):\n    result = x + x\n    return result\n"),
    (SHAPES, DOUBLE, "def double(x):\n    try:\n        return 2 * x\n    except TypeError:\n        return None\n"),
    (SHAPES, DOUBLE, "def double(x):\n    if x:\n        return x + x\n    else:\n        return 0\n"),
    (f"{DOUBLE}\n\n{DOUBLE}# end\n", f"{DOUBLE}# end\n", "def double(x):\n    return 3 * x\n# end\n"),
    (CART, TOTAL, "    def total(self):\n        return sum(price * quantity for _, price, quantity in self.items)\n"),
    (NUMBERS, SUM, SUM.replace("i = 1", "i = 0")),
    (NUMBERS, SUM, "int sum(const int *values, size_t count) {\n    return total_of(values, count);\n}\n"),
    ("def f(a):\n    pass\n", "def f(a):\n    pass\n", "def f(a):\n    return sorted(a)\n"),
    (STEPS, STEPS, STEPS.replace("check(job)\n    print(job.name)", "print(job.name)\n    check(job)")),
    ("import re\nimport os\n\nx = 1\n", "import re\nimport os\n", "import os\nimport re\n"),
    ("limit = 50\n", "limit = 50\n", "limit = 5\n"),
    (STEPS, "    check(job)\n", "    try:\n        check(job)\n    except KeyError:\n        return\n"),
])  # fmt: skip
def test_the_selection_or_the_file_is_rewritten(text, part, code):
    expected = text.replace(part, code)
    assert merged(text, part, code) == merged(text, part, expected) == merged(text, "", expected) == expected


@pytest.mark.parametrize(("text", "part", "code", "old", "new"), [
    (SHAPES, AREA, "def disc(s):\n    return math.pi * s**2\n", AREA, "def disc(s):\n    return math.pi * s**2\n"),
    (SHAPES, DOUBLE, f"import math\nimport os\n\n{DOUBLE}", "import math\n", "import math\nimport os\n"),
    (SHAPES, "", DOUBLE.replace("2", "3"), "2 * x", "3 * x"),
    (SHAPES, SHAPES, DOUBLE.replace("2", "3"), "2 * x", "3 * x"),
    (SHAPES, "", AREA.replace("area", "surface"), "area", "surface"),
    (SHAPES, "", "import math\n\n\ndef double(x):\n    return 3 * x\n", "2 * x", "3 * x"),
    (SHAPES, AREA, "return math.pi * r**2\n", "r * r", "r**2"),
    (SHAPES, "    return 2 * x\n", DOUBLE.replace("2", "3"), "2 * x", "3 * x"),
    (STEPS, STEPS, "def run(job):\n    check(job, strict=True)\n", "check(job)", "check(job, strict=True)"),
    (STEPS, STEPS, STEPS.replace("    check(job)\n", "").replace("False", "True"), "False", "True"),
    (CART, TOTAL, TOTAL.replace("t = 0", "t = 1").lstrip(), "t = 0", "t = 1"),
    (CART, TOTAL, TOTAL.replace("t = 0", "t = 1").replace("\n    ", "\n").lstrip(), "t = 0", "t = 1"),
    (CART, TOTAL, f"class Cart:\n{TOTAL.replace('t = 0', 't = 1')}", "t = 0", "t = 1"),
    (GO, GO, "func half(n int) int {\n    return n / 3\n}\n", "2", "3"),
    ('a = "x\u00a0y"\nb = 1\n', "", 'a = "x y"\nb = 2\n', "1", "2"),
])  # fmt: skip
def test_a_part_changes_only_its_own_lines(text, part, code, old, new):
    assert merged(text, part, code) == text.replace(old, new)


def test_a_rewrite_that_breaks_off_in_new_code_is_refused():
    with pytest.raises(PatchbayError, match="leaves out `print"):
        merged(STEPS, STEPS, "def run(job):\n    check(job)\n    if job.done:\n        return\n")


@pytest.mark.parametrize(("part", "code", "task", "gone"), [
    (STEPS, STEPS.replace("    print(job.name)\n", ""), "Remove the debug output.", "    print(job.name)\n"),
    ("", STEPS.replace("    notify(job.owner)\n", ""), "Drop the call of notify in run.", "    notify(job.owner)\n"),
    ("", f"import math\n\n\n{AREA}\n\n{STEPS}", "Delete the function double.", f"{DOUBLE}\n\n"),
    ("", STEPS, "Remove the unused variable in double.", ""),
])  # fmt: skip
def test_lines_go_when_the_task_says_so(part, code, task, gone):
    text = f"{SHAPES}\n\n{STEPS}"
    assert merged(text, part, code, task) == text.replace(gone, "")


@pytest.mark.parametrize(("part", "code", "task"), [
    (AREA, "print(area(2))\n", "Do it."),
    (AREA, "import math\n\nprint(round(area(2), 3))\n", "Do it."),
    (AREA, "def test_area():\n    assert area(1) == math.pi\n", "Write a test."),
    (AREA, "def area(r:\n    return math.pi * r * r\n", "Do it."),
    (DOUBLE, "def triple(x):\n    return 3 * x\n", "Add triple, like double."),
    ("", "def triple(x):\n    return 3 * x\n", "I need a way to multiply by three."),
    (AREA, "math.pi * r * r\n", "Do it."),
    (AREA, "math.pi * r**2\n", "Do it."),
    (AREA, "def area(r):\n    pass\n", "Do it."),
    ("", "pip install numpy\n", "Do it."),
])  # fmt: skip
def test_other_code_replaces_nothing(part, code, task):
    try:
        assert merged(SHAPES, part, code, task) is None
    except PatchbayError as error:
        assert "Send the code again" in str(error)


@given(st.sampled_from(sorted(FILES)), st.data())
def test_no_choice_of_a_files_lines_loses_one(name, data):
    lines = FILES[name].splitlines(keepends=True)
    numbers = st.integers(0, len(lines) - 1)
    code = "".join(lines[number] for number in sorted(data.draw(st.sets(numbers))))
    try:
        result = merge_rewrite(FILES[name], code, range(data.draw(numbers), data.draw(numbers)), "Tidy it.", name)
    except PatchbayError:
        return
    assert result is None or set(FILES[name].split("\n")) <= set(result.text.split("\n"))


@pytest.mark.parametrize(("reply", "path", "expected"), [
    ("```python\na\n```\n\nSubmit", "a.py", [("a\n", None)]),
    ("Here is the updated code, as an example:\n~~~\na\n~~~", "a.py", [("a\n", None)]),
    ("1. Change it:\n   ```\n   a\n     b\n   ```", "a.py", [("a\n  b\n", None)]),
    ("**src/b.py**\n```\nb\n```\n```js:c.js\nc\n```", "a.py", [("b\n", "src/b.py"), ("c\n", "c.js")]),
    ("```\na\n```\nYou can call it so:\n```\nb\n```\nOutput:\n```\nc\n```", "a.py", [("a\n", None)]),
    ("Before:\n```\na\n```\nAfter:\n```\nb", "a.py", [("b\n", None)]),
    ("```\n# T\n\n```sh\nls\n```\n```", "a.md", [("# T\n\n```sh\nls\n```\n", None)]),
    ("No change is needed. It does this:\n```\na\n```", "a.py", []),
    ("The line\n```\na\n```\nwould do the same.", "a.py", []),
    ("I left it. You could write:\n```\na\n```", "a.py", []),
])  # fmt: skip
def test_examples_are_not_offered(reply, path, expected):
    assert offered_code(reply, path) == expected


def test_a_demonstration_is_cut_off_unless_the_file_has_it():
    code = f"{AREA}\n# Example usage:\nprint(area(2))\n"
    assert (without_demonstration(code, SHAPES), without_demonstration(code, code)) == (AREA, code)
