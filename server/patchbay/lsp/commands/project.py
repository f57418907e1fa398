"""The commands that concern a whole project."""

from __future__ import annotations

import contextlib
from typing import TypedDict

from patchbay.backends.factory import BackendListing
from patchbay.landing.finishing.finish import FinishOptions
from patchbay.lsp import arguments
from patchbay.lsp.commands.call import CommandCall
from patchbay.process.background import in_background
from patchbay.runs.checking.branch import FinishCheck
from patchbay.runs.deciding.session import FinishReport
from patchbay.service.readiness import ProjectStatus

_QUICK_FINISH = 1.0  # Seconds. It needs nothing of the editor, so a frozen one may as well have the result.


class TrustReply(TypedDict):
    trusted: bool


class DoctorReply(TypedDict):
    text: str


def finish(call: CommandCall, given: arguments.FinishArgument) -> FinishReport:
    root = call.project(given)
    ours = ("uri", "wait", "force", "check")
    options = FinishOptions(**{name: value for name, value in vars(given).items() if name not in ours})
    can_ask = given.check is None and (call.connection.client.is_ours or not given.wait)
    check: FinishCheck = "never" if given.force or given.check == "after" else "ask" if can_ask else "first"

    def finish_and_tell() -> FinishReport:
        with call.connection.display.progress.finishing() if not given.preview else contextlib.nullcontext():
            done = call.service.finish(root, options, check)
        call.announcer.finished(done, options, root)
        if given.check == "after" and (committed := [run.id for run in done.runs if run.commit]):
            in_background(lambda: call.service.check_commit(committed[-1]))
        return done

    finishing = in_background(finish_and_tell, finish_before_exit=True)
    with contextlib.suppress(TimeoutError):
        return finishing.result(None if given.wait or given.preview else _QUICK_FINISH)
    return FinishReport()


def list_backends(call: CommandCall, where: arguments.Argument) -> list[BackendListing]:
    return call.service.backends(call.project(where))


def trust(call: CommandCall, given: arguments.TrustArgument) -> TrustReply:
    call.connection.client.say(call.service.trust(call.project(given), given.revoke))
    return {"trusted": not given.revoke}


def status(call: CommandCall, where: arguments.Argument) -> ProjectStatus:
    return call.service.status(call.project(where))


def doctor(call: CommandCall, where: arguments.DoctorArgument) -> DoctorReply:
    from patchbay.service.doctor import diagnose

    root = call.project(where)
    report = diagnose(root, call.service.host.settings(root), in_editor=True)
    report.live = call.service.try_backend(root) if where.live else None
    return {"text": report.to_markdown()}
