"""The chat's own commands."""

from __future__ import annotations

import re
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from difflib import get_close_matches
from typing import TYPE_CHECKING, Literal, NamedTuple

from patchbay.backends.factory import check_backend_name
from patchbay.cli.chat.review import HunkReview
from patchbay.cli.chat.state import Chat
from patchbay.cli.chat.transcript import outcome_of, print_note, print_verdicts
from patchbay.cli.commands import finish
from patchbay.cli.commands.history import print_conversations
from patchbay.cli.main import COMMANDS as PROGRAM_COMMANDS
from patchbay.cli.output import print_table
from patchbay.cli.runs import print_warnings, unless_refused
from patchbay.errors import PatchbayError, UsageError
from patchbay.process.platform.programs import shell_argv, split_command
from patchbay.records import Record
from patchbay.service.report import count, doubt_about, opening_words
from patchbay.service.slash_options import SlashOptions, hunks_in, options_to_accept, options_to_try
from patchbay.text.subjects import subject_from

if TYPE_CHECKING:
    from patchbay.cli.chat.keyboard import Keyboard

_COMMAND = re.compile(r"/([\w:-]+)(?:\s+(.*))?", re.DOTALL)
_KEYS_HELP = """
Enter sends. Alt+Enter, or \\ and Enter, starts a new line. Up and Ctrl+R find earlier prompts. @path attaches a file.
What you type during a turn steers it. Ctrl+C stops the turn, and Ctrl+D leaves.
!COMMAND runs in the shell, and so does a pasted `patchbay` command.
Other commands go to the agent. Double the slash where its command has the name of one of these: //review."""


class SlashCommand(NamedTuple):
    arguments: str
    about: str
    act: Callable[[SlashCommands, str], None]
    during: Literal["turn", "check", None] = None  # What it need not wait for.


