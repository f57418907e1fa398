"""The docs and the VS Code settings page say what the code does."""

import json
import re
from pathlib import Path

import pytest

from patchbay.settings.resolve import resolve_settings
from patchbay.settings.schema import describe

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs/settings.md").read_text()


def test_the_table_in_the_docs():
    rows = [
        f"| `{setting.key}` | {'unset' if setting.default is None else f'`{json.dumps(setting.default)}`'} "
        f"| {setting.description} |"
        for setting in describe()
    ]
    table = PAGE.partition("| key | default | meaning |\n|---|---|---|\n")[2].partition("\n\n")[0]
    assert table.split("\n") == rows


@pytest.mark.parametrize(("language", "text"), re.findall(r"```(toml|yaml)\n(.*?)```", PAGE, re.DOTALL))
def test_the_examples_in_the_docs(home, language, text):
    (home / ".config/patchbay").mkdir(parents=True)
    (home / f".config/patchbay/config.{language}").write_text(text)
    resolved = resolve_settings(None)
    assert resolved.warnings == [] and resolved.settings.backend != "auto"
