"""A proposal is committed on a branch of its own, and a conversation goes on there."""

import subprocess

import pytest

from patchbay.errors import UsageError
from patchbay.settings.trust import choose_check, chosen_check, is_trusted, set_trusted
from support.partner import Talker
from support.project import LINES

TWO = {"a.py": ("line_2 = 2", "line_2 = 88")}
COMMITTED = ["-line_2 = 2", "+line_2 = 88"]


@pytest.fixture
def desk(project, partner):
    project.commit({"a.py": LINES, ".gitignore": "node_modules/\n.hooks/\n*.log\n"})
    desk = Talker(project.root, sandbox="none")
    yield desk
    desk.service.close()


def hook(project, name, script, folder=".git/hooks"):
    project.write({f"{folder}/{name}": f"#!/bin/sh\n{script}\n"})
    (project.root / folder / name).chmod(0o755)


def users_state(project):
    left = sorted(path.name for path in (project.root / ".git").glob("patchbay-*"))
    return [project.git(*words.split()) for words in ("status -sb", "diff", "diff --cached", "rev-parse HEAD")], left


def test_the_users_files_index_and_head_stay_and_the_next_turn_is_on_the_branch(desk, project, partner):
    project.write({"staged.py": "s = 1\n", "a.py": LINES.replace("line_3 = 3", "line_3 = 'mine'")})
    project.git("add", "staged.py")
    partner.acts = [TWO, lambda _, files: {"b.py": f"{files.paths()} {b'mine' in files.read('a.py').data}"}]
    before, record = users_state(project), desk.accept(desk.say(), branch="fix/two")
    assert project.changed_lines("fix/two") == COMMITTED and "git push -u origin fix/two" in record.warnings[-1]
    assert (record.status, record.branch_commit) == ("applied", project.git("rev-parse", "fix/two"))
    assert desk.say(review="apply").onto == "fix/two"
    assert project.blob("fix/two", "b.py") == b"['.gitignore', 'a.py'] False"
    assert desk.accept(record).error and desk.undo(record).failure.code == "other_branch"
    assert users_state(project) == before and desk.finish().commits == [] == desk.service.inbox(project.root)


@pytest.mark.parametrize(
    ("mine", "theirs"),
    [
        ({"a.py": LINES.replace("line_2 = 2", "line_2 = 'mine'")}, {"a.py": ("'mine'", "'theirs'")}),
        ({"a.py": f"{LINES}def mine():\n    one()\n"}, {"a.py": ("    one()\n", "    one()\n    two()\n")}),
        ({"new.py": "n = 1\n"}, {"new.py": "n = 1\nm = 2\n"}),
    ],
)
def test_a_change_that_rests_on_uncommitted_lines_is_refused(desk, project, mine, theirs):
    project.write(mine)
    record = desk.accept(desk.change(theirs), branch="b")
    assert (record.failure.code, record.status, project.git("branch", "--list", "b")) == (
        "needs_your_lines",
        "proposed",
        "",
    )


def test_new_deleted_renamed_and_binary_files(desk, project):
    project.commit({"gone.py": "g = 1\n", "logo.png": b"\0old"})
    files = {"a.py": None, "lib/a.py": LINES, "gone.py": None, "logo.png": b"\0new", "empty": b""}
    assert desk.accept(desk.change(files), branch="b").error is None
    assert project.git("ls-tree", "-r", "--name-only", "b").split() == [".gitignore", "empty", "lib/a.py", "logo.png"]
    assert project.blob("b", "logo.png") == b"\0new"


@pytest.mark.parametrize("name", ["", "a b", "a..b", "-f", "HEAD", "@{-1}", "x.lock", "main/below", "a\0", "/a"])
def test_a_bad_name(desk, name):
    with pytest.raises(UsageError, match="branch"):
        desk.accept(desk.change(TWO), branch=name)


def test_a_branch_that_is_checked_out(desk, project, tmp_path):
    project.git("worktree", "add", "-q", "-b", "taken", str(tmp_path / "other"))
    record = desk.change(TWO)
    assert str(tmp_path / "other") in desk.accept(record, branch="taken").error
    assert "You are on main" in desk.accept(record, branch="main").error and desk.get(record).status == "proposed"


def test_a_branch_that_somebody_else_has_moved(desk, project):
    project.git("branch", "b")
    first, second = desk.change(TWO, branch="b"), desk.change({"b.py": "b = 1\n"}, branch="b")
    project.git("branch", "-f", "b", project.git("commit-tree", "-p", "b", "-m", "Theirs", "b^{tree}"))
    assert desk.accept(first).failure.code == "branch_moved"
    assert [desk.accept(run).status for run in (first, second)] == ["applied"] * 2
    assert project.git("rev-list", "--count", "main..b") == "3"


def test_a_branch_that_moves_during_a_hook(desk, project):
    hook(project, "pre-commit", "git update-ref refs/heads/b $(git commit-tree -p b -m Theirs b^{tree})")
    assert desk.accept(desk.change(TWO), branch="b").failure.code == "branch_moved"
    assert project.git("log", "-1", "--format=%s", "b") == "Theirs"


def test_the_commit_is_checked_without_the_users_edits(desk, project):
    project.write({"helper.py": "h = 1\n"})
    desk.settings["verify"] = {"command": "! grep -q 88 a.py || test -e helper.py"}
    record = desk.change(TWO)
    assert record.verification.passed and desk.accept(record, branch="b").failure.code == "check_fails"
    forced = desk.accept(record, branch="b", force=True)
    assert (forced.status, forced.verification.state) == ("applied", "failed")


