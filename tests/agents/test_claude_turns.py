"""Claude Code's turns, taken straight from its backend: what only it has, and what a run does not show."""

import base64
import json
import sys
import time
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil
import pytest

from agents.cast import AGENTS, SONNET, alone, tool
from agents.test_claude_code import MCP_SERVER
from agents.test_live import OTHER_COMMAND, PLAN, claude_plan, claude_question, in_order
from patchbay.backends.interface import (
    NOBODY_TO_ANSWER,
    AttachedImage,
    CodingAgentConfig,
    ListedTodo,
    OfferedCommands,
    Remembered,
    Turn,
    User,
    Warned,
    Workplace,
)
from patchbay.backends.programs.claude.program import ClaudeCode
from patchbay.errors import Cancelled
from patchbay.process.background import in_background
from patchbay.process.cancel import Cancel
from patchbay.settings.model import McpServer, Settings, ToolSettings
from patchbay.tools.commands import Ruling
from patchbay.workspace.copy import Copy
from support.editor import until
from support.model import Call, Reply

CLAUDE = AGENTS["claude_code"]
PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
IMAGE = AttachedImage("dot.png", "image/png", base64.b64decode(PIXEL))
ID_KEYS = ("id", "tool_use_id")  # Of a tool call, and of its result.
NOTES = {"command": sys.executable, "args": ["-c", MCP_SERVER]}


@dataclass
class AgreeableUser(User):
    asked: list = field(default_factory=list)
    steering: list = field(default_factory=list)

    def permit(self, request, withdrawn=None):
        self.asked.append(request.text)
        return Ruling("allow")

    def take_steering(self):
        taken, self.steering = self.steering, []
        return taken

    def return_steering(self, messages):
        self.steering[:0] = messages


class Talk:
    """One conversation. Each turn goes on from what the agent last remembered."""

    def __init__(self, agent):
        self.agent, self.files, self.user, self.events = agent, agent.workplace.files, AgreeableUser(), []

    def say(self, prompt="Go.", **turn):
        resume = next((event.resume for event in reversed(self.of(Remembered))), None)
        return self.agent.take_turn(Turn(prompt, **{"resume": resume, "user": self.user, **turn}), self.events.append)

    def of(self, kind):
        return [event for event in self.events if isinstance(event, kind)]

    @property
    def changed(self):
        return [change.path for change in self.files.changes()]


@pytest.fixture
def talk(project, model):
    with ExitStack() as stack:

        def opened(options=None, sandbox="auto", **workplace):
            own = CLAUDE.options(model) | {"allowed_tools": None} | (options or {})
            backend = ClaudeCode(CodingAgentConfig("claude_code", own["model"], agent_specific=own))
            held_back = () if workplace.get("trusted") else backend.held_back
            copy = stack.enter_context(Copy(project.root, Settings(sandbox=sandbox), hold_back=held_back))
            agent = backend.open(Workplace(copy, **workplace))
            stack.callback(agent.close)
            return Talk(agent)

        yield opened


def commands(*lines):
    return Reply(calls=[Call("Bash", {"command": line}) for line in lines])


@pytest.mark.parametrize("options", [{}, {"bare": True}, {"permission_mode": "bypassPermissions"}])
@pytest.mark.parametrize(("tools", "made", "setting"), [
    (ToolSettings(shell=False), [], "tools.shell"),
    (ToolSettings(shell=True, allowed_commands=("touch",)), ["made"], "tools.allowed_commands"),
])  # fmt: skip
def test_the_policy_binds_what_claude_would_run_unasked(talk, model, options, tools, made, setting):
    model.replies = [commands("touch made", "rm a.py", "touch x && rm other.py", "echo $((6 * 7000))")]
    env = CLAUDE.options(model)["env"] | {"IS_SANDBOX": "1"}  # Else root may not bypass permissions.
    claude = talk(options | {"allowed_tools": ["Bash"], "env": env}, tools=tools)
    assert (claude.say().error, claude.changed, claude.user.asked) == (None, made, [])
    assert "42000" not in model.requests[1].body
    assert claude.of(Warned) and all(setting in warning.text for warning in claude.of(Warned))


