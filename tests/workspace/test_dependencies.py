"""A check has the project's dependencies at hand, and really tests the copy's code."""

import os
import shutil
import sysconfig
import tempfile
import venv
from base64 import urlsafe_b64encode
from hashlib import sha256
from pathlib import Path

import pytest

from patchbay.errors import PatchbayError
from patchbay.records import FileState
from patchbay.settings.model import CheckSettings
from support.copies import agent, changed, confined, contents, copy_of, need

# What setuptools writes for an editable install that one folder on the path cannot express.
FINDER = """
import importlib.util, sys
MAPPING = {{"app": {source!r} + "/app"}}
class Finder:
    def find_spec(name, path=None, target=None):
        if name in MAPPING:
            return importlib.util.spec_from_file_location(name, MAPPING[name] + "/__init__.py")
sys.meta_path.append(Finder)
"""
EDITABLE_INSTALLS = {
    "path": {"__editable__.app.pth": "{source}\n"},
    "finder": {"__editable__.app.pth": "import __editable___app_finder\n", "__editable___app_finder.py": FINDER},
}


@pytest.mark.parametrize("kind", EDITABLE_INSTALLS)
def test_python_with_an_editable_install(project, sandbox, kind):
    project.commit({"src/app/__init__.py": "VALUE = 'project'\n"})
    venv.create(project.root / ".venv", symlinks=True)
    packages = sysconfig.get_path("purelib", "venv", {"base": ".venv"})
    files = {name: text.format(source=f"{project.root}/src") for name, text in EDITABLE_INSTALLS[kind].items()}
    project.write({f"{packages}/{name}": text for name, text in (files | {"library.py": "VALUE = 'library'"}).items()})
    script = "import app, library; print(app.VALUE, library.VALUE)"
    project.write({".venv/bin/check": f"#!{project.root}/.venv/bin/python\n{script}\n"})
    (project.root / ".venv/bin/check").chmod(0o755)
    with copy_of(project, sandbox=sandbox) as copy:
        copy.write("src/app/__init__.py", FileState(b"VALUE = 'copy'\n"))
        with copy.scratch_writes():
            for command in (["python", "-c", script], [".venv/bin/check"], [f"{project.root}/.venv/bin/check"]):
                assert confined(copy, command).stdout == "copy library\n"
        assert agent(copy, "git status -s") == " M src/app/__init__.py\n"
        assert (list(changed(copy)), copy.warnings) == (["src/app/__init__.py"], [])


def test_the_environments_own_sitecustomize_still_runs(project, home, monkeypatch):
    (home / "sitecustomize.py").write_text("print('theirs')")
    monkeypatch.setenv("PYTHONPATH", str(home))
    venv.create(project.root / "env", symlinks=True)
    project.write({"env/.gitignore": "*"})
    with copy_of(project) as copy:
        assert confined(copy, "env/bin/python -c pass").stdout == "theirs\n"
        with pytest.raises(PatchbayError, match="`exclude`"):
            copy.read("env/pyvenv.cfg")


def test_node_with_workspaces(project, sandbox, monkeypatch):
    need("node", monkeypatch)
    test = "console.log(require('@own/lib'), require('library'), require('nested'))"
    project.commit({"packages/lib/index.js": "module.exports = 'project'", "packages/app/test.js": test})
    project.write(
        {
            "node_modules/library/index.js": "module.exports = 'library'",
            "node_modules/library/cli.js": "#!/usr/bin/env node\nrequire(process.cwd() + '/packages/app/test.js')",
            "packages/app/node_modules/nested/index.js": "module.exports = 'nested'",
        }
    )
    modules = project.root / "node_modules"
    (modules / "library/cli.js").chmod(0o755)
    for name, target in {"@own/lib": "../../packages/lib", ".bin/runner": "../library/cli.js"}.items():
        (modules / name).parent.mkdir()
        (modules / name).symlink_to(target)
    before = contents(project.root)
    with copy_of(project, sandbox=sandbox) as copy:
        copy.write("packages/lib/index.js", FileState(b"module.exports = 'copy'"))
        with copy.scratch_writes():
            assert confined(copy, "node packages/app/test.js && runner").stdout == "copy library nested\n" * 2
        assert list(changed(copy)) == ["packages/lib/index.js"]
    assert contents(project.root) == before


def test_an_installation_lasts_for_its_conversation_and_never_reaches_the_project(project, sandbox):
    project.write({"node_modules/a/index.js": "1", "node_modules/b/index.js": "b"})
    before = contents(project.root)

    def turn(conversation, run, command):
        with copy_of(project, sandbox=sandbox) as copy:
            copy.conversation = conversation
            run(copy, command)
            with copy.scratch_writes():
                seen = confined(copy, "cat node_modules/*/index.js").stdout
            assert copy.changes() == []
            return seen

    assert turn("first", agent, "printf 2 > node_modules/a/index.js; rm -r node_modules/b") == "2"
    assert turn("first", confined, "mkdir node_modules/c; printf c > node_modules/c/index.js") == "2c"
    assert turn("second", confined, "true") == "1b"
    assert contents(project.root) == before


