"""What OpenCode does to a project's files, whichever backend starts it."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from patchbay.backends.programs.output import read_text

_CONFIG_FILES = ("opencode.json", "opencode.jsonc", ".opencode/opencode.json", ".opencode/opencode.jsonc")
_SCHEMA_LINE = re.compile(rb'\n  "\$schema": "https://opencode\.ai/config\.json",')


@contextmanager
def configs_kept(folder: Path) -> Iterator[None]:
    """Take out the `$schema` line that OpenCode adds to a project's configuration."""
    plain = [path for name in _CONFIG_FILES if (path := folder / name).is_file() and "$schema" not in read_text(path)]
    try:
        yield
    finally:
        for path in plain:
            if path.is_file() and _SCHEMA_LINE.search(data := path.read_bytes()):
                path.write_bytes(_SCHEMA_LINE.sub(b"", data, count=1))
