"""Paid work is never lost, a failure is never a change, and what an agent wrote comes back to it as it was."""

import json
import sqlite3
import sys
from contextlib import closing

import pytest

from patchbay.errors import Stopped
from patchbay.records import Selection
from patchbay.runs.request import Request
from patchbay.settings.folders import state_folder
from support.desk import Desk
from support.editor import until
from support.project import LINES

SET_5 = "sed -i 's/= 5$/= 50/' a.py"


@pytest.fixture
def desk(project):
    project.commit({"a.py": LINES, "b.py": "b = 1\n", "c/d.py": "d = 1\n"})
    return Desk(project.root, sandbox="none")


def refine(desk, record, script, feedback="More."):
    desk.settings["backend"] = f"shell:{script}"
    return desk.service.refine(desk.get(record), feedback).result()


def start(desk, script):
    desk.settings |= {"backend": f"shell:{script}", "review": "preview"}
    return desk.run()


@pytest.mark.parametrize("ending", ["failed", "timed out", "cancelled"])
def test_a_run_that_broke_off_keeps_its_patch_for_force(project, desk, tmp_path, ending):
    script = f"{SET_5}; touch {tmp_path}/done; {'false' if ending == 'failed' else 'sleep 100'}"
    run = desk.service.start(Request(project.root, "Go", backend=f"shell:{script}"))
    until((tmp_path / "done").exists)
    if ending != "failed":
        run.cancel.stop(Stopped("It timed out.") if ending == "timed out" else None)
    record = run.result()
    assert record.status == ("cancelled" if ending == "cancelled" else "failed") and "+line_5 = 50" in record.patch
    assert desk.accept(record).problems[0].code == "needs_force" and project.read("a.py").decode() == LINES
    taken = desk.accept(record, force=True)
    assert (taken.status, taken.problems, project.changed_lines(taken.commit)[1]) == ("applied", [], "+line_5 = 50")


def test_a_refinement_goes_on_from_work_that_broke_off(desk):
    failed = start(desk, f"{SET_5}; false")
    assert len(refine(desk, failed, "echo b = 2 > b.py").hunks) == 2
    assert "no hunk is left" in desk.accept(failed, force=True).error


@pytest.mark.parametrize("removal", ['"$PWD"', "../../files", ".git c", "../../start b.py"])
def test_a_copy_that_vanishes_is_an_error_and_the_next_is_whole(project, desk, removal):
    record = desk.run(backend=f"shell:{SET_5}; rm -rf {removal}")
    assert (record.status, record.patch) == ("failed", "") and "was removed during the run" in record.error
    assert desk.run(backend=f"shell:{SET_5}").files_changed == ["a.py"]


def test_the_deletion_of_a_whole_project_never_lands_unseen(project, desk):
    record = desk.run(backend="shell:rm -rf ./*")
    assert (record.status, record.problems[0].code) == ("proposed", "needs_review")
    assert desk.run(backend="shell:rm -r b.py c").status == "applied"


@pytest.mark.parametrize("value", ["'[' * 900 + ']' * 900", "'[' * 99999", "'1e999'", "'9' * 400", "'NaN'"])
def test_a_strange_reply_costs_no_edit_and_can_be_sent_on(desk, tmp_path, value):
    (tmp_path / "reply.py").write_text(f"""print('{{"code_changes_summary": "Fifty", "a": ' + {value} + '}}')""")
    record = desk.run(backend=f"shell:{SET_5}; {sys.executable} {tmp_path}/reply.py")
    assert record.status == "applied" and "[" * 40 not in json.dumps(record.to_json()["structured"], allow_nan=False)


@pytest.mark.parametrize(("table", "column"), [("runs", "record"), ("revisions", "changes"), ("landings", "changes")])
def test_a_damaged_run_is_named_and_holds_up_no_other(project, desk, table, column):
    damaged = desk.change({"a.py": LINES.replace("= 5", "= 50").replace("= 15", "= 0")}, review="preview")
    desk.accept(damaged, 1)
    with closing(sqlite3.connect(state_folder() / "runs.sqlite")) as database, database:
        database.execute(f"UPDATE {table} SET {column} = substr({column}, 1, 20)")
    assert desk.change({"b.py": "b = 2\n"}).status == "applied" and project.patchbay("log").returncode == 0
    told = f"{desk.get(damaged).error} {desk.accept(damaged).error} {desk.finish().error}"
    assert f"of run {damaged.id} is damaged" in told and project.blob("HEAD", "b.py") == b"b = 2\n"


