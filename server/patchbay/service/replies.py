"""The service's replies that are no records. A client loads these, and not the code that makes them."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypedDict

from patchbay.records import Auth, Status

Need = Literal["answer", "review", "finish"]
URGENCY: tuple[Need | None, ...] = ("answer", "review", "finish", None)


class InboxEntry(TypedDict):
    """A conversation that is at work, or needs the user. `run` is the one to act on."""

    conversation: str
    run: str
    title: str
    needs: Need | None
    state: str  # That need in a few words, for every front end to show.
    status: Status
    backend: str
    project: str
    tried: bool  # Hunks of it lie in the user's files.
    onto: str | None
    clashes: list[str]  # The other runs.


def by_urgency(entries: Iterable[InboxEntry]) -> list[InboxEntry]:
    return sorted(entries, key=lambda entry: URGENCY.index(entry["needs"]))


class TerminalStart(NamedTuple):
    """How a client starts an agent's own interface. `wrappers` processes stand between it and the program."""

    argv: list[str]
    folder: str
    env: dict[str, str]
    wrappers: int


class SettingInForce(TypedDict):
    """`key` is the setting that decides, and `source` is where it is written. A default has none."""

    value: str
    key: str
    source: str | None


@dataclass
class ProjectStatus:
    cost_today: float | None
    unfinished: int = 0
    trusted: bool = False
    backend: str | None = None
    model: str | None = None
    auth: Auth | None = None
    available: bool = False
    reason: str | None = None
    in_force: dict[str, SettingInForce] = field(default_factory=dict)  # Of what a client has a picker for.
    inbox: list[InboxEntry] = field(default_factory=list)


class LiveTrial(TypedDict):
    passed: bool
    text: str
    run: str


@dataclass(frozen=True)
class FileSides:
    """None is no file. `earlier` is `before` with the hunks that the run took over from the turn before it."""

    before: str | None
    after: str | None
    earlier: str | None

    def to_json(self) -> dict[str, str | None]:
        return {name: text for name, text in vars(self).items() if name != "earlier" or text != self.before}
