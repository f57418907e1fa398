"""Agents at once: their messages, their remote, and the merge."""

import json

import pytest

from support.copies import need
from support.editor import until

SUBMIT = ("submit", {"summary": "Do it"})
WAIT = "patchbay-message read --wait 30"


def sets(number, value):
    return f"sed -i 's/^line_{number} = .*/line_{number} = {value}/' a.py"


def result(desk, record):
    return json.loads(desk.kept(record, "result.json"))


def test_changes_to_one_file_are_merged_and_checked_together(desk, project, monkeypatch):
    monkeypatch.setenv("SOME_API_KEY", "sk-not-for-any-file-1234")
    desk.settings["verify"] = {"command": "grep -q ann a.py && grep -q bob a.py"}
    leaks = "echo $SOME_API_KEY | tee key.txt; patchbay-message send all $SOME_API_KEY"
    record = desk.team(f"shell:{sets(2, 'ann')}; {leaks}", f"shell:{sets(3, 'bob')}", mode="coop")
    assert (record.status, record.verification.attempts) == ("applied", 1)
    assert b"line_2 = ann\nline_3 = bob\n" in project.read("a.py")
    assert "+line_3 = bob" in desk.kept(record, "bob.patch") and "= ann" not in desk.kept(record, "bob.patch")
    assert {name: each["status"] for name, each in result(desk, record)["results"].items()} == dict.fromkeys(
        ("ann", "bob"), "Submitted"
    )
    assert not any("sk-not" in desk.kept(record, name) for name in ("ann.patch", "ann.log", "result.json"))


@pytest.mark.parametrize("sandbox", ["bubblewrap", "none"])
def test_a_program_and_a_model_talk(desk, project, sandbox, monkeypatch):
    need("bwrap" if sandbox == "bubblewrap" else "sh", monkeypatch)
    desk.settings["sandbox"] = sandbox
    program = (
        f"shell:{WAIT} > heard.txt; patchbay-message send bbo hi 2>> heard.txt; patchbay-message send bob -é '$(x)'"
    )
    model = desk.scripted(
        "bob", ("send_message", {"to": "ann", "text": "Use port 80"}), ("read_messages", {"wait": 30})
    )
    record = desk.team(program, model, mode="coop")
    assert project.read("heard.txt").startswith(b"From bob: Use port 80\npatchbay-message: Unknown teammate 'bbo'")
    assert result(desk, record)["messages"] == [
        {"from": "bob", "to": "ann", "text": "Use port 80"},
        {"from": "ann", "to": "bob", "text": "-é $(x)"},
    ]


def test_a_runner_plugin_learns_its_channels_and_talks(desk, project, home, monkeypatch):
    (home / "talker.py").write_text(
        "class Talker:\n"
        "    def run(self, task, image, timeout):\n"
        "        self.send_message(to_agent='bob', message=f\"{task['messaging_enabled']} {task['git_enabled']}\")\n"
        "        return {'status': 'Submitted', 'log': self.read_messages(30)}\n"
    )
    monkeypatch.syspath_prepend(home)
    monkeypatch.setenv("PYTHONPATH", str(home))
    bob = f"shell:{WAIT} > heard.txt; patchbay-message send ann Thanks"
    record = desk.team("talker:Talker", bob, mode="coop", git=True)
    assert project.read("heard.txt") == b"From ann: True True\n"
    assert "From bob: Thanks" in desk.kept(record, "ann.log")


def test_nobody_waits_for_a_teammate_who_has_finished(desk):
    record = desk.team("shell:patchbay-message read --wait 600", "noop", mode="coop")
    assert "The others have finished." in record.output


def test_both_channels_can_be_off(desk):
    model = desk.scripted("bob", ("send_message", {"to": "ann", "text": "hi"}), ("push_changes", {"message": "m"}))
    record = desk.team("shell:command -v patchbay-message; git remote", model, mode="coop", messaging=False)
    assert record.candidates[0]["output"] == ""
    assert all(
        f"{name} failed: Unknown tool" in desk.kept(record, "bob.log") for name in ("send_message", "push_changes")
    )


