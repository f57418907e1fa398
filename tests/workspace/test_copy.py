"""A copy's start, and its changes against that start."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from patchbay import limits
from patchbay.errors import Cancelled, PatchbayError
from patchbay.git.command import Git
from patchbay.process.cancel import Cancel
from patchbay.records import EXECUTABLE, LINK, FileChange, FileState
from patchbay.settings.model import Settings
from patchbay.workspace.copy import Copy
from patchbay.workspace.pool import copies_folder
from support.copies import agent, changed, confined, contents, copy_of

ODD_NAMES = ["-rf", "a b", "x\ny", "*", ":(top)", 'q"\\', "é中", "end ", "a\tb"]


def test_a_small_edit_makes_no_folder_and_asks_git_once(project, monkeypatch):
    project.commit({"src/a.py": "1", ".gitignore": "*.log\n"})
    calls, run = [], Git.run
    monkeypatch.setattr(Git, "run", lambda git, *args, **options: calls.append(args[0]) or run(git, *args, **options))
    with copy_of(project) as copy:
        assert copy.read("AGENTS.md") is None
        copy.write("src/a.py", FileState(b"2"))
        assert changed(copy) == {"src/a.py": (b"1", b"2")}
    assert calls == ["config"] and not copies_folder().exists() and project.read("src/a.py") == b"1"


def test_what_was_read_or_unsaved_stays_the_start_whatever_the_user_saves(project):
    project.commit({"read": "start", "unsaved": "disk", "unread": "start", "written": "start"})
    with copy_of(project, {"unsaved": b"buffer", "new/unsaved": b"buffer", ".env": b"canary"}) as copy:
        copy.peek("unread"), copy.read("read"), copy.read("absent"), copy.write("written", FileState(b"model"))
        project.write({"read": "saved", "absent": "saved", "written": "saved", "unread": "later"})
        start = {"read": b"start", "unsaved": b"buffer", "new/unsaved": b"buffer", "unread": b"later"}
        assert contents(copy.folder()) == start | {"written": b"model"}
        project.write({"unread": "saved", "unsaved": "saved"})
        agent(copy, "for f in read unsaved new/unsaved unread; do printf agent > $f; done")
        assert changed(copy) == {path: (data, b"agent") for path, data in start.items()} | {
            "written": (b"start", b"model")
        }
    with copy_of(project) as copy:
        assert contents(copy.folder()) == contents(project.root)


def test_a_look_at_the_work_so_far_does_not_wait_for_the_folder_to_be_filled(project):
    project.commit({f"{number}.py": "" for number in range(500)})
    looks = []
    with ThreadPoolExecutor() as other:

        def look(_):
            looks.append(other.submit(copy.changes_so_far).result(30))

        with Copy(project.root, Settings(), progress=look) as copy:
            copy.folder()
            assert looks[0] is None and copy.changes_so_far() == []


def test_a_buffer_that_was_opened_through_a_link_belongs_to_its_target(project):
    project.commit({"a": "disk"})
    (project.root / "link").symlink_to("a")
    with copy_of(project, {"link": b"buffer"}) as copy:
        assert contents(copy.folder()) == {"a": b"buffer", "link": "-> a"}


def test_modes_links_and_odd_names(project, sandbox):
    project.commit(dict.fromkeys([*ODD_NAMES, os.fsdecode(b"\xff"), "plain", "tool"], "1"))
    (project.root / "tool").chmod(0o755)
    (project.root / "link").symlink_to("plain")
    with copy_of(project, sandbox=sandbox) as copy:
        assert contents(copy.folder()) == contents(project.root)
        assert agent(copy, "git status -s; chmod +x plain; chmod -x tool; ln -sf tool link") == " M tool\n?? link\n"
        assert copy.changes() == [
            FileChange("link", FileState(b"plain", LINK), FileState(b"tool", LINK)),
            FileChange("plain", FileState(b"1"), FileState(b"1", EXECUTABLE)),
            FileChange("tool", FileState(b"1", EXECUTABLE), FileState(b"1")),
        ]
        agent(copy, "rm -- *")
        assert [change.path for change in copy.changes() if change.after is None] == sorted(contents(project.root))
        assert copy.warnings == []


def test_secrets_are_neither_in_the_folder_nor_in_its_history(project, home):
    (home / "outside").write_text("canary")
    for name, target in {
        "a": ".env",
        "b": home / "outside",
        "c": f"../{home.name}",
        "d": project.root / ".env",
    }.items():
        (project.root / name).symlink_to(target)
    project.commit({"server.pem": "canary", "mine": "canary", ".gitignore": "private/\n"})
    project.write({".env": "canary", "private/notes": "canary"})
    with copy_of(project, exclude=("mine",)) as copy:
        assert contents(copy.folder()) == {".gitignore": b"private/\n", "a": "-> .env"}
        assert "canary" not in agent(copy, "git cat-file --batch-all-objects --batch")
        assert copy.warnings == [
            "Left out of the copy (a link that is absolute or leads outside the project): b, c, d."
        ]
        with pytest.raises(PatchbayError, match="`exclude`"):
            copy.read("private/notes")


def test_a_tracked_folder_that_became_a_link_to_outside_leaks_nothing(project, home):
    project.commit({"d/a": "1"})
    for _ in range(2):
        with copy_of(project) as copy:
            listed, held = copy.paths(), contents(copy.folder())
        if not (project.root / "d").is_symlink():
            (project.root / "d").rename(home / "d")
            (project.root / "d").symlink_to(home / "d")
    assert (listed, held) == (["d"], {})


def test_ignored_excluded_and_litter_files_are_no_change(project):
    project.commit({".gitignore": "*.log\n"})
    with copy_of(project) as copy:
        agent(copy, "mkdir __pycache__ out; touch __pycache__/a a.log .env out/a kept; echo out/ > .gitignore")
        assert list(changed(copy)) == [".gitignore", "kept"]
        assert copy.warnings == ["Left out of the change (excluded): .env."]


def test_held_back_files_are_absent_but_not_deleted_or_replaced(project):
    project.commit({"a": "", ".claude/settings.json": "{}"})
    for hold_back in ([], [".claude/"], [], [".claude/"]):
        with copy_of(project, hold_back=hold_back) as copy:
            assert (copy.folder() / ".claude").exists() == (not hold_back)
            assert (copy.changes(), copy.warnings) == ([], [])
    with copy_of(project, hold_back=hold_back) as copy:
        agent(copy, "mkdir .claude; echo x > .claude/settings.json")
        assert copy.changes() == [] and "held back): .claude/settings.json" in copy.warnings[0]


def test_huge_files(project, monkeypatch):
    monkeypatch.setattr(limits, "UNTRACKED_FILE_BYTES", 99)
    monkeypatch.setattr(limits, "FILE_BYTES", 99)
    project.commit({"tracked": "x" * 100, "touched": "x" * 100})
    project.write({"untracked": "x" * 100})
    with copy_of(project) as copy:
        assert sorted(contents(copy.folder())) == ["touched", "tracked"]
        agent(copy, "cp tracked new; echo >> tracked; touch touched")
        assert copy.changes() == []
        assert [warning.rpartition(": ")[2] for warning in copy.warnings] == ["untracked.", "new, tracked."]


def test_too_large_a_change_is_refused(project, monkeypatch):
    monkeypatch.setattr(limits, "PROPOSAL_FILES", 2)
    with copy_of(project) as copy, pytest.raises(PatchbayError, match="larger than 2 files"):
        agent(copy, "touch a b c")
        copy.changes()


@pytest.mark.parametrize("real", [False, True])
def test_applied_changes_count(project, real):
    project.commit({"old": "1", "d/a": "2"})
    one, two = FileState(b"1"), FileState(b"2")
    with copy_of(project) as copy:
        if real:
            copy.folder()
        copy.apply([FileChange("d", one, one, renamed_from="old"), FileChange("d/a", two, None)])
        expected = {"d": (None, b"1"), "d/a": (b"2", None), "old": (b"1", None)}
        assert changed(copy) == expected
        assert contents(copy.folder()) == {"d": b"1"} and changed(copy) == expected


def test_what_a_check_writes_is_no_part_of_the_change(project, sandbox):
    project.commit({"edited": "1", "deleted": "1", "d/other": "1"})
    with copy_of(project, sandbox=sandbox) as copy:
        agent(copy, "echo 2 > edited; rm deleted; echo 2 > new")
        before = changed(copy), contents(copy.folder())
        with copy.scratch_writes():
            copy.apply(change.reversed() for change in copy.changes())
            script = "cat edited; rm -r d; touch d junk; mkdir new; touch new/x; echo junk > .gitignore"
            assert confined(copy, script).stdout == "1"
        assert (changed(copy), contents(copy.folder())) == before


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("true", None),
        ("git commit -qam 'One\n\nWhy.'", "One\n\nWhy."),
        ("git checkout -qb mine; git commit -qam One; git commit -q --allow-empty -m Two; git gc -q", "One\n\nTwo"),
        ("git checkout -q --detach; git commit -qa --amend --no-edit", None),
        ("git commit -qam One; rm -rf .git", None),
    ],
)
def test_the_agents_commits(project, home, script, message):
    project.commit({"a": "1"})
    (home / "pre-commit").write_text("#!/bin/sh\nexit 1\n")
    (home / "pre-commit").chmod(0o755)
    (home / ".gitconfig").write_text(f"[core]\nhooksPath = {home}\n[commit]\ngpgSign = true\n")
    with copy_of(project) as copy:
        agent(copy, f"set -e; printf 2 > a; {script}")
        assert (copy.commit_message(), changed(copy)) == (message, {"a": (b"1", b"2")})


def test_without_a_sandbox_a_write_to_the_real_project_is_named(project):
    project.commit({"a": "1", "b": "1", "c": "1", "key.pem": "1"})
    with copy_of(project) as copy:
        agent(copy, f"cd {project.root}; printf 2 > a; rm b; touch new key.pem")
        assert copy.changes() == [] and ": a, b, key.pem, new. " in copy.warnings[0]


def test_a_first_copy_reports_progress_and_can_be_cancelled(project):
    project.write({f"d/{number}": "" for number in range(600)})
    cancel, reports = Cancel(), []
    with pytest.raises(Cancelled), Copy(project.root, Settings(), {}, cancel, lambda _: cancel.stop()) as copy:
        copy.folder()
    with Copy(project.root, Settings(sandbox="none"), progress=reports.append) as copy:
        assert agent(copy, "git status -suall | wc -l").split() == ["600"]
    assert "Copying the project: 500 of 600 files" in reports


def test_a_vouched_file_is_in_the_copy_without_its_ignored_neighbours(project):
    project.commit({".gitignore": "mine/\n"})
    project.write({"mine/a.py": "1", "mine/private.py": "canary", "mine/.env": "canary"})
    with Copy(project.root, Settings(sandbox="none"), vouched=["mine/a.py", "mine/.env"]) as copy:
        assert copy.paths("mine") == ["mine/a.py"]
        assert agent(copy, "cat mine/* mine/.e* 2>&-; printf 2 > mine/a.py") == "1"
        assert changed(copy) == {"mine/a.py": (b"1", b"2")}
    with copy_of(project) as copy:
        assert list(contents(copy.folder())) == [".gitignore"]
