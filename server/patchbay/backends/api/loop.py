"""The tool loop: ask the model, carry out its calls, and decide when the work is done or has failed."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from patchbay.backends.api.messages import Ending, ModelHistory, Reply, ToolCall, ToolResult, WithImages, sendable
from patchbay.backends.interface import NOBODY_TO_ANSWER, Emit, Logged, Turn, UsedTool, User, Warned, failed_step
from patchbay.backends.permissions import Permissions
from patchbay.errors import PatchbayError, Stopped, unknown
from patchbay.tools.commands import Ruling
from patchbay.tools.tool import OutputLimits, Tool, parameters
from patchbay.tools.toolbox import READING, TEXT_EDITS, WRITING, Toolbox
from patchbay.workspace.base import Workspace

SUBMIT = Tool(
    "submit",
    "Finish the task.",
    parameters(summary=("string", "What changed, as a commit's subject: one short imperative line")),
    lambda summary: str(summary),
)
_UNFINISHED: Mapping[Ending, str] = {
    "cut": "The model's reply was cut off, so it was not used. Try again.",
    "token_limit": "The model's reply reached its token limit, so it was not used. "
    "Ask for a smaller change, or raise the backend's max_tokens.",
    "context_limit": "The conversation no longer fits the model's context window. Ask for a smaller change.",
    "blocked": "The provider blocked the reply ({reason}), so it was not used. Reword the request.",
    "malformed": "The model's tool calls could not be read ({reason}). Try again, or change the model.",
}
_INTERRUPTED = "The turn was stopped before this call gave a result. It may have had part of its effect."
_NOT_RUN = "The turn was stopped, so this call was not carried out."


class ReplyBlocked(PatchbayError):
    """The provider's filter objects to something in the conversation."""


class ToolLoop:
    """One task, from its prompt to its end. `history` grows as it goes."""

    def __init__(
        self, files: Workspace, turn: Turn, emit: Emit, tools: Callable[[], Sequence[Tool]], history: ModelHistory
    ) -> None:
        self._files, self._turn, self._emit, self._tools, self._history = files, turn, emit, tools, history
        self.steps = 0
        self.text = ""
        self.summary = ""
        self._unmended: str | None = None  # Why the last edit failed.
        self._left_undone: set[str] = set()
        self._written_edits: list[tuple[str, object]] = []  # Those that the last reply made through its text.
        self._was_reminded = False
        self._was_nudged = False

    def run(self, ask: Callable[[], Reply], max_turns: int) -> None:
        """Raises PatchbayError unless the model finishes."""
        while self.steps < max_turns:
            self._turn.cancel.check()
            self.steps += 1
            reply = ask()
            self._turn.cancel.check()  # That reply may have used up the budget.
            if self._is_usable(reply) and self._act_on(reply):
                for path in sorted(self._left_undone):
                    self._emit(Warned(f"An edit of {path} failed and was not tried again: check that none is missing."))
                return
        last = f" Its last edit failed: {self._unmended}" if self._unmended else ""
        raise PatchbayError(
            f"The model was not done after {max_turns} turns. Ask for less, or raise the backend's max_turns.{last}"
        )

    def _is_usable(self, reply: Reply) -> bool:
        """A model that only stumbled is told so, once."""
        if reply.ending == "complete" and (reply.calls or reply.text.strip()):
            self._was_nudged = False
            return True
        if reply.ending == "complete":
            error = "The model's reply was empty. Try again, or change the model."
            nudge = "Your reply was empty. Go on, or say that you are done." if self.steps > 1 else ""
        else:
            error = _UNFINISHED[reply.ending].format(reason=reply.stop_reason)
            nudge = (
                "Your tool call was malformed, so nothing ran. Send it again." if reply.ending == "malformed" else ""
            )
        if not nudge or self._was_nudged:
            raise ReplyBlocked(error) if reply.ending == "blocked" else PatchbayError(error)
        if reply.ending == "malformed" and not self._turn.read_only:
            self._unmended = error
        self._was_nudged = True
        self._history.add_words(nudge)
        return False

    def _act_on(self, reply: Reply) -> bool:
        """Whether that was the last reply."""
        if reply.is_written and self._unmended and reply.text.strip() == self.text:
            raise PatchbayError(f"The model sent the same failed edit twice: {self._unmended}")
        self.text = reply.text.strip()
        results = [ToolResult(call, _NOT_RUN, failed=True) for call in reply.calls]
        try:
            self._carry_out(results)
        finally:  # A service refuses a history in which a call has no result.
            self._history.add_reply(reply, results)
        made = [result.call for result in results if reply.is_written and not result.failed]
        self._written_edits = [(call.name, call.arguments) for call in made if call.name in WRITING]
        if not reply.calls and self._unmended:
            raise PatchbayError(f"The model's last edit failed and was not mended: {self._unmended}")
        return not results or any(result.call.name == SUBMIT.name and not result.failed for result in results)

    def _carry_out(self, results: list[ToolResult]) -> None:
        """Each result is replaced as its call goes on, so that all are true whenever the turn is stopped."""
        calls = [result.call for result in results]
        for index, call in enumerate(calls):
            if call.name != SUBMIT.name:
                self._turn.cancel.check()
                results[index] = ToolResult(call, _INTERRUPTED, failed=True)
                results[index] = self._run(call)
        work = [result for result in results if result.call.name != SUBMIT.name]
        self._note_edits(work)
        for index, call in enumerate(calls):
            if call.name == SUBMIT.name:
                results[index] = self._submit(call, work)

    def _run(self, call: ToolCall) -> ToolResult:
        self._emit(UsedTool(f"{call.name} {_subject(call)}".strip()))
        try:
            if call.fault:
                raise PatchbayError(call.fault)
            if (call.name, call.arguments) in self._written_edits:  # The model doubts that its text was understood.
                return ToolResult(call, "That edit is made already.")
            if call.name not in (tools := {tool.name: tool for tool in self._tools()}):
                offered = [name for name in tools if name not in TEXT_EDITS]
                raise PatchbayError(unknown("tool", call.name, offered))
            output = tools[call.name].run(call.arguments)
            images = output.images if isinstance(output, WithImages) else ()
            return ToolResult(call, sendable(output) or "Done.", images=images)
        except Stopped:
            raise
        except PatchbayError as error:
            self._emit(Logged(f"{call.name} failed: {error}"))
            is_edit = call.name in (*WRITING, *TEXT_EDITS)  # Its error starts with the cause, and then quotes the file.
            self._emit(failed_step(str(error).partition("\n")[0] if is_edit else str(error)))
            return ToolResult(call, sendable(str(error)), failed=True)

    def _note_edits(self, results: Sequence[ToolResult]) -> None:
        """A reply with edits mends those that failed before it. Its own, sent blind, cannot mend each other."""
        edits = [result for result in results if result.call.name in (*WRITING, *TEXT_EDITS)]
        if not edits or self._turn.read_only:
            return
        self._unmended = next((edit.text for edit in edits if edit.failed), None)
        if self._left_undone or self._unmended:
            paths = [self._existing_path(edit.call) for edit in edits]
            self._left_undone -= set(paths)
            self._left_undone |= {path for path, edit in zip(paths, edits, strict=True) if path and edit.failed}

    def _existing_path(self, call: ToolCall) -> str | None:
        """The file that the call edits. None for a wrong name, which a later edit mends under another."""
        with suppress(PatchbayError):
            if (path := self._files.resolve(_subject(call))) and self._files.read(path):
                return path
        return None

    def _submit(self, call: ToolCall, work: Sequence[ToolResult]) -> ToolResult:
        if any(result.failed for result in work):
            refusal = "Not submitted: a call failed. The others took effect. Mend that one, then submit again."
            return ToolResult(call, refusal, failed=True)
        if self._unmended and not self._was_reminded:
            self._was_reminded = True
            refusal = "Not submitted: your last edit failed. Mend it or, if it is not needed, submit again."
            return ToolResult(call, refusal, failed=True)
        try:
            self.summary = SUBMIT.run(call.arguments).strip()
        except PatchbayError as error:
            return ToolResult(call, str(error), failed=True)
        return ToolResult(call, "Submitted.")


