"""With ruff formatting on save: edit, accept, correct, undo another run, finish. And the ways out of trouble."""

import re

import pytest
from code_server import until
from playwright.sync_api import expect
from workbench import words

from support.model import SUBMIT, Reply, edit
from support.project import LINES
from support.working_day import REPLIES, assert_the_branch_has_what_is_saved, commit_real_code


@pytest.mark.parametrize("mode", ["session", "current"])
def test_the_branch_gets_what_the_user_has(own_window, project, model, mode):
    commit_real_code(project)
    window = own_window(project, {"patchbay.git.mode": mode, "editor.formatOnSave": True}, formats=True)

    def land(prompt, text):
        window.edit(prompt)
        window.review(text)
        window.title_button("Accept").click()
        expect(window.diff).to_be_hidden()
        window.open("decoder.py")

    def saved(text, present=True):
        until(lambda: (text.encode() in project.read("decoder.py")) == present, f"the save of {text!r}")

    model.replies = list(REPLIES)
    window.open("decoder.py")
    if mode == "current":  # A clean file would be saved, and so committed, before the word can be corrected.
        window.keys.type(" ")
        window.keys.press("Backspace")
        expect(window.page.locator(".tab.dirty")).to_be_visible()
    land("Refuse a negative end", "if end<0")
    if mode == "session":
        saved("    if end < 0:\n")
    window.keys.press("Control+F")
    window.keys.type("negative")
    window.keys.press("Escape")
    window.keys.type("wrong")
    window.keys.press("Control+S")
    saved('cannot be wrong",')
    expect(window.page.locator(".tab.dirty")).to_be_hidden()

    land("Name the limits", "LIMITS=")
    saved('LIMITS = {"depth": 100, "digits": 4300}')
    window.command("Patchbay: Undo")
    saved("LIMITS", present=False)
    if mode == "session":
        window.command("Patchbay: Finish Session")
        window.webview.get_by_role("button", name="Make 1 commit").click()
    until(lambda: project.git("--no-optional-locks", "status", "--porcelain", "-uno") == "", "the commits")
    assert_the_branch_has_what_is_saved(project)


def test_two_insertions_are_both_kept_and_a_changed_indentation_is_shown(window, model):
    window.project.commit({"news.py": LINES})
    model.replies = [
        Reply([edit("news.py", "line_1 =", "agents = 1\nline_1 ="), edit("news.py", "line_15", "  line_15"), SUBMIT])
    ]
    window.open("news.py")
    window.edit("Add the news")
    window.review("line_15 = 15")
    expect(window.lens_label("2 of 2")).to_be_visible()
    window.screenshot("hunks")
    window.project.write({"news.py": "mine = 1\n" + LINES})
    window.open("news.py")
    expect(window.code).to_contain_text(words("mine = 1"))
    window.command("Patchbay: Accept")
    window.press_button("Your text was kept", "Keep Both")
    until(lambda: window.project.read("news.py").startswith(b"mine = 1\nagents = 1\n"), "both lines")


def test_the_work_of_a_failed_run_can_be_taken(window, model):
    window.project.commit({"half.py": LINES})
    model.replies = [
        Reply([edit("half.py", "line_2 = 2", "line_2 = 'kept'")]),
        Reply(status=400, error="out of credit"),
    ]
    window.open("half.py")
    window.edit("Get halfway")
    window.press_button("out of credit", "Accept Anyway")
    until(lambda: b"'kept'" in window.project.read("half.py"), "the landing")


def test_an_agents_own_interface_opens_in_the_terminal_and_its_change_comes_back(own_window, project):
    project.commit({"a.py": LINES})
    window = own_window(project, {})
    (program := window.server.home / "aider").write_text("#!/bin/sh\necho Hello; read x\nsed -i 's/= 15/= 99/' a.py\n")
    program.chmod(0o755)
    (config := window.server.home / ".config/patchbay/config.toml").parent.mkdir(parents=True, exist_ok=True)
    config.write_text(f'backends.aider.cli_path = "{program}"\n')
    window.open("a.py")
    window.command("Patchbay: Open Agent in Terminal")
    window.pick("Open Agent in Terminal", "aider")
    expect(window.terminal).to_contain_text("Hello")
    window.run("aider").click()
    expect(window.composer).to_be_disabled()
    expect(window.composer).to_have_attribute("placeholder", "Talk to this agent in its terminal")
    expect(window.chat.get_by_role("button", name=re.compile("^(Steer|Stop|Rewind)"))).to_have_count(0)
    window.page.locator(".part.panel .xterm-screen").last.click()
    window.keys.press("Enter")
    window.review("line_15 = 99")
    window.title_button("Accept").click()
    until(lambda: "patchbay/main" in project.git("for-each-ref"), "the commit")
    assert project.changed_lines("patchbay/main") == ["-line_15 = 15", "+line_15 = 99"]
