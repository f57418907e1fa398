"""The errors that reach a user. Each message names the cause and the next step; anything else raised is our bug."""

from collections.abc import Iterable
from difflib import get_close_matches


class PatchbayError(Exception):
    """The work cannot be done. It becomes a record's `error`, or exit status 1."""


class UsageError(PatchbayError):
    """The call itself is wrong. It becomes JSON-RPC error -32602, or exit status 2."""


class Stopped(PatchbayError):
    """The run was ended from outside: by its time limit, its budget or the user."""


class Cancelled(Stopped):
    """The user ended the run."""


def unknown(what: str, given: object, valid: Iterable[str]) -> str:
    """The message for a name that is not one of `valid`."""
    names = list(valid)
    nearest = get_close_matches(str(given), names, n=1)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    return f"Unknown {what} {given!r}.{hint} Valid values: {', '.join(names) or 'none'}."
