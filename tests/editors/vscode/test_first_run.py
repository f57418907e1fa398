"""From nothing to a first commit: an untrusted folder, the shipped server, the walkthrough and a missing key."""

import json
import os
import sys
from pathlib import Path

import pytest
from code_server import CACHE, ROOT, CodeServer, until
from playwright.sync_api import expect
from workbench import Workbench, words

from support.model import SUBMIT, Reply, edit
from support.project import Project

KEY = "dummy-key-typed-by-the-user"
PYTHONS = Path(sys.executable).resolve().parent


@pytest.fixture
def fresh(request, browser, model, tmp_path):
    """A window with no server and no key, on a folder that is not yet trusted."""
    project = Project(tmp_path.resolve() / "cloned")
    project.write({"server.sh": f"#!/bin/sh\necho > '{tmp_path}/ran'\n"})
    (project.root / "server.sh").chmod(0o755)
    project.commit({"a.py": "value = 1\n", ".vscode/settings.json": json.dumps(request.param)})
    (tmp_path / "home").mkdir()
    pip = {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(CACHE / "wheels"), "PIP_CONFIG_FILE": os.devnull}
    with CodeServer(tmp_path / "home", model.urls | pip, {}) as server:
        window = Workbench(browser, server, project)
        yield window
        window.context.close()


def grant_trust(window):
    window.page.locator(".workspace-trust-editor").get_by_role("button", name="Trust").first.click()


@pytest.mark.parametrize("fresh", [{"patchbay.serverPath": "./server.sh"}], indirect=True, ids=["names a program"])
def test_an_untrusted_workspace_starts_nothing_until_it_is_trusted(fresh, tmp_path):
    expect(fresh.status).to_contain_text("restricted")
    fresh.open("a.py")
    fresh.command("Patchbay: Edit with Prompt")
    fresh.press_button("until you trust this workspace", "Manage Workspace Trust")
    assert not (tmp_path / "ran").exists() and "Starting" not in fresh.server.server_log()
    grant_trust(fresh)
    until((tmp_path / "ran").exists, "the workspace's own server")
    expect(fresh.status).to_contain_text("stopped")


@pytest.mark.parametrize("fresh", [{"patchbay.backends": {"claude": {"model": "m1"}}}], indirect=True, ids=["a model"])
def test_from_nothing_to_a_first_commit(fresh, model):
    window, page = fresh, fresh.page
    window.status.click()
    grant_trust(window)
    expect(window.status).to_contain_text("install")
    window.command("View: Close All Editors")
    window.press_button("Patchbay needs its server", "Install")
    expect(window.status).to_contain_text("not ready", timeout=240_000)
    assert "from the extension's own environment" in window.server.server_log()

    window.press_button("Patchbay is installed", "Choose a Backend")
    for step, button, question, choice in (
        ("Choose a backend and a model", "Select Backend", "Which backend?", "claude"),
        ("Choose where commits go", "Select Git Mode", "Where are accepted changes committed?", "current"),
        ("Choose who pays", "Select Auth Mode", "Who pays?", "api_key"),
    ):
        page.locator(".getting-started-step .step-title").filter(has_text=step).click()
        page.locator(".getting-started-step.expanded .monaco-button").filter(has_text=button).click()
        window.pick(question, choice)
        until(lambda choice=choice: f'"{choice}"' in window.server.settings_file.read_text(), f"{choice} to be set")
    expect(window.status).to_contain_text("claude · not ready")
    for mode in ("bedrock", "api_key"):
        page.locator(".getting-started-step.expanded .monaco-button").filter(has_text="Select Auth Mode").click()
        window.pick("Who pays?", mode)
        if mode == "bedrock":
            window.answer("Which AWS region", "eu-west-3")
            until(lambda: "eu-west-3" in window.project.read(".vscode/settings.json").decode(), "the region")

    page.locator(".getting-started-step .step-title").filter(has_text="Make your first edit").click()
    window.screenshot("walkthrough")
    page.locator(".getting-started-step.expanded .monaco-button").filter(has_text="Edit with Prompt").click()
    window.answer("Edit: the project", "Make it two")
    window.press_button("tore your Anthropic API key", "Set Key")
    window.pick("Which key?", "Anthropic API key")
    window.answer("Anthropic API key", KEY)
    expect(window.status).to_contain_text("claude · API key")

    model.replies = [Reply([edit("a.py", "1", "2"), SUBMIT])]
    window.open("a.py")
    window.keys.press("Alt+P")
    window.keys.press("G")
    window.asked("Edit: a.py")
    window.box.press("ArrowUp")
    expect(window.box).to_have_value("Make it two")
    window.box.press("Enter")
    window.accept()
    expect(window.code).to_contain_text(words("value = 2"))
    until(lambda: window.project.blob("main", "a.py") == b"value = 2\n", "the commit on the branch")
    assert KEY in str(model.requests[-1].headers) and model.requests[-1].json["model"] == "m1"
    assert KEY not in window.server.settings_file.read_text() + window.server.server_log()


def test_without_a_suitable_python_the_server_is_installed_with_uv(own_window, project, model):
    project.commit({"a.py": "value = 1\n"})
    # It has no network here, so it is shown the Python that it would have fetched.
    uv = {"UV_OFFLINE": "1", "UV_FIND_LINKS": str(CACHE / "wheels"), "UV_PYTHON_SEARCH_PATH": str(PYTHONS)}
    window = own_window(project, {}, model.env | uv, patchbay="")
    (window.server.home / "bin/python3").unlink()
    window.press_button("Patchbay needs its server", "Install")
    (window.server.home / ".local/bin").mkdir(parents=True)
    until(lambda: "needs uv, or Python" in window.page.content(), "the advice")
    (window.server.home / ".local/bin/uv").symlink_to(ROOT / ".venv/bin/uv")
    window.press_button("needs uv, or Python", "Retry")
    expect(window.status).to_contain_text("claude · API key", timeout=120_000)
    assert "uv pip install" in window.server.server_log()
