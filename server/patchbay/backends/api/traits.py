"""What is known of a model that may be small, or on a server of the user's own."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

# auto: it is offered tools, and may write its edits as text. text: it is asked for search/replace blocks.
# rewrite: it is asked for the new version of the code. tools: nothing is read out of its text.
EditFormat = Literal["auto", "tools", "text", "rewrite"]


@dataclass
class ModelTraits:
    """One object serves all the turns of a model, so that what it shows in one counts in the next."""

    edit_format: EditFormat = "tools"
    is_format_open: bool = False  # Whether nothing has told yet which format suits it.
    window: int | None = None  # In tokens, as its server says.
    remedy: str = ""  # How to get a larger window from that server.
    notice: str = ""  # To be told once.
    may_be_cut: bool = False  # Whether the server might shorten a prompt without saying so.

    @property
    def gets_tools(self) -> bool:
        return self.edit_format in ("auto", "tools")
