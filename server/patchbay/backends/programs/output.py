"""Reading what an agent program prints and leaves behind, which need not be what it should."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from patchbay.errors import PatchbayError
from patchbay.text.encoding import unicode_text
from patchbay.text.lines import to_lf
from patchbay.text.printable import printable

ODD_SHAPE = (AttributeError, LookupError, TypeError, ValueError)  # From reading a message that is not as it should be.


@contextmanager
def expecting_its_protocol(program: str) -> Iterator[None]:
    try:
        yield
    except ODD_SHAPE as error:
        raise PatchbayError(
            f"{program} gave a reply that Patchbay cannot read ({error!r}). Check that it is a version that was tested."
        ) from error


def json_object(text: str) -> dict[str, Any] | None:
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


def tail(text: str) -> str:
    """The end of a program's output, short enough for a message."""
    return "\n".join(printable(text[-4000:]).strip().splitlines()[-12:])[-1500:]


def read_text(path: Path) -> str:
    """One of a program's own files, which need not exist."""
    try:
        return to_lf(unicode_text(path.read_bytes(), "replace"))
    except OSError:
        return ""
