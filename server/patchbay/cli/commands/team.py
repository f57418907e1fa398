"""Run a team file: its tasks in order or at once, each with its own backend, for one proposal."""

import argparse
from contextlib import closing
from pathlib import Path

from patchbay.cli.context import root_here
from patchbay.cli.following import follow
from patchbay.cli.output import add_json_option, errors
from patchbay.cli.progress import Spinner, service_with
from patchbay.cli.runs import add_yes_option
from patchbay.errors import UsageError
from patchbay.records import Record
from patchbay.service.report import count, money
from patchbay.text.printable import with_controls_shown


class _Roll(Spinner):
    """Says how each task ended."""

    def __init__(self) -> None:
        super().__init__()
        self._said: set[str] = set()

    def changed(self, record: Record) -> None:
        super().changed(record)
        for row in record.candidates:
            if row["status"] != "running" and row["id"] not in self._said:
                self._said.add(row["id"])
                outcome = f"{row['outcome'].lower()}, {count(len(row['files_changed']), 'file')}"
                errors.print(with_controls_shown(f"{row['id']}  {row['name']}: {outcome}, cost {money(row['cost'])}"))


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="YAML or TOML; naming it here trusts it")
    parser.add_argument("--input", action="append", default=[], metavar="NAME=VALUE", help="may be repeated")
    add_yes_option(parser)
    add_json_option(parser)


def run(args: argparse.Namespace) -> int:
    file = Path(args.file).absolute()
    if not file.is_file():
        raise UsageError(f"There is no file {args.file}. Name a team file, in YAML or TOML.")
    if wrong := [given for given in args.input if "=" not in given]:
        raise UsageError(f"--input {wrong[0]} has no value. Write --input NAME=VALUE.")
    inputs = dict(given.split("=", 1) for given in args.input)
    with closing(service_with(_Roll())) as service:
        return follow(service, service.start_team(root_here(), file, inputs, args.review, trust_file=True), args.json)
