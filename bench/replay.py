"""Does finishing give the right commit? Real commits of any repository are landed, formatted, touched up and finished.

    .venv/bin/python bench/replay.py REPOSITORY [COMMITS] [SUFFIX FORMATTER...]

The formatter reads standard input and writes standard output; by default it is ruff, for `.py` files.
"""

import os
import random
import re
import subprocess
import sys
import tempfile
from collections import Counter
from difflib import SequenceMatcher
from functools import cache
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.desk import Desk
from support.project import Project, clean_environment

RUFF = (str(Path(sys.executable).with_name("ruff")), "format", "--isolated", "--line-length=72", "-")
SUFFIX, FORMATTER = (sys.argv[3], sys.argv[4:]) if sys.argv[3:] else (".py", RUFF)
MINE = "users_own = 1;\n" if SUFFIX != ".py" else "users_own = 1\n"


def git(*arguments):
    return subprocess.run(["git", "-C", sys.argv[1], *arguments], capture_output=True, check=True).stdout.decode()


@cache
def formatted(text):
    done = subprocess.run(FORMATTER, input=text.encode(), capture_output=True)
    return None if done.returncode else done.stdout.decode()


def essence(text):
    """Formatters keep blank lines and trailing commas as they find them, so those are no difference here."""
    return text and formatted(text) and re.sub(r"\s+|,\s*(?=[)\]}])|[()]", "", formatted(text))


def real_changes(count):
    """The newest commits that change one to three source files, each as {path: (before, after)}."""
    for commit in git("rev-list", "--no-merges", "--min-parents=1", "HEAD").split():
        paths = git(
            "diff-tree", "-r", "--name-only", "--diff-filter=M", f"{commit}^", commit, "--", f"*{SUFFIX}"
        ).split()
        if not 1 <= len(paths) <= 3:
            continue
        files = {path: (git("show", f"{commit}^:{path}"), git("show", f"{commit}:{path}")) for path in paths}
        if all(essence(old) and essence(new) and essence(old) != essence(new) for old, new in files.values()):
            yield commit, files
            if (count := count - 1) == 0:
                return


def edits(old, new):
    matcher = SequenceMatcher(None, old.splitlines(True), new.splitlines(True), autojunk=False)
    return [step[1:] for step in matcher.get_opcodes() if step[0] != "equal"]


def in_formatted_project(old, new):
    """The project is formatted, and the agent's lines are not: they have other quotes and spaces."""
    old, lines = formatted(old), formatted(new).splitlines(True)
    for _, _, start, end in edits(old, formatted(new)):
        for index in range(start, end):
            lines[index] = re.sub(r'(?<!")"([\w ]+)"(?!")', r"'\1'", lines[index]).replace(", ", ",")
    return old, "".join(lines) if formatted("".join(lines)) else formatted(new)


def touched_up(old, new, chance):
    """One word of the agent's lines is corrected."""
    lines = new.splitlines(True)
    own = [index for _, _, start, end in edits(old, new) for index in range(start, end) if lines[index] not in old]
    for index in chance.sample(own, len(own)):
        corrected = re.sub(r"\b[a-z]{3,}_?\w*\b(?=[^a-z]*$)", "corrected", lines[index], count=1)
        if corrected != lines[index] and formatted(text := "".join([*lines[:index], corrected, *lines[index + 1 :]])):
            return text
    return new


def verdict(commit, files, is_formatted, touches_up):
    with tempfile.TemporaryDirectory() as folder:
        project, chance = Project(Path(folder).resolve()), random.Random(commit)
        files = {path: in_formatted_project(*texts) if is_formatted else texts for path, texts in files.items()}
        project.commit({path: old for path, (old, _) in files.items()})
        desk = Desk(project.root)
        desk.change({path: new for path, (_, new) in files.items()})
        right = {path: touched_up(*texts, chance) if touches_up else texts[1] for path, texts in files.items()}
        project.write({path: formatted(text + MINE * touches_up) for path, text in right.items()})
        if desk.finish().error:
            return "waits, and says why"
        committed = {path: project.blob("HEAD", path).decode() for path in files}
        if not all(map(formatted, committed.values())):
            return "does not parse"
        if any(essence(committed[path]) != essence(right[path]) for path in files):
            return "wrong"
        return (
            "right, but the tree is not clean" if is_formatted and not touches_up and project.git("diff") else "right"
        )


def main():
    changes = list(real_changes(int(sys.argv[2]) if sys.argv[2:] else 100))
    for is_formatted in (True, False):
        for touches_up in (False, True):
            verdicts = {commit[:8]: verdict(commit, files, is_formatted, touches_up) for commit, files in changes}
            title = f"project {'' if is_formatted else 'not '}formatted{', touched up' * touches_up}"
            print(title, dict(Counter(verdicts.values())), {c: v for c, v in verdicts.items() if v != "right"})


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        path = os.environ["PATH"]
        os.environ.clear()
        os.environ.update(clean_environment(Path(home)) | {"PATH": path})
        main()