class SlashCommands:
    def __init__(self, chat: Chat, keyboard: Keyboard | None) -> None:
        self._chat, self._service, self._keyboard = chat, chat.service, keyboard

    def carry_out(self, line: str) -> None:
        """Act on a typed line. What is not a command of ours goes to the agent."""
        chat = self._chat
        if self._keyboard and (argv := _outside_command(line)):  # What comes from a pipe may be anybody's text.
            return self._run_outside(argv)
        if line.startswith("//") and _COMMAND.fullmatch(line[1:]):
            return chat.say(line[1:])
        if (found := _COMMAND.fullmatch(line)) is None:
            return chat.say(line)
        name, rest = found[1], found[2] or ""
        if name not in COMMANDS:
            self._check_is_for_agent(name)
            return chat.say(line)
        during = COMMANDS[name].during
        if chat.runs and not (during == "turn" or (during == "check" and chat.is_only_checking)):
            raise UsageError(f"/{name} has to wait for the end of this turn. Ctrl+C stops it.")
        if rest and not COMMANDS[name].arguments:
            raise UsageError(f"/{name} takes no argument. For the agent's command of that name, write /{line}")
        COMMANDS[name].act(self, rest)
        return chat.refresh()

    def _run_outside(self, argv: list[str]) -> None:
        if status := subprocess.call(argv, cwd=self._chat.root / self._chat.folder):
            print_note(f"It ended with status {status}.")
        self._chat.refresh()

    def _check_is_for_agent(self, name: str) -> None:
        """Before its first turn an agent has not listed its commands, so only a likely slip is refused."""
        theirs = self._chat.agents_commands
        nearest = get_close_matches(name, [*COMMANDS, *theirs], n=1, cutoff=0.75)
        if name not in theirs and (nearest or theirs):
            hint = f"Did you mean /{nearest[0]}?" if nearest else "/help lists the commands."
            raise UsageError(f"There is no command /{name}. {hint} To send it all the same, write //{name}")

    def ask(self, question: str) -> None:
        if not question:
            raise UsageError("Write the question after /ask.")
        self._chat.start(question, "ask")

    def review(self, _: str) -> None:
        if self._keyboard is None:
            raise UsageError("/review needs a terminal. Use /diff, /accept and /reject.")
        HunkReview(self._chat, self._keyboard).go_through()

    def diff(self, _: str) -> None:
        self._chat.refresh()
        record = self._chat.proposal or self._newest(lambda turn: turn.hunks, "No turn has changed anything yet.")
        self._chat.show_change(record, most_lines=None)
        print_verdicts(record)

    def accept(self, text: str) -> None:
        (hunks, options), record = options_to_accept(text), self._chat.proposal_to("accept")
        self._tell(record, self._service.accept(record, hunks, revision=self._chat.revision_shown(record), **options))

    def try_out(self, text: str) -> None:
        if (given := options_to_try(text)).off:
            record = self._newest(lambda turn: turn.tried, "Nothing of this conversation is being tried.")
            self._tell(record, self._service.lift(record), "It is lifted.")
        else:
            record = self._chat.proposal_to("try")
            self._tell(record, self._service.try_out(record, given.follow), "It is in your files. /try --off lifts it.")

    def reject(self, text: str) -> None:
        hunks, record = hunks_in("reject", text), self._chat.proposal_to("reject")
        after = self._service.reject(record, hunks, self._chat.revision_shown(record))
        rejected = self._chat.decided(record, after).hunk_ids("rejected")
        print_note(f"Rejected {count(len(rejected - record.hunk_ids('rejected')), 'hunk')}.")

    def reopen(self, text: str) -> None:
        hunks = hunks_in("reopen", text)
        record = self._newest(lambda turn: turn.reopenable, "No hunk of this conversation can be reopened.")
        self._tell(record, self._service.reopen(record, hunks))

    def check(self, _: str) -> None:
        self._chat.refresh()
        record = self._chat.proposal or self._newest(lambda turn: turn.hunks, "There is no change to check.")
        with self._chat.news.status:
            checked = self._service.check(record)
        print_verdicts(unless_refused(record, checked))
        print_warnings(checked, [caution.message for caution in checked.cautions if caution.code != "who_pays"])

    def undo(self, text: str) -> None:
        hunks = hunks_in("undo", text)
        record = self._newest(lambda turn: turn.hunk_ids("applied"), "Nothing of this conversation has landed.")
        self._tell(record, self._service.undo(record, hunks))

    def redo(self, _: str) -> None:
        self._chat.refresh()
        if (record := next((turn for turn in self._chat.turns if turn.undone), None)) is None:
            raise UsageError("Nothing of this conversation has been undone.")
        self._tell(record, self._service.redo(record))

    def rewind(self, number: str) -> None:
        self._chat.refresh()
        turns = dict(enumerate(self._chat.turns, 1))
        if len(turns) < 2:
            raise UsageError(
                "There is no earlier turn to go back to. /undo takes back a landing, and /new starts anew."
            )
        if not number:
            rows = [(each, turn.status, _title(turn)) for each, turn in turns.items()]
            print_table(("turn", "status", "prompt"), rows)
            print_note("/rewind TURN keeps that turn, and takes back the code and the words of all later ones.")
            return
        if not number.isdecimal() or not 1 <= int(number) < len(turns):
            raise UsageError(f"Name the last turn to keep, from 1 to {len(turns) - 1}. /rewind alone lists them.")
        kept = turns[int(number)]
        if (error := self._service.rewind(kept).error) and error != kept.error:
            raise PatchbayError(error)
        print_note(f"Took back {count(len(turns) - int(number), 'turn')}. The last is now: {_title(kept)}")

    def finish(self, text: str) -> None:
        options = SlashOptions("finish")
        finish.finish_arguments(options)
        chat = self._chat
        chat.has_failed |= bool(finish.finish(self._service, chat.root, options.read(text), chat.is_attended))

    def backend(self, name: str) -> None:
        if not name:
            listed = self._service.backends(self._chat.root)
            print_note(f"Ready: {', '.join(each['name'] for each in listed if each['available'])}.")
            print_note("/backend NAME chooses one. `patchbay backends` says what the others lack.")
            return
        check_backend_name(name)
        self._chat.backend, self._chat.model = name, None
        print_note(f"The next turn goes to {name}, with the conversation so far.")

    def model(self, name: str) -> None:
        if not name:
            raise UsageError("Name the model after /model.")
        self._chat.model = name
        print_note(f"The next turn uses {name}.")

    def new(self, _: str) -> None:
        if left := self._chat.conversation:
            print_note(f"A new conversation starts here. /resume {left} goes back.")
        self._chat.conversation = None

    def resume(self, name: str) -> None:
        if name:
            self._chat.resume(name)
        else:
            print_conversations(self._service.conversations([self._chat.root], 10))

    def help(self, _: str) -> None:
        rows = [(f"/{name} {command.arguments}", command.about) for name, command in COMMANDS.items()]
        print_table(("command", "does"), rows)
        print_note(_KEYS_HELP)
        if theirs := self._chat.agents_commands:
            print_note(f"The agent offers: {' '.join(f'/{name}' for name in theirs)}")

    def quit(self, _: str) -> None:
        raise EOFError

    def _tell(self, before: Record, after: Record, said: str | None = None) -> None:
        self._chat.decided(before, after)
        print_note(f"{said or outcome_of(after)} {doubt_about(after) or ''}".strip())
        print_warnings(after, (warning for warning in after.warnings if warning not in before.warnings))

    def _newest(self, fits: Callable[[Record], object], otherwise: str) -> Record:
        self._chat.refresh()
        if (record := next(filter(fits, reversed(self._chat.turns)), None)) is None:
            raise UsageError(otherwise)
        return record


