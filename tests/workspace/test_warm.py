"""Warm folders: each run starts from exactly the project, whatever came before."""

import os
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack, suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from patchbay import limits
from patchbay.errors import PatchbayError
from patchbay.settings.model import Settings
from patchbay.workspace import mirror, pool, stamps
from patchbay.workspace.copy import warm
from patchbay.workspace.pool import copies_folder, histories_folder, take_slot, used_folders
from support.copies import agent, changed, contents, copy_of
from support.project import Project

START = {"a": b"1", "d/b": b"2", "d/e/c": b"3"}
ALL_DELETED = {path: (data, None) for path, data in START.items()}
MISCHIEF = {
    "stash": ("printf 9 > a; git stash -q", {}),
    "reset": ("git rm -qr d; git commit -qm x; git reset -q --hard HEAD^; git tag t; git config a.b c", {}),
    "no repository": ("rm -rf .git; mkfifo .git", {}),
    "same size and time": ("cp -p a .git/a; printf 9 > a; touch -r .git/a a", {"a": (b"1", b"9")}),
    "no permissions": ("printf 9 > d/b; mkdir n; touch n/x; chmod 0 n/x n d/b d/e d .",
                       {"d/b": (b"2", b"9"), "n/x": (None, b"")}),
    "nested repository": ("git init -q n; printf 9 > n/x; git -C d init -q", {"n/x": (None, b"9")}),
    "pipes": ("rm a; mkfifo a p", {"a": (b"1", None)}),
    "file to folder": ("rm a; mkdir a; printf 9 > a/x", {"a": (b"1", None), "a/x": (None, b"9")}),
    "folder to link": ("mv d/e e; ln -s ../e d/e",
                       {"d/e": (None, b"../e"), "d/e/c": (b"3", None), "e/c": (None, b"3")}),
    "hidden": ("mkdir -p d/e/n/empty; echo '*' > d/.gitignore; touch d/e/x .env", {}),
    "everything": ("rm -rf ./*", ALL_DELETED),
}  # fmt: skip


@pytest.fixture(autouse=True)
def no_needless_rebuild(monkeypatch):
    """Making the folder afresh would hide every fault of an update. Tests that expect it clear the list."""
    loads, load = [], mirror.Mirror._load
    monkeypatch.setattr(mirror.Mirror, "_load", lambda self: loads.append(self) or load(self))
    yield loads
    assert len(loads) == len(set(loads))


def folder_of(project, **options):
    with copy_of(project, **options) as copy:
        return copy.folder()


@pytest.mark.parametrize("mischief", MISCHIEF)
def test_nothing_of_one_run_is_left_for_the_next(project, mischief):
    script, expected = MISCHIEF[mischief]
    project.commit(START)
    with copy_of(project) as copy:
        (copy.scratch() / "prompt").touch()
        agent(copy, script)
        assert changed(copy) == expected
        first = copy.folder()
    with copy_of(project) as copy:
        assert copy.folder() == first and contents(first) == START and not any(copy.scratch().iterdir())
        assert sorted(os.listdir(first / "d/e")) == ["c"]
        state = "git status -s; git for-each-ref --format='%(refname)'; git rev-list --count HEAD; git config a.b"
        assert agent(copy, f"{state}; git fsck --no-dangling") == "refs/heads/main\n1\n"


def test_in_a_large_project_git_names_the_suspects(project, monkeypatch):
    project.commit(START | {"empty": b"", "x\ny": b"4", "d.": b"5"})
    folder_of(project)
    monkeypatch.setattr(stamps, "FEW_FILES", 0)
    monkeypatch.setattr(stamps, "SETTLED_SECONDS", 1)
    time.sleep(1.1)
    folder_of(project)
    times = (project.root / "a").stat()
    project.write({"a": b"8"})
    os.utime(project.root / "a", ns=(times.st_atime_ns, times.st_mtime_ns))
    with copy_of(project) as copy:
        assert contents(copy.folder()) == contents(project.root)
        tree = copy._real().held.mirror.tree
        assert tree.files.saved()[1] == {"a"}
        assert tree.files._git.fields("diff-files", "--name-only", "-z") == []
        agent(copy, "cp -p d/b .git/b; printf 9 > d/b; touch -r .git/b d/b; mv d/e e; ln -s ../e d/e; chmod +x x*")
        assert list(changed(copy)) == ["d/b", "d/e", "d/e/c", "e/c", "x\ny"]
    assert contents(folder_of(project)) == contents(project.root)


