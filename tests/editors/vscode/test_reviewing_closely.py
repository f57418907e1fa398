"""Amending, commenting, changing one's mind, and the review in the file itself."""

from base64 import b64decode

from code_server import until
from playwright.sync_api import expect
from workbench import SHOWN, words

from support.model import SUBMIT, Call, Reply, edit
from support.project import LINES

GIF = b64decode("R0lGODlhAQABAIAAAP8AAAAAACH5BAAAAAAALAAAAAABAAEAAAICRAEAOw==")
LONG = "".join(f"value_{number} = {number}\n" for number in range(1, 200))


def propose(window, model, files, *calls, is_announced=True):
    window.project.commit(files)
    model.replies = [Reply([*calls, SUBMIT], text="")]
    window.open(next(iter(files)))
    window.edit(f"Change {next(iter(files))}")
    if is_announced:
        window.review()


def two_hunks(window, model, name):
    propose(window, model, {name: LINES}, edit(name, "= 2\n", "= 'two'\n"), edit(name, "= 18", "= 'late'"))
    window.reviewing("'late'")
    expect(window.lens("Accept Hunk")).to_have_count(2)


def test_typing_on_the_proposed_side_amends_it_and_the_verdict_goes_stale(window, model, user_file):
    user_file({"verify": {"command": "grep -q 'a = 1' amend.py"}})
    with window.settings({"files.encoding": "windows1252"}):
        propose(window, model, {"amend.py": "\ufeffa = 1\r\nb = 'é😀'\r\n"}, edit("amend.py", "1", "12"))
        window.line("a = 12").click()
    window.keys.press("End")
    window.keys.type("3")
    expect(window.lens("The verdict is stale")).to_be_visible()
    window.screenshot("stale")
    window.lens("The verdict is stale").click()
    expect(window.lens("Check passed")).to_be_visible()
    window.line("a = 123").click()
    window.keys.press("End")
    window.keys.type("4")
    window.keys.press("Control+Enter")  # At once, before the typing has been sent.
    expect(window.page.locator(".tab")).to_have_count(1)
    until(lambda: window.project.read("amend.py") == "\ufeffa = 1234\r\nb = 'é😀'\r\n".encode(), "the amendment")


def test_a_formatter_leaves_the_proposed_side_alone_and_its_tab_says_what_it_is(own_window, project, model):
    window = own_window(project, {"editor.formatOnSave": True, "files.autoSave": "onFocusChange"}, formats=True)
    two_hunks(window, model, "a.py")
    window.lens("Accept Hunk").first.click()
    expect(window.lens_label("Accepted")).to_be_visible()
    window.line("'late'").click()
    window.keys.press("End")
    window.keys.type("+'r'")
    expect(window.page.locator(".tab.dirty").filter(has_text="a.py (proposed)")).to_be_visible()
    window.keys.press("Control+S")
    expect(window.page.locator(".tab.dirty")).to_have_count(0)
    expect(window.line("line_2 = 'two'")).to_be_visible()
    window.line("'late'+'r'").click()
    window.title_button("Accept").click()
    until(lambda: b'"late" + "r"' in project.read("a.py"), "the amended hunk, formatted in the file")


def test_a_changed_picture_is_shown_beside_the_old_one(window):
    window.project.commit({"logo.gif": GIF})
    window.patchbay("edit", "-m", "Redraw it", "--backend", "shell:printf x >> logo.gif")
    window.run("Redraw it").click()
    window.lens("Show the Picture").click()
    frames = window.page.locator("iframe.webview:not([src*=webviewView])")
    expect(frames).to_have_count(2)
    for frame in frames.all():
        expect(frame.content_frame.frame_locator("#active-frame").locator("img")).to_have_js_property("naturalWidth", 1)
    window.screenshot("pictures")
    window.title_button("Accept").click()
    until(lambda: window.project.read("logo.gif") == GIF + b"x", "the picture")
    expect(window.page.locator(".tab")).to_have_count(0)


def test_closing_without_saving_takes_the_typing_back_and_a_decision_elsewhere_asks_nothing(window, model, user_file):
    def type_in_it():
        window.line("a = 12").click()
        window.keys.press("End")
        window.keys.type("3")
        expect(window.turn).to_contain_text("The verdict is stale")

    user_file({"verify": {"command": "true"}})
    propose(window, model, {"taken_back.py": "a = 1\n"}, edit("taken_back.py", "1", "12"))
    window.command("Patchbay: Show Conversation")
    type_in_it()
    window.command("View: Close All Editors")
    window.page.locator(".monaco-dialog-box").get_by_role("button", name="Don't Save").click()
    expect(window.turn).to_contain_text("Check passed")
    window.button("Review").click()
    type_in_it()
    window.open("taken_back.py")
    window.button("Accept").click()
    until(lambda: window.project.read("taken_back.py") == b"a = 123\n", "the second amendment alone")
    expect(window.page.locator(".tab")).to_have_count(1)


