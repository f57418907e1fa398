"""What an agent's git commands do to a copy's files is set aside, and its edits stay proposed."""

import random

import pytest

from patchbay.git.command import Git
from patchbay.records import FileState
from patchbay.settings.model import Settings
from patchbay.workspace.copy import Copy
from support.copies import agent, changed, confined, copy_of
from support.project import LINES


def text(base=LINES, **values):
    """With `n5="x"`, line 5 ends in x."""
    for name, value in values.items():
        base = base.replace(f"line_{name[1:]} = {name[1:]}\n", f"line_{name[1:]} = {value}\n")
    return base


def edit(line, file="d/a", value="agent"):
    return f"sed 's/^line_{line} = .*/line_{line} = {value}/' {file} > .new; cat .new > {file}; rm .new"


def run(copy, script):
    agent(copy, f"export GIT_EDITOR=true; {script}; :")
    return {path: after and after.decode() for path, (_, after) in changed(copy).items()}


@pytest.fixture
def diverged(project):
    """On `feature`. `main` has a teammate's work, and `clash` has another version of the user's line."""
    project.commit({"d/a": LINES, "b": LINES, "old": "old\n"})
    project.git("branch", "feature")
    project.git("switch", "-qc", "clash")
    project.commit({"d/a": text(n5="theirs") + "their end\n", "theirs": "theirs\n"}, "Clash")
    project.git("switch", "-q", "main")
    (project.root / "old").unlink()
    project.commit({"d/a": text(n1="theirs"), "theirs": "theirs\n"}, "Theirs")
    project.git("switch", "-q", "feature")
    project.commit({"d/a": COMMITTED, "mine": "mine\n", "draft": "draft\n"}, "Mine")
    (project.root / "draft").unlink()
    project.commit({}, "Mine too")
    return project


COMMITTED = text(n5="user") + "my end\n"
EDIT, COMMIT = edit(15), "git commit -qam Own"
RESOLVE = "grep -v '^[<=>]' d/a > .new; mv .new d/a"


@pytest.mark.parametrize(
    ("script", "command", "message"),
    [
        (f"git rebase main; {EDIT}", "git rebase main", None),
        (f"{EDIT}; {COMMIT}; git rebase main", "git rebase main", "Own"),
        (f"{EDIT}; git stash; git rebase main; git stash pop", "git rebase main", None),
        (f"{EDIT}; git rebase --autostash main", "git rebase --autostash main", None),
        (f"git rebase --apply main; {EDIT}; {COMMIT}", "git rebase --apply main", "Own"),
        (f"git merge main; {EDIT}", "git merge main", None),
        (f"git merge --no-commit main; {EDIT}", "git merge --no-commit main", None),
        (f"git merge --squash main; git commit; {EDIT}", "git merge --squash main", None),
        (f"{EDIT}; {COMMIT}; git pull --rebase . main", "git pull --rebase . main", "Own"),
        (f"git pull --no-rebase . main; {EDIT}", "git pull --no-rebase . main", None),
        (f"git switch main; {EDIT}; {COMMIT}", "git switch main", "Own"),
        (f"{EDIT}; {COMMIT}; git checkout main", "git checkout main", "Own"),
        (f"git reset --hard HEAD~2; {EDIT}", "git reset --hard 'HEAD~2'", None),
        (f"git reset main^; git clean -f; {EDIT}", "git reset 'main^' && git clean -f", None),
        (f"{EDIT}; {COMMIT}; git rebase clash", "git rebase clash", "Own"),
        (f"git rebase clash; {RESOLVE}; {EDIT}", "git rebase clash", None),
        (f"git rebase clash; {RESOLVE}; {COMMIT}; git rebase --continue; {EDIT}", "git rebase clash", None),
        (f"git merge clash; {EDIT}", "git merge clash", None),
        (f"git merge clash; {RESOLVE}; {EDIT}; {COMMIT}", "git merge clash", None),
        (f"git switch -c fix; {EDIT}; {COMMIT}; git switch feature", "git switch feature", "Own"),
        (f"git switch -c fix; {EDIT}; {COMMIT}; git switch -; git merge --no-ff fix", None, "Own"),
        (f"git switch -c fix; {EDIT}; {COMMIT}; git switch -; git merge --squash fix", None, "Own"),
        (f"git switch main; git switch -; {EDIT}", None, None),
        (f"git rebase clash; git rebase --abort; {EDIT}", None, None),
        (f"git merge main; git reset --hard ORIG_HEAD; {EDIT}", None, None),
        (f"{EDIT}; git reset --soft HEAD~2; {COMMIT}", None, "Own"),
        (f"{edit(9)}; git commit -am No; git reset --hard HEAD~; {EDIT}; {COMMIT}", None, "Own"),
        (f"{EDIT}; git commit -am No; git commit --amend -m Own -m Why.; git branch -m new", None, "Own\n\nWhy."),
    ],
)  # fmt: skip
def test_other_history_is_set_aside(diverged, script, command, message):
    with copy_of(diverged, history="on") as copy:
        assert run(copy, script) == {"d/a": text(COMMITTED, n15="agent")}
        aside = copy.set_aside()
        assert (aside and aside.command, copy.commit_message(), copy.warnings) == (command, message, [])


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("git revert HEAD", {"draft": "draft\n"}),
        ("git cherry-pick main", {"d/a": text(COMMITTED, n1="theirs"), "old": None, "theirs": "theirs\n"}),
        ("git checkout main -- theirs", {"theirs": "theirs\n"}),
        ("git rm -f old; git mv mine ours", {"mine": None, "old": None, "ours": "mine\n"}),
    ],
)
def test_what_git_is_asked_to_edit_is_an_edit(diverged, script, expected):
    with copy_of(diverged, history="on") as copy:
        assert (run(copy, script), copy.set_aside()) == (expected, None)


