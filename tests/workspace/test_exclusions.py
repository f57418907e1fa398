"""What stays out, held against git's own verdicts."""

import subprocess
from pathlib import Path

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from patchbay.errors import PatchbayError
from patchbay.workspace.exclusions import SECRETS, Exclusions, project_files, walk
from patchbay.workspace.patterns import Patterns
from support.project import Project

FILES = ["a", "b.c", "ab", "a b", "]", "#a", "!a", "d/a", "d/b.c", "d/d/a", "d/e/b.c", "e/d", "e/a/b.c", "e/x\ny"]
PIECES = ["a", "b", "d", "e", ".c", "*", "**", "?", "/", "/", "!", "\\", " ", "#"]
PIECES += ["[a-d]", "[!a]", "[]]", "[[:alpha:]]", "["]
ignore_files = st.lists(st.lists(st.sampled_from(PIECES), min_size=1, max_size=4).map("".join), max_size=4)


def test_ignore_rules_mean_what_they_mean_to_git(project):
    project.write(dict.fromkeys(FILES, ""))

    @settings(max_examples=100)
    @given(ignore_files, ignore_files)
    @example(["*", "!*/", "!*.c"], [])
    @example(["*.c"], ["!e/"])
    @example(["d/**", "!d/e"], [])
    @example(["d/", "!d/a"], ["!a"])
    @example(["**/d/**/a", "a\\ b  ", "\\#a", "\\!a", "x?y"], [])
    def check(outer, inner):
        project.write({".gitignore": "\n".join(outer), "d/.gitignore": "\r\n".join(inner)})
        listed = project.git("ls-files", "-zo", "--exclude-standard").split("\0")[:-1]
        assert sorted(walk(Exclusions(project.root), "")) == sorted(listed)

    check()


@pytest.mark.parametrize("path", [".env", "app/.env.local", "Server.PEM", "id_rsa", ".ssh/config", "a/.git/config"])
def test_the_defaults_apply_to_tracked_files_and_cannot_be_negated(project, path):
    project.commit({".patchbayignore": f"!{path}\n", ".env": ""})
    assert Exclusions(project.root, [f"!{path}"]).excludes(path)


def test_each_source_of_patterns(project, home):
    (home / "ignore").write_text("global\n")
    subprocess.run(["git", "config", "--global", "core.excludesFile", "~/ignore"], check=True)
    hidden = ["global", "info", "setting", "own", "sub/nested", "sub/ignored", "__pycache__/a.pyc"]
    rules = {".patchbayignore": "own", "sub/.patchbayignore": "nested", "sub/.gitignore": "ignored"}
    shown = [".env.example", "nested", "ignored", *rules]
    project.write(dict.fromkeys(hidden + shown, "") | rules | {".git/info/exclude": "info"})
    exclusions = Exclusions(project.root, ["setting"])
    assert [path for path in hidden + shown if exclusions.excludes(path)] == hidden
    assert project_files(exclusions) == set(shown)


def test_a_tracked_file_that_gitignore_matches_is_part_of_the_project(project):
    project.commit({"build/kept": ""})
    project.write({".gitignore": "build/\n", "build/made": ""})
    exclusions = Exclusions(project.root)
    assert (exclusions.excludes("build/kept"), exclusions.excludes("build/made")) == (False, True)
    assert project_files(exclusions, "build") == {"build/kept"}


def test_a_nested_repository_has_ignore_rules_of_its_own(project):
    project.write({".gitignore": "*.log\n"})
    Project(project.root / "inner").write({".gitignore": "*.tmp\n", "a.log": "", "a.tmp": "", "d/b": ""})
    exclusions = Exclusions(project.root)
    assert (exclusions.excludes("inner/a.log"), exclusions.excludes("inner/a.tmp")) == (False, True)
    assert project_files(exclusions) == {".gitignore", "inner/.gitignore", "inner/a.log", "inner/d/b"}
    assert project_files(exclusions, "inner/d") == {"inner/d/b"}


def test_patchbays_own_folders_stay_out_of_a_project_that_holds_them(home):
    assert Exclusions(home).excludes(".local/state/patchbay/runs.db")


def test_the_manual_lists_every_default():
    manual = (Path(__file__).parents[2] / "docs/sandbox.md").read_text()
    assert [pattern for pattern in SECRETS if f"`{pattern.removeprefix('!')}`" not in manual] == []


def test_no_pattern_takes_exponential_time_and_extreme_ones_are_refused():
    """The first two would never end."""
    assert Patterns(["*a" * 40 + "*b"]).verdict("a" * 250, False) is None
    assert Patterns(["**/*a*/" * 6 + "b"]).verdict("aaaaaaaaa/" * 200 + "c", False) is None
    for pattern in ("**/" * 30 + "b", "[" * 2000):
        with pytest.raises(PatchbayError, match="Simplify it"):
            Patterns([pattern])
