"""The base of live programs, with a stand-in that does on request what the real ones rarely do."""

import sys
from contextlib import suppress

import psutil
import pytest

from patchbay.backends.adapters import as_interface
from patchbay.backends.interface import CodingAgentConfig, Logged, Readiness, Turn, User, Workplace
from patchbay.backends.programs import live, program
from patchbay.backends.programs.call import ResumePoint
from patchbay.backends.programs.dialogue import Dialogue
from patchbay.backends.programs.live import LiveProgram
from patchbay.errors import Cancelled
from patchbay.process.cancel import Cancel
from patchbay.settings.model import Settings
from patchbay.workspace.copy import Copy
from support.editor import until

# It runs each prompt as Python, and then says who it is and what it resumed.
STAND_IN = """
import json, os, subprocess, sys, time
def send(**message): print(json.dumps(message), flush=True)
def receive(): return json.loads(sys.stdin.readline() or sys.exit())
if "lost" in sys.argv: sys.exit("no such session")
open("made.litter", "w").close()
while True:
    after = ""
    exec(receive().get("prompt", ""))
    send(done=[os.getpid(), *sys.argv[1:]], mark=os.urandom(4).hex())
    exec(after)
"""


class StandInDialogue(Dialogue):
    def open(self, call):
        pass

    def take_turn(self, call):
        self.send({"prompt": call.prompt})
        self.listen_until(call, lambda: call.finished)

    def interrupt(self, call):
        self.send({})

    def on_message(self, call, message):
        match message:
            case {"done": who, "mark": mark}:
                call.structured, call.finished = who, True
                call.keep_resume_point("kept", mark=mark)
            case {"ask": text}:
                self.answer_later(
                    text, lambda withdrawn: self.send({"answer": call.turn.user.ask(text, (), withdrawn)})
                )
            case {"withdraw": text}:
                self.withdraw(text)
            case {"say": text}:
                call.say(text)
            case {"tool": name}:
                call.act(name)
            case _:
                message["absent"]


class StandIn(LiveProgram):
    name = "stand_in"
    own_leftovers = ("*.litter",)

    def locate(self):
        return sys.executable

    def command(self, call):
        call.file("settings", self.option("settings", ""))
        return [self.program(), "-S", "-c", STAND_IN]

    def session_arguments(self, call):
        return [call.resumed.id] if call.resumed else []

    def dialogue(self, wire):
        return StandInDialogue(self, wire)


class WaitingUser(User):
    """One who never answers."""

    def __init__(self):
        self.questions_withdrawn = []

    def ask(self, question, options=(), withdrawn=None, several=False):
        with suppress(Cancelled):
            withdrawn.sleep(60)
        self.questions_withdrawn.append(question)


@pytest.fixture
def backend():
    return StandIn(CodingAgentConfig("stand_in"))


@pytest.fixture
def agent(backend, project, monkeypatch):
    monkeypatch.setattr(live, "GRACE_SECONDS", 0.5)
    with Copy(project.root, Settings(sandbox="none")) as copy:
        opened = backend.open(Workplace(copy))
        yield opened
        opened.close()


def take(agent, prompt="pass", after=None, emit=lambda _: None, **turn):
    return agent.take_turn(Turn(prompt, **{"resume": after and after.resume, **turn}), emit)


def test_a_process_goes_on_only_from_its_own_last_turn(agent):
    first = take(agent)
    second = take(agent, after=first, retold="sys.exit()")
    assert second.structured == first.structured
    rewound = take(agent, after=first)
    assert rewound.structured[1:] == ["kept"] and not psutil.pid_exists(first.structured[0])
    assert take(agent, "sys.exit()", retold="pass").structured[1:] == []


@pytest.mark.parametrize("change", [
    lambda agent, backend, patch: backend.config.agent_specific.update(settings="other"),
    lambda agent, backend, patch: backend.config.agent_specific.update(env={"KEY": "other"}),
    lambda agent, backend, patch: patch.setattr(backend.config, "model", "other"),
    lambda agent, backend, patch: patch.setattr(agent.workplace.files, "still_serves", lambda _: False),
])  # fmt: skip
def test_it_is_started_again_when_what_it_was_given_changes(agent, backend, monkeypatch, change):
    first = take(agent)
    change(agent, backend, monkeypatch)
    assert take(agent, after=first).structured[1:] == ["kept"]


