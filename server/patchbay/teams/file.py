"""A team file, read and checked before anything runs."""

from __future__ import annotations

import itertools
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path
from typing import Any, Literal

from patchbay import limits
from patchbay.backends.factory import check_backend_name
from patchbay.errors import PatchbayError, unknown
from patchbay.settings.check import check_value
from patchbay.settings.files import read_document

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
    """The inputs that the file declares, each with its own value if it has one."""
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


# Filling in `{input}` and `{taskResult:task1}`, in one pass, so that what is put in stays text.

_BRACES = re.compile(r"\{([^{}\n]{1,200})\}")
_NAME = re.compile(r"(?!\d)\w[\w-]*")
_RESULT = re.compile(r"task_?result\s*:\s*(.*)", re.IGNORECASE)
_TASK = re.compile(r"task\s*(\d{1,6})", re.IGNORECASE)
# Where a name in braces is someone's code: a fence, backticks, an f-string, `${name}`, `key={name}`, `\macro{name}`.
_CODE = re.compile(
    r"""^[ ]*(`{3,}|~{3,}).*?(?:^[ ]*\1|\Z)|`[^`\n]+`|\br?fr?(["'])[^\n]*?\2|(?:[$=]|\\[A-Za-z]+)\{[^{}\n]*\}""",
    re.DOTALL | re.MULTILINE,
)


class Template:
    """A text whose references are known to be good. It may quote the results of the first `earlier` tasks."""

    def __init__(self, where: str, text: str, inputs: Mapping[str, str | None], earlier: int = 0) -> None:
        self.inputs_used: set[str] = set()
        self._parts: list[str | int] = []  # A number is the index of a task.
        position, code = (
            0,
            {match.start() for span in _CODE.finditer(text) for match in _BRACES.finditer(text, *span.span())},
        )
        for match in _BRACES.finditer(text):
            name, (start, end) = match[1].strip(), match.span()
            if text[start - 1 : start] == "{" and text[end : end + 1] == "}":  # Jinja, Vue, and the way to escape.
                continue
            part: str | int
            if result := _RESULT.fullmatch(name):
                part = _earlier_task(where, match[0], result[1], earlier)
            elif name in inputs:
                part = _value(where, name, inputs[name])
                self.inputs_used.add(name)
            else:
                _check_is_code(where, match[1], inputs, start in code)
                continue
            self._parts += [text[position:start], part]
            position = end
        self._parts.append(text[position:])

    def fill(self, results: Sequence[str] = ()) -> str:
        """A result that is not given is only named."""
        return "".join(
            part if isinstance(part, str) else results[part] if part < len(results) else f"(task {part + 1}'s result)"
            for part in self._parts
        )


def _value(where: str, name: str, value: str | None) -> str:
    if value is None:
        raise PatchbayError(
            f"`{where}` uses the input {name!r}, which has no value. Give it one when you run the team."
        )
    return value


def _earlier_task(where: str, written: str, task: str, earlier: int) -> int:
    number = _TASK.fullmatch(task)
    if number and 1 <= int(number[1]) <= earlier:
        return int(number[1]) - 1
    valid = ", ".join(f"task{index}" for index in range(1, earlier + 1))
    advice = f"Valid values: {valid}." if valid else "None does: remove it, or run the tasks in sequence."
    raise PatchbayError(f"`{where}` has {written}, but can only quote a task that ends before it starts. {advice}")


def _check_is_code(where: str, inside: str, inputs: Mapping[str, object], in_code: bool) -> None:
    """Braces that name no input stay as they are, unless they look like a mistake."""
    head, colon, _ = inside.partition(":")
    if colon and _NAME.fullmatch(head) and get_close_matches(head.lower(), ["taskresult"], cutoff=0.8):
        raise PatchbayError(f"`{where}` has {{{inside}}}. Write a result as {{taskResult:task1}}.")
    if _NAME.fullmatch(inside) and (not in_code or get_close_matches(inside, inputs, cutoff=0.85)):
        advice = "Add it to `inputs` or, if it is code, put it in `backticks`."
        raise PatchbayError(f"`{where}`: {unknown('input', inside, inputs)} {advice}")
