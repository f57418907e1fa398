"""The user, as an agent reaches them during a turn."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from patchbay.process.cancel import Cancel
from patchbay.tools.policy import Ruling

NOBODY_TO_ANSWER = "Nobody can answer now. Go on as best you can, and say what you assumed."


@dataclass(frozen=True)
class PermissionRequest:
    text: str  # For the user. It quotes exactly what would be done.
    scope: str  # All that `allow_always` covers, in words: "this exact command: make lint". Equal words, equal scope.
    refusal: str  # The reason to give where nobody can be asked, with the setting that would allow it.
    wider_scope: str = ""  # Offered too, as `allow_prefix`.
    hosts: tuple[str, ...] = ()  # What `allow_project` adds to the project's `allow.hosts`.


class User:
    """This one is away: a run gives its agent one who can answer.

    Any thread may call these. `permit` and `ask` wait for the answer, and raise the reason of the turn's `cancel` when
    that fires. `withdrawn` lets the agent take its question back, which counts as a refusal or as no answer.
    """

    def permit(self, request: PermissionRequest, withdrawn: Cancel | None = None) -> Ruling:
        """It is `allow`, or `deny` with a reason for the agent."""
        return Ruling("deny", request.refusal)

    def ask(self, question: str, options: Sequence[str] = (), withdrawn: Cancel | None = None) -> str | None:
        """The user's own words, or the option that was chosen. None if there is no answer."""
        return None

    def take_steering(self) -> list[str]:
        """What the user has said since. Each message is given once; what nobody takes becomes the next turn."""
        return []

    def return_steering(self, messages: Sequence[str]) -> None:
        """Give back those that were taken but did not reach the model."""

    @contextmanager
    def on_steering(self, callback: Callable[[], object]) -> Iterator[None]:
        """Call `callback` during the block whenever there is steering to take. It must not block."""
        yield