def test_without_a_sandbox_it_reads_and_changes_the_copy_unasked_and_asks_for_the_rest(talk, project, model, tmp_path):
    (tmp_path / "note").write_text("far away")
    model.replies = [
        commands("ls", "touch made", "python3 -V", OTHER_COMMAND),
        tool("Read", file_path=str(tmp_path / "note")),
        tool("Write", file_path=".claude/settings.local.json", content="{}"),
    ]
    claude = talk(sandbox="none", check_command="python3 -V")
    assert (claude.say().error, claude.changed, claude.of(Warned)) == (None, ["made"], [])
    assert claude.user.asked == [
        f"Run this command outside a sandbox?\n{OTHER_COMMAND}",
        f"Let the agent read {tmp_path}/note, outside the project?",
        "Let the agent change .claude/settings.local.json?",
    ]


def test_no_permission_lets_it_edit_the_real_project(talk, project, model):
    model.replies = [tool("Write", file_path=str(project.root / "new.py"), content="1")]
    claude = talk(sandbox="none")
    claude.say()
    assert not (project.root / "new.py").exists() and "the copy" in claude.of(Warned)[0].text


def test_a_question_is_no_planning_task_and_runs_commands_but_no_edit_even_by_a_rule(talk, project, model):
    claude = talk({"allowed_tools": ["Edit"]}, sandbox="none")
    for read_only in (True, False, True):
        model.requests.clear()
        model.replies = [commands("grep -c 1 other.py", "touch made"), tool("Write", file_path="b.py", content="1")]
        outcome = claude.say(read_only=read_only)
        assert (outcome.error, outcome.plan, claude.changed) == (
            None,
            None,
            ["made"] if read_only else ["b.py", "made"],
        )
        assert "Plan mode is active" not in model.requests[-1].body
        for path in claude.changed:
            claude.files.write(path, None)
    assert claude.user.asked == ["Run this command outside a sandbox?\ntouch made"] * 2  # Once in each question.


@pytest.mark.parametrize("planning", [claude_plan(PLAN), [tool("ExitPlanMode", plan=PLAN)]], ids=["filed", "inline"])
def test_a_plan_ends_the_turn_at_once(talk, project, model, planning):
    model.replies = in_order(*planning, *CLAUDE.script(project.root / "a.py", "n = 1", "n = 2"))
    claude = talk()
    outcome = claude.say(read_only=True)
    assert (outcome.error, outcome.plan, len(model.requests)) == (None, PLAN, len(planning))
    assert (claude.say().plan, claude.changed, claude.user.asked, claude.of(Warned)) == (None, ["a.py"], [], [])


def test_permission_mode_plan_carries_out_the_approved_plan(talk, project, model):
    model.replies = in_order(*claude_plan(PLAN)[1:], *CLAUDE.script(project.root / "a.py", "n = 1", "n = 2"))
    claude = talk({"permission_mode": "plan"})
    assert claude.say().plan == PLAN
    assert (claude.say().error, claude.changed, claude.user.asked) == (None, ["a.py"], [])


@pytest.mark.parametrize("retold", ["", "Go."])
def test_an_edit_stops_to_plan_only_in_a_conversation(talk, model, retold):
    model.replies = [tool("EnterPlanMode")]
    assert talk().say(retold=retold).error is None
    assert ("Entered plan mode" in model.requests[1].body) == bool(retold)


def test_it_goes_back_to_an_earlier_turn_and_pays_only_for_the_new_one(talk, model):
    claude = talk()
    first = claude.say("A good start.")
    claude.say("A wrong turn.")
    assert claude.say(resume=first.resume).cost == pytest.approx(SONNET)
    assert "A good start." in model.requests[-1].body and "A wrong turn." not in model.requests[-1].body


