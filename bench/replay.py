"""Does finishing give the right commit? Real commits of any repository are landed, edited, formatted and finished.

    .venv/bin/python bench/replay.py REPOSITORY SUFFIX [COMMITS [SKIPPED]]

It takes the newest COMMITS that fit, after the first SKIPPED. The formatter for SUFFIX must be on the PATH.
A commit is judged by that formatter and by Python's readers, and by none of Patchbay's code.
"""

import ast
import os
import random
import re
import subprocess
import sys
import tempfile
from collections import Counter
from difflib import SequenceMatcher
from functools import cache
from itertools import islice, product
from pathlib import Path
from typing import NamedTuple

import yaml

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.desk import Desk
from support.project import Project, clean_environment

RUFF = str(Path(sys.executable).with_name("ruff"))
PRETTIER = ("prettier", "--no-config", "--print-width=72", "--stdin-filepath")
# The formatter, which is narrower than most projects' own, and the lines with which the user wraps a line.
LANGUAGES = {
    ".py": ((RUFF, "format", "--isolated", "--line-length=72", "-"), [("if users_own:", "")]),
    ".rs": (("rustfmt", "--edition=2021", "--config=max_width=72"), [("if users_own {", "}")]),
    ".go": (("gofmt",), [("if users_own {", "}")]),
    ".js": ((*PRETTIER, "a.js"), [("if (users_own) {", "}")]),
    ".jsx": ((*PRETTIER, "a.jsx"), [("<users_own>", "</users_own>"), ("if (users_own) {", "}")]),
    ".tsx": ((*PRETTIER, "a.tsx"), [("<users_own>", "</users_own>"), ("if (users_own) {", "}")]),
    ".yml": ((*PRETTIER, "a.yml", "--tab-width=4"), [("users_own:", "")]),
    ".yaml": ((*PRETTIER, "a.yml", "--tab-width=4"), [("users_own:", "")]),
}
LAST_WORD = re.compile(r"\b[a-z]{3,}_?\w*\b(?=[^a-z]*$)")
NEAR = 3  # Lines.


class Case(NamedTuple):
    path: str
    committed: str
    landed: str
    saved: str
    right: str  # What the commit must hold, apart from layout.


def git(repository, *arguments):
    done = subprocess.run(["git", "-C", repository, *arguments], capture_output=True, check=True)
    return done.stdout.decode(errors="replace")


@cache
def formatted(suffix, text):
    """None if the formatter cannot parse it."""
    done = subprocess.run(LANGUAGES[suffix][0], input=text.encode(), capture_output=True)
    return None if done.returncode else done.stdout.decode()


def essence(suffix, text):
    """All but the layout. Formatters keep some blank lines, empty comments and trailing commas as they find them."""
    if not (text := formatted(suffix, text)):
        return None
    nesting = None
    try:
        if suffix == ".py":
            nesting = [(type(node), len(list(ast.iter_child_nodes(node)))) for node in ast.walk(ast.parse(text))]
        elif suffix in (".yml", ".yaml"):
            nesting = [(type(event), getattr(event, "value", None)) for event in yaml.parse(text)]
    except (SyntaxError, yaml.YAMLError):
        return None
    return re.sub(r"//\n|\s+|,\s*(?=[)\]}])", "", text), nesting


def real_changes(repository, suffix):
    """Of each commit that changes the code of one to three such files, the first, as (commit, path, before, after)."""
    for commit in git(repository, "rev-list", "--no-merges", "--min-parents=1", "HEAD", "--", f"*{suffix}").split():
        listing = ("diff-tree", "-r", "--name-only", "--diff-filter=M", f"{commit}^", commit, "--", f"*{suffix}")
        if 1 <= len(paths := git(repository, *listing).splitlines()) <= 3:
            texts = [git(repository, "show", f"{version}:{paths[0]}") for version in (f"{commit}^", commit)]
            old, new = (essence(suffix, text) for text in texts)
            if old and new and old != new:
                yield commit, paths[0], *texts


def changed_ranges(old, new):
    """The lines of `new` that differ from `old`. A deletion is an empty range."""
    matcher = SequenceMatcher(None, old.splitlines(True), new.splitlines(True), autojunk=False)
    return [range(*step[3:]) for step in matcher.get_opcodes() if step[0] != "equal"]


