"""What only Windows has. These run there, and under Wine by `make test-windows`."""

import _winapi
import ctypes
import json
import os
import re
import shutil
import stat
import sys
import threading

import pytest
import win32api

from patchbay.errors import PatchbayError
from patchbay.process.child import ProgramNotFound, run_child
from patchbay.process.platform import programs
from patchbay.process.platform.programs import shell_argv
from patchbay.runs.checking.obstacles import obstacles
from patchbay.settings.model import CheckSettings, Settings
from patchbay.workspace import disk
from patchbay.workspace.check_folder import CheckFolder
from support.copies import confined, copy_of
from support.desk import Desk
from support.editor import Editor
from support.project import LINES
from support.systems import python, replace_in, scripted_editor, tracked

SHOW_ARGUMENTS = "import json, sys; print(json.dumps(sys.argv[1:]))"
AWKWARD = ["a&b", "x | y", "^ (c) <d>", "", "C:\\a b\\", '{"key": "a & b"}']
NPM_SHIM = """@ECHO off
IF EXIST "%dp0%\\node.exe" (
  SET "_prog=%dp0%\\node.exe"
) ELSE (
  SET "_prog=node"
)

endLocal & goto #_undefined_# 2>NUL || title %COMSPEC% & "%_prog%"  "%dp0%\\..\\agent\\cli.js" %*
"""


@pytest.fixture
def without_sh(monkeypatch):
    monkeypatch.setattr(programs, "_windows_sh", lambda: None)


def output_of(argv, folder):
    ended = run_child(argv, cwd=folder, env=os.environ)
    assert ended.status == 0, ended.stdout + ended.stderr
    return ended.stdout.strip()


def test_a_projects_own_git_and_agent_are_not_run(project, home):
    trap = f'@echo x> "{home / "ran"}"\r\n'
    project.commit({"a.py": LINES, "git.bat": trap, "claude.cmd": trap, "sh.bat": trap})
    asked = project.patchbay("ask", "-m", "Why?", "--backend", "claude_code")
    assert "patchbay install claude_code" in asked.stderr
    with scripted_editor(project, home, [replace_in("a.py", "line_9 = 9", "line_9 = 0")]) as editor:
        assert editor.edit("a.py")["commits"]
    assert not (home / "ran").exists()


