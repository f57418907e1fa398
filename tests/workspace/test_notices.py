"""A kept folder that goes by change notices is as true as one that is scanned."""

import errno
import mmap
import os
import random
import shutil
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest

from patchbay.git.command import Git
from patchbay.settings.model import Settings
from patchbay.workspace import held, mirror, stamps
from patchbay.workspace.copy import Copy
from support.copies import agent, changed, contents, copy_of
from support.project import Project

pytestmark = pytest.mark.skipif(
    sys.platform != "linux", reason="only Linux gives notices that are known to be complete"
)

START = {"a": b"1", "d/b": b"2", "d/e/c": b"3", ".gitignore": b"*.log\ntmp/\n"}
SETTINGS = Settings(sandbox="none")


@pytest.fixture(autouse=True)
def trusted_notices(monkeypatch):
    """A small project and a file that was only just written are looked at anyway, which would hide a lost notice."""
    monkeypatch.setattr(stamps, "ALWAYS_SCANNED_FILES", 0)
    monkeypatch.setattr(mirror, "is_fresh", lambda _: False)


@pytest.fixture
def scans(monkeypatch):
    seen, scan = [], stamps.Stamps._scan
    monkeypatch.setattr(stamps.Stamps, "_scan", lambda self: seen.append(self) or scan(self))
    return seen


@pytest.fixture
def kept(project):
    project.commit(START)
    copy = keep(project)
    yield copy
    copy.release_folder()


def keep(project):
    copy = Copy(project.root, SETTINGS)
    copy.keeps_folder = True
    with copy:
        copy.folder()
    return copy


def next_run(copy, buffers=None):
    copy.start_again(SETTINGS, buffers or {})
    return copy


def files_in_next_run(copy):
    with next_run(copy):
        return contents(copy.folder())


NAMES = ["a", "b", "x.log", "d", "d/b", "d/e", "d/e/c", "d/y.log", "tmp", "tmp/o", "tmp/p/q", "n/m/k", ".env"]


def make_way(path, root):
    for above in path.relative_to(root).parents:
        if (root / above).is_symlink() or os.path.isfile(root / above):
            (root / above).unlink()
    path.parent.mkdir(parents=True, exist_ok=True)


def meddle(root, chance):
    """One random operation, which may well be impossible."""
    path, other = (root / name for name in chance.sample(NAMES, 2))
    data = chance.randbytes(2).hex()
    kind = chance.choice(["write"] * 6 + ["replace", "remove", "move", "link", "hard link", "mode", "folder", "rules"])
    with suppress(OSError):
        if kind in ("write", "replace", "link", "hard link", "folder"):
            make_way(path, root)
        if kind == "write" and not path.is_symlink():
            path.write_text(data)
        elif kind == "replace":
            (root / "draft").write_text(data)
            (root / "draft").replace(path)
        elif kind == "remove":
            shutil.rmtree(path) if path.is_dir() else path.unlink()
        elif kind == "move":
            path.rename(other)
        elif kind == "link":
            path.symlink_to("nowhere")
        elif kind == "hard link":
            os.link(other, path, follow_symlinks=False)
        elif kind == "mode":
            path.chmod(path.stat().st_mode ^ (0o100 if path.is_file() else 0o001))
        elif kind == "folder":
            path.mkdir()
        elif kind == "rules":
            (root / chance.choice([".gitignore", "d/.gitignore"])).write_text(chance.choice(["", "tmp/", "*.log\ne"]))


@pytest.mark.parametrize("seed", range(4))
def test_after_random_operations_notices_and_a_scan_agree(project, kept, seed, scans):
    chance, edition, unscanned = random.Random(seed), kept._held.mirror.edition, 0
    kept.conversation = ""  # A conversation's scratch files would stay.
    for _ in range(25):
        for _ in range(chance.randrange(3)):
            meddle(project.root, chance)
        if chance.random() < 0.15:
            project.git(*chance.choice([("add", "-Af"), ("read-tree", "--empty")]))
        if chance.random() < 0.05:
            (project.root / ".git/info").mkdir(exist_ok=True)
            (project.root / ".git/info/exclude").write_text(chance.choice(["", "b", "n"]))
        unsaved = [name for name in ("a", "b") if chance.random() < 0.3 and not (project.root / name).is_dir()]
        buffers = {name: b"unsaved" for name in unsaved if not (project.root / name).is_symlink()}
        scans.clear()
        with next_run(kept, buffers):
            kept.folder()
            unscanned += not scans
            with copy_of(project, buffers) as scanned:
                assert contents(kept.folder()) == contents(scanned.folder())
                state = "git status --porcelain; git diff HEAD; git diff --cached"
                assert agent(kept, state) == agent(scanned, state)
                for _ in range(chance.randrange(3)):
                    step = chance.random()
                    for copy in (kept, scanned):
                        meddle(copy.folder(), random.Random(step))
                    assert kept.changes() == scanned.changes()
                assert kept.warnings == scanned.warnings
    assert unscanned and kept._held.mirror.edition is edition


