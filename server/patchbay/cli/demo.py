"""The demo: one run from prompt to commit, and then two at once, on a small sample project, through the real server."""

from __future__ import annotations

import json
import os
import subprocess
import sys
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from patchbay.cli.output import console, print_diff, print_warning
from patchbay.errors import PatchbayError
from patchbay.git.command import Git
from patchbay.lsp.small_client import SmallEditor, small_editor
from patchbay.process.platform import HOME_VARIABLES
from patchbay.records import Record
from patchbay.service.report import findings, headline
from patchbay.text.printable import with_controls_shown

_LOG = ("log", "--oneline", "--decorate", "--decorate-refs=refs/", "--no-color")
_INHERITED = ("PATH", "LANG", "PYTHONPATH", "SYSTEMROOT", "TMPDIR", "TEMP")


async def tour(folder: Path, backend: str | None) -> None:
    root = folder / "project"
    git = _make_repository(root)
    settings: dict[str, Any] = {"review": "preview", "git": {"mode": "session"}, "verify": {"command": _CHECK}}
    if backend:
        console.print(f"This runs {backend} for real, with your credentials, and may cost a little.")
        settings["backend"], env = backend, dict(os.environ)
    else:
        console.print("The model's replies are scripted: this needs no key and spends nothing. The rest is real.")
        edits = [{"file_path": _FILE, "old_text": old, "new_text": new} for old, new in _ATTEMPTS]
        _write_script(folder / "replies.json", "edit_file", edits, "Average the two middle values of an even list")
        settings |= {"backend": "scripted", "backends": {"scripted": {"script": str(folder / "replies.json")}}}
        env = {name: os.environ[name] for name in _INHERITED if name in os.environ}
        env |= dict.fromkeys(HOME_VARIABLES, str(folder / "home"))
        (folder / "home").mkdir()

    _step("1. A new repository has a failing test.")
    _run_tests(root)
    _step(f'2. An editor sends `patchbay serve` a prompt: "{_PROMPT}"')
    async with _no_engine_left(root, env), small_editor(root / _FILE, settings, env, _detail) as editor:
        record = await _command(editor, "edit", uri=editor.uri, prompt=_PROMPT)
        if record.status != "proposed":
            raise PatchbayError(f"{headline(record)} There is nothing to review. Try again, or try another backend.")
        _step(f"3. {' '.join([headline(record), *findings(record)])} Your files are untouched so far.")
        print_diff(record.patch)
        for warning in record.warnings:
            print_warning(warning)
        _step("4. The editor accepts: the change arrives as a workspace edit, and is saved.")
        record = await _command(editor, "accept", id=record.id)
        editor.save()
        passed = _run_tests(root)
        _step(f"5. It is a commit on the session's ref, and your branch has not moved: git log {record.ref}")
        _detail(git.text(*_LOG, record.ref or "HEAD"))
        if not passed:
            raise PatchbayError("The change landed, but the test still fails. Try again, or try another backend.")
        if not backend:
            await _several_tasks(editor, git, folder / "replies.json")
    console.print("\nNext: `patchbay doctor` shows which agents are ready, and `patchbay setup` configures an editor.")


async def _several_tasks(editor: SmallEditor, git: Git, script: Path) -> None:
    _step("6. Finishing puts it on your branch. Then two more tasks run, and each passes the check.")
    await editor.command("finishSession")
    runs = []
    for prompt, (name, text) in _TASKS.items():
        _write_script(script, "write_file", [{"file_path": name, "contents": text}], prompt)
        runs.append((await _command(editor, "edit", prompt=prompt)).id)
    _step("7. You try the first in your own files, and lift it off again: patchbay try")
    for off in (False, True):
        await _command(editor, "try", id=runs[0], off=off)
        _detail(f"git status: {git.text('status', '--short') or 'clean'}")
    _step("8. Together they fail, so only the first lands: patchbay accept --all")
    for run in await editor.command("accept", all=True):
        _detail(f"{run['prompt']}: " + (run["error"] or "landed").partition("\n")[0])
    _step("9. The other can go back to its agent, or onto a branch of its own: patchbay accept --branch docstrings")
    await _command(editor, "accept", id=runs[1], branch="docstrings")
    await editor.command("finishSession")
    _detail(git.text(*_LOG, "--graph", "main", "docstrings"))


