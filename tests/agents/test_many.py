"""Different real programs on one job: a race, a team, and a message between two of them."""

import contextlib
import json
import re

import pytest

from agents.cast import AGENTS, ANSWER
from support.editor import Editor
from support.model import ModelServer, Reply


@pytest.fixture
def cast(project):
    """Start an editor that has these programs, each with a model of its own that gives those replies."""
    with contextlib.ExitStack() as stack:

        def start(scripts, allowed_tools=(), **settings):
            models = {name: stack.enter_context(ModelServer(replies)) for name, replies in scripts.items()}
            backends = {name: AGENTS[name].settings(model)["backends"][name] for name, model in models.items()}
            backends["claude_code"]["allowed_tools"] = list(allowed_tools)
            editor = Editor(project.root, ours=True, review="apply", backends=backends, **settings)
            return stack.enter_context(editor), models

        yield start


def team_file(home, tasks, **keys):
    agents = [{"name": name, "backend": name} for name in tasks]
    listed = [{"agent": name, "description": description} for name, description in tasks.items()]
    (home / "team.yaml").write_text(json.dumps({"agents": agents, "tasks": listed} | keys))
    return str(home / "team.yaml")


def test_a_race_is_won_by_the_program_whose_change_passes(project, cast):
    values = {"claude_code": "n = 2", "codex": "n = 3"}
    scripts = {name: AGENTS[name].script(project.root / "a.py", "n = 1", new) for name, new in values.items()}
    editor, _ = cast(scripts, verify={"command": "grep -q 'n = 3' a.py", "attempts": 1})
    run = editor.command("race", uri=editor.open("a.py"), prompt="Make n three.", backends=list(values))
    assert (run["status"], run["backend"], editor.text("a.py")) == ("applied", "codex", "n = 3\n")
    assert [(row["backend"], row["verification"]["passed"]) for row in run["candidates"]] == [
        ("codex", True),
        ("claude_code", False),
    ]
    assert run["cost"] == pytest.approx(sum(row["cost"] for row in run["candidates"]))


def test_one_program_goes_on_from_anothers_change_and_result(project, cast, home):
    path = project.root / "a.py"
    scripts = {
        "claude_code": AGENTS["claude_code"].script(path, "n = 1", "n = 2"),
        "codex": AGENTS["codex"].script(path, "n = 2", "n = 3"),
    }
    editor, models = cast(scripts)
    tasks = {"claude_code": "Raise n.", "codex": "They said: {taskResult:task1} Raise it again."}
    run = editor.command("team", file=team_file(home, tasks))
    assert (run["error"], project.changed_lines(run["commit"])) == (None, ["-n = 1", "+n = 3"])
    assert f"They said: {ANSWER} Raise" in models["codex"].requests[0].body


def test_two_programs_talk_by_the_command_that_their_prompts_name(project, cast, home):
    def says(name, words):
        def reply(request):
            command = re.search(r"`(\S+/patchbay-message) read`", request.body)[1]
            return AGENTS[name].shell(f"{command} {words}") if request.number == 1 else Reply(text=ANSWER)

        return reply

    scripts = {
        "claude_code": says("claude_code", "read --wait 30 > heard.txt"),
        "codex": says("codex", "send all Hello"),
    }
    editor, _ = cast(scripts, allowed_tools=["Bash(*patchbay-message *)"])
    run = editor.command("team", file=team_file(home, {"claude_code": "Listen.", "codex": "Greet."}, mode="coop"))
    assert (run["error"], editor.text("heard.txt")) == (None, "From codex: Hello\n")
