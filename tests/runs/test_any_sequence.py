"""Whatever the user and the agent do, in whatever order, the user's work is kept and the commits are right."""

import ast
import itertools
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from patchbay.records import FileState
from support.copies import agent
from support.desk import Desk
from support.partner import Talker
from support.project import Project
from support.working_day import formatted

EFFORT = int(os.getenv("PATCHBAY_TEST_EFFORT", "1"))  # Multiplies the number of examples.
AGENTS_GIT = ["commit -am Mine", "checkout -- .", "stash", "reset --hard", "switch team", "merge team", "rebase team"]
places, widths = st.integers(0, 8), st.integers(0, 2)


def spliced(text, place, width, new):
    lines = text.splitlines(keepends=True)
    lines[place : place + width] = [new]
    return "".join(lines)


def users_lines(text):
    return set(re.findall(r"user \d+", text))


def agents_lines(text):
    return set(re.findall(r"agent \d+", text))


class Day(RuleBasedStateMachine):
    """Each line that the user or the agent writes is unique, so it can be followed."""

    def __init__(self, partner):
        super().__init__()
        self.project, self.partner = Project(Path(tempfile.mkdtemp()).resolve()), partner
        self.project.commit({"a.py": "".join(f"start {n}\n" for n in range(6))})
        self.project.git("switch", "-qc", "team")
        self.project.commit({"theirs.txt": "A teammate's work\n"})
        self.project.git("switch", "-q", "main")
        self.desk = Talker(self.project.root, sandbox="none", history="on")
        self.desk.open("a.py")
        self.numbers, self.runs, self.branches = itertools.count(), [], ["main"]
        self.typed, self.staged, self.committed, self.touch_ups = set(), set(), set(), set()
        self.brought_back = set()  # The agent's lines that a restore from the index has made the user's.

    def teardown(self):
        self.desk.service.close()
        shutil.rmtree(self.project.root)

    @property
    def text(self):
        return self.desk.text("a.py")

    def git(self, *command):
        """The user saves and runs it, and the editor reloads the file. Returns whether git agreed."""
        self.desk.save_all()
        done = subprocess.run(["git", *command], cwd=self.project.root, capture_output=True)
        self.desk.editor.open.clear()
        self.desk.open("a.py")
        self.typed, self.staged, self.committed = map(users_lines, (self.text, self.in_git(""), self.in_git("HEAD")))
        return done.returncode == 0

    def in_git(self, commit):
        return self.project.git("show", f"{commit}:a.py")

    def turn(self, place, width, before=lambda files: None, after=lambda files: None, **request):
        def act(_, files):  # It keeps the user's lines, so any that goes missing is our doing.
            before(files)
            text = files.read("a.py").data.decode()
            replaced = 0 if "user" in str(text.splitlines()[place : place + width]) else width
            files.write("a.py", FileState(spliced(text, place, replaced, f"agent {next(self.numbers)}\n").encode()))
            after(files)
            return "Done."

        self.partner.acts = [act]
        self.runs.append(self.desk.say(**{"conversation": None} | request))
        assert self.runs[-1].outcome == "completed" and "theirs.txt" not in self.runs[-1].files_changed
        return self.runs[-1]

    @rule(place=places, width=widths)
    def type(self, place, width):
        before = self.text
        self.desk.editor.set(self.project.root / "a.py", spliced(before, place, width, f"user {next(self.numbers)}\n"))
        self.typed = users_lines(self.text)
        if any(self.desk.get(run).commits for run in self.runs):
            self.touch_ups |= self.typed - users_lines(before)

    @rule(place=places, width=widths, at_once=st.booleans())
    def run(self, place, width, at_once):
        self.turn(place, width, review="apply" if at_once else "preview")

    @rule(first=places, second=places, width=widths)
    def accept_during_the_next_turn(self, first, second, width):
        earlier = self.turn(first, 0)
        later = self.turn(second, width, before=lambda _: self.desk.accept(earlier), conversation="last")
        if not self.tried:
            assert self.desk.accept(later).status == "applied"
            assert self.text == self.desk.service.sides(later, "a.py").after

    @rule(place=places, command=st.sampled_from(AGENTS_GIT), when=st.sampled_from(["before", "after"]))
    def let_the_agent_use_git(self, place, command, when):
        before = self.text
        self.desk.accept(self.turn(place, 0, **{when: lambda files: agent(files, f"git {command} || true")}))
        assert agents_lines(self.text) >= agents_lines(before)

    @rule(ignores=st.booleans())
    def fill_in_a_new_file(self, ignores):
        name = f"settings_{next(self.numbers)}.py"
        self.partner.acts = [{name: "HOST = 'db'\nUSER = ''\nPASSWORD = ''\n"}]
        self.desk.say(conversation=None, review="apply")
        key = "USER" if ignores else "PASSWORD"
        self.project.write({name: self.project.read(name).decode().replace(f"{key} = ''", f"{key} = 'private'")})
        with (self.project.root / ".git/info/exclude").open("a") as rules:
            rules.write(f"{name}\n" * ignores)

    @precondition(lambda self: self.runs)
    @rule(which=places, action=st.sampled_from(["accept", "undo", "redo"]))
    def review(self, which, action):
        getattr(self.desk, action)(self.runs[-1 - which % len(self.runs)])

    @rule(place=places, width=widths)
    def try_a_run(self, place, width):
        record = self.desk.service.try_out(self.turn(place, width))
        assert record.tried or record.failure.code == "conflict"

    @precondition(lambda self: self.tried)
    @rule(action=st.sampled_from(["lift", "reject", "accept"]))
    def end_a_trial(self, action):
        before, lines = self.text, self.tried
        record = getattr(self.desk.service, action)(next(run for run in self.records() if run.tried))
        if record.error or action == "accept":
            assert agents_lines(self.text) >= agents_lines(before) and (self.text == before or not record.error)
        else:
            assert not record.tried and not (lines - self.tried) & agents_lines(self.text)

    @rule(place=places, width=widths, is_tried=st.booleans())
    def accept_onto_a_branch(self, place, width, is_tried):
        before, record, branch = self.text, self.turn(place, width), f"task-{next(self.numbers)}"
        self.runs.pop()
        self.desk.service.try_out(record) if is_tried else None
        if (done := self.desk.accept(record, branch=branch)).error:
            assert done.failure.code == "needs_your_lines" and self.desk.reject(record).status == "rejected"
        else:
            added = [line[1:] for line in self.project.changed_lines(branch) if line.startswith("+")]
            assert added == list(agents_lines(record.hunks[0].new_text) - agents_lines(record.hunks[0].old_text))
        assert self.text == before

    def records(self):
        return [self.desk.service.find("show", run.id, [self.project.root]) for run in self.runs]

    @property
    def tried(self):
        hunks = (hunk for run in self.records() if run.tried for hunk in run.hunks if hunk.state != "applied")
        return {line for hunk in hunks for line in agents_lines(hunk.new_text) - agents_lines(hunk.old_text)}

    @rule(then=st.sampled_from(["status", "add a.py", "commit -m Mine a.py", "restore a.py", "checkout HEAD a.py"]))
    def save(self, then):
        before = self.text
        self.git(*then.split())
        self.brought_back |= agents_lines(self.text) - agents_lines(before)

    @rule(which=st.none() | places)
    def switch(self, which):
        if which is None:
            self.branches.append(f"topic-{len(self.branches)}")
            assert self.git("switch", "-c", self.branches[-1])
        else:
            self.git("switch", self.branches[which % len(self.branches)])

    @rule()
    def finish_elsewhere_with_the_work_put_away(self):
        assert self.git("stash", "-u") and self.git("switch", "-c", f"hotfix-{next(self.numbers)}", "team")
        assert self.desk.finish().commits == []
        assert self.git("switch", "-") and (
            not self.project.git("stash", "list") or self.git("stash", "pop", "--index")
        )

    @rule(save=st.booleans(), squash=st.booleans(), omits=st.booleans())
    def finish(self, save, squash, omits):
        if save:
            self.desk.save_all()
        saved, omit = self.project.read("a.py"), [file.name for file in self.project.root.glob("settings_*") if omits]
        tried, done = self.tried, self.desk.finish(squash=squash, omit=omit)
        assert self.project.read("a.py") == saved and "private" not in self.project.git("log", "-p", "--branches")
        # Only a line that was typed after a landing can be a touch-up.
        now = users_lines(head := self.in_git("HEAD"))
        assert now - self.touch_ups == self.committed - self.touch_ups
        assert done.error or agents_lines(head) >= agents_lines(self.text) - self.brought_back - tried
        assert not tried & agents_lines(head)
        self.committed = now

    @invariant()
    def nothing_is_lost_or_doubled(self):
        for text in (self.text, self.in_git("HEAD")):
            written = re.findall(r"(?:user|agent) \d+", text)
            assert len(written) == len(set(written))
        assert users_lines(self.text) == self.typed
        assert users_lines(self.in_git("")) - self.touch_ups == self.staged - self.touch_ups


