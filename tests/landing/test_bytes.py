"""What a run did not mean to change comes back byte for byte."""

import os

import pytest

from patchbay.records import EXECUTABLE, LINK, FileState
from support.desk import Desk

TEXT = "# grün\nn = 1\nz = 0\n"
FILES = {
    "crlf": TEXT.replace("\n", "\r\n").encode(),
    "cr": TEXT.replace("\n", "\r").encode(),
    "mixed": b"a = 0\r\nn = 1\nz = 0\r\ny = 0\r",
    "bom": TEXT.encode("utf-8-sig"),
    "latin-1": TEXT.encode("latin-1"),
    "shift-jis": "# 表示\nn = 1\n".encode("shift_jis"),
    "no final newline": b"a = 0\nn = 1",
    "binary": b"\0\xff\r\nn = 1\n",
}


@pytest.mark.parametrize("kind", FILES)
def test_a_closed_file(project, kind):
    project.commit({"f": FILES[kind]})
    record = Desk(project.root).change({"f": ("n = 1", "n = 2")})
    assert project.read("f") == project.blob(record.commit, "f") == FILES[kind].replace(b"n = 1", b"n = 2")


@pytest.mark.parametrize(
    ("encoding", "comment"), [("utf-16", "😀"), ("latin-1", "grün"), ("shift_jis", "表示"), ("cp1251", "привет")]
)
def test_an_open_file_in_another_encoding(project, encoding, comment):
    project.commit({"f": f"# {comment}\nn = 1\n".encode(encoding)})
    desk = Desk(project.root)
    desk.open("f", encoding)
    desk.type("f", "\nn", f"\n# {comment}!\nn")
    record = desk.change({"f": lambda data: data.decode(encoding).replace("n = 1", "n = 2").encode(encoding)})
    assert desk.text("f") == f"# {comment}\n# {comment}!\nn = 2\n"
    assert project.blob(record.commit, "f") == desk.text("f").encode(encoding)


@pytest.mark.parametrize("kind", ["crlf", "cr", "mixed", "bom", "latin-1"])
@pytest.mark.parametrize("errors", ["replace", "transcode"])
def test_an_agent_that_rewrites_the_whole_file_changes_only_its_lines(project, kind, errors):
    def rewrite(data):
        text = data.decode("latin-1" if (kind, errors) == ("latin-1", "transcode") else "utf-8-sig", "replace")
        return "".join(f"{line}\n" for line in text.replace("n = 1", "n = 2").splitlines())

    project.commit({"f": FILES[kind]})
    assert len(Desk(project.root).change({"f": rewrite}).hunks) == 1
    assert project.read("f") == FILES[kind].replace(b"n = 1", b"n = 2")


def test_a_change_of_line_ends_alone_is_no_change(project):
    project.commit({"f": "a\r\n"})
    record = Desk(project.root).change({"f": "a\n"})
    assert record.status == "no_change" and "line ends" in record.warnings[0]


def test_a_letter_that_the_encoding_lacks_is_named_and_costs_nothing_else(project):
    project.commit({"old.txt": FILES["latin-1"], "other": "1\n"})
    desk = Desk(project.root)
    record = desk.change({"old.txt": TEXT + "é 中\n", "other": "2\n"})
    assert record.status == "proposed" and "old.txt" in record.warnings[0] and "中" in record.warnings[0]
    assert project.read("old.txt") == FILES["latin-1"] and desk.accept(record).status == "applied"
    assert (project.read("old.txt"), project.read("other")) == (FILES["latin-1"] + b"\xe9 \\u4e2d\n", b"2\n")


@pytest.mark.parametrize("is_open", [False, True])
def test_the_first_letter_beyond_ascii_lands_as_the_file_declares(project, is_open):
    project.commit({"f": "# coding: cp1251\nn = 1\n"})
    desk = Desk(project.root)
    if is_open:
        desk.open("f", "cp1251")
    record = desk.change({"f": ("n = 1", "n = 'да'")})
    assert project.blob(record.commit, "f") == "# coding: cp1251\nn = 'да'\n".encode("cp1251")
    assert not is_open or "'да'" in desk.text("f")


def test_a_buffer_that_the_editor_decoded_wrongly_is_refused_by_name(project):
    project.commit({"old.txt": FILES["latin-1"]})
    desk = Desk(project.root)
    desk.open("old.txt")
    record = desk.change({"old.txt": ("n = 1", "n = 2")})
    assert record.status == "proposed" and "old.txt" in record.error and "n = 1" in desk.text("old.txt")


def test_crlf_that_the_editor_hides_is_in_the_commit(project):
    project.commit({"f": "a\r\nb\r\n"})
    desk = Desk(project.root)
    desk.editor.may_hide_line_ends = True
    desk.editor.set(project.root / "f", "a\nb\n", edited=False)
    record = desk.change({"f": ("b", "c\nd")})
    assert (desk.text("f"), project.blob(record.commit, "f")) == ("a\nc\nd\n", b"a\r\nc\r\nd\r\n")


def test_modes_and_links(project):
    project.commit({"private": "1\n", "run.sh": "true\n"})
    (project.root / "private").chmod(0o600)
    desk = Desk(project.root)
    desk.open("run.sh")
    files = {"private": "2\n", "run.sh": FileState(b"false\n", EXECUTABLE), "link": FileState(b"run.sh", LINK)}
    record = desk.change(files)
    assert (project.root / "private").stat().st_mode & 0o777 == 0o600
    assert os.access(project.root / "run.sh", os.X_OK) and desk.text("run.sh") == "false\n"
    assert os.readlink(project.root / "link") == "run.sh"
    assert project.git("ls-tree", "--format=%(objectmode)", record.commit).split() == ["120000", "100644", "100755"]
    assert desk.undo(record).status == "undone"
    assert not os.path.lexists(project.root / "link") and not os.access(project.root / "run.sh", os.X_OK)


@pytest.mark.parametrize("name", ["-rf", "a b/c\nd", ":(glob)*", "é😀", os.fsdecode(b"\xff"), 'q"\\', "n" * 255])
def test_any_legal_name_lands_and_finishes(project, name):
    project.commit({name: "1\n", "other": "1\n"})
    desk = Desk(project.root)
    assert desk.change({name: "2\n"}).files_changed == [name]
    assert desk.finish().error is None
    assert project.read(name) == project.blob("HEAD", name) == b"2\n"
    assert project.git("status", "--porcelain") == ""


def test_a_file_and_a_folder_can_trade_places(project):
    project.commit({"a": "file\n", "b/x": "inner\n"})
    desk = Desk(project.root)
    record = desk.change({"a": None, "a/y": "new\n", "b/x": None, "b": "flat\n"})
    assert (project.read("a/y"), project.read("b")) == (b"new\n", b"flat\n")
    assert project.git("ls-tree", "-r", "--name-only", record.commit).split() == ["a/y", "b"]
    assert desk.finish().error is None and project.git("status", "--porcelain") == ""
    assert desk.undo(record).status == "undone"
    assert (project.read("a"), project.read("b/x")) == (b"file\n", b"inner\n")


def test_nothing_lands_through_a_link_that_appeared_since(project, tmp_path):
    project.commit({"f": "1\n"})
    desk = Desk(project.root, review="preview")
    record = desk.change({"out/new": "x\n"})
    (project.root / "out").symlink_to(tmp_path)
    assert "out is not a folder" in desk.accept(record).error and not list(tmp_path.iterdir())
