"""Started in one package of a larger repository."""

import pytest

from support.editor import Editor
from support.model import SUBMIT, Reply, edit

FILES = {
    **dict.fromkeys(("VERSION", "apps/web/VERSION", "apps/api/VERSION"), "1\n"),
    "notes.md": "Of the root.\n",
    "apps/web/notes.md": "Of the web.\n",
    "apps/web/AGENTS.md": "Use tabs.\n",
    "apps/api/AGENTS.md": "Use spaces.\n",
    ".gitignore": "build/\n",
}


@pytest.fixture(autouse=True)
def in_a_package(project, call, model, monkeypatch):
    project.commit(FILES)
    monkeypatch.chdir(project.root / "apps/web")


def changed(project):
    return project.git("diff", "--name-only").split()


def test_the_model_hears_of_it_and_gets_its_instructions_and_files(call, model):
    model.replies = [Reply([("read_file", {"file_path": "../api/VERSION"})])] * 2
    call("ask", "-m", "See @notes.md")
    first, _, last = (request.body for request in model.requests)
    assert all(part in first for part in ("folder apps/web", "Use tabs.", "Of the web.")) and "Of the root" not in first
    assert (first.count("Use spaces."), last.count("Use spaces."), last.count("Use tabs.")) == (0, 1, 1)


@pytest.mark.parametrize(("named", "meant"), [
    ("VERSION", "apps/web/VERSION"), ("apps/web/VERSION", "apps/web/VERSION"), ("../../VERSION", "VERSION"),
    ("../api/VERSION", "apps/api/VERSION"), ("apps/api/VERSION", "apps/api/VERSION"),
])  # fmt: skip
def test_its_paths_start_there(project, call, model, named, meant):
    model.replies = [Reply([edit(named, "1", "2"), SUBMIT])]
    assert call("edit", "-m", "Raise it", "--yes")[0] == 0 and changed(project) == [meant]


def test_so_do_its_commands_and_a_later_turn_from_an_editor(project, call, model, configure):
    configure("tools.shell = true")
    call("ask", "-m", "Hello")
    model.replies = [Reply([("run_shell", {"command": "echo 2 > VERSION"})])]
    with Editor(project.root, env=model.env, backend="claude", review="apply") as editor:
        run = editor.command("edit", prompt="Raise it", conversation="last")
    assert run["files_changed"] == ["apps/web/VERSION"]


def test_a_request_about_a_file_elsewhere_starts_at_the_root(project, call, model):
    model.replies = [Reply([edit("VERSION", "1", "2"), SUBMIT])]
    assert call("edit", "../../VERSION", "-m", "Raise it", "--yes")[0] == 0 and changed(project) == ["VERSION"]


@pytest.mark.parametrize("sandbox", ["none", "auto"])
@pytest.mark.parametrize(
    ("folder", "meant"), [(".", "apps/web/new"), ("empty", "apps/web/empty/new"), ("build", "apps/web/new")]
)
def test_a_program_starts_there(project, call, home, monkeypatch, sandbox, folder, meant):
    (home / ".config/patchbay/config.toml").write_text(f'backend = "shell:echo 2 > new"\nsandbox = "{sandbox}"')
    (project.root / "apps/web" / folder).mkdir(exist_ok=True)
    monkeypatch.chdir(folder)
    assert call("edit", "-m", "Make it", "--yes")[0] == 0 and project.read(meant) == b"2\n"
