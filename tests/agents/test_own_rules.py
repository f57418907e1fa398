"""What the user's own settings keep from an agent stays kept from it behind Patchbay."""

import json
import os
import re
import shutil

import pytest

from agents.cast import AGENTS, editor_for, tool
from support.model import Reply

PROFILE = """default_permissions = "mine"
permissions.mine = { extends = ":workspace", filesystem = { ":workspace_roots" = { private = "deny" } } }
"""


def claude_denies(rule):
    return json.dumps({"permissions": {"deny": [rule]}})


READS = {
    "claude_code": lambda path: tool("Read", file_path=path),
    "opencode": lambda path: tool("read", filePath=path),
    "codex": lambda path: AGENTS["codex"].shell(f"cat {path}"),
}
RULES = {
    "in the project": ("claude_code", ".claude/settings.json", lambda _: claude_denies("Read(/private/**)")),
    "ignored": ("claude_code", ".claude/settings.local.json", lambda _: claude_denies("Read(./private/**)")),
    "by a full path": (
        "claude_code",
        "~/.claude/settings.json",
        lambda root: claude_denies(f"Read(/{root}/private/**)"),
    ),
    "with comments": (
        "opencode",
        "opencode.jsonc",
        lambda _: '{"permission": {"read": {"*private/*": "deny",}}} // No.',
    ),
    "a forbidden command": (
        "codex",
        ".codex/rules/own.rules",
        lambda _: 'prefix_rule(pattern = ["cat", "private/x"], decision = "forbidden")',
    ),
    "a profile": ("codex", "~/.codex/config.toml", lambda _: PROFILE),
}


@pytest.mark.parametrize("sandbox", ["bubblewrap", "landlock", "none"])
@pytest.mark.parametrize("rule", RULES)
def test_a_denied_file_does_not_reach_the_model(project, model, home, rule, sandbox):
    name, place, text = RULES[rule]
    project.commit({"private/x": "canary\n", "public/x": "for all\n", ".gitignore": "*.local.json\n"})
    file = home / place[2:] if place.startswith("~/") else project.root / place
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text(project.root) + (file.read_text() if file.exists() else ""))
    model.replies = [READS[name]("private/x"), READS[name]("public/x"), Reply(text="Done.")]
    with editor_for(project, AGENTS[name], model, sandbox=sandbox) as editor:
        run = editor.edit("a.py")
    assert (run["error"], run["status"]) == (None, "no_change")
    assert ("canary" in model.requests[-1].body, "for all" in model.requests[-1].body) == (False, True)


def test_a_subagent_gets_no_worktree_of_its_own(project, model):
    subagent = tool(
        "Agent", description="Edit", prompt="Change it.", subagent_type="general-purpose", isolation="worktree"
    )
    model.replies = [subagent, Reply(text="Done.")]
    with editor_for(project, AGENTS["claude_code"], model) as editor:
        run = editor.edit("a.py")
    assert (run["status"], run["warnings"], len(model.requests)) == ("no_change", [], 2)
    assert "without `isolation`" in model.requests[-1].body


ASKING = {
    "claude_code": (".claude/settings.json", json.dumps({"permissions": {"ask": ["Bash(touch:*)"]}})),
    "opencode": ("opencode.json", json.dumps({"permission": {"bash": {"touch *": "ask"}}})),
    "codex": (".codex/rules/own.rules", 'prefix_rule(pattern = ["touch"], decision = "prompt")'),
}


@pytest.mark.parametrize("name", ASKING)
def test_a_rule_that_says_to_ask_holds_although_the_agent_is_confined(project, model, name):
    agent = AGENTS[name]
    project.commit(dict([ASKING[name]]))
    model.replies = [agent.shell("touch asked"), agent.shell("cp a.py free"), Reply(text="Done.")]
    with editor_for(project, agent, model, {"allowed_tools": None} if name == "claude_code" else {}) as editor:
        run = editor.edit("a.py")
    assert run["files_changed"] == ["free"] and "touch asked" in run["warnings"][0]


def test_where_sandboxes_do_not_nest_the_programs_own_holds(project, model, home):
    """The stand-in does what the AppArmor profile of current Ubuntu does."""
    forbidding = f'#!/bin/sh\nexec {shutil.which("bwrap")} --unshare-user --disable-userns "$@"\n'
    project.write({home / "bin/bwrap": forbidding, home / ".codex/config.toml": PROFILE})
    (home / "bin/bwrap").chmod(0o755)
    project.commit({"private/x": "canary\n"})
    agent, env = AGENTS["codex"], {"PATH": f"{home}/bin:{os.environ['PATH']}"}
    model.replies = [agent.shell("cat private/x; echo done > made"), Reply(text="Done.")]
    with editor_for(project, agent, model, env=env, permissions="deny") as editor:
        run = editor.edit("a.py")
    assert run["files_changed"] == ["made"] and "canary" not in model.requests[-1].body


@pytest.mark.parametrize("sandbox", ["bubblewrap", "landlock", "none"])
def test_claude_code_has_its_memory_of_the_project(project, model, home, sandbox):
    name = re.sub("[^A-Za-z0-9]", "-", str(project.root))
    project.write({home / f".claude/projects/{name}/memory/MEMORY.md": "- The user likes tabs.\n"})
    with editor_for(project, AGENTS["claude_code"], model, sandbox=sandbox) as editor:
        assert editor.edit("a.py")["error"] is None
    assert "The user likes tabs." in model.requests[-1].body
