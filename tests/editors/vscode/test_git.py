"""Finishing a session, the daily jobs beside Source Control, auto-save, and two workspace folders."""

import json

from code_server import until
from playwright.sync_api import expect

from support.model import SUBMIT, Reply, edit
from support.project import Project


def land(window, model, name, old, new):
    model.replies = [Reply([edit(name, old, new), SUBMIT], text="")]
    window.open(name)
    window.edit(f"Change {name}")
    window.accept()
    expect(window.diff).to_be_hidden()
    until(lambda: new.encode() in window.project.read(name), f"{name} to be saved")


def test_finishing_is_previewed_and_the_daily_jobs_fill_their_places(own_window, project, model):
    project.commit({"a.py": "a = 1\n", "b.py": "b = 1\n", "c.py": "c = 1\n"})
    window = own_window(project, {"git.enabled": True})
    project.write({"c.py": "c = 1 + mine\n"})
    for name in ("a.py", "b.py", "c.py"):
        land(window, model, name, "1", "2")
    expect(window.status).to_contain_text("3 unfinished")
    window.command("Patchbay: Finish Session")
    page = window.webview
    expect(page.locator(".problem")).to_contain_text("“Change c.py”: The change rests on your uncommitted lines")
    expect(page.locator(".added").first).to_have_text("+a = 2")
    page.get_by_label("Message of commit 1").fill("fix(a): two")
    window.screenshot("vscode-finish")
    page.get_by_label("Change b.py").uncheck()
    expect(page.get_by_role("button", name="Make 1 commit")).to_be_enabled()
    page.get_by_label("Include My Lines").check()
    assert project.git("rev-list", "--count", "HEAD") == "1"
    page.get_by_role("button", name="Make 3 commits").click()
    window.toast("on your branch")
    window.hide_notifications()
    assert project.git("log", "--format=%s", "-3").split("\n") == ["Change the value", "Update c.py", "fix(a): two"]
    assert project.git("status", "--porcelain", "--", ":!.vscode").split() == ["M", "b.py"]
    expect(window.status).not_to_contain_text("unfinished")
    window.command("Patchbay: Undo")
    expect(window.status).to_contain_text("1 unfinished")

    model.replies = [
        Reply(text="b.py:1: error: Two is too many."),
        Reply([edit("b.py", "2\n", "2\nb -= 0.5\n"), SUBMIT]),
    ]
    window.command("Patchbay: Review Uncommitted Changes")
    window.press_button("The review has 1 finding", "Show Problems")
    finding = window.page.locator(".markers-panel .monaco-list-row").filter(has_text="Two is too many.")
    finding.click()
    window.screenshot("findings")
    window.open("b.py")
    window.command("Patchbay: Fix Problems Here")
    window.accept()
    expect(finding).to_be_hidden()
    assert "Two is too many." in model.requests[-1].body

    until(lambda: project.read("b.py") == b"b = 2\nb -= 0.5\n", "the fix")
    project.git("add", "b.py")
    model.replies = [Reply(text="Halve the step")]
    window.command("Patchbay: Write Commit Message")
    expect(window.page.locator(".scm-editor .view-lines")).to_contain_text("Halve")


def test_with_auto_save_in_the_second_of_two_folders(own_window, project, model, tmp_path):
    other = Project(tmp_path.resolve() / "other")
    other.commit({"same.py": "same = 1\n"})
    project.commit({"same.py": "same = 1\n", ".vscode/settings.json": json.dumps({"patchbay.model": "seconds-own"})})
    (workspace := tmp_path / "two.code-workspace").write_text(
        json.dumps({"folders": [{"path": "other"}, {"path": "work"}]})
    )
    settings = {"files.autoSave": "afterDelay", "files.autoSaveDelay": 50, "patchbay.git.mode": "current"}
    window = own_window(project, settings, workspace=workspace)
    model.replies = [Reply([edit("same.py", "1", "2"), SUBMIT])]
    window.open("same.py")
    window.edit("Raise it")
    window.review()
    window.line("same = 2").click()
    window.keys.press("End")
    window.keys.type("50", delay=200)
    expect(window.page.locator(".tab.dirty")).to_have_count(0)
    assert project.read("same.py") == b"same = 1\n" and model.requests[0].json["model"] == "seconds-own"
    model.replies = [Reply(text="It is larger.")]
    window.command("Patchbay: Follow Up with a Question")
    window.answer("Ask, after", "Why?")
    expect(window.turn).to_contain_text("It is larger.")
    window.title_button("Accept").click()
    until(lambda: project.blob("main", "same.py") == b"same = 250\n", "the commit")
    assert other.git("status", "--porcelain") == "" and other.git("rev-list", "--all", "--count") == "1"
