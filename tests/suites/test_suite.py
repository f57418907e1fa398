"""Whole suites: errors, limits, costs, records, replay and resuming."""

import json
import signal
import subprocess
import threading

import pytest

from patchbay import (
    Agent,
    ClaudeAgent,
    CodingAgentConfig,
    CodingAgentInterface,
    CodingResult,
    FunctionAgent,
    ShellAgent,
    WriteFile,
    discover_runs,
    run_suite,
)
from patchbay.errors import UsageError
from patchbay.settings.model import Price, Settings
from patchbay.store.store import Store
from patchbay.suites.actions import as_call
from support.copies import need
from support.desk import Desk
from support.editor import until
from support.model import SUBMIT, ModelServer, Reply, edit
from support.project import PATCHBAY

SOLVE = "echo 'n = 3' > a.py"


def test_each_task_has_a_fresh_agent_and_its_own_error(suite):
    class Moody(Agent):
        def __init__(self):
            self.used = False

        def solve(self, env, obs):
            assert not self.used
            self.used = True
            env.step(WriteFile("a.py", "n = 3\n"))
            env.spend(0.25)
            if error := {"b": ValueError("no"), "c": SystemExit(3)}.get(env.task.id):
                raise error

    results = run_suite([suite.add(name) for name in "abc"], Moody, workers=3)
    assert [(r.task_id, r.score, r.steps, r.cost, r.error) for r in results] == [
        ("a", 1, 2, 0.25, None),
        ("b", 0, 1, 0.25, "ValueError: no"),
        ("c", 0, 1, 0.25, "SystemExit: 3"),
    ]
    assert [(row.backend, row.cost) for row in Store().costs.by_day(1)] == [("Moody", 0.75)]


def test_a_factory_that_fails_is_the_tasks_error_and_a_wrong_call_is_refused(suite):
    task = suite.add()
    assert "ZeroDivisionError" in run_suite([task], lambda: 1 / 0)[0].error
    assert "Make an Agent" in run_suite([task], object)[0].error
    for wrong in (("tasks", "noop"), ([task], ShellAgent("x")), ([task, task], "noop"), ([task], "goldne")):
        with pytest.raises(UsageError):
            run_suite(*wrong)


def test_a_factory_may_make_a_backend(suite):
    class Patcher(CodingAgentInterface):
        def generate_code(self, prompt, debug_mode=False):
            return CodingResult(True, cost=0.5, patch="--- a/a.py\n+++ b/a.py\n@@ -1 +1 @@\n-n = 1\n+n = 3\n")

    [result] = run_suite([suite.add()], lambda: Patcher(CodingAgentConfig("mine")))
    assert (result.agent, result.score, result.cost, result.error) == ("mine", 1, 0.5, None)


def test_a_models_tool_call_is_an_action():
    call = {"type": "tool_use", "id": "1", "name": "list_files", "input": {"path": "src"}}
    assert as_call(call) == {"tool": "ls", "arguments": {"path": "src"}}


def test_the_timeout_ends_a_program_a_python_agent_and_a_test(suite):
    task, never = suite.add(test="sleep 60", extra="timeout = 0.5"), threading.Event()
    assert "run timed out" in run_suite([task], "shell:sleep 60")[0].error
    assert "run timed out" in run_suite([task], lambda: FunctionAgent(lambda *_: never.wait()))[0].error
    assert "test timed out" in run_suite([task], "noop")[0].error
    never.set()


def test_a_models_run_is_costed_recorded_and_replayed(suite, tmp_path, monkeypatch):
    task, settings = suite.add(), Settings(prices={"m": Price(1000, 0)})
    with ModelServer([Reply([("ls", {})]), Reply([edit("a.py", "1", "3"), SUBMIT])]) as model:
        for name, value in model.env.items():
            monkeypatch.setenv(name, value)
        agent = ClaudeAgent(model="m", max_turns=5)
        [result] = run_suite([task], lambda: agent, record_dir=tmp_path, settings=settings)
    assert (result.score, result.steps, result.cost, agent.usage.input_tokens) == (1, 2, 2, 2000)
    assert [(row.backend, row.cost) for row in Store().costs.by_day(1)] == [("claude", 2)]
    [kept] = discover_runs(folder=tmp_path)
    assert (kept["setting"], kept["result"]["status"], kept["log_dir"]) == ("solo", "Submitted", str(tmp_path / "one"))
    assert "+n = 3" in (tmp_path / "one/solo.patch").read_text()
    assert run_suite([task], f"scripted:{tmp_path}")[0].passed
    assert "+n = 3" in Desk(task.folder / "repo", backend=f"scripted:{tmp_path}/one.json").run().patch