def test_only_the_difference_is_copied(project):
    project.commit(START)
    before = (folder_of(project) / "d/b").stat()
    project.write({"a": "changed"})
    assert (folder_of(project) / "d/b").stat().st_ctime_ns == before.st_ctime_ns


paths = st.sampled_from(["a", "b", "a/a", "a/b", "a/a/a", "b/a"])
writes = st.lists(st.tuples(paths, st.sampled_from([b"1", b"2", b"", None, "link"])), max_size=3)


def perform(folder, steps):
    for path, data in steps:
        for other in (*reversed((folder / path).parents[: path.count("/")]), folder / path):
            if other.is_symlink() or other.is_file():
                other.unlink()
        shutil.rmtree(folder / path, ignore_errors=True)
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        with suppress(TypeError):
            (folder / path).symlink_to("nowhere") if data == "link" else (folder / path).write_bytes(data)


def test_any_history_of_user_and_agent_gives_a_true_copy_and_a_true_diff(tmp_path_factory):
    @settings(max_examples=25)
    @given(st.lists(st.tuples(writes, st.booleans(), st.sets(st.sampled_from("ac")), writes), min_size=3, max_size=5))
    def check(rounds):
        project = Project(tmp_path_factory.mktemp("project").resolve())
        for by_user, staged, unsaved, by_agent in rounds:
            perform(project.root, by_user)
            if staged:
                project.git("add", "-A")
            real = {name: project.root / name for name in unsaved}
            buffers = {name: b"unsaved" for name, file in real.items() if not (file.is_dir() or file.is_symlink())}
            with copy_of(project, buffers) as copy:
                start = contents(copy.folder())
                assert start == contents(project.root) | buffers
                assert buffers or agent(copy, "git status -s").rstrip() == project.git("status", "-s")
                perform(copy.folder(), by_agent)
                sides = [
                    {path: b"nowhere" if isinstance(data, str) else data for path, data in side.items()}
                    for side in (start, contents(copy.folder()))
                ]
                pairs = {path: (sides[0].get(path), sides[1].get(path)) for path in sides[0] | sides[1]}
                assert changed(copy) == {path: pair for path, pair in pairs.items() if pair[0] != pair[1]}
                assert copy.warnings == []

    check()


def test_a_file_that_becomes_ignored_or_excluded_leaves(project, no_needless_rebuild):
    project.write({"ignored": "1", "secret": "canary", "sub/secret": "canary"})
    folder_of(project)
    project.write({".gitignore": "ignored\n.patchbayignore\n", "sub/.patchbayignore": "secret"})
    assert "ignored" not in contents(folder_of(project)) and "sub/secret" not in contents(folder_of(project))
    with copy_of(project, exclude=("secret",)) as copy:
        assert "canary" not in agent(copy, "git cat-file --batch-all-objects --batch; grep -r canary . || true")
    assert "secret" in contents(folder_of(project))
    no_needless_rebuild.clear()


def test_a_killed_servers_folder_is_used_again(project, monkeypatch):
    monkeypatch.setattr(pool, "DYING_SECONDS", 0)
    project.commit(START)
    server = (
        "import sys, time; from patchbay.workspace.copy import Copy, Settings; c = Copy('.', Settings(sandbox='none'));"
        "[(c.folder() / n).write_text('9') for n in 'an']; print(c.folder(), flush=True); time.sleep(60)"
    )
    with subprocess.Popen([sys.executable, "-c", server], cwd=project.root, stdout=subprocess.PIPE, text=True) as other:
        theirs = other.stdout.readline().strip()
        with copy_of(project) as beside:
            assert str(beside.folder()) != theirs
            other.kill()
            other.wait()
            with copy_of(project) as copy:
                assert (str(copy.folder()), contents(copy.folder())) == (theirs, START)


