"""A proposal that is tried lies in the user's files, and nothing else takes it for the user's."""

import pytest

from patchbay.landing.editor import Receipt
from patchbay.runs.deciding import trying
from support.partner import Talker
from support.project import LINES

TWO, NINE, MINE = ("line_2 = 2", "line_2 = 88"), ("line_9 = 9", "line_9 = 99"), ("line_15 = 15", "line_15 = 'mine'")
BOTH = LINES.replace(*TWO).replace(*NINE)


@pytest.fixture
def desk(project, partner):
    project.commit({"a.py": LINES, "gone.py": "gone = 1\n"})
    desk = Talker(project.root, sandbox="none")
    yield desk
    desk.service.close()


def tried(desk, files=None, follow=False):
    record = desk.service.try_out(desk.change(files or {"a.py": BOTH}), follow)
    assert (record.error, record.tried, record.status) == (None, True, "proposed")
    return record


def on_disk(project):
    return project.read("a.py").decode()


def edit_on_disk(project, old, new):
    assert old in on_disk(project)
    project.write({"a.py": on_disk(project).replace(old, new)})


@pytest.mark.parametrize("way_out", ["lift", "reject"])
def test_new_deleted_and_renamed_files_come_and_go(desk, project, way_out):
    record = tried(desk, {"a.py": None, "lib/b.py": LINES, "gone.py": None, "new.py": "new = 1\n"})
    assert sorted(path.name for path in project.root.rglob("*.py")) == ["b.py", "new.py"]
    assert [entry["tried"] for entry in desk.another_client().service.inbox(project.root)] == [True]
    assert not getattr(desk.service, way_out)(record).tried and not project.git("status", "-s")


@pytest.mark.parametrize("in_a_folder", [False, True])
def test_other_runs_do_not_see_it(desk, project, partner, in_a_folder):
    tried(desk, {"a.py": BOTH, "gone.py": None, "new.py": "new = 1\n"})
    desk.type("a.py", *MINE)
    seen = []

    def look(_, files):
        files.folder() if in_a_folder else None
        seen.extend([files.paths(), files.read("a.py").data.decode()])
        return "Seen."

    partner.acts = [look]
    desk.say(conversation=None)
    assert seen == [["a.py", "gone.py"], LINES.replace(*MINE)]


def test_a_run_under_way_does_not_see_it_either(desk, partner):
    first = desk.change({"a.py": BOTH})
    partner.acts = [lambda _, files: desk.service.try_out(first) and files.read("a.py").data.decode()]
    assert desk.say(kind="ask", conversation=None).output.strip() == LINES.strip()


def test_a_verdict_holds_while_another_run_is_tried_and_not_once_the_tried_lines_are_edited(desk, project):
    desk.settings["verify"] = {"command": "true"}
    other, record = desk.change({"b.py": "b = 1\n"}), tried(desk)

    def are_stale():
        return [desk.service.find("show", run.id, [project.root]).verification.stale for run in (other, record)]

    assert are_stale() == [False, False]
    edit_on_disk(project, "line_2 = 88", "line_2 = 87")
    assert are_stale() == [True, True]


def test_finishing_commits_a_neighbouring_run_without_it_and_then_it_alone(desk, project):
    record = tried(desk)
    desk.accept(desk.change({"a.py": ("line_3 = 3", "line_3 = 33")}))
    assert [project.changed_lines(commit) for commit in desk.finish().commits] == [["-line_3 = 3", "+line_3 = 33"]]
    assert desk.get(record).tried and not desk.accept(record).tried
    assert len(desk.finish().commits) == 1 and not project.git("status", "-s")
    assert on_disk(project) == BOTH.replace("line_3 = 3", "line_3 = 33")


def test_hunks_are_decided_one_by_one(desk, project):
    record = tried(desk, {"a.py": BOTH.replace(*MINE)})
    assert desk.accept(record, 1).tried and desk.reject(record, 2).tried
    assert on_disk(project) == LINES.replace(*TWO).replace(*MINE)
    assert desk.service.lift(record).status == "proposed" and on_disk(project) == LINES.replace(*TWO)
    assert project.changed_lines(desk.finish().commits[0]) == ["-line_2 = 2", "+line_2 = 88"]


def test_typed_text_stops_lifting_and_is_kept_by_accepting(desk, project):
    record = tried(desk)
    edit_on_disk(project, "line_2 = 88", "line_2 = 87")
    typed = on_disk(project)
    for refused in (desk.service.lift(record), desk.reject(record)):
        assert (refused.failure.code, refused.status, on_disk(project)) == ("typed_in_tried", "proposed", typed)
    assert desk.accept(record).status == "applied" and on_disk(project) == typed
    assert desk.finish().error is None and project.blob("HEAD", "a.py").decode() == typed


