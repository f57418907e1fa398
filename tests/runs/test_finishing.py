"""Finishing on a working day: hooks, filters, hidden files, moved code, renames, and what it reports."""

import shutil
import subprocess

import pytest

from patchbay.errors import Problem, UsageError
from patchbay.git.repository import Repository
from patchbay.landing.finishing.branch_files import committed_versions
from patchbay.landing.finishing.report import FinishOptions
from patchbay.records import FileState
from patchbay.runs.deciding import review
from patchbay.runs.deciding.commit_message import run_of_commit
from patchbay.runs.deciding.session import RehearsalOutdated, finish_session, rehearse
from support.copies import need
from support.desk import Desk
from support.project import LINES

FIVE, NINE = {"a.py": ("= 5\n", "= 50\n")}, {"a.py": ("= 9\n", "= 90\n")}
PARSE = "def parse(text):\n    return text.split(':')\n"


@pytest.fixture
def desk(project):
    project.commit({"a.py": LINES, "b.py": "b = 1\n"})
    return Desk(project.root)


def edit(project, old, new, name="a.py"):
    text = project.read(name).decode()
    assert old in text
    project.write({name: text.replace(old, new, 1)})


def hook(project, name, script):
    project.write({f".git/hooks/{name}": f"#!/bin/sh\n{script}\n"})
    (project.root / ".git/hooks" / name).chmod(0o755)


def outcomes(done):
    return [run.outcome for run in done.runs]


def is_clean(project):
    return project.git("status", "--porcelain") == ""


def test_every_run_gets_an_outcome_and_a_preview_changes_nothing(project, desk):
    desk.change({"b.py": "b = 2\n"})
    project.git("commit", "-qam", "Mine")
    desk.change(FIVE)
    edit(project, "= 50", "= 5")
    kept = desk.change(NINE, "fix(nine): make it ninety.")
    edit(project, "= 15", "= 0")
    desk.change({"a.py": ("= 0", "= 150")})
    head, preview = project.git("rev-parse", "HEAD"), desk.finish(preview=True)
    assert outcomes(preview) == ["already_committed", "discarded", "waiting", "waiting"]
    assert (project.git("rev-parse", "HEAD"), desk.finish(preview=True)) == (head, preview)
    done = desk.finish()
    assert outcomes(done) == ["already_committed", "discarded", "committed", "waiting"] and done.error == preview.error
    ((planned,), (commit,)) = preview.planned, done.commits
    assert (planned.runs, planned.message) == ([kept.id], project.git("log", "-1", "--format=%B") + "\n")
    assert planned.message.startswith("fix(nine): make it ninety.\n") and done.runs[2].commit == commit
    assert "-line_9 = 9\n+line_9 = 90\n" in planned.patch


@pytest.mark.parametrize(("templates", "message", "expected"), [
    ([], None, "Change it"),
    (["Assisted-by: {backend}", "Model: {model}"], None, "Change it\n\nAssisted-by: function"),
    (["A: b"], "Mine\n\nSigned-off-by: Me", "Mine\n\nSigned-off-by: Me\nA: b"),
    ([], "Red \x1b[31mtext\x07\u202e", "Red text"),
])  # fmt: skip
def test_trailers_and_messages(project, desk, templates, message, expected):
    desk.settings["git"] = {"trailers": templates}
    desk.change(FIVE)
    desk.finish(message=message)
    assert project.git("log", "-1", "--format=%B") == expected


def test_an_unknown_placeholder_in_a_trailer_is_named(desk):
    desk.settings["git"] = {"trailers": ["By: {author}"]}
    desk.change(FIVE)
    assert "{author}" in desk.finish().error


@pytest.mark.parametrize("mode", ["session", "current"])
def test_a_hook_that_reformats_and_fails_once_ends_in_a_commit(project, desk, mode):
    desk.settings["git"] = {"mode": mode}
    hook(project, "pre-commit", "grep -q ' $' a.py || exit 0\nsed -i 's/ *$//' a.py; exit 1")
    desk.change({"a.py": ("= 5\n", "= 50 \n")})
    desk.change(NINE)
    assert desk.finish().error is None and is_clean(project)
    assert project.changed_lines("HEAD^") == ["-line_5 = 5", "+line_5 = 50"]


