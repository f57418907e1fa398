"""Which of our own tools a turn has, with those that need the user or the run."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from patchbay.backends.permissions import Permissions
from patchbay.backends.user import NOBODY_TO_ANSWER, User
from patchbay.errors import PatchbayError
from patchbay.tools.output import OutputLimits
from patchbay.tools.policy import Ruling
from patchbay.tools.tool import Tool, parameters
from patchbay.tools.toolbox import READING, TEXT_EDITS, WRITING, Toolbox

_QUESTION = {
    "type": "object",
    "properties": {"question": {"type": "string"}, "options": {"type": "array", "items": {"type": "string"}}},
    "required": ["question"],
}


def tools_of_turn(toolbox: Toolbox, permissions: Permissions) -> Iterator[Tool]:
    """Always in the same order, as a service's cache of the prompt starts with them."""
    turn = permissions.turn
    yield from (toolbox.tools[name] for name in (READING if turn.read_only else (*READING, *WRITING, *TEXT_EDITS)))
    if "git" in toolbox.tools:
        yield toolbox.tools["git"]
    if permissions.policy.for_any_command().kind != "deny":
        shell = toolbox.tools["run_shell"]
        if permissions.workplace.files.confines("patchbay"):
            shell = replace(shell, parameters=_with_network(shell.parameters))
        yield replace(shell, call=partial(_run_if_permitted, permissions, shell.call))
    if turn.run_check:
        about = "Run the project's check on the files as they are now."
        yield Tool("run_tests", about, parameters(), partial(_checked, turn.run_check))
    about = "Ask the user, only if you cannot go on without their decision."
    yield Tool("ask_user", about, _QUESTION, partial(_asked, turn.user))
    yield from permissions.workplace.teamwork.tools


def require_allowed(ruling: Ruling) -> None:
    if ruling.kind != "allow":
        reason = ruling.reason.rstrip(".") or "the user refused it"
        raise PatchbayError(f"Not permitted: {reason}. Do not try it another way; go on as best you can.")


def _run_if_permitted(permissions: Permissions, run: Callable[..., str], command: str, **options: Any) -> str:
    require_allowed(permissions.for_command(command))
    if options.get("network"):
        require_allowed(permissions.for_network(command))
    return run(command, **options)


def _with_network(schema: Mapping[str, Any]) -> dict[str, Any]:
    network = parameters(network=("boolean?", "Ask the user for the network, as to install a dependency"))
    return {**schema, "properties": schema["properties"] | network["properties"]}


def _checked(run_check: Callable[[], tuple[bool, str]]) -> str:
    passed, output = run_check()
    if not passed:
        raise PatchbayError(f"The check failed.\n{OutputLimits().tail(output)}")
    return f"The check passed.\n{OutputLimits(lines=20).tail(output)}"


def _asked(user: User, question: str, options: Sequence[object] = ()) -> str:
    if not question.strip():
        raise PatchbayError("The question is empty.")
    if not all(isinstance(option, str | int | float) for option in options):
        raise PatchbayError("Each of the options must be a string.")
    labels = list(dict.fromkeys(filter(None, (str(option).strip() for option in options))))
    return user.ask(question.strip(), labels) or NOBODY_TO_ANSWER
