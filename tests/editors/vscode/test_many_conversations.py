"""The inbox, what is typed in each conversation, paying once, and a review that shows its own state."""

import re

from code_server import until
from playwright.sync_api import expect
from workbench import SHOWN, words

from support.model import SUBMIT, Call, Reply, edit
from support.project import LINES

PLAN = "<proposed_plan>\n1. Drop six.\n</proposed_plan>"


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
    expect(window.run("Plan the rest")).to_contain_text("answered")  # Until then, the rows may still move.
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
    window.file_diff.locator(".modified .view-line").filter(has_text="b").first.click()
    window.keys.press("Control+Home")
    window.keys.insert_text("z = 0\n")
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
    expect(window.turn.locator(".facts")).to_contain_text("check failed")
    window.turn.get_by_role("link", name="many/f29.py:1").last.click()
    expect(window.line("n29 = 2")).to_be_visible()
    window.command("View: Close All Editors")
    window.button("Review").click()
    window.reviewing("n0 = 2")
    progress = window.page.locator(".statusbar-item[id$='patchbay.review']")
    expect(progress).to_contain_text(re.compile("30 hunks left in 30 files.*Check failed"))
    first = window.page.locator(f".codelens-decoration{SHOWN}").filter(has_text=re.compile(r"(?<!\d)1\sof\s30"))
    first.locator("a").filter(has_text="Reject").click()
    expect(progress).to_contain_text("29 hunks left")
    expect(window.turn.locator(".row").first).to_contain_text("rejected")
    window.screenshot("large-review")
    window.command("View: Close All Editors")
    window.button("Review").click()
    window.reviewing("n1 = 2")
    expect(window.diff.locator(f".header{SHOWN}").filter(has_text="f00.py")).to_have_count(0)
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
    window.chat.get_by_label("Edit or ask").select_option("edit")


def test_after_a_limit_the_backend_that_is_picked_goes_on_and_stays(window, model):
    refusal = Reply(status=400, error="Your credit balance is too low")
    model.replies = lambda request: refusal if "messages" in request.path else Reply(text="Gemini is here.")
    window.new_conversation()
    window.say("Carry on somehow", "edit")
    expect(window.button("Hand Over…")).to_be_visible()
    window.chat.locator("button.backend").click()
    window.pick("Which backend, for this conversation?", "gemini")
    window.button("Continue").click()
    expect(window.turn).to_contain_text("no change · gemini")
    window.say("And again")
    expect(window.turn).to_contain_text(re.compile("And again.*no change · gemini", re.DOTALL))


def test_a_comment_that_was_not_added_is_sent_and_rejecting_what_is_new_goes_back_one_round(window, model):
    window.project.write({"rounds.py": "r = 1\n"})
    model.replies = [Reply([edit("rounds.py", old, new), SUBMIT]) for old, new in ("12", "23")]
    window.open("rounds.py")
    window.edit("Raise the round")
    window.review("r = 2")
    window.diff.locator(".modified .view-line:visible").filter(has_text="2").last.click()
    window.command("Patchbay: Comment on This Line")
    expect(window.page.locator(".comment-form .monaco-editor.focused")).to_be_visible()
    window.keys.type("Higher still")
    window.command("Patchbay: Send Comments")
    window.review("r = 3")
    assert "Higher still" in model.requests[1].body
    window.lens("Show Only What Is New").click()
    expect(window.tab).to_contain_text("New in")
    expect(window.lens("Show the Whole Change")).to_be_visible()
    window.lens("Reject Hunk").click()
    expect(window.diff).not_to_contain_text(words("r = 3"))
    window.command("Patchbay: Accept")
    until(lambda: window.project.read("rounds.py") == b"r = 2\n", "the earlier round")


def test_a_model_is_set_beside_its_backend_findings_outlast_a_reload_and_the_palette_is_short(
    own_window, project, model
):
    project.commit({"a.py": "a = 1\n", ".vscode/settings.json": '{"patchbay.backend": "claude"}'})
    window = own_window(project, {})
    window.keys.press("F1")
    window.box.fill(">Patchbay: A")
    expect(window.row("Patchbay: Ask")).to_be_visible()
    expect(window.row("Patchbay: Accept")).to_have_count(0)
    window.keys.press("Escape")
    window.command("Patchbay: Select Model")
    window.answer("Which model?", "claude-haiku-4-5")
    until(lambda: b"haiku" in project.read(".vscode/settings.json"), "the workspace's model")
    assert "haiku" not in window.server.settings_file.read_text()

    project.write({"a.py": "a = 1 / 0\n"})
    model.replies = [Reply(text="a.py:1: error: It divides by zero.")]
    window.command("Patchbay: Review Uncommitted Changes")
    window.toast("1 finding")
    reload(window)
    expect(window.page.locator("[id='status.problems'] a")).to_have_attribute("aria-label", re.compile("Errors: 1"))
