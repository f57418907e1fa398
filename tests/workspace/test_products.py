"""A copy has the project's build products, builds only what differs, and never trusts a stale one."""

import os
import subprocess
import time

import pytest

from patchbay import limits
from patchbay.records import FileState
from patchbay.workspace.ignored import products
from support.copies import agent, confined, contents, copy_of, need

MAKEFILE = "all: build/a build/b\nbuild/%: %.txt\n\t@mkdir -p build; cp $< $@; echo made $@\n"
MAKE = "make -s && cat build/a build/b"


@pytest.fixture(params=["none", "bubblewrap", "layered"])
def sandbox(request, monkeypatch):
    if request.param == "layered":
        monkeypatch.setattr(products, "LAYERED_FROM_FILES", 1)
    return "none" if request.param == "none" else request.getfixturevalue("bubblewrap")


@pytest.fixture
def built(project, monkeypatch):
    need("make", monkeypatch)
    project.commit({"Makefile": MAKEFILE, "a.txt": "a", "b.txt": "b", ".gitignore": "build/\n"})
    project.commit({".worktreeinclude": "build/\n"})
    for name in ("a.txt", "b.txt"):
        os.utime(project.root / name, (time.time() - 60,) * 2)
    terminal(project, "make")
    return project


def terminal(project, command):
    subprocess.run(command, shell=True, cwd=project.root, check=True, capture_output=True)


def check(project, sandbox, command=MAKE, edits=(), **options):
    with copy_of(project, sandbox=sandbox, **options) as copy:
        for path, text in dict(edits).items():
            copy.write(path, FileState(text.encode()))
        with copy.scratch_writes():
            output = confined(copy, command).stdout
        assert [change.path for change in copy.changes()] == sorted(dict(edits))
        return output


def test_a_check_builds_what_differs_and_a_later_one_keeps_it(built, sandbox):
    assert check(built, sandbox, edits={"a.txt": "A"}) == "made build/a\nAb"
    built.write({"a.txt": "A"})
    assert check(built, sandbox, "cat build/a; make -s build/b") == "A"
    assert built.read("build/a") == b"a"


def test_what_only_the_copy_has_built_is_kept(built, sandbox):
    terminal(built, "rm -r build")
    assert check(built, sandbox).count("made") == 2
    assert check(built, sandbox) == "ab"


def test_what_was_built_from_a_rejected_change_is_gone(built, sandbox):
    assert check(built, sandbox, f"touch build/extra; {MAKE}", {"a.txt": "broken"}).endswith("brokenb")
    assert check(built, sandbox, "cat build/a; ls build") == "aa\nb\n"


def test_the_users_newer_build_does_not_hide_a_change(built, sandbox):
    with copy_of(built, {"b.txt": b"unsaved"}, sandbox=sandbox) as copy:
        copy.folder()
        copy.write("a.txt", FileState(b"A"))
        terminal(built, "make -B")
        assert confined(copy, MAKE).stdout.endswith("Aunsaved")


def test_what_the_user_builds_later_is_taken(built, sandbox):
    assert check(built, sandbox) == "ab"
    terminal(built, "printf A > a.txt; make -B")
    assert check(built, sandbox) == "Ab"


def test_a_change_is_built_going_back_and_forward(built):
    with copy_of(built) as copy:
        copy.write("a.txt", FileState(b"A"))
        for text in ("A", "a", "A"):
            with copy.scratch_writes():
                if text == "a":
                    copy.write("a.txt", FileState(b"a"))
                assert confined(copy, MAKE).stdout == f"made build/a\n{text}b"


def test_a_change_with_an_old_time_is_built(built):
    with copy_of(built) as copy:
        agent(copy, "printf A > a.txt; touch -t 200101010000 a.txt")
        with copy.scratch_writes():
            assert confined(copy, MAKE).stdout == "made build/a\nAb"


def test_a_folder_that_is_too_large_is_named(built, monkeypatch):
    monkeypatch.setattr(limits, "CLONED_BYTES", 1)
    for made in (2, 0):
        with copy_of(built) as copy:
            assert confined(copy, MAKE).stdout.count("made") == made
            assert made == 0 or "too large" in copy.warnings[0]


def test_cmake_builds_the_copy_and_not_the_project(project, monkeypatch):
    for program in ("cmake", "make"):
        need(program, monkeypatch)
    lists = "cmake_minimum_required(VERSION 3.13)\nproject(p NONE)\nconfigure_file(a.txt a COPYONLY)\n"
    project.commit({"CMakeLists.txt": lists, "a.txt": "a", ".gitignore": "anywhere/\n"})
    terminal(project, "cmake -B anywhere")
    before = contents(project.root)
    assert check(project, "none", "cmake --build anywhere >/dev/null; cat anywhere/a", {"a.txt": "A"}) == "A"
    assert contents(project.root) == before


def test_meson_tests_the_copy_and_not_the_project(project, monkeypatch):
    for program in ("meson", "ninja"):
        need(program, monkeypatch)
    build = "project('p')\ntest('t', find_program('grep'), args: ['good', files('a.txt')])\n"
    project.commit({"meson.build": build, "a.txt": "good"})
    terminal(project, "meson setup build && meson test -C build")
    command = "meson test -C build >/dev/null 2>&1; echo $?"
    assert [check(project, "none", command, {"a.txt": text}) for text in ("bad", "good again")] == ["1\n", "0\n"]


def test_a_toolchain_reads_the_users_caches_and_cannot_spoil_them(project, home, bubblewrap, monkeypatch):
    files = [home / name / "entry" for name in (".cargo/registry", ".cache/go-build", ".cache/runner", ".gradle")]
    for file in files:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text("theirs ")
    names = " ".join(map(str, files))
    with copy_of(project, sandbox=bubblewrap) as copy:
        assert confined(copy, f"cat {names} && printf ours | tee {names}").stdout == "theirs " * 4 + "ours"
        assert confined(copy, f"cat {files[0]} {files[1]}").stdout == "oursours"
    assert {file.read_text() for file in files} == {"theirs "}
