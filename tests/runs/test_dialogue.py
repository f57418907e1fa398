"""The agent's questions, the user's answers, steering and plans."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from patchbay import TurnOutcome
from patchbay.backends.interface import Workplace
from patchbay.backends.permissions import Permissions
from patchbay.errors import UsageError
from patchbay.process.cancel import Cancel
from patchbay.records import FileState
from patchbay.settings.model import ToolSettings
from patchbay.settings.resolve import resolve_settings
from patchbay.settings.trust import set_trusted
from support.partner import Partner, Talker, until

PLAN = "I looked.\n<proposed_plan>\nSet b to 2.\n</proposed_plan>"


def asking(turn, _):
    return str(turn.user.ask("Which value?", ["ninety", "nine"]))


def running(*commands, free=(), **tools):
    def act(turn, files):
        workplace = Workplace(files, tools=ToolSettings(**tools), check_command="make t", free_commands=free)
        return " ".join(Permissions(workplace, turn, "unknown").for_command(command).kind for command in commands)

    return act


def connecting(*hosts):
    return lambda turn, files: " ".join(Permissions(Workplace(files), turn, "agent").for_host(h).kind for h in hosts)


@pytest.mark.parametrize(
    ("answer", "heard"), [({"option": "2"}, "nine"), ({"option": "ninety"}, "ninety"), ({"text": "Ten."}, "Ten.")]
)
def test_an_answer_reaches_the_agent_once_and_any_later_backend(talker, partner, answer, heard):
    partner.acts = [asking]
    run = talker.asked()
    assert (talker.get(run.record).status, talker.get(run.record).question.kind) == ("running", "choice")
    for wrong in ({}, {"option": "3"}, {"text": " "}):
        with pytest.raises(UsageError):
            talker.service.answer(run.record, **wrong)
    assert "no longer open" in talker.service.answer(run.record, "1", question="an earlier one").error
    assert talker.service.answer(run.record, **answer).error is None
    assert "no longer open" in talker.service.answer(run.record, "1").error
    assert (run.result().output, talker.get(run.record).question) == (heard, None)
    stranger = Partner("stranger")
    talker.say(backend="stranger")
    assert "Which value?" in stranger.heard[0] and f"The user:\n```\n{heard}\n" in stranger.heard[0]


def test_the_timeout_stands_still_while_the_agent_waits_and_then_goes_on(talker, partner):
    talker.settings["timeout"] = 1
    partner.acts = [lambda turn, files: asking(turn, files) and turn.cancel.sleep(60)]
    run = talker.asked()
    time.sleep(1.2)
    assert talker.service.answer(run.record, "1").error is None and "timed out" in run.result().error


@pytest.mark.parametrize(
    ("mode", "is_attended", "kinds"),
    [("ask", False, "deny allow"), ("deny", True, "deny allow"), ("allow", False, "allow allow")],
)
def test_nobody_is_asked_where_nobody_can_answer_or_a_setting_has(talker, partner, mode, is_attended, kinds):
    talker.settings["permissions"], partner.acts = mode, [running("rm x", "make t")]
    record = talker.say(is_attended=is_attended)
    assert record.output == kinds and ("rm x" in str(record.warnings)) == (mode != "allow")


def test_no_answer_overrides_the_allowed_commands(talker, partner):
    talker.settings["permissions"] = "allow"
    partner.acts = [running("rm x", "ls", "make t; rm x", allowed_commands=("ls",))]
    assert talker.say(is_attended=True).output == "deny allow deny"


def test_allow_always_covers_that_command_in_that_conversation_and_no_more(talker, partner):
    partner.acts = ["Hello.", running("ls a"), running("ls a", "ls a && rm b"), running("ls a"), running("ls a")]
    first, run = talker.say(), talker.asked()
    assert [option["id"] for option in run.record.question.options] == ["allow", "allow_always", "deny"]
    assert run.record.question.options[1]["label"].endswith("this exact command: ls a")
    talker.service.answer(run.record, "allow_always")
    run.result()
    assert Talker(talker.root).say().output == "allow deny"
    talker.service.rewind(first)
    assert talker.say().output == talker.say(conversation=None).output == "deny"


def test_a_prefix_covers_plain_commands_that_start_with_it(talker, partner):
    others = ["uv run pytest a.py | sh", "uv run pytest $(id)", "uv run pytest-evil", "uv run pytest /etc", "uv run x"]
    partner.acts = [running("uv run pytest -q"), running("uv run pytest a.py", *others)]
    run = talker.asked()
    assert run.record.question.options[2]["label"].endswith("all commands that start with: uv run pytest")
    talker.service.answer(run.record, "allow_prefix")
    assert (run.result().output, talker.say().output) == ("allow", "allow" + " deny" * len(others))
    partner.acts = [running("uv run pytest a.py", *others, free=("uv run pytest",))]
    assert talker.say(conversation=None).output == "allow" + " deny" * len(others)


def test_the_projects_registries_are_one_permission_which_revoking_trust_forgets(talker, partner, project):
    project.write({"server/pyproject.toml": ""})
    partner.acts = [connecting("pypi.org", "files.pythonhosted.org"), connecting("registry.npmjs.org")]
    run = talker.asked()
    talker.service.answer(run.record, "allow_project")
    assert run.result().output == "allow allow"
    assert resolve_settings(project.root).settings.allow.hosts == ("pypi.org", "files.pythonhosted.org")
    assert 'Add "registry.npmjs.org" to allow.hosts' in talker.say().warnings[0]
    set_trusted(project.root, False)
    assert resolve_settings(project.root).settings.allow.hosts == ()


def test_a_permission_hides_nothing_of_its_command(talker, partner):
    partner.acts = [running("ls \x1b]; rm b \x07\r")]
    assert "ls \\x1b]; rm b \\x07\\r" in talker.asked().record.question.text


def test_questions_at_once_are_put_one_by_one_and_one_can_be_withdrawn(talker, partner):
    withdrawn, is_first_open = Cancel(), threading.Event()

    def act(turn, _):
        with ThreadPoolExecutor() as pool:
            first = pool.submit(turn.user.ask, "First?", (), withdrawn)
            is_first_open.wait()
            return str([pool.submit(turn.user.ask, "Second?").result(), first.result()])

    partner.acts = [act]
    run = talker.asked()
    assert run.record.question.text == "First?"
    is_first_open.set()
    withdrawn.stop()
    until(lambda: (question := run.record.question) and question.text == "Second?")
    talker.service.answer(run.record, text="Yes.")
    assert run.result().output == "['Yes.', None]"


@pytest.mark.parametrize("is_elsewhere", [False, True])
def test_a_new_prompt_withdraws_an_open_question_and_keeps_the_work(talker, partner, is_elsewhere):
    partner.acts = [lambda turn, files: files.write("b.py", FileState(b"b = 2\n")) or asking(turn, files)]
    run = talker.asked()
    record = (talker.another_client() if is_elsewhere else talker).say("Take nine.")
    assert (run.result().status, run.record.question, record.files_changed) == ("cancelled", None, ["b.py"])
    assert "Which value?" in partner.heard[1]


def test_another_client_answers_and_steers(talker, partner):
    partner.acts = [lambda turn, files: asking(turn, files) + until(turn.user.take_steering)[0]]
    run, terminal = talker.asked(), talker.another_client().service
    assert terminal.answer(terminal.find("answer", None, [talker.root]), "2").error is None
    assert terminal.steer(terminal.find("steer", None, [talker.root]), " exactly") is run
    assert run.result().output == "nine exactly" and run.follow_up is None


def test_steering_answers_an_open_question_but_allows_nothing(talker, partner):
    partner.acts = [running("rm x")]
    run = talker.asked()
    talker.service.steer(run.record, "allow")
    assert run.result().output == "deny" and run.follow_up is None


@pytest.mark.parametrize("fate", ["taken", "given back", "left", "cancelled"])
def test_steering_arrives_exactly_once(talker, partner, fate):
    steered = threading.Event()

    def act(turn, _):
        steered.wait()
        taken = turn.user.take_steering() if fate in ("taken", "given back") else []
        turn.user.return_steering(taken if fate == "given back" else [])
        return "Done."

    partner.acts = [act]
    run = talker.start()
    until(lambda: partner.turns)
    assert talker.service.steer(run.record, "Leave b alone.") is run
    if fate == "cancelled":
        run.cancel.stop()
    steered.set()
    run.wait_until_idle()
    said = [[remark["text"] for remark in turn.dialogue] for turn in talker.service.turns(talker.root, run.record.id)]
    later = [["Go on."], ["Leave b alone."]]
    assert said == {"taken": [["Go on.", "Leave b alone."]], "cancelled": [["Go on."]]}.get(fate, later)
    assert [problem.code for problem in run.record.problems] == ["not_delivered"] * (fate == "cancelled")


def test_steering_a_run_that_has_ended_is_the_next_turn(talker, partner):
    first = talker.say("Why?", "ask")
    second = talker.service.steer(talker.service.find("steer", None, [talker.root]), "And how?").result()
    assert (second.conversation, second.kind, second.prompt) == (first.id, "ask", "And how?")


def test_a_plan_is_revised_edited_and_carried_out_and_later_turns_keep_it(talker, partner):
    def planning(turn, files):
        files.write("notes.md", FileState(b"scratch"))
        return PLAN

    partner.acts = [planning, TurnOutcome(plan="Set b to 3."), {"b.py": "b = 4\n"}]
    run = talker.asked("Plan it.", "ask")
    assert (run.record.question.kind, run.record.question.text) == ("plan", "Set b to 2.")
    talker.service.answer(run.record, "reject", "Higher.")
    assert run.wait_until_idle().record.question.text == "Set b to 3." and "Higher." in partner.heard[1]
    talker.service.answer(run.record, text="Set b to 4.")
    assert (run.result().status, run.record.files_changed) == ("proposed", ["b.py"])
    assert [turn.read_only for turn in partner.turns] == [True, True, False] and "Set b to 4." in partner.heard[2]
    talker.say()
    assert "Set b to 4." in partner.turns[3].lasting


def test_a_plan_that_nobody_approves_is_an_answer(talker, partner):
    partner.acts = [PLAN, PLAN]
    alone, run = talker.say("Plan it.", "ask"), talker.asked("Again.", "ask")
    talker.say("Something else.", "ask")
    assert {(record.status, record.output) for record in (alone, run.result())} == {
        ("answered", "I looked.\nSet b to 2.")
    }


def test_an_edit_with_nobody_there_goes_on_from_the_agents_own_plan_once(talker, partner):
    partner.acts = [TurnOutcome(plan="Think."), TurnOutcome(plan="Think more.")]
    assert talker.say().status == "no_change" and len(partner.turns) == 2


def test_a_question_runs_commands_as_an_edit_does_and_what_they_write_is_thrown_away(talker, partner, project):
    talker.settings["permissions"] = "allow"
    partner.acts = [lambda turn, files: files.write("b.py", None) or running("rm b.py")(turn, files)]
    run = talker.say("Why?", "ask")
    assert (run.output, run.hunks, project.read("b.py")) == ("allow", [], b"b = 1\n")
