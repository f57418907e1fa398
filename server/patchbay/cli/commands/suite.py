"""`patchbay suite`, and its tables of results."""

from __future__ import annotations

import argparse
import contextlib
import hashlib
import os
import re
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from patchbay.cli.output import add_json_option, console, errors, load_console, print_json, print_table, print_warning
from patchbay.cli.runs import root_here
from patchbay.errors import UsageError
from patchbay.service.report import count, money
from patchbay.settings.folders import state_folder
from patchbay.settings.resolve import resolve_settings
from patchbay.text.printable import with_controls_shown

if TYPE_CHECKING:
    from patchbay.suites.attempt import RunResult


def suite_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="DIR", help="a folder of tasks, or one task; naming it here trusts it")
    parser.add_argument(
        "--agent",
        action="append",
        required=True,
        help="a backend, golden, scripted:RECORD or pkg.module:Class; repeat it to compare several",
    )
    parser.add_argument("--workers", type=int, metavar="N", help="tasks at once (default: 1, or a cluster's threads)")
    parser.add_argument("--record", type=Path, metavar="DIR", help="keep trajectories, patches, logs and results here")
    parser.add_argument("--fresh", action="store_true", help="do not resume: score every task again")
    parser.add_argument("--scheduler", metavar="ADDRESS", help="run on this Dask cluster")
    add_json_option(parser)


def suite_command(args: argparse.Namespace) -> int:
    """Score backends on a folder of tasks with hidden tests: pass rate, cost and time."""
    if args.workers is not None and args.workers < 1:
        raise UsageError("--workers must be at least 1.")
    sys.path.append(os.getcwd())  # For pkg.module:Class. Last, so that nothing here hides a real module.
    # An agent written in Python may print, and that must not get into the report.
    with contextlib.redirect_stdout(sys.stderr):
        scored = _score(args, list(dict.fromkeys(args.agent)))
    if args.json:
        print_json([result.to_json() for results in scored.values() for result in results])
    else:
        _print_tables(scored)
    return 0


def _score(args: argparse.Namespace, specs: Sequence[str]) -> dict[str, list[RunResult]]:
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

    from patchbay.suites.agents import factory_for
    from patchbay.suites.suite import run_suite
    from patchbay.suites.tasks import load_tasks

    tasks, resolved = load_tasks(args.folder), resolve_settings(root_here())
    for warning in resolved.warnings:
        print_warning(warning)
    factories = {spec: factory_for(spec, resolved.settings, here=not args.scheduler) for spec in specs}
    # Without --record, results are kept only until the suite is over, so that it can resume.
    records = args.record or state_folder() / "suites" / _short_name(str(Path(args.folder).resolve()), *specs)
    columns = (TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    scored = {}
    with Progress(*columns, console=load_console(True), transient=True, disable=not errors.is_terminal) as progress:
        for spec, factory in factories.items():
            bar = progress.add_task(with_controls_shown(spec)[:40], total=len(tasks))
            try:
                scored[spec] = run_suite(
                    tasks,
                    factory,
                    args.workers,
                    records / _short_name(spec) if len(specs) > 1 else records,
                    scheduler=args.scheduler,
                    resume=not args.fresh,
                    settings=resolved.settings,
                    on_result=lambda _: progress.advance(bar),  # noqa: B023 - called only within this turn
                )
            except KeyboardInterrupt:
                errors.print("Interrupted. The same command resumes the suite.")
                raise
    if resumed := sum(result.resumed for results in scored.values() for result in results):
        errors.print(f"Kept {count(resumed, 'result')} from an earlier run. --fresh scores every task again.")
    if not args.record:
        shutil.rmtree(records, ignore_errors=True)
    return scored


def _short_name(*texts: str) -> str:
    word = re.split(r"\W", texts[-1])[0][:30]
    return f"{word}-{hashlib.sha256(ascii(texts).encode()).hexdigest()[:8]}"


def _print_tables(scored: dict[str, list[RunResult]]) -> None:
    rows = [
        (
            result.task_id,
            result.agent[:40],
            "pass" if result.passed else "error" if result.error else "fail",
            result.steps,
            money(result.cost),
            f"{result.seconds:.1f} s",
            " ".join((result.error or "").split())[:160],
        )
        for results in scored.values()
        for result in results
    ]
    print_table(("task", "agent", "result", "steps", "cost", "time", "error"), rows)
    console.print()
    print_table(("agent", "passed", "pass rate", "cost", "time"), map(_totals, scored.values()))


def _totals(results: Sequence[RunResult]) -> tuple[str, ...]:
    passed = sum(result.passed for result in results)
    known = [result.cost for result in results if result.cost is not None]
    cost = money(sum(known) if known else None)
    return (
        results[0].agent[:40],
        f"{passed}/{len(results)}",
        f"{passed / len(results):.0%}",
        f"at least {cost}" if 0 < len(known) < len(results) else cost,
        f"{sum(result.seconds for result in results):.1f} s",
    )
