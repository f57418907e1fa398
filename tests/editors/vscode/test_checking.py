"""Reviewing while the check runs, and the check at finishing."""

import re

from code_server import until
from playwright.sync_api import expect

from support.model import SUBMIT, Call, Reply, edit
from support.project import LINES


def gated(user_file, gate, test):
    """A check that waits for a file."""
    command = f"echo at work; while [ ! -e {gate} ]; do sleep .1; done; {test}"
    user_file({"sandbox": "none", "verify": {"command": command}})


def test_hunks_are_decided_and_undone_while_the_check_runs(window, model, user_file, tmp_path):
    gated(user_file, tmp_path / "go", "true")
    window.project.commit({"during.py": LINES})
    edits = [edit("during.py", f"= {number}\n", f"= -{number}\n") for number in (2, 8, 14)]
    model.replies = [Reply([*edits, SUBMIT])]
    window.open("during.py")
    window.edit("While it runs")
    window.review("= -8")
    expect(window.lens("Check running")).to_be_visible()
    expect(window.turn.locator("pre.check").last).to_contain_text("at work")
    window.screenshot("checking")
    for left in (2, 1):
        window.lens("Accept Hunk").first.click()
        expect(window.lens("Accept Hunk")).to_have_count(left)
    until(lambda: b"= -8" in window.project.read("during.py"), "the save")
    window.lens("Undo Hunk").first.click()
    until(lambda: window.project.read("during.py").decode() == LINES.replace("= 8\n", "= -8\n"), "the undo")
    (tmp_path / "go").touch()
    expect(window.lens("Check passed")).to_be_visible()
    window.project.commit({"pulled.py": "x = 1\n"})
    expect(window.lens("Changed since: pulled.py")).to_be_visible()
    window.title_button("Reject").click()


def test_a_repair_is_shown_instead_of_being_accepted_unseen(window, model, user_file, tmp_path):
    gated(user_file, tmp_path / "go", "! grep -q 'a = 2' mended.py")
    window.project.commit({"mended.py": "a = 1\n"})
    more = Call("write_file", {"file_path": "more.py", "contents": "more = 1\n"})
    model.replies = [Reply([edit("mended.py", "1", "2"), SUBMIT]), Reply([edit("mended.py", "2", "3"), more, SUBMIT])]
    window.open("mended.py")
    window.edit("Mend it")
    window.review("a = 2")
    (tmp_path / "go").touch()
    expect(window.turn).to_contain_text("Check passed after 2 attempts")
    window.title_button("Accept").click()
    window.reviewing("more = 1")
    assert window.project.read("mended.py") == b"a = 1\n"
    window.title_button("Accept").click()
    until(lambda: window.project.read("mended.py") == b"a = 3\n", "the repair")


def test_finishing_has_buttons_for_an_ignored_file_a_failing_check_and_a_fixup(own_window, project, model):
    project.commit({"a.py": "a = 1\n", ".gitignore": "lib/\n"})
    settings = {"git.enabled": True, "patchbay.verify.command": "grep -q 'a = 1' a.py || test -e mine"}
    window = own_window(project, settings)
    project.write({"mine": "not committed\n"})
    ignored = Call("write_file", {"file_path": "lib/new.py", "contents": "new = 1\n"})
    model.replies = [Reply([edit("a.py", "1", "2"), ignored, SUBMIT])]
    window.open("a.py")
    window.edit("Add a library")
    window.review("new = 1")
    expect(window.lens_label("ignored by git")).to_be_visible()
    expect(window.lens("Check passed")).to_be_visible()
    window.title_button("Accept").click()
    until(lambda: project.read("a.py") == b"a = 2\n" and project.read("lib/new.py"), "the landing")
    window.command("Patchbay: Finish Session")
    page = window.webview
    page.get_by_role("button", name="Commit It Too").click()
    expect(page.get_by_role("button", name="Make 1 commit")).to_be_enabled()
    page.get_by_label("Commit as").select_option(project.git("rev-parse", "HEAD"))
    expect(page.get_by_label("Message of commit 1")).to_have_value(re.compile("^fixup! "))
    page.get_by_role("button", name="Make 1 commit").click()
    expect(page.locator(".problem")).to_contain_text("would fail with these commits")
    window.screenshot("check-fails")
    page.get_by_role("button", name="Commit Anyway").click()
    until(lambda: project.git("log", "-1", "--format=%s").startswith("fixup! "), "the commit")
    assert project.blob("main", "lib/new.py") == b"new = 1\n"
