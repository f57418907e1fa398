"""Commands and backends that are the same on every system."""

import json
import sys

from support.editor import Editor


def python(code, *arguments):
    return [sys.executable, "-c", code, *map(str, arguments)]


def call(tool, **arguments):
    return {"tool": tool, "arguments": arguments}


def replace_in(path, old, new):
    return call("edit_file", file_path=path, old_text=old, new_text=new)


def scripted_editor(project, home, calls, **settings):
    """The real server, with a model that makes those calls."""
    (home / "script.json").write_text(json.dumps(calls))
    backends = {"scripted": {"script": str(home / "script.json")}}
    return Editor(project.root, **{"backend": "scripted", "backends": backends, "review": "apply", **settings})


def program_editor(project, code, **settings):
    """The real server, with an agent that is that Python code."""
    backends = {"shell": {"command": python(code)}}
    return Editor(project.root, **{"backend": "shell", "backends": backends, "review": "apply", **settings})


def tracked(project, commit="HEAD"):
    return project.git("ls-tree", "-rz", "--name-only", commit).split("\0")[:-1]
