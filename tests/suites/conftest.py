"""A suite on disk, committed as its owner would."""

import pytest

from patchbay import load_tasks


class Suite:
    def __init__(self, project):
        self.project, self.folder = project, project.root / "tasks"

    def add(self, name="one", test="sh tests/check.sh", extra="", files=()):
        """A task that is passed by making a.py say 3."""
        usual = {
            "task.toml": f'problem = "Make n three in {name}."\ntest = "{test}"\n{extra}\n',
            "repo/a.py": "n = 1\n",
            "solution/a.py": "n = 3\n",
            "tests/tests/check.sh": "grep -q 'n = 3' a.py  # sealed\n",
        }
        self.project.commit({f"tasks/{name}/{path}": text for path, text in (usual | dict(files)).items()})
        return load_tasks(self.folder / name)[0]


@pytest.fixture
def suite(project, monkeypatch):
    monkeypatch.chdir(project.root)
    return Suite(project)
