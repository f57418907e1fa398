"""Reading from the terminal, while the turn under way is printed above the cursor."""

from __future__ import annotations

import asyncio
import heapq
import posixpath
import re
import textwrap
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from prompt_toolkit import PromptSession
from prompt_toolkit.application import Application, get_app
from prompt_toolkit.completion import CompleteEvent, Completer, Completion, ThreadedCompleter
from prompt_toolkit.document import Document
from prompt_toolkit.filters import Condition, is_searching
from prompt_toolkit.history import FileHistory
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent

from patchbay.backends.registry import list_agents
from patchbay.cli.chat.state import Chat
from patchbay.cli.output import console, print_error
from patchbay.errors import PatchbayError
from patchbay.records import BROKEN_OFF, Record
from patchbay.service.report import count, todo_list
from patchbay.settings.folders import private_folder, private_opener, project_key, state_folder
from patchbay.settings.resolve import resolve_settings
from patchbay.text.printable import with_controls_shown
from patchbay.workspace.exclusions import Exclusions, project_files

_SECONDS_BETWEEN_FRAMES = 0.06
_SECONDS_BETWEEN_LOOKS = 2  # At a proposal, which the user may change or decide in an editor meanwhile.


class _PrivateHistory(FileHistory):
    def __init__(self, root: Path) -> None:
        super().__init__(private_folder(state_folder() / "chat-history") / project_key(root))

    def store_string(self, string: str) -> None:
        with suppress(OSError, UnicodeError):  # The prompt matters more than its history.
            open(self.filename, "ab", opener=private_opener).close()
            super().store_string(string)


class Keyboard:
    def __init__(self, chat: Chat, commands: Mapping[str, str]) -> None:
        """`commands` are the chat's own, each with what it does."""
        self._chat, self._commands = chat, commands
        self._prompt: PromptSession[str] = PromptSession(
            lambda: list(_live_area(chat)),
            placeholder=lambda: list(_placeholder(chat)),
            multiline=True,
            prompt_continuation="  ",
            history=_PrivateHistory(chat.root),
            complete_while_typing=Condition(
                lambda: _can_complete(get_app().current_buffer.document.text_before_cursor)
            ),
            reserve_space_for_menu=6,
            enable_open_in_editor=True,
            enable_suspend=True,
            tempfile_suffix=".md",
            key_bindings=self._key_bindings(),
            erase_when_done=True,
        )
        self._prompt.app.before_render += self._print_news

    def read(self) -> str:
        """Raises EOFError on Ctrl+D."""
        return self._prompt.prompt(
            completer=ThreadedCompleter(ChatCompleter(self._chat, self._commands)),
            pre_run=lambda: get_app().create_background_task(self._keep_redrawing()),  # type: ignore[arg-type]
        ).strip()

    def read_comment(self) -> str:
        """Empty if the user thinks better of it."""
        try:
            return PromptSession[str]([("bold ansicyan", "comment> ")], erase_when_done=True).prompt().strip()
        except (KeyboardInterrupt, EOFError):
            return ""

    def choose(self, title: str, choices: Mapping[str, str], cancel: str) -> str:
        """Wait for one of those keys."""
        keys = KeyBindings()
        keys.add("<any>")(lambda event: event.app.exit(result=event.data) if event.data in choices else None)
        for key in ("c-c", "c-d"):
            keys.add(key)(lambda event: event.app.exit(result=cancel))
        for key in ("c-m", "c-j", "<bracketed-paste>"):
            keys.add(key)(lambda event: None)
        legend: list[StyledText] = [(_FAINT, f"{title}:")]
        for key, does in choices.items():
            legend += [("bold ansicyan", f" {key} "), ("", f"{does} ")]
        return PromptSession[str](list(legend), key_bindings=keys, erase_when_done=True).prompt()

    def _print_news(self, app: Application[str]) -> None:
        """Not by `run_in_terminal`: it leaves raw mode, in which moment typed keys would be echoed into the words."""
        # A line that has been sent must not become the answer to a question that comes after it.
        # Nor may a half-typed /accept be taken for a version that was drawn above it meanwhile.
        is_deciding = self._chat.is_only_checking and app.current_buffer.text.startswith("/")
        if self._chat.has_news and not (app.is_done or is_deciding):
            app.renderer.erase()
            try:
                self._chat.print_news()
            except (PatchbayError, OSError) as error:
                print_error(str(error))

    async def _keep_redrawing(self) -> None:
        chat = self._chat
        while True:
            await asyncio.sleep(_SECONDS_BETWEEN_FRAMES if chat.runs else _SECONDS_BETWEEN_LOOKS)
            if not chat.runs and chat.proposal:
                with suppress(PatchbayError):
                    chat.refresh()
            get_app().invalidate()

    def _key_bindings(self) -> KeyBindings:
        keys, chat = KeyBindings(), self._chat

        @keys.add("enter", filter=~is_searching)
        def send(event: KeyPressEvent) -> None:
            buffer = event.current_buffer
            if buffer.complete_state and buffer.complete_state.current_completion and "@" in buffer.text:
                buffer.insert_text(" ")  # It takes the path, and the sentence goes on.
            elif buffer.document.char_before_cursor == "\\" and buffer.cursor_position:
                buffer.delete_before_cursor()
                buffer.insert_text("\n")
            elif buffer.text.strip() or (chat.proposal and (chat.is_only_checking or not chat.runs)):
                if len(buffer.text.strip()) > 1:  # Not the keys that answer questions.
                    buffer.append_to_history()
                event.app.exit(result=buffer.text)

        @keys.add("escape", "enter")
        def start_new_line(event: KeyPressEvent) -> None:
            event.current_buffer.insert_text("\n")

        @keys.add("c-c", filter=~is_searching)
        @keys.add("<sigint>")
        def stop_or_clear(event: KeyPressEvent) -> None:
            if chat.runs:
                chat.stop()
            else:
                event.current_buffer.reset(append_to_history=True)

        return keys


