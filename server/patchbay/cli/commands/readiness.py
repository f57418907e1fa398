"""The commands that get a project ready: demo, doctor, backends and trust."""

from __future__ import annotations

import argparse
import tempfile
from contextlib import closing
from pathlib import Path

from patchbay.cli.output import add_json_option, console, print_json, print_table
from patchbay.cli.progress import service_with
from patchbay.cli.runs import root_here
from patchbay.errors import UsageError
from patchbay.process.platform.names import true_path
from patchbay.settings.project import find_root, project_of
from patchbay.settings.resolve import resolve_settings
from patchbay.text.printable import with_controls_shown


def demo_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--backend", help="run the same task on a real backend, which may cost a little")


def demo_command(args: argparse.Namespace) -> int:
    """See a whole run on a small sample project. It needs no key and spends nothing."""
    # Late, or `patchbay --help` would load the protocol's types.
    import asyncio

    from patchbay.backends.factory import check_backend_name
    from patchbay.cli.demo import tour

    if args.backend:
        check_backend_name(args.backend)
    with tempfile.TemporaryDirectory(prefix="patchbay-demo-", ignore_cleanup_errors=True) as folder:
        asyncio.run(tour(Path(folder).resolve(), args.backend))
    return 0


def doctor_arguments(parser: argparse.ArgumentParser) -> None:
    either = parser.add_mutually_exclusive_group()
    either.add_argument("--report", action="store_true", help="write what a bug report needs, with no secret or code")
    either.add_argument("--live", action="store_true", help="make one tiny real request, after saying who pays")
    add_json_option(parser)


def doctor_command(args: argparse.Namespace) -> int:
    """Show what is ready, who would pay, and the next step. It spends nothing, unless asked to try the backend."""
    from patchbay.service.bug_report import as_markdown, bug_report
    from patchbay.service.doctor import diagnose

    root = find_root(Path.cwd()) or Path.cwd()
    if args.report:
        print_json(bug_report(root)) if args.json else print(as_markdown(bug_report(root)), end="")
        return 0
    report = diagnose(root, resolve_settings(root))
    if args.live:
        with closing(service_with()) as service:
            report.live = service.try_backend(root)
    if args.json:
        print_json(report.to_json())
    elif console.is_terminal:
        from rich.markdown import Markdown

        console.print(Markdown(with_controls_shown(report.to_markdown())))
    else:
        print(with_controls_shown(report.to_markdown()), end="")
    return int(report.live is not None and not report.live["passed"])


def backends_arguments(parser: argparse.ArgumentParser) -> None:
    add_json_option(parser)


def backends_command(args: argparse.Namespace) -> int:
    """List the backends, with what each one lacks."""
    with closing(service_with()) as service:
        backends = service.backends(root_here())
    if args.json:
        print_json(backends)
        return 0
    rows = [
        [each["name"], "yes" if each["available"] else "no", each["description"], each["reason"] or ""]
        for each in backends
    ]
    print_table(["backend", "ready", "what it is", "what it lacks"], rows)
    return 0


def trust_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", nargs="?", type=Path, default=Path(), help="in the project (default: here)")
    parser.add_argument("--revoke", action="store_true", help="take the trust back")
    add_json_option(parser)


def trust_command(args: argparse.Namespace) -> int:
    """Let this project's own settings, team files and agent configuration take effect."""
    if not args.folder.exists():
        raise UsageError(f"There is no folder {args.folder}.")
    with closing(service_with()) as service:
        said = service.trust(project_of(true_path(args.folder)), args.revoke)
    if args.json:
        print_json({"trusted": not args.revoke})
    else:
        console.print(with_controls_shown(said))
    return 0