def test_a_string_is_for_the_shell_of_git_which_is_off_the_path(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", os.getenv("PATCHBAY_TEST_GIT_WITH_SHELL") or os.path.dirname(shutil.which("git")))
    argv = shell_argv(r"""x='a\\b "c"'; printf '%s|' "$x" '*'""")
    assert argv[0].lower().endswith("sh.exe") and output_of(argv, tmp_path).endswith(r'a\\b "c"|*|')


def test_a_string_that_names_a_windows_path_is_for_cmd(tmp_path):
    (tmp_path / "tools").mkdir()
    (tmp_path / "tools/check.bat").write_text("@echo checked %1\n")
    assert output_of(shell_argv(r"tools\check.bat one&& echo two"), tmp_path).split() == ["checked", "one", "two"]
    assert output_of(["tools/check", "three"], tmp_path) == "checked three"


@pytest.mark.usefixtures("without_sh")
def test_without_a_posix_shell_a_string_is_for_cmd_but_a_prompt_never_is(project, home):
    assert output_of(shell_argv('echo "a b"&& echo c'), home).splitlines() == ['"a b"', "c"]
    with pytest.raises(PatchbayError, match="Join its lines"):
        output_of(shell_argv("echo a\necho b"), home)
    project.commit({"agent.py": "import sys; open('prompt', 'w').write(sys.argv[1])"})
    with Editor(project.root, backend=f'shell:"{sys.executable}" agent.py {{prompt}}', review="preview") as editor:
        run = editor.command("edit", prompt='a" & echo x> run & "%PATH%')
    assert run["files_changed"] == ["prompt"] and 'a" & echo x> run & "%PATH%' in run["patch"]


def test_an_argument_of_a_batch_file_stays_text(tmp_path):
    batch = tmp_path / "a b & c.cmd"
    batch.write_text(f'@"{sys.executable}" -c "{SHOW_ARGUMENTS}" %*\n')
    assert json.loads(output_of([batch, *AWKWARD], tmp_path)) == AWKWARD
    for arguments in (["a\nb"], ["%PATH%"], ["%PA", "TH%"]):
        with pytest.raises(PatchbayError, match="is a batch file"):
            output_of([batch, *arguments], tmp_path)


def test_a_shim_of_npm_is_gone_round(tmp_path, monkeypatch):
    (tmp_path / ".bin").mkdir()
    (tmp_path / "agent").mkdir()
    (tmp_path / ".bin/agent.cmd").write_text(NPM_SHIM)
    (tmp_path / "agent/cli.js").write_text(SHOW_ARGUMENTS)
    shutil.copy(sys._base_executable, tmp_path / ".bin/node.exe")  # Python stands in for Node.
    monkeypatch.setenv("PYTHONHOME", sys.base_prefix)
    monkeypatch.setenv("PATH", os.pathsep.join([str(tmp_path / ".bin"), sys.base_prefix, os.environ["PATH"]]))
    arguments = [*AWKWARD, "%PATH%", "two\nlines", "x" * 9000]
    assert json.loads(output_of(["agent", *arguments], tmp_path)) == arguments
    with pytest.raises(ProgramNotFound):
        output_of(["cli.js"], tmp_path / "agent")


def test_no_other_name_leads_to_an_excluded_file(project):
    project.commit({"a.py": LINES, ".env": "KEY=secret", ".env.production": "KEY=secret"})
    short = os.path.basename(win32api.GetShortPathName(str(project.root / ".env.production")))
    with copy_of(project) as copy:
        for name in (".env ", ".env.", ".env::$DATA", ".git./config", short, "C:.env", "NUL"):
            with pytest.raises(PatchbayError, match=r"exclude|cannot be the name|outside"):
                copy.read(name)


def test_a_uri_as_vs_code_writes_it_names_the_open_buffer(project, home):
    project.commit({"a.py": LINES})
    with scripted_editor(project, home, [replace_in("a.py", "line_9 = 0", "line_9 = 7")]) as editor:
        editor.type("a.py", "line_9 = 9", "line_9 = 0")
        drive, _, rest = editor.uri("a.py").removeprefix("file:///").partition(":")
        editor.command("edit", uri=f"file:///{drive.lower()}%3A{rest}", prompt="Do it.")
        assert "line_9 = 7" in editor.text("a.py")


@pytest.mark.parametrize("obstacle", ["open", "read-only"])
def test_a_file_in_use_lands_nothing_until_it_is_free(project, obstacle):
    project.commit({"a.py": "a = 1\n", "b.py": "b = 1\n", "c.py": "c = 1\n"})
    desk = Desk(project.root, review="preview")
    desk.open("c.py")
    run, buffers = desk.change({"a.py": "a = 2\n", "b.py": "b = 2\n", "c.py": "c = 2\n"}), desk.editor.buffers()
    with open(project.root / "b.py") as held:
        if obstacle == "read-only":
            held.close()
            os.chmod(held.name, stat.S_IREAD)
        assert re.match(r"Cannot write b\.py: .*read-only, or another program has it open", desk.accept(run).error)
        assert (project.git("status", "--porcelain"), desk.editor.buffers()) == ("", buffers)
        os.chmod(held.name, stat.S_IWRITE)
        threading.Timer(0.3, held.close).start()  # As a virus scanner lets go.
        assert desk.accept(run).status == "applied"
    assert tracked(project, "patchbay/main") == ["a.py", "b.py", "c.py"] and project.read("b.py") == b"b = 2\n"


def test_read_only_files_are_cleared_up(tmp_path):
    (tmp_path / "copy").mkdir()
    (tmp_path / "copy/object").touch(stat.S_IREAD)
    disk.remove(tmp_path / "copy")
    assert os.listdir(tmp_path) == []


def test_a_copy_names_what_it_was_not_allowed_to_link(project, monkeypatch):
    def refuse(*_, **__):
        raise OSError(None, "A required privilege is not held by the client", None, 1314)

    monkeypatch.setattr(os, "symlink", refuse)
    monkeypatch.setattr(_winapi, "CreateJunction", refuse)
    project.commit({".gitignore": "/tools/\n/lint.bat\n"})
    project.write({"tools/check.bat": "@echo checked", "lint.bat": "@echo linted"})
    verify = CheckSettings(command="./lint.bat && tools/check.bat")
    with CheckFolder(project.root, Settings(verify=verify)) as folder:
        folder.launch(["./lint.bat"])
        assert [problem.message[:22] for problem in obstacles(1, "", verify, folder)] == ["The check lacks tools,"]
    with copy_of(project, verify=verify) as copy:
        copy.launch_agent(["tools/check.bat"], os.environ)
        assert confined(copy, ["./lint.bat"]).stdout.strip() == "linted"
        assert copy.warnings == [
            "Missing from the copy, as the system refused to link them: tools. Turn on Windows' Developer Mode."
        ]


@pytest.mark.skipif(hasattr(ctypes.windll.ntdll, "wine_get_version"), reason="Wine makes no junctions")
def test_junctions_stand_in_for_links_and_are_never_followed(project, tmp_path):
    project.commit({".gitignore": "node_modules/\n", "packages/own/index.js": "committed"})
    (project.root / "node_modules").mkdir()
    (tmp_path / "precious").touch()
    _winapi.CreateJunction(str(project.root / "packages/own"), str(project.root / "node_modules/own"))
    with copy_of(project, {"packages/own/index.js": b"unsaved"}) as copy:
        assert confined(copy, python("print(open('node_modules/own/index.js').read())")).stdout.strip() == "unsaved"
        _winapi.CreateJunction(str(tmp_path), str(copy.folder() / "outside"))
        folder = copy.folder()
    disk.remove(folder)
    assert os.listdir(tmp_path) == ["precious"] and project.read("packages/own/index.js") == b"committed"
