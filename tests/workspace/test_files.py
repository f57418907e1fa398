"""The same promises from a plain folder, an overlay and a warm folder."""

import os

import pytest

from patchbay import limits
from patchbay.errors import PatchbayError
from patchbay.records import EXECUTABLE, LINK, FileState
from patchbay.workspace.base import Folder
from support.copies import confined, copy_of


@pytest.fixture(params=["folder", "overlay", "warm"])
def files(request, project, home):
    (home / "outside").write_text("canary")
    (project.root / "alias").symlink_to("src")
    (project.root / "to_secret").symlink_to(".env")
    (project.root / "loop").symlink_to("loop")
    project.commit({"src/a.py": "a\n", ".env": "canary", ".gitignore": "*.log\n", "x.log": ""})
    if request.param == "folder":
        yield Folder(project.root)
        return
    with copy_of(project) as copy:
        if request.param == "warm":
            copy.folder()
        yield copy


def test_spellings_of_a_path(files, home):
    (home / "link").symlink_to(files.root)
    for path in ("./src//a.py", "alias/a.py", "x/../src/a.py", f"{files.root}/src/a.py", f"{home}/link/alias/a.py",
                 f"../{files.root.name}/src/a.py"):  # fmt: skip
        assert files.resolve(path) == "src/a.py"
    assert files.resolve(".") == files.resolve(str(files.root)) == ""
    assert files.read("alias") == FileState(b"src", LINK)


def test_nothing_outside_or_excluded_is_reached(files, home):
    files.write("out", FileState(os.fsencode(home), LINK))
    refusals = {
        "../x": "outside", f"{home}/outside": "outside", "out/outside": "outside", ".env": "`exclude`",
        "src/../.env": "`exclude`", ".git/config": "git itself", "src/.GIT/x": "git itself", "loop/x": "loop",
        "a\0b": "cannot be the name", "\ud800": "cannot be the name", "n" * 300: "cannot be the name",
    }  # fmt: skip
    for path, message in refusals.items():
        for attempt in (files.resolve, files.read, files.paths, lambda path: files.write(path, FileState(b""))):
            with pytest.raises(PatchbayError, match=message):
                attempt(path)
    with pytest.raises(PatchbayError, match="`exclude`"):
        files.resolve("to_secret")


def test_writing_and_listing(files):
    files.write("new/run", FileState(b"#!", EXECUTABLE))
    files.write("alias/a.py", None)
    assert (files.read("new/run"), files.read("src/a.py")) == (FileState(b"#!", EXECUTABLE), None)
    assert files.paths() == [".gitignore", "alias", "loop", "new/run", "to_secret"]
    assert files.paths("new") == files.paths("new/run") == ["new/run"]
    assert [files.peek(path) for path in files.paths()] == [files.read(path) for path in files.paths()]
    assert files.paths("ne") == [] and files.read("new") is None


def test_a_file_and_a_folder_cannot_share_a_name(files):
    for path in ("src", "src/a.py/b"):
        with pytest.raises(PatchbayError, match=f"Cannot write {path}"):
            files.write(path, FileState(b""))
    files.write("src/a.py", None)
    files.write("src", FileState(b"now a file"))
    assert files.read("src").data == b"now a file"


def test_a_huge_file_is_refused_by_name(files, monkeypatch):
    monkeypatch.setattr(limits, "FILE_BYTES", 1)
    with pytest.raises(PatchbayError, match=r"src/a\.py is larger"):
        files.read("src/a.py")


def test_a_confined_command_has_no_credentials_and_knows_its_folder(files, monkeypatch):
    monkeypatch.setenv("SOME_API_KEY", "canary")
    monkeypatch.setenv("GIT_DIR", "canary")
    variables = confined(files, ["env"]).stdout
    assert "canary" not in variables and f"\nPWD={files.visible_folder()}\n" in variables


def test_a_folder_keeps_a_files_permissions(project):
    project.write({"a": ""})
    (project.root / "a").chmod(0o600)
    Folder(project.root).write("a", FileState(b"new"))
    assert (project.root / "a").stat().st_mode == 0o100600


def test_a_folder_that_is_not_confined_reaches_outside(project, home):
    folder = Folder(project.root, confined=False)
    folder.write(f"{home}/d/a", FileState(b"a"))
    assert folder.paths(f"../{home.name}/d") == [f"{home}/d/a"]
    assert (home / "d/a").read_bytes() == b"a"