def test_a_day(partner):
    run_state_machine_as_test(lambda: Day(partner), settings=settings(max_examples=12 * EFFORT, stateful_step_count=20))


FUNCTIONS = range(4)
functions = st.sampled_from(FUNCTIONS)


def functions_in(text):
    """Each function's text, by its name. It must parse."""
    nodes = [node for node in ast.parse(text).body if isinstance(node, ast.FunctionDef)]
    assert len({node.name for node in nodes}) == len(nodes)
    return {node.name: ast.get_source_segment(text, node) for node in nodes}


class FormattedDay(RuleBasedStateMachine):
    """Each function has one place. The user's own lines are the constants at the top of the file."""

    def __init__(self):
        super().__init__()
        self.project = Project(Path(tempfile.mkdtemp()).resolve())
        bodies = (f"\n\ndef f{n}():\n    first_{n} = 1\n    start_{n}()\n    return last_{n}\n" for n in FUNCTIONS)
        self.name, self.numbers, self.runs = "a.py", itertools.count(), []
        self.project.commit({self.name: "import os\n" + "".join(bodies)})
        self.desk, self.stood = Desk(self.project.root), set()
        self.has_own_work, self.was_renamed, self.committed = False, False, ""

    def teardown(self):
        shutil.rmtree(self.project.root)

    @property
    def text(self):
        return self.project.read(self.name).decode()

    @text.setter
    def text(self, text):
        self.project.write({self.name: text})

    @initialize(function=functions, width=widths)
    def begin(self, function, width):
        self.remember()
        self.run(function, width)

    @rule(function=functions, width=widths)
    def run(self, function, width):
        words = [f"'agent_{next(self.numbers)}_says_so_at_length'" for _ in range(1 + 2 * width)]
        code = f"    if x{next(self.numbers)}: call({','.join(words)})\n" + f"    more{next(self.numbers)}( )\n" * (
            width == 1
        )
        place = re.compile(rf"(?<=first_{function} = 1\n).*?(?=    return last_{function})", re.DOTALL)
        self.runs.append(self.desk.change({self.name: place.sub(code, self.text)}))

    @rule()
    def format(self):
        self.text = formatted(self.text)

    @rule(which=places)
    def touch_up(self, which):
        if words := re.findall(r"agent_\d+_", self.text):
            word = words[which % len(words)]
            self.text = self.text.replace(word, f"corrected_{next(self.numbers)}_")
            self.has_own_work |= word in self.committed

    @rule()
    def edit_elsewhere(self):
        self.text, self.has_own_work = f"mine_{next(self.numbers)} = 1\n{self.text}", True

    @rule(function=functions)
    def move(self, function):
        block = "\n\n" + functions_in(self.text)[f"f{function}"] + "\n"
        self.text, self.has_own_work = self.text.replace(block, "") + block, True

    @precondition(lambda self: not self.was_renamed)
    @rule()
    def rename(self):
        (self.project.root / self.name).rename(self.project.root / "b.py")
        self.name, self.has_own_work, self.was_renamed = "b.py", True, True

    @rule(which=places, action=st.sampled_from(["undo", "redo"]))
    def review(self, which, action):
        getattr(self.desk, action)(self.runs[-1 - which % len(self.runs)])

    @rule(squash=st.booleans())
    def finish(self, squash):
        in_session, saved = {landing.run for landing in self.landings()}, self.text
        done = self.desk.finish(squash=squash)
        assert {run.id for run in done.runs} == in_session and self.text == saved
        commits = done.commits
        assert not [line for commit in commits for line in self.project.changed_lines(commit) if "mine_" in line]
        if done.error:
            assert self.has_own_work
            commits += (done := self.desk.finish(squash=squash, include_mine=True)).commits
        assert done.error is None and self.landings() == []
        for commit in commits:
            names = self.project.git("ls-tree", "--name-only", commit).split()
            for name in names:
                found = functions_in(self.project.blob(commit, name).decode())
                assert len(found) == len(FUNCTIONS) and self.stood.issuperset(found.values())
            assert names
        assert self.has_own_work or self.project.git("status", "--porcelain") == ""
        self.format()
        self.project.git("add", "-A")
        self.project.git("commit", "-q", "--allow-empty", "-m", "Mine")
        self.has_own_work, self.committed = False, self.text

    def landings(self):
        return self.desk.host.store.landings.in_state(self.project.root, "session")

    @invariant()
    def remember(self):
        self.stood.update(functions_in(self.text).values())


TestFormattedDay = FormattedDay.TestCase
TestFormattedDay.settings = settings(max_examples=15 * EFFORT, stateful_step_count=20)
