"""A live agent serves every turn of its conversation, and is no more than a cache of the stored ones."""

import json

import pytest

from patchbay import Backend, LiveAgent, TurnOutcome, register_agent
from patchbay.backends import registry
from patchbay.runs.refine import refinement
from support.desk import Desk
from support.model import ModelServer, Reply, edit


def refine(desk, record, feedback):
    return desk.runner.start(refinement(desk.host, record, feedback)).result()


def test_two_turns_reach_one_live_agent_and_another_conversation_gets_its_own(project, monkeypatch):
    monkeypatch.setattr(registry, "_registered", {})

    class Counter(LiveAgent):
        outlives_run, turns = True, 0

        def take_turn(self, turn, emit):
            self.turns += 1
            return TurnOutcome(f"Turn {self.turns}")

    @register_agent("counting")
    class Counting(Backend):
        def open(self, workplace):
            return Counter(workplace)

    project.commit({"n": "1\n"})
    desk = Desk(project.root, backend="counting")
    first, other = desk.run(), desk.run()
    second = refine(desk, first, "More.")
    assert [run.output for run in (first, other, second)] == ["Turn 1", "Turn 1", "Turn 2"]
    assert first.conversation == second.conversation != other.conversation


@pytest.mark.parametrize("is_dropped", [False, True])
def test_dropping_the_agent_between_turns_changes_nothing_that_the_user_sees(project, monkeypatch, is_dropped):
    project.commit({"n": "1\n"})
    replies = [
        Reply(calls=[edit("n", "1", "2")]), Reply(text="Two is the only even prime."),
        Reply(calls=[edit("n", "2", "3")]), Reply(text="Three it is."),
    ]  # fmt: skip
    with ModelServer(replies) as model:
        for name, value in model.env.items():
            monkeypatch.setenv(name, value)
        desk = Desk(project.root, backend="claude", review="preview")
        first = desk.run("Pick a prime.", path="n")
        if is_dropped:
            desk.host.conversations.drop_agents()
        second = refine(desk, first, "An odd one.")
    told = model.requests[2].json["messages"]
    assert (len(told) == 1) == is_dropped
    assert all(words in json.dumps(told) for words in ("Pick a prime.", "only even prime", "An odd one."))
    assert (second.output, second.warnings, desk.get(first).status) == ("Three it is.", [], "superseded")
    assert [(hunk.old_text, hunk.new_text) for hunk in second.hunks] == [("1\n", "3\n")]
    assert desk.accept(second).status == "applied" and project.read("n") == b"3\n"
