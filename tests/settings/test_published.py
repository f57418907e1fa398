"""The docs and the VS Code settings page say what the code does."""

import json
import re
from pathlib import Path

import pytest

from patchbay.settings.model import describe
from patchbay.settings.resolve import resolve_settings

ROOT = Path(__file__).parents[2]
OWN_KEYS = ["patchbay.serverPath", "patchbay.reviewInFile"]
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


def test_the_settings_page_of_vs_code():
    manifest = json.loads((ROOT / "client-vscode/package.json").read_text())
    page = manifest["contributes"]["configuration"]["properties"]
    restricted = manifest["capabilities"]["untrustedWorkspaces"]["restrictedConfigurations"]
    assert list(page) == [f"patchbay.{setting.key}" for setting in describe()] + OWN_KEYS
    assert "patchbay.serverPath" in restricted
    for setting in describe():
        shown, schema = page[f"patchbay.{setting.key}"], setting.json_schema
        assert shown["markdownDescription"].startswith(setting.description)
        assert (f"patchbay.{setting.key}" in restricted) == setting.restricted
        # The page has no field for "text or null", so there an empty one stands for unset.
        assert shown["type"] in (schema["type"], schema["type"][0])
        assert shown["default"] == setting.default or (setting.default is None and shown["default"] in ("", []))
        for rule in schema.keys() - {"type", "items"}:
            assert shown[rule] == schema[rule]
        assert len(shown.get("enumDescriptions", [])) == len(schema.get("enum", []))
