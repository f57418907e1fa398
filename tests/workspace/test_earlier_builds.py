"""Builds stay incremental from check to check, and no check passes on what another has built or left."""

import os
import subprocess

import pytest

from patchbay.workspace import check_folder
from patchbay.workspace.ignored import products
from support.copies import checked, need

MAKEFILE = """build/app: $(patsubst %.c,build/%.o,$(wildcard *.c))
\tcc -o $@ $^
build/%.o: %.c
\tmkdir -p build; echo $<; cc $(FLAGS) -c -o $@ $<
FLAGS = -DN=0
"""
SOURCES = {
    "main.c": 'int f(), printf(const char *, ...); int main() { printf("%d", f() + N); }',
    "f.c": "int f() { return 1; }",
}
MAKE = "make -s 2>/dev/null && build/app || echo broken"


@pytest.fixture(params=["none", "bubblewrap", "layered"])
def sandbox(request, monkeypatch):
    monkeypatch.setattr(check_folder, "outlast", lambda _: None)  # GNU make compares nanoseconds.
    if request.param == "layered":
        monkeypatch.setattr(products, "LAYERED_FROM_FILES", 1)
    return "none" if request.param == "none" else request.getfixturevalue("bubblewrap")


@pytest.mark.parametrize(("folder", "has_user_built"), [("build", True), ("stuff", False)])
def test_make(project, sandbox, monkeypatch, folder, has_user_built):
    need("make", monkeypatch)
    need("cc", monkeypatch)
    makefile, command = MAKEFILE.replace("build", folder), MAKE.replace("build", folder)
    project.commit({"Makefile": makefile, ".gitignore": f"{folder}/\n", **SOURCES})
    if has_user_built:
        subprocess.run(["make"], cwd=project.root, check=True, capture_output=True)

    def check(files=()):
        return checked(project, command, files, sandbox=sandbox).split()

    assert check() == (["1"] if has_user_built else ["f.c", "main.c", "1"])
    assert check({"f.c": "int f() { return 2; }"}) == ["f.c", "2"]
    assert check({"f.c": "int f() { return 3; }"}) == ["f.c", "3"]
    assert check() == ["f.c", "1"]
    for change, result in (({"Makefile": makefile.replace("N=0", "N=5")}, "6"), ({"f.c": None}, "broken")):
        assert [check(change)[-1], check(change)[-1], check()[-1]] == [result, result, "1"]


def test_what_a_check_leaves_among_the_products_is_gone_for_the_next(project, sandbox):
    project.commit({".gitignore": "out/\nbuild/\n", "Makefile": "", "test.sh": "true"})
    project.write({"out/a": "a", "out/in/b": "b"})
    command = "sh test.sh; find out build 2>/dev/null | sort; cat out/a"
    clean = checked(project, command, sandbox=sandbox)
    for mess in (
        "mkdir build out/new; touch build/x out/new/x",
        "echo A > out/a",
        "rm out/in/b",
        "rm -r out/in; mkdir out/in",
    ):
        assert checked(project, command, {"test.sh": mess}, sandbox=sandbox) != clean
        assert checked(project, command, sandbox=sandbox) == clean == "out\nout/a\nout/in\nout/in/b\na"


def test_what_was_built_from_a_deleted_source_is_not_there(project, sandbox):
    project.commit(
        {".gitignore": "dist/\n*.js\n", "src/a/index.ts": "", "src/b/index.ts": "", "c.ts": "", "index.md": ""}
    )
    project.write(dict.fromkeys(built := ["c.js", "dist/a/index.js", "dist/b/index.js"], ""))
    command = "find c.js dist -type f 2>/dev/null | sort"
    assert checked(project, command, {"src/a/index.ts": None, "c.ts": None}, sandbox=sandbox).split() == built[2:]
    assert checked(project, command, {"index.md": None}, sandbox=sandbox).split() == built


def test_nor_of_one_that_a_pull_has_deleted(project, sandbox):
    project.commit({".gitignore": "dist/\n", "package.json": "", "a.ts": "", "b.ts": ""})
    command = "mkdir -p dist; cp *.ts dist; ls dist"
    assert checked(project, command, sandbox=sandbox) == "a.ts\nb.ts\n"
    os.remove(project.root / "b.ts")
    assert checked(project, command, sandbox=sandbox) == "a.ts\n"


def test_a_builds_record_does_not_outlast_its_products(project, sandbox):
    project.commit({".gitignore": "dist/\n*.tsbuildinfo\n", "tsconfig.json": "", "a.ts": "1"})
    command = "cmp -s a.ts a.tsbuildinfo || { mkdir -p dist; cp a.ts dist/a.js; cp a.ts a.tsbuildinfo; }; cat dist/a.js"
    assert checked(project, command, {"a.ts": "2"}, sandbox=sandbox) == "2"
    project.write({"dist/a.js": "1"})
    assert checked(project, command, {"a.ts": "2"}, sandbox=sandbox) == "2"


def test_cmake_forgets_what_a_rejected_change_has_set(project, monkeypatch):
    need("cmake", monkeypatch)
    need("make", monkeypatch)
    lists = 'cmake_minimum_required(VERSION 3.13)\nproject(p NONE)\noption(A "" OFF)\nmessage(${A})\n'
    project.commit({"CMakeLists.txt": lists, ".gitignore": "build/\n"})
    changes = ({"CMakeLists.txt": lists.replace("OFF", "ON")}, {})
    assert [checked(project, "cmake -B build >/dev/null", change) for change in changes] == ["ON\n", "OFF\n"]
