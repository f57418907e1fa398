"""A backend that does nothing: the lower bound of a suite."""

from collections.abc import Mapping
from typing import Any, ClassVar

from patchbay.backends.base import CodingAgentInterface, CodingResult


class NoopAgent(CodingAgentInterface):
    description = "Does nothing"
    options: ClassVar[Mapping[str, Any]] = {}
    needs_folder = False

    def generate_code(self, prompt: str, debug_mode: bool = False) -> CodingResult:
        return CodingResult(success=True, cost=0.0, steps=0)
