"""The arguments that `edit` and `ask` share."""

from __future__ import annotations

import argparse
import os
import re
import sys
from pathlib import Path

from patchbay.cli.output import add_json_option
from patchbay.cli.runs import is_attended
from patchbay.errors import UsageError
from patchbay.landing.combine import lines_of
from patchbay.process.platform.names import true_path
from patchbay.records import RunKind, Selection
from patchbay.runs.host import project_of
from patchbay.runs.request import Request
from patchbay.service.actions import with_action
from patchbay.service.service import Service
from patchbay.text.notebooks.notebook import notebook_in
from patchbay.text.selection import in_cells_of, select
from patchbay.workspace.disk import read_file


def add_task_arguments(parser: argparse.ArgumentParser) -> None:
    about = "a file, some of its lines, or a folder; by default the whole project"
    parser.add_argument("file", nargs="?", default=".", metavar="FILE[:FIRST-LAST]", help=about)
    parser.add_argument("-m", "--message", default="", metavar="PROMPT", help="the prompt; - reads standard input")
    parser.add_argument("--action", metavar="NAME", help="a ready-made prompt, such as review, commit_message or tests")
    parser.add_argument("--model", help="instead of the `model` setting")
    add_conversation_option(parser)
    parser.add_argument(
        "--attach", action="append", default=[], metavar="FILE", help="a file or image; may be repeated"
    )
    add_json_option(parser)


def add_conversation_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--conversation", metavar="ID", help="go on with that one; `last` is the newest")


def read_message(given: str) -> str:
    return sys.stdin.read() if given == "-" else given


def required_message(given: str) -> str:
    if not (message := read_message(given)).strip():
        raise UsageError("The prompt is empty. Say what you want with -m.")
    return message


def task_request(service: Service, args: argparse.Namespace, kind: RunKind) -> Request:
    prompt = read_message(args.message) if args.action else required_message(args.message)
    numbered = None if Path(args.file).exists() else re.fullmatch(r"(.+):(\d+)(?:-(\d+))?", args.file, re.DOTALL)
    file = true_path(numbered[1] if numbered else args.file)
    if not file.exists():
        raise UsageError(f"There is no file {args.file}. Name one as FILE or FILE:FIRST-LAST, or a folder.")
    root = project_of(file, [Path.cwd()])
    path = None if file.is_dir() else file.relative_to(root).as_posix()
    selection = _lines(root, path, int(numbered[2]), int(numbered[3] or numbered[2])) if numbered and path else None
    if missing := [name for name in args.attach if not Path(name).is_file()]:
        raise UsageError(f"There is no file {missing[0]} to attach. Check its name.")
    request = Request(
        root,
        prompt,
        kind,
        path,
        selection,
        model=args.model,
        conversation=service.conversation_named(args.conversation, [root])["id"] if args.conversation else None,
        attachments=tuple(os.path.abspath(name) for name in args.attach),
        is_attended=is_attended(),
    )
    return with_action(request, args.action, service.host.settings(root).settings) if args.action else request


def _lines(root: Path, path: str, first: int, last: int) -> Selection | None:
    state = read_file(root, path)
    lines = lines_of(state) or []
    if not 1 <= first <= last or first > len(lines):
        raise UsageError(f"{path} has no lines {first}-{last}. Choose from 1-{len(lines)}.")
    selection = select(path, "".join(lines), len("".join(lines[: first - 1])), len("".join(lines[:last])))
    return in_cells_of(notebook, selection) if (notebook := notebook_in(path, state)) else selection