def test_an_agent_finds_the_projects_environment_and_installs_into_the_copys(project, sandbox):
    venv.create(project.root / ".venv", symlinks=True)
    before = contents(project.root)
    install = "import site; open(site.getsitepackages()[0] + '/added.py', 'w').write('print(7)')"
    with copy_of(project, sandbox=sandbox) as copy:
        assert agent(copy, "command -v python") == f"{copy.visible_folder()}/.venv/bin/python\n"
        assert not copy.has_installed
        agent(copy, f'python -c "{install}"')
        assert confined(copy, "python -m added").stdout == "7\n" and copy.has_installed
    assert contents(project.root) == before


@pytest.mark.parametrize("runner", [".tox", ".nox"])
def test_the_environments_of_a_test_runner_are_there_and_follow_the_projects(project, sandbox, runner):
    venv.create(project.root / runner / "py", symlinks=True)
    packages = sysconfig.get_path("purelib", "venv", {"base": f"{runner}/py"})
    for name in ("first", "second"):
        project.write({f"{packages}/{name}.py": f"print({name!r})"})
        before = contents(project.root)
        with copy_of(project, sandbox=sandbox) as copy:
            copy.conversation = "the same"
            command = f"{runner}/py/bin/python -m {name} && touch {runner}/py/log"
            with copy.scratch_writes():
                ran = confined(copy, command)
            assert (ran.status, ran.stdout, copy.changes()) == (0, f"{name}\n", [])
        assert contents(project.root) == before


@pytest.mark.parametrize(("chosen", "version"), [("3.11", "3.11"), (None, "3.12")])
def test_poetrys_environment_is_found_from_the_copys_path(project, home, monkeypatch, chosen, version):
    project.commit({"pyproject.toml": ""})
    monkeypatch.setenv("POETRY_VIRTUALENVS_PATH", str(home))
    name = "app-" + urlsafe_b64encode(sha256(bytes(project.root.resolve())).digest()).decode()[:8]
    for age, folder in enumerate(("app-Another1-py3.13", f"{name}-py3.12", f"{name}-py3.11")):
        (home / folder).mkdir()
        (home / folder / "pyvenv.cfg").touch()
        os.utime(home / folder / "pyvenv.cfg", (100 - age,) * 2)
    if chosen:
        (home / "envs.toml").write_text(f'[{name}]\nminor = "{chosen}"\n')
    with copy_of(project) as copy:
        assert confined(copy, "echo $VIRTUAL_ENV").stdout == f"{home}/{name}-py{version}\n"


def test_a_program_in_an_ignored_folder_starts(project, sandbox):
    project.commit({".gitignore": ".tools/\n.checks/\n"})
    for name in (".tools/bin/agent", ".checks/check"):
        project.write({name: "#!/bin/sh\necho started\n"})
        (project.root / name).chmod(0o755)
    verify = CheckSettings(command="true && .checks/check")
    for command in ([f"{project.root}/.tools/bin/agent"], ".tools/bin/agent --flag"):
        with copy_of(project, sandbox=sandbox, verify=verify) as copy:
            assert agent(copy, command) == confined(copy, verify.command).stdout == "started\n"
            assert (copy.changes(), agent(copy, "git status -s")) == ([], "")


def test_a_program_that_the_disk_cannot_link_does_not_stop_other_commands(project, monkeypatch):
    project.commit({".gitignore": ".checks/\n"})
    project.write({".checks/check": "#!/bin/sh\n"})
    (project.root / ".checks/check").chmod(0o755)

    def refuse(*_):
        raise PermissionError

    monkeypatch.setattr(os, "symlink", refuse)
    verify = CheckSettings(command="echo started; true && .checks/check")
    with copy_of(project, sandbox="off", verify=verify) as copy:
        result = confined(copy, verify.command)
        assert result.stdout.startswith("started\n")
        assert ".checks/check" in result.stdout + result.stderr


def test_an_environment_whose_python_is_in_a_temporary_folder(project, sandbox):
    with tempfile.TemporaryDirectory() as elsewhere:
        python = Path(shutil.copy("/bin/sh", f"{elsewhere}/python"))
        project.write({".venv/pyvenv.cfg": "", ".venv/bin/check": f"#!{project.root}/.venv/bin/python\necho ran\n"})
        (project.root / ".venv/bin/check").chmod(0o755)
        (project.root / ".venv/bin/python").symlink_to(python)
        with copy_of(project, sandbox=sandbox) as copy:
            assert confined(copy, "check").stdout == "ran\n"


def test_an_environment_that_is_a_link_to_elsewhere(project, home, sandbox):
    venv.create(home / "environment", symlinks=True)
    (project.root / ".venv").symlink_to(home / "environment")
    with copy_of(project, sandbox=sandbox) as copy:
        assert confined(copy, ".venv/bin/python -c 'print(1)'").stdout == "1\n"
        assert (copy.changes(), copy.warnings) == ([], [])
