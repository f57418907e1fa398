"""On a disk that takes several spellings for one name. Those of macOS and Windows do."""

import os
from unicodedata import normalize

import pytest

from patchbay.errors import PatchbayError
from patchbay.landing.deliver import deliver
from patchbay.landing.editor import Editor
from patchbay.landing.plan import plan
from patchbay.records import FileChange, FileState
from patchbay.workspace.exclusions import Exclusions, files_among
from support.copies import changed, copy_of
from support.project import LINES
from support.systems import call, program_editor, replace_in, scripted_editor, tracked

COMPOSED, DECOMPOSED = "caf\u00e9.py", normalize("NFD", "caf\u00e9.py")


@pytest.fixture(autouse=True)
def on_such_a_disk(project):
    assert (project.root / ".GIT").exists(), "Run these by `make test-folding`, or on macOS or Windows."


def respell(project, old, new):
    """As a file manager does. git sees no change."""
    os.rename(project.root / old, project.root / "between")
    os.rename(project.root / "between", project.root / new)


@pytest.mark.parametrize("has_folder", [False, True])
def test_a_tool_reaches_the_file_that_exists(project, has_folder):
    project.commit({"Docs/README.md": "old", COMPOSED: "old", "Secret/key": "", ".patchbayignore": "Secret/\n"})
    with copy_of(project) as copy:
        assert not has_folder or copy.folder().is_dir()
        absolute = f"{project.root.parent}/{project.root.name.upper()}/docs/b.md"
        for path in ("docs/readme.MD", "DOCS/new.md", DECOMPOSED, absolute):
            copy.write(path, FileState(b"new"))
        assert sorted(changed(copy)) == ["Docs/README.md", "Docs/b.md", "Docs/new.md", COMPOSED]
        for path in ("secret/KEY", ".GIT/config", ".ENV"):
            with pytest.raises(PatchbayError, match="exclude"):
                copy.read(path)


def test_an_edit_lands_in_a_buffer_that_the_editor_spells_otherwise(project, home):
    project.commit({"Src/Main.py": LINES})
    with scripted_editor(project, home, [replace_in("SRC/MAIN.PY", "line_9 = 9", "line_9 = 0")]) as editor:
        editor.type("src/main.py", "line_1 = 1", "line_1 = 0")
        assert editor.edit("src/main.py")["files_changed"] == ["Src/Main.py"]
        assert editor.text("src/main.py") == LINES.replace("_9 = 9", "_9 = 0").replace("_1 = 1\n", "_1 = 0\n")
    assert tracked(project, "patchbay/main") == ["Src/Main.py"]


@pytest.mark.parametrize("is_program", [False, True])
def test_commits_keep_the_names_that_git_has(project, home, is_program):
    project.commit({"docs/README.md": LINES, "docs/Old.md": "old\n"})
    respell(project, "docs/README.md", "docs/readme.md")
    respell(project, "docs/Old.md", "docs/old.md")
    respell(project, "docs", "Docs")
    calls = [
        replace_in("docs/README.md", "line_9 = 9", "line_9 = 0"),
        call("write_file", file_path="docs/new.md", contents="n"),
    ]
    code = """if True:
        import os, pathlib
        file = pathlib.Path("docs/README.md")
        file.write_bytes(file.read_bytes().replace(b"line_9 = 9", b"line_9 = 0"))
        pathlib.Path("docs/new.md").write_text("n"), os.remove("docs/Old.md")
    """
    names = ["docs/README.md", "docs/new.md"] if is_program else ["docs/Old.md", "docs/README.md", "docs/new.md"]
    with program_editor(project, code) if is_program else scripted_editor(project, home, calls) as editor:
        editor.type("Docs/readme.md", "line_1 = 1", "line_1 = 0")
        run = editor.edit("Docs/readme.md")
        assert (run["status"], run["warnings"], tracked(project, "patchbay/main")) == ("applied", [], names)
        editor.save_all()
        assert editor.command("status")["unfinished"] == 1
        assert len(editor.command("finishSession")["commits"]) == 1
    assert tracked(project) == names and project.changed_lines("--no-renames") == ["-line_1 = 1", "+line_1 = 0"]


