"""Killed at any step of a landing, or out of disk: files and repository stay whole, and the next start is truthful."""

import errno
import json
import os
import signal
import subprocess
import sys

import pytest

from patchbay.landing import deliver
from patchbay.runs.deciding.journal import recover
from support.copies import need
from support.desk import Desk
from support.editor import Editor, until
from support.project import PATCHBAY, kill_engines

OLD, NEW = {"a.py": b"a = 1\n", "b.py": b"b = 1\n"}, {"a.py": b"a = 2\n", "b.py": b"b = 2\n"}
DIE_AFTER = """
import importlib, os, signal, sys
from patchbay.cli.main import main
module, name = importlib.import_module("patchbay." + sys.argv[1]), sys.argv[2]
step = getattr(module, name)
setattr(module, name, lambda *args: (step(*args), os.kill(os.getpid(), signal.SIGKILL)))
main(sys.argv[3:])
"""


def die_after(project, step, *command):
    done = subprocess.run([sys.executable, "-c", DIE_AFTER, *step.rsplit(".", 1), *command], cwd=project.root)
    assert done.returncode == -signal.SIGKILL


@pytest.fixture
def desk(project):
    project.commit(OLD)
    return Desk(project.root, review="preview")


@pytest.mark.parametrize(
    ("step", "landed"),
    [
        ("runs.deciding.journal.plan", 0),
        ("landing.deliver._write_draft", 0),
        ("landing.deliver._put", 1),
        ("runs.deciding.journal.deliver", 2),
        ("runs.deciding.journal._confirm", 2),
        ("git.commits._commit", 2),
        ("runs.deciding.journal.commit_landing", 2),
    ],
)
def test_killed_during_a_landing(project, desk, step, landed):
    record = desk.change(NEW)
    die_after(project, step, "accept")
    recover(desk.host, project.root)
    record = desk.get(record)
    assert [hunk.state for hunk in record.hunks] == ["applied"] * landed + ["pending"] * (2 - landed)
    assert {name: project.read(name) for name in OLD} == OLD | dict(list(NEW.items())[:landed])
    assert project.git("status", "--porcelain").count("\n") == max(landed - 1, 0) and len(record.commits) == bool(
        landed
    )
    record = desk.accept(record)
    assert project.git("rev-list", "patchbay/main", "^HEAD").split()[::-1] == record.commits
    assert {name: project.blob(record.commit, name) for name in NEW} == NEW == {n: project.read(n) for n in NEW}
    assert desk.undo(record).status == "undone" and project.git("status", "--porcelain") == ""
    project.git("fsck", "--strict")


@pytest.mark.parametrize("step", ["git.commits._stage", "git.commits._commit_from_own_index"])
def test_killed_while_finishing(project, desk, step):
    desk.accept(desk.change(NEW))
    die_after(project, step, "finish")
    assert desk.finish().error is None
    assert (project.git("rev-list", "--count", "HEAD"), project.git("status", "--porcelain")) == ("2", "")


def test_a_run_whose_engine_died_is_interrupted_and_a_proposal_is_offered_again(project, desk, home):
    with Editor(project.root, backend="shell:echo 'a = 2' > a.py", sandbox="none") as first:
        first.edit("a.py")
        running = first.edit("a.py", backend="shell:sleep 60", wait=False)
        assert desk.host.store.get(running["id"]).status == "running"
        first.kill()
        kill_engines(home)
    with Editor(project.root) as second:
        assert second.record(running)["status"] == "interrupted"
        second.choose(until(lambda: second.actions("a.py", "a").get('Patchbay: Accept all of "Do it."')))
        assert second.text("a.py") == "a = 2\n"


def test_a_full_disk_changes_no_file(project, desk, monkeypatch):
    record, write = desk.change(NEW), deliver._write_draft

    def room_for_one(draft, state, model):
        write(draft, state, model)
        if draft.name == deliver._draft_name("b.py"):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patched:
        patched.setattr(deliver, "_write_draft", room_for_one)
        refused = desk.accept(record)
    assert refused.status == "proposed" and "b.py: No space left" in refused.error
    assert project.git("status", "--porcelain") == ""
    assert desk.accept(record).status == "applied"


FILL_AND_RUN = """
fill() { cat /dev/zero > $1/filler 2>/dev/null; }
cp -a "$PROJECT/." /mnt/project && cd /mnt/project
export XDG_STATE_HOME=/mnt/state
edit() { $PATCHBAY edit a.py -m two --json --backend "shell:echo 'a = 2' > a.py"; }
fill /mnt/state; edit > $OUT/no-store; rm /mnt/state/filler
edit > /dev/null
fill /mnt/project; $PATCHBAY accept --json > $OUT/no-room; rm filler
git status --porcelain > $OUT/status; git fsck --strict 2>> $OUT/status
$PATCHBAY accept --json > $OUT/later
fill /mnt/project; $PATCHBAY finish --json > $OUT/no-commit; rm filler
$PATCHBAY stop
"""


def test_disks_that_are_really_full(project, desk, tmp_path, monkeypatch):
    need("bwrap", monkeypatch)
    small = [word for name in ("project", "state") for word in ("--size", "2000000", "--tmpfs", f"/mnt/{name}")]
    env = os.environ | {"PROJECT": str(project.root), "OUT": str(tmp_path), "PATCHBAY": PATCHBAY}
    subprocess.run(["bwrap", "--dev-bind", "/", "/", "--tmpfs", "/mnt", *small, "sh", "-c", FILL_AND_RUN], env=env)
    no_store, no_room, later = (json.loads((tmp_path / name).read_text()) for name in ("no-store", "no-room", "later"))
    assert no_store["status"] == "failed" and "disk space" in no_store["error"]
    assert no_room["status"] == "proposed" and "No space left" in no_room["error"]
    assert ((tmp_path / "status").read_text(), later["status"], later["error"]) == ("", "applied", None)
    assert [problem["code"] for problem in json.loads((tmp_path / "no-commit").read_text())["problems"]] == [
        "disk_full"
    ]


@pytest.mark.parametrize(("left", "wanted"), [
    (b"a = 1\n", b"a = 1\n"), (b"b = 1\n", b"b = 22\n"), (b"b = 22", b"b = 22\n"), (b"mine\n", b"mine\n"),
])  # fmt: skip
def test_a_write_to_a_hard_link_that_was_cut_off_is_completed(project, desk, tmp_path, left, wanted):
    os.link(project.root / "a.py", twin := tmp_path / "twin")
    record = desk.change({"a.py": b"b = 22\n"})
    die_after(project, "landing.deliver._write_in_place", "accept")
    twin.write_bytes(left)
    recover(desk.host, project.root)
    assert (project.read("a.py"), twin.read_bytes()) == (wanted, wanted) and not list(project.root.glob(".patchbay*"))
    assert desk.get(record).status == ("applied" if wanted == b"b = 22\n" else "proposed")


def test_two_names_of_one_file_part_if_a_change_tells_them_apart(project, desk):
    (project.root / "b.py").unlink()
    os.link(project.root / "a.py", project.root / "b.py")
    desk.service.accept(desk.change(NEW))
    assert {name: project.read(name) for name in NEW} == NEW
