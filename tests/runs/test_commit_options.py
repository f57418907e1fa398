"""Amending, fixing up, `current` mode, undoing a part, landing again, and what the session's ref keeps."""

import pytest

from patchbay.errors import UsageError
from patchbay.runs.deciding.commit_message import run_of_commit
from patchbay.runs.deciding.session import file_saved, unfinished
from support.desk import Desk
from support.project import LINES

FIVE, NINE = {"a.py": ("= 5\n", "= 50\n")}, {"a.py": ("= 9\n", "= 90\n")}
BOTH = {"a.py": LINES.replace("= 5\n", "= 50\n").replace("= 9\n", "= 90\n")}


@pytest.fixture
def desk(project):
    project.commit({"a.py": LINES, "b.py": "b = 1\n"})
    return Desk(project.root)


def subjects(project):
    return project.git("log", "--format=%s").split("\n")


def added(project, commit="HEAD"):
    return [line[1:] for line in project.changed_lines(commit) if line[0] == "+"]


def is_clean(project):
    return project.git("status", "--porcelain") == ""


@pytest.mark.parametrize("hooks", [True, False])
def test_amend_adds_the_runs_to_the_last_commit_and_nothing_else(project, desk, hooks):
    desk.settings["git"] = {"hooks": hooks}
    runs = [desk.change(FIVE, "Five")]
    desk.finish()
    runs += [desk.change(NINE), desk.change({"c.py": "c = 1\n"})]
    project.write({"b.py": "staged = 1\n"})
    project.git("add", "b.py")
    (commit,) = desk.finish(amend=True).commits
    assert (subjects(project), added(project)) == (["Five", "Start"], ["line_5 = 50", "line_9 = 90", "c = 1"])
    assert {desk.get(run).branch_commit for run in runs} == {commit, project.git("rev-parse", "HEAD")}
    assert project.git("status", "--porcelain") == "M  b.py"


def test_amend_refuses_a_commit_that_has_been_pushed(project, desk, tmp_path):
    project.git("init", "-q", "--bare", tmp_path / "remote")
    project.git("remote", "add", "origin", tmp_path / "remote")
    project.git("push", "-q", "origin", "main:other")
    desk.change(FIVE)
    head = project.git("rev-parse", "HEAD")
    assert "origin/other" in desk.finish(amend=True).error and project.git("rev-parse", "HEAD") == head
    assert len(desk.finish().commits) == 1


def test_a_rebase_folds_a_fixup_into_its_commit(project, desk):
    desk.change(FIVE, "Five")
    (five,) = desk.finish().commits
    project.commit({"b.py": "b = 2\n"}, "Mine")
    desk.change(NINE)
    for wrong in ({"fixup": "nothing"}, {"fixup": "patchbay/main"}, {"fixup": five, "amend": True}):
        with pytest.raises(UsageError, match="fixup"):
            desk.finish(**wrong)
    assert desk.finish(fixup=five[:7]).error is None and subjects(project)[0] == "fixup! Five"
    project.git("-c", "sequence.editor=true", "rebase", "-qi", "--autosquash", f"{five}^")
    assert (subjects(project), added(project, "HEAD^")) == (["Mine", "Five", "Start"], ["line_5 = 50", "line_9 = 90"])


def test_options_take_a_commit_for_a_run_and_every_commit_of_a_run_names_it(project, desk):
    desk.settings["git"] = {"trailers": []}
    five, nine = desk.change(FIVE), desk.change(NINE)
    (commit,) = desk.finish(messages={five.commit[:8]: "Fifty"}, leave_out=[nine.commit]).commits
    assert (subjects(project), added(project)) == (["Fifty", "Start"], ["line_5 = 50"])
    desk.undo(five)
    assert run_of_commit(desk.host.store, [project.root], commit) == five.id


@pytest.mark.parametrize(("last", "lines"), [("accept", ["line_5 = 50", "line_9 = 90"]), ("reject", ["line_5 = 50"])])
@pytest.mark.parametrize("is_open", [False, True])
def test_in_current_mode_a_run_is_one_commit_once_it_is_decided_and_saved(project, desk, last, lines, is_open):
    desk.settings["git"] = {"mode": "current"}
    if is_open:
        desk.open("a.py")
    run = desk.change(BOTH, review="preview")
    desk.accept(run, 1)
    desk.save_all()
    assert desk.change({"b.py": "b = 2\n"}, "Other").branch_commit and desk.get(run).error is None
    getattr(desk, last)(run, 2)
    desk.save_all()
    assert (subjects(project), added(project), is_clean(project)) == (["Change it", "Other", "Start"], lines, True)
    assert desk.get(run).branch_commit == project.git("rev-parse", "HEAD")


