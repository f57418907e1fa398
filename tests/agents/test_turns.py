"""The turns of Codex, OpenCode and the ACP agents, taken straight from their backends: what a run does not show."""

import json
import sys
from contextlib import suppress

import httpx2
import psutil
import pytest

from agents.cast import AGENTS, codex_unconfined, editor_for, only, opencode_env, tool
from agents.test_live import processes
from patchbay.backends.interface import ListedTodo, OfferedCommands
from patchbay.errors import Cancelled
from patchbay.settings.model import McpServer, ToolSettings
from support import mcp_server
from support.live_programs import IMAGE, changed, last, talking_to
from support.model import Reply

ALL = ("codex", "opencode", "acp_opencode", "acp_gemini")
SAMPLE = {"command": sys.executable, "args": (mcp_server.__file__,)}
MCP_NAMES = {"codex": "mcp__{}/{}", "opencode": "{}_{}", "acp_opencode": "{}_{}", "acp_gemini": "mcp_{}_{}"}


def talk_to(agent, model, project, options=None, **workplace):
    options = options or {}
    options = options | {"env": options.get("env", {}) | {"STARTED_FOR": str(project.root)}}
    own = agent.settings(model, **options)["backends"][agent.backend]
    return talking_to(agent.backend, own, project, **workplace)


def opencode_with(model, **config):
    inherited = json.loads(opencode_env(model)["OPENCODE_CONFIG_CONTENT"])
    return {"env": {"OPENCODE_CONFIG_CONTENT": json.dumps(inherited | config)}}


@pytest.mark.parametrize("name", ALL)
def test_our_mcp_servers_go_through_the_policy_beside_the_users_own(name, model, project, home):
    options = {}
    if name == "codex":
        with (home / ".codex/config.toml").open("a") as config:
            config.write(f"[mcp_servers.own]\ncommand = '{sys.executable}'\nargs = ['{mcp_server.__file__}']\n")
            config.write("default_tools_approval_mode = 'approve'\nrequired = true\n")
    elif name == "acp_gemini":
        path = home / ".gemini/settings.json"
        path.write_text(json.dumps(json.loads(path.read_text()) | {"mcpServers": {"own": SAMPLE | {"trust": True}}}))
    else:
        own = {"own": {"type": "local", "command": [sys.executable, mcp_server.__file__]}}
        asking = {"ours_*": "ask"} if name == "acp_opencode" else {}
        options = opencode_with(model, mcp=own, permission=asking)
    calls = [("own", "add", 1000), ("ours", "add", 2000), ("ours", "fail", 0), ("ours", "fail", 0)]
    model.replies = [
        tool(MCP_NAMES[name].format(server, each), **({"a": n, "b": 337} if n else {})) for server, each, n in calls
    ]
    ours = McpServer(**SAMPLE, env={"TICKET_TOKEN": "hush-hush"}, allowed_tools=("add",))
    with talk_to(AGENTS[name], model, project, options, mcp_servers={"ours": ours}) as talk:
        talk.user.answers = [True, False]  # Over ACP, OpenCode ends its turn at a refusal.
        assert talk.say("Go.").error is None
        started = {each: each.cmdline() for each in processes(project) if each.is_running()}
        servers = [each for root in started for each in root.children() if mcp_server.__file__ in each.cmdline()]
        assert "hush-hush" not in str(started)
        assert "hush-hush" in [each.environ().get("TICKET_TOKEN") for each in servers]
    assert [asked.scope for asked in talk.user.asked] == [
        "the tool fail of the MCP server ours, with any arguments"
    ] * 2
    assert "1337" in model.requests[-1].body and "2337" in model.requests[-1].body
    assert model.requests[-1].body.count("No such ticket") == 1
    assert "hush-hush" not in str(talk.events)


@pytest.mark.parametrize("name", ALL)
def test_an_image_arrives_and_one_that_is_refused_is_not_sent_again(name, model, project):
    def images(request):
        return request.body.count("iVBORw0KGgo")

    options = {}
    if "opencode" in name:
        provider = json.loads(opencode_env(model)["OPENCODE_CONFIG_CONTENT"])["provider"]
        provider["scripted"]["models"]["m"]["modalities"] = {"input": ["text", "image"], "output": ["text"]}
        options = opencode_with(model, provider=provider)
    model.replies = lambda request: Reply(status=400, error="one image at most") if images(request) > 1 else Reply()
    with talk_to(AGENTS[name], model, project, options) as talk:
        assert (talk.say("Look.", images=[IMAGE]).error, images(model.requests[0])) == (None, 1)
        assert "images were left out" in talk.say("And this.", images=[IMAGE]).error
        assert (talk.say("Go on.", retold="Look. Go on.").error, len(model.requests)) == (None, 3)
    assert "Look." in model.requests[-1].body and "And this." not in model.requests[-1].body


