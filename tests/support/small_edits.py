"""The small edits of tests/model, and the judging of their results."""

import json
import re
import sqlite3
import subprocess
import sys
import tempfile
import tomllib
from dataclasses import dataclass
from pathlib import Path

from support.editor import until

FOLDER = Path(__file__).parents[1] / "model"
FILES = tomllib.loads((FOLDER / "files.toml").read_text())
# For each language: the program that holds a file's code and a check, and the command that runs it.
_PROGRAMS = {
    ".py": ("{code}\n{check}\n", f"{sys.executable} main.py"),
    ".js": ('const assert = require("assert");\n{code}\n;{check}\n', "node main.js"),
    ".c": ("#include <assert.h>\n{code}\nint main(void) {{ {check} return 0; }}\n", "cc main.c -o main && ./main"),
    ".sh": ("{code}\n{check}\n", "sh main.sh"),
}


@dataclass
class SmallEdit:
    group: str
    name: str
    file: str
    lines: list
    prompt: str
    check: str
    selected: bool = True

    @property
    def before(self):
        return FILES[self.file]

    @property
    def part(self):
        return "".join(self.before.splitlines(keepends=True)[self.lines[0] - 1 : self.lines[1]])

    def make(self, editor):
        """The run, through Patchbay's server. Its result is in the editor's buffer."""
        where = {"range": editor.select(self.file, self.part)} if self.selected else {}
        run = editor.command("edit", uri=editor.open(self.file), prompt=self.prompt, wait=False, **where)

        def ended():
            record = next((each for each in reversed(editor.records) if each["id"] == run["id"]), run)
            if record["question"]:
                editor.command("answer", id=run["id"], text="Do as the task says.", wait=False)
            return _is_over(record) and record

        return until(ended, 1800)

    def verdict(self, after):
        """right, unchanged, wrong or destroyed."""
        if after == self.before:
            return "unchanged"
        if self._has_lost_code(after) or not self._passes(after, ""):
            return "destroyed"
        return "right" if self._passes(after, self.check) else "wrong"

    def _has_lost_code(self, after):
        """A line outside the part is gone or altered, or the file has shrunk by half the part."""
        old, remaining = self.before.splitlines(), iter(line.rstrip(",") for line in after.splitlines())
        others = [line.rstrip(",") for line in [*old[: self.lines[0] - 1], *old[self.lines[1] :]] if line.strip()]
        shrinkage = _words(self.before) - _words(after)
        return not all(line in remaining for line in others) or shrinkage > _words(self.part) / 2

    def _passes(self, text, check):
        """With an empty check, whether the file still loads."""
        suffix = Path(self.file).suffix
        if suffix in _PROGRAMS:
            program, command = _PROGRAMS[suffix]
            with tempfile.TemporaryDirectory() as folder:
                Path(folder, f"main{suffix}").write_text(program.format(code=text, check=check))
                done = subprocess.run(
                    ["timeout", "60", "sh", "-c", command], cwd=folder, input=b"", capture_output=True
                )
            return done.returncode == 0
        try:
            data = {".json": json.loads, ".toml": tomllib.loads, ".sql": _last_rows, ".md": str}[suffix](text)
            return eval(check or "True", {"data": data, "text": text})
        except (ValueError, LookupError, sqlite3.Error):
            return False


def _is_over(record):
    return record["status"] not in ("running", "proposed")


def _words(text):
    return len(re.findall(r"\w+", text))


def _last_rows(script):
    database = sqlite3.connect(":memory:")
    return [database.execute(statement).fetchall() for statement in script.split(";") if statement.strip()][-1]


EDITS = [
    SmallEdit(group, name, **fields)
    for group, edits in tomllib.loads((FOLDER / "edits.toml").read_text()).items()
    for name, fields in edits.items()
]
