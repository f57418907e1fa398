"""Tasks in order over one copy."""

import json
import shutil
from pathlib import Path

from patchbay import discover_runs, run_team
from patchbay.settings.trust import set_trusted
from support.editor import Editor, until
from support.model import SUBMIT, ModelServer, Reply, edit


def outcomes(record):
    return [row["outcome"] for row in record.candidates]


def test_each_task_builds_on_the_last_and_all_land_as_one_commit(desk, project):
    desk.type("b.py", "b = 1", "b = 7")
    record = desk.team(
        ("shell:cp b.py c.py; echo copied '{topic}'", "Copy {topic}."),
        ("shell:sed -i s/b/c/ c.py; cat", "Rename what was {taskResult:task1}!"),
        inputs={"topic": "nothing"},
        given={"topic": "b.py"},
    )
    assert (record.status, record.backend, len(record.commits)) == ("applied", "team", 1)
    assert project.changed_lines(record.commit) == ["+c = 7"]
    assert record.output.startswith("## Task\n\nRename what was copied {topic}!\n\n## Context\n\nYou are bob")
    assert "task 1 (ann) was done. It changed c.py. Its result:\n```\ncopied {topic}\n```" in record.output
    assert [(row["name"], row["prompt"][:6]) for row in record.candidates] == [("ann", "Copy b"), ("bob", "Rename")]
    assert "-b = 7\n+c = 7\n" in desk.kept(record, "bob.patch")
    assert [run["log_dir"] for run in discover_runs("team")] == [str(Path(record.log).parent)]
    assert discover_runs("another") == []


def test_a_program_runs_a_team_and_it_lands_only_when_told(desk, project):
    agent = {"name": "ann", "backend": "shell:grep -o 'b = [0-9]' > b.py"}
    desk.file.write_text(json.dumps({"agents": [agent], "tasks": [{"agent": "ann", "description": "b = {value}"}]}))
    assert "value" in run_team(desk.file, folder=project.root).error
    assert "+b = 2" in run_team(desk.file, {"value": 2}, project.root).patch and project.read("b.py") == b"b = 1\n"
    assert run_team(desk.file, {"value": 3}, project.root, land=True).commit and project.read("b.py") == b"b = 3\n"


def test_the_prompt_has_the_agents_role_and_the_expected_output(desk):
    agent = {"name": "ann", "backend": "mock", "role": "{topic} critic", "goal": "Brevity", "background": "Editor"}
    task = {"agent": "ann", "description": "Sum up.", "expectedOutput": "A line on {topic}"}
    record = desk.team(agents=[agent], tasks=[task], inputs={"topic": "API"})
    assert record.status == "no_change"
    assert "Your role: API critic\nYour goal: Brevity\nYour background: Editor" in record.output
    assert record.output.endswith("## Expected output\n\nA line on API\n")


def test_a_failed_task_blocks_the_rest_and_refine_goes_on_from_it(desk, project, tmp_path):
    first = f"shell:echo once >> {tmp_path}/calls; mv b.py c.py; echo moved"
    second = ("shell:grep -q 'Try harder' || { echo half > d.py; echo no luck >&2; exit 3; }", "{taskResult:task1}")
    record = desk.team(first, second, "shell:echo 'c = 2' > c.py")
    assert (record.status, outcomes(record)) == ("failed", ["Submitted", "Failed", "Blocked"])
    assert "task 2 (bob) failed" in record.error and "no luck" in record.error and "task 3 (cy)" in record.error
    assert project.git("status", "--short") == "" and "+half" in desk.kept(record, "bob.patch")

    again = desk.refine(record, "Try harder.")
    assert (again.status, again.files_changed, project.read("c.py")) == ("applied", ["b.py", "c.py"], b"c = 2\n")
    assert ((tmp_path / "calls").read_text(), again.candidates[1]["prompt"]) == ("once\n", "moved")


def test_refine_of_a_proposal_goes_to_the_last_agent_that_changed_something(desk, project):
    desk.settings["review"] = "preview"
    record = desk.team("shell:echo 'b = 2' > b.py", ("shell:cat > seen.txt", "Note it."), "mock")
    desk.accept(desk.refine(record, "In French."))
    assert (desk.get(record).status, project.read("b.py")) == ("superseded", b"b = 2\n")
    assert b"2. Note it." in project.read("seen.txt") and b"In French." in project.read("seen.txt")


