"""The daily jobs, and the commands that plain editors reach through pages."""

import subprocess

import pytest

from editors.terminal.test_review import change, changed
from editors.terminal.users import Emacs, Helix, Neovim, PluginNeovim
from support.model import SUBMIT, Reply, edit
from support.project import LINES, PATCHBAY


def users(*kinds):
    return pytest.mark.parametrize("user", kinds, indirect=True, ids=lambda kind: kind.name)


@users(PluginNeovim, Helix, Emacs)
def test_a_reviews_finding_is_shown_at_its_line_and_fixed(user, project, model, settings):
    settings(review="apply")
    project.commit({"a.py": LINES})
    project.write({"a.py": changed(5)})
    fix = Reply([edit("a.py", "line_5 = 500", "line_5 = 50"), SUBMIT])
    model.replies = [Reply(text="One fault.\n\na.py:5: error: Too large"), fix]
    screen = user.start("a.py")
    user.command("review")
    user.read("answer")
    screen.see("One fault.")
    user.open("a.py")
    user.go(5)
    if "neovim" in user.name:  # Opening the file again takes its diagnostics away for a moment.
        screen.see(r"^a\.py .* 5,1")
    screen.see(
        r"line_5 = 500[\s\S]{0,200}Too large|Too large[\s\S]*line_5 = 500"
        if user.name == "helix"
        else "500 .*Too large"
    )
    user.action('Fix "Too large')
    screen.see("claude changed a.py")
    user.saved({"a.py": changed(5).replace("500", "50")})
    assert "line 5: Too large" in model.requests[1].body


@users(PluginNeovim, Emacs)
def test_a_commit_message_is_put_in_the_commits_buffer(user, project, model):
    project.commit({"a.py": LINES})
    project.write({"a.py": changed(5), ".git/COMMIT_EDITMSG": "\n# Please enter the message.\n"})
    project.git("add", "a.py")
    model.replies = [Reply(text="Raise five\n\nIt was too small.")]
    screen = user.start("a.py")
    user.visit(".git/COMMIT_EDITMSG")
    screen.see("Please enter")
    user.command("commit-message")
    screen.see(r"It was too small.*\n.*\n# Please enter")
    user.saved({".git/COMMIT_EDITMSG": "Raise five\n\nIt was too small.\n\n# Please enter the message.\n"})
    assert "+line_5 = 500" in model.requests[0].body


@users(PluginNeovim, Neovim, Helix, Emacs)
def test_a_merge_conflict_is_resolved(user, project, model, settings):
    settings(review="apply")
    project.commit({"a.py": "n = 1\n"})
    project.git("switch", "-qc", "other")
    project.commit({"a.py": "n = 2\n"})
    project.git("switch", "-q", "main")
    project.commit({"a.py": "n = 3\n"})
    assert subprocess.run(["git", "merge", "other"], cwd=project.root, capture_output=True).returncode == 1
    model.replies = [Reply([edit("a.py", project.read("a.py").decode(), "n = 5\n"), SUBMIT])]
    screen = user.start("a.py")
    user.go(2)
    user.command("resolve")
    screen.see("claude changed a.py")
    user.saved({"a.py": "n = 5\n"})


@users(Neovim, Helix, Emacs)
def test_a_conversation_is_a_document_that_is_continued(user, project, model):
    project.commit({"a.py": LINES})
    model.replies = [Reply(text="Five or six."), Reply(text="Five is rounder."), change(5)]
    screen = user.start("a.py")
    user.ask("Which could grow?")
    user.read("answer")
    screen.see("Five or six.")
    user.enter_page()
    user.action("Show the conversation")
    screen.see("Your next turn")
    user.continue_page("Which is better,\rand why?", "ask")
    user.read("answer")
    screen.see(r"Five or six[\s\S]*Five is rounder[\s\S]*Your next turn")
    user.continue_page("Do that", "do")
    screen.see("claude proposes")
    user.action("Show the diff")
    screen.see("diff --git")
    assert all(said in model.requests[2].body for said in ("Five or six.", "better,\\nand why?", "Do that"))

    user.command("reject")
    screen.see("is rejected")
    user.command("reopen")
    screen.see("claude proposes")
    user.action("Show the conversation")
    screen.see("You:.. Do that")
    user.action("List the runs")
    screen.see(r"## Do that.*\n.*claude proposes 1 hunk in a.py \(\$0")
    user.find("Which could")
    user.action("Show this run")
    screen.see("Your next turn")
    user.action("Show the status")
    screen.see(r"Today has cost \$0\.0")


TEAM = """
inputs: {rate: 1}
agents: [{name: a, backend: 'shell:grep -o Rate=.. > b.txt'}]
tasks: [{agent: a, description: 'Rate={rate}'}]
"""


@users(Helix, Emacs)
def test_a_race_a_team_and_trust(user, project, model, settings):
    settings(review="apply")
    project.commit({"a.py": LINES, "team.yaml": TEAM})
    model.replies = lambda _: change(5)
    screen = user.start("a.py")
    calls = {
        "trust": ("", "", "now trusted"),
        "race": ('{"prompt": "Raise", "backends": ["claude", "gemini"]}', "claude,gemini\rRaise\r", "changed a.py"),
        "team": ('{"file": "team.yaml", "inputs": {"rate": "19"}}', "team.yaml\r19\r", "team changed b.txt"),
    }
    for verb, (argument, answers, outcome) in calls.items():
        if user.name == "helix":
            screen.enter(f":lsp-workspace-command patchbay.{verb} {argument}")
        else:
            screen.type(f"\x1bxpatchbay-{verb}\r{answers}")
        screen.see(outcome)
    user.saved({"a.py": changed(5), "b.txt": "Rate=19\n"})


def test_helix_shows_the_doctor_before_any_run(sit_at, home, project):
    project.commit({"a.py": LINES})
    (home / "bin/patchbay").symlink_to(PATCHBAY)
    screen = sit_at(Helix).start("a.py")
    screen.enter(":sh patchbay doctor")
    screen.see("claude, ready")


def test_emacs_has_keys_for_the_preview_the_status_the_doctor_and_a_rewind(sit_at, project, model, settings):
    settings(review="apply")
    project.commit({"a.py": LINES})
    model.replies = [change(5), change(10)]
    user = sit_at(Emacs)
    screen = user.start("a.py")
    user.edit("Raise five")
    screen.see("claude changed a.py")
    user.follow_up("edit", "And ten")
    screen.see(r"changed a.py \(.*conversation")
    user.command("rewind")
    screen.see("1. Raise five")
    screen.enter("1\t")
    screen.see("is back at")
    user.saved({"a.py": changed(5)})
    user.command("status")
    screen.see(r"claude is ready. Today has cost \$0.0\d. Runs to finish: 1")
    user.command("preview")
    screen.see("Finishing would make 1 commit")
    user.command("doctor")
    screen.see(r"\| gemini")
