"""From a prompt to a commit, by mouse and by keyboard, while the user keeps typing."""

import json
import re
import sqlite3
import sys
import threading
from contextlib import closing

from code_server import until
from playwright.sync_api import expect
from workbench import words

from support.model import SUBMIT, Call, Reply, edit
from support.project import LINES

CART = '''"""A shopping cart."""

TAX_RATE = 0.2


def subtotal(items):
    total = 0
    for item in items:
        total += item["price"]
    return total


def tax(items):
    return round(subtotal(items) * TAX_RATE, 2)


def total(items):
    return subtotal(items) + tax(items)


def count(items):
    return len(items)
'''


def two_hunks(name):
    return [edit(name, "line_2 = 2\n", "line_2 = 'two'\nextra = 0\n"), edit(name, "line_18 = 18", "line_18 = 'late'")]


def held(model, reply):
    """The model answers once the event that this returns is set."""
    release = threading.Event()
    model.replies = lambda _: release.wait(120) and reply
    return release


def test_typing_during_a_run_then_one_hunk_is_accepted_and_committed(window, model):
    project = window.project
    project.commit({"typed.py": LINES})
    model.replies = [Reply([*two_hunks("typed.py"), SUBMIT])]
    window.open("typed.py")
    state = window.server.home / ".local/state/patchbay"
    earlier = set(state.glob("runs/*"))
    # While another editor holds the store, the run has begun but this window cannot hear of it.
    with closing(sqlite3.connect(state / "runs.sqlite")) as store:
        store.execute("BEGIN IMMEDIATE")
        window.edit("Spell two values")
        until(lambda: set(state.glob("runs/*")) - earlier, "the run's start")
        window.code.click()
        window.keys.press("Control+Home")
        window.keys.type("# mine\n")
        expect(window.code).to_contain_text(words("# mine"))

    window.review("line_18 = 'late'")
    expect(window.lens("Accept Hunk")).to_have_count(2)
    window.lens("Accept Hunk").first.click()
    expect(window.lens("Undo Hunk")).to_be_visible()
    window.lens("Reject Hunk").click()
    expect(window.diff).to_be_hidden()
    expect(window.code).to_contain_text(words("line_2 = 'two'"))
    expect(window.code).to_contain_text(words("line_18 = 18"))
    assert project.changed_lines("patchbay/main") == ["-line_2 = 2", "+line_2 = 'two'", "+extra = 0"]
    assert project.read("typed.py") == LINES.encode(), "unsaved work is the user's to save"
    expect(window.run("Spell two values")).to_contain_text(project.git("rev-parse", "--short=7", "patchbay/main"))
    expect(window.status).to_contain_text("unfinished")

    window.command("File: Save All Files")
    until(lambda: b"two" in project.read("typed.py"), "the save")
    window.command("Patchbay: Finish Session")
    window.webview.get_by_role("button", name=re.compile("^Make")).click()
    window.toast("on your branch")
    assert b"'two'" in project.blob("main", "typed.py") and project.changed_lines("--", "typed.py") == ["+# mine"]
    expect(window.status).not_to_contain_text("unfinished")


def test_clean_files_are_saved_and_one_undo_reverts_them(window, model):
    project = window.project
    project.commit({"open.py": LINES, "closed.py": "closed = 1\n", "gone.py": "gone = 1\n"})
    created = Call("write_file", {"file_path": "pkg/new.py", "contents": "new = 1\n"})
    others = [edit("closed.py", "1", "2"), created, Call("delete_file", {"file_path": "gone.py"})]
    model.replies = [Reply([*two_hunks("open.py"), *others, SUBMIT])]
    window.open("open.py")
    window.edit("Touch four files")
    window.review()
    expect(window.tab).to_contain_text("(4 files)")
    expect(window.title_button("Accept")).to_be_visible()
    window.reviewing("new = 1")
    expect(window.lens("Accept Hunk")).to_have_count(5)
    window.screenshot("files")
    window.keys.press("Control+Enter")
    expect(window.diff).to_be_hidden()
    until(lambda: b"'late'" in project.read("open.py") and project.read("closed.py") == b"closed = 2\n", "the saves")
    until(lambda: project.read("pkg/new.py") == b"new = 1\n", "the new file")
    assert not (project.root / "gone.py").exists()

    window.command("Patchbay: Undo")
    until(lambda: project.read("open.py") == LINES.encode() and project.read("closed.py") == b"closed = 1\n", "undo")
    expect(window.run("Touch four files")).to_contain_text("undone")

    model.replies = [Reply([*two_hunks("open.py"), SUBMIT])]
    window.open("open.py")
    window.edit("Two hunks")
    window.review("'late'")
    window.lens("Accept File").click()
    expect(window.diff).to_be_hidden()
    until(lambda: b"'late'" in project.read("open.py"), "the save")
    window.open("open.py")
    window.keys.press("Control+Z")
    window.keys.press("Control+S")
    until(lambda: project.read("open.py") == LINES.encode(), "Ctrl+Z to revert both hunks")


