"""Accept, conflict, undo and redo while the user's text moves on."""

import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from patchbay.errors import UsageError
from patchbay.landing.editor import Receipt
from patchbay.lsp.showing.pages import Shelf, hunk_in_diff, write_page
from patchbay.runs.deciding import journal, review
from patchbay.runs.lookup import default_run
from patchbay.text.lines import split_lines, to_lf
from support.desk import Desk
from support.project import LINES

TWO = {"a.py": LINES.replace("= 2\n", "= 200\n").replace("= 12\n", "= 1200\n")}


@pytest.fixture
def desk(project):
    project.commit({"a.py": LINES})
    return Desk(project.root, review="preview")


def states(record):
    return record.status, [hunk.state for hunk in record.hunks]


def test_each_landing_is_one_commit_with_only_its_lines(project, desk):
    record = desk.change(TWO, "raise both")
    desk.type("a.py", "line_11 = 11", "line_11 = 0")
    assert states(desk.accept(record, 2)) == ("proposed", ["pending", "applied"])
    record = desk.accept(record)
    assert desk.text("a.py") == TWO["a.py"].replace("line_11 = 11", "line_11 = 0")
    assert [project.changed_lines(commit)[1] for commit in record.commits] == ["+line_12 = 1200", "+line_2 = 200"]
    log = project.git("log", "--format=%s|%(trailers:key=Patchbay-Run,valueonly,separator=)", "patchbay/main")
    assert log.split("\n") == [*[f"Raise both|{record.id}"] * 2, "Checkpoint: your own edits|", "Start|"]


def test_a_conflict_lands_nothing_until_the_line_is_free_again(desk):
    record = desk.change(TWO | {"new.py": "x\n"})
    desk.type("a.py", "= 12", "= 7")
    assert states(desk.accept(record)) == ("conflict", ["pending", "conflict", "pending"])
    assert desk.text("a.py") == LINES.replace("= 12", "= 7") and not (desk.root / "new.py").exists()
    desk.type("a.py", "line_12 = 7", "line_12 = 12")
    assert states(desk.accept(record)) == ("applied", ["applied"] * 3)


def test_a_file_that_changed_on_disk_is_merged(project, desk):
    record = desk.change(TWO)
    project.write({"a.py": "# top\n" + LINES})
    assert desk.accept(record).status == "applied" and project.read("a.py").decode() == "# top\n" + TWO["a.py"]


@pytest.mark.parametrize(("proposed", "users"), [({"a.py": None}, "a.py"), ({"b.py": "theirs\n"}, "b.py")])
def test_a_file_that_the_user_wrote_is_neither_deleted_nor_replaced(project, desk, proposed, users):
    record = desk.change(proposed)
    project.write({users: "mine\n"})
    assert (desk.accept(record).status, project.read(users)) == ("conflict", b"mine\n")


def test_a_rename_takes_later_edits_along_and_back(project, desk):
    record = desk.change({"a.py": None, "pkg/b.py": TWO["a.py"]})
    assert [hunk.kind for hunk in record.hunks] == ["rename", "text", "text"]
    project.write({"a.py": LINES + "mine\n"})
    desk.accept(record)
    assert project.read("pkg/b.py").decode() == TWO["a.py"] + "mine\n" and not (project.root / "a.py").exists()
    desk.undo(record)
    assert project.read("a.py").decode() == LINES + "mine\n" and not (project.root / "pkg").exists()


@pytest.mark.parametrize("seed", range(8))
def test_the_edits_of_a_renamed_file_are_decided_one_by_one_and_rest_on_the_rename(project, desk, seed):
    chance, record = random.Random(seed), desk.change({"a.py": None, "b.py": TWO["a.py"]})
    for _ in range(10):
        hunk = chance.choice(record.hunks)
        ways = {"pending": [desk.accept, desk.accept, desk.reject], "applied": [desk.undo]}
        undone = [lambda record, _: desk.redo(record)] * (hunk.id in record.undone)
        reopen = [lambda record, *hunks: review.reopen(desk.host, record.id, hunks)]
        record = chance.choice(ways.get(hunk.state, undone or reopen))(record, hunk.id)
        assert record.error is None or "Redo run" in record.error
        rename, *edits = record.hunks
        text = LINES
        for landed in (hunk for hunk in edits if hunk.state == "applied"):
            text = text.replace(landed.old_text, landed.new_text)
        name = "b.py" if rename.state == "applied" else "a.py"
        assert {file.name: file.read_text() for file in project.root.glob("*.py")} == {name: text}
        assert rename.state != "rejected" or {hunk.state for hunk in edits} == {"rejected"}
    desk.finish()
    assert project.git("status", "-s") == ""


