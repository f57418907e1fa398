"""Messages between agents, as files in a folder, and the command by which agent programs send and read them."""

from __future__ import annotations

import argparse
import os
import shlex
import sys
import time
from collections.abc import Callable, Iterable
from pathlib import Path

from patchbay.errors import PatchbayError, unknown

COMMAND = "patchbay-message"
_EVERYONE = "all"
_LONGEST = 64_000  # Characters.
_LONGEST_WAIT = 600
_POLL = 0.1


class Mailbox:
    """One agent's messages. Each is moved into place once it is complete, and is moved on once it has been read."""

    def __init__(self, office: Path, name: str) -> None:
        self.office, self._name, self._own = office, name, office / name

    @classmethod
    def open_all(cls, office: Path, names: Iterable[str]) -> dict[str, Mailbox]:
        boxes = {name: cls(office, name) for name in names}
        for box in boxes.values():
            for folder in ("drafts", "new", "read", "bin"):
                (box._own / folder).mkdir(parents=True)
        return boxes

    def send(self, to: str, text: str) -> str:
        others = self._others()
        receivers = [name for name in others if to.strip().casefold() in (name.casefold(), _EVERYONE)]
        if not receivers:
            raise PatchbayError(unknown("teammate", to, [*others, _EVERYONE]))
        if not text.strip() or len(text) > _LONGEST:
            raise PatchbayError(f"A message must have from 1 to {_LONGEST:,} characters.")
        for receiver in receivers:
            draft = self._own / "drafts" / f"{time.time_ns():020}.{os.urandom(4).hex()}.{self._name}"
            draft.write_bytes(text.encode(errors="replace"))
            draft.replace(self.office / receiver / "new" / draft.name)
        gone = [name for name in receivers if self._has_left(name)]
        return f"Sent, but {', '.join(gone)} will not read it, having finished." if gone else "Sent."

    def read(self, wait: float = 0, check: Callable[[], None] = lambda: None) -> str:
        """The new messages. It waits for one only while somebody could still send it; `check` may end the wait."""
        deadline = time.monotonic() + min(_LONGEST_WAIT, wait)
        while True:
            alone = all(map(self._has_left, self._others()))  # Before the look: a last word comes before leaving.
            if files := sorted((self._own / "new").iterdir()):
                read = [_parse(file.replace(self._own / "read" / file.name)) for file in files]
                return "\n\n".join(f"From {message['from']}: {message['text']}" for message in read)
            if alone or time.monotonic() >= deadline:
                return "No new messages." + " The others have finished." * alone
            check()
            time.sleep(_POLL)

    def close(self) -> None:
        (self._own / "left").touch()

    def install_command(self) -> Path:
        """A program that is this mailbox, whatever its caller's environment and folder are."""
        start = f"import sys; sys.path.insert(0, {str(Path(__file__).parents[2])!r}); import {__name__} as m; m.main()"
        words = [sys.executable, "-I", "-S", "-B", "-X", "utf8", "-c", start, str(self.office), self._name]
        command = self._own / "bin" / COMMAND
        command.write_bytes(os.fsencode(f'#!/bin/sh\nexec {shlex.join(words)} "$@"\n'))
        command.chmod(0o700)
        return command

    def _others(self) -> list[str]:
        return sorted(name for name in os.listdir(self.office) if name != self._name)

    def _has_left(self, name: str) -> bool:
        return (self.office / name / "left").exists()


def all_messages(office: Path) -> list[dict[str, str]]:
    """Oldest first."""
    files = [file for folder in ("new", "read") for file in office.glob(f"*/{folder}/*.*.*") if file.is_file()]
    return [_parse(file) for file in sorted(files, key=lambda file: file.name)]


def _parse(file: Path) -> dict[str, str]:
    text = "" if file.is_symlink() else file.read_bytes().decode(errors="replace")  # A link could lead to a secret.
    return {"from": file.suffix[1:], "to": file.parents[1].name, "text": text}


def main() -> None:
    office, name, *words = sys.argv[1:]
    parser = argparse.ArgumentParser(prog=COMMAND, description="Talk to the other agents of your team.")
    verbs = parser.add_subparsers(dest="verb", required=True)
    send = verbs.add_parser("send", help="send a message")
    send.add_argument("to", help=f"a teammate, or {_EVERYONE}")
    send.add_argument("text", nargs=argparse.REMAINDER, help="by default, standard input")
    read = verbs.add_parser("read", help="print the new messages")
    read.add_argument("--wait", type=float, default=0, metavar="SECONDS", help="wait this long for one")
    args, box = parser.parse_args(words), Mailbox(Path(office), name)
    try:
        print(
            box.read(args.wait) if args.verb == "read" else box.send(args.to, " ".join(args.text) or sys.stdin.read())
        )
    except (PatchbayError, OSError) as error:
        sys.exit(f"{COMMAND}: {error}")