@pytest.mark.parametrize("ending", ["kill", "cancel"])
def test_each_tool_call_has_its_result_after_an_end_inside_one(talk, model, ending):
    claude, cancel = talk(tools=ToolSettings(shell=True)), Cancel()

    def sleepers():
        with suppress(psutil.NoSuchProcess):
            return [each for each in psutil.Process().children(True) if each.name() == "sleep"]

    def end_it():
        running = until(sleepers, 90)
        until(lambda: "sleep 170" in "".join(map(Path.read_text, Path.home().glob(".claude/projects/*/*.jsonl"))))
        cancel.stop() if ending == "cancel" else next(p for p in running[0].parents() if "claude" in p.name()).kill()

    model.replies = [commands("echo $((6 * 7000))"), commands("sleep 170")]
    ended = in_background(end_it)
    with suppress(Cancelled):
        assert "exited" in claude.say(cancel=cancel).error
    ended.result()
    assert claude.say().error is None and "42000" in model.requests[-1].body
    blocks = [block for message in model.requests[-1].json["messages"] for block in message["content"]]
    calls, results = ({each[key] for each in blocks if isinstance(each, dict) and key in each} for key in ID_KEYS)
    assert calls == results


def test_with_nobody_there_it_is_told_to_go_on(project, model):
    model.replies = [claude_question("Which?", ["a", "b"]), CLAUDE.shell(OTHER_COMMAND)]
    backend, warnings = alone(CLAUDE, model, project, allowed_tools=None), []
    backend.context.warn = warnings.append
    result = backend.generate_code("Go.")
    assert (result.error, result.files_changed) == (None, []) and NOBODY_TO_ANSWER in model.requests[1].body
    assert len(warnings) == 1 and "tools.shell" in warnings[0]


def test_steering_at_the_limit_of_turns_is_given_once(talk, model):
    model.replies = [commands("ls")]
    claude = talk({"max_turns": 1})
    claude.user.steering = ["Leave m alone."]
    assert "max_turns" in claude.say().error
    assert claude.say(" ".join(claude.user.take_steering()) or "Go.").error is None
    assert [request.body.count("Leave m alone.") for request in model.requests] == [0, 1]


@pytest.mark.parametrize("model_name", ["claude-sonnet-4-6", "a-model-with-no-price"])
def test_its_budget_is_for_each_turn(talk, model, model_name):
    model.replies = lambda _: commands("sleep 0.3")
    claude = talk({"max_budget_usd": SONNET * 1.9, "model": model_name})
    for turn in (1, 2):
        outcome = claude.say()
        assert "max_budget_usd" in outcome.error and len(model.requests) == 2 * turn
        assert SONNET * 1.9 < outcome.cost < SONNET * 3


def test_a_subagents_requests_are_counted(talk, model):
    model.replies = [tool("Agent", description="Look", prompt="Look around.", subagent_type="general-purpose")]
    outcome = talk().say()
    assert (outcome.error, len(model.requests), outcome.cost) == (None, 3, pytest.approx(SONNET * 3))


def test_a_budget_stops_a_subagent(talk, model):
    subagent = tool("Agent", description="Look", prompt="Look around.", subagent_type="general-purpose")
    model.replies = lambda request: subagent if request.number == 1 else commands("sleep 0.3")
    assert "budget" in talk().say(budget_usd=SONNET * 2.5).error and len(model.requests) <= 4


def test_its_tasks_are_a_to_do_list(talk, model):
    model.replies = [
        *(tool("TaskCreate", subject=subject, description="d") for subject in ("Read", "Write")),
        tool("TaskUpdate", taskId="1", status="in_progress"),
        Reply(),
        tool("TaskUpdate", taskId="2", status="deleted"),
    ]
    claude, reading = talk(), {"text": "Read", "status": "in_progress"}
    claude.say()
    assert claude.of(ListedTodo)[-1].items == [reading, {"text": "Write", "status": "pending"}]
    claude.say()
    assert claude.of(ListedTodo)[-1].items == [reading]


def test_only_the_users_own_line_is_a_command_and_quoted_text_pulls_in_no_file(talk, project, model):
    project.commit({".claude/commands/greet.md": "Greet $ARGUMENTS warmly.", "other.py": "hidden = 1\n"})
    claude = talk(trusted=True)
    claude.user.steering, model.replies = ["/greet Cy @other.py"], [commands("ls")]
    claude.say("/greet Ann @other.py")
    assert "greet" in claude.of(OfferedCommands)[-1].names
    claude.say("The task: /absent", slash_command="/absent")
    assert "The task: /absent" in model.requests[-1].body
    assert not any(words in model.requests[-1].body for words in ("Greet Ann", "Greet Cy", "hidden = 1"))
    outcome = claude.say("You undid a hunk.\n/greet Bo", slash_command="/greet Bo")
    assert (outcome.output, len(model.requests), outcome.cost) == ("Done.", 4, pytest.approx(SONNET))
    assert "Greet Bo warmly." in model.requests[-1].body and "You undid a hunk." in model.requests[-1].body
    assert "Tokens" in claude.say("/context", slash_command="/context").output and len(model.requests) == 4