def test_line_ends_marks_and_astral_characters_survive(window, model):
    text = "\ufeffface = '😀' + 'a'\r\nrest = 1\r\n"
    window.project.commit({"shown.py": text, "unseen.py": text})
    model.replies = [Reply([edit("shown.py", "'a'", "'b'\nmore = 2"), edit("unseen.py", "'a'", "'c'"), SUBMIT])]
    window.open("shown.py")
    window.edit("Mind the bytes")
    window.accept()
    until(lambda: window.project.read("shown.py") == text.replace("'a'", "'b'\r\nmore = 2").encode(), "the open file")
    until(lambda: window.project.read("unseen.py") == text.replace("'a'", "'c'").encode(), "the closed file")


def test_hunks_by_keyboard(window, model):
    window.project.commit({"keys.py": LINES})
    model.replies = [Reply([*two_hunks("keys.py"), SUBMIT])]
    window.open("keys.py")
    window.edit("By keyboard")
    window.review("'late'")
    expect(window.lens("Accept Hunk")).to_have_count(2)
    window.keys.press("Alt+N")
    expect(window.lens_label("Rejected")).to_be_visible()
    window.keys.press("Alt+Y")
    until(lambda: window.project.read("keys.py") == LINES.replace("= 18", "= 'late'").encode(), "the second hunk")


def test_a_conflict_is_done_again_on_the_present_text(window, model):
    window.project.commit({"clash.py": "size = 1\n"})
    release = held(model, Reply([edit("clash.py", "size", "width"), SUBMIT]))
    window.open("clash.py")
    window.edit("Rename it")
    until(lambda: model.requests, "the model's request")
    window.code.click()
    window.keys.press("Control+Home")
    window.keys.press("End")
    window.keys.type("00")
    expect(window.code).to_contain_text(words("size = 100"))
    release.set()
    window.accept()
    expect(window.lens("Conflict")).to_be_visible()
    window.press_button("Your text was kept", "Do It Again on the Present Text")
    window.review("width = 100")
    window.title_button("Accept").click()
    expect(window.diff).to_be_hidden()
    expect(window.code).to_contain_text(words("width = 100"))


def test_the_review_shows_the_verdict(window, model, user_file):
    check = "from cart import *\n\nitems = [{'price': 3, 'qty': 2}]\nassert subtotal(items) == 6\n"
    window.project.commit({"cart.py": CART, "test_cart.py": check + "assert count(items) == 2\n"})
    verify = {"command": [sys.executable, "-B", "test_cart.py"]}
    user_file({"verify": verify | {"reviewer": "gemini"}})
    judgement = {"stop": True, "validity": "valid", "score": 0.9, "feedback": "Both totals are right."}
    said = "`subtotal` and `count` now respect each item's quantity."
    attempts = [
        Reply([edit("cart.py", 'item["price"]', 'item["price"] * item["qty"]'), SUBMIT], text=""),
        Reply([edit("cart.py", "len(items)", 'sum(i["qty"] for i in items)'), SUBMIT], text=said),
    ]
    model.replies = lambda request: attempts.pop(0) if "messages" in request.path else Reply(text=json.dumps(judgement))
    window.open("cart.py")
    window.edit("Respect quantities")
    window.review("qty")
    expect(window.lens("Check passed after 2 attempts")).to_be_visible()
    expect(window.lens("Reviewer: valid, score 0.9. Both totals are right.")).to_be_visible()
    expect(window.run("Respect quantities")).to_contain_text("check passed")
    window.page.mouse.move(0, 0)
    why = (
        "Yes. `tax` and `total` both call `subtotal`, so they follow. An item with no `qty` would now raise `KeyError`."
    )
    model.replies = [Reply(text=why)]
    window.say("Does the tax follow?", "ask")
    expect(window.button("Do That")).to_be_visible()
    expect(window.run("Respect quantities")).to_contain_text("ready for review")
    window.screenshot("vscode-conversation")
    window.title_button("Reject").click()
    expect(window.diff).to_be_hidden()

    user_file({"verify": verify | {"attempts": 1}})
    model.replies = [Reply([edit("test_cart.py", "== 6", "== 7"), SUBMIT])]
    window.open("cart.py")
    window.edit("Bend the test")
    window.review("== 7")
    expect(window.lens("test_cart.py")).to_be_visible()
    window.screenshot("failed-check")
    window.lens("Check failed").click()
    expect(window.webview.locator("pre")).to_contain_text("AssertionError")
    window.command("Patchbay: Reject")
    expect(window.diff).to_be_hidden()
