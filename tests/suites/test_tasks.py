"""Reading a suite."""

import shutil

import pytest

from patchbay import load_tasks
from patchbay.errors import PatchbayError, UsageError


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('problem = "x"', "has no `test`"),
        ('problme = "x"\ntest = "true"', "Did you mean 'problem'?"),
        ('problem = "x"\ntest = []', "`test` is empty"),
        ('problem = "x"\ntest = "true"\ntimeout = 0', "`timeout` must be more than 0"),
        ('problem = "x"\ntest = "sh\xa0check.sh"', "no-break"),
        ("problem = x", "not valid TOML"),
    ],
)
def test_a_faulty_task_file_is_named(suite, text, said):
    (suite.add().folder / "task.toml").write_text(text)
    with pytest.raises(PatchbayError) as raised:
        load_tasks(suite.folder)
    assert "one/task.toml" in str(raised.value) and said in str(raised.value)


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [("tests", "test", "Did you mean 'tests'"), ("repo", "src", "no repo/"), ("task.toml", "task.txt", "no task.toml")],
)
def test_a_task_with_a_misnamed_part_is_not_scored_or_skipped(suite, old, new, said):
    folder = suite.add().folder
    (folder / old).rename(folder / new)
    with pytest.raises(PatchbayError, match=said):
        load_tasks(suite.folder)


def test_tasks_come_by_name_and_other_things_are_passed_over(suite):
    suite.add("b", files={"task.toml": '\ufeffproblem = "é"\r\ntest = ["sh", "x"]\r\ntimeout = 1.5\r\n'})
    suite.add("a")
    suite.project.write({"tasks/README.md": "", "tasks/notes/x": ""})
    a, b = load_tasks(suite.folder)
    assert (a.id, b.id, b.problem, b.test, b.timeout) == ("a", "b", "é", ("sh", "x"), 1.5)
    for task in (a, b):
        shutil.rmtree(task.folder)
    with pytest.raises(UsageError, match="no task"):
        load_tasks(suite.folder)
