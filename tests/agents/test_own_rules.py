"""What the user's own settings keep from an agent stays kept from it behind Patchbay."""

import json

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
    "a profile": ("codex", "~/.codex/config.toml", lambda _: PROFILE),
}


@pytest.mark.parametrize("sandbox", ["auto", "none"])
@pytest.mark.parametrize("rule", RULES)
def test_a_denied_file_does_not_reach_the_model(project, model, home, rule, sandbox):
    name, place, text = RULES[rule]
    project.commit({"private/x": "canary\n", "public/x": "for all\n", ".gitignore": "*.local.json\n"})
    file = home / place[2:] if place.startswith("~/") else project.root / place
    file.parent.mkdir(exist_ok=True)
    file.write_text(text(project.root) + (file.read_text() if file.exists() else ""))
    model.replies = [READS[name]("private/x"), READS[name]("public/x"), Reply(text="Done.")]
    with editor_for(project, AGENTS[name], model, sandbox=sandbox) as editor:
        assert editor.edit("a.py")["error"] is None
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
