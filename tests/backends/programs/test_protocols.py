"""What the real Codex, OpenCode and ACP agents cannot be made to send."""

import json
import sys

import pytest

from patchbay.backends.interface import ListedTodo
from patchbay.errors import Cancelled
from support import acp_agent
from support.live_programs import IMAGE, last, talking_to

SAMPLE = {"command": [sys.executable, acp_agent.__file__]}
ECHO = """
import json, sys
for line in sys.stdin:
    print("not JSON", '{"method": 5}', '{"method": "session/update"}', '{"id": "x", "method": "?"}', sep="\\n")
    if "method" in (asked := json.loads(line)) and "id" in asked and sys.argv[0].endswith("odd"):
        print(json.dumps({"id": asked["id"], "result": [1]}), flush=True)
"""


def test_an_acp_agents_requests_are_ruled_on_by_their_kind(project, tmp_path):
    project.commit({"a.py": ""})

    def decision(**tool):
        asked, turn = len(talk.user.asked), tool.pop("turn", {})
        talk.user.answers = [True]
        return talk.say(json.dumps({"tool": tool}), **turn).output, [each.text for each in talk.user.asked[asked:]]

    def at(path):
        return [{"path": str(path)}]

    with talking_to("acp", SAMPLE, project, sandbox="none", check_command="make test") as talk:
        folder = talk.agent.workplace.files.visible_folder()
        assert decision(kind="edit", locations=at(folder / "a.py")) == ("allow_once", [])
        assert decision(kind="edit", locations=at(folder / "a.py"), turn={"read_only": True}) == ("reject_once", [])
        assert decision(kind="edit", locations=at(project.root / "a.py")) == ("reject_once", [])
        (folder / "link").symlink_to(tmp_path)
        assert "outside the project" in decision(kind="edit", locations=at(folder / "link/x"))[1][0]
        assert "outside the project" in decision(kind="read", locations=at(folder / "../x"))[1][0]
        assert decision(kind="execute", rawInput={"command": ["/bin/sh", "-c", "make test"]}) == ("allow_once", [])
        assert "./sh -c" in decision(kind="execute", rawInput={"command": ["./sh", "-c", "make test"]})[1][0]
        assert "may run any command" in decision(kind="execute", title="make test")[1][0]
        assert decision(kind="fetch", title="https://a.example") == (
            "allow_once",
            ["Let the agent fetch https://a.example?"],
        )
        assert len(talk.warnings) == 2
        plan = {"kind": "switch_mode", "content": [{"type": "content", "content": {"type": "text", "text": "Do so."}}]}
        assert talk.say(json.dumps({"tool": plan}), read_only=True).plan == "Do so."


def test_an_acp_agents_form_and_list_reach_the_user_and_it_outlives_a_cancel_and_an_image(project):
    fields = {
        "size": {"type": "integer", "title": "Size"},
        "colour": {"type": "string", "oneOf": [{"const": "r", "title": "Red"}]},
        "is_sure": {"type": "boolean"},
    }
    form, todo = json.dumps({"form": {"properties": fields, "required": ["size"]}}), '{"todo": "Read"}'
    with talking_to("acp", SAMPLE, project) as talk:
        process = talk.say(todo).output
        assert last(talk, ListedTodo).items == [{"text": "Read", "status": "pending"}]
        talk.user.answers = ["many", "3", "Red", "No"]
        assert json.loads(talk.say(form).output) == {"size": 3, "colour": "r", "is_sure": False}
        assert "integer" in talk.user.asked[1][0] and talk.say(form).output == '"decline"'
        talk.user.answers = [talk.cancel]
        with pytest.raises(Cancelled):
            talk.say('{"tool": {"kind": "execute"}}')
        assert "cannot take images" in talk.say(todo, images=[IMAGE]).error
        assert talk.say(todo).output == process


@pytest.mark.parametrize("name", ["codex", "acp", "opencode"])
@pytest.mark.parametrize("habit", ["odd", "silent"])
def test_a_program_that_sends_garbage_or_nothing_fails_the_turn(project, tmp_path, name, habit):
    program = tmp_path / habit
    program.write_text(f"#!{sys.executable}\n{ECHO}")
    program.chmod(0o755)
    answers = habit == "odd" and name != "opencode"  # OpenCode is not spoken to until it says where it listens.
    options = {"cli_path": str(program), "env": {"OPENAI_API_KEY": "dummy"}, "timeout": 60 if answers else 0.3}
    with talking_to(name, options, project) as talk:
        assert ("cannot read" if answers else "timed out") in talk.say("Go.").error
