"""The Unix sockets that a command with the network may reach. Most others lead out of a sandbox, as Docker's does."""

from __future__ import annotations

import os
import re
import stat
from collections.abc import Iterable
from contextlib import suppress
from glob import glob
from pathlib import Path

_DATABASE = re.compile(
    r"(?<![a-z])(db|pg(bouncer|sql)?|postgres\w*|mysql\w*|mariadb|sql|database|redis|valkey|mongo\w*|memcached?)"
    r"(?![a-z])",
    re.IGNORECASE,
)
# The system's list lacks those of a container that shares a folder with this machine.
_USUAL = ("/run/postgresql/.s.PGSQL.*", "/tmp/.s.PGSQL.*", "/run/mysqld/*", "/run/redis*/*")


def reachable_sockets(named_in: Iterable[str]) -> list[str]:
    """Those of databases, and those whose path stands in one of the user's own words."""
    found = all_sockets()
    named = {path for text in named_in for path in re.findall(r"/[\w.@+-][\w./@+-]*", text)}
    found.update(path for folder in named for path in glob(f"{folder}/.s.PGSQL.*"))  # Postgres is given the folder.
    return sorted({os.path.realpath(path) for path in (*filter(is_database, found), *named) if is_socket(path)})


def all_sockets() -> set[str]:
    """Their paths as they were given. A file need not be there any longer."""
    found = {path for pattern in _USUAL for path in glob(pattern)}
    with suppress(OSError):
        found.update(re.findall(r"(?m) (/.*)$", Path("/proc/net/unix").read_text(errors="surrogateescape")))
    return found


def is_database(socket: str) -> bool:
    """By its own name, or by that of its folder in /run."""
    folder, name = os.path.split(os.path.realpath(socket))
    return bool(_DATABASE.search(name) or (os.path.dirname(folder) == "/run" and _DATABASE.search(folder)))


def is_for_a_database(variable: str) -> bool:
    return variable.startswith("PG") or bool(_DATABASE.search(variable))


def is_socket(path: str) -> bool:
    with suppress(OSError, ValueError):
        return stat.S_ISSOCK(os.stat(path).st_mode)
    return False
