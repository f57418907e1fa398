"""Claude Code's own `deny` and `ask` rules. They only restrict, so they hold in a copy, trusted or not."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path

from patchbay.backends.programs.claude_gateway import settings_in

_WITH_A_PATH = re.compile(r"(Read|Edit|Write|NotebookEdit|Glob|Grep)\((/.*|~/.*)\)", re.DOTALL)


def restricting_rules(users_file: Path, home: Path, root: Path, copy: Path) -> dict[str, list[str]]:
    """Those of the user's and the project's files, by their kind, with paths in the project leading to the `copy`."""
    files = {users_file: users_file.parent} | {root / f".claude/settings{part}.json": root for part in ("", ".local")}

    def rules(kind: str) -> Iterator[str]:
        for file, base in files.items():
            permissions = settings_in(file).get("permissions")
            listed = permissions.get(kind) if isinstance(permissions, dict) else None
            for rule in listed if isinstance(listed, list) else ():
                if isinstance(rule, str):
                    yield from _for_the_copy(rule, base, home, root, copy)

    return {kind: list(dict.fromkeys(rules(kind))) for kind in ("deny", "ask")}


def _for_the_copy(rule: str, base: Path, home: Path, root: Path, copy: Path) -> Iterator[str]:
    """In a rule, `//a` is an absolute path, and `/a` starts at the `base` of its file."""
    if not (found := _WITH_A_PATH.fullmatch(rule)):
        yield rule
        return
    tool, pattern = found.groups()
    start = "/" if pattern.startswith("//") else f"{_spelled(home if pattern[0] == '~' else base)}/"
    path = start + pattern.removeprefix("~").lstrip("/")
    yield f"{tool}(/{path})"
    if path.startswith(f"{_spelled(root)}/"):
        yield f"{tool}(/{_spelled(copy)}{path.removeprefix(_spelled(root))})"


def _spelled(folder: Path) -> str:
    """It matches `C:\\Users` as `/c/Users`."""
    return re.sub("^([A-Za-z]):", lambda drive: f"/{drive[1].lower()}", folder.as_posix())
