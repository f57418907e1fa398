"""Reviewing what is uncommitted, writing a commit message, and resolving a merge conflict."""

import subprocess

import pytest

from patchbay.records import Selection
from patchbay.runs.request import Request
from patchbay.service.actions import with_action
from support.project import LINES


def job(talker, name, **request):
    settings = talker.host.settings(talker.root).settings
    return talker.service.start(with_action(Request(talker.root, "", **request), name, settings)).result()


def test_a_review_sees_all_that_is_uncommitted_and_nothing_that_is_excluded(talker, partner, project):
    project.commit({".env": "KEY=old\n", "gone.py": "gone = 1\n"})
    assert "nothing to review" in job(talker, "review").error
    project.write({"b.py": "b = 'staged'\n", "new.py": "new = 1\n", ".env": "KEY=canary\n", "lock": "x\n" * 30_000})
    project.git("add", "b.py")
    project.git("rm", "-q", "gone.py")
    talker.type("a.py", "line_3 = 3", "line_3 = 'unsaved'")
    run = job(talker, "review", path="a.py")
    assert all(words in partner.heard[0] for words in ("-b = 1", "'staged'", "+new = 1", "-gone = 1", "'unsaved'"))
    assert "KEY" not in partner.heard[0] and run.status == "answered" and "lock" in run.warnings[0]


@pytest.mark.parametrize(
    ("answer", "severity"),
    [
        ("b.py:1: error: It is negative.", "error"),
        ("- `b.py:1`: note: It is negative.", "information"),
        ("1. **b.py:1-2** \u2014 **Error**: It is negative.", "error"),
        ("* [b.py:1](b.py#L1) (warning) It is negative.", "warning"),
        ("### b/b.py, line 1: It is negative.", "warning"),
        ('{"findings": [{"path": "b.py", "line": 1, "message": "It is negative."}, 7]}', "warning"),
    ],
)
def test_findings_are_read_as_models_write_them(talker, partner, project, answer, severity):
    project.write({"b.py": "b = -1\n", ".env": "KEY=1\n"})
    partner.acts = [f"At 10:30 it fails.\nnone.py:1: error: No.\nb.py:9: No.\n.env:1: No.\n../x:1: No.\n{answer}"]
    assert job(talker, "review").findings == [
        {"path": "b.py", "line": 1, "text": "b = -1", "severity": severity, "message": "It is negative."}
    ]


@pytest.mark.parametrize("answer", ["{}", "```text\n{}\n```", "Here is the message:\n\n```\n{}\n```\nEnjoy."])
def test_a_commit_message_is_for_what_is_staged_and_follows_the_log(talker, partner, project, answer):
    project.commit({"c.py": ""}, "feat(c): add c\n\nSigned-off-by: Test <test@example.invalid>")
    project.write({"b.py": "b = 'staged'\n"})
    assert "Nothing is staged" in job(talker, "commit_message").error
    project.git("add", "b.py")
    project.write({"b.py": "b = 'later'\n"})
    partner.acts = [answer.format("fix(b): stage it\n\nBecause.")]
    run = job(talker, "commit_message")
    told = [words in partner.heard[0] for words in ("'staged'", "feat(c): add c", "'later'", "Signed-off")]
    assert told == [True, True, False, False] and run.output == run.message == "fix(b): stage it\n\nBecause."


@pytest.fixture
def merging(talker, project):
    def with_values(value):
        return {"a.py": LINES.replace("_2 = 2", f"_2 = {value}").replace("_18 = 18", f"_18 = {value}")}

    project.git("switch", "-qc", "other")
    project.commit(with_values("'theirs'"), "Use their word")
    project.git("switch", "-q", "main")
    project.commit(with_values("'ours'"), "Use our word")
    assert subprocess.run(["git", "merge", "other"], cwd=project.root, capture_output=True).returncode == 1


def at_line(line):
    return {"path": "a.py", "selection": Selection("a.py", (line, 0), (line, 0), "")}


def test_the_conflict_at_the_cursor_is_resolved_and_the_merge_stays_the_users(talker, partner, project, merging):
    assert "lines 2, 22" in job(talker, "resolve", **at_line(12)).error
    assert "no merge conflict" in job(talker, "resolve", path="b.py").error
    conflict = "<<<<<<< HEAD\nline_18 = 'ours'\n=======\nline_18 = 'theirs'\n>>>>>>> other\n"
    partner.acts = [{"a.py": (conflict, "line_18 = 'both'\n")}]
    run = job(talker, "resolve", **at_line(23))
    assert partner.turns[0].selection.text == conflict and run.warnings == []
    assert all(words in partner.heard[0] for words in ("Use their word", "Use our word", "-line_18 = 18"))
    assert talker.accept(run).status == "applied" and project.read("a.py").count(b"<<<<<<<") == 1
    assert project.git("status", "--porcelain") == "UU a.py"
    project.git("commit", "-qam", "Merge")
    assert [run.outcome for run in talker.finish().runs] == ["already_committed"]


def test_markers_that_are_left_do_not_land_unseen(talker, partner, merging):
    talker.settings["review"], partner.acts = "apply", [{"a.py": ("<<<<<<< HEAD\nline_2 = 'ours'\n", "")}]
    run = job(talker, "resolve", **at_line(2))
    assert (run.status, run.problems[0].code) == ("proposed", "needs_review")


def test_an_action_of_the_users_own_keeps_its_name(talker, partner):
    talker.settings["actions"] = [{"name": "review", "prompt": "My own words."}]
    assert job(talker, "review", path="b.py").job is None and "My own words." in partner.heard[0]
