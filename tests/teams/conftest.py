"""A project, and teams that are run on it in this process."""

import json
from pathlib import Path

import pytest

from support.desk import Desk
from support.project import LINES


class TeamDesk(Desk):
    def start(self, *jobs, given=None, **keys):
        """A job is a backend, or (backend, description). The agents are ann, bob and cy."""
        pairs = [job if isinstance(job, tuple) else (job, "Do your part.") for job in jobs]
        named = list(zip(("ann", "bob", "cy"), pairs, strict=False))
        agents = [{"name": name, "backend": backend} for name, (backend, _) in named]
        tasks = [{"agent": name, "description": description} for name, (_, description) in named]
        self.file.write_text(json.dumps({"agents": agents, "tasks": tasks} | keys))
        return self.service.start_team(self.root, self.file, given or {}, None, trust_file=False)

    def team(self, *jobs, **keys):
        return self.wait(self.start(*jobs, **keys))

    def refine(self, record, feedback=None):
        return self.wait(self.service.refine(record, feedback))

    def wait(self, run):
        assert run.done.wait(60)
        return run.record

    def scripted(self, name, *turns):
        """A backend that makes those tool calls, each a (tool, arguments)."""
        script = self.file.with_name(f"{name}.json")
        script.write_text(json.dumps([{"tool": tool, "arguments": arguments} for tool, arguments in turns]))
        return f"scripted:{script}"

    def kept(self, record, name):
        return Path(record.log).with_name(name).read_text()


@pytest.fixture
def desk(project, home):
    project.commit({"a.py": LINES, "b.py": "b = 1\n"})
    desk = TeamDesk(project.root)
    desk.file = home / "team.yaml"
    return desk
