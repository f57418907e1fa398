"""What may follow a slash command that decides, in the chat and in an ACP editor alike."""

from __future__ import annotations

import argparse
from typing import Any, NoReturn

from patchbay.errors import UsageError
from patchbay.process.platform.programs import split_command


class SlashOptions(argparse.ArgumentParser):
    def __init__(self, command: str) -> None:
        super().__init__(prog=f"/{command}", add_help=False)

    def read(self, text: str) -> argparse.Namespace:
        try:
            return self.parse_args(split_command(text))
        except ValueError as error:
            self.error(str(error))

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}\n{self.format_usage().strip()}")


def hunks_in(command: str, text: str) -> list[int] | None:
    """None stands for all."""
    return _with_hunks(command).read(text).hunks or None


def options_to_accept(text: str) -> tuple[list[int] | None, dict[str, Any]]:
    """The hunks, and keywords for the service."""
    options = _with_hunks("accept")
    either = options.add_mutually_exclusive_group()
    either.add_argument("--keep-both", action="store_true")
    either.add_argument("--overwrite", action="store_true")
    options.add_argument("--force", action="store_true")
    options.add_argument("--branch")
    given = vars(options.read(text))
    return given.pop("hunks") or None, given


def options_to_try(text: str) -> argparse.Namespace:
    options = SlashOptions("try")
    either = options.add_mutually_exclusive_group()
    either.add_argument("--follow", action="store_true")
    either.add_argument("--off", action="store_true")
    return options.read(text)


def _with_hunks(command: str) -> SlashOptions:
    options = SlashOptions(command)
    options.add_argument("hunks", nargs="*", type=int, metavar="HUNK")
    return options
