"""A conversation in each editor, by the keyboard alone."""

import re
import threading

import pytest

from editors.terminal.screen import ROOT
from editors.terminal.test_review import change, changed
from editors.terminal.users import Emacs, Helix, Neovim
from support.model import Call, Reply
from support.project import LINES

COMMAND = "echo $((6 * 7)) is what the second half of this rather long command prints"
RUN_IT = Reply([Call("run_shell", {"command": COMMAND})])
WITH_COMMANDS = pytest.mark.parametrize("user", [Neovim, Emacs], indirect=True, ids=lambda kind: kind.name)


@pytest.fixture(autouse=True)
def a_file_and_no_sandbox(project, settings):
    project.commit({"a.py": LINES})
    settings(sandbox="none", verify={"command": "grep -q 'line_5 = 500$' a.py"})


def test_a_question_a_follow_up_and_an_edit_with_a_permission(user, model):
    model.replies = [
        Reply(text="Five or six."),
        Reply(text="Five is rounder."),
        RUN_IT,
        change(5, said="It is 500 now."),
    ]
    screen = user.start("a.py")
    user.ask("Which lines could grow?")
    user.read("answer")
    screen.see("Five or six.")
    user.follow_up("ask", "Which is better?")
    user.read("answer")
    screen.see("Five is rounder.")
    user.follow_up("edit", "Do that")
    user.read("request")
    screen.see(r"echo \$\(\(6 \* 7\)\)[\s\S]*↪prints[\s\S]*Allow in this conversation this exact command")
    user.choose_answer("Allow once")
    screen.see("claude proposes")
    screen.see(r"proposes .*\(\$")
    user.read("diff")
    screen.see(r"conversation \$0.*[\s\S]*> It is 500 now.")
    user.enter_page()
    user.action("Accept all")
    screen.see("claude changed a.py")
    assert all(said in model.requests[3].body for said in ("Five or six.", "Which is better?", "Do that", "42 is"))

    user.action("Show the conversation")
    screen.see("You:.. Do that")
    user.find("Five is rounder")
    user.action("Rewind")
    screen.see("is back at")
    user.open("a.py")
    screen.see("line_5 = 5 *$")


def test_steering_and_an_answer_in_words(user, model):
    steered = threading.Event()
    replies = [Reply([Call("ask_user", {"question": "How large?"})]), change(5)]
    model.replies = lambda request: steered.wait(120) and replies[request.number - 1]
    screen = user.start("a.py")
    user.edit("Raise five")
    screen.wait(lambda: model.requests)
    user.command("steer", "Leave six alone")
    screen.see("claude will get")
    steered.set()
    user.read("question")
    screen.see("How large?")
    user.open("a.py")
    user.command("answer", "A hundredfold")
    screen.see("claude proposes")
    user.command("accept")
    screen.see("claude changed a.py")
    user.saved({"a.py": changed(5)})
    assert all(said in model.requests[1].body for said in ("Leave six alone", "A hundredfold"))


def test_amend_and_check_again(user, model):
    model.replies = [change(5)]
    screen = user.start("a.py")
    user.edit("Raise five")
    screen.see("The check passed")
    user.command("amend")
    screen.see("editable/proposed/a.py|a.py<proposed>")
    user.begin_typing(5)
    screen.type("1")
    user.end_typing()
    user.save()
    screen.see("The proposal now has your a.py")
    user.command("check")
    screen.see("The check FAILED")
    user.command("accept")
    screen.see("claude changed a.py")
    user.saved({"a.py": changed(5).replace("500", "5001")})


@WITH_COMMANDS
def test_with_no_file_an_attachment_a_line_comment_and_a_hand_over(user, project, model):
    (project.root / "notes.txt").write_text("The fifth is too small.")
    model.replies = [change(5), Reply(text="It is a round one."), change(10)]
    screen = user.start_without_file()
    user.command("attach", "notes.txt")
    user.edit("Follow my notes")
    user.go_in_diff("line_5 = 500")
    assert "The fifth is too small." in model.requests[0].body
    user.command("comment", "Why this number?")
    screen.see("It is a round one.")
    assert "about line 5 of a.py" in model.requests[1].body
    user.command("handover", "gemini")
    screen.see("gemini proposes")


def test_a_plan_is_edited_and_carried_out(user, model):
    model.replies = [Reply(text="<proposed_plan>\n1. Raise five.\n2. Drop six.\n</proposed_plan>"), change(5)]
    screen = user.start("a.py")
    user.ask("Plan it")
    user.read("plan")
    screen.see("Drop six")
    user.enter_page()
    user.begin_typing(2)
    screen.type(" No, keep it.")
    user.end_typing()
    user.action("Carry it out")
    user.read("diff")
    screen.see(r"\+line_5 = 500")
    assert "2. Drop six. No, keep it." in model.requests[1].body


def test_helix_takes_a_command_with_its_argument_as_the_docs_say(sit_at, model):
    model.replies = [Reply(text="In the client.")]
    user = sit_at(Helix)
    screen = user.start("a.py")
    screen.enter(re.search(r"^:lsp-workspace-command .*", (ROOT / "docs/editors.md").read_text(), re.MULTILINE)[0])
    user.read("answer")
    screen.see("In the client.")