# The lines above the cursor, which are redrawn in place: the turn under way, or what waits for the user.

StyledText = tuple[str, str]  # A style of prompt_toolkit, and the text.
_FAINT = "ansibrightblack"
_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
_VERDICTS = {
    "running": "the check is running",
    "passed": "check passed",
    "failed": "check FAILED",
    "not_checked": "NOT CHECKED: /check",
}
_MOST_ROWS = 8  # Of words, and of the to-do list. What does not fit on the screen cannot be erased again.


def _live_area(chat: Chat) -> list[StyledText]:
    lines: list[StyledText] = [("", "")]
    if chat.runs and not chat.question:
        lines = _turn_under_way(chat)
    elif not chat.runs and chat.proposal:
        if (check := chat.proposal.verification) and check.state == "running":
            lines += [(_FAINT, line) for line in chat.news.check_lines]
        lines.append(_waiting(chat.proposal))
    mark = ("bold ansiyellow", "? ") if chat.question else ("bold ansicyan", "> ")
    return [*((style, f"{with_controls_shown(text)}\n") for style, text in lines), mark]


def _placeholder(chat: Chat) -> list[StyledText]:
    if chat.runs and not (chat.is_only_checking and chat.proposal):
        return [(_FAINT, "your answer" if chat.question else "type to steer")]
    if chat.proposal is None:
        return []
    accept = "/accept --force" if chat.proposal.status in BROKEN_OFF else "/accept"
    return [(_FAINT, f"Enter to review, {accept}, /reject, or say what to change")]


