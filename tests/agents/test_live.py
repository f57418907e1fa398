"""What every program that stays alive between turns must do, through the real server, as far as it offers it."""

import re
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

import psutil
import pytest

from agents.cast import AGENTS, ANSWER, codex_unconfined, editor_for, tool
from support.editor import until
from support.model import Reply
from support.project import kill_engines

QUESTION, CHOICES, PLAN = "Which value?", ["two", "three"], "Set n to 2, and nothing else."
OTHER_COMMAND = "python3 -c \"open('made', 'w').write('1')\""


@dataclass(frozen=True)
class Offers:
    """What a program can do. Each None or False leaves it out of that test."""

    asking: dict | None = field(default_factory=dict)  # The options with which it asks before a command.
    question: Callable | None = None  # (question, choices) -> the reply that asks it
    question_in: str = "edit"  # The command whose turn may ask one.
    plan: Callable | None = None  # (plan) -> the replies that hand it over; each may be a function of the request
    steering: bool = False
    resumes: bool = True  # Whether a new process has the old one's tool calls, and not only the retold words.
    unconfined: Callable | None = None  # (command) -> the reply that runs it outside the program's own sandbox


def claude_question(question, choices):
    options = [{"label": choice, "description": f"Take {choice}."} for choice in choices]
    asked = {"question": question, "header": "Value", "multiSelect": False, "options": options}
    return tool("AskUserQuestion", questions=[asked])


def claude_plan(plan):
    def write(request):
        return tool("Write", file_path=re.search(r"/\S+/plans/\S+\.md", request.body)[0], content=plan)

    return [tool("EnterPlanMode"), write, tool("ExitPlanMode")]


def codex_question(question, choices):
    options = [{"label": choice, "description": f"Take {choice}."} for choice in choices]
    asked = {"id": "value", "question": question, "header": "Value", "options": options}
    return tool("request_user_input", questions=[asked])


def opencode_question(question, choices):
    options = [{"label": choice, "description": f"Take {choice}."} for choice in choices]
    return tool("question", questions=[{"question": question, "header": "Value", "options": options}])


def written_plan(plan):
    return [Reply(text=f"Here it is.\n<proposed_plan>\n{plan}\n</proposed_plan>")]


OFFERS = {
    "claude_code": Offers({"allowed_tools": None}, claude_question, plan=claude_plan, steering=True),
    "codex": Offers(
        {}, codex_question, question_in="ask", plan=written_plan, steering=True, unconfined=codex_unconfined
    ),
    "opencode": Offers({"config": None}, opencode_question, plan=written_plan, steering=True),
    "acp_opencode": Offers({"env": {"OPENCODE_PERMISSION": '{"bash": "ask"}'}}, plan=written_plan),
    "acp_gemini": Offers({}, plan=written_plan),
}


def offering(ability=None):
    names = [name for name, offers in OFFERS.items() if not ability or getattr(offers, ability) not in (None, False)]
    return pytest.mark.parametrize("name", names)


def in_order(*replies):
    """For `model.replies`, when some depend on the request."""
    left = list(replies)

    def next_reply(request):
        reply = left.pop(0) if left else Reply()
        return reply(request) if callable(reply) else reply

    return next_reply


@pytest.fixture
def agent(name):
    return AGENTS[name]


@pytest.fixture
def open_editor(project, agent, model):
    def opened(options=None, **settings):
        options = options or {}
        marked = options | {"env": options.get("env", {}) | {"STARTED_FOR": str(project.root)}}
        return editor_for(project, agent, model, marked, **settings)

    return opened


def processes(project):
    """All that was started for this project's agents."""
    found = set()
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.environ().get("STARTED_FOR") == str(project.root):
                found.add(process)
    return found


def begin(editor, command="edit", prompt="Do it.", **argument):
    return editor.command(command, uri=editor.open("a.py"), prompt=prompt, wait=False, **argument)


def question_of(editor, run, other_than=None):
    def asked():
        record = editor.command("runs", id=run["id"], wait=False)[0]
        assert record["status"] == "running" or record["question"], record["error"] or record["output"]
        return record["question"] != other_than and record["question"]

    return until(asked, 90)


