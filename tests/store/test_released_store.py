"""A store that release 0.1 wrote in the middle of a working day. format-1-day.sql never changes."""

import os
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from patchbay.settings.folders import state_folder
from patchbay.store.database import pack_json, unpack_json
from support.desk import Desk

START = "".join(f"v{n} = {n}\n" for n in range(1, 8))
HALF = START.replace("= 2", "=f(2,0)")
WHOLE = HALF.replace("= 6", "= 60")


@pytest.fixture
def desk(project):
    """Each run changed two lines of the file that has its name, in a project at /project."""
    project.commit({f"{name}.py": START for name in ("landed", "undone", "pending", "half", "stranded", "refined")})
    project.write({"landed.py": WHOLE, "half.py": HALF, "stranded.py": HALF.replace("= 6", "= 66")})
    with closing(sqlite3.connect(state_folder() / "runs.sqlite")) as database, database:
        database.executescript(Path(__file__).with_name("format-1-day.sql").read_text())
        for table in ("runs", "landings"):
            database.execute(f"UPDATE {table} SET project = ?", [os.fsencode(project.root)])
        for run, record in database.execute("SELECT id, record FROM runs").fetchall():
            moved = pack_json(unpack_json(record) | {"project": str(project.root)})
            database.execute("UPDATE runs SET record = ? WHERE id = ?", [moved, run])
    return Desk(project.root)


def runs(desk):
    """By their prompts. A refinement has that of its run, and is the newer."""
    return {record.prompt: record for record in reversed(list(desk.host.store.newest([desk.root])))}


def test_every_run_has_the_status_that_it_had_unless_that_hid_a_conflict(desk):
    statuses = [record.status for record in desk.host.store.newest([desk.root])][::-1]
    assert statuses == [
        "applied", "undone", "proposed", "proposed", "conflict", "superseded", "proposed", "failed", "answered",
    ]  # fmt: skip
    assert "status 1" in runs(desk)["failed"].error and runs(desk)["question"].output == "An answer.\n"


def test_its_session_is_finished_as_the_files_now_stand(project, desk):
    project.write({"landed.py": (formatted := WHOLE.replace("=f(2,0)", "= f(2, 0)"))})
    assert [run.outcome for run in desk.finish().runs] == ["committed", "discarded", "committed", "committed"]
    assert project.blob("HEAD", "landed.py").decode() == formatted
    assert project.changed_lines("--") == ["-v6 = 6", "+v6 = 66"]


def test_its_proposals_land_and_its_landings_are_undone_and_redone(project, desk):
    stored = runs(desk)
    changed = [desk.accept(stored["pending"]), desk.accept(stored["half"]), desk.redo(stored["undone"])]
    assert [project.read(record.files_changed[0]).decode() for record in changed] == [WHOLE] * 3
    assert desk.undo(stored["landed"]).status == "undone" and project.read("landed.py").decode() == START
    assert desk.accept(stored["refined"]).status == "applied" and b"v8" in project.read("refined.py")


DIE_IN_THE_MIGRATION = """
import os, signal
from patchbay.store import database, store
upgrade = database._upgrade_runs
database._upgrade_runs = lambda *arguments: (upgrade(*arguments), os.kill(os.getpid(), signal.SIGKILL))
store.Store().get("any")
"""


def test_a_kill_in_the_migration_leaves_the_store_as_it_was(desk):
    def stored():
        with closing(sqlite3.connect(state_folder() / "runs.sqlite")) as database:
            return database.execute("PRAGMA user_version").fetchone(), list(database.iterdump())

    before = stored()
    assert subprocess.run([sys.executable, "-c", DIE_IN_THE_MIGRATION]).returncode == -signal.SIGKILL
    assert stored() == before and before[0] == (1,)
    assert desk.accept(runs(desk)["pending"]).status == "applied"
