"""The toolkit on a real folder: its options, and reading, editing and searching."""

import asyncio
import os

import pytest

from patchbay import CodingTools
from patchbay.errors import UsageError
from support.project import LINES


@pytest.fixture
def tools(project):
    return CodingTools(project.root, all=True)


def test_defaults_and_flags(project, monkeypatch):
    monkeypatch.chdir(project.root)
    tools = CodingTools()
    assert (tools.base_dir, tools.max_lines, tools.max_bytes, tools.shell_timeout) == (project.root, 2000, 50000, 120)
    assert [tool.__name__ for tool in tools.tools] == ["read_file", "edit_file", "write_file", "run_shell"]
    assert list(CodingTools(enable_run_shell=False, enable_ls=True).functions)[2:] == ["write_file", "ls"]
    assert len(CodingTools(enable_read_file=False, all=True).async_tools) == 7
    assert "enable_write_file" in CodingTools(enable_write_file=False).write_file("x", "")
    assert not (project.root / "x").exists()


@pytest.mark.parametrize("options", [{"base_dir": "/no/such"}, {"max_lines": 0}, {"allowed_commands": "ls"}])
def test_a_wrong_option_is_named(options):
    with pytest.raises(UsageError, match=next(iter(options))):
        CodingTools(**options)


def test_reading_is_paged(project):
    project.write({"a.py": LINES, "wide": "é" * 500 + "\nnext\n"})
    tools = CodingTools(project.root, max_lines=3, max_bytes=101)
    assert tools.read_file("a.py", offset=18) == "19 | line_19 = 19\n20 | line_20 = 20\n"
    assert tools.read_file("a.py").endswith("3 | line_3 = 3\n[Output truncated: lines 1-3 of 20. Go on with offset=3.]")
    assert "line_3" not in tools.read_file("a.py", 1, 1)
    assert tools.read_file("wide").count("é") == 48 and tools.read_file("wide").endswith("offset=1.]")


@pytest.mark.parametrize(("arguments", "message"), [
    (["absent"], "not found"), (["sub"], "folder"), (["blob"], "binary"), (["sub/a", 5], "past its end"),
    (["sub/a", -1], "offset"), (["sub/a", "x"], "integer"), ([None], "needs file_path"), (["a\0"], "name of a file"),
    (["pipe"], "not found"),
])  # fmt: skip
def test_a_failure_is_text(project, tools, arguments, message):
    project.write({"sub/a": "a\n", "blob": b"\0"})
    os.mkfifo(project.root / "pipe")
    assert (said := tools.read_file(*arguments)).startswith("Error: ") and message in said


def test_no_tool_leaves_the_folder(project, tools, tmp_path):
    (tmp_path / "secret").write_text("canary")
    (project.root / "file").symlink_to(tmp_path / "secret")
    (project.root / "folder").symlink_to(tmp_path)
    config = project.read(".git/config")
    outside = [str(tmp_path / "secret"), os.path.relpath(tmp_path / "secret", project.root), "file", "folder/secret"]
    for path in [*outside, ".git/config", "x/../.git/config"]:
        said = [tools.read_file(path), tools.write_file(path, "x"), tools.edit_file(path, "r", "x")]
        said += [tools.grep(".", path), tools.find("*", path), tools.ls(path)]
        assert all(each.startswith("Error: ") and "canary" not in each for each in said), said
    assert tools.grep("canary") == "No matches found."
    assert ((tmp_path / "secret").read_text(), project.read(".git/config")) == ("canary", config)
    assert "canary" in CodingTools(project.root, restrict_to_base_dir=False).read_file(outside[1])


