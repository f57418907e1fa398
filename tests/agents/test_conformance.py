"""What every real agent program must do, through the real server."""

from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from agents.cast import AGENTS, ANSWER, alone, editor_for, only, sed
from patchbay.backends.programs.call import ResumePoint
from support.editor import until
from support.model import Reply
from support.project import Project

RESUMING = [name for name, agent in AGENTS.items() if agent.resumes]


def assert_counted(agent, run, requests):
    assert run["cost"] == (agent.price and pytest.approx(agent.price * requests))
    assert run["steps"] == (requests if agent.counts_steps else None)


def test_an_edit_of_an_unsaved_buffer_lands_and_is_committed(project, agent, model):
    model.replies = agent.script(project.root / "a.py", "n = 5", "n = 6")
    with editor_for(project, agent, model) as editor:
        editor.type("a.py", "n = 1", "n = 5")
        run = editor.edit("a.py", prompt="/run touch made\nMake it 'six' $(touch made) {{ é }}")
        assert (run["status"], run["error"], run["warnings"]) == ("applied", None, [])
        assert editor.text("a.py") == "n = 6\n"
        assert ANSWER in "".join(part["text"] for part in editor.output)
    assert (run["files_changed"], project.changed_lines(run["commit"])) == (["a.py"], ["-n = 5", "+n = 6"])
    assert project.git("status", "--short", "--ignored") == "" and project.git("rev-list", "--count", "HEAD") == "1"
    assert "Make it 'six' $(touch made) {{ é }}" in str(model.requests[0].json).replace("\\'", "'")
    assert ANSWER in run["output"] and model.replies == []
    assert_counted(agent, run, len(model.requests))
    assert "dummy-" not in Path(run["log"]).read_text()


@only("claude_code", "opencode", "mini_swe_agent")
def test_its_commit_gives_the_message_and_its_rebase_is_set_aside(project, agent, model):
    project.git("branch", "feature")
    project.commit({"other.py": "m = 'teammate'\n"}, "A teammate's work")
    project.git("switch", "-q", "feature")
    commit = "git commit -qam 'Raise n' -m 'One was too few.'"
    model.replies = [agent.shell(f"{sed('a.py', 'n = 1', 'n = 2')} && {commit} && git rebase main"), *agent.finish]
    with editor_for(project, agent, model, review="preview", tools={"shell": True}) as editor:
        run = editor.edit("a.py", prompt="Raise n, commit, and rebase on main.")
        assert (run["files_changed"], run["message"]) == (["a.py"], "Raise n\n\nOne was too few.")
        (told,) = (problem for problem in run["problems"] if problem["code"] == "history_changed")
        assert "git rebase main" in told["message"]
        assert editor.command("reopen", **told["remedies"][0]["argument"])["files_changed"] == ["a.py", "other.py"]
    assert project.git("rev-list", "--count", "HEAD") == "1" and project.git("status", "--short") == ""


@only("claude_code", "opencode", "codex")
def test_its_commands_find_the_projects_programs_and_a_failure_shows(project, agent, model):
    project.commit({".gitignore": "node_modules\n", "package.json": "{}\n"})
    project.write({"node_modules/.bin/linter": "#!/bin/sh\necho 2 faults found; exit 3\n"})
    (project.root / "node_modules/.bin/linter").chmod(0o755)
    model.replies = [agent.shell("linter"), *agent.finish]
    with editor_for(project, agent, model, tools={"shell": True}) as editor:
        editor.edit("a.py")
        assert "That failed: 2 faults found" in [part["text"] for part in editor.output]


def test_a_401_fails_with_its_cause(project, agent, model):
    model.replies = lambda _: Reply(status=401, error="this key is revoked")
    with editor_for(project, agent, model) as editor:
        run = editor.edit("a.py")
    assert (run["status"], run["files_changed"], run["cost"]) == ("failed", [], None)
    assert "(401)" in run["error"] or "this key is revoked" in run["error"]
    assert len(model.requests) <= 3


def test_cancel_leaves_no_process(project, agent, model):
    def processes():
        found = {}
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.environ().get("STARTED_FOR") == str(project.root):
                    found[process.pid] = process.cmdline()
        return found

    model.replies = [agent.shell("setsid sleep 170 & sleep 171")] if agent.shell else [Reply(ending="silent")]
    options = {"env": {"STARTED_FOR": str(project.root)}}
    with editor_for(project, agent, model, options, tools={"shell": True}) as editor:
        run = editor.edit("a.py", wait=False)
        until(lambda: ["sleep", "170"] in processes().values() or model.hanging.is_set(), 120)
        run = editor.command("cancel", id=run["id"])
        assert (run["status"], processes()) == ("cancelled", {})
    # What it had paid for by then is counted, if it says so before the end of a step.
    assert run["cost"] in (None, agent.price and pytest.approx(agent.price))


