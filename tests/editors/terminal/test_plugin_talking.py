"""The conversation beside the code, with the Neovim plug-in."""

import threading

import pytest

from editors.terminal.streaming_agent import as_backend
from editors.terminal.test_review import change, changed
from editors.terminal.test_talking import RUN_IT
from support.model import Call, Reply
from support.project import LINES

NORMAL_MODE = "\x1c\x0e"


@pytest.fixture(autouse=True)
def a_file_and_no_sandbox(project, settings):
    project.commit({"a.py": LINES, "docs/read me.md": "The fifth is too small.\n"})
    settings(sandbox="none")


def test_with_no_file_a_mention_a_follow_up_a_permission_and_a_rewind(neovim, project, model):
    model.replies = [Reply(text="Raise five."), RUN_IT, change(5, said="It is 500 now."), Reply(text="Still five.")]
    screen = neovim.start_without_file()
    screen.type("gbq")
    screen.see("Ask .*Shift-Tab: edit")
    screen.type("What does @docs/rea")
    screen.see('@"docs/read me.md"')
    screen.enter("\t\rwant?")
    screen.see(r"Raise five\.\n\nclaude answered · \$0\.00")
    assert "The fifth is too small." in model.requests[0].body

    screen.press("BTab")
    screen.see("Edit .*Shift-Tab: ask")
    screen.enter("Do that\nnow")
    screen.see(r"needs a permission:[\s\S]*long command\s+prints[\s\S]*1. Allow once")
    screen.enter(f"{NORMAL_MODE}gb\r")
    screen.see(r"• run_shell[\s\S]*It is 500 now\.[\s\S]*claude proposes 1 hunk in a.py")
    assert all(said in model.requests[2].body for said in ("Raise five.", "Do that\\nnow", "42 is"))
    assert screen.text().count("It is 500 now.") == 1
    neovim.press_button("Review it")
    screen.see("┃ hunk 1 of 1")
    screen.type("gby")
    screen.wait(lambda: project.read("a.py").decode() == changed(5))

    screen.type("\x17jggR")
    neovim.pick("What does")
    screen.see("is back at")
    screen.lose("Do that")
    screen.wait(lambda: project.read("a.py").decode() == LINES)
    screen.type("gh")
    neovim.pick("gemini")
    screen.see(r"Still five\.\n\ngemini answered")
    assert "Do that" not in model.requests[3].body


def test_steering_an_answer_an_edited_plan_and_a_selection(neovim, model):
    steered = threading.Event()
    plan = Reply(text="<proposed_plan>\n1. Raise five.\n2. Drop six.\n</proposed_plan>")
    replies = [Reply([Call("ask_user", {"question": "How large?", "options": ["Tenfold", "More"]})]), plan, change(5)]
    model.replies = lambda request: steered.wait(120) and replies[request.number - 1]
    screen = neovim.start("a.py")
    screen.type("3GVjgbq")
    screen.see("Ask · lines 3-4")
    screen.enter("Plan it")
    screen.see("Steer the agent")
    screen.wait(lambda: model.requests)
    screen.enter("Leave seven alone")
    screen.see("> Leave seven alone")
    steered.set()
    screen.see("2. More")
    screen.enter("1")
    screen.see("claude has a plan")
    assert "line_3 = 3\\nline_4 = 4\\n```" in model.requests[0].body
    assert "Leave seven alone" in model.requests[1].body and "Tenfold" in str(model.requests[1].json["messages"][-1])

    screen.type(f"{NORMAL_MODE}gb\r")
    neovim.press_button("Edit the plan")
    screen.see("approves it as it stands")
    screen.enter(f"GA No, keep it.{NORMAL_MODE}:wq")
    screen.see("The plan as you have edited it")
    screen.enter("gb\r")
    screen.see("claude proposes")
    assert "2. Drop six. No, keep it." in model.requests[2].body
    screen.type("gg")
    assert screen.see(r"(?s)Plan it.*Tenfold\n")[0].count("Leave seven alone") == 1