def _subject(call: ToolCall) -> str:
    arguments = call.sendable_arguments
    return next((str(arguments[name]) for name in ("file_path", "command", "pattern", "path") if name in arguments), "")


# Which of our own tools a turn has, with those that need the user or the run.

_QUESTION = {
    "type": "object",
    "properties": {"question": {"type": "string"}, "options": {"type": "array", "items": {"type": "string"}}},
    "required": ["question"],
}


def tools_of_turn(toolbox: Toolbox, permissions: Permissions) -> Iterator[Tool]:
    """The same for a question and an edit, as a service's cache of the prompt starts with them."""
    turn = permissions.turn
    yield replace(read := toolbox.tools["read_file"], call=partial(_with_instructions, turn, toolbox, read.call))
    yield from (toolbox.tools[name] for name in READING if name != read.name)
    for tool in (toolbox.tools[name] for name in (*WRITING, *TEXT_EDITS)):
        yield replace(tool, call=_refuse_edit, checks_arguments=False) if turn.read_only else tool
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


def _with_instructions(turn: Turn, toolbox: Toolbox, read: Callable[..., str], file_path: str, **part: int) -> str:
    """Those of the file's own folders, which the prompt could not foresee."""
    text = read(file_path=file_path, **part)
    return "\n\n".join(filter(None, [text, turn.instructions_near(toolbox.from_root(file_path))]))


def _refuse_edit(**_: object) -> str:
    raise PatchbayError("The user has asked a question, so no file can be changed in this turn. Answer in words.")


def require_allowed(ruling: Ruling) -> None:
    if ruling.kind != "allow":
        reason = ruling.reason.rstrip(".") or "the user refused it"
        raise PatchbayError(f"Not permitted: {reason}. Do not try it another way; go on as best you can.")


def _run_if_permitted(permissions: Permissions, run: Callable[..., str], command: str, **options: Any) -> str:
    require_allowed(permissions.for_command(command))
    if options.get("network"):
        require_allowed(permissions.for_network(command))
    return run(command=command, **options)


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