@pytest.mark.parametrize("part", ["manifest", "start/index", "start/HEAD"])
def test_a_damaged_folder_is_made_afresh(project, part, no_needless_rebuild):
    project.commit(START)
    (folder_of(project).parents[1] / part).write_bytes(b"rubbish")
    project.write({"a": "changed"})
    with copy_of(project) as copy:
        agent(copy, "rm a")
        assert changed(copy) == {"a": (b"changed", None)}
    no_needless_rebuild.clear()


def test_a_lost_record_fails_one_run_only(project):
    project.commit(START)
    with copy_of(project) as copy, pytest.raises(PatchbayError, match="damaged"):
        agent(copy, "rm a; rm -rf ../../start/objects/??")
        copy.changes()
    with copy_of(project) as copy:
        assert agent(copy, "git show HEAD:a") == "1"


def test_the_pool_is_bounded(project, tmp_path, monkeypatch):
    project.commit(START)
    monkeypatch.setattr(limits, "COPIES_PER_PROJECT", 2)
    with ExitStack() as runs:
        assert len({runs.enter_context(copy_of(project)).folder() for _ in range(3)}) == 3
    assert len(used_folders()) == 2
    other = Project(tmp_path.resolve() / "other")
    other.write(START)
    monkeypatch.setattr(limits, "COPIES_BYTES", 30_000)
    last = folder_of(other).parents[2]
    assert set(copies_folder().iterdir()) == {last, last.with_suffix(".lock"), histories_folder()}
    shutil.rmtree(other.root)
    monkeypatch.setattr(limits, "COPIES_BYTES", limits.MIB)
    folder_of(project)
    assert used_folders(other.root) == []


@pytest.mark.parametrize(("most_bytes", "is_copied"), [(10_000, True), (1, False)])
def test_a_project_of_many_files_is_copied_ahead_of_its_first_run(project, monkeypatch, most_bytes, is_copied):
    project.commit({**START, ".mcp.json": "{}"})
    monkeypatch.setattr("patchbay.workspace.held._FEWEST_TO_COPY_EARLY", 2)
    monkeypatch.setattr("patchbay.limits.EARLY_COPY_BYTES", most_bytes)
    warm(project.root, Settings(), [".mcp.json"])
    copied = {file.name for folder in used_folders(project.root) for file in folder.glob("warm/files/*/*")}
    assert ("a" in copied, ".mcp.json" in copied) == (is_copied, False)


def test_no_second_copy_is_made_ahead_while_a_run_makes_the_first(project, monkeypatch):
    project.commit(START)
    monkeypatch.setattr("patchbay.workspace.held._FEWEST_TO_COPY_EARLY", 2)
    being_filled = take_slot(project.root)
    warm(project.root, Settings())
    assert list(copies_folder().glob("*-*/")) == [being_filled.path]
    being_filled.release()


def test_warming_refreshes_a_small_project_only_if_it_has_a_folder(project):
    project.commit(START)
    warm(project.root, Settings())
    assert not copies_folder().exists()
    folder = folder_of(project)
    project.write({"a": "changed"})
    warm(project.root, Settings())
    assert (folder / "a").read_text() == "changed"


@pytest.mark.parametrize("others", [0, 120], ids=["loose", "packed"])
@pytest.mark.parametrize("ignored_name", ["secret", "moved"])
def test_no_version_of_a_file_that_became_ignored_stays_in_the_copys_objects(project, others, ignored_name):
    project.commit({f"file{number}": str(number) for number in range(others + 1)})
    every_object = "git cat-file --batch-all-objects --batch | tr -cd '[:print:]'"
    for version in ("canary 1", "canary 2"):
        project.write({"secret": version})
        with copy_of(project) as copy:
            assert version in agent(copy, every_object)
    (project.root / "secret").rename(project.root / ignored_name)
    project.write({".gitignore": ignored_name})
    with copy_of(project) as copy:
        assert "canary" not in agent(copy, every_object) and agent(copy, "git fsck --no-dangling") == ""
