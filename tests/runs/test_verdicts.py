"""A verdict is a fact about the tree that would land, and nobody waits for it."""

import shutil
import subprocess
import threading
from pathlib import Path

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

from patchbay.landing.finishing.report import FinishOptions
from patchbay.records import FileState
from patchbay.runs.checking import branch
from patchbay.store import tables
from support.partner import Talker, until
from support.project import LINES, Project

GOOD, BAD = {"a.py": ("line_2 = 2\n", "line_2 = 88\n")}, {"a.py": ("line_2 = 2\n", "line_2 = 'bad'\n")}


class Check:
    """It fails on the word bad, counts its runs, and can be held."""

    def __init__(self, talker, folder):
        self.folder, self.verify = folder, {"attempts": 1}
        talker.settings |= {"sandbox": "none", "verify": self.verify}
        self.use("! grep -l bad *.py")

    def use(self, command):
        wait = f"while [ -e {self.folder}/held ]; do sleep 0.02; done"
        self.verify["command"] = f"cat b.py >> {self.folder}/runs; echo started; {wait}; {command}"

    @property
    def runs(self):
        return (self.folder / "runs").read_text().splitlines() if (self.folder / "runs").exists() else []

    def hold(self):
        (self.folder / "held").touch()

    def release(self):
        (self.folder / "held").unlink()


@pytest.fixture
def check(talker, tmp_path):
    return Check(talker, tmp_path)


def now(talker, run):
    return talker.service.find("show", run.id, [])


def verdict(talker, run):
    found = now(talker, run).verification
    return found.state, found.stale


def codes(record):
    return [problem.code for problem in record.problems]


def being_checked(talker, partner, check, change, **request):
    check.hold()
    partner.acts, before = [change, *partner.acts], len(check.runs)
    run = talker.start(**request)
    until(lambda: len(check.runs) > before)
    return run


def test_any_file_makes_it_stale_and_is_named(talker, partner, check, project):
    partner.acts = [GOOD]
    run = talker.say()
    talker.type("b.py", "1", "2")
    project.write({"new/c.py": "", "junk.pyc": "", ".env": "A=1"})
    assert now(talker, run).verification.changed_since == ["b.py", "new/c.py"]
    talker.type("b.py", "2", "1")
    shutil.rmtree(project.root / "new")
    assert verdict(talker, run) == ("passed", False)
    (project.root / "b.py").chmod(0o755)
    other_process = Talker(project.root, **talker.settings)
    assert now(other_process, run).verification.changed_since == ["b.py"]


def test_another_command_makes_it_stale(talker, partner, check):
    partner.acts = [GOOD]
    run = talker.say()
    check.use("false")
    assert verdict(talker, run) == ("passed", True)


def test_a_passing_edit_is_checked_once_up_to_its_commit(talker, partner, check):
    partner.acts = [GOOD]
    run = talker.accept(talker.say())
    assert talker.service.finish(talker.root, FinishOptions()).commits
    assert verdict(talker, run) == ("passed", False) and len(check.runs) == 1


def test_a_failure_is_reused_for_a_while_and_a_later_pass_is_flaky(talker, partner, check, monkeypatch):
    check.use(f"test -e {check.folder}/lucky")
    partner.acts = [GOOD] * 3
    talker.say(conversation=None)
    assert talker.say(conversation=None).verification.failed_before and len(check.runs) == 2
    (check.folder / "lucky").touch()
    monkeypatch.setattr(tables, "_FAILURE_REUSED", 0)
    run = talker.say(conversation=None)
    assert run.verification.passed and run.verification.flaky and codes(run) == ["flaky"]


def test_the_diff_can_be_accepted_while_the_check_runs_and_that_ends_the_repairs(talker, partner, check):
    check.verify["attempts"] = 3
    run = being_checked(talker, partner, check, BAD)
    shown = now(talker, run.record)
    assert (shown.status, shown.verification.state, "bad" in shown.patch) == ("running", "running", True)
    until(lambda: "started" in Path(shown.log).read_text())
    assert Talker(talker.root).accept(shown).hunk_ids("applied")  # As another process would.
    check.release()
    assert (run.result().status, verdict(talker, shown), len(partner.turns)) == ("applied", ("failed", False), 1)
    assert run.record.verification.failed_before is False


