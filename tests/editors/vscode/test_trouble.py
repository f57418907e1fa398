"""Reloads, a server that dies, keys and settings that change, and an installation that fails."""

import os
import signal
from contextlib import suppress
from pathlib import Path

from code_server import until
from playwright.sync_api import expect
from workbench import Workbench

from support.model import SUBMIT, Reply, edit
from support.project import kill_engines

KEY = "dummy-key-of-two-windows"


def servers_of(window):
    """The processes of `patchbay serve` that this editor has started, known by its scratch home."""
    home = f"HOME={window.server.home}".encode()
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            is_a_server = (folder / "cmdline").read_bytes().endswith(b"patchbay\0serve\0")
            if is_a_server and home in (folder / "environ").read_bytes().split(b"\0"):
                yield int(folder.name)


def test_a_review_returns_after_a_reload_and_a_run_can_be_continued(own_window, project, model):
    project.commit({"kept.py": "kept = 1\n"})
    window = own_window(project, {})
    hanging = [Reply([edit("kept.py", "2", "3")]), Reply(text="Nearly there.", ending="hang")]
    model.replies = [Reply([edit("kept.py", "1", "2"), SUBMIT]), *hanging]
    window.open("kept.py")
    window.edit("Raise it")
    window.review("kept = 2")
    window.command("Developer: Reload Window")
    expect(window.diff).to_be_hidden()
    expect(window.status).to_contain_text("claude", timeout=120_000)
    window.press_button("is still open", "Review")
    window.reviewing("kept = 2")
    expect(window.lens("Accept Hunk")).to_be_visible()
    expect(window.turn).to_contain_text("Raise it")

    window.say("Higher")
    expect(window.turn).to_contain_text("Nearly")
    model.replies = [Reply([edit("kept.py", "3", "4"), SUBMIT])]
    window.command("Developer: Reload Window")
    expect(window.diff).to_be_hidden()
    expect(window.status).to_contain_text("claude", timeout=120_000)
    expect(window.turn).to_contain_text("Nearly")
    expect(window.run("Raise it")).to_contain_text("working")
    address = window.page.url
    window.page.goto("about:blank")
    kill_engines(window.server.home)
    window.page.goto(address)
    expect(window.status).to_contain_text("claude", timeout=120_000)
    window.press_button("was cut off", "Continue")
    window.review("kept = 4")
    window.title_button("Accept").click()
    until(lambda: project.read("kept.py") == b"kept = 4\n", "the continued run")

    (server,) = servers_of(window)
    os.kill(server, signal.SIGKILL)
    window.toast("ended unexpectedly, and is being started again")
    window.hide_notifications()
    until(lambda: [other for other in servers_of(window) if other != server], "another server")
    model.replies = [Reply(text="I am back.")]
    window.say("Are you there?", "ask")
    expect(window.turn).to_contain_text("I am back.")

    (server,) = servers_of(window)
    os.kill(server, signal.SIGSTOP)
    window.command("Patchbay: Conversations")
    window.toast("does not answer")
    os.kill(server, signal.SIGCONT)

    window.page.goto(f"{window.server.url}/?ew=true")
    expect(window.status).to_be_visible(timeout=120_000)
    for command in ("Review Uncommitted Changes", "Doctor"):
        window.command(f"Patchbay: {command}")
        window.toast("Open a folder")
        window.command("Notifications: Clear All Notifications")


def test_a_key_that_is_removed_in_one_window_leaves_both(own_window, project, model, browser):
    def set_key(key):
        first.page.bring_to_front()
        first.command("Patchbay: Set Key")
        first.pick("Which key?", "Anthropic API key")
        first.answer("Anthropic API key", key)

    project.commit({"a.py": "a = 1\n"})
    first = own_window(project, {}, env=model.urls)
    set_key(KEY)
    expect(first.status).to_contain_text("API key")
    second = Workbench(browser, first.server, project, context=first.context)
    expect(second.status).to_contain_text("API key")
    set_key("")
    expect(first.status).to_contain_text("not ready")
    expect(second.status).to_contain_text("not ready")
    assert not any(KEY.encode() in Path(f"/proc/{server}/environ").read_bytes() for server in servers_of(first))

    second.command("Patchbay: Doctor")
    expect(second.webview.locator("ol")).to_contain_text("“Patchbay: Set Key”")
    expect(second.webview.locator("table")).to_contain_text("“Patchbay: Install Agent”")
    expect(second.webview.locator("code").filter(has_text="patchbay ")).to_have_count(0)
    second.screenshot("doctor")


def test_a_choice_takes_effect_or_names_what_overrides_it_and_a_left_model_is_flagged(own_window, project):
    def is_set(text):
        return text in window.server.settings_file.read_text()

    project.commit({"a.py": "a = 1\n"})
    window = own_window(project, {"patchbay.backends": {"claude": {"auth_mode": "api_key"}}})
    (user_file := window.server.home / ".config/patchbay/config.toml").parent.mkdir(parents=True, exist_ok=True)
    user_file.write_text('model = "from-the-file"\n')
    window.command("Patchbay: Select Model")
    expect(window.box).to_have_value("from-the-file")
    window.answer("Which model?", "")
    window.toast("config.toml makes it “from-the-file”")
    window.hide_notifications()
    window.command("Patchbay: Select Auth Mode")
    expect(window.row("api_key")).to_contain_text("current")
    window.pick("Who pays?", "oauth")
    window.toast("patchbay.backends.claude.auth_mode in the editor's settings")
    window.hide_notifications()

    window.command("Patchbay: Select Model")
    window.answer("Which model?", "claude-something")
    until(lambda: is_set("claude-something"), "the model")
    window.command("Preferences: Open User Settings")
    window.page.locator(".settings-header .suggest-input-container").click()
    window.keys.insert_text("@id:patchbay.backend")
    window.page.locator(".setting-item-contents[data-key='patchbay.backend'] input").fill("gemini")
    window.press_button("was chosen for another backend", "Use the Default Model")
    until(lambda: not is_set("claude-something"), "the model to go")


def test_an_installation_that_fails_says_why_and_can_be_retried(own_window, project, tmp_path):
    project.commit({"a.py": "a = 1\n"})
    pip = {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(tmp_path), "PIP_CONFIG_FILE": os.devnull}
    window = own_window(project, {}, env=pip, patchbay="")
    window.press_button("Patchbay needs its server", "Install")
    window.press_button("No matching distribution found", "Retry")
    until(lambda: window.server.server_log().count("pip install") == 2, "the second try")
