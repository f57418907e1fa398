"""One call of an agent program: what it is given, and what it has reported so far."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from patchbay.backends.base import CodingResult
from patchbay.backends.context import RunContext
from patchbay.records import Usage


@dataclass
class Call:
    context: RunContext
    prompt: str
    model: str
    folder: Path  # The project, as the program sees it.
    scratch: Path  # For this call's own files.
    env: dict[str, str]
    stdin: str = ""
    mounts: dict[Path, Path] = field(default_factory=dict)

    finished: bool = False  # The program said that it was done. Its exit status alone does not prove that.
    output: str = ""
    error: str | None = None
    cost: float | None = None
    usage: Usage | None = None
    steps: int | None = None
    metadata: dict[str, Any] = field(default_factory=dict)
    transcript: list[str] = field(default_factory=list)

    def file(self, name: str, text: str) -> str:
        """Put `text` in a file for the program, and give its path."""
        path = self.scratch / name
        path.write_bytes(text.encode(errors="replace"))
        return str(path)

    def say(self, text: str) -> None:
        """Show the agent's words."""
        if text:
            self.transcript.append(text)
            self.context.emit("text", text)

    def act(self, tool: object, subject: object = "") -> None:
        """Show a step, with paths as the user knows them."""
        line = f"{tool} {subject or ''}".replace(f"{self.folder}/", "").strip().partition("\n")[0][:200]
        self.transcript.append(f"{line}\n")
        self.context.emit("tool", line)

    def note(self, line: str) -> None:
        """Keep a line for the log alone."""
        self.context.log(line)

    def spend(self, cost: float | None, usage: Usage | None) -> None:
        """Report the call's totals so far."""
        self.cost, self.usage = cost, usage
        self.context.spent(cost, usage)

    def spend_more(self, cost: float | None, usage: Usage) -> None:
        """Report one more model request. If one has no known price, nor has the total."""
        known = cost is not None and (self.usage is None or self.cost is not None)
        self.steps = (self.steps or 0) + 1
        self.spend((self.cost or 0) + (cost or 0) if known else None, (self.usage or Usage()) + usage)

    def result(self, files_changed: list[str]) -> CodingResult:
        return CodingResult(
            success=self.error is None,
            output=self.output,
            files_changed=files_changed,
            error=self.error,
            cost=self.cost,
            metadata={**({"model": self.model} if self.model else {}), **self.metadata},
            steps=self.steps,
            log="".join(self.transcript),
            usage=self.usage,
        )
