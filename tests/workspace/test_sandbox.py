"""What a command can and cannot do in each sandbox, tried on folders and servers of the test's own."""

import os
import shlex
import socket
import sys
import tempfile
from pathlib import Path

import pytest

from patchbay.errors import PatchbayError
from patchbay.process.child import ProgramNotFound
from patchbay.settings.folders import state_folder
from patchbay.settings.model import Settings
from patchbay.workspace.sandbox import choose_sandbox
from support.copies import agent, changed, confined, contents, copy_of
from support.project import Project

CONNECT = "import socket, sys; s = socket.socket(int(sys.argv[1])); s.connect(eval(sys.argv[2]))"


def connect(server):
    return [sys.executable, "-Sc", CONNECT, str(int(server.family)), repr(server.getsockname())]


def install(home, monkeypatch, name, script):
    """A stand-in that comes first on the PATH."""
    (home / "bin").mkdir(exist_ok=True)
    (home / "bin" / name).write_text(f"#!/bin/sh\n{script}\n")
    (home / "bin" / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{home / 'bin'}:{os.environ['PATH']}")


def test_an_agents_absolute_path_lands_in_the_copy(project, bubblewrap):
    project.commit({"a": "1"})
    before = contents(project.root, skip=())
    with copy_of(project, sandbox=bubblewrap) as copy:
        script = f"pwd; printf 2 > {project.root}/a; git -C {project.root} commit -qam x; printf 3 > {copy.folder()}/b"
        assert agent(copy, script) == f"{copy.visible_folder()}\n" == f"{project.root}\n"
        assert (changed(copy), copy.warnings) == ({"a": (b"1", b"2"), "b": (None, b"3")}, [])
    assert contents(project.root, skip=()) == before


def test_the_git_folder_of_a_linked_worktree_is_safe(project, tmp_path, bubblewrap):
    project.commit({"key.pem": "canary"})
    project.git("worktree", "add", "-q", str(tmp_path / "linked"))
    shared, project.root = project.root / ".git", tmp_path / "linked"
    with copy_of(project, sandbox=bubblewrap) as copy:
        assert agent(copy, f"ls {shared}; touch {shared}/x") == confined(copy, f"ls {shared}").stdout == ""
    assert not (shared / "x").exists()


@pytest.mark.parametrize("run", [agent, confined])
def test_nothing_outlives_a_command_in_the_sandbox(project, bubblewrap, run):
    with copy_of(project, sandbox=bubblewrap) as copy:
        run(copy, "exec 9> lock; flock 9; setsid sleep 60 &")
        agent(copy, "flock --nonblock lock true")


def test_a_confined_command_writes_only_to_the_copy(project, home, bubblewrap):
    project.commit({"a": "1"})
    with copy_of(project, sandbox=bubblewrap) as copy:
        for place in (home, project.root.parent, copy.folder().parents[1] / "start"):
            assert confined(copy, f"touch {place}/escaped").status != 0 and not (place / "escaped").exists()
        ended = confined(copy, f"printf 2 > {project.root}/a && git status -s && mktemp")
        assert ended.status == 0 and not Path(ended.stdout.split()[-1]).exists()
        assert changed(copy) == {"a": (b"1", b"2")} and project.read("a") == b"1"


def test_a_confined_command_reads_no_secret(project, home, tmp_path, bubblewrap, monkeypatch):
    project.commit({"key.pem": "canary", ".gitignore": "private/\n"})
    project.write({".env": "canary", "private/tool": "canary"})
    (project.root / "private/tool").chmod(0o755)
    for name in (".ssh/id_rsa", ".aws/credentials", ".netrc", ".config/patchbay/config.toml", "named.json", "plain"):
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text("open" if name == "plain" else "canary")
    (state_folder() / "log").write_text("canary")
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(home / "named.json"))
    monkeypatch.setenv("SOME_API_KEY", "canary")
    with copy_of(Project(tmp_path), {"a": b"canary"}) as other, copy_of(project, sandbox=bubblewrap) as copy:
        (copy.scratch() / "key").write_text("canary")
        assert (other.folder() / "a").exists()
        seen = confined(copy, f"private/tool; env; grep -rh . ~ {project.root}; git log -p").stdout
        assert "canary" not in seen and "\nopen\n" in seen


def test_a_confined_command_connects_only_when_allowed(project, bubblewrap):
    with copy_of(project, sandbox=bubblewrap) as copy, socket.create_server(("127.0.0.1", 0)) as server:
        assert "ConnectionRefusedError" in confined(copy, connect(server)).stdout
        assert confined(copy, connect(server), network=True).status == 0