def test_an_amendment_has_the_check_start_over_and_a_rejection_ends_it(talker, partner, check):
    run = being_checked(talker, partner, check, BAD)
    talker.service.amend(now(talker, run.record), "a.py", LINES.replace("= 2\n", "= 3\n"))
    until(lambda: len(check.runs) == 2)
    check.release()
    assert verdict(talker, run.result()) == ("passed", False)
    run = being_checked(talker, partner, check, GOOD, conversation=None)
    talker.service.reject(run.record)
    assert (run.result().status, run.record.verification.state) == ("rejected", "not_checked")


def test_a_repair_replaces_the_revision_that_was_shown(talker, partner, check):
    check.verify["attempts"], partner.acts = 2, [BAD, {"a.py": ("'bad'", "3")}]
    run = talker.say()
    for refused in (talker.service.accept(run, revision=1), talker.service.reject(run, revision=1)):
        assert codes(refused) == ["revision_replaced"] and refused.hunks[0].new_text == "line_2 = 3\n"
    talker.service.amend(run, "a.py", LINES.replace("= 2\n", "= 4\n"), revision=2)
    assert talker.service.accept(run, revision=2).status == "applied"


def test_a_decision_stops_a_repair_that_is_under_way(talker, partner, check, project):
    def repair(turn, files):
        talker.accept(now(talker, run.record))
        turn.cancel.sleep(60)

    check.verify["attempts"], partner.acts = 2, [BAD, repair]
    run = talker.start()
    assert (run.result().status, run.record.revision) == ("applied", 1) and b"bad" in project.read("a.py")


def test_a_cancel_during_the_check_leaves_an_unchecked_proposal(talker, partner, check):
    run = being_checked(talker, partner, check, GOOD, review="apply")
    run.cancel.stop()
    assert (run.result().status, run.record.verification.state) == ("proposed", "not_checked")


def test_the_next_turn_does_not_wait_for_the_check(talker, partner, check):
    first = being_checked(talker, partner, check, GOOD).record
    assert talker.say("Why?", "ask").status == "answered" and verdict(talker, first) == ("running", False)
    check.release()
    assert talker.service.verdict_of(first).verification.passed


def test_what_the_user_asks_for_is_checked_first(talker, partner, check):
    partner.acts = [{"b.py": "asked\n"}]
    asked = talker.say()
    under_way = being_checked(talker, partner, check, {"b.py": "under way\n"}, conversation=None)
    partner.acts = [{"b.py": "queued\n"}]
    queued = talker.start(conversation=None)
    until(lambda: queued.log.path.exists() and "Waiting for another" in queued.log.path.read_text())
    asking = threading.Thread(target=talker.service.check, args=[asked])
    asking.start()
    until(lambda: "Waiting for another" in Path(asked.log).read_text())
    check.release()
    asking.join(), under_way.result(), queued.result()
    assert check.runs == ["asked", "under way", "asked", "queued"]


def test_no_repair_is_paid_for_half_a_line_of_the_users(talker, partner, check):
    check.verify["attempts"], partner.acts = 3, [lambda *_: talker.type("b.py", "1", "bad") or GOOD]
    run = talker.say()
    assert (run.verification.state, len(partner.turns)) == ("failed", 1) and "your edits to b.py" in run.warnings[-1]


def test_the_agent_hears_how_the_check_failed_before(talker, partner, check):
    check.use("grep line_2 a.py; false")
    check.verify["attempts"], partner.acts = 2, [GOOD]
    talker.say()
    assert "line_2 = 2\n" in partner.heard[1].partition("already failed before your change")[2]


@pytest.mark.parametrize("recheck", [True, False])
def test_a_pull_has_open_proposals_checked_again_and_typing_only_marks_them(talker, partner, check, project, recheck):
    check.verify["recheck"], partner.acts = recheck, [GOOD]
    run = talker.say()
    talker.service.watch(talker.root)
    talker.type("b.py", "1", "2")
    until(lambda: talker.get(run).verification.stale)
    project.commit({"c.py": "bad\n"})
    if recheck:
        until(lambda: talker.get(run).verification.failed_before)
        assert verdict(talker, run) == ("failed", False) and len(partner.turns) == 1
    else:
        until(lambda: talker.get(run).verification.changed_since == ["b.py", "c.py"])
    assert len(check.runs) == (3 if recheck else 1)


