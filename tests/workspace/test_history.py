"""Git in a copy shows what the user's shows, but no excluded file, and nothing done there reaches the user."""

import threading
import time

import pytest

from patchbay.git.command import Git
from patchbay.settings.model import Settings
from patchbay.workspace.copy import Copy
from patchbay.workspace.history import archive
from patchbay.workspace.history.archive import STAND_IN
from support.copies import agent, changed, confined, contents, copy_of
from support.project import LINES, Project

EVERYTHING = "(git log -p --all --reflog; git cat-file --batch-all-objects --batch) | tr -cd '[:print:]\\n'"
SECRET = f"TOKEN=canary\n{LINES}"


@pytest.fixture(autouse=True)
def patience(monkeypatch):
    monkeypatch.setattr(archive, "WAIT_SECONDS", 120)


def seen(project, command, **options):
    with copy_of(project, **options) as copy:
        return agent(copy, command)


def removed(project):
    project.commit({".env": SECRET})
    project.git("rm", "-q", ".env")
    project.git("commit", "-qm", "Remove it")


def only_staged_once(project):
    project.write({"draft": SECRET})
    project.git("add", "draft")
    project.git("rm", "-qf", "draft")


def stashed(project):
    project.write({"a": SECRET})
    project.git("stash", "-q")


def in_a_session_ref(project):
    project.commit({"draft": SECRET})
    project.git("update-ref", "refs/patchbay/main", "HEAD")
    project.git("reset", "-q", "--hard", "HEAD~")


def staged(project):
    project.write({"key.pem": SECRET})
    project.git("add", "key.pem")


def tagged_as_a_blob(project):
    project.write({"d/.env": SECRET})
    project.git("tag", "-am", "A key", "key", project.git("hash-object", "-w", "d/.env"))


def added_by_a_merge(project):
    project.git("switch", "-qc", "side")
    project.commit({"b": "1"})
    project.git("switch", "-q", "main")
    project.git("merge", "-q", "--no-ff", "--no-commit", "side")
    project.commit({"d/.env": SECRET})


def renamed_and_edited(project):
    for version in range(2):
        project.commit({"settings": f"{SECRET}{version}\n"})
    seen(project, "true")  # The archive now has it.
    (project.root / "settings").unlink()
    project.commit({"d/.env": f"{SECRET}more\n"})


def moved_out_of_git(project):
    project.commit({"settings": SECRET})
    (project.root / "settings").rename(project.root / ".env")


def excluded_later(project):
    project.commit({"d/notes": SECRET})
    assert "canary" in seen(project, EVERYTHING)
    project.write({"d/.patchbayignore": "notes"})


HIDING_PLACES = [
    removed, only_staged_once, stashed, in_a_session_ref, staged, tagged_as_a_blob, added_by_a_merge,
    renamed_and_edited, moved_out_of_git, excluded_later,
]  # fmt: skip


@pytest.mark.parametrize("hide", HIDING_PLACES)
def test_no_git_command_shows_a_secret(project, hide):
    project.commit({"a": "1"}, "The first")
    hide(project)
    for history in ("auto", "on", "off"):
        shown = seen(project, EVERYTHING, history=history)
        assert "canary" not in shown and ("The first" in shown) == (history != "off")


@pytest.mark.parametrize("history", ["on", "off"])
@pytest.mark.parametrize("later_commits", [0, 3])
@pytest.mark.parametrize("is_on_a_branch", [False, True])
def test_what_the_user_took_out_of_the_history_leaves_the_copy(
    project, monkeypatch, history, later_commits, is_on_a_branch
):
    monkeypatch.setattr(archive, "_RECENT_COMMITS", 2)
    for number in range(4):
        project.commit({"a": str(number)})
    good = project.git("rev-parse", "HEAD")
    project.commit({"a": SECRET})
    for number in range(later_commits):
        project.commit({"b": str(number)})
    assert "canary" in seen(project, EVERYTHING, history=history)
    project.git("rm", "-q", "--cached", "--ignore-unmatch", "b")
    if is_on_a_branch:
        project.git("branch", "leak")
    project.git("reset", "-q", "--hard", good)
    if is_on_a_branch:
        seen(project, "true", history=history)
        project.git("branch", "-qD", "leak")
    assert "canary" not in seen(project, EVERYTHING, history=history)
    count = seen(project, "git fsck --no-dangling && git rev-list --count HEAD", history=history)
    assert count == ("4\n" if history == "on" else "1\n")


