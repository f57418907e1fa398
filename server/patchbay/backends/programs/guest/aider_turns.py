"""Runs aider's own interface, and signals the end of each turn. See turn_signal.py.

Aider's own notification will not do: it comes at a question such as "Create new file?", before anything is written.
The arguments are the signal's command, as JSON, and then aider's own.
"""

from __future__ import annotations

import json
import subprocess
import sys
from importlib import import_module
from typing import Any


def signal_turns(terminal: Any, signal: list[str]) -> None:
    get_input, ai_output = terminal.get_input, terminal.ai_output
    prompt, reply = "", None

    def note_reply(self: Any, content: str) -> None:
        nonlocal reply
        reply = content
        ai_output(self, content)

    def end_turn_and_get_input(self: Any, *arguments: Any, **options: Any) -> Any:
        nonlocal prompt, reply
        if reply is not None:
            about, reply = json.dumps({"prompt": prompt, "last_assistant_message": reply}), None
            if verdict := subprocess.run([*signal, "end"], input=about.encode(), capture_output=True).stdout:
                self.tool_output(json.loads(verdict)["systemMessage"])
        prompt = get_input(self, *arguments, **options)
        return prompt

    terminal.ai_output, terminal.get_input = note_reply, end_turn_and_get_input


if __name__ == "__main__":
    signal_turns(import_module("aider.io").InputOutput, json.loads(sys.argv.pop(1)))
    sys.exit(import_module("aider.main").main())
