"""The conversation view: words, questions, plans, steering and what goes with a prompt."""

import json
import os
import socket
import sys
import threading

from code_server import ROOT, until
from playwright.sync_api import expect

from support.model import SUBMIT, Call, Reply, edit

AGENT = ROOT / "tests/support/planning_agent.py"
LINK = "[more](command:workbench.action.files.newUntitledFile)"
PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="
PASTE = """(box, image) => {
    const clipboardData = new DataTransfer();
    const bytes = Uint8Array.from(atob(image), (character) => character.charCodeAt(0));
    clipboardData.items.add(new File([bytes], "image.png", { type: "image/png" }));
    box.dispatchEvent(new ClipboardEvent("paste", { clipboardData, bubbles: true }));
}"""


def test_by_keyboard_and_with_no_file_an_answer_becomes_a_change_and_is_rewound(window, model):
    window.project.commit({"limit.py": "limit = 4\n"})
    doubled = Reply([edit("limit.py", "4", "8"), SUBMIT], text="I doubled the limit.")
    model.replies = [Reply(text="Eight or nine."), Reply(text="**Eight** is rounder."), doubled]
    window.new_conversation()
    window.screenshot("welcome")
    window.keys.type("Which limit?")
    window.keys.press("Tab")
    window.keys.press("A")
    window.keys.press("Shift+Tab")
    window.keys.press("Enter")
    expect(window.turn).to_contain_text("answered")
    window.keys.type("Which is better?\n")
    expect(window.turn.locator("strong")).to_have_text("Eight")
    window.button("Do That").press("Enter")
    window.review("limit = 8")
    expect(window.turn).to_contain_text("I doubled the limit.")
    assert all(said in model.requests[2].body for said in ("Which limit?", "is rounder.", "Do that"))
    expect(window.chat.locator(".cost")).to_contain_text("$0.0")
    window.button("Accept").click()
    until(lambda: window.project.read("limit.py") == b"limit = 8\n", "the landing")

    window.new_conversation()
    window.chat.get_by_role("button", name="Which limit?").click()
    expect(window.chat.locator("article")).to_have_count(3)
    window.chat.get_by_role("button", name="Rewind to Here").last.click()
    window.page.locator(".monaco-dialog-box").get_by_role("button", name="Rewind").click()
    until(lambda: window.project.read("limit.py") == b"limit = 4\n", "the rewind")
    expect(window.chat.locator("article")).to_have_count(2)


def test_words_and_tools_stream_and_the_box_steers_and_stops(window, model):
    window.project.commit({"slow.py": "a = 1\n"})
    steered = threading.Event()
    replies = [Reply([Call("read_file", {"file_path": "slow.py"})], text="Reading."), Reply([Call("ls", {})], text="")]
    replies.append(Reply(text="Thinking it over.", ending="hang"))
    model.replies = lambda _: (len(replies) != 2 or steered.wait(120)) and replies.pop(0)
    window.new_conversation()
    window.say("Take your time", "edit")
    expect(window.turn.locator(".tool")).to_contain_text("slow.py")
    expect(window.turn.get_by_role("status")).to_have_text("claude is working")
    until(lambda: len(model.requests) == 2, "the second request")
    window.say("Mind the tests")
    window.toast("before its next step")
    window.hide_notifications()
    steered.set()
    expect(window.turn).to_contain_text("Thinking it")
    expect(window.turn.locator(".said").last).to_have_text("Mind the tests")
    assert "Mind the tests" in model.requests[2].body
    window.screenshot("running")
    window.command("Patchbay: Show Output")
    expect(window.page.locator(".part.panel .view-lines")).to_contain_text("Reading.")
    window.command("View: Toggle Panel Visibility")
    window.chat.get_by_role("button", name="Stop").click()
    expect(window.turn).to_contain_text("cancelled")
    until(model.hung_up.is_set, "the connection to close")


def test_an_answer_is_markdown_and_nothing_more(window, model):
    window.project.commit({"ask.py": "answer = 42\n"})
    markup = f"<button>raw</button> {LINK} ![pixel]({model.url}/p.png) <img src=x onerror=alert(1)>"
    model.replies = [Reply(text=f"It is **the answer**.\n\n```python\nanswer = 42\n```\n\n{markup}")]
    window.open("ask.py")
    window.command("Patchbay: Ask")
    window.answer("Ask: ask.py", "What is <i>this</i>?")
    expect(window.turn).to_contain_text("answered")
    expect(window.turn.locator(".said")).to_have_text("What is <i>this</i>?")
    expect(window.turn.locator("strong")).to_have_text("the answer")
    expect(window.turn.locator(".markdown :is(button, img, a[href^=command])")).to_have_count(0)
    window.command("Patchbay: Show Answer or Verdict")
    expect(window.webview.locator("h1")).to_have_text("What is <i>this</i>?")
    expect(window.webview.locator("button, img, a[href^=command]")).to_have_count(0)

    model.replies = [Reply(text="Nothing to do.")]
    window.webview.locator("h1").click()
    window.edit("From the page")
    expect(window.turn).to_contain_text("no change")


