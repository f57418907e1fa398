"""What passes in the user's terminal passes in the check's folder, with a sandbox and without."""

import os
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from uv import find_uv_bin

from patchbay.settings.model import CheckSettings
from patchbay.workspace.pool import copies_folder, unhidden_folder
from patchbay.workspace.sandbox import bubblewrap
from support.copies import checked, need
from support.project import Project


def test_a_sibling_checkout(tmp_path, sandbox):
    project = Project(tmp_path.resolve() / "apps/app")
    project.write({"../lib/a": "a", "../../base.json": "b"})
    command = "cat ../lib/a ../../base.json ../left 2>/dev/null; (echo x > ../left) 2>/dev/null"
    assert [checked(project, command, sandbox=sandbox) for _ in "12"] == ["ab", "ab"]
    assert not (project.root.parent / "left").exists()


def test_a_commit_by_a_user_who_signs(project, home, sandbox):
    with open(home / ".gitconfig", "a") as config:
        config.write("[commit]\ngpgSign\n[tag]\ngpgSign = true\n[gpg]\nprogram = false\n")
    command = 'cd "$(mktemp -d)" && git init -q && git commit -q --allow-empty -m One && git tag -m v v && git tag'
    assert checked(project, command, sandbox=sandbox) == "v\n"


def test_no_hidden_folder_is_above_the_check(project, sandbox):
    assert "/." in str(copies_folder()) or sys.platform != "linux"
    assert "/." not in checked(project, "pwd -P", sandbox=sandbox)


@pytest.mark.skipif(sys.platform != "linux", reason="Only there is the cache folder hidden.")
def test_a_temporary_folder_that_others_can_enter_is_not_used(project):
    unhidden_folder().chmod(0o777)
    assert checked(project, "pwd -P").startswith(str(copies_folder()))


def test_a_socket_that_the_private_file_names(project, sandbox):
    with tempfile.TemporaryDirectory(dir="/tmp") as folder, socket.socket(socket.AF_UNIX) as server:
        server.bind(path := f"{folder}/s")
        server.listen()
        project.write({".env": f"CACHE_URL=unix://{path}\n"})
        project.commit({"a.py": f"import socket\nprint(socket.socket(socket.AF_UNIX).connect_ex({path!r}) == 0)"})
        verify = CheckSettings(network=True, files=(".env",))
        assert checked(project, "python3 a.py", sandbox=sandbox, verify=verify) == "True\n"


def test_a_database_whose_socket_is_in_the_project(project, sandbox, monkeypatch):
    project.commit({".gitignore": "pg/\n"})
    project.write({"pg/log": ""})
    monkeypatch.chdir(project.root)
    monkeypatch.setenv("PGHOST", str(project.root / "pg"))
    connect = "import os, socket; os.chdir(os.environ['PGHOST']); print(socket.socket(1).connect_ex('.s.PGSQL.1'))"
    with socket.socket(socket.AF_UNIX) as server:
        server.bind("pg/.s.PGSQL.1")
        server.listen()
        assert (
            checked(project, ["python3", "-c", connect], sandbox=sandbox, verify=CheckSettings(network=True)) == "0\n"
        )


def test_a_database_beside_the_project_needs_the_network_too(bubblewrap):
    with tempfile.TemporaryDirectory(dir="/tmp") as folder, socket.socket(socket.AF_UNIX) as server:
        server.bind(path := f"{folder}/db.sock")
        server.listen()
        project = Project(Path(folder, "app"))
        project.commit({"a.py": f"import socket\nprint(socket.socket(socket.AF_UNIX).connect_ex({path!r}) == 0)"})
        for network in (False, True):
            verify = CheckSettings(network=network)
            assert checked(project, "python3 a.py", sandbox=bubblewrap, verify=verify) == f"{network}\n"


def test_uv_run_without_the_network(project, sandbox, monkeypatch):
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}{os.pathsep}{os.path.dirname(find_uv_bin())}")
    manifest = '[project]\nname = "p"\nversion = "1"\n[build-system]\nrequires = ["absent"]\nbuild-backend = "absent"\n'
    project.commit({"pyproject.toml": manifest})
    monkeypatch.setenv("UV_DEFAULT_INDEX", (project.root / "no-index").as_uri())
    subprocess.run(["uv", "venv", "-q"], cwd=project.root, check=True)
    assert checked(project, "uv run python -c 'print(1)'", sandbox=sandbox) == "1\n"


def test_the_system_wide_settings_of_ssh_look_like_the_users_own(project, tmp_path, monkeypatch):
    """Ssh stops at any that look like a stranger's, as root's do under bubblewrap."""
    need("bwrap", monkeypatch)
    monkeypatch.setattr(bubblewrap, "_SSH_SETTINGS", tmp_path)
    if os.getuid():
        (tmp_path / "system.conf").symlink_to(file := Path("/etc/passwd"))
    else:
        (file := tmp_path / "system.conf").touch()
        os.chown(file, 1, 1)
    assert checked(project, f"test -O {file} && echo own", sandbox="bubblewrap") == "own\n"
