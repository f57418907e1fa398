"""What the tool loop knows of a model: how to ask it, what suits it, and what a turn has spent on it."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Literal

from patchbay.backends.api.messages import ModelRequest, Reply
from patchbay.backends.interface import Backend, Emit, Spent, Turn, Workplace
from patchbay.process.cancel import Cancel
from patchbay.records import Usage

# auto: it is offered tools, and may write its edits as text. text: it is asked for search/replace blocks.
# rewrite: it is asked for the new version of the code. tools: nothing is read out of its text.
EditFormat = Literal["auto", "tools", "text", "rewrite"]


class ModelBackend(Backend):
    """What the tool loop needs of a model."""

    @abstractmethod
    def answer(self, compose: Callable[[], ModelRequest], progress: TurnInProgress) -> Reply:
        """The model's next reply. Call `compose` for each attempt, and `progress.count` for whatever was paid for."""

    def context_window(self, model: str) -> int | None:
        """In tokens, if it is known."""
        return None

    def traits(self, model: str, cancel: Cancel) -> ModelTraits:
        """It may ask the model's server, but spends nothing."""
        return ModelTraits()

    def reasoning_scope(self, request: ModelRequest) -> Hashable:
        """A reply's signed reasoning goes back only in requests for which this is the same."""
        return request.model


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


@dataclass
class TurnInProgress:
    turn: Turn
    workplace: Workplace
    emit: Emit
    traits: ModelTraits = field(default_factory=ModelTraits)
    requests: list[Spent] = field(default_factory=list)

    def count(self, cost: float | None, usage: Usage | None) -> None:
        self.requests.append(Spent(cost, usage))
        self.emit(self.total())

    def total(self) -> Spent:
        costs = [spent.cost for spent in self.requests if spent.cost is not None]
        usages = [spent.usage for spent in self.requests if spent.usage]
        is_known = costs and len(costs) == len(self.requests)
        return Spent(sum(costs) if is_known else None, sum(usages, Usage()) if usages else None)