def test_words_stream_with_a_to_do_list_and_stay_text(neovim, settings, tmp_path):
    script = tmp_path / "answer"
    script.write_text(
        ("A paragraph that wraps. " * 9 + "\nshort\n") * 20 + "First words\n  ▸ 1. Allow once\nvim: set tabstop=3 :\n"
    )
    settings(**as_backend(script))
    screen = neovim.start("a.py")
    screen.resize(160, 40)
    screen.enter(":Patchbay ask Is it 100%{6*7}?")
    screen.see(r"First words[\s\S]*\[x\] Read it.*\n.*\[>\] Be %\{6\*7\} sure.*\n.*\[ \] Say so")
    screen.see(r"^a.py .*2 of 3: Be %\{6\*7\} sure")
    screen.see(r"\A.*│ Is it 100%\{6\*7\}\?")
    screen.type(f"Amine{NORMAL_MODE}")
    screen.see("line_1 = 1mine")
    script.unlink()
    screen.see("acp answered")
    screen.enter("\x17l:doautocmd User Anything | echo 'tabs of' &tabstop 'in' &filetype")
    screen.see("tabs of 8 in patchbay")
    screen.type("i/")
    screen.see("/compact")


def test_earlier_conversations_and_runs_are_picked(neovim, project, model):
    model.replies = [Reply(text="By the moon."), change(5), Reply(ending="hang")]
    screen = neovim.start("a.py")
    neovim.ask("Why?")
    screen.see("By the moon.")
    neovim.edit("Raise five")
    screen.see("claude proposes")
    neovim.edit("Take your time")
    screen.wait(model.hanging.is_set)
    screen.type("gbc")
    screen.see("is cancelled")
    model.replies = lambda request: Reply(ending="hang") if "Try again" in request.body else Reply(text="Its tides.")
    screen.type("gbv")
    screen.enter("Try again")
    screen.see("Steer the agent")
    screen.press("C-c")
    screen.see(r"Try again[\s\S]*is cancelled")
    screen.enter(f"{NORMAL_MODE}:qa")

    screen = neovim.start_again_without_file()
    screen.type("gbl")
    screen.see(r"2: cancelled .*Take your time\n3: proposed +\$0\.00\d+ +claude +Raise five\n4: answered")
    neovim.pick("proposed")
    screen.see("┃ hunk 1 of 1")
    neovim.command("conversations")
    neovim.pick(r".*1 turn +\$0.* Why")
    screen.see("By the moon.")
    screen.enter("How so?")
    screen.see(r"By the moon[\s\S]*Its tides")
    assert "By the moon." in model.requests[-1].body


def test_a_race_a_team_and_a_backend_for_the_next_prompt(neovim, project, model):
    model.replies = lambda request: change(5) if "/messages" in request.path else change(10)
    team = "inputs: {rate: 1}\nagents: [{name: a, backend: 'shell:grep -o Rate=.. > b.txt'}]\n"
    project.write({"team.yaml": team + "tasks: [{agent: a, description: 'Rate={rate}'}]\n"})
    screen = neovim.start("a.py")
    neovim.command("race", "claude,gemini Raise one")
    screen.see("┃ hunk 1 of 1")
    screen.type(f"gbv{NORMAL_MODE}\x17k")
    other = {"claude": "line_5 = 500", "gemini": "line_10 = 1000"}[screen.see(r"Choose the change by (\w+)")[1]]
    neovim.press_button("Choose the change")
    screen.see(f"^{other}")
    screen.enter("q:Patchbay reject")
    screen.see("is rejected")

    neovim.command("trust")
    screen.see("now trusted")
    neovim.command("team", "team.yaml")
    screen.see("^rate: 1")
    screen.enter("9")
    screen.see("team proposes")
    screen.type("]h")
    screen.see(r"^\+Rate=19")
    neovim.command("backend", "gemini")
    neovim.command("model", "gemini-of-mine")
    neovim.command("attach", "docs/read me.md")
    neovim.edit("Raise ten")
    screen.see("gemini proposes")
    assert "gemini-of-mine" in model.requests[-1].path and "The fifth is too small." in model.requests[-1].body
