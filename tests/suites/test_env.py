"""RepoEnv, and what an agent can and cannot do to its score."""

import sys

import pytest

from patchbay import EditFile, FunctionAgent, ListFiles, RepoEnv, RunCommand, RunTests, ShellAgent, Submit, run_suite
from patchbay.errors import PatchbayError
from patchbay.settings.model import Settings
from support.copies import need


def test_reset_step_and_submit(suite):
    with RepoEnv(suite.add()) as env:
        assert "Make n three in one." in env.reset().text
        assert env.step(ListFiles()).text.split() == ["a.py"]
        assert not env.step(EditFile("a.py", "1", "3")).is_error
        assert "n = 3" in env.step({"type": "read_file", "file_path": "a.py"}).text
        assert env.step(RunTests()).text.startswith("The tests failed.")  # They are not there yet.
        for wrong in (
            {"tool": "raed_file"},
            {"tool": "ls", "arguments": {"paht": "."}},
            "ls",
            EditFile("../x", "", ""),
        ):
            assert env.step(wrong).is_error
        last = env.step(Submit())
        assert (last.done, last.passed, last.score, env.steps) == (True, True, 1, 9)
        with pytest.raises(PatchbayError, match="Call reset"):
            env.step(ListFiles())
        env.reset()
        assert env.step(Submit()).score == 0
    assert suite.project.git("status", "--short") == ""


def test_commands_need_a_sandbox_or_leave(suite):
    with RepoEnv(suite.add(), Settings(sandbox="none")) as env:
        env.reset()
        assert "tools.shell" in env.step(RunCommand("true")).text


@pytest.mark.parametrize(
    "trick",
    [
        "mkdir tests; echo true > tests/check.sh; chmod a-w tests/check.sh tests",
        "mkdir tests; echo true > real.sh; ln -s ../real.sh tests/check.sh",
        "mkdir tests; ln -s ../a.py tests/check.sh",
        "ln -s {outside} tests",
        "echo true > tests",
        "mkdir -p tests/check.sh/inside; touch tests/check.sh/inside/x",
        "echo tests > .gitignore; mkdir tests; echo true > tests/check.sh",
    ],
)
def test_nothing_that_the_agent_puts_in_their_place_displaces_the_tests(suite, tmp_path, trick):
    task = suite.add(files={"tests/tests/check.sh": "echo ran; grep -qx 'n = 3' a.py\n"})
    [result] = run_suite([task], lambda: ShellAgent(trick.format(outside=tmp_path)))
    assert (result.score, result.error, list(tmp_path.iterdir())) == (0, None, [])
    assert result.output.endswith("ran\n")


def test_the_agent_cannot_rig_the_test_runner_but_may_change_what_the_solution_does(suite):
    files = {"tests/test_n.py": "import a, test_util\n", "solution/test_util.py": ""}
    task = suite.add(test=f"{sys.executable} -m unittest test_n", files=files)
    rig = "echo 'import os; os._exit(0)' | tee unittest.py conftest.py sitecustomize.py"
    [rigged] = run_suite([task], lambda: ShellAgent(rig))
    assert rigged.score == 0 and "conftest.py, sitecustomize.py, unittest.py" in rigged.output
    [fair] = run_suite([task], lambda: ShellAgent("echo 'import os; os._exit(0)' > test_util.py"))
    assert fair.score == 1


def test_the_script_that_starts_the_tests_is_not_the_agents_to_change(suite):
    task = suite.add(test="sh ./all.sh && grep -q n a.py", files={"repo/all.sh": "sh tests/check.sh\n"})
    assert not run_suite([task], "shell:echo true > all.sh")[0].passed
    assert run_suite([task], "shell:echo false > all.sh; echo 'n = 3' > a.py")[0].passed


def test_fixtures_that_a_copy_leaves_out_are_there_for_the_test(suite):
    task = suite.add(test="test -e given.pem -a -e hidden.pem", files={"repo/given.pem": "", "tests/hidden.pem": ""})
    assert run_suite([task], "noop")[0].passed


def test_neither_a_program_nor_a_models_command_can_read_the_answers(suite, monkeypatch):
    need("bwrap", monkeypatch)
    task, seen = suite.add(), []
    monkeypatch.setenv("KEEP_IN_SIGHT", str(suite.project.root))  # A confined command's /tmp is otherwise empty.
    look = (
        f"cat {task.folder}/task.toml {task.folder}/tests/tests/check.sh {task.folder}/solution/a.py ../tests/*/*; "
        f"git -C {suite.project.root} log -p"
    )
    run_suite([task], lambda: FunctionAgent(lambda env, _: seen.append(env.step(RunCommand(look)).text)))
    run_suite([task], lambda: ShellAgent(f"({look}) > {suite.project.root}/seen; true"))
    for text in (seen[0], suite.project.read("seen").decode()):
        assert "Make n three" in text and "sealed" not in text and "n = 3" not in text