def test_a_permission_by_message_by_button_and_in_words(window, model, user_file):
    window.project.commit({"permit.py": "a = 1\n"})
    user_file({"sandbox": "none"})
    commands = ["echo $((6 * 7))", "echo $((7 * 8))", f"echo '{LINK}' {'x' * 200} the-end"]
    model.replies = [*(Reply([Call("run_shell", {"command": command})]) for command in commands), Reply()]
    window.command("View: Show Explorer")
    window.open("permit.py")
    window.edit("Try things")
    window.press_button("6 * 7", "Allow once")
    window.toast("7 * 8")
    window.command("Notifications: Clear All Notifications")
    window.hide_notifications()
    window.status.click()
    expect(window.turn.locator("pre")).to_contain_text("7 * 8")
    window.screenshot("permission")
    window.button("Allow once").click()
    expect(window.turn.locator("pre")).to_contain_text(commands[2])
    expect(window.turn.locator("a")).to_have_count(0)
    expect(window.chat.get_by_role("button", name="Deny and Say")).to_be_visible()
    window.say("Print less")
    expect(window.turn).to_contain_text("no change")
    assert all(said in model.requests[3].body for said in ("42", "56", "the user said no, and: Print less"))
    expect(window.status).to_contain_text("API key")


def test_a_choice_a_plan_that_is_edited_and_another_backend(window, model):
    window.project.commit({"plan.py": "a = 1\n"})
    choice = Reply([Call("ask_user", {"question": "Which way?", "options": ["Up", "Down"]})], text="")
    plan = Reply(text="<proposed_plan>\n1. Raise it.\n</proposed_plan>")
    model.replies = [choice, plan, *(Reply([edit("plan.py", old, new), SUBMIT]) for old, new in ("12", "23"))]
    window.new_conversation()
    window.say("Make a plan", "ask")
    window.button("Up").click()
    expect(window.turn.get_by_label("The plan")).to_have_value("1. Raise it.")
    window.turn.get_by_label("The plan").fill("1. Raise it.\n2. Only by one.")
    window.screenshot("plan")
    window.button("Carry it out").click()
    window.review("a = 2")
    assert "Only by one." in model.requests[2].body

    window.chat.locator("button.backend").click()
    window.pick("Which backend", "gemini")
    expect(window.chat.locator("button.backend")).to_have_text("gemini")
    window.chat.locator("button.model").click()
    window.answer("Which model?", "gemini-chosen")
    expect(window.chat.locator("button.model")).to_have_text("gemini-chosen")
    window.say("Once more", "edit")
    window.review("a = 3")
    assert "gemini-chosen:" in model.requests[3].path


def test_a_selection_a_completed_path_and_a_pasted_image_go_with_the_prompt(window, model):
    window.project.commit({"picked.py": "picked = 1\nrest = 2\n", "docs/Style Guide.md": "Use short words.\n"})
    model.replies = [Reply(text="Seen.")]
    window.open("picked.py")
    window.keys.press("Shift+End")
    window.new_conversation()
    expect(window.chat.locator(".chip")).to_contain_text("picked.py:1")
    window.composer.evaluate(PASTE, PIXEL)
    expect(window.chat.locator(".chip").last).to_contain_text("image.png")
    window.keys.type("Follow @sty")
    expect(window.chat.get_by_role("listbox")).to_have_text('@"docs/Style Guide.md"')
    window.screenshot("completion")
    window.keys.press("Enter")
    expect(window.composer).to_have_value('Follow @"docs/Style Guide.md" ')
    window.keys.press("Enter")
    expect(window.turn).to_contain_text("Seen.")
    assert all(part in model.requests[0].body for part in ("Selection (line 1)", "Use short words.", PIXEL))


def test_an_agents_to_do_list_and_slash_commands(window, user_file):
    user_file({"sandbox": "none", "backends": {"acp": {"command": [str(ROOT / ".venv/bin/python"), str(AGENT)]}}})
    window.new_conversation()
    window.chat.locator("button.backend").click()
    window.pick("Which backend", "acp")
    expect(window.chat.locator("button.backend")).to_have_text("acp")
    window.say("Get going", "ask")
    expect(window.turn.get_by_label("To do").locator("li")).to_have_text(["●Read it", "◐Mend it"])
    expect(window.turn).to_contain_text("answered")
    window.composer.press_sequentially("/ti")
    window.chat.get_by_role("option", name="/tidy").click()
    window.composer.press("Enter")
    expect(window.turn.locator(".markdown").last).to_contain_text("You said /tidy")


