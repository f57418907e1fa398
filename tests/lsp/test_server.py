"""The commands, actions and notifications, over stdio."""

import re
from pathlib import Path

import pytest
from lsprotocol import types
from pygls.exceptions import JsonRpcException

from patchbay.lsp.commands import COMMANDS
from support.editor import until
from support.model import SUBMIT, ModelServer, Reply, edit
from support.project import LINES, Project


@pytest.mark.parametrize("backend", ["claude", "gemini", "openai"])
def test_select_prompt_land_commit(project, start, backend):
    project.commit({"AGENTS.md": "Prefer round numbers."})
    with ModelServer([Reply(calls=[edit("a.py", "line_5 = 6", "line_5 = 50"), SUBMIT])]) as model:
        editor = start(env=model.env, backend=backend)
        editor.type("a.py", "line_5 = 5", "line_5 = 6")
        run = editor.edit("a.py", "line_5 = 6", "Raise it.")
    assert (run["status"], run["steps"], editor.text("a.py")) == ("applied", 1, LINES.replace("= 5\n", "= 50\n"))
    assert project.changed_lines("patchbay/main") == ["-line_5 = 6", "+line_5 = 50"]
    assert all(part in Path(run["log"]).read_text() for part in ("Raise it.", "Selection (line 5)", "round numbers"))


def test_a_plain_editor_reviews_with_diagnostics_actions_and_the_diff(project, start):
    editor = start(review="preview")
    run = editor.edit("a.py")
    editor.type("a.py", "line_1 ", "\nline_1 ")

    def marked():
        return [found.range.start.line for found in editor.client.diagnostics[editor.uri("a.py")]]

    until(lambda: marked() == [5, 15])
    editor.choose(editor.actions("a.py", "line_15")["Patchbay: Accept this hunk (2 of 2)"])
    until(lambda: marked() == [5])
    editor.command("show")
    page = Path(until(lambda: editor.client.shown_documents)[-1].uri.removeprefix("file://"))
    assert run["patch"] in re.sub(r"@@ hunk \d", "@@", page.read_text())
    run = editor.choose(editor.actions(page, "+line_5 = 50")["Patchbay: Reject this hunk (1 of 2)"])
    assert (run["status"], marked(), editor.text("a.py")) == ("applied", [], "\n" + LINES.replace("= 15\n", "= 150\n"))
    editor.save_all()
    finish = next(action for title, action in editor.actions("a.py", "line_9").items() if "Finish" in title)
    assert editor.choose(finish)["commits"] == [project.git("rev-parse", "HEAD")]
    assert finish.title not in editor.actions("a.py", "line_9")
    editor.command("undo")
    assert finish.title in editor.actions("a.py", "line_9")


def test_our_own_client_gets_records_output_contents_and_every_file_as_one_edit(project, start):
    script = "echo working; echo 'b = 2' > b.py; mkdir c; echo new > c/c.py"
    editor = start(script, ours=True, profile="visual-studio-code", review="preview")
    run = editor.edit("a.py")
    assert editor.capabilities.experimental == {"patchbay": {"version": 1}}
    assert list(editor.capabilities.execute_command_provider.commands) == list(COMMANDS)
    assert [record["status"] for record in editor.records] == ["running", "proposed"]
    assert "".join(piece["text"] for piece in editor.output) == "working\n"
    assert editor.request("patchbay/contents", {"id": run["id"], "path": "c/c.py"}) == {
        "before": None,
        "after": "new\n",
    }
    assert editor.command("accept")["status"] == "applied"
    assert (len(editor.edits), editor.text("b.py"), editor.text("c/c.py")) == (1, "b = 2\n", "new\n")
    assert (project.read("b.py"), editor.messages, editor.client.diagnostics) == (b"b = 1\n", [], {})
    assert editor.command("status")["unfinished"] == 1


def test_an_open_file_is_renamed_and_deleted_by_the_editor(project, start):
    editor = start("mv a.py c.py; rm b.py")
    editor.open("b.py")
    editor.type("a.py", "line_1 ", "mine ")
    assert editor.edit("a.py")["files_changed"] == ["a.py", "b.py", "c.py"]
    assert list(editor.buffers) == [project.root / "c.py"] and editor.text("c.py").startswith("mine ")


def test_comments_give_prompts_feedback_and_questions(project, start):
    editor = start("grep -q lower && echo 'b = 3' > b.py || sed -i s/1/9/ b.py", review="preview")
    editor.type("b.py", "b = 1", "b = 1  # raise it AI!")
    lens = editor.request(
        types.TEXT_DOCUMENT_CODE_LENS, types.CodeLensParams(types.TextDocumentIdentifier(editor.uri("b.py")))
    )[0]
    first = editor.choose(lens)
    assert (first["prompt"], first["hunks"][0]["new_text"]) == ("raise it", "b = 9\n")
    editor.type("b.py", "AI!\n", "AI!\n# AI: lower\n")
    second = editor.choose(editor.actions("b.py", "lower")['Patchbay: Refine the proposal: "lower"'])
    assert (editor.record(first)["status"], editor.command("accept")["id"]) == ("superseded", second["id"])
    assert editor.text("b.py") == "b = 3\n"
    editor.configure(backend="mock")
    editor.type("b.py", "b = 3", "b = 3  # why three? AI?")
    assert editor.choose(editor.actions("b.py", "why")['Patchbay: Ask "why three?"'])["status"] == "answered"


