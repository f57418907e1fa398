"""The other ways in: code actions, lenses, questions, settings, cancelling, races and teams."""

import json
import re
import subprocess

from code_server import until
from playwright.sync_api import expect
from workbench import words

from support.model import SUBMIT, Call, Reply, edit


def test_a_code_action_and_a_light_bulb_only_on_a_selection(window, model):
    window.project.commit({"action.py": "def f():\n    return 1\n"})
    model.replies = [Reply([edit("action.py", "    return", '    """One."""\n    return'), SUBMIT])]
    bulb = window.page.locator(".lightBulbWidget, [class*=codicon-gutter-lightbulb]").first
    window.open("action.py")
    window.keys.press("Control+A")
    expect(bulb).to_be_visible()
    window.keys.press("Control+Home")
    expect(bulb).to_be_hidden()
    window.keys.press("Control+A")
    expect(bulb).to_be_visible()
    window.keys.press("Control+.")
    window.page.locator(".action-widget .monaco-list-row.action").filter(has_text="ocument").click(force=True)
    window.accept()
    until(lambda: b'"""One."""' in window.project.read("action.py"), "the landing")


def test_the_lens_on_an_ai_comment_starts_one_run_and_a_heading_has_none(window, model):
    notes = "# AI: a survey\n\n<!-- AI: shorten it -->\n"
    window.project.commit({"lens.py": "# AI: double the limit\n# and no more\nlimit = 4\n", "survey.md": notes})
    model.replies = [Reply([edit("lens.py", "4", "8"), SUBMIT])]
    window.open("survey.md")
    expect(window.lens("Patchbay: Do this")).to_have_count(1)
    window.command("View: Close All Editors")
    window.open("lens.py")
    window.lens("Patchbay: Do this").dblclick()
    window.accept()
    until(lambda: window.project.read("lens.py") == b"limit = 8\n", "the landing, without the comment")
    assert len(model.requests) == 1 and "double the limit\\nand no more" in model.requests[0].body


def test_fix_passes_on_another_servers_diagnostic(window, model):
    window.project.commit({"broken.json": '{"a": 1 "b": 2}\n'})
    model.replies = [Reply([edit("broken.json", "1", "1,"), SUBMIT])]
    window.open("broken.json")
    expect(window.page.locator(".squiggly-error").first).to_be_attached()
    window.command("Patchbay: Fix Problems Here")
    window.accept()
    until(lambda: window.project.read("broken.json") == b'{"a": 1, "b": 2}\n', "the landing")
    assert "Expected comma" in model.requests[0].body


def test_a_providers_error_is_no_link(window, model):
    window.project.commit({"error.py": "a = 1\n"})
    model.replies = [Reply(status=400, error="See [help](command:workbench.action.files.newUntitledFile)")]
    window.open("error.py")
    window.edit("Fail")
    expect(window.toast("[help]").locator(".notification-list-item-message a")).to_have_count(0)
    window.hide_notifications()
    window.command("Patchbay: Show Log")
    expect(window.tab).to_contain_text("log")
    expect(window.code).to_contain_text("400")


def test_backend_and_auth_mode_change_in_the_settings_page(window, model):
    page = window.page
    window.project.commit({"setting.py": "a = 1\n"})

    def setting(key):
        window.command("Preferences: Open User Settings")
        page.locator(".settings-header .suggest-input-container").click()
        window.keys.press("Control+A")
        window.keys.insert_text(f"@id:patchbay.{key}")
        expect(page.locator(".settings-count-widget")).to_have_text("1 Setting Found")
        return page.locator(f".setting-item-contents[data-key='patchbay.{key}']")

    def request_of_a_run():
        window.command("View: Close All Editors")
        window.open("setting.py")
        model.requests.clear()
        window.edit("Leave it")
        expect(window.run("Leave it")).to_contain_text("no change")
        return until(lambda: model.requests, "the model's request")[0]

    setting("auth_mode").locator("select").select_option(label="bedrock")
    expect(window.status).to_contain_text("claude · AWS")
    window.screenshot("settings")
    request = request_of_a_run()
    assert "/invoke" in request.path and request.headers["authorization"] == "Bearer dummy-aws-token"

    window.command("Patchbay: Select Auth Mode")
    window.pick("Who pays?", "api_key")
    expect(window.status).to_contain_text("claude · API key")
    setting("backend").locator("input").fill("gemini")
    expect(window.status).to_contain_text("gemini")
    assert "GenerateContent" in request_of_a_run().path

    window.command("Patchbay: Select Backend")
    window.pick("Which backend?", "claude")
    expect(window.status).to_contain_text("claude · API key")


def test_a_default_of_the_settings_page_does_not_hide_the_users_file(window, model, user_file):
    window.project.commit({"direct.py": "a = 1\n"})
    user_file({"review": "apply"})
    model.replies = [Reply([edit("direct.py", "1", "2"), SUBMIT])]
    window.open("direct.py")
    window.edit("Land at once")
    until(lambda: window.project.read("direct.py") == b"a = 2\n", "the landing")
    expect(window.diff).to_be_hidden()


