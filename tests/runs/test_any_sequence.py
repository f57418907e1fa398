"""Whatever the user and the agent do, in whatever order, the user's work is kept and the commits are right."""

import ast
import itertools
import re
import shutil
import tempfile
from pathlib import Path

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from support.desk import Desk
from support.project import Project
from support.working_day import formatted

places, widths = st.integers(0, 8), st.integers(0, 2)


def spliced(text, place, width, new):
    lines = text.splitlines(keepends=True)
    lines[place : place + width] = [new]
    return "".join(lines)


def users_lines(text):
    return set(re.findall(r"user \d+", text))


class Day(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.project = Project(Path(tempfile.mkdtemp()).resolve())
        self.project.commit({"a.py": "".join(f"start {n}\n" for n in range(6))})
        self.desk = Desk(self.project.root, review="preview")
        self.desk.open("a.py")
        self.numbers, self.runs, self.typed = itertools.count(), [], set()
        self.staged, self.committed, self.touch_ups = set(), set(), set()

    def teardown(self):
        shutil.rmtree(self.project.root)

    @rule(place=places, width=widths)
    def type(self, place, width):
        before = self.desk.text("a.py")
        after = spliced(before, place, width, f"user {next(self.numbers)}\n")
        self.desk.editor.set(self.project.root / "a.py", after)
        self.typed = users_lines(after)
        if any(self.desk.get(run).commits for run in self.runs):
            self.touch_ups |= self.typed - users_lines(before)

    @rule(place=places, width=widths, at_once=st.booleans())
    def run(self, place, width, at_once):
        def change(data):  # It keeps the user's lines, so any that goes missing is our doing.
            replaced = data.decode().splitlines()[place : place + width]
            return spliced(
                data.decode(), place, 0 if "user" in str(replaced) else width, f"agent {next(self.numbers)}\n"
            )

        self.runs.append(self.desk.change({"a.py": change}, review="apply" if at_once else "preview"))

    @precondition(lambda self: self.runs)
    @rule(which=places, action=st.sampled_from(["accept", "undo", "redo"]))
    def review(self, which, action):
        getattr(self.desk, action)(self.runs[-1 - which % len(self.runs)])

    @rule(then=st.sampled_from(["nothing", "stage", "commit"]))
    def save(self, then):
        self.desk.save_all()
        if then != "nothing":
            self.project.git("add", "a.py")
            self.staged = self.typed
        if then == "commit":
            self.project.git("commit", "-q", "--allow-empty", "-m", "Mine")
            self.committed = self.typed

    @rule(save=st.booleans(), squash=st.booleans())
    def finish(self, save, squash):
        if save:
            self.desk.save_all()
        saved = self.project.read("a.py")
        self.desk.finish(squash=squash)
        assert self.project.read("a.py") == saved
        # Only a line that was typed after a landing can be a touch-up.
        now = users_lines(self.project.git("show", "HEAD:a.py"))
        assert now - self.touch_ups == self.committed - self.touch_ups
        self.committed = now

    @invariant()
    def nothing_is_lost_or_doubled(self):
        lines = self.desk.text("a.py").splitlines()
        assert users_lines(self.desk.text("a.py")) == self.typed
        assert len([line for line in lines if "user" in line]) == len(self.typed)
        assert users_lines(self.project.git("show", ":a.py")) - self.touch_ups == self.staged - self.touch_ups


TestDay = Day.TestCase
TestDay.settings = settings(max_examples=12, stateful_step_count=20)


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
TestFormattedDay.settings = settings(max_examples=15, stateful_step_count=20)
