"""The inbox, what is typed in each conversation, paying once, and a review that shows its own state."""

import re

from code_server import until
from playwright.sync_api import expect

from support.model import SUBMIT, Call, Reply, edit
from support.project import LINES

PLAN = "<proposed_plan>\n1. Raise five.\n2. Drop six.\n</proposed_plan>"


def reload(window):
    window.command("Developer: Reload Window")
    expect(window.status).to_be_hidden()
    expect(window.status).to_contain_text("claude", timeout=120_000)


def test_the_inbox_leads_to_each_thing_and_what_was_typed_stays(own_window, project, model):
    project.commit({"a.py": LINES})
    window = own_window(project, {})
    model.replies = [Reply([edit("a.py", "line_5 = 5", "line_5 = 55"), SUBMIT]), Reply(text=PLAN)]
    window.patchbay("edit", "-m", "Raise five", "--backend", "claude", env=model.env)
    expect(window.run("Raise five")).to_contain_text("ready for review")
    window.new_conversation()
    window.say("Plan the rest", "ask")
    plan = window.turn.get_by_label("The plan", exact=True)
    plan.fill("1. Keep six.")
    window.composer.fill("Half a thought")
    expect(window.page.locator(".activitybar .badge[aria-label^=Patchbay] .badge-content")).to_have_text("2")
    expect(window.run("Plan the rest")).to_contain_text("needs an answer")

    window.run("Raise five").click()
    window.reviewing("line_5 = 55")
    expect(window.composer).to_have_value("")
    window.composer.fill("For the other one")
    window.screenshot("inbox")
    window.leave_webview()
    window.keys.press("Alt+U")
    expect(window.composer).to_have_value("Half a thought")
    expect(plan).to_have_value("1. Keep six.")
    reload(window)
    expect(plan).to_have_value("1. Keep six.")
    expect(window.composer).to_have_value("Half a thought")

    window.button("Not now").click()
    window.run("Raise five").click()
    window.accept_in_front()
    expect(window.run("Raise five")).to_contain_text("ready to commit")
    project.git("commit", "-qam", "By hand")
    expect(window.status).not_to_contain_text("unfinished")


def test_a_comment_follows_its_line_outlasts_a_reload_and_goes_with_the_next_message(own_window, project, model):
    project.commit({"a.py": "a = 1\n"})
    window = own_window(project, {})
    model.replies = [Reply([edit("a.py", "a = 1\n", "a = 2\nb = 3\n"), SUBMIT])]
    window.open("a.py")
    window.edit("Raise it")
    window.toast("is ready")
    window.hide_notifications()
    window.file_diff.locator(".modified .view-line").filter(has_text="b").click()
    window.command("Patchbay: Comment on This Line")
    expect(window.page.locator(".comment-form .monaco-editor.focused")).to_be_visible()
    window.keys.type("Call it c")
    window.keys.press("Control+Enter")
    expect(window.lens("Send 1 Comment")).to_be_visible()
    window.file_diff.locator(".modified .view-line").filter(has_text="a").first.click()
    window.keys.press("Control+Shift+Enter")
    window.keys.type("z = 0")
    window.keys.press("Control+s")
    until(lambda: "z = 0" in window.patchbay("show").stdout, "the amendment")
    reload(window)
    expect(window.lens("Send 1 Comment")).to_be_visible()
    window.command("Patchbay: Talk")
    window.say("Address my comments")
    until(lambda: model.requests[1:], "the next turn")
    assert "line 3 of a.py, as you proposed it: Call it c" in model.requests[1].body


def test_no_click_pays_twice_and_an_answer_before_a_tool_is_shown_with_its_links(window, model):
    window.project.write({"linked.py": LINES})
    answer = f"{'It is long. ' * 40}See [the line](linked.py#L15), and [not this](../../etc/passwd.txt)."
    model.replies = [Reply([Call("read_file", {"file_path": "linked.py"})], answer), Reply(), Reply(ending="hang")]
    window.new_conversation()
    window.say("Where is it?", "ask")
    expect(window.button("Do That")).to_be_visible()
    expect(window.chat.locator(".cost")).to_contain_text("API key")
    window.turn.get_by_role("link", name="not this").click()
    window.toast("is no file of this project")
    window.hide_notifications()
    window.turn.get_by_role("link", name="the line").click()
    expect(window.page.locator("[id='status.editor.selection']")).to_contain_text("Ln 15")
    window.button("Do That").evaluate("button => (button.click(), button.click())")
    until(lambda: model.requests[2:], "the edit")
    window.chat.get_by_role("button", name="Stop", exact=True).click()
    expect(window.button("Continue")).to_be_visible()
    expect(window.chat.locator("article")).to_have_count(2)