def test_which_actions_are_offered_where(start):
    editor = start(backend="mock", actions=[{"name": "shout", "title": "Shout", "prompt": "In capitals."}])
    editor.command("runs")
    unasked = {"trigger_kind": types.CodeActionTriggerKind.Automatic}
    titles = [f"Patchbay: {title}" for title in ("Refactor", "Document", "Write tests", "Explain", "Shout")]
    assert list(editor.actions("b.py", "b", **unasked)) == []
    assert list(editor.actions("b.py", "b = 1", **unasked)) == titles
    jobs = ["Patchbay: Review uncommitted changes", "Patchbay: Write a commit message"]
    assert list(editor.actions("b.py", "b")) == titles + jobs
    output = editor.choose(editor.actions("b.py", "b")["Patchbay: Shout"])["output"]
    assert "In capitals." in output and "Selection (line 1):\n```\nb = 1\n" in output
    problem = types.Diagnostic(editor.select("b.py", "1"), "Magic number", source="lint")
    (fix,) = editor.actions("b.py", "1", diagnostics=[problem], only=["quickfix"]).values()
    assert "line 1: Magic number (lint)" in editor.choose(fix)["output"]


def test_progress_has_a_cancel_that_works(start):
    editor = start("sleep 60")
    run = editor.edit("a.py", wait=False)
    token, (begin, *_) = until(lambda: next((item for item in editor.client.progress_reports.items() if item[1]), None))
    assert run["status"] == "running" and begin.cancellable
    editor.notify(types.WINDOW_WORK_DONE_PROGRESS_CANCEL, types.WorkDoneProgressCancelParams(token))
    assert editor.record(run)["status"] == "cancelled"
    until(lambda: editor.client.progress_reports[token][-1].kind == "end")


def test_cancelling_a_request_that_waits_cancels_its_run(start):
    editor = start("sleep 60")
    argument = {"uri": editor.open("a.py"), "prompt": "Wait.", "wait": True}
    params = types.ExecuteCommandParams(command="patchbay.edit", arguments=[argument])
    reply = editor._do(lambda: editor.client.protocol.send_request(types.WORKSPACE_EXECUTE_COMMAND, params, msg_id=7))
    (run,) = until(lambda: editor.command("runs"))
    editor.notify(types.CANCEL_REQUEST, types.CancelParams(id=7))
    assert (reply.exception(30).code, editor.record(run)["status"]) == (-32800, "cancelled")


def test_each_folder_has_its_own_project_and_settings(project, start, tmp_path):
    other = Project(tmp_path.resolve() / "other")
    other.commit({"o.py": "1\n"})
    editor = start(folders=[project.root, other.root])
    editor.client.set_configuration({"backend": "mock"}, section="patchbay", scope_uri=other.root.as_uri())
    editor.configure()
    runs = [editor.edit(other.root / "o.py"), editor.edit("a.py")]
    assert [(run["project"], run["backend"]) for run in runs] == [
        (str(other.root), "mock"),
        (str(project.root), "shell"),
    ]
    assert len(editor.command("runs")) == 2


def test_wrong_calls_are_named_and_failures_are_one_message(start):
    editor = start("echo '[x](command:evil)' >&2; false")
    uri = editor.open("a.py")
    wrong = [
        ("edit", {"uri": uri}, "`prompt`"),
        ("edit", {"action": "refactor"}, "`uri`"),
        ("edit", {"uri": "untitled:1", "prompt": "x"}, "Save the document"),
        ("edit", {"uri": uri, "action": "refacter"}, "'refactor'"),
        ("edit", {"uri": uri, "promt": "x"}, "'prompt'"),
        ("accept", {}, "no run to accept"),
        ("accept", {"id": "nope"}, "`id`"),
        ("runs", {"limit": 0}, "limit"),
        ("dance", {}, "patchbay.edit"),
    ]
    for command, argument, named in wrong:
        with pytest.raises(JsonRpcException, match=re.escape(named)) as refusal:
            editor.command(command, **argument)
        assert refusal.value.code == -32602
    editor.client.protocol.get_message_type = lambda _: None  # Or it would not send what follows.
    with pytest.raises(JsonRpcException, match="malformed"):
        editor.request(types.TEXT_DOCUMENT_CODE_ACTION, {"range": 1})
    del editor.client.protocol.get_message_type
    editor.close("a.py")
    late = types.VersionedTextDocumentIdentifier(uri=uri, version=9), [types.TextDocumentContentChangeWholeDocument("")]
    editor.notify(types.TEXT_DOCUMENT_DID_CHANGE, types.DidChangeTextDocumentParams(*late))
    assert editor.edit("a.py")["status"] == "failed"
    (message,) = editor.messages
    assert "evil" in message and "](command" not in message
    editor.configure(review="sometimes")
    until(lambda: "preview" in editor.messages[-1])
    assert "preview" in editor.edit("a.py")["error"]
