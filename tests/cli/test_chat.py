"""`patchbay chat`, from a pipe and on a terminal."""

import stat
import subprocess
import sys
import threading

import pytest

from support.model import SUBMIT, Call, Reply, edit
from support.project import LINES
from support.terminal import ALT_ENTER, CTRL_C, CTRL_D, UP, Terminal

HOSTILE = "\x1b]52;c;aGk=\x07\x1b[2J"  # It would set the clipboard and clear the screen.


def setting(*numbers):
    return Reply([*(edit("b.py", f"line_{n} = {n}\n", f"line_{n} = 0\n") for n in numbers), SUBMIT], text="Zeroed.")


def answer_each(terminal, question, *answers):
    for answer in answers:
        terminal.see(question)
        terminal.enter(answer)


def stop_after(terminal, words):
    terminal.see_prompt_after(words)
    terminal.press(CTRL_C)
    terminal.see("Stopped.")


def test_a_pipe_gives_one_prompt_a_line_and_errors_do_not_end_it(project, call, model):
    project.commit({"b.py": LINES})
    model.replies = [Reply(text="It counts."), Reply(status=400, error="no luck"), setting(2), setting(9)]
    lines = ["/ask What is b?", "/acept", "/accept", "/review", "Fail.", "Zero 2.", "/accept x", "/accept", "Zero 9."]
    status, printed, said = call("chat", typed="\n".join([*lines, "/accept", "/rewind 3", "/finish", "/quit", "No."]))
    assert (
        status == 1
        and printed.count("It counts.") == 1
        and printed.count("Zeroed.") == 2
        and "+line_2 = 0\n" in printed
    )
    errors = ["Did you mean /accept?", "no proposal to accept", "needs a terminal", "no luck", "invalid int"]
    assert sorted(errors, key=said.index) == errors and len(model.requests) == 4
    assert project.changed_lines("HEAD") == ["-line_2 = 2", "+line_2 = 0"] and not project.git("status", "--short")


def test_a_conversation_is_shown_again_and_handed_over(call, model):
    model.replies = [Reply(text="It is one.")]
    call("chat", typed="What is n?\n")
    _, printed, said = call("chat", "--conversation", "last", typed="/backend mock\nSure?\n/new\nAnew.\n")
    shown, retold, fresh = printed.split("It is one.")
    assert said.index("> What is n?") < said.index("> Sure?") and not shown and "What is n?" in retold
    assert "Anew." in fresh


def test_only_the_chat_at_a_terminal_loads_prompt_toolkit():
    code = "import sys, patchbay.cli.main as m; m.build_parser(); print('prompt_toolkit' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"


def test_markdown_is_drawn_and_code_keeps_its_characters(project, model):
    model.replies = [Reply(text="## Why\n- **Bold** `x * y` [docs](http://d) a**b __init__\n```py\n# **kept**\n```")]
    with Terminal(project.root, "chat") as terminal:
        terminal.enter("/ask Why?")
        terminal.see("• Bold x * y docs (http://d) a**b __init__")
        terminal.see("# **kept**")


def test_each_hunk_is_decided_on_its_own(project, model, configure, monkeypatch):
    project.commit({"b.py": LINES})
    configure('[verify]\ncommand = "true"\n')
    monkeypatch.setenv("EDITOR", "sed -i 's/line_10 = 0/line_10 = 7/'")
    model.replies = [setting(2, 6, 10, 14, 18), Reply(text="As you like.")]
    with Terminal(project.root, "chat") as terminal:
        terminal.enter("Zero some.")
        terminal.see("The check passed.")
        terminal.enter("")
        for line, key in ((2, "y"), (6, "n"), (10, "e"), (10, "y"), (14, "l"), (18, "c")):
            terminal.see_prompt_after(f"b.py:{line}")
            terminal.press(key)
        terminal.enter("Why this one?")
        terminal.see("As you like.")
        terminal.see("the check is stale")
        terminal.enter("/check")
        terminal.see("The check passed.")
        terminal.enter("/reopen 2")
        terminal.see("3 more hunks")
    assert project.changed_lines("--", "b.py") == ["-line_2 = 2", "+line_2 = 0", "-line_10 = 10", "+line_10 = 7"]
    assert "Why this one?" in model.requests[1].body


