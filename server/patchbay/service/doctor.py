"""What is ready, who would pay and what to do next, found without spending anything."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from patchbay import __version__
from patchbay.backends.auth import PAYERS
from patchbay.backends.factory import (
    backend_for_runs,
    choose_backend,
    describe_backends,
    notes_on_paying,
    stray_options,
)
from patchbay.errors import PatchbayError
from patchbay.git.command import Git, GitError, git_program
from patchbay.records import Auth, BackendListing
from patchbay.runs.checking.judge import suggest_check
from patchbay.service.replies import LiveTrial
from patchbay.settings.folders import config_folder
from patchbay.settings.model import CommandLine, Settings
from patchbay.settings.project import find_root
from patchbay.settings.resolve import Resolved
from patchbay.text.printable import escaped_outside_code
from patchbay.workspace.sandbox import choose_sandbox, why_there_is_no_better

_WITHOUT_A_MODEL = ("mock", "noop", "scripted")


@dataclass
class Report:
    project: str
    trusted: bool
    git: bool
    verify_command: CommandLine | None
    backends: list[BackendListing]
    warnings: list[str]
    version: str = __version__
    ready: bool = False
    backend: str | None = None
    model: str | None = None
    auth: Auth | None = None
    reason: str | None = None
    sandbox: str | None = None
    suggested_verify_command: str | None = None
    live: LiveTrial | None = None
    next_steps: list[str] = field(default_factory=list)

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    def to_markdown(self) -> str:
        command = self.verify_command
        check = command if isinstance(command, str) else " ".join(command or ())
        facts = {
            "Project": f"{_plain(self.project)} (its own settings are {'trusted' if self.trusted else 'not trusted'})",
            "Backend": _plain(f"{self.backend or 'none'}{f' with {self.model}' if self.model else ''}")
            + (", ready" if self.ready and (self.live is None or self.live["passed"]) else ", not ready"),
            "Who pays": _payer(self.backend, self.auth) if self.ready else "nobody yet",
            **({"Live request": _plain(self.live["text"])} if self.live else {}),
            "Sandbox": self.sandbox or "none",
            "Check": _plain(check) or "none",
        }
        rows = [
            f"| {_plain(row['name'])} | {'yes' if row['available'] else 'no'} | "
            f"{_plain(row['reason'] or _payer(row['name'], row['auth']))} |"
            for row in self.backends
        ]
        sections = {
            f"# Patchbay {self.version}": [f"- **{name}:** {fact}" for name, fact in facts.items()],
            "## Next steps": [f"{number}. {_plain(step)}" for number, step in enumerate(self.next_steps, 1)],
            "## Warnings": [f"- {_plain(warning)}" for warning in self.warnings],
            "## Backends": ["| backend | ready | who pays, or what it lacks |", "|---|---|---|", *rows],
        }
        return "\n".join("\n".join([title, "", *lines, ""]) for title, lines in sections.items() if lines)


def diagnose(root: Path, resolved: Resolved, in_editor: bool = False) -> Report:
    settings = resolved.settings
    report = Report(
        project=str(root),
        trusted=resolved.trusted,
        git=git_program() is not None and find_root(root) is not None,
        verify_command=settings.verify.command,
        backends=describe_backends(settings),
        warnings=[*resolved.warnings, *stray_options(settings)],
    )
    _examine_backend(report, settings)
    if not report.ready:
        where = "" if in_editor else f" Your settings are in {config_folder() / 'config.toml'}."
        report.next_steps.append(f"{report.reason}{where}")
    _examine_sandbox(report, settings)
    if report.git and (refusal := _refusal_of_git(root)):
        report.git = False
        report.next_steps.append(f"Nothing can be committed, as git refuses this repository: {refusal}")
    elif not report.git:
        step = "Run `git init`" if git_program() else "Install git"
        report.next_steps.append(f"{step}, so that each change is also a commit.")
    if not settings.verify.command and (command := suggest_check(root)):
        report.suggested_verify_command = command
        trust = "" if resolved.trusted else ", then run `patchbay trust`"
        report.next_steps.append(
            f'To have each change tested, put `verify.command = "{command}"` in .patchbay.toml{trust}.'
        )
    if report.ready:
        in_terminal = 'Try `patchbay edit FILE -m "what to change"`, or `patchbay setup EDITOR`.'
        report.next_steps.append("Select some code, and say what should change." if in_editor else in_terminal)
    return report


def _refusal_of_git(root: Path) -> str | None:
    """As of another user's, in many containers. Git's own words hold the remedy."""
    try:
        Git(root).run("rev-parse", "--git-dir")
    except GitError as error:
        return " ".join(error.output.split())
    return None


def _payer(backend: str | None, auth: Auth | None) -> str:
    return "nobody, as it calls no model" if backend in _WITHOUT_A_MODEL else PAYERS[auth]


def _examine_backend(report: Report, settings: Settings) -> None:
    try:
        config = choose_backend(settings)
        readiness = (backend := backend_for_runs(config)).readiness()
    except PatchbayError as error:
        report.reason = str(error).partition("\n")[0]  # The table has each backend's own reason.
    else:
        report.backend, report.model = config.agent_type, config.model or None
        report.ready, report.auth, report.reason = readiness.available, readiness.auth, readiness.reason
        report.warnings += notes_on_paying(settings, None, backend, readiness) if readiness.available else []


def _examine_sandbox(report: Report, settings: Settings) -> None:
    try:
        sandbox = choose_sandbox(settings)
    except PatchbayError as error:
        report.ready = False
        report.next_steps.append(str(error))
        return
    report.sandbox = sandbox.name if sandbox else None
    if settings.sandbox == "auto" and (cause := why_there_is_no_better(settings)):
        state = f"Only {sandbox.name} works, which leaves the network open" if sandbox else "There is no sandbox"
        report.warnings.append(
            f"{state}, so models must ask to run commands. As to the system's best sandbox, {cause}."
        )


def _plain(text: str) -> str:
    """One line that is safe in a table: outside `code`, nothing in it is a link, a picture or HTML."""
    return escaped_outside_code(" ".join(text.split()), r"[\\`<\[*]").replace("|", r"\|")
