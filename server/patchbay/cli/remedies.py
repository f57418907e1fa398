"""A problem's remedies as commands of the program, which work when they are pasted."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from rich.text import Text

from patchbay.cli.output import errors, print_error, print_warning
from patchbay.errors import Problem, Remedy
from patchbay.process.platform.programs import join_command
from patchbay.records import Record
from patchbay.service.report import remedies_of
from patchbay.text.printable import with_controls_shown

_COMMANDS = {"finishSession": "finish"}
_OPTIONS = {"hunks": "hunk", "text": "message", "feedback": "message"}


def command_for(remedy: Remedy) -> list[str]:
    name = remedy.command.removeprefix("patchbay.")
    return [_COMMANDS.get(name, name), *(word for item in remedy.argument.items() for word in _words(*item))]


def print_remedies(remedies: Iterable[Remedy]) -> None:
    for remedy in remedies:
        line = with_controls_shown(join_command(["patchbay", *command_for(remedy)]))
        errors.print(Text.assemble(f"  {with_controls_shown(remedy.title)}:  ", (line, "cyan")))


def print_problem(problem: Problem, record: Record | None = None) -> None:
    print_error(problem.message)
    print_remedies(remedies_of(record, problem) if record else problem.remedies)


def print_warnings(record: Record, warnings: Iterable[str]) -> None:
    for warning in warnings:
        print_warning(warning)
        for caution in (caution for caution in record.cautions if caution.message == warning):
            print_remedies(remedies_of(record, caution))


def _words(name: str, value: Any) -> Iterator[str]:
    option = f"--{_OPTIONS.get(name, name).replace('_', '-')}"
    match name, value:
        case "id", _:
            yield value
        case "what", "log":
            yield "--log"
        case ("what" | "uri" | "hooks", _) | (_, None | False):
            pass
        case "messages", _:
            for run, message in value.items():  # The space keeps a leading dash from being read as an option.
                yield from ("--reword", run, f" {message}" if message.startswith("-") else message)
        case "allow", dict():
            for key, allowed in value.items():
                yield from _words(name, [key] if allowed is True else [f"{key}={each}" for each in allowed])
        case _, True:
            yield option
        case _:
            for each in map(str, value if isinstance(value, list | tuple) else [value]):
                yield from [f"{option}={each}"] if each.startswith("-") else [option, each]