def outcome(editor, run):
    """Without `wait`, which would say that nobody is there to answer."""

    def ended():
        record = editor.command("runs", id=run["id"], wait=False)[0]
        return record["status"] != "running" and record

    return until(ended, 90)


@offering()
def test_three_turns_are_taken_by_one_process_and_each_pays_for_itself(project, agent, model, open_editor):
    with open_editor() as editor:
        model.replies = [Reply(text="It is one.")]
        runs = [editor.command("ask", uri=editor.open("a.py"), prompt="What is n?")]
        first, counts = processes(project), [len(model.requests)]
        for old, new in (("n = 1", "n = 2"), ("n = 2", "n = 3")):
            model.replies = agent.script(project.root / "a.py", old, new)
            runs.append(editor.edit("a.py", prompt=f"Make it {new}.", conversation=runs[0]["conversation"]))
            counts.append(len(model.requests) - sum(counts))
        assert [(run["status"], run["error"]) for run in runs] == [("answered", None), *[("applied", None)] * 2]
        assert editor.text("a.py") == "n = 3\n"
        assert min(first, key=psutil.Process.create_time).is_running()
    assert model.requests[-1].body.count("It is one.") == 1
    assert [run["cost"] for run in runs] == [agent.price and pytest.approx(agent.price * count) for count in counts]


@offering("asking")
@pytest.mark.parametrize(("option", "changed"), [("allow", ["made"]), ("deny", [])])
def test_a_command_waits_for_permission(name, agent, model, open_editor, option, changed):
    model.replies = [(OFFERS[name].unconfined or agent.shell)(OTHER_COMMAND), *agent.finish]
    with open_editor(OFFERS[name].asking, sandbox="none") as editor:
        run = begin(editor)
        question = question_of(editor, run)
        assert question["kind"] == "permission" and OTHER_COMMAND in question["text"]
        editor.command("answer", id=run["id"], option=option, wait=False)
        run = outcome(editor, run)
    assert (run["error"], run["files_changed"]) == (None, changed)


@offering("asking")
def test_the_projects_check_runs_unasked_and_the_next_command_asks(name, project, agent, model, open_editor):
    project.commit({"check.py": "print('checked', 6 * 7)\n"})
    shell = OFFERS[name].unconfined or agent.shell
    model.replies = [shell("python3 check.py"), shell(OTHER_COMMAND), *agent.finish]
    with open_editor(OFFERS[name].asking, sandbox="none", verify={"command": "python3 check.py"}) as editor:
        run = begin(editor)
        assert OTHER_COMMAND in question_of(editor, run)["text"] and "checked 42" in model.requests[1].body
        editor.command("cancel", id=run["id"])


@offering("question")
def test_its_question_is_answered(name, agent, model, open_editor):
    model.replies = [OFFERS[name].question(QUESTION, CHOICES), *agent.finish]
    with open_editor() as editor:
        run = begin(editor, OFFERS[name].question_in)
        question = question_of(editor, run)
        assert QUESTION in question["text"] and [each["label"] for each in question["options"]][:2] == CHOICES
        editor.command("answer", id=run["id"], text="The larger one.", wait=False)
        assert outcome(editor, run)["error"] is None
    assert "The larger one." in model.requests[1].body


@offering("plan")
def test_a_plan_waits_for_approval_and_is_then_carried_out(name, project, agent, model, open_editor):
    planning = OFFERS[name].plan(PLAN)
    model.replies = in_order(*planning, *agent.script(project.root / "a.py", "n = 1", "n = 2"))
    with open_editor() as editor:
        run = begin(editor, "ask", "Plan how to raise n.")
        question = question_of(editor, run)
        assert (question["kind"], len(model.requests)) == ("plan", len(planning)) and PLAN in question["text"]
        editor.command("answer", id=run["id"], option=question["options"][0]["id"], wait=False)
        until(lambda: editor.text("a.py") == "n = 2\n", 90)


@offering("steering")
def test_steering_reaches_the_next_request_once(agent, model, open_editor, tmp_path):
    paused, resumed = tmp_path / "paused", tmp_path / "resumed"
    wait = agent.shell(f"touch {paused}; until [ -e {resumed} ]; do sleep 0.05; done")
    model.replies = [wait, agent.shell("echo again"), *agent.finish]
    with open_editor(allow={"write": [str(tmp_path)]}) as editor:
        run = begin(editor)
        until(paused.exists, 90)
        editor.command("steer", id=run["id"], text="Leave m alone.", wait=False)
        resumed.touch()
        assert outcome(editor, run)["error"] is None
        assert len(editor.command("conversations")[0]["runs"]) == 1
    assert [request.body.count("Leave m alone.") for request in model.requests] == [0, 1, 1]


