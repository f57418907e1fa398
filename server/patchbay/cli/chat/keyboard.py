"""Reading from the terminal, while the turn under way is printed above the cursor."""

from __future__ import annotations

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from prompt_toolkit import PromptSession
from prompt_toolkit.application import Application, get_app
from prompt_toolkit.completion import ThreadedCompleter
from prompt_toolkit.filters import Condition, is_searching
from prompt_toolkit.history import FileHistory
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent

from patchbay.cli.chat.completion import ChatCompleter, can_complete
from patchbay.cli.chat.live_area import FAINT, StyledText, live_area, placeholder
from patchbay.cli.chat.session import ChatSession
from patchbay.cli.output import print_error
from patchbay.errors import PatchbayError
from patchbay.settings.folders import private_folder, private_opener, project_key, state_folder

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
    def __init__(self, session: ChatSession) -> None:
        self._session = session
        self._prompt: PromptSession[str] = PromptSession(
            lambda: list(live_area(session)),
            placeholder=lambda: list(placeholder(session)),
            multiline=True,
            prompt_continuation="  ",
            history=_PrivateHistory(session.root),
            complete_while_typing=Condition(lambda: can_complete(get_app().current_buffer.document.text_before_cursor)),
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
            completer=ThreadedCompleter(ChatCompleter(self._session)),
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
        legend: list[StyledText] = [(FAINT, f"{title}:")]
        for key, does in choices.items():
            legend += [("bold ansicyan", f" {key} "), ("", f"{does} ")]
        return PromptSession[str](list(legend), key_bindings=keys, erase_when_done=True).prompt()

    def _print_news(self, app: Application[str]) -> None:
        """Not by `run_in_terminal`: it leaves raw mode, in which moment typed keys would be echoed into the words."""
        # A line that has been sent must not become the answer to a question that comes after it.
        # Nor may a half-typed /accept be taken for a version that was drawn above it meanwhile.
        is_deciding = self._session.is_only_checking and app.current_buffer.text.startswith("/")
        if self._session.has_news and not (app.is_done or is_deciding):
            app.renderer.erase()
            try:
                self._session.print_news()
            except (PatchbayError, OSError) as error:
                print_error(str(error))

    async def _keep_redrawing(self) -> None:
        session = self._session
        while True:
            await asyncio.sleep(_SECONDS_BETWEEN_FRAMES if session.runs else _SECONDS_BETWEEN_LOOKS)
            if not session.runs and session.proposal:
                with suppress(PatchbayError):
                    session.refresh()
            get_app().invalidate()

    def _key_bindings(self) -> KeyBindings:
        keys, session = KeyBindings(), self._session

        @keys.add("enter", filter=~is_searching)
        def send(event: KeyPressEvent) -> None:
            buffer = event.current_buffer
            if buffer.complete_state and buffer.complete_state.current_completion and "@" in buffer.text:
                buffer.insert_text(" ")  # It takes the path, and the sentence goes on.
            elif buffer.document.char_before_cursor == "\\" and buffer.cursor_position:
                buffer.delete_before_cursor()
                buffer.insert_text("\n")
            elif buffer.text.strip() or (session.proposal and (session.is_only_checking or not session.runs)):
                if len(buffer.text.strip()) > 1:  # Not the keys that answer questions.
                    buffer.append_to_history()
                event.app.exit(result=buffer.text)

        @keys.add("escape", "enter")
        def start_new_line(event: KeyPressEvent) -> None:
            event.current_buffer.insert_text("\n")

        @keys.add("c-c", filter=~is_searching)
        @keys.add("<sigint>")
        def stop_or_clear(event: KeyPressEvent) -> None:
            if session.runs:
                session.stop()
            else:
                event.current_buffer.reset(append_to_history=True)

        return keys