def _title(record: Record) -> str:
    return subject_from(opening_words(record))


def _outside_command(line: str) -> list[str] | None:
    """The command line, if the user typed `!COMMAND` or pasted a remedy such as `patchbay check`."""
    if line.startswith("!") and line[1:].strip():
        return shell_argv(line[1:])
    with suppress(ValueError):
        match split_command(line):
            case ["patchbay", command, *words] if command in PROGRAM_COMMANDS:
                return [sys.executable, "-P", "-m", "patchbay", command, *words]
    return None


COMMANDS = {
    "ask": SlashCommand("QUESTION", "ask, or have a plan made; nothing is changed", SlashCommands.ask),
    "review": SlashCommand("", "go through the proposal hunk by hunk", SlashCommands.review, "check"),
    "diff": SlashCommand("", "show the whole change", SlashCommands.diff, "turn"),
    "accept": SlashCommand(
        "[HUNK ...]",
        "land the proposal; also --branch NAME, --force, --keep-both, --overwrite",
        SlashCommands.accept,
        "check",
    ),
    "try": SlashCommand(
        "[--follow | --off]", "lay it over your files undecided, or lift it", SlashCommands.try_out, "check"
    ),
    "reject": SlashCommand("[HUNK ...]", "turn the proposal down", SlashCommands.reject, "check"),
    "reopen": SlashCommand("[HUNK ...]", "make rejected hunks pending again", SlashCommands.reopen, "check"),
    "check": SlashCommand("", "run the check on what would land now", SlashCommands.check),
    "undo": SlashCommand("[HUNK ...]", "take back the last turn that landed", SlashCommands.undo, "check"),
    "redo": SlashCommand("", "land it again", SlashCommands.redo, "check"),
    "rewind": SlashCommand("[TURN]", "take back the code and words after a turn", SlashCommands.rewind),
    "finish": SlashCommand(
        "[OPTION ...]", "commit what has landed, as `patchbay finish` does", SlashCommands.finish, "check"
    ),
    "backend": SlashCommand("[NAME]", "give the next turns to another backend", SlashCommands.backend, "turn"),
    "model": SlashCommand("NAME", "give the next turns to another model", SlashCommands.model, "turn"),
    "new": SlashCommand("", "start a new conversation", SlashCommands.new),
    "resume": SlashCommand("[ID]", "go on with an earlier conversation, or list them", SlashCommands.resume),
    "help": SlashCommand("", "list the commands and keys", SlashCommands.help, "turn"),
    "quit": SlashCommand("", "leave", SlashCommands.quit, "turn"),
}
