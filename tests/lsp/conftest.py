"""A project, and editors on it whose backend is a shell script."""

import contextlib

import pytest

from support.editor import Editor
from support.project import LINES


@pytest.fixture
def start(project):
    project.commit({"a.py": LINES, "b.py": "b = 1\n"})
    with contextlib.ExitStack() as editors:

        def start(script="sed -i 's/= 5$/= 50/; s/= 15$/= 150/' a.py", **options):
            settings = {"backend": f"shell:{script}", "review": "apply", "sandbox": "none"}
            return editors.enter_context(Editor(project.root, **settings | options))

        yield start
