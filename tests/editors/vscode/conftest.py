"""One browser and one scripted model for all tests, and one window for those that start from an installed server."""

import json
import os
import shutil
from contextlib import ExitStack

import pytest
from code_server import CACHE, ROOT, CodeServer
from playwright.sync_api import expect, sync_playwright
from workbench import Workbench

from support.model import ModelServer
from support.project import Project, clean_environment

README_SCREENSHOTS = ("vscode-conversation.png", "vscode-finish.png")


def pytest_addoption(parser):
    parser.addoption("--refresh-screenshots", action="store_true", help="copy the README's into docs/images")
    parser.addoption("--all-looks", action="store_true", help="take each screenshot in other themes and widths too")


def pytest_configure(config):
    Workbench.shows_all_looks = config.getoption("--all-looks")


def pytest_sessionfinish(session, exitstatus):
    if exitstatus == 0 and session.config.getoption("--refresh-screenshots"):
        for name in README_SCREENSHOTS:
            shutil.copy(CACHE / "screenshots" / name, ROOT / "docs/images")


def pytest_exception_interact(node):
    for value in getattr(node, "funcargs", {}).values():
        if isinstance(window := getattr(value, "last", value), Workbench):
            window.screenshot(f"failed-{node.name}")
            print(window.server.server_log()[-3000:])
            break


@pytest.fixture(scope="session")
def browser(tmp_path_factory):
    chromium = shutil.which("chromium")
    flags = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if not name.startswith("PYTEST_")]:
            patch.delenv(name)
        for name, value in clean_environment(tmp_path_factory.mktemp("home")).items():
            patch.setenv(name, value)
        with sync_playwright() as playwright:
            yield playwright.chromium.launch(executable_path=chromium, args=flags)


@pytest.fixture(scope="session")
def model():
    with ModelServer() as server:
        yield server


@pytest.fixture(scope="session")
def shared_window(browser, model, tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("work").resolve() / "shop")
    project.commit({"README.md": "# Shop\n", ".gitignore": ".vscode/\n"})
    env = model.env | {"AWS_BEARER_TOKEN_BEDROCK": "dummy-aws-token", "AWS_REGION": "us-east-1"}
    settings = {"patchbay.backend": "claude", "patchbay.auth_mode": "api_key"}
    home, patchbay = tmp_path_factory.mktemp("editor"), ROOT / ".venv/bin/patchbay"
    with CodeServer(home, env, settings, "--disable-workspace-trust", patchbay=patchbay) as server:
        window = Workbench(browser, server, project)
        expect(window.status).to_contain_text("claude · API key", timeout=120_000)
        yield window
        window.context.close()


@pytest.fixture
def window(shared_window, model):
    """The shared window, with no editor open and no run in progress."""
    model.replies, model.requests = [], []
    yield shared_window
    shared_window.leave_webview()
    shared_window.keys.press("Escape")
    shared_window.command("File: Save All Files")
    shared_window.command("View: Close All Editors")
    expect(shared_window.page.locator(".tab")).to_have_count(0)
    shared_window.command("Notifications: Clear All Notifications")
    shared_window.hide_notifications()


@pytest.fixture
def own_window(browser, model, tmp_path_factory):
    """Opens a window with a server of its own, for a test that needs other settings or ends processes."""
    model.replies, model.requests = [], []
    with ExitStack() as stack:

        def own_window(project, settings, env=model.env, workspace=None, **options):
            home, options = tmp_path_factory.mktemp("editor"), {"patchbay": ROOT / ".venv/bin/patchbay"} | options
            settings = {"patchbay.backend": "claude"} | settings
            server = stack.enter_context(CodeServer(home, env, settings, "--disable-workspace-trust", **options))
            window = Workbench(browser, server, project, workspace)
            stack.callback(window.context.close)
            own_window.last = window
            expect(window.status).to_contain_text("claude" if options["patchbay"] else "install", timeout=120_000)
            return window

        yield own_window


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path.resolve() / "work")


@pytest.fixture
def user_file(window):
    """Write the user's own settings file. The server reads it at each run, so there is nothing to wait for."""
    path = window.server.home / ".config/patchbay/config.yaml"
    path.parent.mkdir(parents=True, exist_ok=True)
    yield lambda settings: path.write_text(json.dumps(settings))
    path.unlink(missing_ok=True)
