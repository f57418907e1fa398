"""`patchbay install`, with a stand-in for npm. tests/agents/run installs the real programs."""

import os
from pathlib import Path

import pytest

from patchbay import CodingAgentFactory
from patchbay.backends.programs.packages import PACKAGES, Package, install, installed_program
from patchbay.errors import PatchbayError, UsageError

NPM = """#!/bin/sh
case "$*" in *@9) echo "no such version"; exit 1;; esac
mkdir -p node_modules/.bin && env > node_modules/.bin/codex && chmod +x node_modules/.bin/codex
"""


@pytest.fixture
def npm(tmp_path, monkeypatch):
    (tmp_path / "npm").write_text(NPM)
    (tmp_path / "npm").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")


def test_an_installed_program_is_found_and_kept(npm, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "dummy-secret")
    agent = CodingAgentFactory.create(CodingAgentFactory.build_config("codex"))
    assert "patchbay install codex" in agent.readiness().reason
    first = install("codex", print)
    assert first.changed and agent.readiness().available and not install("codex", print).changed
    assert "dummy-secret" not in Path(first.program).read_text()

    with pytest.raises(PatchbayError, match="no such version"):
        install("codex", print, "9")
    assert installed_program("codex") == first.program

    assert install("codex", print, "8").program == installed_program("codex")
    assert not os.path.exists(first.program)


@pytest.mark.parametrize(("name", "version", "hint"), [
    ("aidr", None, "'aider'"), ("swe_agent", None, "cli_path"),
    ("claude", None, "nothing"), ("codex", "../x", "version"),
])  # fmt: skip
def test_a_wrong_call(name, version, hint):
    with pytest.raises(UsageError, match=hint):
        install(name, print, version)


@pytest.mark.parametrize(("name", "hint"), [("aider", "Python 3.99. Install one"), ("codex", "Node.js")])
def test_a_missing_tool_is_named(monkeypatch, tmp_path, name, hint):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setitem(PACKAGES, "aider", Package("aider", ("aider-chat",), "1", ("3.99",)))
    with pytest.raises(PatchbayError, match=hint):
        install(name, print)
