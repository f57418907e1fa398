"""The official TypeScript client library, through `patchbay acp`, to real Claude Code."""

import json
import subprocess
from pathlib import Path

from agents.cast import AGENTS, PROGRAMS
from support.model import Reply
from support.project import PATCHBAY

CLAUDE = AGENTS["claude_code"]


def test_a_conversation_with_a_permission_and_a_landing(project, home, model):
    (home / ".config/patchbay").mkdir(parents=True)
    settings = CLAUDE.settings(model, allowed_tools=["Read"]) | {"sandbox": "none"}  # A confined command asks nothing.
    (home / ".config/patchbay/config.yaml").write_text(json.dumps(settings))
    command, file = "python3 -c 'print(6 * 7)'", project.root / "a.py"
    model.replies = [Reply(text="It is one."), CLAUDE.shell(command), *CLAUDE.script(Path("a.py"), "n = 1", "n = 2")]
    client = ["node", Path(__file__).with_name("acp_client.mjs"), PROGRAMS / "acp-client", PATCHBAY]
    prompts = ["What is n?", "Raise it", "/finish"]
    done = subprocess.run([*client, *prompts], cwd=project.root, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, ""), done.stderr  # It has what breaks the library's schema.
    seen = json.loads(done.stdout)
    permission, proposal = seen["asked"]
    assert command in permission["content"][0]["content"]["text"]
    assert proposal["content"] == [{"type": "diff", "path": str(file), "oldText": "n = 1\n", "newText": "n = 2\n"}]
    assert (seen["written"], seen["endings"]) == ([str(file)], ["end_turn"] * 3) and "It is one." in seen["words"]
    assert project.changed_lines("HEAD") == ["-n = 1", "+n = 2"]
