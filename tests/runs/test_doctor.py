"""The doctor's report."""

import json

import pytest

from patchbay.runs.checking.judge import suggest_check
from patchbay.service.doctor import diagnose
from patchbay.settings.resolve import resolve_settings


def report(project, **settings):
    return diagnose(project.root, resolve_settings(project.root, [settings]))


def test_a_bare_machine_is_told_the_next_step(project):
    project.write({"tests/test_a.py": ""})
    found = report(project, sandbox="none")
    assert (found.ready, found.backend, found.sandbox) == (False, None, None)
    assert "ANTHROPIC_API_KEY" in found.next_steps[0] and 'verify.command = "pytest -q"' in found.next_steps[1]
    assert "| mock | yes | nobody" in found.to_markdown() and json.dumps(found.to_json())


def test_it_says_who_pays_and_shows_no_key(project, monkeypatch):
    for name in ("ANTHROPIC_API_KEY", "AWS_BEARER_TOKEN_BEDROCK", "AWS_REGION"):
        monkeypatch.setenv(name, "dummy-secret")
    found = report(project, backend="claude")
    assert (found.ready, found.auth) == (True, "bedrock") and "auth_mode" in found.warnings[0]
    assert "AWS Bedrock" in found.to_markdown() and "dummy-secret" not in json.dumps(found.to_json())


def test_a_setting_stays_text_in_the_page(project):
    page = report(project, backends={"aider": {"cli_path": "a|b\n![x](y) <img>"}}).to_markdown()
    assert r"| aider | no | a\|b !\[x](y) \<img> is not a program" in page


@pytest.mark.parametrize(("files", "command"), [
    ({"Makefile": "all:\ntest: all\n", "pytest.ini": "[pytest]"}, "make test"),
    ({"Makefile": "test := 1\n", "go.mod": ""}, "go test ./..."),
    ({"package.json": '{"scripts": {"test": "vitest run"}}'}, "npm test"),
    ({"package.json": '{"scripts": {"test": "echo \\"Error: no test specified\\""}}'}, None),
    ({"pyproject.toml": b"\xff[tool.pytest.ini_options]"}, "pytest -q"),
])  # fmt: skip
def test_a_check_is_suggested(project, files, command):
    project.write(files)
    assert suggest_check(project.root) == command


@pytest.mark.parametrize(("file", "text", "command"), [
    ("pnpm-workspace.yaml", "", "pnpm test"), ("yarn.lock", "", "yarn test"), ("bun.lock", "", "bun run test"),
    ("package.json", '{"packageManager": "pnpm@10.1.0", "scripts": {"test": "vitest"}}', "pnpm test"),
])  # fmt: skip
def test_the_check_is_run_by_the_projects_own_package_manager(project, file, text, command):
    project.write({"package.json": '{"scripts": {"test": "vitest"}}'} | {file: text})
    assert suggest_check(project.root) == command


def test_a_repository_that_git_refuses(project, monkeypatch):
    monkeypatch.setenv("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1")
    found = report(project)
    assert not found.git and any("safe.directory" in step for step in found.next_steps)
