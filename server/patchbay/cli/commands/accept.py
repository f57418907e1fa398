"""Land a proposal in the files on disk."""

import argparse

from patchbay.cli.output import add_json_option
from patchbay.cli.runs import add_hunk_option, add_id_argument, named_run, report
from patchbay.runs.deciding import review
from patchbay.runs.host import Host
from patchbay.teams import race


def arguments(parser: argparse.ArgumentParser) -> None:
    add_id_argument(parser)
    add_hunk_option(parser)
    parser.add_argument("--force", action="store_true", help="even after a switch of branch, or if the run broke off")
    parser.add_argument("--keep-both", action="store_true", help="where you inserted other lines, keep those too")
    add_json_option(parser)


def run(args: argparse.Namespace) -> int:
    host = Host()
    record = named_run(host, "accept with force" if args.force else "accept", args.id)
    if race.is_candidate(host, record) and (record := race.choose(host, record.id, args.force)).error:
        return report(record, args.json, brief=True)
    return report(review.accept(host, record.id, args.hunk, args.force, args.keep_both), args.json, brief=True)