def test_a_retry_shows_its_cause_and_a_picture_needs_no_words(window, model):
    busy = Reply(status=529, error="Overloaded just now", headers={"retry-after": "50"})
    model.replies = [busy]
    window.new_conversation()
    window.say("Hello", "ask")
    expect(window.turn.locator(".tool")).to_contain_text("Overloaded just now")
    window.chat.get_by_role("button", name="Stop").click()
    model.replies = [Reply(text="Hello at last.")]
    window.button("Continue").click()
    expect(window.turn).to_contain_text("Hello at last.")
    model.replies = [Reply(text="A dot.")]
    window.composer.evaluate(PASTE, PIXEL)
    expect(window.chat.locator(".chip")).to_be_visible()
    window.composer.press("Enter")
    expect(window.turn).to_contain_text("A dot.")


def test_several_options_are_ticked_before_they_are_sent(window, user_file):
    agent = [str(ROOT / ".venv/bin/python"), str(AGENT.with_name("acp_agent.py"))]
    user_file({"sandbox": "none", "backends": {"acp": {"command": agent}}})
    field = {"type": "array", "items": {"type": "string", "enum": ["red", "green", "blue"]}}
    window.new_conversation()
    window.chat.locator("button.backend").click()
    window.pick("Which backend", "acp")
    expect(window.chat.locator("button.backend")).to_have_text("acp")
    window.say(json.dumps({"form": {"type": "object", "properties": {"colours": field}}}), "edit")
    for colour in ("red", "blue"):
        window.turn.get_by_role("checkbox", name=colour).check()
    window.screenshot("several")
    window.button("Take These").click()
    expect(window.turn).to_contain_text('{"colours": ["red", "blue"]}')


def test_the_cost_grows_during_a_run_and_a_rewind_leaves_it(window, model):
    model.replies = [Reply(text="One."), Reply([Call("ls", {})]), Reply(text="Still there.", ending="hang")]
    window.new_conversation()
    window.say("First", "ask")
    expect(window.turn).to_contain_text("answered")
    expect(cost := window.chat.locator(".cost")).to_contain_text("$")
    first = cost.inner_text()
    window.say("Second")
    expect(window.turn).to_contain_text("Still")
    expect(cost).not_to_have_text(first)
    window.chat.get_by_role("button", name="Stop").click()
    expect(window.button("Continue")).to_be_visible()
    spent = cost.inner_text()
    window.command("Patchbay: Rewind")
    window.pick("Rewind to which turn?", "First")
    expect(window.chat.locator("article")).to_have_count(1)
    expect(cost).to_have_text(spent)


def test_a_port_of_the_users_is_asked_for_and_the_agents_own_is_announced(window, user_file):
    python = os.path.realpath(sys.executable)
    with socket.create_server(("127.0.0.1", 0)) as users:
        reach = f"import socket; socket.create_connection(('127.0.0.1', {users.getsockname()[1]}))"
        script = f'{python} -c "{reach}" && {python} -m http.server 8765'
        (program := window.server.home / "aider").write_text(f'#!/bin/sh\n[ "$1" = --version ] || {{ {script}; }}\n')
        program.chmod(0o755)
        user_file({"backends": {"aider": {"cli_path": str(program)}}})
        window.new_conversation()
        window.chat.locator("button.backend").click()
        window.pick("Which backend", "aider")
        expect(window.chat.locator("button.backend")).to_have_text("aider")
        window.say("Serve it", "edit")
        window.button("Allow in this turn").click()
        expect(window.turn).to_contain_text("port 8765 is at http://localhost:")
        window.screenshot("port")
        window.chat.get_by_role("button", name="Stop").click()


def test_an_untitled_buffer_can_be_asked_about_and_is_saved_before_an_edit(window, model):
    model.replies = [Reply(text="It is a draft.")]
    window.command("File: New Untitled Text File")
    expect(window.page.locator(".monaco-editor.focused[data-uri^=untitled]")).to_be_visible()
    window.keys.insert_text("draft = 1")
    expect(window.page.locator(".tab.dirty")).to_be_visible()
    window.command("Patchbay: Ask")
    window.answer("Ask: Untitled-1", "What is it?")
    expect(window.turn).to_contain_text("It is a draft.")
    assert "draft = 1" in model.requests[0].body
    window.command("Patchbay: Edit with Prompt")
    expect(window.toast("Save this file first").get_by_role("button", name="Save As…")).to_be_visible()
    window.hide_notifications()
    window.say("Finish it", "edit")
    expect(window.composer).to_have_value("Finish it")  # What is refused is given back.
    window.composer.fill("")
    window.command("View: Revert and Close Editor")