def test_typing_in_a_decided_hunk_is_refused_and_nothing_else_lands_in_its_name(window, model):
    two_hunks(window, model, "decided.py")
    window.lens("Accept Hunk").first.click()
    expect(window.lens("Undo Hunk")).to_be_visible()
    window.line("'two'").click()
    window.keys.press("End")
    window.keys.type("x")
    window.title_button("Accept").click()
    window.toast("could not take what you typed")
    window.hide_notifications()
    window.line("'two'x").click()
    window.keys.press("Control+Z")
    window.title_button("Accept").click()
    until(lambda: b"'two'\n" in (text := window.project.read("decided.py")) and b"'late'" in text, "both hunks")


def test_line_comments_go_back_together_and_the_next_review_shows_only_what_is_new(window, model):
    window.project.commit({"calm.py": "calm = 1\n"})
    first = [edit("talk.py", "= 2\n", "= 'two'\n"), edit("talk.py", "= 18", "= 'late'"), edit("calm.py", "1", "2")]
    propose(window, model, {"talk.py": LINES}, *first)
    window.reviewing("calm = 2")
    window.command("Patchbay: Show Conversation")
    window.turn.get_by_role("button", name="talk.py").click()
    for line, comment in (("'two'", "Capitalise it"), ("'late'", "Is this needed?")):
        window.file_diff.locator(".editor.modified .view-line").filter(has_text=line).last.click()
        window.command("Patchbay: Comment on This Line")
        expect(window.page.locator(".review-widget .monaco-editor.focused")).to_be_visible()
        window.keys.insert_text(comment)
        window.keys.press("Control+Enter")
        expect(window.page.locator(".review-comment").filter(has_text=comment)).to_be_visible()
        window.screenshot("comments")
        window.page.locator(".review-widget:visible [aria-label^=Collapse]").first.click()
    model.replies = [Reply([edit("talk.py", "'two'", "'Two'"), SUBMIT])]
    window.title_button("Send Comments").click()
    window.review("'Two'")
    assert len(model.requests) == 2
    assert all(said in model.requests[1].body for said in ("Capitalise it", "line 2 of", "needed?", "line 18 of"))
    window.lens("Show Only What Is New").first.click()
    expect(window.tab).to_contain_text("New in:")
    window.reviewing("'two'")
    expect(window.tab).to_contain_text("(1 file)")
    expect(window.line("'late'")).to_be_hidden()
    window.screenshot("only-new")
    window.title_button("Reject").click()


def test_a_key_moves_to_a_hunk_that_is_not_on_the_screen_before_it_decides(window, model):
    many = [edit("far.py", f"= {number}\n", f"= -{number}\n") for number in range(10, 200, 10)]
    propose(window, model, {"far.py": LONG, "next.py": "next = 1\n"}, *many, edit("next.py", "1", "2"))
    window.reviewing("= -10")
    window.keys.press("Alt+N")
    expect(window.tab).to_contain_text("far.py (proposed)")
    expect(window.lens_label("1 of 20")).to_be_visible()
    window.keys.press("Alt+N")
    expect(window.lens_label("Rejected")).to_be_visible()
    window.keys.press("Shift+Alt+Y")
    expect(window.tab).to_contain_text("next.py (proposed)")
    until(lambda: b"= 10\n" in (text := window.project.read("far.py")) and b"= -190" in text, "the first file")
    expect(window.lens_label("20 of 20")).to_be_visible()
    window.keys.press("Alt+Y")
    until(lambda: window.project.read("next.py") == b"next = 2\n", "the other file")

    propose(window, model, {"low.py": LONG}, edit("low.py", "= 150\n", "= -150\n"))
    window.reviewing("= -150")
    window.command("Patchbay: Show Conversation")
    window.turn.get_by_role("button", name="low.py").click()
    expect(window.tab).to_contain_text("low.py (proposed)")
    expect(window.line("= -150")).to_be_visible()
    window.keys.press("Control+Home")
    expect(window.line("value_2 = 2")).to_be_visible()
    window.keys.press("Alt+N")
    expect(window.line("= -150")).to_be_visible()
    window.lens("Accept Hunk").click()
    until(lambda: b"= -150" in window.project.read("low.py"), "the hunk that the key did not reject")


def test_a_rejected_hunk_comes_back_during_the_review_and_after_it(window, model):
    two_hunks(window, model, "back.py")
    window.lens("Reject Hunk").first.click()
    window.lens("Reopen").click()
    expect(window.lens("Accept Hunk")).to_have_count(2)
    window.lens("Accept Hunk").first.click()
    expect(window.lens("Accept Hunk")).to_have_count(1)
    window.lens("Reject Hunk").click()
    expect(window.diff).to_be_hidden()
    window.press_button("You rejected 1 hunk", "Reopen")
    window.lens("Accept Hunk").click()
    until(lambda: b"'late'" in window.project.read("back.py"), "the reopened hunk")


