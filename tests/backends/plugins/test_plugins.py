"""Plug-ins, well and badly written, in a worker process and in ours."""

import re
import sys
from pathlib import Path
from textwrap import dedent

import psutil
import pytest

from patchbay import CodingAgentFactory, CodingAgentInterface, CodingResult, list_agents, register_agent
from patchbay.backends.adapters import BackendAsInterface, RunContext
from patchbay.backends.factory import backend_for_runs, choose_backend, describe_backends
from patchbay.backends.plugins import channel
from patchbay.errors import Cancelled, UsageError
from patchbay.records import Selection
from patchbay.settings.model import Settings
from patchbay.workspace.copy import Copy

HEAD = "import os, sys, time\nfrom patchbay import CodingAgentInterface, CodingResult, register_agent\n"


@pytest.fixture
def modules(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    channel._known_listings.cache_clear()

    def write(**sources):
        for name, source in sources.items():
            (tmp_path / f"{name}.py").write_text(HEAD + dedent(source))
        monkeypatch.syspath_prepend(tmp_path)  # It clears the import caches.

    return write


def doing(body):
    return f"class Mine(CodingAgentInterface):\n def generate_code(self, prompt, debug_mode=False):\n  {body}"


def results(project, backend, calls=1, context=None, **settings):
    project.commit({"a.py": "n = 1\n"})
    agent = BackendAsInterface(backend_for_runs(choose_backend(Settings(backend=backend, **settings))))
    assert agent.readiness().reason is None
    with Copy(project.root, Settings()) as copy:
        agent.attach(copy, context or RunContext())
        agent.initialize(str(copy.folder()))
        try:
            return [agent.generate_code("the task") for _ in range(calls)], [change.path for change in copy.changes()]
        finally:
            agent.cleanup()


def test_a_noisy_plugin_with_its_own_init_keeps_its_state(project, modules):
    modules(noisy="""
        print("loading"); os.write(1, b"{raw"); sys.stdin.read()
        class Mine(CodingAgentInterface):
            def __init__(self): self.calls = 0
            def generate_code(self, prompt, debug_mode=False):
                self.calls += 1
                self._cumulative_cost += 0.5
                self.context.emit("tool", self.context.selection.text)
                open(os.path.join(self.workspace, "b.py"), "w").close()
                return CodingResult(True, f"{self.config.model} {self.config.agent_specific['tone']} {self.calls}")
    """)  # fmt: skip
    emitted, log = [], []
    context = RunContext(emit=lambda *event: emitted.append(event), log=log.append)
    context.selection = Selection("a.py", (0, 0), (0, 1), "n")
    done, changed = results(project, "noisy:Mine", 2, context, model="m", backends={"noisy:Mine": {"tone": "dry"}})
    assert [(each.output, each.cost) for each in done] == [("m dry 1", 0.5), ("m dry 2", 0.5)]
    assert (changed, emitted, log[0]) == (["b.py"], [("tool", "n")] * 2, "loading\n")
    assert "noisy" not in sys.modules and not (project.root / "b.py").exists()


@pytest.mark.parametrize(("body", "hint"), [
    ("raise KeyError('lost')", "KeyError: 'lost'"),
    ("print('last words'); os._exit(7)", "status 7. last words"),
    ("return 'text'", "must return a CodingResult"),
    ("return CodingResult(True, cost=float('nan'))", "cost"),
])  # fmt: skip
def test_a_fault_is_a_failed_result(project, modules, body, hint):
    modules(faulty=doing(body))
    [result], _ = results(project, "faulty:Mine")
    assert not result.success and hint in result.error


def test_cancel_ends_a_plugin_that_hangs(project, modules):
    modules(hanging=doing("self.context.warn('Hanging'); time.sleep(60)"))
    before, started = set(psutil.Process().children(recursive=True)), set()
    context = RunContext(
        warn=lambda _: (started.update(psutil.Process().children(recursive=True)), context.cancel.stop())
    )
    with pytest.raises(Cancelled):
        results(project, "hanging:Mine", context=context)
    assert started - before and not psutil.wait_procs(started - before, timeout=5)[1]


def test_broken_modules_are_listed_and_harm_no_other(modules, monkeypatch):
    modules(good="@register_agent('mine')\n" + doing("pass"), lacking="import no_such_sdk", dying="os._exit(3)")
    monkeypatch.setenv("PATCHBAY_EXTERNAL_AGENTS", "lacking, good,dying")
    rows = {row["name"]: row for row in describe_backends(Settings())}
    assert rows["mine"]["available"] and rows["mock"]["available"]
    assert "no_such_sdk" in rows["lacking"]["reason"] and "status 3" in rows["dying"]["reason"]
    assert choose_backend(Settings(), "mine:large").model == "large"
    with pytest.raises(UsageError, match="no_such_sdk"):
        choose_backend(Settings(), "its_name")


def test_an_import_that_hangs_is_given_up(modules, monkeypatch):
    modules(stuck="time.sleep(60)")
    monkeypatch.setattr(channel, "LOAD_SECONDS", 0.05)
    assert "did not answer" in backend_for_runs(choose_backend(Settings(), "stuck:Mine")).readiness().reason


def test_a_runner_by_entry_point(project, modules, tmp_path):
    (tmp_path / "extra-1.dist-info").mkdir()
    (tmp_path / "extra-1.dist-info/METADATA").write_text("Name: extra\nVersion: 1\n")
    (tmp_path / "extra-1.dist-info/entry_points.txt").write_text("[patchbay.backends]\nmy-runner = runner:Runner\n")
    modules(runner="""
        from types import SimpleNamespace
        class Runner:
            def __init__(self, model_name="default", **options): self.words = f"{model_name} {options}"
            def run(self, task, image, timeout=3600, **_):
                log = f"{self.words} {task['problem_statement']}"
                return SimpleNamespace(status="Submitted", patch="a diff", cost=0.5, steps=10, log=log, error=None)
    """)  # fmt: skip
    [result], _ = results(project, "my_runner:m", backends={"my_runner": {"temperature": 0.7}})
    assert result == CodingResult(True, patch="a diff", cost=0.5, steps=10, log="m {'temperature': 0.7} the task")


@pytest.mark.parametrize("base", [CodingAgentInterface, object])
def test_a_class_registered_here_runs_here(project, modules, base):
    @register_agent("local")
    class Local(base):
        def __init__(self, config):
            self.model = config.model

        def supports_native_git(self):
            return True

        def generate_code(self, prompt, debug_mode=False):
            return CodingResult(True, self.model)

    agent = CodingAgentFactory.create(CodingAgentFactory.build_config("local", model="m"))
    assert isinstance(agent, Local) and "local" in list_agents()
    assert (agent.get_cumulative_cost(), agent.get_capabilities()["native_git"], agent.config.model) == (0, True, "m")
    assert results(project, "local:n")[0][0].output == "n"


def test_a_module_in_the_project_is_never_imported(project, modules):
    project.write({"json.py": "raise SystemExit('the project ran')"})
    modules(plain=doing("return CodingResult(True)"))
    assert results(project, "plain:Mine")[0][0].success


def test_the_example_in_the_manual(project, modules, tmp_path):
    page = (Path(__file__).parents[3] / "docs/backends.md").read_text()
    (tmp_path / "my_agents.py").write_text(re.search(r"```python\n(# my_agents.py.*?)```", page, re.DOTALL)[1])
    project.write({"b.py": "m = 1  \n"})
    [result], changed = results(project, "my_agents:Tidy", context=RunContext(path="b.py"))
    assert (result.success, changed) == (True, ["b.py"])
