"""The tools see an open file as the editor shows it, and write it in the editor's encoding."""

import json
from pathlib import Path

import pytest

from patchbay.lsp.showing.pages import Shelf, write_page
from patchbay.runs.request import Comment, Request
from patchbay.service.service import Service
from patchbay.tools.coding_tools import CodingTools
from support.desk import Desk, backend_that

# Read as Western text, "、" and "Ѓ" hold a byte that cp1252 lacks.
WORDS = [("shift_jis", "表示", "変更、完了"), ("shift_jis", "表示、完了", "変更"), ("cp1251", "привет", "Ѓ пока")]


def scripted_desk(project, tmp_path, *calls):
    turns = [{"tool": tool, "arguments": arguments} for tool, arguments in (*calls, ("submit", {"summary": "Do it"}))]
    (tmp_path / "script.json").write_text(json.dumps(turns))
    return Desk(project.root, backend=f"scripted:{tmp_path / 'script.json'}")


def edit(old, new):
    return "edit_file", {"file_path": "f.txt", "old_text": old, "new_text": new}


@pytest.mark.parametrize(("encoding", "old", "new"), WORDS)
@pytest.mark.parametrize("typed", ["", "typed\n"], ids=["saved", "unsaved"])
@pytest.mark.parametrize("way", ["edit", "write", "through ASCII"])
def test_a_change_to_an_open_file_lands_in_its_encoding(project, tmp_path, encoding, old, new, typed, way):
    project.commit({"f.txt": f"{old}\nend\n".encode(encoding)})
    wanted = f"{new}\n{typed}end\n"
    calls = {
        "edit": [edit(old, new)],
        "write": [("write_file", {"file_path": "f.txt", "contents": wanted})],
        "through ASCII": [edit(old, "plain"), edit("plain", new)],
    }
    desk = scripted_desk(project, tmp_path, *calls[way])
    desk.open("f.txt", encoding)
    if typed:
        desk.type("f.txt", "end", f"{typed}end")
    record = desk.run(path="f.txt")
    assert (record.status, record.error, desk.text("f.txt")) == ("applied", None, wanted)
    assert project.blob(record.commit, "f.txt") == wanted.encode(encoding)
    assert desk.undo(record).status == "undone" and desk.text("f.txt") == f"{old}\n{typed}end\n"


@pytest.mark.parametrize(("encoding", "old", "new"), WORDS)
def test_one_hunk_of_an_open_file_lands_alone(project, tmp_path, encoding, old, new):
    project.commit({"f.txt": f"{old}\nkept {old[0]}\nend\n".encode(encoding)})
    desk = scripted_desk(project, tmp_path, edit(old, new), edit("end", "finish"))
    desk.settings["review"] = "preview"
    desk.open("f.txt", encoding)
    assert desk.accept(desk.run(), 1).error is None
    assert desk.text("f.txt") == f"{new}\nkept {old[0]}\nend\n"


@pytest.mark.parametrize("in_a_folder", [False, True])
def test_reading_and_searching_show_the_letters_of_the_buffer(project, in_a_folder):
    project.commit({"saved.txt": "表示\n".encode("shift_jis"), "unsaved.txt": "表示\n".encode("euc_jp")})
    desk, seen = Desk(project.root), []
    desk.open("saved.txt", "shift_jis")
    desk.open("unsaved.txt", "euc_jp")
    desk.type("unsaved.txt", "\n", "する\n")

    def look(copy):
        if in_a_folder:
            copy.folder()
        tools = CodingTools(workspace=copy)
        seen.extend([tools.read_file("saved.txt"), tools.read_file("unsaved.txt"), tools.grep("表示")])

    desk.run("Look", backend=backend_that(look))
    assert seen == ["1 | 表示\n", "1 | 表示する\n", "saved.txt:1:表示\nunsaved.txt:1:表示する"]


def test_the_prompt_and_the_review_show_the_letters_that_the_editor_shows(project, tmp_path):
    project.commit({"f.txt": "# AI: 変えて\n表示\n".encode("shift_jis")})
    desk = scripted_desk(project, tmp_path, edit("表示", "変更"))
    desk.open("f.txt", "shift_jis")
    record = desk.run(path="f.txt", review="preview", comments=(Comment("f.txt", 0, "変えて"),))
    assert "\n表示\n" in Path(record.log).read_text()
    assert [(hunk.old_text, hunk.new_text) for hunk in record.hunks] == [("# AI: 変えて\n表示\n", "変更\n")]
    assert Service(desk.host).sides(record, "f.txt").after == "変更\n"
    assert "+変更\n" in write_page(Shelf(desk.host.store, dict, desk.service.drawn), record).read_text()


@pytest.mark.parametrize(("encoding", "old", "new"), [("shift_jis", "表示する", "変更"), ("cp1251", "привет", "пока")])
def test_a_closed_file_is_edited_in_the_encoding_of_its_language(project, tmp_path, encoding, old, new):
    project.commit({"f.txt": f"{old}\n".encode(encoding)})
    desk = scripted_desk(project, tmp_path, edit(old, f"{old} {new}"))
    service = Service(desk.host)
    assert service.start(Request(project.root, "Go", review="apply")).result().status == "applied"
    assert project.read("f.txt") == f"{old} {new}\n".encode(encoding)
