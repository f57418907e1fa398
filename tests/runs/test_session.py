"""A week of real use: each run's change, as it now stands, reaches the user's branch."""

import subprocess

import pytest

from patchbay.runs.deciding.session import unfinished
from support.desk import Desk
from support.project import LINES


@pytest.fixture
def desk(project):
    project.commit({"a.py": LINES, "b.py": "b = 1\n"})
    return Desk(project.root)


def set_line(desk, number, value, old=None):
    return desk.change({"a.py": (f"line_{number} = {old or number}\n", f"line_{number} = {value}\n")}, f"set {value}")


def edit(project, old, new):
    project.write({"a.py": project.read("a.py").decode().replace(old, new, 1)})


def hook(project, script):
    project.write({".git/hooks/pre-commit": f"#!/bin/sh\n{script}\n"})
    (project.root / ".git/hooks/pre-commit").chmod(0o755)


def test_runs_are_committed_one_by_one_even_on_the_same_line(project, desk):
    runs = [set_line(desk, 5, 50), set_line(desk, 5, 500, old=50)]
    assert len(unfinished(desk.host, project.root)) == 2
    commits = desk.finish().commits
    assert [project.changed_lines(c) for c in commits] == [
        ["-line_5 = 5", "+line_5 = 50"],
        ["-line_5 = 50", "+line_5 = 500"],
    ]
    assert [desk.get(run).branch_commit for run in runs] == commits
    assert (project.git("status", "--porcelain"), desk.finish().commits, len(unfinished(desk.host, project.root))) == (
        "",
        [],
        0,
    )


def test_squash_makes_one_commit(project, desk):
    runs = [set_line(desk, 5, 50), desk.change({"a.py": None, "c.py": LINES.replace("= 5\n", "= 50\n")})]
    runs.append(desk.change({"c.py": ("= 9\n", "= 90\n")}))
    assert desk.finish(squash=True, message="All of it").commits == [project.git("rev-parse", "HEAD")]
    assert project.git("log", "--format=%s").split("\n") == ["All of it", "Start"]
    assert project.git("status", "--porcelain") == "" and all(run.id in project.git("log", "-1") for run in runs)


def test_what_the_user_staged_in_the_same_file_stays_staged(project, desk):
    edit(project, "= 4\n", "= 0\n")
    project.git("add", "a.py")
    edit(project, "= 6\n", "= 0\n")
    set_line(desk, 5, 50)
    desk.finish()
    assert project.changed_lines("HEAD") == ["-line_5 = 5", "+line_5 = 50"]
    assert project.changed_lines("--cached") == ["-line_4 = 4", "+line_4 = 0"]
    assert project.changed_lines("--", "a.py") == ["-line_6 = 6", "+line_6 = 0"]


def test_include_mine_commits_only_the_lines_that_the_change_rests_on(project, desk):
    edit(project, "= 5\n", "= 7\n")
    edit(project, "= 15\n", "= 0\n")
    set_line(desk, 5, 50, old=7)
    assert "include your lines" in desk.finish().error
    mine, theirs = desk.finish(include_mine=True).commits
    assert (project.changed_lines(mine)[1:], project.changed_lines(theirs)[1:]) == (["+line_5 = 7"], ["+line_5 = 50"])
    assert project.changed_lines("--", "a.py") == ["-line_15 = 15", "+line_15 = 0"]


@pytest.mark.parametrize("squash", [False, True])
def test_include_mine_with_several_runs_and_an_untracked_file(project, desk, squash):
    set_line(desk, 2, 20)
    edit(project, "= 5\n", "= 7\n")
    project.write({"new.py": "one\ntwo\n"})
    set_line(desk, 5, 50, old=7)
    desk.change({"new.py": ("two", "three")})
    assert desk.finish(include_mine=True, squash=squash).error is None
    mine = project.git("log", "--format=%H", "--grep=^Update").split()
    added = {line for commit in mine for line in project.changed_lines(commit) if line[0] == "+"}
    assert (added, project.git("status", "--porcelain")) == ({"+line_5 = 7", "+one", "+two"}, "")


def test_the_users_edits_inside_the_agents_lines_are_committed_with_them(project, desk):
    desk.change({"a.py": ("line_5 = 5\n", "def f():\n    one()\n    two()\n"), "new.py": "n = 1\n"})
    edit(project, "    two()\n", "    mine()\n    two()\n")
    project.write({"new.py": "n = 1\nmine = 1\n"})
    assert desk.finish().error is None
    assert (project.git("rev-list", "--count", "HEAD"), project.git("status", "--porcelain")) == ("2", "")


