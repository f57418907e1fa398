"""A conversation: follow-ups, the agent's questions, and work on its proposal."""

from code_server import until
from playwright.sync_api import expect
from workbench import words

from support.model import SUBMIT, Call, Reply, edit

LINK = "[more](command:workbench.action.files.newUntitledFile)"


def test_a_question_with_no_file_a_follow_up_an_edit_and_a_rewind(window, model):
    window.project.commit({"limit.py": "limit = 4\n"})
    reasons = "I doubled the limit, because eight is the next power of two and the buffer is sized by those."
    doubled = Reply([edit("limit.py", "4", "8"), SUBMIT], text=reasons)
    model.replies = [Reply(text="Eight or nine."), Reply(text="Eight is rounder."), doubled]
    window.command("Patchbay: Ask")
    window.answer("Ask: the project", "Which limit?")
    expect(window.webview.locator("body")).to_contain_text("Eight or nine.")
    window.command("Patchbay: Follow Up with a Question")
    window.answer("Ask, after “Which limit?”", "Which is better?")
    expect(window.webview.locator("body")).to_contain_text("Eight is rounder.")
    window.command("Patchbay: Follow Up with an Edit")
    window.answer("Edit, after “Which is better?”", "Do that")
    window.reviewing("limit = 8")
    expect(window.webview.locator("body")).to_contain_text(reasons)
    expect(window.webview.locator("body")).to_contain_text("conversation $")
    assert all(said in model.requests[2].body for said in ("Which limit?", "Eight is rounder.", "Do that"))
    window.screenshot("follow-up")
    window.title_button("Accept").click()
    until(lambda: window.project.read("limit.py") == b"limit = 8\n", "the landing")

    window.command("Patchbay: Conversations")
    window.pick("Which conversation?", "Which limit?")
    expect(window.webview.locator("h2")).to_have_count(3)
    window.screenshot("conversation")
    window.pick("Which limit?", "Rewind")
    window.pick("Rewind to which turn?", "Which is better?")
    until(lambda: window.project.read("limit.py") == b"limit = 4\n", "the rewind")


def test_a_permission_by_button_and_one_that_outlives_its_message(window, model, user_file):
    window.project.commit({"permit.py": "a = 1\n"})
    user_file({"sandbox": "none"})
    commands = ["echo $((6 * 7))", f"echo '{LINK}' {'x' * 200} the-end"]
    model.replies = [*(Reply([Call("run_shell", {"command": command})]) for command in commands), Reply()]
    window.open("permit.py")
    window.edit("Try things")
    window.toast("Run this command outside a sandbox?")
    window.screenshot("permission")
    window.press_button("Run this command outside a sandbox?", "Allow once")
    expect(window.toast("needs a permission").get_by_role("button", name="Allow once")).to_have_count(0)
    assert "42" in model.requests[1].body
    window.command("Notifications: Clear All Notifications")
    window.hide_notifications()
    expect(window.run("Try things")).to_contain_text("waits for you")
    window.status.click()
    expect(window.webview.locator("pre")).to_contain_text(commands[1])
    expect(window.webview.locator("a")).to_have_count(0)
    window.screenshot("question")
    window.pick("claude asks", "Say something else")
    window.answer("claude asks", "Print less")
    expect(window.run("Try things")).to_contain_text("no change")
    assert "the user said no, and: Print less" in model.requests[2].body
    expect(window.status).to_contain_text("API key")


def test_comment_amend_and_check_again(window, model, user_file):
    window.project.commit({"amend.py": "a = 1\n"})
    user_file({"verify": {"command": "grep -q '^a = [23]$' amend.py"}})
    model.replies = [Reply([edit("amend.py", old, new), SUBMIT]) for old, new in ("12", "23")]
    window.open("amend.py")
    window.edit("Raise it")
    window.reviewing("a = 2")
    window.diff.locator(".view-line:visible").filter(has_text=words("a = 2")).click()
    window.command("Patchbay: Comment on This Line")
    window.answer("Comment: amend.py:1", "One more")
    window.reviewing("a = 3")
    assert "about line 1 of amend.py" in model.requests[1].body

    window.title_button("Amend").click()
    expect(window.page.locator(".monaco-editor.focused[data-uri$='/proposed/amend.py']")).to_be_visible()
    window.keys.press("End")
    window.keys.type("0")
    window.keys.press("Control+S")
    window.press_button("The proposal is amended", "Review")
    window.reviewing("a = 30")
    expect(window.lens("The verdict is stale")).to_be_visible()
    window.screenshot("stale")
    window.lens("The verdict is stale").click()
    expect(window.tab).to_contain_text("Check failed")
    window.title_button("Accept").click()
    until(lambda: window.project.read("amend.py") == b"a = 30\n", "the amended proposal")


def test_a_plan_is_edited_and_carried_out_and_then_handed_over(window, model):
    window.project.commit({"plan.py": "a = 1\n"})
    plan = Reply(text="<proposed_plan>\nRaise it.\n</proposed_plan>")
    model.replies = [plan, *(Reply([edit("plan.py", old, new), SUBMIT]) for old, new in ("12", "23"))]
    window.open("plan.py")
    window.command("Patchbay: Ask")
    window.answer("Ask: plan.py", "Make a plan")
    window.press_button("has a plan", "Read and Answer…")
    window.asked("carry out this plan?")
    window.screenshot("plan")
    window.keys.press("Escape")
    window.page.locator(".monaco-editor[data-uri*='/editable/plan/'] .view-lines").click()
    window.keys.insert_text("Only by one.")
    window.status.click()
    window.pick("carry out this plan?", "Carry it out")
    window.press_button("is ready", "Review")
    window.reviewing("a = 2")
    assert "Only by one." in model.requests[1].body
    window.command("Patchbay: Hand Over")
    window.pick("over to", "gemini")
    window.reviewing("a = 3")
    assert "GenerateContent" in model.requests[2].path
