"""Conversations in a plain editor: questions, comments that speak to an agent, and the pages."""

import contextlib
import re
import threading
from pathlib import Path

import pytest
from pygls.exceptions import JsonRpcException

from support.editor import until
from support.model import SUBMIT, Call, ModelServer, Reply, edit
from support.project import LINES

ASK = Call("ask_user", {"question": "Which value?", "options": ["fifty", "five hundred"]})
RAISE = Reply([edit("a.py", "line_5 = 5\n", "line_5 = 50\n"), SUBMIT], text="I raised it, as agreed.")


@pytest.fixture
def talk(start):
    """An editor whose backend has those replies, and the model that gives them."""
    with contextlib.ExitStack() as models:

        def talk(*replies, **options):
            model = models.enter_context(ModelServer(list(replies)))
            return start(env=model.env, **{"backend": "claude"} | options), model

        yield talk


def run_shell(command):
    return Reply([Call("run_shell", {"command": command})])


def question_of(editor, run, after=None):
    def new_question():
        question = editor.command("runs", id=run["id"], wait=False)[0]["question"]
        return question != after and question

    return until(new_question)


def offered(editor, name, part, start):
    """The one action at that text whose title starts so."""
    (action,) = (found for title, found in editor.actions(name, part).items() if title.startswith(f"Patchbay: {start}"))
    return action


def test_a_question_is_answered_by_code_actions_in_any_file(talk):
    editor, model = talk(Reply([ASK]), Reply([ASK]), RAISE)
    run = editor.edit("a.py", wait=False)
    first = question_of(editor, run)
    until(lambda: any("has a question" in message for message in editor.messages))
    action = offered(editor, "b.py", "b", 'Answer "five hundred"')
    editor.choose(action, wait=False)
    second = question_of(editor, run, after=first)
    assert "no longer open" in editor.choose(action, wait=False)["error"]
    assert question_of(editor, run) == second

    editor.type("b.py", "b = 1", "b = 1  # AI: Take a round one")
    editor.choose(offered(editor, "b.py", "round", 'Answer "Take a round one"'))
    assert "Take a round one" in model.requests[2].body and editor.text("b.py") == "b = 1\n"


def test_a_long_command_cannot_be_allowed_unread(talk):
    command = f"true {'x' * 400}; echo the-end\x1b[2K"
    editor, _ = talk(run_shell(command), RAISE, profile="neovim@v0.6.1")  # Like Helix, it claims to show no documents.
    run = editor.edit("a.py", wait=False)
    question_of(editor, run)
    until(lambda: any("needs a permission" in message for message in editor.messages))
    assert not editor.client.shown_documents and not editor.questions, "Either would take the keyboard"
    assert not any("Allow" in title for title in editor.actions("b.py", "b"))
    editor.choose(offered(editor, "b.py", "b", "Read the request"))
    page = editor.page("question").read_text()
    assert "echo the-end\\x1b[2K" in page.replace("\n↪", "") and max(map(len, page.splitlines())) < 76
    assert editor.choose(offered(editor, "b.py", "b", "Allow once"))["status"] == "applied"


def test_a_comment_steers_and_is_taken_out(talk):
    editor, model = talk()
    steered = threading.Event()
    look = Reply([Call("read_file", {"file_path": "a.py"})])
    model.replies = lambda request: steered.wait(60) and (RAISE if request.number > 1 else look)
    run = editor.edit("a.py", wait=False)
    until(lambda: model.requests)
    editor.type("b.py", "b = 1\n", "b = 1\n# AI: Leave six alone\n")
    editor.choose(offered(editor, "b.py", "six", "Steer claude"), wait=False)
    steered.set()
    assert editor.record(run)["status"] == "applied" and "Leave six alone" in model.requests[1].body
    until(lambda: editor.text("b.py") == "b = 1\n")


def test_a_plan_is_approved_as_its_page_was_edited(talk):
    editor, _ = talk(Reply(text="<proposed_plan>\n1. Raise five.\n2. Drop six.\n</proposed_plan>"), RAISE)
    run = editor.command("ask", prompt="Plan it.", wait=False)
    question_of(editor, run)
    page = editor.page("plan/")
    editor.type(page, "Drop six", "Keep six")
    done = editor.choose(offered(editor, page, "Raise", "Carry it out"))
    assert done["plan"].strip() == "1. Raise five.\n2. Keep six." and done["status"] == "applied"


