"""What Patchbay opens or closes by itself leaves the keyboard where it is, and a command acts on what is in front."""

import threading

from code_server import until
from playwright.sync_api import expect
from test_review import held
from workbench import words

from support.model import SUBMIT, Call, Reply, edit
from support.project import LINES


def test_the_terminal_and_the_source_control_box_keep_the_keyboard(own_window, project, model):
    project.commit({"a.py": "a = 1\n", "b.py": "b = 1\n"})
    window = own_window(project, {"git.enabled": True})
    release = held(model, Reply([edit("a.py", "1", "2"), edit("b.py", "1", "2"), SUBMIT]))
    window.open("a.py")
    window.edit("Raise both")
    window.open_terminal()
    window.keys.type("echo be")
    release.set()
    expect(window.file_diff).to_contain_text(words("a = 2"))
    window.keys.type("fore > one\n")
    until(lambda: (project.root / "one").exists() and project.read("one") == b"before\n", "the terminal's command")
    window.screenshot("beside")

    release = held(model, Reply(text="one:1: error: Too early."))
    window.command("Patchbay: Review Uncommitted Changes")
    window.terminal.click(force=True)
    release.set()
    expect(window.page.locator(".notifications-toasts")).to_contain_text("1 finding")
    window.keys.type("echo after > two\n")
    until(lambda: (project.root / "two").exists(), "the second command")

    release = held(model, Reply([edit("a.py", "2", "3"), SUBMIT]))
    window.command("Patchbay: Refine")
    window.answer("Refine", "Higher")
    project.git("add", "one")
    window.command("Source Control: Focus on Changes View")
    window.page.locator(".scm-editor .view-lines").click()
    window.keys.type("My own")
    release.set()  # One review closes, and another opens.
    expect(window.file_diff).to_contain_text(words("a = 3"))
    window.keys.type(" words")
    expect(window.page.locator(".scm-editor .view-lines")).to_have_text(words("My own words"))
    expect(window.page.locator(".scm-view").first).to_contain_text("Staged Changes")

    def commits():
        window.keys.press("Control+Enter")  # A single press does not always reach the Git extension.
        window.page.wait_for_timeout(1000)
        return project.git("log", "-1", "--format=%s") == "My own words"

    until(commits, "the user's commit")
    assert project.read("a.py") == b"a = 1\n" and "patchbay" not in project.git("for-each-ref")


def test_a_question_does_not_take_words_that_were_begun_before_it(window, model, user_file):
    user_file({"sandbox": "none"})
    release, replies = threading.Event(), [Reply([Call("run_shell", {"command": "echo $((6 * 7))"})]), Reply()]
    model.replies = lambda _: release.wait(120) and replies.pop(0)
    window.new_conversation()
    window.say("Count", "edit")
    until(lambda: model.requests, "the model's request")
    window.keys.type("Mind the")
    release.set()
    expect(window.button("Allow once")).to_be_visible()
    window.keys.type(" tests\n")
    expect(window.chat.get_by_role("alert")).to_contain_text("asked something meanwhile")
    expect(window.composer).to_have_value("Mind the tests")
    window.button("Allow once").click()
    expect(window.turn).to_contain_text("no change")
    assert "42" in model.requests[1].body
    window.composer.fill("")


def test_undo_and_redo_in_a_review_act_on_its_run(window, model):
    def has(name, text):
        until(lambda: text in window.project.read(name), f"{text} in {name}")

    window.project.commit({"first.py": LINES, "second.py": "b = 1\n"})
    model.replies = [Reply([edit("first.py", "= 2\n", "= 'two'\n"), edit("first.py", "= 18", "= 'late'"), SUBMIT])]
    window.open("first.py")
    window.edit("The first")
    window.review("'late'")
    window.lens("Accept Hunk").first.click()
    has("first.py", b"'two'")
    model.replies = [Reply([edit("second.py", "1", "2"), SUBMIT])]
    window.open("second.py")
    window.edit("The second")
    window.accept()
    has("second.py", b"b = 2")
    window.run("The first").click()
    window.reviewing("'late'")
    window.command("Patchbay: Undo")
    has("first.py", b"line_2 = 2")
    window.command("Patchbay: Redo")
    has("first.py", b"'two'")
    assert window.project.read("second.py") == b"b = 2\n"
    window.title_button("Reject").click()
