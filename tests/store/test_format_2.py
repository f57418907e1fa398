"""A store of format 2, as commit 485bfd1 writes it, with a conversation, an amendment, an undo and a session.

format-2.sql never changes.
"""

import os
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from patchbay.settings.folders import state_folder
from patchbay.store.database import pack_json, unpack_json
from support.partner import Partner, Talker

START = "".join(f"v{n} = {n}\n" for n in range(1, 8))


@pytest.fixture
def user(project):
    project.commit({f"{name}.py": START for name in ("talked", "amended", "undone", "landed")})
    project.write({"landed.py": START.replace("= 2", "= 20")})
    with closing(sqlite3.connect(state_folder() / "runs.sqlite")) as database, database:
        database.executescript(Path(__file__).with_name("format-2.sql").read_text())
        for table in ("runs", "landings"):
            database.execute(f"UPDATE {table} SET project = ?", [os.fsencode(project.root)])
        for run, record in database.execute("SELECT id, record FROM runs").fetchall():
            moved = pack_json(unpack_json(record) | {"project": str(project.root)})
            database.execute("UPDATE runs SET record = ? WHERE id = ?", [moved, run])
    return Talker(project.root)


def runs(user):
    return {record.prompt: record for record in reversed(user.service.recent([user.root], 9))}


def test_its_runs_keep_their_statuses_and_no_old_verdict_counts_as_fresh(user):
    assert [(name, run.status, run.verification.state, run.verification.stale) for name, run in runs(user).items()] == [
        ("landed", "applied", "passed", True),
        ("undone", "undone", "passed", True),
        ("amended", "proposed", "failed", True),
        ("first turn", "superseded", "passed", True),
        ("second turn", "proposed", "passed", True),
    ]


def test_every_part_of_it_can_be_read(user):
    store, stored = user.host.store, runs(user)
    for prompt, run in stored.items():
        assert store.request(run.id)["prompt"] == prompt
        assert all(store.proposal(run.id, number)[0] for number in range(1, run.revision + 1))
    assert store.turns(stored["second turn"].conversation) == [stored["first turn"].id, stored["second turn"].id]
    assert (stored["amended"].amended_from, stored["amended"].revision) == (1, 2)
    session = store.landings.in_state(user.root, "session")
    assert [(one.kind, store.landings.changes(one)[0].path) for one in session] == [
        ("accept", "landed.py"),
        ("accept", "undone.py"),
        ("undo", "undone.py"),
    ]


def test_its_work_lands_and_is_finished(user, project):
    user.accept(runs(user)["amended"]), user.redo(runs(user)["undone"])
    assert [run.outcome for run in user.finish().runs] == ["committed"] * 3
    values = [project.blob("HEAD", f"{name}.py").split()[5] for name in ("landed", "undone", "amended")]
    assert values == [b"20", b"20", b"21"]


def test_its_conversation_is_resumed(user):
    partner = Partner("partner")
    partner.acts = [{"talked.py": ("= 4", "= 40")}]
    third = user.say(conversation=runs(user)["first turn"].id)
    assert len(third.hunks) == 3 and partner.turns[0].resume and "second turn" in partner.heard[0]