def test_the_check_and_the_repair_are_of_the_whole(desk, project):
    desk.settings["verify"] = {"command": "test -e c.py && grep -q 3 b.py || { echo wanted three; exit 1; }"}
    mends = "shell:touch c.py; grep -q 'wanted three' && echo 'b = 3' > b.py; echo mine"
    record = desk.team("shell:echo 'b = 2' > b.py", mends, "shell:echo the end")
    assert (record.status, record.verification.attempts, record.output) == ("applied", 2, "the end\n")
    assert project.read("b.py") == b"b = 3\n"


def test_nothing_runs_unless_every_backend_is_ready(desk, tmp_path):
    record = desk.team(f"shell:touch {tmp_path}/ran", "claude")
    assert "agent bob is not ready" in record.error and "ANTHROPIC_API_KEY" in record.error
    assert (record.candidates, (tmp_path / "ran").exists()) == ([], False)


def test_cancel_stops_the_task_at_work_and_those_to_come(desk, project, tmp_path):
    run = desk.start(
        "shell:echo 'b = 2' > b.py", f"shell:touch {tmp_path}/began; sleep 60", f"shell:touch {tmp_path}/ran"
    )
    until((tmp_path / "began").exists)
    run.cancel.stop()
    assert (desk.wait(run).status, outcomes(run.record)) == ("cancelled", ["Submitted", "Cancelled", "Blocked"])
    assert (project.read("b.py"), (tmp_path / "ran").exists()) == (b"b = 1\n", False)


def test_the_timeout_is_for_the_whole_team(desk):
    desk.settings["timeout"] = 1
    record = desk.team("shell:sleep 0.6", "shell:sleep 0.6", "mock")
    assert record.status == "failed" and "timed out after 1 s" in record.error


def test_the_budget_is_for_the_whole_team(desk, monkeypatch):
    with ModelServer([Reply([edit("b.py", f"{n}", f"{n + 1}"), SUBMIT]) for n in (1, 2, 3)]) as model:
        for name, value in model.env.items():
            monkeypatch.setenv(name, value)
        desk.settings |= {"budget_usd": 1.5, "prices": {"m": {"input": 1000, "output": 0}}}
        record = desk.team(*["openai:m"] * 3)
    assert (record.status, record.cost, len(model.requests)) == ("failed", 2, 2) and "budget" in record.error
    assert [each["cost"] for each in json.loads(desk.kept(record, "result.json"))["results"].values()] == [1, 1, None]


def test_an_untrusted_projects_own_team_file_is_held_back(desk, project, tmp_path):
    desk.file = project.root / "team.yaml"
    assert "patchbay trust" in desk.team(f"shell:touch {tmp_path}/ran").error and not (tmp_path / "ran").exists()
    desk.file.unlink()
    desk.file.symlink_to(tmp_path / "elsewhere.yaml")
    assert "patchbay trust" in desk.team("mock").error
    set_trusted(project.root, True)
    assert desk.team("mock").error is None


def test_an_editor_gets_a_record_for_a_bad_file_and_a_proposal_for_a_good_one(project, home):
    team = "[[agents]]\nname = 'ann'\nbackend = 'shell:head -3 | tail -1 > a.txt'\n[[tasks]]\nagent = 'ann'\n"
    project.commit({"team.toml": f"{team}description = '{{word}}'\n"})
    set_trusted(project.root, True)
    with Editor(project.root, ours=True, review="apply") as editor:
        assert "No such file" in editor.command("team", file="none.toml")["error"]
        assert "Unknown input 'word'" in editor.command("team", file="team.toml")["error"]
        apart = shutil.copy(project.root / "team.toml", home)
        record = editor.command("team", file=apart, inputs={"word": "hello"})
    assert record["project"] == str(project.root)
    assert (record["status"], record["kind"], record["hunks"][0]["new_text"]) == ("applied", "team", "hello\n")