def test_work_goes_round_through_the_remote_and_is_merged_from_what_was_shared(desk, project):
    """Each edits the line that the last one wrote, which would conflict from the common start."""
    ann = (
        "shell:echo ann > new.txt; git add -A; git commit -qm New; git push -q origin ann; patchbay-message send bob go"
    )
    bob = desk.scripted(
        "bob",
        ("read_messages", {"wait": 30}),
        ("pull_changes", {"branch": "ann"}),
        ("edit_file", {"file_path": "new.txt", "old_text": "ann", "new_text": "ann bob"}),
        ("push_changes", {"message": "Add bob"}),
        ("send_message", {"to": "cy", "text": "go"}),
        SUBMIT,
    )
    cy = f"shell:{sets(1, 'cy')}; git commit -qam Own; {WAIT}; git pull --no-edit origin bob"
    cy += " && sed -i 's/$/ cy/' new.txt"
    record = desk.team(ann, bob, cy, mode="coop", git=True)
    assert (record.error, project.read("new.txt"), result(desk, record)["conflicts"]) == (None, b"ann bob cy\n", [])
    assert record.files_changed == ["a.py", "new.txt"]
    assert (project.git("remote"), project.git("branch", "--format=%(refname:short)")) == ("", "main")


def test_a_conflict_goes_back_to_the_later_agent(desk, project):
    bob = "shell:if grep -q '+b = bob'; then sed -i 's/$/ + bob/' b.py; else echo 'b = bob' > b.py; touch c.py; fi"
    record = desk.team("shell:echo 'b = ann' > b.py", bob, mode="coop")
    assert (record.files_changed, project.read("b.py")) == (["b.py", "c.py"], b"b = ann + bob\n")
    assert result(desk, record)["conflicts"] == [{"agent": "bob", "with": ["ann"], "files": ["b.py"], "resolved": True}]
    assert any("conflicting changes to b.py" in warning for warning in record.warnings)


@pytest.mark.parametrize(
    ("ann", "bob"),
    [
        ("echo ann >> b.py", "printf 'b = 1\\nbob\\n' > b.py"),
        ("echo ann > new.txt", "test -e new.txt || echo bob > new.txt"),
        ("rm b.py", "sed -i s/1/bob/ b.py"),
        ("echo ann > new", "mkdir new && echo bob > new/file"),
    ],
    ids=["overwrites", "gives up", "deleted", "file and folder"],
)
def test_a_conflict_that_stays_is_shown_and_nothing_is_lost(desk, project, ann, bob):
    record = desk.team(f"shell:{ann}", f"shell:touch also.txt; {bob}", mode="coop")
    assert (record.status, project.git("status", "--short")) == ("proposed", "")
    assert "conflict" in record.error and "bob.patch" in record.error
    assert record.patch == desk.kept(record, "ann.patch") and "bob\n" in desk.kept(record, "bob.patch")


def test_the_others_work_is_offered_when_one_fails_but_does_not_land_unseen(desk, project):
    bob = "shell:grep -q Again && touch c.py"
    record = desk.team("shell:echo 'b = 2' > b.py", bob, mode="coop")
    assert (record.status, result(desk, record)["left_out"]) == ("proposed", ["bob"])
    assert "task 2 (bob) failed" in record.error
    again = desk.refine(record, "Again.")
    assert (again.status, again.files_changed) == ("applied", ["b.py", "c.py"])


def test_what_the_user_saves_meanwhile_is_kept(desk, project, tmp_path):
    bob = desk.scripted("bob", ("write_file", {"file_path": "c.py", "contents": "c = 1\n"}), SUBMIT)
    run = desk.start(
        f"shell:{sets(1, 0)}; cd {tmp_path}; touch began; until test -e go; do sleep 0.05; done", bob, mode="coop"
    )
    until((tmp_path / "began").exists)
    project.write({"a.py": project.read("a.py") + b"mine = 1\n"})
    (tmp_path / "go").touch()
    assert project.changed_lines(desk.wait(run).commit) == ["-line_1 = 1", "+line_1 = 0", "+c = 1"]
    assert project.read("a.py").endswith(b"mine = 1\n")


def test_cancel_stops_all_and_keeps_what_each_had_done(desk, tmp_path):
    waits = desk.scripted("bob", ("read_messages", {"wait": 600}))
    run = desk.start(f"shell:echo half > c.py; touch {tmp_path}/began; sleep 60", waits, mode="coop")
    until((tmp_path / "began").exists)
    run.cancel.stop()
    record = desk.wait(run)
    assert {record.status, *(row["status"] for row in record.candidates)} == {"cancelled"}
    assert "+half" in desk.kept(record, "ann.patch")
