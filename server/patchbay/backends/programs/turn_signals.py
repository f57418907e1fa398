"""How an agent's own terminal interface tells of its turns: by files in a folder that its sandbox can write to."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, cast, get_args

from patchbay.backends.programs.output import json_object
from patchbay.records import FileState
from patchbay.workspace import disk

GUESTS = Path(__file__).with_name("guest")
# At a `start` and an `end` the agent waits for the reply. After `ended` it may already be at its next turn.
SignalKind = Literal["start", "end", "ended"]


@dataclass(frozen=True)
class TurnSignal:
    file: Path
    kind: SignalKind
    prompt: str
    output: str
    broke_off: bool  # The user interrupted the turn, or it failed.

    def reply(self, text: str) -> None:
        if self.kind != "ended":
            disk.write_state(self.file.parent, f"{self.file.name}.reply", FileState(text.encode(errors="replace")))


class TurnSignals:
    def __init__(self, folder: Path, counts: Callable[[Mapping[str, Any]], bool]) -> None:
        self._folder, self._counts = folder, counts
        self.has_heard = False
        folder.mkdir(exist_ok=True)
        self.command = [sys.executable, "-I", "-S", str(GUESTS / "turn_signal.py"), str(folder)]  # The kind follows.

    def take(self) -> Iterator[TurnSignal]:
        for file in sorted(self._folder.glob("*")):
            if (kind := file.suffix[1:]) in get_args(SignalKind) and (state := disk.read_state(file.parent, file.name)):
                file.unlink()
                self.has_heard = True
                about = json_object(state.data.decode(errors="replace")) or {}
                prompt = about.get("prompt") or next(reversed(about.get("input-messages") or [""]))
                output = about.get("last_assistant_message") or about.get("last-assistant-message") or ""
                broke_off = "broke_off" in about or about.get("hook_event_name") == "StopFailure"
                if kind != "ended" or self._counts(about):
                    yield TurnSignal(file, cast(SignalKind, kind), str(prompt), str(output), broke_off)
