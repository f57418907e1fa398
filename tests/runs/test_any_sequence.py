"""Whatever the user and the agent do, in whatever order, the user's work and index are kept."""

import itertools
import re
import shutil
import tempfile
from pathlib import Path

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from support.desk import Desk
from support.project import Project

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
        self.staged = self.committed = set()

    def teardown(self):
        shutil.rmtree(self.project.root)

    @rule(place=places, width=widths)
    def type(self, place, width):
        before = self.desk.text("a.py")
        after = spliced(before, place, width, f"user {next(self.numbers)}\n")
        self.desk.editor.set(self.project.root / "a.py", after)
        self.typed = users_lines(after)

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
        for commit in self.desk.finish(squash=squash).commits:
            assert "user" not in "".join(self.project.changed_lines(commit))
        assert self.project.read("a.py") == saved
        assert users_lines(self.project.git("show", "HEAD:a.py")) == self.committed

    @invariant()
    def nothing_is_lost_or_doubled(self):
        lines = self.desk.text("a.py").splitlines()
        assert users_lines(self.desk.text("a.py")) == self.typed
        assert len([line for line in lines if "user" in line]) == len(self.typed)
        assert users_lines(self.project.git("show", ":a.py")) == self.staged


TestDay = Day.TestCase
TestDay.settings = settings(max_examples=12, stateful_step_count=20)