@pytest.mark.parametrize("history", ["on", "off"])
@pytest.mark.parametrize("resolve", ["git checkout --theirs d/a", "git checkout --theirs .; git commit -am Merged"])
def test_resolving_the_users_merge_is_an_edit(diverged, history, resolve):
    with pytest.raises(AssertionError):
        diverged.git("merge", "clash")
    with copy_of(diverged, history=history) as copy:
        assert (run(copy, resolve), copy.set_aside()) == ({"d/a": text(n5="theirs") + "their end\n"}, None)
    with copy_of(diverged, history=history) as copy:
        assert run(copy, "git reset --hard") == {} and "d/a, theirs is set aside" in copy.set_aside().message


WORK = text(n3="user")


@pytest.fixture
def at_work(project):
    """With a saved, an unsaved, a staged, a deleted and an untracked change."""
    project.commit(dict.fromkeys(("d/a", "unsaved", "staged", "deleted", "b"), LINES))
    project.write({"d/a": WORK, "staged": WORK, "notes": WORK})
    project.git("add", "staged")
    (project.root / "deleted").unlink()
    return lambda **settings: copy_of(project, {"unsaved": WORK.encode()}, **settings)


@pytest.mark.parametrize(
    "wipe",
    [
        "git checkout -- d/a",
        "git -C d/ checkout .",
        "git checkout HEAD -- staged deleted",
        "git checkout -f",
        "git restore --source HEAD -SW '*'",
        "git restore :/",
        "git stash",
        "git stash push -um wip",
        "git reset --hard",
        "git switch --discard-changes main",
        "git clean -fde other",
    ],
)
def test_wiping_out_the_users_work_is_set_aside(at_work, wipe):
    with at_work() as copy:
        expected = {"d/a": text(WORK, n15="agent"), "new": "new\n"}
        assert run(copy, f"{wipe}; {EDIT}; echo new > new") == expected
        aside = copy.set_aside()
        assert aside.command == wipe and aside.message.endswith(f"`{wipe}`.")
        assert {change.path: change.after for change in aside.changes} == {
            change.path: copy.read(change.path) for change in aside.changes
        }


@pytest.mark.parametrize("history", ["on", "off"])
def test_it_holds_for_programs_and_a_models_commands(at_work, sandbox, history):
    script = "git config alias.undo restore; cd d; git undo a; git add -A ..; git reset --hard"
    for start in (agent, confined):
        with at_work(sandbox=sandbox, history=history) as copy:
            start(copy, script)
            assert copy.changes() == [] and "d/a, deleted, notes, staged, unsaved is set" in copy.set_aside().message