@asynccontextmanager
async def _no_engine_left(root: Path, env: Mapping[str, str]) -> AsyncIterator[None]:
    try:
        yield
    finally:
        subprocess.run([sys.executable, "-P", "-m", "patchbay", "stop"], cwd=root, env=env, stdout=subprocess.DEVNULL)


async def _command(editor: SmallEditor, name: str, **argument: Any) -> Record:
    record = Record.from_json({**await editor.command(name, **argument), "outcome": "completed"})  # It has waited.
    if record.error:
        raise PatchbayError(record.error)
    return record


def _run_tests(root: Path) -> bool:
    done = subprocess.run(_CHECK, cwd=root, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    for line in done.stderr.splitlines():
        if line.startswith(("AssertionError", "FAIL", "ERROR", "Ran ", "OK")):
            console.print(f"   {with_controls_shown(line)}", style="red" if done.returncode else "green")
    return done.returncode == 0


def _step(text: str) -> None:
    console.print(f"\n{with_controls_shown(text)}", style="bold")


def _detail(text: str) -> None:
    for line in with_controls_shown(text).splitlines():
        console.print(f"   {line}")


# A repository with a failing test, and the replies of a model that needs two attempts to fix it.

_FILE = "stats.py"
_PROMPT = "The median of an even number of values is wrong. Fix it."
_CHECK = [sys.executable, "-B", "-m", "unittest", "-q"]

_CODE = '''\
def median(values):
    """The middle of the values, once they are in order."""
    ordered = sorted(values)
    middle = len(ordered) // 2
    return ordered[middle]
'''
_TESTS = """\
import unittest

from stats import median


class Median(unittest.TestCase):
    def test_odd(self):
        self.assertEqual(median([9, 1, 5]), 5)

    def test_even(self):
        self.assertEqual(median([4, 1, 3, 2]), 2.5)
"""
_MEAN = "    return (ordered[middle - 1] + ordered[middle]) / 2\n"
_ATTEMPTS = (
    ("    return ordered[middle]\n", _MEAN),  # This breaks the odd case.
    (_MEAN, f"    if len(ordered) % 2:\n        return ordered[middle]\n{_MEAN}"),
)
_DOCSTRING_TEST = """\
import ast
import pathlib
import unittest


class Docstrings(unittest.TestCase):
    def test_every_function(self):
        nodes = [node for file in pathlib.Path().glob("*.py") for node in ast.parse(file.read_text()).body]
        self.assertTrue(all(ast.get_docstring(node) for node in nodes if isinstance(node, ast.FunctionDef)))
"""
_TASKS = {
    "Add a mean": ("mean.py", "def mean(values):\n    return sum(values) / len(values)\n"),
    "Test that every function has a docstring": ("test_docstrings.py", _DOCSTRING_TEST),
}


def _make_repository(root: Path) -> Git:
    root.mkdir()
    (root / _FILE).write_text(_CODE, encoding="utf-8")
    (root / "test_stats.py").write_text(_TESTS, encoding="utf-8")
    # Nothing of the user's own git configuration: no hooks, no signing, no pager.
    git = Git(root, {"GIT_CONFIG_GLOBAL": str(root / ".git" / "absent"), "GIT_CONFIG_NOSYSTEM": "1"})
    git.run("init", "-q")
    git.run("symbolic-ref", "HEAD", "refs/heads/main")
    git.run("config", "user.name", "Patchbay demo")
    git.run("config", "user.email", "demo@localhost")
    git.run("add", ".")
    git.run("commit", "-qm", "Add a median")
    return git


def _write_script(path: Path, tool: str, attempts: list[dict[str, str]], summary: str) -> None:
    submit = {"tool": "submit", "arguments": {"summary": summary}}
    path.write_text(json.dumps([[{"tool": tool, "arguments": each}, submit] for each in attempts]), encoding="utf-8")