@pytest.mark.parametrize("way", ["messages", "leave_out"])
def test_a_refused_commit_holds_up_no_other_and_can_be_reworded_or_left_out(project, desk, way):
    hook(project, "commit-msg", 'grep -q "^fix: " "$1" || { echo "not conventional" >&2; exit 1; }')
    refused, _ = desk.change(FIVE, "Five"), desk.change(NINE, "fix: nine")
    done = desk.finish()
    assert outcomes(done) == ["waiting", "committed"] and "not conventional" in done.error
    assert [(problem.code, problem.remedies[0].argument["leave_out"]) for problem in done.problems] == [
        ("commit_refused", [refused.id])
    ]
    with pytest.raises(UsageError, match=refused.id):
        desk.finish(leave_out=["other"])
    done = desk.finish(**{way: {refused.id: "fix: five"}})
    assert (done.error, outcomes(done)) == (None, ["committed" if way == "messages" else "discarded"])
    assert (is_clean(project), desk.finish().runs, desk.get(refused).error) == (way == "messages", [], None)


def test_the_users_part_passes_a_commit_msg_hook_with_their_message(project, desk):
    hook(project, "commit-msg", 'grep -q "^fix: " "$1"')
    edit(project, "= 5", "= 7")
    desk.change({"a.py": ("_5 = 7", "_5 = 50")})
    assert len(desk.finish(include_mine=True, message="fix: fifty").commits) == 2 and is_clean(project)


FILTERS = {
    "git-lfs": "git lfs install --local && git lfs track c.txt",
    "git-crypt": "git-crypt init && echo 'c.txt filter=git-crypt' > .gitattributes",
    "gzip": "git config filter.z.clean 'gzip -n'; git config filter.z.smudge zcat; echo c.txt filter=z >.gitattributes",
}


@pytest.mark.parametrize("program", FILTERS)
def test_a_filtered_file_is_merged_as_the_user_sees_it(project, desk, monkeypatch, program):
    need(program, monkeypatch)
    subprocess.run(FILTERS[program], shell=True, cwd=project.root, check=True, capture_output=True)
    project.commit({"c.txt": LINES})
    edit(project, "= 2\n", "= staged\n", "c.txt")
    project.git("add", "c.txt")
    desk.change({"c.txt": FIVE["a.py"]})
    edit(project, "= 15", "= mine", "c.txt")
    assert desk.finish().error is None and b"line_5" not in project.blob("HEAD", "c.txt")
    committed, staged = (project.git_bytes("cat-file", "--filters", name).decode() for name in ("HEAD:c.txt", ":c.txt"))
    assert (committed, staged) == (LINES.replace("= 5\n", "= 50\n"), committed.replace("= 2\n", "= staged\n"))


def test_what_a_clean_filter_strips_is_no_edit_of_the_users(project, desk):
    project.git("config", "filter.strip.clean", "sed 's/ # out.*//'")
    project.commit({".gitattributes": "a.py filter=strip\n", "a.py": LINES.replace("= 5\n", "= 5 # out\n")})
    desk.change({"a.py": ("= 5 ", "= 50 ")})
    assert (desk.finish().error, project.changed_lines("HEAD")) == (None, ["-line_5 = 5", "+line_5 = 50"])


@pytest.mark.parametrize(
    "flags", [["--skip-worktree"], ["--assume-unchanged"], ["--skip-worktree", "--assume-unchanged"]]
)
@pytest.mark.parametrize("script", ["exit 1", "git add -u"])
def test_a_file_that_hides_a_local_change_goes_on_hiding_it(project, desk, flags, script):
    for flag in flags:
        project.git("update-index", flag, "a.py")
    marks = project.git("ls-files", "-v")
    edit(project, "= 1\n", "= 'password'\n")
    hook(project, "pre-commit", script)
    desk.change(FIVE)
    assert len(desk.finish().commits) == (script != "exit 1")
    assert project.git("ls-files", "-v") == marks and b"password" not in project.blob("HEAD", "a.py")


def test_a_state_of_the_place_that_was_staged_before_a_touch_up_gives_way(project, desk):
    desk.change({"a.py": ("= 5\n", "= f(1,50)\n"), "new.py": "n=1\n"})
    edit(project, "= 15", "= staged")
    project.git("add", "-A")
    edit(project, "f(1,50)", "f(1, 51)")
    project.write({"new.py": "n = 1\n"})
    assert desk.finish().error is None and project.git("diff") == ""
    assert project.changed_lines("--cached") == ["-line_15 = 15", "+line_15 = staged"]