def test_landed_hunks_are_undone_in_mid_review_and_from_a_superseded_row(window, model):
    def has_landed():
        return b"'two'" in window.project.read("early.py")

    two_hunks(window, model, "early.py")
    window.lens("Accept Hunk").first.click()
    until(has_landed, "the first hunk")
    window.lens("Undo Hunk").click()
    until(lambda: not has_landed(), "the undo")
    window.lens("Redo").click()
    until(has_landed, "the redo")
    model.replies = [Reply([edit("early.py", "'late'", "'later'"), SUBMIT])]
    window.title_button("Refine").click()
    window.answer("Refine", "Later still")
    window.review("'later'")
    window.title_button("Reject").click()
    expect(window.run("Later still")).to_contain_text("rejected")
    (row := window.run("Change early.py")).hover()
    expect(row).to_contain_text("ready to commit")
    row.get_by_role("button", name="Undo").click()
    until(lambda: not has_landed(), "the undo of the superseded run")


def test_a_conflict_stays_open_when_the_rest_is_accepted(window, model):
    two_hunks(window, model, "beside.py")
    window.project.write({"beside.py": LINES.replace("= 2\n", "= 22\n")})
    window.open("beside.py")
    expect(window.line("= 22")).to_be_visible()
    window.command("Patchbay: Accept")
    window.press_button("Your text was kept", "Accept the Other Hunks")
    until(lambda: b"'late'" in window.project.read("beside.py"), "the clean hunk")
    expect(window.run("Change beside.py")).to_contain_text("conflict")
    window.command("Patchbay: Review")
    expect(window.lens("Conflict")).to_be_visible()
    window.screenshot("conflict")
    window.lens("Keep Mine").click()
    expect(window.run("Change beside.py")).to_contain_text("ready to commit")


def test_a_rename_has_hunks_and_a_deletion_has_buttons_in_a_narrow_window(window, model):
    moved = Call("write_file", {"file_path": "new_name.py", "contents": LINES.replace("= 1\n", "= 'one'\n")})
    deleted = [Call("delete_file", {"file_path": name}) for name in ("old_name.py", "doomed.py")]
    with window.narrow():
        propose(window, model, {"old_name.py": LINES, "doomed.py": "doomed = 1\n"}, moved, *deleted)
        expect(window.tab).to_contain_text("(2 files)")
        expect(window.lens_label("renamed from old_name.py")).to_be_visible()
        expect(window.lens_label("deletes this file")).to_be_visible()
        expect(window.lens_label("3 of 3")).to_be_visible()
        window.screenshot("rename")
        row = window.page.locator(f".codelens-decoration{SHOWN}").filter(has_text="deletes")
        row.locator("a").filter(has_text="Accept").click()
        until(lambda: not (window.project.root / "doomed.py").exists(), "the deletion")
    window.title_button("Accept").click()
    renamed = window.project.root / "new_name.py"
    until(lambda: renamed.exists() and "'one'" in renamed.read_text(), "the rename")
    expect(window.run("Change old_name.py")).to_contain_text("ready to commit")  # Its row folds then.
    editor = window.page.locator(".monaco-editor.focused[data-uri^=vscode-remote][data-uri$='/new_name.py']")

    def go_to_the_file():
        """A click is lost if the view is just being drawn again."""
        if (row := window.run("Change old_name.py")).get_attribute("aria-expanded") != "true":
            return row.locator(".monaco-tl-twistie").click()
        window.run("new_name.py").click()
        window.page.wait_for_timeout(500)
        return editor.is_visible()

    until(go_to_the_file, "the renamed file")


def test_a_small_change_is_reviewed_in_the_file_while_the_user_types(window, model):
    two_hunks(window, model, "inline.py")
    window.title_button("Review in the File").click()
    expect(window.diff).to_be_hidden()
    expect(window.page.locator(".review-comment").first).to_contain_text(words("line_2 = 'two'"))
    window.keys.press("Control+Home")
    window.keys.type("mine = 0\n")
    expect(window.lens_label("1 of 2")).to_be_visible()
    window.screenshot("in-file")
    window.keys.press("Alt+Y")
    expect(window.line("line_2 = 'two'")).to_be_visible()
    expect(window.lens("Reject Hunk")).to_have_count(1)
    window.lens("Reject Hunk").click()
    expect(window.page.locator(".review-comment")).to_have_count(0)
    window.command("File: Save All Files")
    until(
        lambda: window.project.read("inline.py").decode() == "mine = 0\n" + LINES.replace("= 2\n", "= 'two'\n"), "both"
    )

    with window.settings({"patchbay.reviewInFile": True}):
        propose(window, model, {"at_once.py": "direct = 1\n"}, edit("at_once.py", "1", "2"), is_announced=False)
        expect(window.page.locator(".review-comment")).to_contain_text(words("direct = 2"))
    expect(window.diff).to_be_hidden()
    window.lens("Accept Hunk").click()
    until(lambda: window.project.read("at_once.py") == b"direct = 2\n", "the landing")