def test_a_commit_keeps_the_unicode_form_that_git_has(project, home):
    project.commit({COMPOSED: LINES})
    respell(project, COMPOSED, DECOMPOSED)
    if not (project.root / COMPOSED).exists():  # NTFS tells the forms apart, so git has lost the file.
        project.commit({})
    names = tracked(project)
    with scripted_editor(project, home, [replace_in(COMPOSED, "line_9 = 9", "line_9 = 0")]) as editor:
        assert editor.edit(DECOMPOSED)["status"] == "applied"
        editor.save_all()
        editor.command("finishSession")
    assert (tracked(project), project.changed_lines("HEAD")) == (names, ["-line_9 = 9", "+line_9 = 0"])


def test_two_tracked_names_for_one_file_do_not_fail_the_copy(project):
    project.commit({"Makefile": "one"})
    project.git("update-index", "--add", "--cacheinfo", f"100644,{project.git('rev-parse', 'HEAD:Makefile')},makefile")
    project.git("commit", "-qm", "As from Linux")
    for _ in range(2):
        with copy_of(project) as copy:
            assert (sorted(os.listdir(copy.folder())), changed(copy)) == ([".git", "Makefile"], {})


RESPELL = """if True:
    import os, pathlib
    for old, new in (("readme.md", "README.md"), ("docs", "Docs")):
        if old in os.listdir():
            os.rename(old, "between"), os.rename("between", new)
    pathlib.Path("Docs/new.md").write_text("n")
    with open("README.md", "a") as file:
        file.write("+")
"""


def test_a_rename_of_case_alone_is_proposed_carried_undone_and_committed(project):
    project.commit({"readme.md": "old", "docs/in/a.md": "a"})
    new_names = ["Docs/in/a.md", "Docs/new.md", "README.md"]
    with program_editor(project, RESPELL) as editor:
        for _ in range(2):  # The second run finds the folder as the first left it.
            run = editor.edit("readme.md", review="preview")
            assert run["files_changed"] == [*new_names, "docs/in/a.md", "readme.md"]
        run = editor.command("refine", id=run["id"], feedback="More.", review="preview")
        assert run["files_changed"] == [*new_names, "docs/in/a.md", "readme.md"], run
        assert editor.command("accept", id=run["id"])["status"] == "applied"
        assert sorted(os.listdir(project.root)) == [".git", "Docs", "README.md"]
        assert editor.command("undo", id=run["id"])["status"] == "undone"
        assert sorted(os.listdir(project.root)) == [".git", "docs", "readme.md"]
        editor.command("redo", id=run["id"])
        assert editor.command("status")["unfinished"] == 1
        assert len((done := editor.command("finishSession"))["commits"]) == 1, done
    assert (tracked(project), project.read("README.md")) == (new_names, b"old++")
    assert (project.git("status", "--short"), project.git("ls-files").split()) == ("", new_names)


@pytest.mark.parametrize(
    "changes",
    [
        [FileChange("README.md", None, FileState(b"new")), FileChange("readme.md", FileState(b"mine"), None)],
        [FileChange("New.py", None, FileState(b"one")), FileChange("new.py", None, FileState(b"two"))],
    ],
)
def test_no_landing_takes_one_file_for_two(project, changes):
    project.commit({"readme.md": "mine"})
    with pytest.raises(PatchbayError, match="his disk takes"):
        deliver(project.root, Editor(), plan(project.root, Editor(), changes), "Do it")
    assert (sorted(os.listdir(project.root)), project.read("readme.md")) == ([".git", "readme.md"], b"mine")


@pytest.mark.parametrize("first", ["A-gone.py", "1"])
def test_a_name_that_says_nothing_about_case_does_not_decide_for_its_folder(project, first):
    project.commit({first: "", "Main.py": ""})
    (project.root / "A-gone.py").unlink(missing_ok=True)
    respell(project, "Main.py", "main.py")
    assert files_among(Exclusions(project.root, ()), [first, "Main.py"]) - {"1"} == {"main.py"}
