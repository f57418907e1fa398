"""The examples in docs/many-agents.md, taken from the page and run as a reader would."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

PAGE = (Path(__file__).parents[2] / "docs/many-agents.md").read_text()
SECTIONS = dict(re.findall(r"^## (\w+)\n(.*?)(?=^## |\Z)", PAGE, re.DOTALL | re.MULTILINE))


def comparable(text):
    return [" ".join(re.sub(r"[\d.]+ s$", "", line).split()) for line in text.splitlines()]


@pytest.mark.parametrize("title", ["Race", "Team", "Cooperation", "Suite"])
def test_the_example_does_what_the_page_says(title, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    for name, text in re.findall(r'^```\w+ title="(.*?)"\n(.*?)^```', SECTIONS[title], re.DOTALL | re.MULTILINE):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    [session] = re.findall(r"^```console\n(.*?)^```", SECTIONS[title], re.DOTALL | re.MULTILINE)
    steps = re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", session.replace("\\\n", ""), re.MULTILINE)
    assert any(shown for _, shown in steps)
    for command, shown in steps:
        done = subprocess.run(command, shell=True, cwd=tmp_path, input="", text=True, capture_output=True)
        printed = comparable(done.stdout + done.stderr)
        assert done.returncode == 0, printed
        assert [line for line in comparable(shown) if line not in printed] == [], printed