def test_a_race_stores_no_selection_of_an_excluded_file(project, desk):
    project.write({".env": "WORD=canary\n"})
    selection = Selection(".env", (0, 0), (1, 0), "WORD=canary\n")
    request = Request(project.root, "Go", path=".env", selection=selection, diagnostics=("canary is unused",))
    assert "exclude" in desk.service.start_race(request, ["mock", "mock"]).result().error
    store = desk.host.store
    assert "canary" not in json.dumps([store.request(record.id) for record in store.newest([project.root])])


def test_what_looks_like_a_secret_is_shown_lands_and_reaches_the_agent_as_it_is(project, desk, tmp_path):
    code = "# -----BEGIN PRIVATE KEY-----\nVERIFY = False\nURL = 'postgres://app:example@localhost'\n"
    (tmp_path / "code").write_text(code)
    desk.settings["backend"] = f"shell:cat {tmp_path}/code"
    answer = desk.run("Default to postgres://app:example@db", kind="ask")
    assert answer.output == code
    refine(desk, answer, f"cat > {tmp_path}/prompt")
    assert code in (prompt := (tmp_path / "prompt").read_text()) and "redacted" not in prompt
    record = start(desk, f"cp {tmp_path}/code e.py")
    assert record.hunks[0].new_text == code and "+VERIFY = False" in record.patch


def test_a_refinement_that_changes_nothing_leaves_the_proposal_and_the_next_goes_on_from_it(desk):
    first = start(desk, SET_5)
    idle = refine(desk, first, "true")
    assert (idle.status, desk.get(first).status) == ("no_change", "proposed")
    second = refine(desk, idle, "echo b = 2 > b.py")
    assert (second.files_changed, desk.get(first).status) == (["a.py", "b.py"], "superseded")
    assert (refine(desk, second, "git checkout -q .").status, desk.get(second).status) == ("no_change", "superseded")


def test_a_commit_describes_the_whole_change_and_not_its_last_round(desk):
    def saying(summary):
        return f"""echo '{{"code_changes_summary": "{summary}"}}'"""

    first = start(desk, f"{SET_5}; {saying('feat(five): make it fifty.')}")
    second = refine(desk, first, f"echo b = 2 > b.py; {saying('Mend b')}")
    assert second.message == "feat(five): make it fifty.\n\n- Mend b"
    desk.settings["verify"] = {"command": "test -e repaired"}
    assert start(desk, f"grep -q 'check fails' && touch repaired && {saying('Repair')}; {SET_5}").message == "Change it"


def test_rejected_hunks_are_named_to_the_agent_and_never_come_back_unseen(desk, tmp_path):
    first = start(desk, f"{SET_5}; echo b = 2 > b.py")
    desk.reject(first, 2)
    script = f"cat > {tmp_path}/prompt; while [ ! -e {tmp_path}/go ]; do sleep 0.01; done; touch new"
    desk.settings |= {"backend": f"shell:{script}", "review": "apply"}
    second = desk.service.refine(desk.get(first), "More.")
    assert "+b = 2" in until(lambda: (tmp_path / "prompt").exists() and (tmp_path / "prompt").read_text())
    desk.reject(first)
    (tmp_path / "go").touch()
    assert (second.result().status, second.record.problems[0].code) == ("proposed", "needs_review")


def test_a_checks_colours_reach_neither_the_agent_nor_the_record(desk, tmp_path):
    desk.settings["verify"] = {"command": r"printf '\033[31mFAILED\033]0;title\007\033[0m'; false", "attempts": 2}
    record = start(desk, f"cat > {tmp_path}/prompt; {SET_5}")
    assert record.verification.output == "FAILED" and "\nFAILED\n" in (tmp_path / "prompt").read_text()