def unmoved_lines(old, new):
    """The lines of `new` that no diff would call the agent's: it has neither repeated them nor moved others past."""
    old, new = ([line.strip() for line in text.splitlines()] for text in (old, new))
    old_counts, new_counts = Counter(old), Counter(new)
    once = (line for line, count in old_counts.items() if count == new_counts[line] == 1)
    ranks, passed, farthest, found = {line: rank for rank, line in enumerate(once, 1)}, 0, 0, set()
    for index, line in enumerate(new):
        was_in_order = passed == farthest
        passed, farthest = passed + (line in ranks), max(farthest, ranks.get(line, 0))
        found |= {index} if was_in_order and passed == farthest and old_counts[line] == new_counts[line] else set()
    return found


def in_formatted_project(suffix, old, new):
    """The project is formatted, and the agent's lines are not: they have other quotes and spaces."""
    old, new = formatted(suffix, old), formatted(suffix, new)
    lines = new.splitlines(True)
    for index in (index for changed in changed_ranges(old, new) for index in changed):
        lines[index] = lines[index].replace(", ", ",")
        if suffix not in (".rs", ".go"):
            lines[index] = re.sub(r'(?<!")"([\w ]+)"(?!")', r"'\1'", lines[index])
    return old, "".join(lines) if essence(suffix, "".join(lines)) == essence(suffix, new) else new


def touch_ups(suffix, old, new):
    """A word of the agent's is corrected. Each is a line's number and its new text."""
    lines = new.splitlines(True)
    for index in (index for changed in changed_ranges(old, new) for index in changed if lines[index] not in old):
        yield index, LAST_WORD.sub("corrected", lines[index], count=1)


def edits_nearby(suffix, old, new):
    """A line near the agent's is reworded, deleted, wrapped, or gets a new one on its far side."""
    lines, changes = new.splitlines(True), changed_ranges(old, new)
    near = {i: i < c.start for c in changes for i in range(max(0, c.start - NEAR), min(len(lines), c.stop + NEAR))}
    kept = unmoved_lines(old, new).difference(*changes)
    for index, is_above in near.items():
        line = lines[index]
        if (own := LAST_WORD.sub("users_own", line, count=1)) == line or index not in kept:
            continue
        margin = line[: len(line) - len(line.lstrip())]
        wrapped = (
            f"{margin}{above}\n    {line}" + f"{margin}{below}\n" * bool(below) for above, below in LANGUAGES[suffix][1]
        )
        yield from ((index, text) for text in (own, "", own + line if is_above else line + own, *wrapped))


def cases(suffix, commit, path, old, new):
    """By (what the user did before the formatter ran, whether the project was formatted already)."""
    chance = random.Random(commit)
    for is_formatted, edits in product((True, False), (None, touch_ups, edits_nearby)):
        committed, landed = in_formatted_project(suffix, old, new) if is_formatted else (old, new)
        typed, lines = landed, landed.splitlines(True)
        if edits:
            choices = list(edits(suffix, committed, landed))
            tried = chance.sample(choices, min(len(choices), 5))
            texts = ("".join([*lines[:index], text, *lines[index + 1 :]]) for index, text in tried)
            typed = next((text for text in texts if text != landed and essence(suffix, text)), None)
        if typed:
            case = Case(path, committed, landed, formatted(suffix, typed), typed if edits is touch_ups else landed)
            yield (edits.__name__ if edits else "format_on_save", is_formatted), case


def verdict(suffix, case):
    with tempfile.TemporaryDirectory() as folder:
        project = Project(Path(folder).resolve())
        project.commit({case.path: case.committed})
        desk = Desk(project.root)
        desk.change({case.path: case.landed})
        project.write({case.path: case.saved})
        if desk.finish().error:
            return "waiting"
        committed = project.blob("HEAD", case.path).decode()
        return "right" if essence(suffix, committed) == essence(suffix, case.right) else "wrong"


def main(repository, suffix, count=50, skipped=0):
    verdicts = {}
    for change in islice(real_changes(repository, suffix), int(skipped), int(skipped) + int(count)):
        for kind, case in cases(suffix, *change):
            found = verdict(suffix, case)
            verdicts.setdefault(kind[0], Counter())[found] += 1
            if found != "right":
                print(found, change[0][:8], case.path, *kind, flush=True)
    for kind, counts in verdicts.items():
        print(f"{kind}:", ", ".join(f"{counts[found]} {found}" for found in ("right", "waiting", "wrong")))
    return any(counts["wrong"] for counts in verdicts.values())


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        path = os.environ["PATH"]
        os.environ.clear()
        os.environ.update(clean_environment(Path(home)) | {"PATH": path})
        sys.exit(main(*sys.argv[1:]))
