"""Refining a race or a team that came to no result."""

from pathlib import Path

from patchbay.runs.request import Request
from patchbay.runs.runner import Runner, Work
from patchbay.runs.solve import solve
from patchbay.teams.race import race


def work_to_refine(runner: Runner, request: Request) -> Work:
    """One backend goes on from a result. Without a result, the race or the team starts again."""
    if request.plan is None:
        return solve
    if request.kind != "team":
        return race(runner, request.plan["backends"])
    from patchbay.teams.team import team_work

    # The file is read anew, so it needs the project's trust even if it was once named on the command line.
    return team_work(runner, Path(request.plan["file"]), request.plan["inputs"], trust_file=False)
