"""What the user has typed is kept by the server, and a prompt is about what is meant."""

import pytest
from pygls.exceptions import JsonRpcException

from support.editor import Editor
from support.systems import program_editor


def test_drafts_belong_to_their_conversation_and_outlast_the_server(project):
    project.commit({"a.py": "a = 1\n"})
    with program_editor(project, "print('Hello')") as editor:
        run = editor.command("ask", prompt="Hello?")
        editor.command("drafts", keep={"message": "A new one"})
        editor.command("drafts", conversation=run["id"], keep={"message": "é\r\n", "../plan": "P", "gone": "x"})
        editor.command("drafts", conversation=run["id"], keep={"gone": ""})
        with pytest.raises(JsonRpcException, match="too long"):
            editor.command("drafts", keep={"n" * 300: "x"})
    with Editor(project.root) as editor:
        assert editor.command("drafts", conversation=run["id"]) == {"message": "é\r\n", "../plan": "P"}
        assert editor.command("drafts") == {"message": "A new one"}


def test_an_excluded_file_that_is_only_at_hand_is_left_out(project):
    project.write({".env": "KEY=secret\n"})
    with program_editor(project, "print('Hello')") as editor:
        asked = {"prompt": "Hello?", "uri": (project.root / ".env").as_uri()}
        assert editor.command("ask", **asked)["status"] == "failed"
        assert [editor.command("ask", at_hand=True, **asked)[name] for name in ("status", "path")] == ["answered", None]


def test_a_lens_takes_the_words_that_its_comment_has_by_now(project):
    project.commit({"a.py": "# AI: old words\na = 1\n"})
    with program_editor(project, "print('Hello')") as editor:
        editor.type("a.py", "old", "new")
        asked = {"prompt": "old words", "uri": (project.root / "a.py").as_uri(), "comment": 0, "once": True}
        assert editor.command("edit", **asked)["prompt"] == "new words"
