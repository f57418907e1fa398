"""The shell backend, and with it what all programs share."""

import re

import pytest

from patchbay import CodingAgentFactory
from patchbay.errors import Cancelled

AWKWARD = """it's "so" $(touch made) `touch made` \\ * {prompt} ; é\n-second"""


def shell(project, command, **options):
    agent = CodingAgentFactory.create(CodingAgentFactory.build_config("shell", command=command, **options))
    agent.initialize(str(project.root))
    return agent


@pytest.mark.parametrize("command", [
    "printf %s {prompt}", 'printf %s "{prompt}"', "printf %s '{prompt}'", 'printf %s "$(printf %s {prompt})"',
    ": \\\" \\' \"'\" '\\'; printf %s {prompt}", ["printf", "%s", "{prompt}"],
    "cat", 'cat "$PATCHBAY_PROMPT_FILE"', 'printf %s "$PATCHBAY_PROBLEM"',
])  # fmt: skip
def test_the_prompt_stays_text(project, command):
    result = shell(project, command).generate_code(AWKWARD)
    assert (result.output, result.files_changed) == (AWKWARD, [])


@pytest.mark.parametrize("prompt", ["x" * 300_000, "a\0b"], ids=["long", "nul"])
def test_a_prompt_that_fits_no_variable(project, prompt):
    assert shell(project, 'cat; printf %s "${PATCHBAY_PROBLEM-}"').generate_code(prompt).output == prompt
    assert "PATCHBAY_PROMPT_FILE" in shell(project, "echo {prompt}").generate_code(prompt).error


def test_alone_it_lists_the_files_changed(project):
    project.commit({"a": "1", "b": "1", "same": "1", ".gitignore": "junk"})
    result = shell(
        project, 'echo 2 > a; rm b; touch "$PATCHBAY_WORKSPACE/$NAME" junk', env={"NAME": "c"}
    ).generate_code("x")
    assert (result.success, result.files_changed, result.cost) == (True, ["a", "b", "c"], None)


@pytest.mark.parametrize(("command", "options", "hint"), [
    ("seq 1000 >&2; echo no quota >&2; exit 3", {}, "(?s)status 3.*no quota$"),
    (["no-such-program"], {}, "no-such-program.*not found"),
    ("sleep 60", {"timeout": 0.05}, "backends.shell.timeout"),
    (" ", {}, "backends.shell.command"),
])  # fmt: skip
def test_a_failure_names_its_cause(project, command, options, hint):
    result = shell(project, command, **options).generate_code("x")
    assert not result.success and re.search(hint, result.error)


def test_output_is_live_and_cancel_raises(project):
    agent = shell(project, "echo started; sleep 60")
    agent.context.emit = lambda kind, text: agent.context.cancel.stop()
    with pytest.raises(Cancelled):
        agent.generate_code("x")