def test_any_candidate_of_a_race_can_be_opened_and_chosen(window, model):
    window.project.commit({"race.py": "a = 1\n"})
    model.replies = lambda request: Reply(
        [edit("race.py", "1", "'claude'" if "messages" in request.path else "'gemini'\nb = 2"), SUBMIT]
    )
    window.open("race.py")
    window.command("Patchbay: Race Backends")
    window.asked("Race: which backends?")
    window.row("claude").click()
    window.row("gemini").click()
    window.quick.get_by_role("button", name="OK").click()
    window.answer("Race: race.py", "Sign it")
    window.review("a = 'claude'")
    expect(window.run("chosen")).to_contain_text("claude")
    window.run(re.compile(r"gemini\s*done")).click()
    window.reviewing("a = 'gemini'")
    expect(window.lens("Choose This Candidate")).to_be_visible()
    window.screenshot("race")
    window.lens("Choose This Candidate").click()
    expect(window.tab).to_contain_text("Sign it")
    window.title_button("Accept").click()
    until(lambda: window.project.read("race.py") == b"a = 'gemini'\nb = 2\n", "the chosen candidate")


def test_a_team_runs_once_the_project_is_trusted(window, model):
    team = {
        "inputs": {"name": "unset"},
        "agents": [{"name": "writer", "backend": "claude"}],
        "tasks": [{"description": "Rename it to {name}", "agent": "writer"}],
    }
    window.project.commit({"crew.py": "a = 1\n", "team.yaml": json.dumps(team)})
    model.replies = [Reply([edit("crew.py", "a", "amount"), SUBMIT])]

    def run_team():
        window.command("Patchbay: Run Team")
        window.pick("Run Team: which file?", "team.yaml")
        expect(window.row("name")).to_contain_text("unset")
        window.pick("Run Team: inputs", "name")
        window.answer("Run Team: name", "amount")
        window.pick("Run Team: inputs", "Run the team")

    run_team()
    window.press_button("run “Patchbay: Trust Project”", "Trust Project")
    assert model.requests == []
    window.page.locator(".monaco-dialog-box").get_by_role("button", name="Trust", exact=True).click()
    window.toast("is now trusted")
    window.hide_notifications()
    run_team()
    expect(window.run("writer")).to_contain_text("done · claude")
    window.accept()
    until(lambda: window.project.read("crew.py") == b"amount = 1\n", "the team's change")
    assert "Rename it to amount" in model.requests[0].body


def test_a_merge_conflict_is_resolved(window, model):
    conflict = "<<<<<<< HEAD\nsize = 1\n=======\nsize = 2\n>>>>>>> other\n"
    window.project.commit({"merged.py": conflict})
    model.replies = [Reply([edit("merged.py", conflict, "size = 3\n"), SUBMIT])]
    window.open("merged.py")
    window.command("Patchbay: Resolve This Conflict")
    window.accept()
    until(lambda: window.project.read("merged.py") == b"size = 3\n", "the resolution")


def test_a_conflict_is_resolved_from_the_merge_editor(own_window, project, model):
    project.commit({"a.py": "size = 0\n"})
    project.git("switch", "-qc", "other")
    project.commit({"a.py": "size = 2\n"})
    project.git("switch", "-q", "main")
    project.commit({"a.py": "size = 1\n"})
    assert subprocess.run(["git", "merge", "other"], cwd=project.root, capture_output=True).returncode
    window = own_window(project, {})
    model.replies = [Reply([Call("write_file", {"file_path": "a.py", "contents": "size = 3\n"}), SUBMIT])]
    window.open("a.py")
    window.page.get_by_role("button", name="Resolve in Merge Editor").click()
    expect(window.page.locator(".merge-editor .code-view.result")).to_contain_text(words("size = 0"))
    window.command("Patchbay: Resolve This Conflict")
    window.review("size = 3")
    assert "+size = 1" in model.requests[0].body and "+size = 2" in model.requests[0].body
    window.title_button("Accept").click()
    until(lambda: project.read("a.py") == b"size = 3\n" or window.keys.press("Control+S"), "the resolution")


def test_the_doctors_steps_are_commands_of_the_editor(window, model):
    model.replies = [Reply(status=401, error="invalid x-api-key")]
    window.command("Patchbay: Doctor, with a Paid Test Request")
    expect(window.webview.locator("body")).to_contain_text("not ready")
    window.command("View: Close All Editors")
    model.replies = [Reply(text="OK")]
    window.command("Patchbay: Doctor, with a Paid Test Request")
    expect(window.webview.locator("li").filter(has_text="Live request")).to_contain_text("answered in")
    window.command("Patchbay: Install Agent")
    window.pick("Install which agent?", "codex")
    expect(window.page.locator(".part.panel .xterm-rows")).to_contain_text("npm")  # This editor has none.
    window.command("View: Toggle Panel Visibility")
