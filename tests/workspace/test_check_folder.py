"""A check sees exactly its tree, with its proposal's dependencies, and nothing that an agent or a check has left."""

import shutil
import venv

import pytest

from patchbay.errors import PatchbayError
from patchbay.settings.model import CheckSettings, Settings
from patchbay.workspace import check_folder
from patchbay.workspace.check_folder import keep_installed, release_check_folders
from patchbay.workspace.check_inputs import surroundings
from patchbay.workspace.ignored import installed, products
from patchbay.workspace.pool import installations_folder, used_folders
from support.copies import agent, checked, contents, copy_of

PACKAGES = ".venv/lib/python3.11/site-packages"


@pytest.fixture(params=["released", "resting"], autouse=True)
def between_checks(request, monkeypatch):
    monkeypatch.setattr(check_folder, "FEW_FILES", -1 if request.param == "resting" else 100)
    yield
    release_check_folders()


def installed_by(project, sandbox, command):
    with copy_of(project, sandbox=sandbox) as copy:
        agent(copy, command)
        name = keep_installed(copy)
        assert keep_installed(copy) == name
        return name


def test_each_check_has_exactly_its_own_tree(project, sandbox):
    project.commit({"a": "a", "b": "b", "d/c": "c", ".gitignore": "*.log\nlib/\n"})
    show = "cat a b d/c d new lib/x left left.log 2>/dev/null; echo x | tee -a a left left.log >/dev/null"
    files = {"a": "A", "b": None, "d/c": None, "d": "D", "new": "N", "lib/x": "X"}
    assert [checked(project, show, laid, sandbox=sandbox) for laid in (files, {}, files)] == ["ADNX", "abc", "ADNX"]
    project.write({"b": "saved"})
    assert checked(project, show, sandbox=sandbox) == "asavedc"
    assert used_folders(project.root) == []


@pytest.mark.parametrize("folder", ["lib", "node_modules"])
@pytest.mark.parametrize("layered_from", [1, 1000])
def test_a_file_laid_into_an_ignored_folder_is_gone_for_the_next(project, sandbox, monkeypatch, folder, layered_from):
    monkeypatch.setattr(products, "LAYERED_FROM_FILES", layered_from)
    project.commit({".gitignore": "lib/\n"})
    project.write({f"{folder}/p/a": "a", f"{folder}/p/b": "b"})
    before, files = contents(project.root), {f"{folder}/p/a": "A", f"{folder}/p/b": None, f"{folder}/p/c": "C"}
    assert [checked(project, f"cat {folder}/p/*", laid, sandbox=sandbox) for laid in (files, {})] == ["AC", "ab"]
    assert contents(project.root) == before


def test_python_never_runs_an_earlier_trees_bytecode(project, sandbox):
    project.commit({"m.py": "v = 0"})
    command = "python3 -E -c 'import m; print(m.v)'"
    seen = [checked(project, command, laid, sandbox=sandbox) for laid in ({"m.py": "v = 1"}, {}, {"m.py": "v = 1"})]
    assert seen == ["1\n", "0\n", "1\n"]


def test_what_a_check_installs_is_gone_for_the_next(project, sandbox):
    project.write({"node_modules/a/index.js": "a"})
    command = "cat node_modules/*/* .venv/x 2>/dev/null; mkdir -p .venv node_modules/b; "
    command += "echo x | tee .venv/x node_modules/a/index.js node_modules/b/index.js >/dev/null"
    assert [checked(project, command, sandbox=sandbox) for _ in range(2)] == ["a", "a"]


def test_what_an_agent_installed_is_for_its_proposal_alone(project, sandbox):
    project.write({f"node_modules/{name}/index.js": name for name in "abcd"} | {"node_modules/c/old.js": "old"})
    before = contents(project.root)
    install = "cd node_modules; printf AA > a/index.js; rm -r b c; mkdir c e ../.venv; printf CC > c/index.js; "
    name = installed_by(project, sandbox, install + "printf E > e/index.js; printf V > ../.venv/x")
    assert installed_by(project, sandbox, "true") is None
    show = "cat node_modules/*/* .venv/x 2>/dev/null; printf spoiled > node_modules/d/index.js"
    seen = [checked(project, show, sandbox=sandbox, installed=which) for which in (name, None, name)]
    assert seen == ["AACCdEV", "abcoldd", "AACCdEV"]
    assert contents(project.root) == before


def test_what_an_agent_installed_follows_what_the_user_installs_later(project, sandbox):
    project.write({f"node_modules/{name}/index.js": name for name in "abcd"})
    install = "cd node_modules; printf AA > a/index.js; printf BB > b/index.js; printf + > b/new.js; rm -r c; "
    name = installed_by(project, sandbox, install + "mkdir e; printf E > e/index.js")
    assert checked(project, "cat node_modules/*/*", sandbox=sandbox, installed=name) == "AABB+dE"
    for package in "bd":
        (project.root / f"node_modules/{package}/index.js").unlink()
        project.write({f"node_modules/{package}/index.js": f"{package}222"})
    seen = [checked(project, "cat node_modules/*/*", sandbox=sandbox, installed=which) for which in (name, None)]
    assert seen == ["AAb222d222E", "ab222cd222"]


