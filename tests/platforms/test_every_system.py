"""Work that must go the same way on Linux, macOS and Windows. It needs no POSIX program."""

import json
import os
import subprocess
import sys

import psutil
import pytest

from patchbay.landing import deliver
from patchbay.process.child import run_child, start_child
from patchbay.process.platform.programs import find_program
from patchbay.store.locks import Busy, Locks
from support.copies import confined, copy_of
from support.desk import Desk
from support.editor import until
from support.project import LINES, PATCHBAY_ARGV, engines_in
from support.systems import call, program_editor, python, replace_in, scripted_editor, tracked

WITH_A_GRANDCHILD = """
import subprocess, sys, time
apart = {"creationflags": 0x208} if sys.platform == "win32" else {"start_new_session": True}
streams = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
print(subprocess.Popen([sys.executable, "-c", "import time; time.sleep(170)"], **apart, **streams).pid, flush=True)
time.sleep(float(sys.argv[1]))
"""


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_an_edit_is_checked_landed_and_finished_beside_unsaved_work(project, home):
    check = "import sys; sys.path.insert(0, 'süd ost'); import a; assert (a.line_2, a.line_19) == (0, 99)"
    project.commit({"süd ost/a.py": LINES.replace("\n", "\r\n"), "check.py": check})
    calls = [replace_in("süd ost/a.py", "line_19 = 19", "line_19 = 99")]
    verify = {"command": f'"{sys.executable}" check.py && "{sys.executable}" -V'}
    inherited = {"GIT_ASKPASS": "x", "GIT_DIR": "elsewhere"}
    with scripted_editor(project, home, calls, verify=verify, env=inherited) as editor:
        editor.type("süd ost/a.py", "line_2 = 2", "line_2 = 0")
        run = editor.edit("süd ost/a.py")
        assert (run["status"], run["verification"]["passed"], run["warnings"]) == ("applied", True, [])
        editor.save_all()
        assert len(editor.command("finishSession")["commits"]) == 1
    assert project.changed_lines("HEAD") == ["-line_19 = 19\r", "+line_19 = 99\r"]
    assert project.changed_lines("--no-renames") == ["-line_2 = 2\r", "+line_2 = 0\r"]


def test_a_program_edits_renames_and_deletes_in_two_runs_and_modes_stay(project):
    project.commit({"a.py": LINES, "old/b.py": "b = 1\n", "run.sh": "one\n", "build.bat": "one\n"})
    os.chmod(project.root / "run.sh", 0o755)
    project.git("update-index", "--chmod=+x", "run.sh")
    project.git("commit", "-qm", "Make it a program")
    code = """if True:
        import os
        for name in ("run.sh", "build.bat", "new.cmd"):
            open(name, "ab").write(b"more\\n")
        if os.path.exists("a.py"):
            os.rename("a.py", "c.py"), os.remove("old/b.py")
    """
    with program_editor(project, code) as editor:
        assert [editor.command("edit", prompt="Do it.")["status"] for _ in range(2)] == ["applied"] * 2
        assert len(editor.command("finishSession")["commits"]) == 2
    modes = project.git("ls-tree", "-r", "--format=%(objectmode) %(path)", "HEAD").split("\n")
    assert modes == ["100644 build.bat", "100644 c.py", "100644 new.cmd", "100755 run.sh"]
    assert (project.blob("HEAD", "run.sh"), project.git("status", "--porcelain")) == (b"one\nmore\nmore\n", "")


def test_a_models_command_runs_once_it_is_allowed(project, home):
    project.commit({"a.py": LINES, "make.py": "import sys; open('made', 'w').write(sys.argv[1])"})
    calls = [call("run_shell", command=f"'{sys.executable}' make.py 'a & b'")]
    with scripted_editor(project, home, calls, sandbox="none") as editor:
        run = editor.edit("a.py", wait=False)
        until(lambda: editor.command("runs", id=run["id"], wait=False)[0]["question"])
        editor.command("answer", id=run["id"], option="allow")
        assert editor.record(run)["status"] == "applied"
        editor.save_all()
    assert project.read("made") == b"a & b"


def test_a_piped_diff_has_the_bytes_of_the_change(project):
    project.commit({"a.py": "n = 1\n"})
    (project.root / "agent.py").write_text("open('a.py', 'wb').write('n = 2  # \\u2192\\n'.encode())")
    backend = f'shell:"{sys.executable}" agent.py'
    command = [*PATCHBAY_ARGV, "edit", "a.py", "-m", "Do it.", "--backend", backend]
    done = subprocess.run(command, cwd=project.root, input=b"", capture_output=True)
    assert done.stdout.endswith("\n-n = 1\n+n = 2  # →\n".encode()), done.stderr


def test_no_program_is_taken_from_the_current_folder(tmp_path, monkeypatch):
    for name in ("git", "git.bat", "git.exe", "claude", "claude.cmd"):
        (tmp_path / name).touch(0o755)
    git = find_program("git")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", os.pathsep.join(["", ".", os.environ["PATH"]]))
    assert (find_program("git"), find_program("claude", ".")) == (git, None) and git