@pytest.fixture
def pair(talker, partner, check):
    """Two runs that pass alone and fail together, both accepted."""
    check.use("! (grep -q 88 a.py && grep -q 2 b.py)")
    partner.acts = [GOOD, {"b.py": "b = 2\n"}]
    return [talker.say(conversation=None), talker.say(conversation=None)]


def test_finishing_does_not_break_the_branch_unless_forced(talker, pair):
    for run in pair:
        talker.accept(run)
    done = talker.service.finish(talker.root, FinishOptions())
    assert (done.commits, codes(done), [run.outcome for run in done.runs]) == ([], ["check_fails"] * 2, ["waiting"] * 2)
    assert len(talker.service.finish(talker.root, FinishOptions(), "never").commits) == 2
    assert talker.service.check_commit(talker.root, pair[1].id) and codes(talker.get(pair[1])) == ["check_fails"]


def test_a_run_that_was_accepted_while_it_read_failed_is_committed(talker, pair):
    talker.accept(pair[0])
    assert talker.service.check(pair[1]).verification.state == "failed"
    talker.accept(pair[1])
    assert len(talker.service.finish(talker.root, FinishOptions()).commits) == 2


def test_finishing_asks_before_a_slow_check_unless_the_verdict_is_known(talker, pair, monkeypatch):
    monkeypatch.setattr(branch, "QUICK_CHECK", 0)
    talker.accept(talker.service.check(pair[0]))
    assert talker.service.finish(talker.root, FinishOptions(), "ask").commits
    talker.accept(pair[1])
    (question,) = talker.service.finish(talker.root, FinishOptions(squash=True), "ask").problems
    assert [(one.argument["check"], one.argument["squash"]) for one in question.remedies] == [
        ("first", True), ("after", True),
    ]  # fmt: skip


def test_a_source_under_an_ignored_name_is_checked_carried_and_landed(talker, partner, project):
    project.commit({".gitignore": "lib/\n"})
    talker.settings["verify"] = {"command": "python3 -c 'from lib.util import n'"}
    partner.acts = [{"lib/util.py": "n = 1\n"}, {"b.py": "b = 2\n"}]
    for run in (talker.say(), talker.say()):
        assert (run.ignored, run.verification.passed) == (["lib/util.py"], True)
    talker.accept(run)
    assert (project.read("lib/util.py"), verdict(talker, run)) == (b"n = 1\n", ("passed", False))


def test_finishing_checks_the_commit_without_an_ignored_file_that_is_omitted(talker, partner, project):
    project.commit({".gitignore": "lib/\n"})
    talker.settings["verify"] = {"command": "python3 b.py"}
    partner.acts = [{"lib/util.py": "n = 1\n", "b.py": "from lib.util import n\n"}]
    run = talker.accept(talker.say())
    assert codes(talker.service.finish(talker.root, FinishOptions(omit=run.ignored))) == ["check_fails"]
    assert talker.service.finish(talker.root, FinishOptions(add=run.ignored)).commits


def test_a_verdict_that_is_looked_up_still_says_that_the_check_failed_before(talker, partner, project):
    talker.settings["verify"], partner.acts = {"command": "false", "attempts": 1}, [GOOD]
    run = talker.say()
    project.write({"c.py": ""})
    talker.service.check(run)
    (project.root / "c.py").unlink()
    run = now(talker, run)
    assert (run.verification.stale, run.verification.failed_before, codes(run)) == (
        False,
        True,
        ["check_failed_before"],
    )


def test_an_agent_that_leaves_an_old_failure_alone_is_not_asked_again(talker, partner):
    talker.settings["verify"], partner.acts = {"command": "false", "attempts": 5}, [GOOD]
    found = talker.say().verification
    assert (found.state, found.failed_before, found.attempts, len(partner.turns)) == ("failed", True, 2, 2)


def test_an_agents_own_try_is_the_verdict_if_it_stops_there(talker, partner, check):
    def try_twice(turn, files):
        for text in (b"bad\n", b"good\n"):
            files.write("b.py", FileState(text))
            results.append(turn.run_check()[0])
        return "Done."

    results, partner.acts = [], [try_twice]
    assert (verdict(talker, talker.say()), results, check.runs) == (("passed", False), [False, True], ["bad", "good"])