def test_a_lost_rename_lands_again_with_its_edits(project, desk):
    record = desk.accept(desk.change({"a.py": None, "b.py": TWO["a.py"]}))
    (project.root / "b.py").unlink()
    project.git("restore", "a.py")
    assert desk.accept(record).status == "applied" and project.read("b.py").decode() == TWO["a.py"]


def test_a_renamed_file_is_amended_after_its_rename_has_landed(project, desk):
    record = desk.accept(desk.change({"a.py": None, "b.py": TWO["a.py"]}), 1)
    record = review.amend(desk.host, record.id, "b.py", wanted := TWO["a.py"].replace("1200", "7"))
    assert states(record) == ("proposed", ["applied", "pending", "pending"])
    assert desk.accept(record).status == "applied" and project.read("b.py").decode() == wanted


def test_after_a_switch_of_branch_accept_needs_force(project, desk):
    record = desk.change(TWO)
    project.git("switch", "-qc", "topic/x")
    refused = desk.accept(record)
    assert refused.status == "proposed" and "anyway" in refused.error and project.read("a.py").decode() == LINES
    record = desk.accept(record, force=True)
    assert (record.error, record.ref) == (None, "patchbay/topic%2Fx")
    assert project.git("rev-parse", record.ref) == record.commit


def test_runs_that_land_at_once_from_two_editors_all_arrive(project, desk):
    desks = [Desk(project.root), Desk(project.root)]
    with ThreadPoolExecutor(6) as pool:
        done = list(pool.map(lambda n: desks[n % 2].change({"a.py": (f"line_{n} =", f"done_{n} =")}), range(1, 7)))
    assert [record.status for record in done] == ["applied"] * 6
    assert project.read("a.py").count(b"done_") == 6 and project.blob("patchbay/main", "a.py") == project.read("a.py")


def test_undo_covers_every_landing_and_keeps_typing_between_them(desk):
    record = desk.change(TWO)
    desk.open("a.py")
    desk.accept(record, 1)
    desk.type("a.py", "line_3 = 3", "mine")
    desk.accept(record, 2)
    for _ in range(2):
        assert desk.undo(record).status == "undone" and desk.text("a.py") == LINES.replace("line_3 = 3", "mine")
        assert desk.redo(record).status == "applied" and desk.text("a.py") == TWO["a.py"].replace("line_3 = 3", "mine")


def test_undo_refuses_when_typing_is_in_the_way(desk):
    record = desk.accept(desk.change(TWO))
    desk.type("a.py", "= 1200", "= 1201")
    refused = desk.undo(record)
    assert refused.status == "applied" and "a.py" in refused.error and "= 200\n" in desk.text("a.py")


def test_a_terminal_cannot_undo_what_an_editor_has_not_saved(project, desk):
    desk.open("a.py")
    record = desk.accept(desk.change(TWO))
    refused = Desk(project.root).undo(record)
    assert refused.status == "applied" and "Another editor" in refused.error
    desk.save_all()
    assert Desk(project.root).undo(record).status == "undone"


def test_a_command_that_does_not_fit_says_so_and_changes_no_record(desk):
    record = desk.change(TWO)
    with pytest.raises(UsageError, match="1, 2"):
        desk.accept(record, 9)
    assert review.reject(desk.host, record.id).status == "rejected"
    for refused in (desk.accept(record), desk.undo(record), desk.redo(record)):
        assert "rejected" in refused.error
    assert desk.get(record).error is None


def test_hunks_among_repeated_lines_add_up_in_any_order(project, desk):
    project.write({"a.py": "a\nb\nb\na\na\n"})
    record = desk.change({"a.py": (wanted := "x\nb\nx\na\nx\na\na\nx\nx\n")})
    for hunk in (1, 4, 2, 3):
        desk.accept(record, hunk)
    assert project.read("a.py").decode() == wanted


def test_a_conflict_stays_open_until_its_hunk_is_decided(desk):
    record = desk.change(TWO)
    desk.type("a.py", "= 12", "= 7")
    desk.accept(record)
    assert states(review.reject(desk.host, record.id, [1])) == ("conflict", ["rejected", "conflict"])
    assert states(review.reject(desk.host, record.id)) == ("rejected", ["rejected", "rejected"])


def test_pending_hunks_can_still_land_after_an_undo(desk):
    record = desk.undo(desk.accept(desk.change(TWO), 1))
    assert states(desk.accept(record)) == ("applied", ["rejected", "applied"])


def test_a_declined_edit_is_not_credited_with_another_runs_lines(desk, monkeypatch):
    desk.open("a.py")
    declined, other = desk.change(TWO), desk.change(TWO)
    with monkeypatch.context() as patched:
        patched.setattr(desk.editor, "edit", lambda *_: [Receipt(refusal="busy")])
        assert "busy" in desk.accept(declined).error
    desk.accept(other)
    desk.finish()
    assert (desk.get(declined).status, desk.get(declined).commits) == ("proposed", [])