def test_a_session_that_is_lost_is_retold(agent):
    outcome = take(agent, "sys.exit()", resume=str(ResumePoint("lost")), retold="pass")
    assert (outcome.error, outcome.structured[1:]) == (None, [])


def test_a_death_costs_one_turn_and_one_between_turns_costs_none(agent):
    first = take(agent, "after = 'receive(); os._exit(3)'")
    second = take(agent, after=first)
    assert second.structured[1:] == ["kept"]
    failed = take(agent, "send(say='Hm.'); sys.exit('out of memory')", after=second)
    assert failed.error == "stand_in exited with status 1: out of memory"
    assert take(agent, after=second).error is None


def test_garbage_is_logged(agent):
    events = []
    outcome = take(agent, "os.write(1, b'\\xff{\\n[1]\\n'); send(odd=1)", emit=events.append)
    log = "".join(event.text for event in events if isinstance(event, Logged))
    assert outcome.error is None and "[1]" in log and "not understood" in log


def test_a_flood_between_turns_neither_blocks_it_nor_is_kept(agent, tmp_path):
    flood = f"[os.write(to, b'x' * 999 + b'\\n') for to in (1, 2) * 10_000]; open('{tmp_path}/over', 'w')"
    first, events = take(agent, f"after = {flood!r}"), []
    until((tmp_path / "over").exists)
    assert take(agent, after=first, emit=events.append).structured == first.structured
    assert len(events) < 2000


@pytest.mark.parametrize(("prompt", "is_kept"), [
    ("send(say='Hm.'); receive()", True),
    ("send(say='Hm.'); time.sleep(99)", False),
    ("subprocess.Popen(['sleep', '99']); send(tool='sleep'); receive()", False),
])  # fmt: skip
def test_a_stopped_turn_keeps_the_process_if_it_obeys_and_has_started_nothing(agent, prompt, is_kept):
    first, cancel = take(agent), Cancel()
    with pytest.raises(Cancelled):
        take(agent, prompt, first, lambda event: isinstance(event, Logged) or cancel.stop(), cancel=cancel)
    assert psutil.pid_exists(first.structured[0]) == is_kept
    assert take(agent, after=first).error is None


def test_its_own_time_limit_ends_a_hang_even_if_it_reads_nothing(agent, backend):
    first = take(agent, "after = 'time.sleep(99)'")
    backend.config.agent_specific["timeout"] = 0.1
    assert "Raise backends.stand_in.timeout" in take(agent, "#" * 1_000_000, first).error


def test_a_question_ends_when_it_is_withdrawn_or_the_turn_is_over(agent):
    user = WaitingUser()
    take(agent, "send(ask='one'); send(ask='two'); send(withdraw='two'); receive()", user=user)
    assert user.questions_withdrawn == ["two", "one"]


def test_the_prepared_process_takes_the_first_turn_and_leaves_nothing(agent):
    files, before = agent.workplace.files, set(psutil.Process().children(recursive=True))
    agent.prepare()
    started = {each.pid for each in set(psutil.Process().children(recursive=True)) - before}
    assert take(agent).structured[0] in started and files.changes() == []
    agent.close()
    assert not any(map(psutil.pid_exists, started)) and list(files.scratch().iterdir()) == []


def test_a_python_caller_is_left_no_process(backend, project):
    interface = as_interface(backend)
    interface.initialize(str(project.root))
    result = interface.generate_code("pass")
    assert result.files_changed == [] and not psutil.pid_exists(result.metadata["structured"][0])


def test_a_login_is_probed_again_only_after_a_turn_that_failed(agent, backend, monkeypatch, tmp_path):
    def credentials():
        return Readiness(backend.probe({}, "-S", "-c", f"open('{tmp_path}/probes', 'a').write('.')").status == 0)

    monkeypatch.setattr(program, "_ANSWER_SECONDS", 0)
    monkeypatch.setattr(backend, "credentials", credentials)
    take(agent, "send(say='Hm.'); sys.exit(1)", take(agent, after=take(agent)))
    assert (tmp_path / "probes").read_text() == "."
    take(agent)
    assert (tmp_path / "probes").read_text() == ".."
