"""Budgets, limits and secrets."""

import json
import threading
from pathlib import Path

import pytest

from patchbay import limits
from patchbay.records import Selection
from patchbay.runs.log import RunLog
from patchbay.runs.request import Request
from patchbay.settings.folders import state_folder
from support.desk import Desk, backend_that
from support.model import ModelServer, Reply


@pytest.fixture
def desk(project):
    project.commit({"a.py": "n = 1\n"})
    return Desk(project.root, backend="mock")


def test_a_budget_stops_a_run_and_the_daily_one_counts_it(project, desk, monkeypatch):
    with ModelServer([Reply(calls=[("ls", {})])] * 50) as model:
        for name, value in model.env.items():
            monkeypatch.setenv(name, value)
        desk.settings |= {"backend": "openai:m", "prices": {"m": {"input": 1000, "output": 1000}}, "budget_usd": 2}
        stopped = desk.run()
        calls = len(model.requests)
        desk.settings["daily_budget_usd"] = 2
        refused = desk.run()
    assert stopped.status == "failed" and "budget_usd" in stopped.error and stopped.cost * (calls - 1) / calls <= 2
    assert refused.status == "failed" and "daily_budget_usd" in refused.error and len(model.requests) == calls
    (day,) = json.loads(project.patchbay("cost", "--json").stdout)
    assert (day["backend"], day["cost"]) == ("openai", pytest.approx(stopped.cost))


def test_a_budget_warns_where_the_cost_is_unknown(desk):
    desk.settings["budget_usd"] = 1
    record = desk.run(backend="shell:true")
    assert record.cost is None and "unknown" in record.warnings[0]


def test_no_key_is_in_a_log_message_or_commit_and_only_the_user_can_read_the_store(project, desk, monkeypatch):
    monkeypatch.setenv("SOME_API_KEY", "inherited-secret")
    script = 'echo $SOME_API_KEY $MY_TOKEN | tee a.py; test "$(cat n)" || { cat a.py >&2; false; }'
    desk.settings |= {"backend": f"shell:{script}", "backends": {"shell": {"env": {"MY_TOKEN": "configured-secret"}}}}
    records = [desk.run("Use inherited-secret")]
    project.write({"n": "1"})
    records.append(desk.run("Use inherited-secret"))
    assert [record.status for record in records] == ["failed", "applied"]
    for leaving in (*(Path(r.log).read_text() for r in records), records[0].error, project.git("log", "patchbay/main")):
        assert "[redacted]" in leaving and "-secret" not in leaving
    assert "+inherited-secret configured-secret" in desk.get(records[1]).patch
    assert [problem.code for problem in records[1].problems] == ["possible_secret"]
    assert project.read("a.py") == b"inherited-secret configured-secret\n"
    assert [path for path in (state_folder(), *state_folder().rglob("*")) if path.stat().st_mode & 0o077] == []


def test_the_selection_of_an_excluded_file_is_not_stored(project, desk):
    project.write({".env": "WORD=canary\n"})
    record = desk.run(path=".env", selection=Selection(".env", (0, 0), (1, 0), "WORD=canary\n"))
    assert "exclude" in record.error and "canary" not in json.dumps(desk.host.store.request(record.id))


def test_a_key_that_is_streamed_in_pieces_is_redacted_and_the_log_is_bounded(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "LOG_BYTES", 100)
    log = RunLog(tmp_path / "log", lambda text: text.replace("secret", "*"))
    assert log.stream("a sec") + log.stream("ret b") + log.end_stream() == "a * b"
    log.line("x" * 1000)
    log.line("more")
    log.close()
    assert (tmp_path / "log").read_text().endswith("x\n[The log is cut here, at its size limit.]\n")


def test_what_is_past_a_limit_is_refused_with_the_limit(project, desk, monkeypatch):
    assert "2 MiB" in desk.run("x" * (limits.PROMPT_BYTES + 1)).error
    with (project.root / "huge").open("wb") as file:
        file.truncate(limits.FILE_BYTES + 1)
    assert "32 MiB" in desk.run(path="huge").error
    assert "huge" in desk.run(backend="shell:test ! -e huge").warnings[0]
    monkeypatch.setattr(limits, "RUNS_AT_ONCE", 1)
    release = threading.Event()
    first = desk.service.start(Request(project.root, "Wait", backend=backend_that(lambda _: release.wait())))
    assert "runs at once" in desk.run().error
    release.set()
    assert first.done.wait() and desk.run().error is None


def test_the_home_folder_is_not_copied(home):
    (home / "notes.txt").write_text("x")
    assert "folder of its own" in Desk(home).run(backend="shell:true", path="notes.txt").error
