"""An ordinary hour on a real project, for the tests in real editors: Python's own `json` package, formatted by ruff."""

import ast
import json
import subprocess
from pathlib import Path

from support.model import Call, Reply, edit

RUFF = Path(__file__).resolve().parents[2] / ".venv/bin/ruff"
MODULES = ("decoder.py", "scanner.py", "encoder.py")
# The model writes as models do, and not as the formatter wants it.
GUARD = (
    "    if end<0: raise ValueError('the end of a string cannot be negative',end,'in a text of this length',len(s))\n"
)


def submit(summary):
    return Call("submit", {"summary": summary})


REPLIES = [
    Reply([edit("decoder.py", "    chunks = []\n", f"{GUARD}    chunks = []\n"), submit("Refuse a negative end")]),
    Reply(
        [
            edit("decoder.py", "\nBACKSLASH = {", "\nLIMITS={'depth':100,'digits':4300}\nBACKSLASH = {"),
            submit("Name the limits"),
        ]
    ),
]


def formatted(text):
    return subprocess.run([RUFF, "format", "--isolated", "-"], input=text, text=True, capture_output=True).stdout


def commit_real_code(project):
    project.commit({name: formatted(Path(json.__file__).with_name(name).read_text()) for name in MODULES})


def assert_the_branch_has_what_is_saved(project):
    """The first change is there, corrected and formatted, and the second is undone."""
    committed = {name: project.blob("HEAD", name).decode() for name in MODULES}
    assert committed == {name: project.read(name).decode() for name in MODULES}
    assert all(ast.parse(text).body and text == formatted(text) for text in committed.values())
    assert (
        '"the end of a string cannot be wrong",' in committed["decoder.py"] and "LIMITS" not in committed["decoder.py"]
    )
    for commit in project.git("log", "--format=%H", "--grep=Patchbay-Run", "--", "decoder.py").split():
        ast.parse(project.blob(commit, "decoder.py"))