def test_force_lifts_the_rest(desk, project):
    record = tried(desk)
    edit_on_disk(project, "line_2 = 88", "line_2 = 87")
    assert not desk.service.lift(record, force=True).tried
    assert on_disk(project) == LINES.replace("line_2 = 2", "line_2 = 87")


def test_a_line_that_the_user_had_already_is_not_lifted(desk, project):
    record = desk.change({"a.py": BOTH})
    edit_on_disk(project, *TWO)
    desk.service.lift(desk.service.try_out(record))
    assert on_disk(project) == LINES.replace(*TWO)


def test_lines_that_were_restored_land_after_all(desk, project):
    record = tried(desk)
    project.git("restore", "a.py")
    assert desk.accept(record).status == "applied" and on_disk(project) == BOTH


def test_what_is_committed_by_hand_counts_as_accepted(desk, project, partner):
    record = tried(desk, {"a.py": BOTH, "new.py": "new = 1\n"})
    project.git("commit", "-am", "Mine")
    partner.acts = [lambda _, files: f"{files.paths()} {'88' in files.read('a.py').data.decode()}"]
    assert desk.say(kind="ask", conversation=None).output == "['a.py', 'gone.py'] True"
    record = desk.service.find("show", record.id, [project.root])
    assert ([hunk.state for hunk in record.hunks], record.tried) == (["applied", "applied", "pending"], True)
    project.commit({})
    record = desk.service.find("show", record.id, [project.root])
    assert (record.status, record.tried, desk.service.inbox(project.root)) == ("applied", False, [])


@pytest.mark.parametrize("follow", [False, True])
def test_a_later_turn_is_laid_over_only_if_followed(desk, project, partner, follow):
    partner.acts = [{"a.py": TWO}, {"a.py": ("= 88", "= 77")}]
    first = desk.service.try_out(desk.say(), follow)
    second = desk.say()
    assert (second.tried, desk.get(first).tried, "= 77" in on_disk(project)) == (follow, not follow, follow)
    assert desk.accept(second).status == "applied" and not desk.get(first).tried
    assert project.changed_lines(desk.finish().commits[0]) == ["-line_2 = 2", "+line_2 = 77"]


def test_an_amendment_is_tried_too(desk, project):
    desk.service.amend(record := tried(desk), "a.py", LINES.replace(*MINE))
    assert on_disk(project) == LINES.replace(*MINE)
    assert not desk.service.lift(record).error and on_disk(project) == LINES


def test_it_says_what_to_save_and_what_to_install(desk):
    desk.open("a.py")
    record = tried(desk, {"a.py": BOTH, "requirements.txt": "flask\n"})
    assert [problem.code for problem in record.problems] == ["install_needed", "unsaved"] and desk.text("a.py") == BOTH
    assert [problem.code for problem in desk.get(record).problems] == ["install_needed"]


def test_an_editor_that_declines_leaves_nothing_tried(desk, monkeypatch):
    desk.open("a.py")
    monkeypatch.setattr(desk.editor, "edit", lambda _, edits: [Receipt(refusal="no")] * len(edits))
    record = desk.service.try_out(desk.change({"a.py": BOTH}))
    assert "declined" in record.error and not record.tried and not trying.trials_of(desk.host, record)


@pytest.mark.parametrize("dies_in", ["deliver", "drop_trial"])
def test_a_crash_while_one_turn_replaces_another_leaves_both_liftable(desk, project, partner, monkeypatch, dies_in):
    partner.acts = [{"a.py": TWO}, {"a.py": ("= 88", "= 77")}]
    desk.service.try_out(desk.say())
    second = desk.say()
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(trying, dies_in, lambda *_: 1 / 0)
        desk.service.try_out(second)
    assert not desk.service.lift(second).error and on_disk(project) == LINES


def test_a_conflict_with_tried_lines_names_their_run(desk):
    record, other = tried(desk), desk.change({"a.py": ("line_2 = 2", "line_2 = 0")})
    assert record.id in desk.service.try_out(other).error and record.id in desk.accept(other).error


def test_another_commit_does_not_accept_a_hunk_that_takes_the_users_edit_back(desk, project):
    edit_on_disk(project, *MINE)
    record = tried(desk, {"a.py": LINES})
    project.git("commit", "--allow-empty", "-m", "Something else")
    assert desk.service.lift(record).status == "proposed" and on_disk(project) == LINES.replace(*MINE)


def test_a_living_agents_folder_gets_the_files_once_they_are_accepted(desk, partner):
    record = tried(desk, {"a.py": BOTH, "gone.py": None, "new.py": "new = 1\n"})
    partner.acts = [lambda _, files: str(sorted(path.name for path in files.folder().glob("*.py")))] * 3
    assert [desk.say(conversation=None).output, desk.say().output] == ["['a.py', 'gone.py']"] * 2
    desk.accept(record)
    assert desk.say().output == "['a.py', 'new.py']"
