"""One editor that is slow to answer, or quick to leave, beside a terminal in the same project."""

import subprocess
import threading

import pytest

from support.editor import until
from support.project import LINES, PATCHBAY


def terminal(project, *words):
    return subprocess.Popen([PATCHBAY, *words], cwd=project.root)


def test_an_unanswered_edit_holds_up_only_its_own_files(project, start):
    editor, asked, may_answer = start(review="preview"), threading.Event(), threading.Event()
    slow = editor.edit("a.py")
    other = editor.command("edit", uri=editor.uri("b.py"), prompt="Two", backend="shell:echo b = 2 > b.py")
    editor.on_edit = lambda edit: (asked.set(), may_answer.wait(60), editor.apply(edit))[-1]
    threading.Thread(target=lambda: editor.command("accept", id=slow["id"], wait=False), daemon=True).start()
    assert asked.wait(30)
    try:
        rejecting = terminal(project, "reject", slow["id"])
        assert terminal(project, "accept", other["id"]).wait(30) == terminal(project, "finish").wait(30) == 0
        assert project.blob("HEAD", "b.py") == b"b = 2\n"
        with pytest.raises(subprocess.TimeoutExpired):
            rejecting.wait(0)
    finally:
        may_answer.set()
    assert rejecting.wait(30) == 1
    assert editor.record(slow)["status"] == "applied" and editor.text("a.py") != LINES


def test_the_server_ends_a_commit_before_it_leaves(project, start, tmp_path):
    hook = project.root / ".git/hooks/pre-commit"
    hook.parent.mkdir(exist_ok=True)
    hook.write_text(f"#!/bin/sh\ntouch {tmp_path}/begun; sleep 2\n")
    hook.chmod(0o755)
    editor = start()
    editor.edit("a.py")
    editor.save_all()
    editor.command("finishSession", wait=False)
    until((tmp_path / "begun").exists)
    editor.notify("exit", None)
    until(lambda: editor.process.returncode is not None)
    assert project.blob("HEAD", "a.py").decode() == editor.text("a.py") != LINES
