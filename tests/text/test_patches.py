"""Patches, held against the ones that git writes."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from patchbay.errors import PatchbayError
from patchbay.records import EXECUTABLE, LINK, FileChange, FileState
from patchbay.text.patches import apply_patch, git_patch
from support.project import LINES

HEADER = "--- a/a.py\n+++ b/a.py\n"


def applied(patch, files):
    files = {path: FileState(data) if isinstance(data, bytes) else data for path, data in files.items()}
    for change in apply_patch(patch, files.get):
        files[change.path] = change.after
    return {path: state for path, state in files.items() if state}


@pytest.mark.parametrize("options", [[], ["-U0"], ["--no-prefix"], ["--no-renames"]])
def test_all_that_git_diff_can_say(project, options):
    text = LINES.encode()
    before = {
        "a.py": text, "old name.py": text * 2, "gone": b"g\n", "run": b"r\n", "crlf": b"a\r\nb\r\n",
        "dashes": b"-- a\n",
        "bom": b"\xef\xbb\xbfa\nb\n", "latin": b"gr\xfcn\nb\n", "open": b"a\nb", "blob": b"\0\1", "was empty": b"",
    }  # fmt: skip
    after = {
        "a.py": b"top\n" + text.replace(b"= 15", b"= 0"), "new name.py": text * 2 + b"z\n", "run": b"r\n", "empty": b"",
        "crlf": b"a\r\nc\r\n", "bom": b"\xef\xbb\xbfc\nb\n", "latin": b"gr\xfcn\nbl\xe4u\n", "open": b"a\nb\nc",
        "blob": b"\0\2" * 99, 'sub/ü "q".py': b"x\n", "dashes": b"++ b\n", "was empty": b"x\n",
    }  # fmt: skip
    project.commit(before)
    project.git("rm", "-rq", ".")
    project.write(after)
    (project.root / "run").chmod(0o755)
    (project.root / "link").symlink_to("a.py")
    project.git("add", "-A")
    patch = project.git_bytes("diff", "--cached", "--binary", *options).decode(errors="surrogateescape")
    expected = {path: FileState(data) for path, data in after.items()}
    assert applied(patch, before) == expected | {"run": FileState(b"r\n", EXECUTABLE), "link": FileState(b"a.py", LINK)}


@pytest.mark.parametrize(("patch", "before", "after"), [
    (f"{HEADER}@@ -9 +9 @@\n-b\n+c\n", b"a\nb\n", b"a\nc\n"),
    (f"{HEADER}@@ -1,2 +1,2 @@\n a\n-b\n+c", b"a\r\nb\r\n", b"a\r\nc\r\n"),
    (f"Here:\n```diff\n{HEADER}@@ ... @@\n a\n\n-b\n+c\n\n```\n", b"a\n\nb\n", b"a\n\nc\n"),
    ("--- a.py.orig\t2020-01-01\n+++ a.py\t2020-01-02\n@@ -2 +2 @@\n-b\n+c\n-- \n2.40\n", b"b\nb\n", b"b\nc\n"),
    (f"{HEADER}@@ -1 +1 @@\n-a\n+é\n", "a\n".encode("utf-16"), "é\n".encode("utf-16")),
])  # fmt: skip
def test_a_plain_patch(patch, before, after):
    assert applied(patch, {"a.py": before}) == {"a.py": FileState(after)}


@pytest.mark.parametrize(("patch", "message"), [
    ("I changed it.", "not a unified diff"),
    (f"{HEADER}@@ -1 +1 @@\n-z\n+c\n", "Hunk 1 of the patch to a.py does not fit"),
    (f"{HEADER}@@ -9 +9 @@\n-b\n+c\n", "several places"),
    (f"{HEADER}@@ -1,2 +1,3 @@\n-a\n-b\n+c\n", "cut short"),
    ("--- a/x.py\n+++ b/x.py\n@@ -1 +1 @@\n-a\n+c\n", "x.py, which does not exist"),
    ("--- /dev/null\n+++ b/a.py\n@@ -0,0 +1 @@\n+c\n", "exists already"),
    ("--- a/a.py\n+++ /dev/null\n@@ -1 +0,0 @@\n-a\n", "holds more"),
    ("diff --git a/a.py b/a.py\nBinary files a/a.py and b/a.py differ\n", "binary file a.py"),
])  # fmt: skip
def test_refused(patch, message):
    with pytest.raises(PatchbayError, match=message):
        applied(patch, {"a.py": b"a\nb\nb\n"})


texts = st.lists(st.sampled_from([b"a\n", b"b\n", b"\n", b"a\r\n", b"-- x\n", b"++ y\n", b"c", b"\r"])).map(b"".join)


@given(texts, texts)
def test_our_own_patches_apply_exactly(before, after):
    patch = git_patch([FileChange("a.py", FileState(before), FileState(after))] if before != after else [])
    assert applied(patch, {"a.py": before}) == {"a.py": FileState(after)}
