"""Ready-made prompts: ours, and the user's own."""

from dataclasses import dataclass, replace

from patchbay.errors import UsageError, unknown
from patchbay.records import DailyJob, RunKind
from patchbay.runs.request import Request
from patchbay.settings.model import PromptAction, Settings

FIX = PromptAction("fix", "Fix", "Fix the problem in this code. Change no more than the fix needs.")
EXPLAIN = PromptAction(
    "explain", "Explain", "Explain what the selected code does and why, and anything surprising in it."
)
_BUILT_IN = (
    PromptAction("refactor", "Refactor", "Refactor the selected code to be simpler and clearer. Keep its behaviour."),
    PromptAction(
        "document", "Document", "Document the selected code in this project's style. Do not change what it does."
    ),
    PromptAction(
        "tests", "Write tests", "Write tests for the selected code, where and how this project keeps its tests."
    ),
    EXPLAIN,
    FIX,
)


@dataclass(frozen=True)
class _Job:
    action: PromptAction
    kind: RunKind
    expected_output: str | None = None


# They are about more than a selection, so editors offer them in places of their own.
_JOBS: dict[DailyJob, _Job] = {
    "review": _Job(
        PromptAction(
            "review",
            "Review uncommitted changes",
            "Review the uncommitted changes. Look for bugs, missed cases and breaches of the project's instructions. "
            "Report only real faults that these changes bring in.",
        ),
        "ask",
        "A short verdict. Then each finding on one line of its own, as `path:line: severity: what is wrong, and the "
        "fix`. `line` counts in the file as it is now, and `severity` is error, warning or note. Change no file.",
    ),
    "commit_message": _Job(
        PromptAction(
            "commit_message",
            "Write a commit message",
            "Write the commit message for what is staged, in the style, language and form of the project's log.",
        ),
        "ask",
        "The message and nothing else, without a code fence or trailers. Change no file, and do not commit.",
    ),
    "resolve": _Job(
        PromptAction(
            "resolve",
            "Resolve this conflict",
            "Resolve the selected merge conflict. Keep what each side meant to do, and remove the markers. "
            "Leave any other conflict as it is, and neither stage nor commit.",
        ),
        "edit",
    ),
}
ABOUT_THE_PROJECT: tuple[DailyJob, ...] = ("review", "commit_message")


def title_of(job: DailyJob) -> str:
    return _JOBS[job].action.title


def all_actions(settings: Settings) -> dict[str, PromptAction]:
    return {action.name: action for action in (*_BUILT_IN, *settings.actions)}


def with_action(request: Request, name: str, settings: Settings) -> Request:
    """The request's own prompt follows the action's. One of the user's actions wins over a job of the same name."""
    actions = all_actions(settings)
    job = next((job for job in _JOBS if job == name and name not in actions), None)
    if job is None and name not in actions:
        raise UsageError(unknown("action", name, dict.fromkeys([*actions, *_JOBS])))
    action = _JOBS[job].action if job else actions[name]
    request = replace(request, prompt="\n\n".join(filter(None, [action.prompt, request.prompt])))
    if job is None:
        kind = "ask" if action is EXPLAIN else request.kind
        return replace(request, kind=kind, debug=request.debug or name == FIX.name)
    expected_output = request.expected_output or _JOBS[job].expected_output
    request = replace(request, job=job, kind=_JOBS[job].kind, expected_output=expected_output)
    # The file that happens to be open is no part of a job about the whole project.
    return replace(request, path=None, selection=None) if job in ABOUT_THE_PROJECT else request
