"""A team file, read and checked whole."""

from __future__ import annotations

import itertools
import json
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from patchbay import limits
from patchbay.backends.factory import check_backend_name
from patchbay.errors import PatchbayError, unknown
from patchbay.settings.check import check_value
from patchbay.settings.files import read_document
from patchbay.teams.template import Template

Mode = Literal["sequence", "coop"]
_RESERVED = ("main", "head", "all")  # A job's name is also a git branch and an address for messages.


@dataclass(frozen=True)
class _Agent:
    name: str
    backend: str
    model: str | None = None
    role: str = ""
    goal: str = ""
    background: str = ""


@dataclass(frozen=True)
class _Task:
    description: str
    agent: str
    expected_output: str = ""


@dataclass(frozen=True)
class _File:
    agents: tuple[_Agent, ...]
    tasks: tuple[_Task, ...]
    name: str = ""
    inputs: Mapping[str, Any] = field(default_factory=dict)
    mode: Mode = "sequence"
    messaging: bool = True
    git: bool = False


@dataclass(frozen=True)
class Job:
    """A task with its agent. `name` is unique in the team, and safe in a path."""

    number: int
    name: str
    agent: str
    backend: str
    model: str | None
    persona: str
    description: Template
    expected_output: Template

    def __str__(self) -> str:
        return f"task {self.number} ({self.agent})"


@dataclass(frozen=True)
class Team:
    name: str
    jobs: list[Job]
    mode: Mode
    messaging: bool
    git: bool


def read_team(path: Path, inputs: Mapping[str, Any]) -> Team:
    """`inputs` outrank the file's own. A fault is a PatchbayError that names the file and the key."""
    with _checked_file(path) as file:
        return _team(file, inputs)


def inputs_of(path: Path) -> dict[str, str | None]:
    """Those that the file declares, each with its own value if it has one."""
    with _checked_file(path) as file:
        return _own_inputs(file)


@contextmanager
def _checked_file(path: Path) -> Iterator[_File]:
    document = read_document(path)
    try:
        yield check_value("team", document, _File)
    except PatchbayError as error:
        raise PatchbayError(f"{path}: {str(error).replace('`team.', '`')}") from None


def _team(file: _File, given: Mapping[str, Any]) -> Team:
    if not file.tasks:
        raise PatchbayError("`tasks` is empty. Add a task, with its `description` and `agent`.")
    if file.mode == "coop" and len(file.tasks) > limits.RUNS_AT_ONCE:
        raise PatchbayError(f"At most {limits.RUNS_AT_ONCE} tasks can run at once. Merge some, or use a sequence.")
    inputs = _own_inputs(file) | {name: _as_text(value) for name, value in given.items() if value is not None}
    agents, used, jobs = _agents(file), set[str](), list[Job]()

    def template(where: str, text: str, earlier: int = 0) -> Template:
        checked = Template(where, text, inputs, earlier)
        used.update(checked.inputs_used)
        return checked

    personas = {
        agent.name: [
            f"Your {key}: {template(f'agents[{index}].{key}', text).fill().strip()}"
            for key in ("role", "goal", "background")
            if (text := getattr(agent, key)).strip()
        ]
        for index, agent in enumerate(file.agents)
    }
    for index, task in enumerate(file.tasks):
        if not task.description.strip():
            raise PatchbayError(f"`tasks[{index}].description` is empty. Say what the task is.")
        if (agent := agents.get(task.agent.strip())) is None:
            raise PatchbayError(f"`tasks[{index}].agent`: {unknown('agent', task.agent, agents)}")
        earlier = index if file.mode == "sequence" else 0
        jobs.append(
            Job(
                index + 1,
                _free_name(agent.name, jobs),
                agent.name.strip(),
                agent.backend.strip(),
                agent.model,
                "\n".join([f"You are {agent.name.strip()}, one of a team.", *personas[agent.name]]),
                template(f"tasks[{index}].description", task.description, earlier),
                template(f"tasks[{index}].expected_output", task.expected_output, earlier),
            )
        )
    if stray := [name for name in given if name not in file.inputs and name not in used]:
        raise PatchbayError(unknown("input", stray[0], dict.fromkeys([*file.inputs, *sorted(used)])))
    return Team(file.name, jobs, file.mode, file.messaging, file.git)


def _agents(file: _File) -> dict[str, _Agent]:
    agents: dict[str, _Agent] = {}
    for index, agent in enumerate(file.agents):
        if not (name := agent.name.strip()) or name in agents:
            raise PatchbayError(f"`agents[{index}].name` is {agent.name!r}. Give each agent a name of its own.")
        try:
            check_backend_name(agent.backend.strip())
        except PatchbayError as error:
            raise PatchbayError(f"`agents[{index}].backend`: {error}") from None
        agents[name] = agent
    return agents


def _own_inputs(file: _File) -> dict[str, str | None]:
    """Only text and whole numbers: an unquoted `3.10` has been read as 3.1 by now, and YAML's `no` as false."""
    return {
        name: check_value(f"inputs.{name}", str(value) if type(value) is int else value, str | None)
        for name, value in file.inputs.items()
    }


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _free_name(agent: str, jobs: list[Job]) -> str:
    stem = re.sub(r"[^\w-]+", "-", agent)[:40].strip("-") or "agent"
    taken = {*_RESERVED, *(job.name.casefold() for job in jobs)}
    names = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
    return next(name for name in names if name.casefold() not in taken)
