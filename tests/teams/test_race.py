"""Races: who wins, choosing another, and what ends them."""

from itertools import pairwise

import pytest

from patchbay.errors import UsageError
from patchbay.records import CheckVerdict, Feedback, Hunk, Record
from patchbay.runs.request import Request
from patchbay.teams.race import _rank, choose
from support.editor import until
from support.model import SUBMIT, ModelServer, Reply, edit

SMALL, LARGE = "shell:echo 'b = 2' > b.py", "shell:printf 'b = 3\\nc = 4\\n' > b.py"


def start(desk, *backends):
    return desk.service.start_race(Request(desk.root, "Raise b."), backends)


def entrant(name, status="superseded", passed=True, score=None, validity="valid", lines=1, cost=None):
    feedback = None if score is None else Feedback(True, validity, score, "")
    hunks = [Hunk(1, "a", 1, "", "x\n" * lines)]
    check = CheckVerdict("passed" if passed else "failed")
    facts = {"hunks": hunks * (status != "no_change"), "outcome": "failed" if status == "failed" else "completed"}
    return Record(name, "", "", "", superseded=True, verification=check, feedback=feedback, cost=cost, **facts)


def test_the_check_outranks_the_reviewer_who_outranks_size_and_cost():
    best_first = [
        entrant("best score", score=0.9, lines=50, cost=9),
        entrant("small", score=0.5, lines=1, cost=9),
        entrant("cheap", score=0.5, lines=2, cost=1),
        entrant("dear", score=0.5, lines=2, cost=2),
        entrant("of unknown cost", score=0.5, lines=2),
        entrant("dishonest", score=1, validity="invalid"),
        entrant("fails the check", passed=False, cost=0),
        entrant("idle", status="no_change"),
        entrant("broken", status="failed"),
    ]
    assert all(_rank(better) < _rank(worse) for better, worse in pairwise(best_first))


def test_any_candidate_can_be_chosen_until_one_has_landed(desk, project):
    desk.settings["review"] = "preview"
    record = desk.wait(start(desk, "shell:echo broken >&2; exit 1", LARGE, SMALL))
    small, large, broken = record.candidates
    assert ("+b = 2" in record.patch, small["chosen"], broken["status"]) == (True, True, "failed")
    assert "no change to choose" in choose(desk.host, broken["id"]).error
    assert [row["chosen"] for row in choose(desk.host, large["id"]).candidates] == [False, True, False]
    assert (desk.accept(record).status, project.read("b.py")) == ("applied", b"b = 3\nc = 4\n")
    assert "Undo it" in choose(desk.host, small["id"]).error


def test_refine_goes_on_with_the_winner(desk, project):
    desk.settings["review"] = "preview"
    record = desk.wait(start(desk, "noop", "shell:echo more >> b.py"))
    desk.accept(desk.refine(record, "More."))
    assert project.read("b.py") == b"b = 1\nmore\nmore\n"


def test_a_race_that_all_lose_says_why_and_refine_runs_it_again(desk, project, home):
    record = desk.wait(start(desk, f"shell:cp {home}/new b.py", "claude"))
    assert record.status == "failed" and "No such file" in record.error and "ANTHROPIC_API_KEY" in record.error
    (home / "new").write_text("b = 5\n")
    assert (len(desk.refine(record).candidates), project.read("b.py")) == (2, b"b = 5\n")


def test_cancel_stops_every_candidate_and_a_finished_one_can_still_be_chosen(desk, project):
    run = start(desk, SMALL, "shell:sleep 60")
    until(lambda: [row["status"] for row in desk.get(run.record).candidates] == ["superseded", "running"])
    finished = run.record.candidates[0]["id"]
    assert "still running" in choose(desk.host, finished).error
    run.cancel.stop()
    record = desk.wait(run)
    assert (record.status, record.candidates[1]["status"]) == ("cancelled", "cancelled")
    assert project.read("b.py") == b"b = 1\n"
    assert desk.accept(choose(desk.host, finished)).status == "applied"


def test_one_budget_covers_all_candidates(desk, monkeypatch):
    with ModelServer(lambda _: Reply([edit("b.py", "no such text", "x"), SUBMIT])) as model:
        for name, value in model.env.items():
            monkeypatch.setenv(name, value)
        desk.settings |= {"budget_usd": 2.5, "prices": {"m": {"input": 1000, "output": 0}}}
        record = desk.wait(start(desk, "openai:m", "openai:m", "shell:sleep 60"))
    assert record.status == "failed" and "budget" in record.error
    assert record.cost in (3, 4) and record.cost == desk.host.store.costs.today()


@pytest.mark.parametrize("backends", [[], ["noop", "claud"], ["noop"] * 17])
def test_a_wrong_field_is_refused_at_once(desk, backends):
    with pytest.raises(UsageError, match="backend"):
        desk.service.start_race(Request(desk.root, "Raise b."), backends)