@pytest.mark.parametrize(
    "commands",
    [["restore ."], ["commit -qam mine"], ["commit -qa --amend -m again"], ["stash -q"]],
    ids=lambda commands: commands[0],
)
def test_what_is_gone_or_committed_is_not_committed_again(project, desk, commands):
    desk.change({"a.py": ("line_5 = 5\nline_6 = 6\n", "new\n\n"), "b.py": None})
    desk.change({"a.py": ("new\n", "newer\n")})
    desk.change({"a.py": ("line_9 = 9\n", "")})
    for command in commands:
        project.git(*command.split())
    head = project.git("rev-parse", "HEAD")
    assert len(unfinished(desk.host, project.root)) == 0
    assert (desk.finish().error, project.git("rev-parse", "HEAD"), project.git("status", "--porcelain")) == (
        None,
        head,
        "",
    )


def test_the_session_goes_on_after_a_rebase(project, desk):
    set_line(desk, 5, 50)
    project.git("switch", "-qc", "upstream")
    project.git("stash", "-q")
    project.commit({"a.py": "# header\n" + LINES}, "Upstream")
    project.git("switch", "-q", "main")
    project.git("rebase", "-q", "upstream")
    project.git("stash", "pop", "-q")
    second = set_line(desk, 9, 90)
    assert project.git("merge-base", second.commit, "HEAD") == project.git("rev-parse", "HEAD")
    assert [project.changed_lines(c)[1] for c in desk.finish().commits] == ["+line_5 = 50", "+line_9 = 90"]


def test_a_new_buffer_that_a_run_filled_is_the_agents_file(project, desk):
    desk.editor.set(project.root / "new.py", "", edited=False)
    desk.change({"new.py": "n = 1\n"}, path="new.py")
    desk.save_all()
    assert (desk.finish().error, project.blob("HEAD", "new.py")) == (None, b"n = 1\n")


@pytest.mark.parametrize(
    "commands",
    [["switch -qc new"], ["switch -q other"], ["switch -q --detach"], ["stash -qu", "switch -q other", "stash pop -q"]],
    ids=" then ".join,
)
def test_the_session_follows_the_work_to_another_branch(project, desk, commands):
    project.git("branch", "other")
    runs = [set_line(desk, 5, 50), set_line(desk, 5, 500, old=50), desk.change({"new.py": "n = 1\n", "b.py": None})]
    for command in commands:
        project.git(*command.split())
    assert len(unfinished(desk.host, project.root)) == 3
    assert desk.finish().commits == [desk.get(run).branch_commit for run in runs]
    assert (project.git("status", "--porcelain"), project.git("rev-list", "--count", "main")) == ("", "1")
    assert desk.undo(runs[-1]).status == "undone"


def test_a_touch_up_follows_a_switch_although_other_work_was_put_away(project, desk):
    set_line(desk, 5, 50)
    project.write({"b.py": "b = 2\n"})
    project.git("stash", "-q", "--", "b.py")
    project.git("switch", "-qc", "other")
    edit(project, "= 50", "= 51")
    assert project.changed_lines(*desk.finish().commits) == ["-line_5 = 5", "+line_5 = 51"]


@pytest.mark.parametrize("is_staged", [False, True])
def test_work_that_was_put_away_stays_with_its_branch(project, desk, is_staged):
    stashed = [set_line(desk, 5, 50), desk.change({"new.py": "n = 1\n"})]
    if is_staged:
        project.git("add", "-A")
    project.git("stash", "-qu")
    project.git("switch", "-qc", "other")
    other = set_line(desk, 9, 90)
    edit(project, "= 5\n", "= 'mine'\n")
    assert [run.id for run in desk.finish().runs] == [other.id]
    project.git("switch", "-qf", "main")
    project.git("stash", "pop", "-q")
    assert desk.finish().commits == [desk.get(run).branch_commit for run in stashed]


def test_an_undone_run_makes_no_commit_unless_it_was_finished(project, desk):
    desk.undo(desk.change({"a.py": ("= 5\n", "= 50\n"), "b.py": None, "c.py": "c\n"}))
    assert desk.finish().commits == []
    record = set_line(desk, 9, 90)
    desk.finish()
    assert desk.undo(record).branch_commit is None
    assert desk.finish().commits == [desk.get(record).branch_commit]
    assert project.git("log", "--format=%s").split("\n") == ["Undo: Set 90", "Set 90", "Start"]


def test_unsaved_files_hold_back_their_run_only_even_from_a_terminal(project, desk):
    desk.open("a.py")
    set_line(desk, 5, 50)
    desk.change({"b.py": "b = 2\n"})
    for finisher, commits in ((Desk(project.root), 1), (desk, 0)):
        done = finisher.finish()
        assert len(done.commits) == commits and "unsaved changes in a.py" in done.error
    desk.save_all()
    assert len(Desk(project.root).finish().commits) == 1


