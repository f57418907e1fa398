"""The check, the reviewer, repairs and refinements."""

import json

import pytest

from patchbay import CodingAgentFactory, FeedbackGenerator, TurnOutcome
from patchbay.runs.checking.feedback import read_feedback
from support.desk import Desk
from support.model import SUBMIT, ModelServer, Reply, edit
from support.project import LINES

WANTS_3 = {"command": "touch junk; grep -q 3 n || { echo got $(cat n); false; }"}
COUNT_UP = "shell:echo $(($(cat n) + 1)) > n"


@pytest.fixture
def desk(project):
    project.commit({"n": "1\n", "a.py": LINES})
    return Desk(project.root, backend=COUNT_UP)


def verdict(**values):
    return json.dumps({"stop": True, "validity": "valid", "score": 0.9, "feedback": ""} | values)


def refine(desk, record, feedback=None):
    return desk.service.refine(record, feedback).result()


def test_a_failure_goes_back_on_the_debug_model_and_the_check_is_a_tool(project, desk, monkeypatch):
    replies = [[edit("n", "1", "2"), SUBMIT], [edit("n", "2", "3"), ("run_tests", {})], [SUBMIT]]
    with ModelServer([Reply(calls=calls) for calls in replies]) as model:
        for name, value in model.env.items():
            monkeypatch.setenv(name, value)
        desk.settings |= {"backend": "openai", "model": "quick", "debug_model": "careful", "verify": WANTS_3}
        record = desk.run(path="n")
    assert [request.json["model"] for request in model.requests] == ["quick", "careful", "careful"]
    assert "got 2" in model.requests[1].body
    assert (record.status, record.files_changed, record.steps) == ("applied", ["n"], 3)
    assert (record.verification.passed, record.verification.attempts, record.verification.failed_before) == (
        True,
        2,
        True,
    )


def test_a_change_that_breaks_the_check_or_removes_tests_waits_and_says_so(desk, project):
    project.commit({"test_n.py": "def test_n(): ...\n"})
    desk.settings |= {"backend": "shell:echo 2 > n; rm test_n.py", "verify": {"command": "grep 1 n", "attempts": 1}}
    record = desk.run()
    assert (record.status, record.verification.passed, record.verification.failed_before) == ("proposed", False, False)
    assert "test_n.py" in record.warnings[0]


def test_when_a_repair_fails_the_attempt_before_it_stands(desk):
    desk.settings |= {"backend": "shell:grep -q 1 n && echo 2 > n || { echo 9 > n; false; }", "verify": WANTS_3}
    record = desk.run()
    assert (record.status, record.hunks[0].new_text) == ("proposed", "2\n") and "broke off" in record.warnings[-1]


def test_setup_comes_first_and_a_check_has_a_time_limit(desk):
    desk.settings["verify"] = {
        "setup": "touch ready",
        "command": "test -e ready && sleep 60",
        "timeout": 0.5,
        "attempts": 1,
    }
    assert "verify.timeout" in desk.run().verification.output


@pytest.mark.parametrize("sandbox", ["auto", "none"])
def test_a_check_that_cannot_start_costs_no_repair_and_loses_no_change(desk, sandbox):
    desk.settings |= {"verify": {"command": ["no-such-checker"]}, "sandbox": sandbox}
    record = desk.run()
    assert (record.status, record.verification.passed, record.verification.attempts) == ("proposed", False, 1)
    assert "no-such-checker" in record.warnings[0]


def test_a_reviewer_drives_further_attempts_and_leaves_no_trace(project, desk):
    reviewer = f"shell:touch x; grep -q '^+3' && echo '{verdict()}' || echo '{verdict(stop=False, feedback='More.')}'"
    desk.settings["verify"] = {"reviewer": reviewer}
    record = desk.run()
    assert (record.status, record.files_changed, record.feedback.score, project.read("n")) == (
        "applied",
        ["n"],
        0.9,
        b"3\n",
    )


def test_a_review_that_cannot_be_read_is_never_a_pass(desk):
    desk.settings["verify"] = {"reviewer": "shell:echo Looks good to me"}
    record = desk.run()
    assert (record.status, record.feedback.validity, record.feedback.stop) == ("proposed", "unknown", False)


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        (f"Fine.\n```json\n{verdict()}\n```", (True, "valid", 0.9)),
        (verdict(validity="invalid"), (False, "invalid", 0.9)),
        (verdict(score="high"), (True, "valid", None)),
        (verdict(stop="no"), (False, "unknown", None)),
        ('{"stop": true}', (False, "unknown", None)),
    ],
)
def test_reading_a_verdict(reply, expected):
    feedback = read_feedback(TurnOutcome(reply))
    assert (feedback.stop, feedback.validity, feedback.score) == expected


def test_the_feedback_generator_alone():
    command = f"grep -c -e Goal-text -e Diff-text -e Check-text | grep -q 3 && echo '{verdict()}'"
    generator = FeedbackGenerator(CodingAgentFactory.build_config(f"shell:{command}"))
    assert generator.generate("Goal-text", "Diff-text", check_output="Check-text").stop
    assert FeedbackGenerator().config.agent_type == "claude_code"


def test_the_closing_json_is_the_structured_result_and_the_commit_message(project, desk):
    report = {"code_changes_summary": "raise n", "evaluation_script_path": "e.py", "evaluation_output": "ok"}
    record = desk.run(backend=f"shell:echo 2 > n; echo 'Done. {json.dumps(report)}'")
    assert record.structured == report and project.git("log", "-1", "--format=%s", record.commit) == "raise n"


@pytest.mark.parametrize("line", ["line_9 = 9", "line_6 = 6"])
def test_refine_goes_on_from_the_proposal_and_never_reverts_typing(project, desk, tmp_path, line):
    (tmp_path / "from_memory").write_text(LINES.replace("= 5\n", "= 500\n"))
    script = (
        f"grep -q 'Reviewer feedback' && grep -q '= 50$' a.py && grep -q mine a.py && cp {tmp_path}/from_memory a.py"
    )
    desk.settings |= {"review": "preview", "backend": f"shell:{script} || sed -i 's/= 5$/= 50/' a.py"}
    first = desk.run(path="a.py")
    desk.type("a.py", line, "mine")
    second = desk.accept(refine(desk, first, "More."))
    assert desk.text("a.py") == LINES.replace("= 5\n", "= 500\n").replace(line, "mine")
    assert desk.get(first).status == "superseded" and "yours were kept" in second.warnings[0]


def test_refine_after_a_conflict_starts_again_and_a_failed_one_keeps_the_proposal(desk):
    desk.settings["review"] = "preview"
    first = desk.run()
    desk.type("n", "1", "7")
    assert desk.accept(first).status == "conflict"
    second = refine(desk, first)
    assert second.hunks[0].new_text == "8\n"
    desk.settings["backend"] = "shell:false"
    assert (refine(desk, second).status, desk.get(second).status) == ("failed", "proposed")
