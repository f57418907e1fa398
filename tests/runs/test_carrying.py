"""No work is lost and no line lands twice, whenever the user decides on a conversation's turns."""

import os
import threading

import pytest

from patchbay import TurnOutcome
from patchbay.records import FileState
from patchbay.runs.request import Request
from support.desk import backend_that
from support.partner import until
from support.project import LINES

TWO, NINE = {"a.py": ("line_2 = 2\n", "line_2 = 88\n")}, {"a.py": ("line_9 = 9\n", "line_9 = 99\n")}
BOTH = {"a.py": LINES.replace(*TWO["a.py"]).replace(*NINE["a.py"])}
LOW, HIGH = (LINES.replace(f"line_{n} = {n}\n", f"line_{n} = {n}\ncharge()\n") for n in (15, 3))


def new_lines(record):
    return [hunk.new_text for hunk in record.hunks]


@pytest.mark.parametrize(("wanted", "proposed"), [(HIGH, ["charge()\n", ""]), (LINES, [""])], ids=["moved", "gone"])
def test_a_turn_is_measured_from_what_was_accepted_while_it_ran(talker, partner, project, wanted, proposed):
    partner.acts = [{"a.py": LOW}, lambda *_: talker.accept(first) and {"a.py": wanted}]
    first = talker.say()
    second = talker.say()
    assert new_lines(second) == proposed and talker.accept(second).status == "applied"
    assert project.read("a.py").decode() == wanted


def test_what_is_rejected_or_amended_while_the_next_turn_runs_holds_there_too(talker, partner):
    def decide(*_):
        talker.service.reject(first, [1])
        talker.service.amend(first, "a.py", LINES.replace("= 9\n", "= 97\n"))
        return {"b.py": "b = 2\n"}

    partner.acts = [BOTH, decide]
    first = talker.say()
    assert new_lines(talker.say()) == ["line_9 = 97\n", "b = 2\n"]


@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
def test_a_turn_that_broke_off_and_the_one_before_it_land_in_any_order(talker, partner, project, order):
    def move_and_fail(_, files):
        files.write("a.py", FileState(HIGH.encode()))
        return TurnOutcome(error="It broke.")

    partner.acts = [{"a.py": LOW}, move_and_fail]
    runs = talker.say(), talker.say()
    for index in order:
        talker.accept(runs[index], force=True)
    assert project.read("a.py").decode() == HIGH


def test_a_queued_turn_works_on_what_the_last_one_landed_in_a_buffer(talker, partner):
    go_on, talker.settings["review"] = threading.Event(), "apply"
    talker.open("a.py")
    partner.acts = [lambda *_: go_on.wait() and TWO, {"a.py": ("88", "89")}]
    talker.start()
    until(lambda: partner.turns)
    queued = talker.start()
    go_on.set()
    assert queued.result().status == "applied" and "89" in talker.text("a.py")
    assert "has edited" not in partner.heard[1]


def test_an_amendment_outlasts_any_number_of_turns_until_the_user_lets_it_go(talker, partner):
    partner.acts = [TWO, {"b.py": "b = 2\n"}, {"a.py": ("= 5\n", "= 55\n")}, BOTH, BOTH, {"a.py": ("= 7\n", "= 77\n")}]
    talker.service.amend(talker.say(), "a.py", LINES.replace("= 2\n", "= 'mine'\n"))
    talker.say(), talker.say()
    kept = talker.say()
    assert "line_2 = 'mine'\n" in new_lines(kept)
    talker.service.refine(kept, None, force=True).result()
    assert "line_2 = 88\n" in new_lines(talker.say())


def test_a_hunk_in_conflict_stays_open_when_a_later_turn_takes_the_others(talker, partner):
    partner.acts = [BOTH, {"b.py": "b = 2\n"}]
    first = talker.say()
    talker.type("a.py", "line_9 = 9", "line_9 = 'mine'")
    second, left = talker.say(), talker.get(first)
    assert new_lines(second) == ["line_2 = 88\n", "b = 2\n"] and first.id in second.warnings[0]
    assert (left.status, [hunk.id for hunk in left.hunks], "88" in left.patch) == ("conflict", [2], False)
    assert talker.service.sides(left, "a.py").after == LINES.replace(*NINE["a.py"])
    assert len(talker.service.rewind(first).hunks) == 2
    talker.type("a.py", "'mine'", "9")
    assert talker.accept(first).status == "applied" and talker.text("a.py") == BOTH["a.py"]


