"""Show a run's diff, answer, open question or log."""

import argparse
import time
from contextlib import closing
from pathlib import Path
from typing import TextIO

from patchbay.cli.output import add_json_option, console, errors, print_json
from patchbay.cli.runs import add_id_argument, named_run, print_result, print_summary, report
from patchbay.cli.shown import note_shown
from patchbay.errors import PatchbayError
from patchbay.records import Record
from patchbay.service.service import Service
from patchbay.text.printable import with_controls_shown

_SECONDS_BETWEEN_LOOKS = 0.2


def arguments(parser: argparse.ArgumentParser) -> None:
    add_id_argument(parser)
    parser.add_argument("--log", action="store_true", help="show its log")
    parser.add_argument("--follow", action="store_true", help="show its log as it grows, until its check has ended")
    add_json_option(parser)


def run(args: argparse.Namespace) -> int:
    with closing(Service()) as service:
        record = named_run(service, "show", args.id)
        if not (args.log or args.follow):
            note_shown(service.host, record)
        if args.json:
            print_json(record.to_json())
        elif args.follow:
            return report(_follow_log(service, record), as_json=False)
        elif args.log:
            with _open_log(record) as log:
                console.print(with_controls_shown(log.read()), end="")
        else:
            print_result(service.host, record)
            print_summary(record)
            if record.question:
                errors.print(with_controls_shown(record.question.text))
                for option in record.question.options:
                    errors.print(with_controls_shown(f"  --option {option['id']}  {option['label']}"))
            if len(record.hunks) > 1 and (record.undecided_ids() or record.hunk_ids("applied")):
                for hunk in record.hunks:
                    state = f"{hunk.state}{', ignored by git' * (hunk.path in record.ignored)}"
                    errors.print(with_controls_shown(f"  hunk {hunk.id}  {hunk.path}:{hunk.line}  {state}"))
        return 0


def _open_log(record: Record) -> TextIO:
    if not (log := Path(record.log or "")).is_file():
        raise PatchbayError(f"The log of run {record.id} has been removed.")
    return log.open(encoding="utf-8", errors="replace")


def _follow_log(service: Service, record: Record) -> Record:
    with _open_log(record) as log:
        while True:
            console.print(with_controls_shown(log.read()), end="")
            if record.status != "running" and not (record.verification and record.verification.state == "running"):
                return record
            time.sleep(_SECONDS_BETWEEN_LOOKS)
            record = named_run(service, "show", record.id)