def test_no_descendant_outlives_a_command(tmp_path):
    ended = run_child(python(WITH_A_GRANDCHILD, 0), cwd=tmp_path, env=os.environ)
    until(lambda: not is_running(int(ended.stdout)), 5)
    with start_child(python(WITH_A_GRANDCHILD, 170), cwd=tmp_path, env=os.environ) as child:
        grandchild = int(child.stdout.readline())
        assert is_running(grandchild)
    until(lambda: not is_running(grandchild), 5)


def test_no_descendant_outlives_a_killed_server():
    server = "import os, sys; from patchbay.process.child import run_child as run\n"
    server += "run(sys.argv[1:], cwd='.', env=os.environ, on_stdout=lambda line: print(line, flush=True))"
    command = python(server, *python(WITH_A_GRANDCHILD, 170))
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as process:
        grandchild = int(process.stdout.readline())
        assert is_running(grandchild)
        process.kill()
    until(lambda: not is_running(grandchild), 10)


def test_a_killed_process_lets_go_of_its_locks(tmp_path):
    holder = """if True:
        import sys, time, pathlib
        from patchbay.store.locks import Locks
        locks = Locks(pathlib.Path(sys.argv[1]))
        with locks.project(pathlib.Path(sys.argv[1])):
            print(locks.owner(), flush=True), time.sleep(170)
    """
    locks = Locks(tmp_path)
    with start_child(python(holder, tmp_path), cwd=tmp_path, env=os.environ) as child:
        owner = child.stdout.readline().decode().strip()
        assert locks.is_alive(owner)
        with pytest.raises(Busy), locks.project(tmp_path, 0):
            pass
    with locks.project(tmp_path, 10):
        assert not locks.is_alive(owner)


@pytest.mark.parametrize("blocked", ["a.py", "c.py", "new/d.py", "old/e.py", "f.py", "g.py"])
def test_a_file_that_cannot_be_replaced_takes_the_whole_landing_back(project, monkeypatch, blocked):
    before = {"a.py": "a = 1\n", "open.py": "b = 1\n", "c.py": "c = 1\n", "old/e.py": "e = 1\n", "f.py": LINES}
    project.commit(before)
    desk, put = Desk(project.root, review="preview"), deliver._put
    desk.open("open.py")
    after = {"a.py": "a = 2\n", "open.py": "b = 2\n", "c.py": "c = 2\n", "new/d.py": "d = 2\n", "g.py": LINES}
    run = desk.change(after | {"old/e.py": None, "f.py": None})

    def refusing(root, path, *rest):
        if path == blocked:
            raise OSError(5, "Input/output error")
        put(root, path, *rest)

    with monkeypatch.context() as patch:
        patch.setattr(deliver, "_put", refusing)
        assert desk.accept(run).error.startswith(f"Cannot write {blocked}: Input/output error")
    assert (project.git("status", "--porcelain"), desk.text("open.py")) == ("", "b = 1\n")
    assert desk.accept(run).status == "applied" and tracked(project, "patchbay/main") == sorted(after)


def test_a_check_has_the_dependencies_and_cannot_change_them(project):
    deep = "node_modules/" + "a-package-with-a-long-name/node_modules/" * 8 + "index.js"
    project.commit({".gitignore": "node_modules/\n"})
    project.write({deep: "real"})
    with copy_of(project) as copy:
        ended = confined(copy, python("import sys; f = open(sys.argv[1], 'r+'); print(f.read()); f.write('x')", deep))
        assert (ended.stdout.strip(), copy.warnings) == ("real", [])
    assert project.read(deep) == b"real"


def test_a_run_outlives_its_command_and_is_tried_and_committed_on_a_branch(project, home):
    project.commit({"a.py": LINES})
    (home / "script.json").write_text(json.dumps([[replace_in("a.py", "line_9 = 9", "line_9 = 0"), call("submit")]]))
    project.write({".patchbay.toml": f"backend = 'scripted'\nbackends.scripted.script = '{home / 'script.json'}'\n"})
    project.patchbay("trust")
    run = json.loads(project.patchbay("edit", "--detach", "--json", "-m", "Lower it").stdout)
    assert json.loads(project.patchbay("status", "--json").stdout)["engine"]
    assert json.loads(project.patchbay("wait", run["id"], "--json").stdout)["status"] == "proposed"
    assert project.patchbay("try", "--", sys.executable, "-c", "import a; exit(a.line_9)").returncode == 0
    assert project.patchbay("accept", "--branch", "fix/nine").returncode == 0
    assert project.changed_lines("fix/nine") == ["-line_9 = 9", "+line_9 = 0"] and not project.git("diff")
    assert "has stopped" in project.patchbay("stop").stdout and not engines_in(home)