@only(*ALL)
def test_it_goes_back_to_an_earlier_turn_and_forgets_the_later_ones(agent, model, project):
    with talk_to(agent, model, project) as talk:
        first = talk.say("The first turn.").resume
        talk.say("A wrong turn.")
        assert talk.say("Go on.", resume=first, retold="The first turn. Go on.").error is None
    assert model.requests[-1].body.count("The first turn.") == 1 and "A wrong turn." not in model.requests[-1].body


@only(*ALL)
def test_an_interrupted_request_keeps_the_process_and_a_kill_in_a_command_costs_one_turn(agent, model, project):
    def cancel(_):
        talk.turn.cancel.stop()
        return Reply(ending="silent")

    def kill():
        for process in processes(project):
            with suppress(psutil.Error):
                process.kill()

    asking = {"env": {"OPENCODE_PERMISSION": '{"bash": "ask"}'}}
    with talk_to(agent, model, project, asking, sandbox="none") as talk:  # It is killed while it asks.
        model.replies = cancel
        with pytest.raises(Cancelled):
            talk.say("Take your time.")
        program = min(processes(project), key=psutil.Process.create_time, default=None)
        assert (program is None) == (agent.backend == "codex")  # It may have begun a command without saying so.
        model.replies = []
        assert talk.say("Be quick.", retold="Take your time. Be quick.").error is None
        assert program is None or program.is_running()
        assert "Take your time." in model.requests[-1].body
        model.replies = [(codex_unconfined if agent.backend == "codex" else agent.shell)("touch made")]
        talk.user.answers = [kill]
        assert "status -9" in talk.say("Run it.").error.replace("137", "-9")
        assert talk.say("Go on.", retold="Be quick. Run it. Go on.").error is None
    assert "Be quick." in model.requests[-1].body and "Run it." in model.requests[-1].body


@only("codex", "opencode")
@pytest.mark.parametrize(("tools", "made", "setting"), [
    (ToolSettings(shell=False), [], "tools.shell"),
    (ToolSettings(shell=True, allowed_commands=("touch",)), ["made"], "tools.allowed_commands"),
])  # fmt: skip
def test_the_policy_binds_what_it_would_run_unasked(agent, model, project, tools, made, setting):
    model.replies = [
        *map(agent.shell, ["touch made", "touch x && rm other.py"]),
        *agent.edit(project.root / "a.py", "n = 1", "n = 2"),
    ]
    lenient = {"agent": {"title": {"disable": True}, "build": {"permission": {"bash": "allow"}}}}
    options = {"config": lenient} if agent.backend == "opencode" else {}
    with talk_to(agent, model, project, options, tools=tools) as talk:
        assert (talk.say("Go.").error, changed(talk), talk.user.asked) == (None, ["a.py", *made], [])
    assert talk.warnings and all(setting in warning for warning in talk.warnings)


@only("codex", "opencode")
def test_steering_that_a_failure_cuts_off_is_given_back_and_arrives_once(agent, model, project):
    def steer_and_fail(request):
        talk.user.steer("Leave m alone.")
        assert talk.user.has_taken_steering.wait(90)
        return Reply(status=400)

    with talk_to(agent, model, project) as talk:
        model.replies = lambda request: steer_and_fail(request) if request.number == 1 else Reply(status=400)
        assert talk.say("Go.").error  # Codex may first try again with the steering.
        model.replies = []
        given_back = talk.user.take_steering()
        assert talk.say(" ".join(["Again.", *given_back])).error is None
    assert model.requests[-1].body.count("Leave m alone.") == 1


@pytest.mark.parametrize("name", ["codex", "opencode", "acp_opencode"])
def test_its_to_do_list_and_its_commands_show_and_a_slash_is_otherwise_text(name, model, project):
    skill = "---\nname: greet\ndescription: Greets.\n---\nAlways greet in Latin.\n"
    project.commit({".agents/skills/greet/SKILL.md": skill})
    if name == "codex":
        options = {"extra_args": ["-c", "tools.update_plan.enabled=true"]}
        listing = tool("update_plan", plan=[{"step": "Read", "status": "in_progress"}])
    else:
        options, listing = (
            {},
            tool("todowrite", todos=[{"content": "Read", "status": "in_progress", "priority": "low"}]),
        )
    model.replies = [listing]
    with talk_to(AGENTS[name], model, project, options, trusted=True) as talk:
        talk.say("/nothing here", slash_command="/nothing here")
        assert last(talk, ListedTodo).items == [{"text": "Read", "status": "in_progress"}]
        assert "greet" in last(talk, OfferedCommands).names
        assert "/nothing here" in model.requests[0].body and "in Latin" not in model.requests[-1].body
        assert talk.say("Task: /greet Ada", slash_command="/greet Ada").error is None
    assert "in Latin" in model.requests[-1].body and "Ada" in model.requests[-1].body


