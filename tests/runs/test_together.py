"""Proposals that are checked together, and those that clash."""

import random

import pytest

from patchbay.landing.editor import Receipt
from patchbay.landing.finishing.report import FinishOptions
from patchbay.service.report import summary_of_several
from support.partner import Talker, until
from support.project import LINES


@pytest.fixture
def desk(project, partner):
    project.commit({"a.py": LINES})
    desk = Talker(project.root, sandbox="none")
    yield desk
    desk.service.close()


@pytest.fixture
def checks(desk, home):
    """Sets the check, and gives the number of times that it has run."""

    def use(command, **more):
        desk.settings["verify"] = {"command": f"echo >> {home}/checks; {command}", **more}
        return lambda: len((home / "checks").read_text())

    return use


def files(desk, *names):
    return [desk.change({name: "x\n"}) for name in names]


def codes(records):
    return [record.failure.code if record.failure else record.status for record in records]


def test_one_check_serves_all_and_finishing(desk, project, checks):
    runs, count = files(desk, "a", "b", "c"), checks("true")
    after = desk.service.together(runs, accepts=True)
    assert [(run.status, run.verification.passed, run.verification.stale) for run in after] == [("applied", 1, 0)] * 3
    assert len(desk.service.finish(project.root, FinishOptions()).commits) == 3 and count() == 1


@pytest.mark.parametrize("seed", range(3))
def test_earlier_ones_win_whatever_fails(desk, project, checks, seed):
    chance = random.Random(seed)
    pairs = [sorted(chance.sample(range(6), 2)) for _ in range(2)]
    runs, landed = files(desk, *(f"f{number}" for number in range(6))), []
    checks(" && ".join(f"! [ -e f{first} -a -e f{second} ]" for first, second in pairs))
    for number in range(6):
        landed += [] if any(second == number and first in landed for first, second in pairs) else [number]
    assert codes(desk.service.together(runs, True)) == [
        "applied" if n in landed else "fails_together" for n in range(6)
    ]


def test_the_culprits_agent_gets_the_failure_and_the_other_change(desk, project, partner, checks):
    partner.acts = [{"uses.py": "old_name()\n"}]
    first, second = desk.change({"renames.py": "new_name = 1\n"}), desk.say(conversation=None)
    checks("! [ -e uses.py -a -e renames.py ] || { echo no old_name; false; }", attempts=1)
    checked = desk.service.together([first, second], accepts=False)
    assert codes(checked) == ["proposed", "fails_together"] and not project.git("status", "-s")
    assert first.id in checked[1].error and checked[1].failure.remedies[0].command == "patchbay.refine"
    desk.service.refine(second, None).result()
    assert "no old_name" in partner.heard[-1] and "+new_name = 1" in partner.heard[-1]


def test_a_conflict_names_the_run_that_landed_and_a_culprit_is_in_nobodys_way(desk, checks):
    bad = desk.change({"a.py": ("line_2 = 2", "line_2 = 0"), "bad": "x\n"})
    good, late = (desk.change({"a.py": ("line_2 = 2", f"line_2 = {value}")}) for value in (7, 8))
    checks("! [ -e bad ]")
    after = desk.service.together([bad, good, late], accepts=True)
    assert codes(after) == ["fails_together", "applied", "conflict"] and after[2].status == "conflict"
    assert good.id in after[2].error and bad.id not in after[2].error and good.id in desk.accept(late).error


@pytest.mark.parametrize(("command", "code"), [("sleep 9", "check_cannot_run"), ("false", "fails_together")])
def test_nothing_lands_without_a_pass(desk, project, checks, command, code):
    runs = files(desk, "a", "b")
    checks(command, timeout=0.5)
    assert codes(desk.service.together(runs, accepts=True)) == [code] * 2 and not project.git("status", "-s")


def test_a_pull_during_the_check_has_it_run_again(desk, project, checks):
    runs = files(desk, "a", "b")
    pull = f"(cd {project.root} && touch pulled && git add pulled && git commit -qm Pulled)"
    checks(f"if [ -e pulled ]; then ! [ -e b ]; else {pull}; fi")
    assert codes(desk.service.together(runs, accepts=True)) == ["applied", "fails_together"]


def test_a_run_that_is_decided_is_refused_and_the_others_land_without_a_check(desk):
    first, second = files(desk, "a", "b")
    desk.reject(first)
    assert codes(desk.service.together([first, second, second], accepts=True)) == ["failed", "applied"]


def test_clashes_are_told_as_they_come_and_go_and_typing_makes_none(desk):
    first = desk.change({"a.py": ("line_2 = 2", "line_2 = 7")})
    desk.type("a.py", "line_9 = 9", "line_9 = 'mine'")
    beside = desk.change({"a.py": ("'mine'", "'theirs'")})
    second = desk.change({"a.py": ("line_2 = 2", "line_2 = 8")})
    until(lambda: desk.get(first).clashes == [{"run": second.id, "paths": ["a.py"]}])
    assert desk.get(beside).clashes == []
    desk.reject(second)
    until(lambda: desk.get(first).clashes == desk.get(second).clashes == [])


def test_those_after_a_landing_that_fails_wait_for_it(desk, project, monkeypatch):
    desk.open("a.py")
    runs = [desk.change({"a.py": ("line_2 = 2", "line_2 = 7")}), *files(desk, "b")]
    monkeypatch.setattr(desk.editor, "edit", lambda _, edits: [Receipt(refusal="no")] * len(edits))
    assert codes(desk.service.together(runs, accepts=True)) == ["failed"] * 2 and not project.git("status", "-s")


def test_the_inbox_tells_which_proposals_fail_and_claims_no_pass(desk, project, checks):
    def states():
        return [entry["state"] for entry in desk.service.inbox(project.root)]

    checks("! [ -e bad ] && ! [ -e a -a -e b ]", attempts=1)
    runs = files(desk, "a", "b", "bad")
    assert states() == ["ready for review", "ready for review", "check failed"]
    desk.service.together(runs[:2], accepts=False)
    assert states() == ["ready for review", "fails with the others", "check failed"]
    desk.service.together(runs[:2], accepts=True, branch="side")
    assert states() == ["fails on its branch", "check failed"]


def test_runs_for_a_branch_are_checked_together_on_that_branch(desk, project, checks):
    desk.accept(desk.change({"base": "x\n"}), branch="side")
    runs = [desk.change({name: "x\n"}, branch="side") for name in ("bad", "a", "b")] + files(desk, "b")
    checks("! [ -e bad -a -e base ] && ! [ -e a -a -e b ]")
    after = desk.service.together(runs, accepts=False)
    assert codes(after) == ["fails_together", "proposed", "fails_together", "proposed"]
    assert summary_of_several(after, accepts=False) == "2 of 4 runs passed, each with its branch."