def test_a_cache_among_the_dependencies_is_the_users_for_each_check(project, sandbox):
    project.write({f"node_modules/.cache/{name}": "user" for name in ("a", "app.tsbuildinfo")})
    command = "cat node_modules/.cache/*; echo check | tee node_modules/.cache/a node_modules/.cache/b >/dev/null"
    assert [checked(project, command, sandbox=sandbox) for _ in "12"] == ["user", "user"]


def test_a_package_that_is_deleted_cannot_be_imported(project, sandbox):
    project.commit({"pkg/inner/a.py": ""})
    command = "python3 -c 'import pkg' 2>/dev/null; echo $?"
    assert [checked(project, command, laid, sandbox=sandbox) for laid in ({"pkg/inner/a.py": None}, {})] == [
        "1\n",
        "0\n",
    ]


def test_a_program_that_was_installed_runs_with_the_checks_own_environment(project, sandbox):
    venv.create(project.root / ".venv", symlinks=True)
    script = "printf '#!%s/.venv/bin/python\\nimport os, sys; print(sys.prefix == os.getcwd() + \"/.venv\")' $PWD"
    name = installed_by(project, sandbox, f"{script} > .venv/bin/tool; chmod +x .venv/bin/tool")
    assert checked(project, ["tool"], sandbox=sandbox, installed=name) == "True\n"


def test_using_dependencies_installs_nothing(project, sandbox):
    project.write({f"{PACKAGES}/lib/__init__.py": "", "node_modules/a/index.js": ""})
    use = f"PYTHONPATH={PACKAGES} python3 -c 'import lib'; mkdir node_modules/.vite; touch node_modules/.vite/results"
    assert installed_by(project, sandbox, use) is None


def test_kept_dependencies_are_bounded_and_their_loss_is_an_error(project, monkeypatch):
    monkeypatch.setattr(installed, "MOST_KEPT", 1)
    project.write({"node_modules/a/index.js": ""})
    first, second = (installed_by(project, "none", f"touch node_modules/{name}") for name in "bc")
    assert [home.name for home in installations_folder().iterdir()] == [second]
    with pytest.raises(PatchbayError, match="install them again"):
        checked(project, "true", installed=first)
    assert checked(project, "ls node_modules", installed=second) == "a\nc\n"


def test_private_files_are_for_the_check_alone_and_do_not_stay(project, sandbox, home):
    project.write(
        {".env": "URL='pg://me:hunter2@db/x'\r\nDEBUG=1\rDB_PASS=abcd # why\n", "keys/a.pem": "-----\nQUJDREVG=\n"}
    )
    verify = CheckSettings(files=(".env", "keys", "absent"))
    with check_folder.CheckFolder(project.root, Settings(sandbox=sandbox, verify=verify)) as folder:
        assert folder.read(".env").data == project.read(".env") and folder.read("keys/a.pem")
        assert folder.secrets == ["pg://me:hunter2@db/x", "QUJDREVG=", "hunter2", "abcd"]
    assert not any(b"hunter2" in file.read_bytes() for file in home.rglob("*") if file.is_file())
    with copy_of(project, sandbox=sandbox, verify=verify) as copy:
        assert agent(copy, "cat .env keys/a.pem 2>/dev/null; true") == ""


@pytest.mark.parametrize("name", ["../.env", "/etc/hostname", ".git/config", ""])
def test_a_private_file_must_be_in_the_project(project, name):
    with pytest.raises(PatchbayError, match="path from its root"):
        checked(project, "true", verify=CheckSettings(files=(name,)))


def test_the_surroundings_change_with_what_a_check_would_see(project):
    project.commit({"web/app/a.js": "", ".gitignore": "local.*\ndata/\ndeps/\nconfig.h\n"})
    project.write({f"{PACKAGES}/lib/__init__.py": "", f"{PACKAGES}/lib-1.dist-info/RECORD": "", "data/in/a": ""})
    settings = Settings(include=("local.json", "data/in/*"), verify=CheckSettings(files=(".env",)))
    seen = [surroundings(project.root, settings)]
    project.write({f"{PACKAGES}/{above}__pycache__/a.pyc": "" for above in ("", "lib/")})
    project.write({"web/app/b.js": "", "local.txt": "", "data/other": "", ".pytest_cache/v": ""})
    assert surroundings(project.root, settings) == seen[0]
    shutil.move(project.root / PACKAGES / "lib-1.dist-info", project.root / PACKAGES / "lib-2.dist-info")
    seen.append(surroundings(project.root, settings))
    for path in (
        "web/app/node_modules/.package-lock.json",
        "web/app/local.json",
        "data/in/a",
        ".env",
        "deps/x/lib/a.ex",
        "config.h",
    ):
        for text in ("1", "22"):
            project.write({path: text})
            seen.append(surroundings(project.root, settings))
    assert len(set(seen)) == len(seen)


def test_the_surroundings_change_with_packages_outside_any_environment(project, home):
    before = surroundings(project.root, Settings())
    (home / ".local/lib/python3.11/site-packages/lib-2.dist-info").mkdir(parents=True)
    assert surroundings(project.root, Settings()) != before