def test_a_run_that_changes_only_contents_starts_no_git_and_scans_nothing(project, kept, scans, monkeypatch):
    time.sleep(0.06)  # The project's index and settings are too new to be trusted before.
    files_in_next_run(kept)
    scans.clear()
    looked_at, status = set(), stamps.Stamps._status
    with monkeypatch.context() as patch:
        patch.setattr(Git, "run", lambda _, *args, **__: pytest.fail(f"git {args} was started"))
        patch.setattr(mirror.Mirror, "_load", lambda _: pytest.fail("the manifest was loaded"))
        patch.setattr(stamps.Stamps, "_status", lambda self, path: looked_at.add(path) or status(self, path))
        for text in (b"4", b"5"):
            project.write({"a": text, "x.log": text, "tmp/o": text})
            with next_run(kept, {"d/b": text}):
                (kept.folder() / "d/e/c").write_bytes(text)
                (kept.folder() / "d/b").unlink()
                assert changed(kept) == {"d/e/c": (b"3", text), "d/b": (text, None)}
    assert not scans and ".gitignore" not in looked_at
    with next_run(kept):
        assert agent(kept, "git status -s; git fsck --no-dangling; cat a; git show HEAD:a") == " M a\n51"


def test_an_ignored_file_is_in_the_copy_for_as_long_as_git_tracks_it(project, kept):
    project.write({"tmp/p/o": "1"})
    project.git("add", "-f", "tmp")
    assert files_in_next_run(kept)["tmp/p/o"] == b"1"
    for text in (b"2", b"3"):
        project.write({"tmp/p/o": text})
        assert files_in_next_run(kept)["tmp/p/o"] == text
    project.git("rm", "-qrf", "--cached", "tmp")
    assert files_in_next_run(kept) == START


def test_ignored_folders_are_not_watched(project):
    project.commit(START)
    project.write({"node_modules/p/q/index.js": "", "tmp/p/o": ""})
    copy = keep(project)
    assert copy._held.mirror.source.stamps.notices._watched == {"", "d", "d/e"}
    copy.release_folder()


def test_a_write_to_the_project_during_a_run_is_warned_of(project, kept):
    with next_run(kept):
        kept.folder()
        project.write({"a": "9", "d/new": "9", "x.log": "9"})
        kept.changes()
        assert "during the run: a, d/new." in kept.warnings[0]
    assert files_in_next_run(kept) == START | {"a": b"9", "d/new": b"9"}