def _turn_under_way(chat: Chat) -> list[StyledText]:
    run = chat.runs[0]
    words = textwrap.wrap(chat.words.open_line[-20_000:], console.width - 1)[-_MOST_ROWS:]
    seconds = time.time() - run.record.started
    stage = "Stopping" if run.record.id in chat.stopping else chat.news.stages.get(run.record.id, "Starting")
    return [
        *(("", row) for row in [*words, ""]),
        *([(_FAINT, line) for line in chat.news.check_lines] if run.record.hunks else _todo_rows(run.record)),
        (_FAINT, f"{_SPINNER[int(seconds * 10) % len(_SPINNER)]} {stage} · {seconds:.0f} s · Ctrl+C stops it"),
    ]


def _todo_rows(record: Record) -> list[StyledText]:
    """The agent's to-do list or, if that is long, the part that it is working on."""
    states = [item["status"] for item in record.todo]
    start = max(0, min(states.count("completed") - 1, len(states) - _MOST_ROWS))
    rows = list(zip(states, todo_list(record).split("\n"), strict=False))[start : start + _MOST_ROWS]
    return [("bold" if state == "in_progress" else _FAINT, row) for state, row in rows]


def _waiting(proposal: Record) -> StyledText:
    facts, check = [f"{count(len(proposal.hunk_ids('pending', 'conflict')), 'hunk')} to review"], proposal.verification
    if conflicts := proposal.hunk_ids("conflict"):
        facts.append(f"{len(conflicts)} in conflict")
    if proposal.status in BROKEN_OFF:
        facts.append("from a turn that broke off")
    if check:
        facts.append("the check is stale: /check" if check.stale else _VERDICTS[check.state])
    if check and check.flaky:
        facts.append("flaky")
    return "ansiyellow", " · ".join(facts)


# Completing `@path`, slash commands and the names of backends.

_COMPLETABLE = re.compile(r"\A/(?P<command>[\w:-]*)\Z|\A/backend +(?P<backend>\S*)\Z|(?<!\S)@(?P<path>\S*)\Z")
_MOST_PATHS = 50


def _can_complete(text_before_cursor: str) -> bool:
    return bool(_COMPLETABLE.search(text_before_cursor))


class ChatCompleter(Completer):
    """It lists the project's files once, so each prompt has a completer of its own."""

    def __init__(self, chat: Chat, commands: Mapping[str, str]) -> None:
        self._chat, self._ours = chat, commands
        self._paths: list[str] | None = None

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterator[Completion]:
        if (found := _COMPLETABLE.search(document.text_before_cursor)) is None:
            return
        if (typed := found["path"]) is not None:
            offered = {f'"{path}"' if " " in path else path: "" for path in self._paths_with(typed.lower())}
        elif (typed := found["backend"]) is not None:
            offered = {name: "" for name in list_agents() if name.startswith(typed)}
        else:
            typed = found["command"]
            offered = {name: about for name, about in self._commands().items() if name.lstrip("/").startswith(typed)}
        for text, about in offered.items():
            if text.isprintable():
                yield Completion(text, -len(typed), display_meta=about)

    def _commands(self) -> dict[str, str]:
        theirs = (f"/{name}" if name in self._ours else name for name in self._chat.agents_commands)
        return {**self._ours, **dict.fromkeys(theirs, "the agent's own")}

    def _paths_with(self, part: str) -> list[str]:
        """The paths that hold `part`. If a path or its last name starts with it, that one comes first."""
        if self._paths is None:
            root, self._paths = self._chat.root, []
            with suppress(PatchbayError, OSError):  # The next turn reports it.
                excluded = resolve_settings(root).settings.exclude
                files = project_files(Exclusions(root, excluded))
                self._paths = [posixpath.relpath(f"/{path}", f"/{self._chat.folder}") for path in files]

        def rank(path: str) -> tuple[bool, int, str]:
            starts = path.lower().startswith(part) or path.lower().rpartition("/")[2].startswith(part)
            return not starts, len(path), path

        return heapq.nsmallest(_MOST_PATHS, (path for path in self._paths if part in path.lower()), key=rank)