@pytest.mark.parametrize(
    "git",
    [
        "git status",
        "git stash; git stash pop",
        "git stash -u; git stash apply",
        f"{edit(9, 'b')}; git checkout -- b",
        "git switch -c new",
        "git restore --staged .; git reset; git clean -n",
        "git commit -am All",
        "git checkout --no-such-option .",
        "git init .git/other; cd .git/other; git reset --hard; git clean -f; cd ../..",
    ],
)
def test_taking_back_the_users_work_by_hand_is_an_edit(at_work, git):
    by_hand = f"{edit(3, value=3)}; rm notes"
    for script in (f"{git}; {by_hand}", f"{by_hand}; {git}"):
        with at_work() as copy:
            assert (run(copy, script), copy.set_aside()) == ({"d/a": LINES, "notes": None}, None)


def test_an_edit_to_a_line_that_git_has_wiped_out_is_set_aside_with_it(at_work):
    with at_work() as copy:
        assert run(copy, f"git checkout d; {edit(3)}; {edit(4)}; {EDIT}")["d/a"] == text(WORK, n4="agent", n15="agent")


def test_without_a_repository_git_cannot_wipe_out_the_pending_hunks(tmp_path, project):
    project.write({"d/a": LINES})
    (project.root / ".git").rename(tmp_path / "gone")
    for is_inherited, expected in (
        (True, {"d/a": text(WORK, n15="agent"), "new": WORK}),
        (False, {"d/a": text(n15="agent")}),
    ):
        with copy_of(project) as copy:
            for path in ("d/a", "new"):
                copy.write(path, FileState(WORK.encode()))
            if is_inherited:
                copy.mark_inherited()
            assert (run(copy, f"git stash -u; {EDIT}"), copy.set_aside() is not None) == (expected, is_inherited)


def test_converted_line_ends_are_no_edit(diverged):
    diverged.git("config", "core.autocrlf", "true")
    (diverged.root / "d/a").unlink()
    diverged.git("checkout", ".")
    with copy_of(diverged, history="on") as copy:
        edited = run(copy, "git rebase main; printf 'more\\r\\n' >> d/a")
        assert edited == {"d/a": f"{COMMITTED}more\n".replace("\n", "\r\n")}


def test_a_teams_pulls_are_edits(diverged):
    with copy_of(diverged) as copy:
        copy.commit_the_start()
        script = f"git switch -c mate; {EDIT}; {COMMIT}; git switch main; git pull . mate"
        assert (list(run(copy, script)), copy.set_aside()) == (["d/a"], None)


def test_the_next_run_starts_clean_and_asks_git_nothing(diverged, monkeypatch):
    copy = Copy(diverged.root, settings := Settings(sandbox="none", history="on"))
    copy.keeps_folder = True
    with copy:
        assert run(copy, "git checkout .; git rebase clash") == {} and copy.set_aside()
    copy.start_again(settings)
    with copy:
        assert agent(copy, f"git status -sb; git log -1 --format=%s; {EDIT}") == "## feature\nMine too\n"
        monkeypatch.setattr(copy, "project_changes", set)
        monkeypatch.setattr(Git, "run", lambda _, *args, **__: pytest.fail(f"git {args} was started"))
        assert (list(changed(copy)), copy.set_aside(), copy.commit_message()) == (["d/a"], None, None)
    copy.release_folder()


@pytest.mark.parametrize("seed", range(8))
def test_edits_survive_any_sequence_that_keeps_them(diverged, seed):
    steps = [
        "git add -A; git commit -m Own",
        "git stash; git rebase main; git stash pop",
        "git stash; git merge main; git stash pop",
        "git rebase --autostash main",
        "git add -A; git commit -m Own; git switch --detach main",
        "git switch -c topic$$",
        "git clean -fd",
    ]
    chance = random.Random(seed)
    diverged.write({"d/a": (work := text(COMMITTED, n8="user")), "notes": "notes\n"})
    lines = chance.sample(range(11, 19, 2), 4)
    script = "; ".join(f"{chance.choice(steps)}; {edit(line)}" for line in lines)
    with copy_of(diverged, history="on") as copy:
        assert run(copy, script) == {"d/a": text(work, **{f"n{line}": "agent" for line in lines})}, script