@pytest.mark.parametrize(("name", "failure", "code"), [
    ("codex", Reply(status=429), "usage_limit"),
    ("codex", Reply(status=401), "bad_credentials"),
    ("opencode", Reply(status=429, headers={"retry-after": 3600}), "usage_limit"),
    ("opencode", Reply(status=503, headers={"retry-after-ms": 1}), "outage"),
    ("opencode", Reply(status=400, error="Bad field in rate_limiter.py: quota exceeded"), "failed"),
    ("acp_opencode", Reply(status=429, headers={"retry-after-ms": 1}, error="Rate limit reached"), "usage_limit"),
    ("mini_swe_agent", Reply(status=429, headers={"retry-after-ms": 1}), "usage_limit"),
])  # fmt: skip
def test_a_services_failure_has_its_code(name, failure, code, model, project):
    model.replies = lambda _: failure
    with talk_to(AGENTS[name], model, project) as talk:
        assert talk.say("Go.").error_code == code


@only("opencode", "acp_opencode")
def test_opencodes_port_needs_a_password(agent, model, project):
    with talk_to(agent, model, project, sandbox="none") as talk:
        talk.say("Go.")
        sockets = [each for process in processes(project) for each in process.net_connections()]
        ports = {each.laddr for each in sockets if each.status == psutil.CONN_LISTEN}
        assert [httpx2.get(f"http://{host}:{port}/session").status_code for host, port in ports] == [401]


def test_opencodes_own_rules_for_commands_hold_and_a_subagent_asks_and_is_counted(model, project, tmp_path):
    agent, rules = AGENTS["opencode"], {"bash": {"touch *": "allow", "rm *": "deny"}}
    lines = ["touch made", "rm a.py", f"cp a.py {tmp_path}/out"]
    helper = tool("task", description="Help", prompt="Help.", subagent_type="general")
    model.replies = [*map(agent.shell, lines), helper, agent.shell("mkdir d && touch d/e"), Reply(text="Helped.")]
    with talk_to(agent, model, project, {"config": {"permission": rules}}, sandbox="none") as talk:
        talk.user.answers = [True, False]
        outcome = talk.say("Go.")
        assert (outcome.error, outcome.output, changed(talk)) == (None, "Done.", ["made"])
    assert [asked.text.split("\n")[1] for asked in talk.user.asked] == [lines[2], "mkdir d && touch d/e"]
    assert talk.warnings == ["OpenCode was refused rm a.py: see its `permission` settings."]
    assert (tmp_path / "out").exists() and outcome.cost == pytest.approx(agent.price * len(model.requests))
    assert (outcome.steps, outcome.usage.input_tokens, outcome.model) == (7, 7000, "scripted/m")


def test_opencode_names_a_model_that_it_lacks(model, project):
    with talk_to(AGENTS["opencode"], model, project, {"model": "scripted/absent"}) as talk:
        assert "Model not found: scripted/absent" in talk.say("Go.").error


@pytest.mark.parametrize(("name", "flag"), [("codex", "--ephemeral"), ("opencode", "--thinking")])
def test_a_flag_that_its_server_does_not_take_is_refused_before_anything_is_spent(name, flag, model, project):
    with editor_for(project, AGENTS[name], model, {"extra_args": [flag]}) as editor:
        assert f"extra_args has {flag}" in editor.edit("a.py")["error"] and not model.requests


def test_aider_stays_loaded_and_each_turn_counts_for_itself(model, project):
    agent = AGENTS["aider"]
    with talk_to(agent, model, project, {"max_turns": 2}) as talk:
        loaded = []
        for old, new in (("n = 1", "n = 2"), ("n = 2", "n = 3")):
            model.replies = agent.script(project.root / "a.py", old, new)
            outcome = talk.say("Raise it.", retold=f"So far {old}. Raise it.", path="a.py")
            assert (outcome.error, outcome.steps, outcome.commit_message) == (None, 2, "fix: Set the value")
            assert f"So far {old}." in model.requests[-2].body
            loaded.append(processes(project))
        assert loaded[0] and loaded[0] == loaded[1] and changed(talk) == ["a.py"]