def test_a_replay_gives_the_same_bytes_modes_and_links(suite, tmp_path, monkeypatch):
    need("bwrap", monkeypatch)
    task = suite.add(
        test="test -x d/run -a -L link -a ! -e a.py && od -c bin | grep -q '377' && grep -c $(printf '\\\\r') dos"
    )
    odd = r"rm a.py; mkdir d; echo x > d/run; chmod +x d/run; ln -s d link; printf '\377\0' > bin; printf 'a\r\n' > dos"
    [first] = run_suite([task], lambda: ShellAgent(odd), record_dir=tmp_path / "first")
    [second] = run_suite([task], f"scripted:{tmp_path}/first", record_dir=tmp_path / "second")
    assert first.passed and second.passed
    assert (tmp_path / "first/one/solo.patch").read_bytes() == (tmp_path / "second/one/solo.patch").read_bytes()


def test_a_kept_result_stands_only_for_the_same_task_and_agent(suite, tmp_path):
    def resumed(agent, **options):
        return run_suite([task], agent, record_dir=tmp_path, **options)[0].resumed

    task = suite.add()
    assert [resumed("noop"), resumed("noop"), resumed("noop", resume=False), resumed("golden")] == [0, 1, 0, 0]
    task = suite.add(files={"repo/b.py": ""})
    assert [resumed("golden"), resumed("shell:exit 1"), resumed("shell:exit 1")] == [0, 0, 0]


def test_an_agent_that_is_set_up_otherwise_is_another_agent(suite, tmp_path):
    def writing(text):
        return lambda: FunctionAgent(lambda env, _: env.step(WriteFile("a.py", text)))

    task = suite.add()
    results = [run_suite([task], writing(f"n = {n}"), record_dir=tmp_path)[0] for n in (2, 3, 3)]
    assert [(result.score, result.resumed) for result in results] == [(0, False), (1, False), (1, True)]


def test_an_interrupted_suite_resumes_where_it_was(suite, tmp_path):
    for name in ("one", "two"):
        suite.add(name)
    agent = (
        f"shell:echo $PATCHBAY_TASK_ID >> {tmp_path}/calls; test $(wc -l < {tmp_path}/calls) != 2 || sleep 60; {SOLVE}"
    )
    words = ["suite", "tasks", "--agent", agent, "--json"]
    with subprocess.Popen([PATCHBAY, *words], stderr=subprocess.PIPE, text=True) as first:
        until(lambda: (tmp_path / "calls").exists() and "two" in (tmp_path / "calls").read_text())
        first.send_signal(signal.SIGINT)
        assert "resumes" in first.communicate(timeout=30)[1] and first.returncode == 130
    results = json.loads(suite.project.patchbay(*words).stdout)
    assert [(row["score"], row["resumed"]) for row in results] == [(1, True), (1, False)]
    assert (tmp_path / "calls").read_text().split() == ["one", "two", "two"]


def test_the_program_takes_a_class_whose_printing_stays_out_of_the_report(suite):
    suite.add()
    suite.project.write(
        {"mine.py": "import patchbay\nclass Mine(patchbay.Agent):\n def solve(*_): print('thinking')\n"}
    )
    done = suite.project.patchbay("suite", "tasks", "--agent", "mine:Mine", "--json")
    assert [(row["agent"], row["score"], row["error"]) for row in json.loads(done.stdout)] == [("Mine", 0, None)]


def test_a_backend_that_is_not_ready_is_refused_before_any_task(suite):
    suite.add()
    done = suite.project.patchbay("suite", "tasks", "--agent", "golden", "--agent", "claude")
    assert (done.returncode, done.stdout, Store().costs.by_day(1)) == (1, "", []) and "ANTHROPIC_API_KEY" in done.stderr