@offering()
def test_steering_that_comes_too_late_is_not_lost(model, open_editor):
    has_steered = threading.Event()
    model.replies = in_order(lambda _: has_steered.wait(90) and Reply(text=ANSWER))
    with open_editor() as editor:
        run = begin(editor)
        until(lambda: model.requests, 90)
        editor.command("steer", id=run["id"], text="Leave m alone.", wait=False)
        has_steered.set()
        until(lambda: len(model.requests) == 2, 90)
        outcome(editor, editor.command("runs", wait=False)[0])
    assert len(model.requests) == 2 and "Leave m alone." in model.requests[1].body


@offering()
@pytest.mark.parametrize("inside", ["a request", "a command"])
def test_after_an_interruption_the_conversation_goes_on(project, agent, model, open_editor, inside):
    def sleepers():
        return [
            each
            for each in psutil.process_iter(["name"])
            if each.info["name"] == "sleep" and each in processes(project)
        ]

    model.replies = [Reply(ending="silent") if inside == "a request" else agent.shell("sleep 170")]
    with open_editor(tools={"shell": True}) as editor:
        run = begin(editor, prompt="Take your time.")
        until(model.hanging.is_set if inside == "a request" else sleepers, 90)
        assert (editor.command("cancel", id=run["id"])["status"], sleepers()) == ("cancelled", [])
        before, model.replies = len(model.requests), agent.script(project.root / "a.py", "n = 1", "n = 2")
        run = editor.edit("a.py", conversation=run["conversation"])
        assert (run["error"], editor.text("a.py")) == (None, "n = 2\n")
    assert "Take your time." in model.requests[-1].body
    assert run["cost"] == (agent.price and pytest.approx(agent.price * (len(model.requests) - before)))


@offering()
def test_a_kill_between_turns_costs_nothing(project, agent, model, open_editor):
    model.replies = agent.script(project.root / "a.py", "n = 1", "n = 2")
    with open_editor() as editor:
        run = editor.edit("a.py", prompt="Raise it once.")
        killed = processes(project)
        for process in killed:
            with suppress(psutil.Error):
                process.kill()
        before, model.replies = len(model.requests), agent.script(project.root / "a.py", "n = 2", "n = 3")
        run = editor.edit("a.py", conversation=run["conversation"])
        assert killed and (run["error"], editor.text("a.py")) == (None, "n = 3\n")
    assert "Raise it once." in model.requests[before].body and ANSWER in model.requests[before].body
    assert run["cost"] == (agent.price and pytest.approx(agent.price * (len(model.requests) - before)))


@offering("resumes")
def test_a_new_server_resumes_the_programs_own_session(agent, model, open_editor):
    model.replies = [agent.shell("echo $((6 * 7000))"), *agent.finish]
    with open_editor(tools={"shell": True}) as editor:
        editor.edit("a.py")
    with open_editor(tools={"shell": True}) as editor:
        run = editor.edit("a.py", conversation="last")
    assert "42000" in model.requests[-1].body
    assert (run["error"], run["cost"]) == (None, agent.price and pytest.approx(agent.price))


@offering()
def test_a_rewind_takes_back_the_words(model, open_editor):
    with open_editor() as editor:
        first = editor.edit("a.py", prompt="A good start.")
        editor.edit("a.py", prompt="A wrong turn.", conversation="last")
        editor.command("rewind", id=first["id"])
        assert editor.edit("a.py", conversation="last")["error"] is None
    assert "A good start." in model.requests[-1].body and "A wrong turn." not in model.requests[-1].body


@offering()
@pytest.mark.parametrize("is_killed", [False, True])
def test_no_process_outlives_the_engine(project, home, open_editor, is_killed):
    with open_editor() as editor:
        assert editor.edit("a.py")["error"] is None and processes(project)
    if is_killed:
        kill_engines(home)
    else:
        project.patchbay("stop")
    until(lambda: not processes(project))