def test_more_changes_than_the_queue_holds(project, kept):
    with open(project.root / "x.log", "wb", buffering=0) as one, open(project.root / "y.log", "wb", buffering=0) as two:
        for _ in range(int(Path("/proc/sys/fs/inotify/max_queued_events").read_text()) // 2 + 1):
            one.write(b"."), two.write(b".")
    project.write({"d/b": "9"})
    assert files_in_next_run(kept)["d/b"] == b"9"


@pytest.mark.parametrize("obstacle", ["no more watches", "a file system without notices"])
def test_without_notices_it_scans(project, monkeypatch, obstacle):
    def refuse(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    if obstacle == "no more watches":
        monkeypatch.setattr("inotify_simple.INotify.add_watch", refuse)
    else:
        monkeypatch.setattr(stamps, "gives_change_notices", lambda _: False)
    project.commit(START)
    copy = keep(project)
    project.write({"d/b": "9"})
    with next_run(copy):
        (copy.folder() / "d/b").unlink()
        assert changed(copy) == {"d/b": (b"9", None)}
    copy.release_folder()


def test_a_project_that_was_replaced_from_above(tmp_path):
    project = Project(tmp_path.resolve() / "above/project")
    project.write(START)
    copy = keep(project)
    project.root.parent.rename(tmp_path / "old")
    Project(project.root).write(START | {"a": b"9"})
    assert files_in_next_run(copy)["a"] == b"9"
    copy.release_folder()


def test_another_global_ignore_file(project, kept, tmp_path):
    (tmp_path / "ignore").write_text("new")
    project.git("config", "include.path", str(tmp_path / "included"))
    project.write({"new": "1"})
    time.sleep(0.06)
    assert "new" in files_in_next_run(kept)
    (tmp_path / "included").write_text(f"[core]\nexcludesFile = {tmp_path / 'ignore'}\n")
    assert "new" not in files_in_next_run(kept)


def test_writes_through_a_hard_link_outside_the_project(project, tmp_path):
    project.commit(START)
    os.link(project.root / "a", tmp_path / "twin")
    copy = keep(project)
    for text in (b"8", b"9"):
        (tmp_path / "twin").write_bytes(text)
        assert files_in_next_run(copy)["a"] == text
    copy.release_folder()


def test_writes_through_a_mapping_are_seen_when_it_is_closed(project, kept):
    with open(project.root / "a", "r+b") as file, mmap.mmap(file.fileno(), 0) as mapped:
        mapped[:] = b"8"
        files_in_next_run(kept)
        mapped[:] = b"9"
    assert files_in_next_run(kept)["a"] == b"9"


def test_between_runs_an_audit_finds_what_gave_no_notice(project, kept, tmp_path, monkeypatch):
    audited, audit = [], mirror.Mirror.audit
    monkeypatch.setattr(mirror.Mirror, "audit", lambda self: audited.append(audit(self)))
    monkeypatch.setattr(held, "AUDIT_SECONDS", 0)
    with open(project.root / "a", "r+b") as file, mmap.mmap(file.fileno(), 0) as mapped:
        with next_run(kept):
            kept.folder()
            mapped[:] = b"8"
            os.link(project.root / "d/b", tmp_path / "twin")
        while not audited:
            time.sleep(0.01)
        (tmp_path / "twin").write_bytes(b"9")
        assert files_in_next_run(kept) == START | {"a": b"8", "d/b": b"9"}


def test_a_killed_holder_leaves_a_folder_that_is_true_and_still_warm(project, kept):
    with next_run(kept, {"d/b": b"unsaved"}):
        folder = kept.folder()
    untouched = (folder / "a").stat().st_ctime_ns
    kept._held.mirror.close(tidy=False)
    kept.release_folder()
    with copy_of(project) as copy:
        assert (copy.folder(), contents(folder), (folder / "a").stat().st_ctime_ns) == (folder, START, untouched)
        assert agent(copy, "git status -s; git show HEAD:d/b") == "2"


# A folder that went back to the pool, as after a program that does not stay alive.


@pytest.fixture
def stays_loaded(monkeypatch):
    monkeypatch.setattr(mirror, "ALWAYS_SCANNED_FILES", 0)
    monkeypatch.setattr(held, "_update_soon", lambda _: None)
    monkeypatch.setattr(held, "_loaded", {})


def test_a_released_folder_needs_no_scan_and_keeps_nothing_of_the_last_run(project, stays_loaded, scans):
    project.commit(START)
    for _ in range(2):
        with copy_of(project) as copy:
            agent(copy, "echo 7 > a; echo new > d/n; echo log > d/x.log; git commit -qam Mine")
    project.write({"d/b": b"saved"})
    scans.clear()
    with copy_of(project) as copy:
        assert contents(copy.folder()) == START | {"d/b": b"saved"}
        assert agent(copy, "git log --format=%s; echo 8 > d/e/c") == "Start\n"
        assert list(changed(copy)) == ["d/e/c"] and not scans


@pytest.mark.parametrize("seed", range(3))
def test_two_processes_that_take_turns_at_one_folder_both_see_the_project(project, stays_loaded, monkeypatch, seed):
    project.commit(START)
    chance, processes = random.Random(seed), ({}, {})
    for _ in range(25):
        for _ in range(chance.randrange(3)):
            meddle(project.root, chance)
        buffers = {"a": b"unsaved"} if chance.random() < 0.3 and not os.path.islink(project.root / "a") else {}
        buffers = {} if (project.root / "a").is_dir() else buffers
        monkeypatch.setattr(held, "_loaded", chance.choice(processes))
        with copy_of(project, buffers) as copy, copy_of(project, buffers) as in_memory:
            folder = copy.folder()
            assert copy.paths() == in_memory.paths() and not changed(copy)
            assert all(copy.read(path) == in_memory.read(path) for path in copy.paths())
            for _ in range(chance.randrange(3)):
                meddle(folder, chance)


def test_a_copy_that_is_recorded_in_parts_has_each_file_in_its_start(project, monkeypatch):
    monkeypatch.setattr(mirror, "FILES_IN_A_PACK", 2)
    for version in (b"one", b"two"):
        project.write(files := {f"d/f{number}": version for number in range(5)})
        with copy_of(project) as copy:
            agent(copy, "for file in d/*; do echo 1 >> $file; done")
            assert {change.path: change.before.data for change in copy.changes()} == files