def test_a_stopped_turn_can_be_rejected(window, model):
    window.project.write({"wrong.py": "w = 1\n"})
    model.replies = [Reply([edit("wrong.py", "1", "2")]), Reply(text="Going on and on.", ending="hang")]
    window.new_conversation()
    window.say("Go wrong", "edit")
    expect(window.turn).to_contain_text("Going")
    window.chat.get_by_role("button", name="Stop", exact=True).click()
    window.button("Reject").click()
    expect(window.button("Accept Anyway")).to_have_count(0)


def test_a_large_review_says_what_is_left_resumes_there_and_opens_no_tabs(window, model, user_file):
    names = [f"many/f{number:02}.py" for number in range(30)]
    window.project.write({name: f"n{index} = 1\n" for index, name in enumerate(names)})
    check = "grep -q 'n0 = 1' many/f00.py || { echo many/f29.py:1: wrong; false; }"
    user_file({"verify": {"command": check, "attempts": 1}})
    model.replies = [Reply([*(edit(name, "= 1", "= 2") for name in names), SUBMIT])]
    window.new_conversation()
    window.say("Raise all thirty", "edit")
    window.turn.get_by_role("link", name="many/f29.py:1").last.click()
    expect(window.line("n29 = 2")).to_be_visible()
    window.command("View: Close All Editors")
    window.button("Review").click()
    window.reviewing("n0 = 2")
    progress = window.page.locator(".statusbar-item[id$='patchbay.review']")
    expect(progress).to_contain_text(re.compile("30 hunks left in 30 files.*Check failed"))
    window.lens("Reject Hunk").first.click()
    expect(progress).to_contain_text("29 hunks left")
    expect(window.turn.locator(".row").first).to_contain_text("rejected")
    window.screenshot("large-review")
    window.command("View: Close All Editors")
    window.button("Review").click()
    expect(window.diff.locator(".multiDiffEntry:not([style*='-100000px']) .header").first).to_contain_text("f01.py")
    window.accept_in_front()
    until(lambda: window.project.read(names[-1]) == b"n29 = 2\n", "the landing")
    expect(window.page.locator(".tab").nth(1)).to_have_count(0)


def test_a_conflict_shows_at_once_and_the_proposals_side_can_be_taken(window, model):
    window.project.write({"both.py": "both = 1\n"})
    model.replies = [Reply([edit("both.py", "1", "2"), SUBMIT])]
    window.open("both.py")
    window.edit("Raise both")
    expect(window.lens("Accept Hunk")).to_be_visible()
    window.code.click()
    window.keys.press("Control+Home")
    window.keys.type("mine_")
    window.lens("Conflict: Show Both").click()
    expect(window.tab).to_contain_text("yours and the proposal's")
    expect(window.line("mine_both = 1")).to_be_visible()
    window.lens("Take This").first.click()
    expect(window.file_diff).to_have_count(0)
    window.command("File: Save All Files")
    until(lambda: window.project.read("both.py") == b"both = 2\n", "the proposal's line")


def test_a_file_from_outside_or_an_excluded_one_is_no_subject(window, model, tmp_path):
    (tmp_path / "outside.py").write_text("o = 1\n")
    window.project.write({".env": "KEY=secret\n"})
    model.replies = [Reply(text="About the shop."), Reply(text="Again the shop.")]
    window.open(".env")
    window.new_conversation()
    window.say("What is this?", "ask")
    expect(window.turn).to_contain_text("About the shop.")
    (window.project.root / ".env").unlink()
    window.open(tmp_path / "outside.py")
    window.new_conversation()
    window.say("And this?", "ask")
    expect(window.turn).to_contain_text("Again the shop.")
    assert not any(
        "secret" in request.body.replace("secrets", "") or "outside.py" in request.body for request in model.requests
    )