def test_a_confined_command_finds_no_socket_in_the_temporary_folder(project, bubblewrap):
    with tempfile.TemporaryDirectory(dir="/tmp") as folder, socket.socket(socket.AF_UNIX) as server:
        server.bind(f"{folder}/socket")
        server.listen()
        with copy_of(project, sandbox=bubblewrap) as copy:
            assert "FileNotFoundError" in confined(copy, connect(server)).stdout


def test_a_toolchain_in_the_home_folder_works(project, home, bubblewrap, monkeypatch):
    install(home, monkeypatch, "compiler", 'mkdir -p "$GOCACHE" > /dev/null && echo built')
    monkeypatch.setenv("KUBECONFIG", os.devnull)
    with copy_of(project, sandbox=bubblewrap) as copy:
        assert confined(copy, ["compiler"]).stdout == "built\n"


@pytest.mark.parametrize(("run", "name"), [(agent, "no-such-program"), (confined, "./no-such-program")])
def test_a_missing_program_is_named(project, sandbox, run, name):
    with copy_of(project, sandbox=sandbox) as copy, pytest.raises(ProgramNotFound, match=name):
        run(copy, [name])


def test_auto_takes_bubblewrap_where_it_works(bubblewrap):
    assert choose_sandbox(Settings()).name == bubblewrap and choose_sandbox(Settings(sandbox="none")) is None


@pytest.mark.parametrize(("name", "program"), [("bubblewrap", "bwrap"), ("docker", "docker")])
def test_one_that_was_asked_for_is_never_silently_dropped(project, home, monkeypatch, name, program):
    monkeypatch.setenv("PATH", str(home))
    with pytest.raises(PatchbayError, match=f"{program} is not installed"):
        copy_of(project, sandbox=name)
    install(home, monkeypatch, program, "echo 'not allowed here' >&2; exit 1")
    with pytest.raises(PatchbayError, match=f"`sandbox` is {name}.*not allowed here"):
        copy_of(project, sandbox=name)
    assert choose_sandbox(Settings()).name == "landlock"


def test_dockers_command_line(project, home, monkeypatch):
    install(home, monkeypatch, "docker", "true")
    monkeypatch.setenv("SOME_API_KEY", "canary")
    project.write({"node_modules/a/index.js": ""})
    with copy_of(project, sandbox="docker", sandbox_image="node:22") as copy:
        launch, folder = copy.launch_confined(["sh", "-c", "cat; exit 3"]), copy.folder()
        options, command = launch.argv[: launch.argv.index("--")], launch.argv[launch.argv.index("--") + 1 :]
        assert (folder / "node_modules/a/index.js").is_file()
        assert {
            "run", "--rm", "--network=none", "--cap-drop=ALL", f"--workdir={folder}",
            f'--mount=type=bind,"source={folder}","target={folder}"',
        } <= set(options)  # fmt: skip
        assert command[0] == "node:22" and "canary" not in str(launch)
        passing_on = copy.launch_confined(["true"], passed_on={"SOME_API_KEY": "canary"})
        assert "--env=SOME_API_KEY" in passing_on.argv and "canary" not in str(passing_on.argv)
        assert passing_on.env["SOME_API_KEY"] == "canary"
        assert "--network=none" not in copy.launch_confined(["true"], network=True).argv
        assert agent(copy, f"echo in | sh {shlex.join(command[1:])}; echo $?") == "in\n3\n"
        assert "agent ran outside" in copy.warnings[0]


def test_a_name_in_the_temporary_folder_is_free_though_the_project_lies_under_it(project, bubblewrap):
    project.commit({"a": "1"})
    with copy_of(project, sandbox=bubblewrap) as copy:
        assert confined(copy, f'mkdir "$TMPDIR/{project.root.parts[2]}" && echo made').stdout == "made\n"


def test_gradle_finds_no_daemon_that_would_work_on_the_real_project(project, bubblewrap, monkeypatch):
    monkeypatch.setenv("GRADLE_OPTS", "-Xmx1g")
    project.commit({"a": "1"})
    script = 'eval set -- $GRADLE_OPTS; mkdir -p "${2#-Dorg.gradle.daemon.registry.base=}" && echo $1 ${2%%=*}'
    with copy_of(project, sandbox="bubblewrap") as copy:
        assert confined(copy, script).stdout == agent(copy, script) == "-Xmx1g -Dorg.gradle.daemon.registry.base\n"
