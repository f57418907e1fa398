"""The errors that reach a user. Each message names the cause and the next step; anything else raised is our bug."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

# docs/commands.md says what each means.
ProblemCode = Literal[
    "failed", "needs_force", "conflict", "other_branch", "unsaved", "needs_your_lines", "follows_another_run",
    "commit_refused", "needs_review", "possible_secret", "damaged_record", "disk_full", "not_ready",
    "bad_credentials", "untrusted", "check_failed_before", "usage_limit", "outage", "handed_over", "typing_kept",
    "not_delivered", "question_withdrawn", "no_check", "check_cannot_run", "withheld", "tests_weakened",
    "tests_prove_nothing", "install_needed", "who_pays", "history_changed", "add_or_omit", "check_fails",
    "slow_check", "flaky", "revision_replaced", "dev_server", "fails_together", "branch_moved", "typed_in_tried",
    "not_pushed",
]  # fmt: skip


@dataclass(frozen=True)
class Remedy:
    """A next step that a client can offer as a button: a server command with its argument."""

    title: str
    command: str
    argument: dict[str, Any]


@dataclass(frozen=True)
class Problem:
    """Clients go by the code and the remedies. The message is for people, and may be reworded."""

    code: ProblemCode
    message: str
    remedies: tuple[Remedy, ...] = ()

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Problem:
        return cls(data["code"], data["message"], tuple(Remedy(**remedy) for remedy in data["remedies"]))


class PatchbayError(Exception):
    """The work cannot be done. It becomes a record's `error`, or exit status 1."""

    def __init__(self, message: str = "", code: ProblemCode = "failed", remedies: Sequence[Remedy] = ()) -> None:
        super().__init__(message)
        self.problem = Problem(code, message, tuple(remedies))

    def __reduce__(self) -> tuple[Any, ...]:
        """It crosses the engine's socket as it is, whatever the arguments of its class."""
        return type(self).__new__, (type(self), *self.args), vars(self)


class UsageError(PatchbayError):
    """The call itself is wrong. It becomes JSON-RPC error -32602, or exit status 2."""


class NotNow(PatchbayError):
    """The command does not fit the run. That is said in the reply, and is no part of the run's record."""


class Stopped(PatchbayError):
    """The run was ended from outside: by its time limit, its budget or the user."""


class Cancelled(Stopped):
    """The user ended the run."""


def unknown(what: str, given: object, valid: Iterable[str]) -> str:
    """The message for a name that is not one of `valid`."""
    from difflib import get_close_matches

    names = list(valid)
    nearest = get_close_matches(str(given), names, n=1)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    return f"Unknown {what} {given!r}.{hint} Valid values: {', '.join(names) or 'none'}."