def test_a_tracked_secret_costs_nothing_but_its_content(project, sandbox):
    project.commit({"a": "1", "test.pem": SECRET, "empty.key": "", "empty": "", ".mcp.json": "{}"})
    project.git("tag", "v1")
    with copy_of(project, sandbox=sandbox, hold_back=[".mcp.json"]) as copy:
        script = "git status -s; git describe --tags --dirty; git rev-parse HEAD; git show HEAD:empty HEAD:test.pem"
        assert confined(copy, script).stdout == f"v1\n{project.git('rev-parse', 'HEAD')}\n{STAND_IN}"
        agent(
            copy, "printf 2 > a; git stash -q; git reset -q --hard; git stash pop -q; git commit -qam Mine; git gc -q"
        )
        assert (changed(copy), copy.commit_message(), copy.warnings) == ({"a": (b"1", b"2")}, "Mine", [])
        assert not copy.note_on_git and not (copy.folder() / ".mcp.json").exists()


def test_nothing_done_there_reaches_the_user(project, tmp_path, sandbox):
    project.commit({"a": "1"})
    remote = Project(tmp_path / "remote", "--bare")
    project.git("remote", "add", "origin", str(remote.root))
    project.git("push", "-qu", "origin", "main", "main:other")
    project.git("branch", "old")
    before = contents(tmp_path, skip=())
    with copy_of(project, sandbox=sandbox) as copy:
        script = (
            "echo 2 > a; git commit -qam x; git branch -qD old; git repack -qad; git prune; ! git push -q 2>/dev/null"
        )
        assert agent(copy, f"{script}; git rev-list --count @{{upstream}}..; git config remote.origin.url; :") == "1\n"
    assert contents(tmp_path, skip=()) == before
    assert seen(project, "git branch --format='%(refname:short)'; git log --format=%s") == "main\nold\nStart\n"


def test_a_filtered_file_is_changed_only_if_the_user_changed_it_and_no_filter_runs(project, tmp_path):
    for step in ("clean", "smudge"):
        project.git("config", "--global", f"filter.crypt.{step}", f"pwd >> {tmp_path}/ran; tr a-mn-z n-za-m")
    project.commit({".gitattributes": "*.txt filter=crypt", "a.txt": "one", "b.txt": "two", "c.txt": "three"})
    assert seen(project, "git status -s; git reset -q --hard; cat a.txt") == "one"
    project.write({"a.txt": "saved"})
    assert seen(project, "git status -s", buffers={"b.txt": b"unsaved"}) == " M a.txt\n M b.txt\n"
    assert set((tmp_path / "ran").read_text().split()) == {str(project.root)}


def test_a_kept_folder_follows_the_user_and_starts_git_only_then(project, monkeypatch):
    monkeypatch.setattr(archive, "_MOST_PACKS", 2)
    project.commit({"a": "1"})
    searched, search = [], archive.withheld_in
    monkeypatch.setattr(archive, "withheld_in", lambda *given: searched.append(len(given[1])) or search(*given))
    copy = Copy(project.root, settings := Settings(sandbox="none"))
    copy.keeps_folder = True

    def next_run(command):
        copy.start_again(settings)
        with copy:
            return agent(copy, command)

    for number in range(1, 5):
        time.sleep(0.06)  # Or the repository's files are too new for their stamps to be trusted.
        assert next_run("git rev-list --count HEAD; git fsck --no-dangling") == f"{number}\n"
        project.git("switch", "-qc", f"topic/{number}")
        project.commit({"a": f"version {number}"})
    time.sleep(0.06)
    assert next_run("git branch --show-current; git commit -q --allow-empty -m Mine") == "topic/4\n"
    assert searched == [1] * 5
    with monkeypatch.context() as patch:
        patch.setattr(Git, "run", lambda _, *args, **__: pytest.fail(f"git {args} was started"))
        assert next_run("git log -1 --format=%s") == "Start\n"
    copy.release_folder()


def test_a_run_does_not_wait_for_a_long_history(project, monkeypatch):
    project.commit({"a": "1", "key.pem": SECRET}, "The first")
    project.git("switch", "-qc", "work")
    project.write({"a": "2"})
    may_go_on, search = threading.Event(), archive.withheld_in
    monkeypatch.setattr(archive, "withheld_in", lambda *given: may_go_on.wait() and search(*given))
    monkeypatch.setattr(archive, "WAIT_SECONDS", 0)
    with copy_of(project) as copy:
        assert agent(copy, "git status -sb; git show HEAD:a") == "## work\n M a\n1"
        assert "canary" not in agent(copy, EVERYTHING) and "Set `history` to on" in copy.note_on_git
    may_go_on.set()
    archive._updates[project.root][0].result()
    monkeypatch.setattr(archive, "WAIT_SECONDS", 120)
    assert seen(project, "git log --format=%s") == "The first\n"


def test_a_huge_history_comes_only_when_asked_for(project, monkeypatch):
    project.commit({"a": "1"}, "The first")
    project.git("gc", "-q")
    monkeypatch.setattr(archive, "LARGEST_BYTES", 1)
    with copy_of(project) as copy:
        assert "The first" not in agent(copy, "git log") and "larger than" in copy.note_on_git
    assert "The first" in seen(project, "git log", history="on")
