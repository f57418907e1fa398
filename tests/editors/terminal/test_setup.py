"""What `patchbay setup` prints, as the editors read it."""

import re
import subprocess
import sys
import tomllib

from editors.terminal.screen import PROGRAMS

OWN = """
[language-server.mine]
command = "mine"

[[language]]
name = "python"
language-servers = [{ name = "mine", only-features = ["format"] }, "ruff"]

[[language]]
name = "gleam"
language-servers = ["mine"]"""


def helix_servers(language):
    health = subprocess.run([PROGRAMS / "hx", "--health", language], capture_output=True, text=True, check=True)
    assert not health.stderr
    section = re.sub(r"\x1b\[[\d;]*m", "", health.stdout).partition("Configured debug adapter")[0]
    return re.findall(r"[✓✘] ([\w.-]+):", section)


def add_to_helix(home, text):
    path = home / ".config/helix/languages.toml"
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        file.write(text)
    return path


def test_helix_keeps_its_default_servers(home, setup):
    text = setup("helix")
    before = {entry["name"]: helix_servers(entry["name"]) for entry in tomllib.loads(text)["language"]}
    assert "ruff" in before["python"]
    add_to_helix(home, text)
    assert {name: helix_servers(name) for name in before} == {name: [*had, "patchbay"] for name, had in before.items()}


def test_helix_keeps_the_users_servers_however_often_it_is_added(home, setup):
    path = add_to_helix(home, OWN)
    add_to_helix(home, setup("helix"))
    add_to_helix(home, setup("helix"))
    assert helix_servers("python") == ["mine", "ruff", "patchbay"]
    assert helix_servers("gleam") == ["mine", "patchbay"]
    python = [entry for entry in tomllib.loads(path.read_text())["language"] if entry["name"] == "python"]
    assert [entry["language-servers"][0] for entry in python] == [{"name": "mine", "only-features": ["format"]}] * 2


def test_a_broken_helix_file_is_named_and_nothing_is_printed(home, project):
    path = add_to_helix(home, "[[language")
    done = project.patchbay("setup", "helix")
    assert (done.returncode, done.stdout) == (1, "")
    assert str(path) in done.stderr.replace("\n", "")


def test_an_unknown_editor_is_a_wrong_call(project):
    done = project.patchbay("setup", "nvim")
    assert (done.returncode, done.stdout) == (2, "")
    assert "Did you mean 'neovim'?" in done.stderr


def test_run_as_a_module_it_names_a_command_that_ignores_the_project(project):
    text = subprocess.check_output([sys.executable, "-m", "patchbay", "setup", "helix"], text=True)
    server = tomllib.loads(text)["language-server"]["patchbay"]
    project.write({"patchbay.py": "raise SystemExit('The project was imported')"})
    assert "--stdio" in subprocess.check_output([server["command"], *server["args"], "-h"], cwd=project.root, text=True)


def test_the_emacs_file_compiles_without_a_warning(home, setup):
    (home / "patchbay.el").write_text(setup("emacs"))
    command = [PROGRAMS / "emacs", "-Q", "--batch", "-f", "batch-byte-compile", home / "patchbay.el"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