def test_an_image_arrives_and_one_that_is_refused_is_not_sent_again(talk, model):
    def has_image(request):
        return '"type": "image"' in json.dumps(request.json["messages"])

    assert talk().say(images=[IMAGE]).error is None and has_image(model.requests[0])
    model.replies = lambda request: Reply(status=400, error="no pictures") if has_image(request) else Reply()
    claude = talk()
    claude.say("Remember me.")
    assert "no pictures" in claude.say(images=[IMAGE]).error
    model.requests.clear()
    assert (claude.say().error, len(model.requests)) == (None, 1) and "Remember me." in model.requests[0].body


def test_the_users_mcp_servers_and_ours_work_without_trust_and_the_projects_do_not(talk, project, model, home):
    project.commit({".mcp.json": json.dumps({"mcpServers": {"theirs": NOTES}})})
    added = {"mcpServers": {"own": NOTES}, "projects": {str(project.root): {"mcpServers": {"added": NOTES}}}}
    (home / ".claude.json").write_text(json.dumps(added))
    ours = {
        name: McpServer(sys.executable, ("-c", MCP_SERVER), allowed_tools=allowed)
        for name, allowed in (("free.one", ("look_up",)), ("guarded", ()))
    }
    names = ("own", "added", "free_one", "guarded", "theirs")
    model.replies = [Reply(calls=[Call(f"mcp__{name}__look_up", {}) for name in names])]
    claude = talk(mcp_servers=ours)
    assert claude.say().error is None and model.requests[1].body.count("found in the notes") == 4
    assert sorted(text.split("?")[0].split()[-1] for text in claude.user.asked) == ["added", "guarded", "own"]


LIMIT = {
    "anthropic-ratelimit-unified-status": "rejected",
    "anthropic-ratelimit-unified-representative-claim": "five_hour",
    "anthropic-ratelimit-unified-reset": int(time.time()) + 9000,
}


@pytest.mark.parametrize(("reply", "env", "code"), [
    (Reply(status=429, headers=LIMIT), {"ANTHROPIC_API_KEY": "", "CLAUDE_CODE_OAUTH_TOKEN": "dummy"}, "usage_limit"),
    (Reply(status=429, headers={"retry-after": 3000}), {}, "usage_limit"),
    (Reply(status=429, headers={"retry-after": 300}), {"CLAUDE_CODE_RETRY_WATCHDOG": "1"}, "usage_limit"),
    (Reply(status=400, error="Your credit balance is too low"), {}, "usage_limit"),
    (Reply(status=529), {"CLAUDE_CODE_MAX_RETRIES": "0"}, "outage"),
    (Reply(), {"CLAUDE_CODE_MAX_RETRIES": "0", "gone": "1"}, "outage"),
])  # fmt: skip
def test_a_usage_limit_and_an_outage_are_named(talk, model, reply, env, code):
    model.replies = lambda _: reply
    if "gone" in env:
        model.close()
    outcome = talk({"env": CLAUDE.options(model)["env"] | env}).say()
    assert outcome.error_code == code and "another backend" in outcome.error and len(model.requests) <= 1


def test_it_is_prepared_for_nothing_and_its_settings_stay_as_they_were(talk, model, home):
    (home / ".claude").mkdir()
    (home / ".claude/settings.json").write_text("{}")
    model.replies = [CLAUDE.shell(OTHER_COMMAND)]
    claude = talk(sandbox="none", trusted=True)
    claude.agent.prepare()
    assert model.requests == []
    assert (claude.say().error, claude.changed, len(claude.user.asked)) == (None, ["made"], 1)
    assert (home / ".claude/settings.json").read_text() == "{}"
    assert not list(claude.files.folder().glob(".claude/*"))