@only(*(name for name in AGENTS if name != "swe_agent"))
def test_without_a_sandbox_it_still_works_in_the_copy(project, agent, model):
    first = [agent.shell(sed("a.py", "n = 1", "n = 2"))] if agent.shell else agent.edit(Path("a.py"), "n = 1", "n = 2")
    model.replies = [*first, *agent.finish]
    with editor_for(project, agent, model, sandbox="none", review="preview", tools={"shell": True}) as editor:
        run = editor.edit("a.py")
    assert (run["status"], run["files_changed"], project.read("a.py")) == ("proposed", ["a.py"], b"n = 1\n")
    assert_counted(agent, run, len(model.requests))


@only("claude_code", "aider", "opencode", "codex", "acp_gemini")
def test_a_question_is_put_in_a_mode_that_does_not_edit(project, agent, model):
    model.replies = agent.script(project.root / "a.py", "n = 1", "n = 2")
    with editor_for(project, agent, model) as editor:
        run = editor.command("ask", uri=editor.open("a.py"), prompt="What is n?")
    assert (run["status"], run["files_changed"]) == ("answered", []) and ANSWER in run["output"]
    model.replies = agent.script(project.root / "a.py", "n = 1", "n = 2")
    backend = alone(agent, model, project)
    backend.context.read_only = True
    assert backend.generate_code("What is n in a.py?").files_changed == []


@only(*RESUMING)
def test_a_refinement_continues_the_conversation_and_pays_only_for_itself(project, agent, model):
    path = project.root / "a.py"
    model.replies = agent.script(path, "n = 1", "n = 2")
    with editor_for(project, agent, model) as editor:
        editor.edit("a.py")
        model.requests.clear()
        model.replies = agent.script(path, "n = 2", "n = 3")
        # Enough for this run, but not for both.
        editor.configure(budget_usd=(agent.price or 0) * len(model.replies) * 1.2 or None)
        run = editor.command("refine", feedback="One more.")
        assert (run["error"], editor.text("a.py")) == (None, "n = 3\n")
    assert ANSWER in model.requests[0].body
    assert_counted(agent, run, len(model.requests))


@only("claude_code", "opencode", "acp_opencode")
def test_a_session_from_another_folder_does_not_lead_back_there(project, agent, model, tmp_path):
    """Without a sandbox, two runs need not get the same folder."""
    second = Project(tmp_path / "second")
    project.git("push", "-q", str(second.root), "main:copied")
    second.git("checkout", "-q", "copied")
    session = alone(agent, model, project).generate_code("Wait.").metadata["session"]
    model.replies = [agent.shell(sed("a.py", "n = 1", "n = 2")), *agent.finish]
    backend = alone(agent, model, second)
    backend.context.resume = session
    result = backend.generate_code("Go.")
    assert (result.error, result.files_changed, project.read("a.py")) == (None, ["a.py"], b"n = 1\n")
    assert backend.get_cumulative_cost() == pytest.approx((agent.price or 0) * 2)


@only(*RESUMING)
def test_a_session_that_is_gone_starts_afresh(project, agent, model):
    backend = alone(agent, model, project)
    backend.context.resume = str(ResumePoint("11111111-1111-4111-8111-111111111111"))
    result = backend.generate_code("Go.")
    assert (result.error, result.output, len(model.requests)) == (None, "Done.", 1)


@only("claude_code", "opencode", "openhands", "mini_swe_agent", "swe_agent")
def test_a_budget_stops_an_agent_that_goes_on(project, agent, model):
    model.replies = lambda request: agent.shell(f"echo {request.number} > a.py")
    with editor_for(project, agent, model, budget_usd=agent.price * 1.5) as editor:
        run = editor.edit("a.py")
        assert (run["status"], editor.text("a.py")) == ("failed", "n = 1\n") and "budget" in run["error"]
    assert run["cost"] == pytest.approx(agent.price * 2) and len(model.requests) <= 3


@only("claude_code", "openhands", "mini_swe_agent", "mini_swe_agent_1", "swe_agent")
def test_max_turns_fails_the_run_and_model_options_arrive(project, agent, model):
    model.replies = lambda request: agent.shell(f"echo {request.number} > a.py")
    tuning = {} if agent.backend == "claude_code" else {"temperature": 0.25, "model_options": {"seed": 7}}
    with editor_for(project, agent, model, {"max_turns": 2, **tuning}) as editor:
        run = editor.edit("a.py")
    assert (run["status"], len(model.requests)) == ("failed", 2) and "max_turns" in run["error"]
    assert_counted(agent, run, 2)
    assert not tuning or (model.requests[0].json["temperature"], model.requests[0].json["seed"]) == (0.25, 7)
