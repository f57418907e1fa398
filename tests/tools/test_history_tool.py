"""The `git` tool: true, bounded, and of no use for reaching what a model may not see."""

import pytest

from patchbay.errors import PatchbayError
from patchbay.process.cancel import Cancel
from patchbay.records import FileState
from patchbay.tools.history import git_tool
from patchbay.tools.tool import OutputLimits
from patchbay.workspace.history import archive
from support.copies import contents, copy_of
from support.project import LINES


@pytest.fixture(autouse=True)
def history(project, monkeypatch):
    monkeypatch.setattr(archive, "WAIT_SECONDS", 120)
    project.commit({"a.py": LINES, "b.py": "old\n", ".env": "canary 1"}, "The first")
    project.git("tag", "v1")
    project.commit({"b.py": "new\n", ".env": "canary 2"}, "The second")


def asking(copy, **limits):
    tool = git_tool(copy, OutputLimits(**limits), Cancel())
    return lambda command, **arguments: tool.run({"command": command, **arguments})


def test_it_reads_history_and_uncommitted_changes_without_a_folder(project):
    project.write({"saved.py": "1\n", ".env": "canary 3"})
    with copy_of(project, {"b.py": b"unsaved\nnew\n"}) as copy:
        git = asking(copy)
        copy.write("a.py", FileState(b"mine\n"))
        assert git("status") == "## main\n M a.py\n M b.py\n?? saved.py\n"
        assert "+unsaved\n" in git("diff") and "+mine\n" not in git("diff", path="b.py")
        assert git("log", path="a.py").split(" ", 2)[2] == "Test: (tag: v1) The first\n"
        assert "-old\n+new\n" in git("show") and "-old\n+new\n" in git("diff", revision="v1...")
        assert git("show", revision="v1:b.py") == "old\n"
        assert "Not Committed Yet" in git("blame", path="b.py", lines="1")
        assert git("blame", path="b.py", lines="2,2").startswith(project.git("rev-parse", "HEAD")[:7])
        assert "canary" not in git("diff") + git("show") + git("show", revision="v1") + git("diff", revision="v1")
        assert not copy.has_folder


def test_no_argument_becomes_an_option_or_names_a_secret(project, tmp_path):
    blob, target = project.git("rev-parse", "HEAD:.env"), tmp_path / "written"
    revisions = [
        f"--output={target}",
        f"v1..--output={target}",
        "HEAD:.env",
        ":.env",
        blob,
        "HEAD^{tree}",
        "a\0",
        "^v1",
    ]
    before = contents(tmp_path, skip=())
    with copy_of(project) as copy:
        git = asking(copy)
        for arguments in [*({"revision": name} for name in revisions), {"path": ".env"}, {"path": "../x"}]:
            with pytest.raises(PatchbayError, match=r"names no commit|`exclude`|outside"):
                git("show", **arguments)
        with pytest.raises(PatchbayError, match="such as 10,20"):
            git("blame", path="a.py", lines="1 --contents=/etc/hostname")
        with pytest.raises(PatchbayError, match="push"):
            git("push")
        assert git("log", path=f"--output={target}") == git("log", path=":(glob)*") == "Nothing was found."
    assert contents(tmp_path, skip=()) == before


def test_its_output_is_bounded(project):
    with copy_of(project) as copy:
        output = asking(copy, lines=5)("blame", path="a.py")
    assert output.count("\n") == 5 and output.endswith("[Output truncated. Give lines.]")


def test_without_history_it_shows_only_what_is_uncommitted(project):
    with copy_of(project, {"b.py": b"unsaved\n"}, history="off") as copy:
        assert "-new\n+unsaved\n" in asking(copy)("diff")
        with pytest.raises(PatchbayError, match="`history` setting is off"):
            asking(copy)("log")


def test_it_is_offered_only_in_a_repository(project, tmp_path):
    (project.root / ".git").rename(tmp_path / "gone")
    with copy_of(project) as copy:
        assert git_tool(copy, OutputLimits(), Cancel()) is None