def test_a_hunk_that_was_undone_is_not_committed_and_can_be_redone(project, desk):
    run = desk.change(BOTH | {"new.py": "n = 1\n"}, "Both")
    desk.undo(run, 1)
    assert desk.undo(run, 3).status == "applied" and not (project.root / "new.py").exists()
    desk.finish()
    assert (subjects(project), added(project), is_clean(project)) == (["Both", "Start"], ["line_9 = 90"], True)
    desk.undo(run, 2)
    for _ in range(3):
        assert desk.redo(run).error is None
    desk.finish()
    assert (added(project), is_clean(project)) == (["line_5 = 50", "n = 1"], True)
    desk.undo(run, 2)
    desk.finish()
    assert (subjects(project)[0], added(project)) == ("Take back part of: Both", ["line_9 = 9"])


def by_closing_without_saving(project, desk):
    desk.editor.open.clear()
    file_saved(desk.host, project.root, "a.py")


def by_a_restore(project, desk):
    desk.save_all()
    desk.editor.open.clear()
    project.git("restore", "a.py")


@pytest.mark.parametrize("lose", [by_closing_without_saving, by_a_restore])
@pytest.mark.parametrize("is_finished_between", [False, True])
def test_a_landing_that_was_lost_can_be_accepted_again(project, desk, lose, is_finished_between):
    desk.open("a.py")
    run = desk.change({"a.py": ("= 5\n", "= 5\ncharge()\n"), "b.py": "b = 2\n"})
    lose(project, desk)
    if is_finished_between:
        desk.finish()
    assert desk.accept(run).error is None and project.read("a.py").count(b"charge()") == 1
    assert "no hunk is left" in desk.accept(run).error
    assert (desk.finish().error, is_clean(project)) == (None, True)
    assert desk.undo(run).status == "undone"
    assert (project.read("a.py").decode(), project.read("b.py")) == (LINES, b"b = 1\n")


def test_a_line_that_has_only_moved_does_not_land_twice(project, desk):
    run = desk.change({"a.py": ("line_5", "import b\nline_5")})
    project.write({"a.py": f"import b\n{LINES}"})
    assert "no hunk is left" in desk.accept(run).error and project.read("a.py").count(b"import b") == 1


def test_a_run_waits_for_what_an_editor_that_has_gone_never_saved(project, desk, monkeypatch):
    desk.open("a.py")
    run = desk.change(FIVE | {"b.py": "b = 2\n"})
    later = Desk(project.root)
    monkeypatch.setattr(later.host.store.locks, "is_alive", lambda owner: owner == later.host.store.locks.name)
    waiting = later.finish()
    assert (waiting.commits, len(unfinished(later.host, project.root))) == ([], 1)
    assert waiting.problems[0].remedies[0].argument == {"id": run.id}
    assert later.accept(run).error is None
    assert (len(later.finish().commits), added(project)) == (1, ["line_5 = 50", "b = 2"])


@pytest.mark.parametrize("half", [["add", "c.py"], ["add", "-u"]])
def test_the_rest_of_a_rename_is_committed(project, desk, half):
    desk.change({"a.py": None, "c.py": LINES.replace("= 5\n", "= 50\n")})
    project.git(*half)
    project.git("commit", "-qm", "Half of it")
    assert (desk.finish().error, is_clean(project)) == (None, True)


@pytest.mark.parametrize("back", [["restore", "."], ["stash", "-q"]])
def test_a_rename_whose_old_file_is_back_is_not_committed(project, desk, back):
    desk.change({"a.py": None, "c.py": LINES.replace("= 5\n", "= 50\n")})
    project.git(*back)
    assert [run.outcome for run in desk.finish().runs] == ["discarded"]


@pytest.mark.parametrize("then", [[], ["commit", "-q", "--allow-empty", "-m", "Mine"], ["switch", "-qc", "other"]])
def test_unsaved_text_leaves_the_ref_and_its_reflog_while_a_waiting_run_stays(project, desk, then):
    desk.type("a.py", "line_1 = 1", "line_1 = 'canary'")
    desk.change(FIVE)
    if then:
        project.git(*then)
    desk.type("b.py", "b = 1", "b = 'mine'")
    waiting = desk.change({"b.py": "b = 2\n"})
    assert "canary" in project.git("log", "-p", "--all", "--reflog")
    desk.type("a.py", "'canary'", "1")
    desk.save_all()
    assert len(desk.finish().commits) == 1 and "canary" not in project.git("log", "-p", "--all", "--reflog")
    kept = desk.get(waiting)
    assert (project.git("rev-parse", kept.ref), added(project, kept.commit)) == (kept.commit, ["b = 2"])
    assert len(desk.finish(include_mine=True).commits) == 2 and is_clean(project)
