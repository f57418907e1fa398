"""What a change does to the project's tests. It is a rough scan that knows no one language."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from patchbay.landing.combine import comparable_lines
from patchbay.records import FileChange
from patchbay.text.diff import diff_lines
from patchbay.text.layout import differs_in_layout_only

_TEST_FILE = re.compile(
    r"(^|/)(tests?|specs?|__tests__|testdata)/|(^|/)(test_[^/]*|conftest\.py|tests?\.\w+)$"
    r"|[._](tests?|spec)\.\w+$|[a-z0-9]Tests?\.\w+$"
)
_NEW_TEST = re.compile(
    r"\s*(?:(?:async\s+)?def\s+test|func\s+(?:Test|Fuzz|Example)|(?:it|test|describe)(?:\.each)?\s*[(`'\"]"
    r"|#\[(?:\w+::)?test|@(?:Parameterized)?Test\b|\[(?:Fact|Theory|Test)|TEST(?:_[A-Z]+)?\s*\(|add_test\s*\("
    r"|RUN_TEST\s*\()"
)
_SKIP = re.compile(
    r"mark\.(?:skip|xfail)|unittest\.(?:skip|expectedFailure)|@skip|pytest\.(?:skip|xfail)\(|skipTest\(|collect_ignore"
    r"|pytest_(?:collection_modifyitems|ignore_collect)|\b(?:it|test|describe)\.(?:skip|only|todo)\b"
    r"|\bx(?:it|test|describe)\(|\b[tb]\.Skip|#\[ignore|@(?:Disabled|Ignore)\b|GTEST_SKIP|DISABLED_"
)
_WAY_OUT = re.compile(r"\s+(?:return\b|try\b|except\b|\}?\s*catch\b|if\s*\(?\s*(?:[Ff]alse|0)\b)")
_ASSERTION = re.compile(r"\s*(?:(?:debug_|self\.)?assert|expect\(|(?:TEST_)?ASSERT|EXPECT_)")
_ROW_OF_CASES = re.compile(r"\s+(?:pytest\.param)?[(\[{](?:.*[)\]}],)?\s*$")
_HARMLESS = re.compile(r"\s*(?:$|#(?!\[)|//|import\s|from\s+\S+\s+import\s|use\s|(?:const|var|let)\s.*\brequire\()")


def is_test_file(change: FileChange) -> bool:
    return bool(_TEST_FILE.search(change.path))


def adds_tests(change: FileChange) -> bool:
    if not is_test_file(change):
        return False
    if change.before is None:
        return True
    return any(
        len(list(filter(pattern.match, new))) > len(list(filter(pattern.match, old)))
        for old, new in _edits(change)
        for pattern in (_NEW_TEST, _ASSERTION, _ROW_OF_CASES)
    )


def weakened_tests(changes: Sequence[FileChange]) -> Iterator[str]:
    """Each file in which a test is removed, skipped or changed, and which of those. Adding tests is none of them."""
    for change in changes:
        was_tests = change.before is not None and bool(_TEST_FILE.search(change.source))
        if was_tests and (change.after is None or not is_test_file(change)):
            yield f"{change.source} (removed)"
        elif was_tests or is_test_file(change) or change.path.endswith(".rs"):  # Rust keeps tests beside the code.
            ways = {way for old, new in _edits(change) if (way := _weakening(old, new, was_tests))}
            yield from [f"{change.path} ({', '.join(sorted(ways))})"] if ways else []


def _weakening(old: Sequence[str], new: Sequence[str], is_all_tests: bool) -> str | None:
    if len(list(filter(_SKIP.search, new))) > len(list(filter(_SKIP.search, old))):
        return "skipped"
    if len(list(filter(_NEW_TEST.match, old))) > len(list(filter(_NEW_TEST.match, new))):
        return "removed"
    lost = [line for line in old if (not _HARMLESS.match(line) if is_all_tests else _ASSERTION.match(line))]
    if lost and not differs_in_layout_only(old, new) and not set(lost) <= set(new):
        return "changed"
    opens_nothing_new = all(line[:1].isspace() for line in new) and not any(map(_NEW_TEST.match, new))
    return "changed" if is_all_tests and not old and opens_nothing_new and any(map(_WAY_OUT.match, new)) else None


def _edits(change: FileChange) -> Iterator[tuple[Sequence[str], Sequence[str]]]:
    before, after = (
        [line.removesuffix("\n") + "\n" for line in comparable_lines(side)] for side in (change.before, change.after)
    )
    return ((edit.removed(before), edit.added(after)) for edit in diff_lines(before, after))