def test_something_else_that_was_staged_for_those_lines_stays(project, desk):
    edit(project, "= 5", "= staged")
    project.git("add", "a.py")
    edit(project, "= staged", "= 5")
    desk.change(FIVE)
    assert desk.finish().error is None and b"= staged" in project.blob("", "a.py")


def moved_by_cut_and_paste(project, desk):
    desk.change({"a.py": lambda data: data.replace(b"= 5\n", b"= parse(5)\n") + PARSE.encode()})
    edit(project, PARSE, "")
    project.write({"b.py": f"b = 1\n{PARSE}"})


def new_file_renamed(project, desk):
    desk.change({"a.py": ("= 5\n", "= helpers.parse(5)\n"), "helpers.py": PARSE})
    (project.root / "helpers.py").rename(project.root / "util.py")
    edit(project, "helpers", "util")


def old_file_renamed(project, desk):
    desk.change(FIVE)
    project.git("mv", "a.py", "c.py")


def picture_renamed(project, desk):
    desk.change({"a.png": b"\x89PNG\0"})
    (project.root / "a.png").rename(project.root / "b.png")


@pytest.mark.parametrize("move", [moved_by_cut_and_paste, new_file_renamed, old_file_renamed, picture_renamed])
@pytest.mark.parametrize("squash", [False, True])
def test_code_that_moved_to_another_file_waits_and_include_mine_commits_it(project, desk, move, squash):
    move(project, desk)
    project.write({"notes.txt": "mine\n"})
    done = desk.finish(squash=squash)
    assert (done.commits, outcomes(done)) == ([], ["waiting"]) and "moved lines" in done.error
    assert outcomes(desk.finish(include_mine=True, squash=squash)) == ["committed"]
    assert project.git("status", "--porcelain") == "?? notes.txt"


def test_code_that_moved_to_an_unsaved_buffer_waits_for_it(project, desk):
    desk.change({"a.py": lambda data: data + PARSE.encode()})
    edit(project, PARSE, "")
    desk.type("b.py", "b = 1\n", PARSE)
    assert [problem.code for problem in desk.finish(include_mine=True).problems] == ["unsaved"]


def test_a_deleted_new_file_is_taken_back_and_a_deleted_old_one_is_a_doubt(project, desk):
    desk.change(FIVE | {"new.py": PARSE})
    (project.root / "new.py").unlink()
    assert (desk.finish().error, is_clean(project)) == (None, True)
    desk.change(NINE | {"b.py": "b = 2\n"})
    (project.root / "b.py").unlink()
    assert "b.py" in desk.finish().error
    assert (desk.finish(include_mine=True).error, is_clean(project)) == (None, True)


def test_what_the_user_writes_where_a_run_was_undone_is_theirs(project, desk):
    desk.undo(desk.change(FIVE | {"b.py": None}))
    edit(project, "= 5", "= 51")
    project.write({"b.py": "b = 2\n"})
    assert outcomes(desk.finish()) == ["discarded"]


def test_undo_and_redo_after_formatting(project, desk):
    record = desk.change({"a.py": ("line_5 = 5\n", "x=f(1,'a')\n")})
    edit(project, "x=f(1,'a')", 'x = f(\n    1,\n    "a",\n)')
    edit(project, "= 6", "= mine")
    formatted = project.read("a.py")
    assert desk.undo(record).status == "undone" and project.read("a.py").decode() == LINES.replace("= 6", "= mine")
    assert desk.redo(record).status == "applied" and project.read("a.py") == formatted
    edit(project, "    1,", "    2,")
    assert desk.undo(record).problems[0].code == "conflict"


def rename_branch(project):
    project.git("branch", "-m", "middle")
    project.git("branch", "-m", "feature/x")
    project.git("branch", "main")


def rename_folder(project):
    project.root = project.root.rename(project.root.with_name(f"{project.root.name}-renamed"))


def replace_folder(project):
    old = project.root
    rename_folder(project)
    subprocess.run(["git", "init", "-q", old], check=True)


@pytest.mark.parametrize(
    "renames", [[rename_branch], [rename_folder], [replace_folder], [rename_branch, rename_folder]]
)
def test_a_session_survives_a_rename(project, desk, renames):
    proposed, landed = desk.change(NINE, review="preview"), desk.change(FIVE)
    for rename in renames:
        rename(project)
    desk = Desk(project.root)
    assert outcomes(desk.finish()) == ["committed"] and project.changed_lines("HEAD")[1] == "+line_5 = 50"
    assert (desk.accept(proposed).error, desk.undo(landed).error) == (None, None)
    assert project.read("a.py").decode() == LINES.replace("= 9\n", "= 90\n")