def test_in_current_mode_the_commit_comes_first_and_a_failure_is_told(talker, pair, project):
    talker.settings["git"] = {"mode": "current"}
    talker.service.watch(talker.root)
    until(lambda: talker.service._watches[talker.root]._last_finished is not None)
    assert all(talker.accept(run).branch_commit for run in pair)
    until(lambda: "check_fails" in codes(talker.get(pair[1])))


# The sum of all numbers must be even, so every file and every hunk counts.
EVEN = "cat *.n | awk '{sum += $2} END {exit sum % 2}'"
NAMES, ROWS, VALUES = st.sampled_from(["a.n", "b.n", "c.n"]), st.sampled_from([0, 3, 6]), st.integers(1, 4)


def with_row(text, row, value):
    lines = (text or "".join(f"row{n} 0\n" for n in range(8))).splitlines(keepends=True)
    return "".join([*lines[:row], f"row{row} {value}\n", *lines[row + 1 :]])


class Day(RuleBasedStateMachine):
    def __init__(self, partner, folders, passes):
        super().__init__()
        self.partner, self.folders, self.passes = partner, folders, passes
        self.project, self.runs = Project(self.folders.mktemp("day").resolve()), []
        self.project.commit({name: with_row("", 0, 0) for name in ("a.n", "b.n")})
        self.user = Talker(self.project.root, sandbox="none", verify={"command": EVEN, "attempts": 1})

    def teardown(self):
        self.user.service.close()

    @rule(edits=st.lists(st.tuples(NAMES, ROWS, VALUES), min_size=1, max_size=2), goes_on=st.booleans())
    def run(self, edits, goes_on):
        def act(_, files):
            changed = {}
            for name, row, value in edits:
                state = files.read(name)
                changed[name] = with_row(changed.get(name) or (state and state.data.decode()), row, value)
            return changed

        self.partner.acts = [act]
        self.runs.append(self.user.say(**{} if goes_on else {"conversation": None}))

    @rule(row=ROWS, value=VALUES, saves=st.booleans())
    def type(self, row, value, saves):
        self.user.open("a.n")
        self.user.editor.set(self.project.root / "a.n", with_row(self.user.text("a.n"), row, value))
        if saves:
            self.user.save_all()

    @rule(row=ROWS, value=VALUES)
    def pull(self, row, value):
        self.project.write({"b.n": with_row(self.project.read("b.n").decode(), row, value)})
        self.project.git("commit", "-qm", "Theirs", "--allow-empty", "b.n")

    @rule(
        command=st.sampled_from(["accept", "reject", "undo", "reopen", "check"]),
        which=st.integers(1, 3),
        is_whole=st.booleans(),
    )
    def decide(self, command, which, is_whole):
        if self.runs and (run := self.user.get(self.runs[-min(which, len(self.runs))])).hunks:
            hunks = [] if is_whole or command == "check" else [[run.hunks[0].id]]
            getattr(self.user.service, command)(run, *hunks)

    @invariant()
    def each_fresh_pass_is_true(self):
        for run in self.user.service.recent([self.project.root], 20):
            if run.verification and run.verification.passed and not run.verification.stale:
                self.passes.append(run.id)
                assert subprocess.run(EVEN, shell=True, cwd=self.landed(run)).returncode == 0

    def landed(self, run):
        """A fresh folder, made from what the user sees and the record alone."""
        folder = self.folders.mktemp("landed")
        texts = {file.name: file.read_text() for file in self.project.root.glob("*.n")}
        texts |= {path.name: buffer.text for path, buffer in self.user.editor.open.items()}
        for hunk in (hunk for hunk in run.hunks if hunk.id in run.undecided_ids()):
            lines = texts.get(hunk.path, "").splitlines(keepends=True)
            lines[hunk.line - 1 : hunk.line - 1 + max(hunk.old_text.count("\n"), hunk.new_text.count("\n"))] = [
                hunk.new_text
            ]
            texts[hunk.path] = "".join(lines)
        for name, text in texts.items():
            (folder / name).write_text(text)
        return folder


def test_a_fresh_pass_is_true_after_any_sequence(partner, tmp_path_factory):
    passes, effort = [], settings(max_examples=12, stateful_step_count=12)
    run_state_machine_as_test(lambda: Day(partner, tmp_path_factory, passes), settings=effort)
    assert len(set(passes)) > 3
