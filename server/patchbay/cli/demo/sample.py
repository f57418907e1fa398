"""A repository with a failing test, and the replies of a model that needs two attempts to fix it."""

import json
import sys
from pathlib import Path

from patchbay.git.command import Git

FILE = "stats.py"
PROMPT = "The median of an even number of values is wrong. Fix it."
CHECK = [sys.executable, "-B", "-m", "unittest", "-q"]

_CODE = '''\
def median(values):
    """The middle of the values, once they are in order."""
    ordered = sorted(values)
    middle = len(ordered) // 2
    return ordered[middle]
'''
_TESTS = """\
import unittest

from stats import median


class Median(unittest.TestCase):
    def test_odd(self):
        self.assertEqual(median([9, 1, 5]), 5)

    def test_even(self):
        self.assertEqual(median([4, 1, 3, 2]), 2.5)
"""
_MEAN = "    return (ordered[middle - 1] + ordered[middle]) / 2\n"
_ATTEMPTS = (
    ("    return ordered[middle]\n", _MEAN),  # This breaks the odd case.
    (_MEAN, f"    if len(ordered) % 2:\n        return ordered[middle]\n{_MEAN}"),
)


def make_repository(root: Path) -> Git:
    root.mkdir()
    (root / FILE).write_text(_CODE, encoding="utf-8")
    (root / "test_stats.py").write_text(_TESTS, encoding="utf-8")
    # Nothing of the user's own git configuration: no hooks, no signing, no pager.
    git = Git(root, {"GIT_CONFIG_GLOBAL": str(root / ".git" / "absent"), "GIT_CONFIG_NOSYSTEM": "1"})
    git.run("init", "-q")
    git.run("symbolic-ref", "HEAD", "refs/heads/main")
    git.run("config", "user.name", "Patchbay demo")
    git.run("config", "user.email", "demo@localhost")
    git.run("add", ".")
    git.run("commit", "-qm", "Add a median")
    return git


def write_script(path: Path) -> None:
    submit = {"tool": "submit", "arguments": {"summary": "Average the two middle values of an even list"}}
    edits = ({"file_path": FILE, "old_text": old, "new_text": new} for old, new in _ATTEMPTS)
    path.write_text(
        json.dumps([[{"tool": "edit_file", "arguments": edit}, submit] for edit in edits]), encoding="utf-8"
    )