def test_typing_steers_and_ctrl_c_stops_only_the_turn(project, call, model):
    steered = threading.Event()

    def reply(request):
        if request.number == 1:
            steered.wait(60)
            return Reply([Call("read_file", {"file_path": "a.py"})])
        return Reply(text="Thinking hard\n", ending="hang") if request.number == 2 else Reply(text="Still here.")

    model.replies = reply
    with Terminal(project.root, "chat") as terminal:
        terminal.enter("Look around.")
        terminal.enter("Mind the gap.")
        terminal.enter("/undo")
        terminal.see("has to wait")
        steered.set()
        terminal.see("· read_file a.py")
        stop_after(terminal, "Thinking hard")
        terminal.enter("Hello?")
        terminal.see("Still here.")
        terminal.see_prompt_after("conversation $")
        terminal.press(CTRL_D)
        terminal.see("patchbay chat --conversation")
        assert terminal.exit_status() == 0
    assert "Mind the gap." in model.requests[-2].body


def test_words_never_grant_a_permission_and_a_model_cannot_reach_the_terminal(project, call, model, tmp_path):
    def touching(name):
        return Reply([Call("run_shell", {"command": f"touch {tmp_path}/{name} # {HOSTILE}"})], text=f"So {HOSTILE} on")

    change = Reply([edit("a.py", "n = 1", f"n = 2 # {HOSTILE}"), SUBMIT])
    model.replies = [touching("refused"), touching("allowed"), change]
    with Terminal(project.root, "chat") as terminal:
        terminal.enter("Go.")
        answer_each(terminal, "what to do instead", "yes, but another file", "y")
        terminal.see("proposes 1 hunk")
    assert [file.name for file in tmp_path.iterdir()] == ["allowed"] and "another file" in model.requests[1].body
    assert b"\x1b]" not in terminal.written and b"\x1b[2J" not in terminal.written and r"\x1b[2J" in terminal.text


def test_lines_paste_completion_and_history(project, model, home):
    project.commit({"src/deep/parser.py": "SECRET_WORD = 1\n"})
    with Terminal(project.root, "chat") as terminal:
        terminal.see_prompt_after("/help")
        terminal.press(f"one{ALT_ENTER}two\\\r\x1b[200~three\rfour\x1b[201~ @pars")
        terminal.see("src/deep/parser.py")
        terminal.press("\t\r\r")
        terminal.see("Done.")
    assert r"one\ntwo\nthree\nfour" in model.requests[0].body and "SECRET_WORD" in model.requests[0].body
    (history,) = (home / ".local/state/patchbay/chat-history").iterdir()
    assert stat.S_IMODE(history.stat().st_mode) == 0o600
    with Terminal(project.root, "chat") as terminal:
        terminal.see_prompt_after("/help")
        terminal.press(UP)
        terminal.see("four")


def test_a_plan_is_sent_back_then_edited_and_carried_out(project, call, model, monkeypatch):
    monkeypatch.setenv("EDITOR", "sed -i s/nine/seven/")
    plans = [Reply(text=f"<proposed_plan>\nSet n to {value}.\n</proposed_plan>") for value in ("two", "nine")]
    model.replies = [*plans, Reply([edit("a.py", "n = 1", "n = 7"), SUBMIT])]
    with Terminal(project.root, "chat") as terminal:
        terminal.enter("/ask How would you do it?")
        answer_each(terminal, "what should be different", "Go higher.", "e")
        terminal.see("+n = 7")
    assert "Go higher." in model.requests[1].body and "Set n to seven." in model.requests[2].body


def test_a_stopped_turn_keeps_its_work_for_review(project, call, model):
    model.replies = [Reply([edit("a.py", "n = 1", "n = 2")]), Reply(text="And then\n", ending="hang")]
    with Terminal(project.root, "chat") as terminal:
        terminal.enter("Go.")
        stop_after(terminal, "And then")
        terminal.see("/accept --force")
        terminal.enter("")
        terminal.see("accept the rest")
        terminal.press("a")
        terminal.see("1 accepted.")
    assert project.read("a.py") == b"n = 2\n"


@pytest.mark.parametrize(("option", "lines"), [("--keep-both", {"mine", "theirs"}), ("--overwrite", {"theirs"})])
def test_a_conflict_is_settled_by_an_option_of_accept(project, call, option, lines):
    call("chat", "--backend", "shell:echo theirs >> a.py", typed="Add a line.\n")
    project.write({"a.py": "n = 1\nmine\n"})
    assert call("chat", "--conversation", "last", typed=f"/accept {option}\n")[0] == 0
    assert set(project.read("a.py").decode().splitlines()[1:]) == lines


def test_a_change_is_tried_lifted_and_given_a_branch(project, call):
    call("chat", "--backend", "shell:echo 'm = 2' >> a.py", typed="Add a line.\n/try\n")
    assert project.read("a.py") == b"n = 1\nm = 2\n"
    status, _, said = call("chat", "--conversation", "last", typed="/try --off\n/accept --branch more\n")
    assert (status, project.read("a.py"), project.changed_lines("more")) == (0, b"n = 1\n", ["+m = 2"])
    assert "git push -u origin more" in said
