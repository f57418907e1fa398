"""What was stored opens whole, and the store stays bounded."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from patchbay import limits
from patchbay.errors import PatchbayError
from patchbay.runs.deciding import review
from patchbay.runs.host import Host
from patchbay.runs.request import Request
from patchbay.settings.folders import state_folder
from patchbay.store.database import pack_json, unpack_json
from patchbay.store.store import Store
from support.desk import Desk


def test_a_store_of_format_1_opens_whole(tmp_path):
    """format-1.sql never changes. It holds a run whose first hunk has landed, in a project at /project."""
    root = tmp_path.resolve()
    with closing(sqlite3.connect(state_folder() / "runs.sqlite")) as database, database:
        database.executescript(Path(__file__).with_name("format-1.sql").read_text())
        run, record = database.execute("SELECT id, record FROM runs").fetchone()
        database.execute("UPDATE runs SET record = ?", [pack_json(unpack_json(record) | {"project": str(root)})])
    (root / "a.py").write_text("A\nb\nc\n")
    host = Host()
    assert Request.from_json(host.store.request(run)).selection.text == "a"
    assert host.store.costs.by_day(36500)[0].cost == 0.25
    assert review.accept(host, run).status == "applied" and (root / "a.py").read_text() == "A\nb\nC\n"
    assert review.undo(host, run).status == "undone" and (root / "a.py").read_text() == "a\nb\nc\n"


def test_a_newer_or_damaged_store_is_refused_and_left_alone():
    path = state_folder() / "runs.sqlite"
    with closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA user_version = 99")
    with pytest.raises(PatchbayError, match="newer Patchbay"):
        Store().get("x")
    shutil.rmtree(state_folder())
    (state_folder() / "runs.sqlite").write_text("not a database" * 100)
    with pytest.raises(PatchbayError, match="move it away"):
        Store().get("x")
    assert path.read_text() == "not a database" * 100


def test_pruning_drops_closed_runs_first_with_their_logs_and_keeps_costs(project, monkeypatch):
    project.commit({"a.py": "1\n"})
    desk = Desk(project.root, backend="mock", review="preview")
    records = [desk.change({"a.py": "2\n"}), *(desk.run() for _ in range(4))]
    monkeypatch.setattr(limits, "KEPT_RUNS", 3)
    desk.host.store.prune()
    assert [desk.get(record) is not None for record in records] == [True, False, False, True, True]
    assert [Path(record.log).exists() for record in records] == [True, False, False, True, True]
    assert {day.backend: day.calls for day in desk.host.store.costs.by_day(1)} == {"function": 1, "mock": 4}


def test_pruning_never_drops_what_the_user_can_still_act_on(project, monkeypatch):
    project.commit({"a.py": "1\n", "b.py": "1\n"})
    desk = Desk(project.root, backend="shell:echo 3 > a.py; false", review="preview")
    kept = [desk.change({"a.py": "2\n"}), desk.accept(desk.change({"b.py": "2\n"})), desk.run()]
    closed = [desk.run(backend="mock") for _ in range(3)]
    monkeypatch.setattr(limits, "KEPT_BYTES", 0)
    desk.host.store.prune()
    assert [desk.get(run).status for run in kept] == ["proposed", "applied", "failed"] and not desk.get(closed[0])


def test_two_writers_of_one_record_keep_each_others_fields(project):
    project.commit({"a.py": "1\n"})
    desk = Desk(project.root, review="preview")
    one = desk.change({"a.py": "2\n"})
    other = desk.get(one)
    one.output = "Words"
    one.warn("First")
    other.decide([1], "rejected")
    other.warn("Second")
    for record in (other, one):
        desk.host.store.save(record)
    assert desk.get(one) == one and (one.output, one.status, one.warnings) == ("Words", "rejected", ["First", "Second"])
