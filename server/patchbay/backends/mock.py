"""A backend that echoes its prompt, to see what a real one would be sent."""

from collections.abc import Mapping
from typing import Any, ClassVar

from patchbay.backends.base import CodingAgentInterface, CodingResult


class MockAgent(CodingAgentInterface):
    description = "Echoes the composed prompt and changes nothing"
    options: ClassVar[Mapping[str, Any]] = {}
    needs_folder = False

    def generate_code(self, prompt: str, debug_mode: bool = False) -> CodingResult:
        self.context.emit("text", prompt)
        return CodingResult(success=True, output=prompt, cost=0.0, steps=0)
