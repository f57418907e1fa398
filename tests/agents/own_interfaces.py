"""What it takes to get each agent's own terminal interface to its prompt, in a new home."""

import json

# What is on its screen once it takes a prompt, its arguments, and what ends it.
INTERFACES = {
    "claude_code": ("accept edits on", ["--permission-mode=acceptEdits"], "/exit"),
    "codex": ("(?i)gpt-5.5", [], "/quit"),
    "opencode": ("Ask anything", [], "/exit"),
    "aider": (
        r"^\w*> *$",
        ["--no-stream", "--no-check-update", "--no-analytics", "--no-show-release-notes", "a.py"],
        "/exit",
    ),
}


def skip_first_questions(home, root):
    approved = {"approved": ["dummy-anthropic-key"], "rejected": []}
    projects = {str(root): {"hasTrustDialogAccepted": True}}
    state = {"hasCompletedOnboarding": True, "customApiKeyResponses": approved, "projects": projects}
    (home / ".claude.json").write_text(json.dumps(state))
    with (home / ".codex/config.toml").open("a") as config:
        config.write(f'[projects.{json.dumps(str(root))}]\ntrust_level = "trusted"\n')
        config.write('[notice.model_migrations]\n"gpt-5.5" = "gpt-6-sol"\n')  # It would advertise that model.