@pytest.mark.parametrize(("before", "after"), [
    (b"a\r\nn = 1\r\nz\r\n", b"a\r\nn = 2\r\nm\r\nz\r\n"),
    (b"a\rn = 1\rz", b"a\rn = 2\rm\rz"),
    (b"a\nn = 1\r\nz\n", b"a\nn = 2\r\nm\r\nz\n"),
    (b"\xef\xbb\xbfa\nn = 1\nz\n", b"\xef\xbb\xbfa\nn = 2\nm\nz\n"),
    ("a\r\nn = 1\r\nz\r\n".encode("utf-16"), "a\r\nn = 2\r\nm\r\nz\r\n".encode("utf-16")),
    (b"gr\xfcn\x0c\nn = 1\nz\n", b"gr\xfcn\x0c\nn = 2\nm\nz\n"),
])  # fmt: skip
@pytest.mark.parametrize("how", ["edit", "write"])
def test_untouched_bytes_and_the_mode_survive(project, tools, before, after, how):
    project.write({"a": before})
    (project.root / "a").chmod(0o750)
    if how == "edit":
        assert "-n = 1\n+n = 2\n+m\n" in tools.edit_file("a", "n = 1\nz", "n = 2\nm\nz")
    else:
        shown = "\n".join(line.partition(" | ")[2] for line in tools.read_file("a").split("\n"))
        tools.write_file("a", shown.replace("n = 1", "n = 2\nm"))
    assert (project.read("a"), (project.root / "a").stat().st_mode & 0o777) == (after, 0o750)


@pytest.mark.parametrize(("old", "new", "message"), [
    ("x", "y", "2 places"), ("absent", "y", "not found"), ("", "y", "empty"), ("ü", "中", "cannot hold"),
    ("x\nx\n", "# ... rest unchanged\n", "placeholder"), ("x\nx\n", "```\ny\n```\n", "fence"),
    ("ü", "\ud83d", "cannot hold"),
])  # fmt: skip
def test_a_doubtful_edit_changes_nothing(project, tools, old, new, message):
    project.write({"a.py": b"\xfc\nx\nx\n", "b.py": "absent\n"})
    assert message in tools.edit_file("a.py", old, new)
    assert (project.read("a.py"), project.read("b.py")) == (b"\xfc\nx\nx\n", b"absent\n")


def test_writing_makes_folders_and_goes_through_a_link(project, tools):
    assert tools.write_file("a/b/c.bat", "x\r\n") == "Wrote 1 lines to a/b/c.bat."
    (project.root / "link").symlink_to("a/b/c.bat")
    tools.edit_file("link", "x", "y")
    assert project.read("a/b/c.bat") == b"y\r\n" and (project.root / "link").is_symlink()
    assert all(tools.write_file(path, "x").startswith("Error") for path in ("a", "", "new/", "link/x"))


def test_searches_honour_ignore_rules(project, tools):
    files = ["a.py", "src/b.py", "src/deep/c.py", "src/d.txt", "build/e.py", ".env", "private.py"]
    project.write(dict.fromkeys(files, "one\r\nneedle\r\n") | {".gitignore": "build/\n", "blob": b"\0needle"})
    project.write({".patchbayignore": "private.py\n"})
    assert tools.grep("^ne+dle$").split("\n") == [f"{name}:2:needle" for name in sorted(files[:4])]
    assert tools.grep("(?i)ONE", "src/d.txt") == "src/d.txt:1:one"
    assert tools.find("*.py") == tools.find("**/*.py") == "a.py\nsrc/b.py\nsrc/deep/c.py"
    assert (tools.find("src/*.py"), tools.find("deep/*", "src")) == ("src/b.py", "src/deep/c.py")
    assert tools.ls("src") == "b.py\nd.txt\ndeep/" and "build" not in tools.ls()
    assert "not found" in tools.ls("absent")
    (project.root / "src/new/empty").mkdir(parents=True)
    assert (tools.ls("src"), tools.ls("src/b.py")) == ("b.py\nd.txt\ndeep/\nnew/", "b.py")


def test_grep_survives_any_pattern(project):
    project.write({"a": "a" * 60 + "!\n" + "b\n" * 600})
    assert "too slow" in CodingTools(project.root, shell_timeout=0.3).grep("(a+)+$")
    assert "not a valid regular expression" in CodingTools(project.root).grep("(")
    assert "more than 500 matches" in CodingTools(project.root).grep("b")


async def test_the_async_variants_may_run_at_once(project, tools):
    await tools.awrite_file("a.py", LINES)
    await asyncio.gather(*(tools.aedit_file("a.py", f"line_{n} ", f"row_{n} ") for n in range(1, 21)))
    assert project.read("a.py").decode() == LINES.replace("line", "row")
    said = await asyncio.gather(
        tools.aread_file("a.py", 19), tools.agrep("_20"), tools.afind("*.py"), tools.als(), tools.arun_shell("ls")
    )
    assert said == ["20 | row_20 = 20\n", "a.py:20:row_20 = 20", "a.py", "a.py", "Exit code: 0\na.py\n"]
