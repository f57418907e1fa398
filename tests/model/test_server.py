"""What Patchbay does with a real llama.cpp server, whatever its model answers."""

import pytest

from patchbay.text.models.rewrites import defined_names
from support.editor import Editor
from support.small_edits import EDITS

WINDOW = 1024
RULES = "".join(f"Rule {number}: name things well.\n" for number in range(3000))


@pytest.fixture(scope="module")
def url(serve):
    with serve(WINDOW) as url:
        yield url


@pytest.fixture
def editor(project, url):
    backends = {"openai": {"base_url": url, "max_tokens": 80}}
    with Editor(project.root, ours=True, backend="openai:smollm2", backends=backends, review="apply") as editor:
        yield editor


@pytest.mark.parametrize("edit", [edit for edit in EDITS if edit.name in ("fix-sign", "boundary", "extension")])
def test_a_model_without_tools_gets_a_short_prompt_and_the_other_functions_stay(project, editor, edit):
    project.commit({edit.file: edit.before})
    run = edit.make(editor)
    # With tools, the prompt alone would take more.
    assert 0 < run["usage"]["input_tokens"] / run["steps"] < 600
    after = editor.text(edit.file)
    assert defined_names(edit.before.replace(edit.part, "").split("\n")) <= defined_names(after.split("\n"))


def test_a_prompt_is_fitted_to_the_window_that_the_server_tells(project, editor):
    project.commit({"a.py": "".join(f"value_{number} = {number}\n" for number in range(2000)), "AGENTS.md": RULES})
    where = editor.select("a.py", "value_900 = 900\n")
    run = editor.command("ask", uri=editor.uri("a.py"), range=where, prompt="Is this number even?")
    (warning,) = run["warnings"]
    assert all(part in warning for part in ("AGENTS.md", "a.py", "--ctx-size"))
    assert WINDOW / 3 < run["usage"]["input_tokens"] < WINDOW


def test_a_selection_that_cannot_fit_is_not_sent(project, editor):
    project.commit({"rules.txt": RULES})
    run = editor.edit("rules.txt", RULES)
    assert "1,024 tokens" in run["error"] and not run["usage"]