def test_current_mode_commits_on_save(project, desk):
    desk.settings["git"] = {"mode": "current"}
    assert desk.change({"b.py": "b = 2\n"}).branch_commit == project.git("rev-parse", "HEAD")
    desk.open("a.py")
    record = set_line(desk, 5, 50)
    assert (record.branch_commit, record.error) == (None, None)
    desk.save_all()
    assert desk.get(record).branch_commit == project.git("rev-parse", "HEAD")


def test_with_git_off_there_is_no_commit_and_undo_works(project, desk):
    desk.settings["git"] = {"mode": "off"}
    record = set_line(desk, 5, 50)
    assert (record.commit, record.ref, project.git("for-each-ref", "refs/patchbay")) == (None, None, "")
    assert "git.mode" in desk.finish().error
    assert desk.undo(record).status == "undone" and project.read("a.py").decode() == LINES


def test_a_refusing_hook_changes_nothing_and_can_be_switched_off(project, desk):
    hook(project, "git diff --cached --name-only -- '*.py'; exit 1")
    set_line(desk, 5, 50)
    assert "a.py" in desk.finish().error and project.git("status", "--porcelain") == " M a.py"
    desk.settings["git"] = {"hooks": False}
    assert len(desk.finish().commits) == 1 and project.git("status", "--porcelain") == ""


def test_a_hook_may_format_but_not_sweep_in_the_users_work(project, desk):
    hook(project, "sed -i s/50/51/ a.py; git add -A")
    project.write({"b.py": "mine\n"})
    set_line(desk, 5, 500)
    assert "b.py" in desk.finish().error and project.git("log", "--format=%s") == "Start"
    project.git("restore", ".")
    set_line(desk, 9, 50)
    assert desk.finish().error is None
    assert (project.changed_lines("HEAD")[1], project.git("status", "--porcelain")) == ("+line_9 = 51", "")


def test_branch_commits_are_signed_and_session_commits_never_ask(project, desk, tmp_path):
    signer = tmp_path / "signer"
    signer.write_text(
        "#!/bin/sh\ncat >/dev/null; printf '\\n[GNUPG:] SIG_CREATED \\n' >&2\n"
        "printf -- '-----BEGIN PGP SIGNATURE-----\\nx\\n-----END PGP SIGNATURE-----\\n'\n"
    )
    signer.chmod(0o755)
    project.git("config", "commit.gpgSign", "true")
    project.git("config", "gpg.program", str(signer))
    assert "gpgsig" not in project.git("cat-file", "commit", set_line(desk, 5, 50).commit)
    assert "gpgsig" in project.git("cat-file", "commit", desk.finish().commits[0])


@pytest.mark.parametrize("squash", [False, True])
def test_a_stuck_run_holds_back_only_those_that_rest_on_it(project, desk, squash):
    set_line(desk, 2, 20)
    edit(project, "= 5\n", "= 7\n")
    desk.change({"a.py": lambda data: data.replace(b"_5 = 7", b"_5 = 50").replace(b"= 9\n", b"= 90\n")})
    resting, free = set_line(desk, 9, 900, old=90), set_line(desk, 15, 150)
    error = desk.finish(squash=squash).error
    assert resting.id in error and free.id not in error
    assert project.changed_lines("--", "a.py") == ["-line_5 = 5", "+line_5 = 50", "-line_9 = 9", "+line_9 = 900"]
    assert (len(desk.finish(include_mine=True).commits), project.git("status", "--porcelain")) == (3, "")


def test_the_conflict_of_a_stash_is_left_unresolved(project, desk):
    edit(project, "= 5\n", "= 6\n")
    project.git("stash", "-q")
    project.commit({"a.py": LINES.replace("= 5\n", "= 7\n")})
    subprocess.run(["git", "stash", "pop"], cwd=project.root, capture_output=True)
    set_line(desk, 15, 150)
    assert "merge" in desk.finish().error and project.git("status", "--porcelain") == "UU a.py"


def test_a_buffer_whose_line_ends_the_editor_tidied_is_not_unsaved(project, desk):
    project.commit({"b.py": "b = 1\r\nc = 1\nd = 1\n"})
    desk.change({"b.py": ("c = 1", "c = 2")})
    desk.editor.set(project.root / "b.py", "b = 1\nc = 2\nd = 1\n", edited=False)
    assert (desk.finish().error, project.git("status", "--porcelain")) == (None, "")


def test_a_save_counts_before_the_other_editor_reports_it(project, desk):
    desk.open("a.py")
    set_line(desk, 5, 50)
    project.write({"a.py": desk.text("a.py")})
    assert len(Desk(project.root).finish().commits) == 1
