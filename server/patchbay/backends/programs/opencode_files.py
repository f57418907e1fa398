"""A project's configuration for OpenCode: the rules in it that only restrict, and what OpenCode does to it."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from patchbay.backends.programs.output import json_object, read_text

CONFIG_FILES = ("opencode.json", "opencode.jsonc", ".opencode/opencode.json", ".opencode/opencode.jsonc")
_SCHEMA_LINE = re.compile(rb'\n  "\$schema": "https://opencode\.ai/config\.json",')


def config_in(file: Path) -> dict[str, Any]:
    """Empty if OpenCode would not read it either."""
    if text := read_text(file):
        import json5

        with suppress(ValueError, TypeError):
            return json_object(text) or dict(json5.loads(text))
    return {}


def restricting_rules(root: Path) -> dict[str, dict[str, str]]:
    """Its `deny` and `ask` permissions, each under a pattern for its tool: the plain name would replace the user's."""
    found: dict[str, dict[str, str]] = {}
    for config in (config_in(root / name) for name in CONFIG_FILES):
        with suppress(ValueError, AttributeError, TypeError):
            for tool, rules in as_table(config.get("permission", {})).items():
                restricting = {
                    pattern: action for pattern, action in as_table(rules).items() if action in ("deny", "ask")
                }
                found.setdefault(f"?{tool.removeprefix(tool[:1].strip('*'))}", {}).update(restricting)
    return {tool: rules for tool, rules in found.items() if rules}


def as_table(rules: Any) -> dict[str, Any]:
    return {"*": rules} if isinstance(rules, str) else dict(rules)


@contextmanager
def configs_kept(folder: Path) -> Iterator[None]:
    """Take out the `$schema` line that OpenCode adds to a project's configuration."""
    plain = [path for name in CONFIG_FILES if (path := folder / name).is_file() and "$schema" not in read_text(path)]
    try:
        yield
    finally:
        for path in plain:
            if path.is_file() and _SCHEMA_LINE.search(data := path.read_bytes()):
                path.write_bytes(_SCHEMA_LINE.sub(b"", data, count=1))