def test_a_discussion_goes_on_from_files_and_pages_and_is_rewound(talk):
    editor, model = talk(Reply(text="Fifty or sixty."), Reply(text="Fifty is rounder."), RAISE, review="preview")
    first = editor.command("ask", prompt="Which values?")
    editor.type("b.py", "b = 1", "b = 1  # AI? Which is better")
    second = editor.choose(offered(editor, "b.py", "better", "Follow up: ask"))
    answer = editor.page(f"{second['id']}.md")
    editor.type(answer, "rounder.\n", "rounder.\n# AI: Do that\n")
    third = editor.choose(offered(editor, answer, "Do that", "Follow up: do"))
    assert all(said in model.requests[2].body for said in ("Which values?", "Fifty is rounder.", "Do that"))
    head = editor.page(".diff").read_text().partition("diff --git")[0]
    assert "# > I raised it, as agreed." in head and re.search(r"\(\$0\.0\d+; conversation \$0\.0\d+\)", head)

    editor.open("a.py")
    assert editor.command("accept")["status"] == "applied"
    editor.command("show", what="conversations")
    editor.choose(offered(editor, editor.page("conversations"), "3 turns", "Read this conversation"))
    page = editor.page("conversation.md")
    assert re.findall(r"\(run (\w+)\)", page.read_text()) == [run["id"] for run in (first, second, third)]
    editor.choose(offered(editor, page, "Fifty or sixty", "Rewind"))
    assert editor.text("a.py") == LINES and [each["runs"] for each in editor.command("conversations")] == [
        [first["id"]]
    ]


def test_the_backends_page_hands_over(talk):
    editor, model = talk(Reply(text="Fifty."), Reply(text="Sixty."))
    first = editor.command("ask", prompt="Which value?")
    editor.command("show", what="backends")
    second = editor.choose(offered(editor, editor.page("backends"), "`gemini`", "Hand over to gemini"))
    assert (second["backend"], second["conversation"]) == ("gemini", first["conversation"])
    assert "Fifty." in model.requests[1].body


def test_comments_in_the_diff_name_their_lines_of_the_proposed_text(talk):
    longer = Reply([edit("a.py", "line_5 = 5\n", "one = 1\ntwo = 2\n"), edit("a.py", "= 15\n", "= 150\n"), SUBMIT])
    editor, model = talk(longer, Reply(), Reply(), review="preview")
    editor.edit("a.py")
    page = editor.page(".diff")
    editor.command(
        "refine", uri=editor.open(page), feedback="Why this?", comment=editor.select(page, "+two").start.line
    )
    assert re.search(r"Why this\?.{0,20}line 6 of a\.py", model.requests[1].body)
    editor.type(page, "+one = 1\n", "+one = 1\n# AI: Name it\n")
    editor.type(page, "= 150", "= 150  # AI: Too much")
    editor.choose(offered(editor, page, "Too much", "Refine the proposal with your 2 line comments"))
    assert re.search(r"Name it.{0,20}line 5 of a\.py.*Too much.{0,20}line 16 of a\.py", model.requests[2].body)


def test_saving_the_proposed_file_amends_it_and_a_stale_verdict_offers_the_check(start):
    editor = start(review="preview", verify={"command": "grep -q '= 150$' a.py"})
    editor.edit("a.py")
    old_diff = editor.page(".diff")
    assert not any("Check again" in title for title in editor.actions(old_diff, "line_5"))
    editor.choose(offered(editor, "a.py", "line_9", "Amend the proposed a.py"))
    page = editor.page("proposed/a.py")
    editor.type(page, "line_5 = 50", "line_5 = 5")
    editor.type(page, "= 150", "= 151\nmore = 1")
    editor.type(page, "line_20 = 20", "line_20 = 0")
    editor.save_all()
    until(lambda: any("stale" in message for message in editor.messages))
    assert offered(editor, "a.py", "line_20", "Accept this hunk").title.endswith("(2 of 2)")
    verdict = editor.choose(offered(editor, page, "line_9", "Check again"))["verification"]
    assert (verdict["passed"], verdict["stale"]) == (False, False)
    assert "FAILED" in editor.page("-2.diff").read_text() and "FAILED" not in old_diff.read_text()
    editor.command("accept", uri=editor.uri(page))
    assert editor.text("a.py") == page.read_text()
    editor.type(page, "= 151", "= 152")
    editor.save_all()
    until(lambda: "no hunk is left to amend" in editor.messages[-1])


def test_typing_makes_the_verdict_stale_and_taking_it_back_renews_it(start):
    editor = start(ours=True, profile="visual-studio-code", review="preview", verify={"command": "true"})
    editor.edit("a.py")
    editor.type("a.py", "line_9 = 9", "line_9 = 0")
    until(lambda: editor.records[-1]["verification"]["stale"])
    editor.type("a.py", "line_9 = 0", "line_9 = 9")
    until(lambda: not editor.records[-1]["verification"]["stale"])


def test_a_page_that_a_run_lacks_is_refused_with_the_reason(start):
    editor = start()
    run = editor.edit("a.py")
    for argument, reason in [
        ({"what": "question"}, "No question is open"),
        ({"what": "question", "id": run["id"]}, "no open question"),
        ({"what": "proposed", "id": run["id"], "path": "../../x"}, "left to amend"),
    ]:
        with pytest.raises(JsonRpcException, match=reason):
            editor.command("show", **argument)
    assert not list(Path(run["log"]).parent.glob("editable"))
