"""Have a backend go on with a run, on the present text and with your feedback."""

import argparse
import re
from contextlib import closing

from patchbay.cli.following import follow
from patchbay.cli.output import add_json_option
from patchbay.cli.progress import service_with
from patchbay.cli.proposals import path_in
from patchbay.cli.runs import add_id_argument, add_yes_option, is_attended, named_run
from patchbay.cli.tasks import read_message
from patchbay.errors import UsageError
from patchbay.records import Record
from patchbay.runs.request import LineComment


def arguments(parser: argparse.ArgumentParser) -> None:
    add_id_argument(parser)
    parser.add_argument("-m", "--message", default="", metavar="FEEDBACK", help="- reads standard input")
    about = "a remark on a line of the proposed text; may be repeated"
    parser.add_argument("--comment", nargs=2, action="append", default=[], metavar=("FILE:LINE", "TEXT"), help=about)
    parser.add_argument("--backend", help="hand the conversation over to that one")
    parser.add_argument("--force", action="store_true", help="let it change lines that you have typed since")
    add_yes_option(parser)
    add_json_option(parser)


def run(args: argparse.Namespace) -> int:
    with closing(service_with()) as service:
        earlier = named_run(service, "refine", args.id)
        run = service.refine(
            earlier,
            read_message(args.message),
            args.review,
            review_as_before=False,  # An earlier --yes was for that run alone.
            backend=args.backend,
            line_comments=tuple(_line_comment(earlier, place, text) for place, text in args.comment),
            force=args.force,
            is_attended=is_attended(),
        )
        return follow(service, run, args.json)


def _line_comment(earlier: Record, place: str, text: str) -> LineComment:
    if (found := re.fullmatch(r"(.+):([1-9][0-9]{0,8})", place, re.DOTALL)) is None:
        raise UsageError(f"--comment {place} names no line. Write --comment FILE:LINE TEXT, counting lines from one.")
    return LineComment(path_in(earlier, found[1]), int(found[2]), text)
