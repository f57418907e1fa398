"""Change a file of a proposal yourself, before it lands."""

import argparse
import sys
from contextlib import closing
from pathlib import Path

from patchbay.cli.output import add_json_option, errors
from patchbay.cli.proposals import amend_in_editor, path_in
from patchbay.cli.runs import (
    add_id_argument,
    add_revision_option,
    is_attended,
    named_run,
    print_result,
    report,
    report_decision,
    revision_meant,
)
from patchbay.errors import UsageError
from patchbay.service.service import Service


def arguments(parser: argparse.ArgumentParser) -> None:
    add_id_argument(parser)
    parser.add_argument("file", metavar="FILE", help="a file of the proposal")
    about = "a file that holds the whole new text, or - for standard input; without it, $EDITOR opens"
    parser.add_argument("--from", dest="source", metavar="SOURCE", help=about)
    add_revision_option(parser)
    add_json_option(parser)


def run(args: argparse.Namespace) -> int:
    if args.source is None and not is_attended():
        raise UsageError("There is no terminal for an editor. Give the new text with --from.")
    with closing(Service()) as service:
        record = named_run(service, "amend", args.id)
        path = path_in(record, args.file)
        if args.source is not None:
            record = service.amend(record, path, _text_from(args.source), revision_meant(service, record, args))
        elif amended := amend_in_editor(service, record, path):
            record = amended
        else:
            errors.print("You changed nothing.")
        if record.error:
            return report_decision(service, record, record, args.json)
        if not args.json:
            print_result(service.host, record)
        return report(record, args.json)


def _text_from(source: str) -> str:
    try:
        return (sys.stdin.buffer.read() if source == "-" else Path(source).read_bytes()).decode()
    except UnicodeDecodeError:
        raise UsageError(f"The text from {source} is not UTF-8. Convert it first.") from None
