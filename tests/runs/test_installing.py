"""After a landing, the user is told how to install the dependencies that it adds."""

import pytest

MANIFEST = '{"scripts": {"test": "%s"}, "dependencies": {%s}}\n'
PROJECT = {
    "pnpm-lock.yaml": "",
    "web/package.json": MANIFEST % ("a", ""),
    "api/pyproject.toml": "[project]\ndependencies = []\n",
    "api/uv.lock": "",
}


@pytest.mark.parametrize(("edits", "told"), [
    ({"web/package.json": MANIFEST % ("a", '"left-pad": "1"'), "pnpm-lock.yaml": "left-pad\n"}, "run `pnpm install`."),
    ({"api/pyproject.toml": '[project]\ndependencies = ["six"]\n'}, "run `uv sync` in api."),
    ({"requirements.txt": "six\n"}, "run `pip install -r requirements.txt`."),
    ({"web/package.json": MANIFEST % ("b", "")}, None),
])  # fmt: skip
def test_the_command_is_named_once_the_change_has_landed(talker, partner, project, edits, told):
    project.commit(PROJECT)
    talker.settings["review"] = "apply"
    partner.acts = [edits]
    run = talker.say()
    advice = [problem.message for problem in run.problems if problem.code == "install_needed"]
    assert run.status == "applied" and [text.endswith(told) for text in advice] == ([True] if told else [])
