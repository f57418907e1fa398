"""Show a run's diff, answer, open question or log."""

import argparse
from contextlib import closing
from pathlib import Path

from patchbay.cli.output import add_json_option, console, errors, print_json
from patchbay.cli.runs import add_id_argument, named_run, print_result, print_summary
from patchbay.errors import PatchbayError
from patchbay.runs.deciding.proposals import OPEN
from patchbay.service.service import Service
from patchbay.text.printable import with_controls_shown


def arguments(parser: argparse.ArgumentParser) -> None:
    add_id_argument(parser)
    parser.add_argument("--log", action="store_true", help="show its log")
    add_json_option(parser)


def run(args: argparse.Namespace) -> int:
    with closing(Service()) as service:
        record = named_run(service, "show", args.id)
        if args.json:
            print_json(record.to_json())
        elif args.log:
            if not (log := Path(record.log or "")).is_file():
                raise PatchbayError(f"The log of run {record.id} has been removed.")
            console.print(with_controls_shown(log.read_text(encoding="utf-8", errors="replace")), end="")
        else:
            print_result(service.host, record)
            print_summary(record)
            if record.question:
                errors.print(with_controls_shown(record.question.text))
                for option in record.question.options:
                    errors.print(with_controls_shown(f"  --option {option['id']}  {option['label']}"))
            if record.status in OPEN and len(record.hunks) > 1:
                for hunk in record.hunks:
                    errors.print(with_controls_shown(f"  hunk {hunk.id}  {hunk.path}:{hunk.line}  {hunk.state}"))
        return 0