def test_a_copy_of_the_folder_takes_no_runs_from_it(project, desk, tmp_path):
    desk.change(FIVE)
    assert Desk(shutil.copytree(project.root, tmp_path.resolve() / "copy")).finish().runs == []
    assert outcomes(desk.finish()) == ["committed"]


def test_undo_on_a_branch_without_the_change_is_refused(project, desk):
    project.git("branch", "other")
    record = desk.change(FIVE | {"new.py": "n = 1\n"})
    desk.finish()
    project.git("switch", "-q", "other")
    refused = review.undo(desk.host, record.id)
    assert (refused.status, refused.problems[0].code) == ("applied", "other_branch")
    project.git("switch", "-qc", "from-main", "main")
    assert desk.undo(record).status == "undone" and project.read("a.py").decode() == LINES


def test_a_hand_made_commit_of_the_formatted_change_ends_the_run(project, desk):
    desk.change({"a.py": ("line_5 = 5", "line_5=f(1,2)")})
    edit(project, "line_5=f(1,2)", "line_5 = f(1, 2)")
    project.git("commit", "-qam", "Mine")
    edit(project, "f(1, 2)", "f(1, 3)")
    assert outcomes(desk.finish()) == ["already_committed"] and not is_clean(project)


@pytest.mark.parametrize("meanwhile", ["a touch-up", "a commit", "another run"])
def test_a_finish_commits_only_what_was_rehearsed(project, desk, meanwhile):
    five, options = desk.change(FIVE), FinishOptions()
    rehearsed = rehearse(desk.host, project.root, options)
    (planned,) = rehearsed.commits
    assert (rehearsed.head, planned.runs) == (project.git("rev-parse", "HEAD"), [five.id])
    assert [(change.path, change.after.data) for change in planned.changes] == [("a.py", project.read("a.py"))]
    {
        "a touch-up": lambda: edit(project, "= 50", "= 50 + 1"),
        "a commit": lambda: project.git("commit", "-q", "--allow-empty", "-m", "Mine"),
        "another run": lambda: desk.change(NINE),
    }[meanwhile]()
    with pytest.raises(RehearsalOutdated):
        finish_session(desk.host, project.root, options, rehearsed=rehearsed)
    assert project.blob("HEAD", "a.py").decode() == LINES
    rehearsed = rehearse(desk.host, project.root, options)
    project.write({"b.py": "mine = 1\n"})
    assert finish_session(desk.host, project.root, options, rehearsed=rehearsed).commits


def test_a_run_that_is_held_back_waits_with_that_problem(project, desk):
    five, _ = desk.change(FIVE), desk.change(NINE)
    done = finish_session(desk.host, project.root, FinishOptions(), {five.id: Problem("check_fails", "It fails.")})
    assert (outcomes(done), desk.get(five).failure.code) == (["waiting", "committed"], "check_fails")
    assert (outcomes(desk.finish()), desk.get(five).error) == (["committed"], None)


def test_heads_version_of_each_file_that_differs(project, desk):
    project.commit({".gitattributes": "b.py eol=crlf\n", ".gitignore": "*.log\n", "c": "c", "d": "d", "e": "e"})
    project.git("update-index", "--skip-worktree", "c")
    project.write({"d": "staged"})
    project.git("add", "d")
    project.write({"b.py": "b = 2\r\n", "c": "hidden", "d": "d", "new/n.py": "", "a.log": ""})
    (project.root / "e").unlink()
    expected = {"b.py": FileState(b"b = 1\r\n"), "c": FileState(b"c"), "e": FileState(b"e"), "new/n.py": None}
    assert committed_versions(Repository(project.root)) == expected


@pytest.mark.parametrize("settings", [{}, {"trailers": []}])
def test_a_commit_leads_back_to_its_run(project, desk, settings):
    desk.settings["git"] = settings
    runs = [desk.change(FIVE), desk.change(NINE)]
    commits = [*(run.commit for run in runs), *desk.finish().commits, project.git("rev-parse", "HEAD~2"), "f" * 40]
    for length in (6, 40):
        found = [run_of_commit(desk.host.store, [project.root], commit[:length]) for commit in commits]
        assert found == [run.id for run in runs] * 2 + [None, None]
