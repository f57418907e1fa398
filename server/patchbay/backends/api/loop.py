"""The tool loop: ask the model, carry out its calls, and decide when the work is done or has failed."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from patchbay.backends.api.messages import Ending, Prompt, Reply, ToolCall, ToolResult, sendable
from patchbay.backends.interface import Emit, Logged, Turn, UsedTool, Warned
from patchbay.errors import PatchbayError, Stopped, unknown
from patchbay.tools.tool import Tool, parameters
from patchbay.tools.toolbox import TEXT_EDITS, WRITING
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


class ToolLoop:
    """One task, from its prompt to its end. `messages` grows as it goes, and always ends with a Prompt."""

    def __init__(
        self, files: Workspace, turn: Turn, emit: Emit, tools: Mapping[str, Tool], messages: list[Prompt | Reply]
    ) -> None:
        self._files, self._turn, self._emit, self._tools, self._messages = files, turn, emit, tools, messages
        self.steps = 0
        self.text = ""
        self.summary = ""
        self._unmended: str | None = None  # Why the last edit failed.
        self._left_undone: set[str] = set()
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
            raise PatchbayError(error)
        if reply.ending == "malformed" and not self._turn.read_only:
            self._unmended = error
        self._was_nudged = True
        add_words(self._messages, nudge)
        return False

    def _act_on(self, reply: Reply) -> bool:
        """Whether that was the last reply."""
        self.text = reply.text.strip()
        if not reply.calls and self._unmended:
            raise PatchbayError(f"The model's last edit failed and was not mended: {self._unmended}")
        work = [self._run(call) for call in reply.calls if call.name != SUBMIT.name]
        self._note_edits(work)
        submits = [self._submit(call, work) for call in reply.calls if call.name == SUBMIT.name]
        results = [(submits if call.name == SUBMIT.name else work).pop(0) for call in reply.calls]
        self._messages += [reply, _as_text(results) if reply.is_written else Prompt(results=results)]
        return not results or any(result.call.name == SUBMIT.name and not result.failed for result in results)

    def _run(self, call: ToolCall) -> ToolResult:
        self._turn.cancel.check()
        self._emit(UsedTool(f"{call.name} {_subject(call)}".strip()))
        try:
            if call.fault:
                raise PatchbayError(call.fault)
            if call.name not in self._tools:
                offered = [name for name in self._tools if name not in TEXT_EDITS]
                raise PatchbayError(unknown("tool", call.name, offered))
            return ToolResult(call, sendable(self._tools[call.name].run(call.arguments)) or "Done.")
        except Stopped:
            raise
        except PatchbayError as error:
            self._emit(Logged(f"{call.name} failed: {error}"))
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
        """None for a wrong name, which a later edit mends under another."""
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


def add_words(messages: list[Prompt | Reply], text: str) -> None:
    """Say more in our last turn: some servers refuse two turns in a row from one side."""
    last = messages.pop() if messages else Prompt()
    messages.append(replace(last, text=f"{last.text}\n\n{text}" if last.text else text))


def _as_text(results: Sequence[ToolResult]) -> Prompt:
    return Prompt("\n\n".join(result.marked for result in results))


def _subject(call: ToolCall) -> str:
    arguments = call.arguments if isinstance(call.arguments, dict) else {}
    return next((str(arguments[name]) for name in ("file_path", "command", "pattern", "path") if name in arguments), "")