def test_undo_in_mid_review_strands_neither_the_open_hunks_nor_the_undone(desk):
    record = desk.undo(desk.accept(desk.change(TWO), 1))
    assert states(record) == ("proposed", ["rejected", "pending"])
    desk.accept(record)
    assert states(desk.redo(record)) == ("applied", ["applied", "applied"])
    assert desk.undo(record).status == "undone" and (desk.root / "a.py").read_text() == LINES


def test_two_insertions_at_one_place_can_both_be_kept(project, desk):
    record = desk.change({"a.py": "- the agent's news\n" + TWO["a.py"]})
    desk.type("a.py", "line_1 =", "- my news\nline_1 =")
    remedy = desk.accept(record).problems[0].remedies[0]
    assert (remedy.title, remedy.argument) == ("Keep Both", {"id": record.id, "hunks": [1, 2, 3], "keep_both": True})
    assert desk.accept(record, keep_both=True).status == "applied"
    assert desk.text("a.py") == "- my news\n- the agent's news\n" + TWO["a.py"]
    assert desk.undo(record).status == "undone" and desk.text("a.py") == "- my news\n" + LINES


def test_keep_both_is_no_way_over_a_line_that_both_changed(desk):
    record = desk.change(TWO)
    desk.type("a.py", "= 12", "= 7")
    assert "Keep Both" not in [remedy.title for remedy in desk.accept(record, keep_both=True).problems[0].remedies]
    assert desk.text("a.py") == LINES.replace("= 12", "= 7")


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_each_block_of_the_drawn_diff_is_the_hunk_that_its_action_accepts(project, desk, end):
    project.write({"a.py": LINES.replace("\n", end)})
    near = (
        LINES.replace("= 2\n", "= 200\n")
        .replace("line_4 = 4\n", "")
        .replace("= 5\n", "= 5\n@@ new\n")
        .replace("= 7", "= 70")
    )
    record = desk.change({"a.py": near.replace("\n", end), "new.py": "n = 1\n"})
    page = split_lines(write_page(Shelf(desk.host.store, dict, desk.service.drawn), record).read_bytes().decode())
    drawn = {hunk.id: "" for hunk in record.hunks}
    for number, line in enumerate(page):
        if line.startswith(("+", "-")) and not line.startswith(("+++", "---")):
            drawn[hunk_in_diff(record, page, number).id] += line[1:]
    assert len(drawn) == sum(line.startswith("@@") for line in page) == 5
    assert list(map(to_lf, drawn.values())) == [to_lf(hunk.old_text + hunk.new_text) for hunk in record.hunks]


def test_a_declined_edit_is_looked_for_only_when_its_file_changes(desk, monkeypatch):
    desk.open("a.py")
    declined, looks, look = desk.change(TWO), [], journal.find_landed_hunks
    with monkeypatch.context() as patched:
        patched.setattr(desk.editor, "edit", lambda *_: [Receipt(refusal="busy")])
        desk.accept(declined)
    monkeypatch.setattr(journal, "find_landed_hunks", lambda *given: looks.append(1) or look(*given))
    for number in range(3):
        desk.accept(desk.change({"b.py": f"b = {number}\n"}))
    assert len(looks) == 1


def test_a_command_without_an_id_takes_the_run_of_its_file(project, desk):
    first, second = desk.change(TWO), desk.change({"b.py": "b = 1\n"})
    for name, expected in (("a.py", first), ("b.py", second), ("other.py", second)):
        assert default_run(desk.host, "accept", [project.root], file=project.root / name).id == expected.id
    review.reject(desk.host, second.id)
    with pytest.raises(UsageError, match="rejected"):
        default_run(desk.host, "refine", [project.root])


def test_a_conflict_is_known_at_once_and_the_proposals_lines_can_win(project):
    project.commit({"a.py": LINES})
    desk = Desk(project.root, review="preview")
    record = desk.change({"a.py": (proposed := LINES.replace("= 2\n", "= 22\n").replace("= 9\n", "= 99\n"))})
    desk.type("a.py", "line_9 = 9", "line_9 = 'mine'")
    desk.type("a.py", "line_15 = 15", "line_15 = 'mine'")
    typed = desk.text("a.py")
    assert desk.service.hunks_in_conflict(record, "a.py") == [2]
    assert desk.accept(record, overwrite=True).status == "applied"
    assert desk.text("a.py") == proposed.replace("line_15 = 15", "line_15 = 'mine'")
    assert desk.undo(record).status == "undone" and desk.text("a.py") == typed