def test_each_branch_keeps_its_own_proposal(talker, partner, project):
    partner.acts = [TWO, {"b.py": "b = 2\n"}, NINE]
    project.git("branch", "hotfix")
    first = talker.say()
    project.git("switch", "-q", "hotfix")
    second = talker.say()
    assert new_lines(second) == ["b = 2\n"] and talker.get(first).status == "proposed"
    project.git("switch", "-q", "main")
    assert new_lines(talker.say()) == ["line_2 = 88\n", "line_9 = 99\n"] and talker.get(second).status == "proposed"


def test_a_rewound_proposal_comes_back_in_place_of_the_one_that_it_holds(talker, partner):
    partner.acts = [TWO, NINE]
    first, second = talker.say(), talker.say()
    talker.service.rewind(first)
    assert talker.accept(second).problems[0].remedies[0].command == "patchbay.reopen"
    back = talker.service.reopen(talker.service.find("reopen", None, [talker.root]))
    assert (back.id, back.status, talker.get(first).status) == (second.id, "proposed", "superseded")
    assert talker.service.conversations([talker.root], 1)[0]["runs"] == [first.id, second.id]


def test_a_landing_that_is_no_longer_in_the_files_can_be_accepted_again(talker, partner, project):
    partner.acts = [{**BOTH, "new.py": "n = 1\n"}]
    talker.open("a.py")
    run = talker.accept(talker.say())
    assert "no hunk is left" in talker.accept(run).error
    talker.editor.open.clear()  # "Don't save".
    os.unlink(project.root / "new.py")
    project.write({"a.py": LINES.replace("= 9\n", "= 'mine'\n")})
    assert talker.service.accept(talker.service.find("accept", None, [talker.root])).status == "applied"
    assert project.read("a.py").decode() == LINES.replace("= 9\n", "= 'mine'\n").replace(*TWO["a.py"])
    assert project.read("new.py") == b"n = 1\n"


def test_hunks_are_undone_and_redone_one_by_one(talker, partner, project):
    partner.acts = [{**BOTH, "b.py": "b = 2\n"}]
    run = talker.accept(talker.say())
    assert talker.service.undo(run, [1]).status == "applied"
    assert project.read("a.py").decode() == LINES.replace(*NINE["a.py"])
    assert "none of those" in talker.service.undo(run, [1]).error
    assert talker.undo(run).status == "undone" and not project.git("status", "--porcelain")
    assert talker.redo(run).hunk_ids("applied") == {2, 3} and talker.redo(run).hunk_ids("applied") == {1, 2, 3}
    assert project.read("a.py").decode() == BOTH["a.py"]


def test_a_commit_names_its_run_and_a_run_its_conversation(talker, partner):
    partner.acts = ["Fine.", TWO]
    first, second = talker.say(), talker.accept(talker.say())
    for commit in (second.commit, talker.finish().commits[0][:9]):
        assert talker.service.find("show", commit, [talker.root]).id == second.id
    assert talker.say(conversation=second.id).conversation == first.id


def test_rejecting_only_what_is_new_goes_back_to_the_earlier_round(talker, partner):
    partner.acts = [TWO, {"a.py": LINES.replace("line_2 = 2", "line_2 = 77").replace(*NINE["a.py"])}]
    talker.say()
    record = talker.service.reject(talker.say(), [1], only_new=True)
    assert new_lines(record) == ["line_2 = 88\n", "line_9 = 99\n"]
    record = talker.service.reject(record, [record.hunks[1].id], only_new=True)
    assert [hunk.state for hunk in record.hunks] == ["pending", "rejected"]


def test_a_conversation_keeps_its_model_when_another_backend_is_selected(talker, partner):
    talker.settings["model"] = "chosen"
    talker.say()
    talker.settings |= {"backend": "shell:true", "model": None}
    assert [(run.backend, run.model) for run in (talker.say(), talker.say())] == [("partner", "chosen")] * 2


def test_an_amendment_stays_with_its_candidate(talker):
    backends = [backend_that(lambda copy, n=n: copy.write("b.py", FileState(b"b = %d\n" % n))) for n in (2, 3)]
    race = talker.service.start_race(Request(talker.root, "Race."), backends).result()
    winner, loser = (talker.host.store.get(row["id"]) for row in race.candidates)
    talker.service.amend(race, "b.py", "b = 'mine'\n")
    assert "mine" not in talker.service.choose(loser).patch and "mine" in talker.service.choose(winner).patch