def sent_back(desk, refused):
    remedy = refused.failure.remedies[0]
    assert (remedy.command, remedy.argument) == ("patchbay.refine", {"id": refused.id, "branch": "b"})
    return desk.service.refine(refused, None, "preview", branch="b").result()


@pytest.mark.parametrize("is_new", [True, False])
def test_what_fails_only_on_the_branch_is_mended_on_its_files(desk, project, partner, is_new):
    project.write({"helper.py": "h = 1\n"})
    if not is_new:
        project.commit({"helper.py": "h = 1\n"})
        desk.accept(desk.change({"helper.py": None}), branch="b")
    desk.settings["verify"] = {"command": "! grep -q 88 a.py || test -e helper.py || test -e mended.py"}
    partner.acts = [TWO, lambda _, files: {"mended.py": f"{'helper.py' in files.paths()}"}]
    before, refused = users_state(project), desk.accept(desk.say(conversation=None), branch="b")
    mended = sent_back(desk, refused)
    assert (mended.onto, mended.verification.state, desk.get(refused).status) == ("b", "passed", "superseded")
    assert desk.accept(mended).status == "applied" and users_state(project) == before
    assert project.blob("b", "mended.py") == b"False" and b"= 88" in project.blob("b", "a.py")


def test_what_conflicts_only_on_the_branch_is_done_again_there(desk, project, partner):
    partner.acts = [TWO, {"a.py": ("line_2 = 2", "line_2 = 0")}, {"a.py": ("= 88", "= 88 * 0")}]
    first, second = desk.say(), desk.say(conversation=None)
    desk.accept(first, branch="b")
    assert desk.accept(sent_back(desk, desk.accept(second, branch="b"))).status == "applied"
    assert project.changed_lines("b") == ["-line_2 = 88", "+line_2 = 88 * 0"]
    assert not project.git("status", "-s") and desk.service.inbox(project.root) == []


def test_a_run_that_has_landed_is_not_taken_to_a_branch(desk):
    with pytest.raises(UsageError, match="has landed, whole or in part, on main"):
        desk.service.refine(desk.accept(desk.change(TWO)), "More", branch="b")


def test_hooks_run_in_a_checkout_of_the_commit_with_the_dependencies(desk, project, home):
    project.write({"node_modules/lint/index.js": "", "a.py": f"{LINES}mine = 1\n", "package.json": "{}"})
    project.git("config", "core.hooksPath", ".hooks")
    look = f"(git branch --show-current; git status -s; ls node_modules/lint; grep -c mine a.py) > {home}/seen"
    hook(
        project,
        "pre-commit",
        f"{look}; grep -q '88  ' a.py || {{ sed -i 's/= 88/= 88  # ok/' a.py; exit 1; }}",
        ".hooks",
    )
    before = users_state(project)
    assert desk.accept(desk.change(TWO), branch="b").error is None and users_state(project) == before
    assert (home / "seen").read_text() == "b\nM  a.py\nindex.js\n0\n"
    assert project.changed_lines("b") == ["-line_2 = 2", "+line_2 = 88  # ok"]


def test_a_hook_that_refuses_leaves_no_branch(desk, project):
    hook(project, "commit-msg", "echo Name a ticket; exit 1")
    record = desk.accept(desk.change(TWO), branch="b")
    assert (record.failure.code, "Name a ticket" in record.error, project.git("branch")) == (
        "commit_refused",
        1,
        "* main",
    )


def test_it_is_signed_as_this_repository_is_configured(desk, project, home):
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", home / "key"], check=True)
    (home / "work").write_text(f"[commit]\ngpgsign = true\n[gpg]\nformat = ssh\n[user]\nsigningkey = {home}/key\n")
    project.git("config", "--global", f"includeIf.gitdir:{project.root}/.path", str(home / "work"))
    desk.accept(desk.change(TWO), branch="b")
    assert "BEGIN SSH SIGNATURE" in project.git("cat-file", "commit", "b")


def test_tried_lines_leave_the_files_and_a_second_run_conflicts_by_name(desk, project):
    first, second = desk.service.try_out(desk.change(TWO)), desk.change({"a.py": ("line_2 = 2", "line_2 = 0")})
    assert not desk.accept(first, branch="b").tried and not project.git("status", "-s")
    assert first.id in desk.accept(second, branch="b").error and project.changed_lines("b") == COMMITTED


def test_once_the_branch_is_checked_out_its_runs_land_in_the_files(desk, project):
    desk.accept(desk.change(TWO), branch="b")
    record = desk.change({"a.py": ("= 88", "= 77")}, branch="b")
    project.git("switch", "-q", "b")
    assert desk.accept(record).status == "applied" and project.git("status", "-s") == " M a.py"


def test_a_linked_worktree_shares_trust_and_check_and_a_folder_that_only_says_so_does_not(desk, project, tmp_path):
    project.git("worktree", "add", "-q", str(linked := tmp_path / "linked"))
    (posing := tmp_path / "posing").mkdir()
    (posing / ".git").write_bytes((linked / ".git").read_bytes())
    set_trusted(project.root, True)
    choose_check(project.root, "make test")
    assert [(is_trusted(one), chosen_check(one)) for one in (linked, posing)] == [(True, "make test"), (False, None)]
    set_trusted(linked, False)
    assert not is_trusted(linked) and not is_trusted(project.root)
