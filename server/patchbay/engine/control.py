"""Starting a project's engine and stopping it, and a word to the engines of other versions."""

from __future__ import annotations

import os
import re
import sys
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from patchbay.engine.address import GREETING_SECONDS, Address, NoAnswer
from patchbay.engine.wire import Disconnected, Peer
from patchbay.errors import PatchbayError
from patchbay.process.background import in_background
from patchbay.process.platform import HOME_VARIABLES
from patchbay.process.platform.daemon import start_apart

# What Python needs to start and to find our folders. All else, and above all each key, comes with a client's calls.
_OF_THE_ENGINE = re.compile(
    r"PATH|LANG|LC_\w+|TZ|XDG_(STATE|CACHE|CONFIG|DATA)_HOME|TE?MP(DIR)?|PYTHON(UTF8|HOME|USERBASE|NOUSERSITE)"
    r"|PYTHON(DONTWRITEBYTECODE|PYCACHEPREFIX)|(DY)?LD_LIBRARY_PATH|SYSTEMROOT|(LOCAL)?APPDATA|WIN_PD_\w+"
)
_STOP_SECONDS = 20  # It lets landings and commits come to their end.
_QUICK_ANSWER = 3  # Seconds.


class CannotStart(PatchbayError):
    pass


def start_engine(address: Address) -> None:
    """Returns once an engine has the address: this one, or one that another client has started."""
    if address.is_outdated():
        raise PatchbayError("Patchbay has been upgraded since this process started. Restart it, or its editor.")
    env = {
        name: value for name, value in os.environ.items() if _OF_THE_ENGINE.fullmatch(name) or name in HOME_VARIABLES
    }
    if paths := os.environ.get("PYTHONPATH"):
        env["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, paths.split(os.pathsep)))
    try:
        process = start_apart([sys.executable, "-P", "-m", "patchbay.engine", str(address.root), address.name], env)
        assert process.stdout
        said = in_background(process.stdout.readline).result(GREETING_SECONDS)
    except OSError as error:
        raise CannotStart(f"{sys.executable} does not start: {error.strerror or 'it takes too long'}.") from None
    if said.strip() or not said:
        said += process.communicate()[0]
        raise CannotStart(said.decode(errors="replace").strip().rpartition("\n")[2] or "It ended at once.")
    process.stdout.close()
    in_background(process.wait)


def stop_engines(root: Path) -> bool:
    """Returns whether there was one, once it is gone. Raises PatchbayError for one that is out of reach."""
    found = [address for address in Address.all_of(root) if _stop(address)]
    for address in Address.all_of(root):
        if address.is_taken() and (sign := address.sign()) and not address.is_of_this_machine:
            raise PatchbayError(f"An engine on {sign.machine} works on this project too. Run `patchbay stop` there.")
    return bool(found)


def _stop(address: Address) -> bool:
    sign = address.sign()
    with suppress(NoAnswer, TimeoutError):
        if (peer := _visit(address)) is None:
            return False
        with suppress(Disconnected):
            peer.request("stop")
        peer.closed.result(_STOP_SECONDS)  # The end of its process closes the connection.
        return True
    if sign and address.is_of_this_machine and address.is_taken():
        import psutil

        from patchbay.workspace.pool import DYING_SECONDS

        with suppress(psutil.Error):
            psutil.Process(sign.pid).kill()
        time.sleep(DYING_SECONDS)
    return True


def tell_other_engines(root: Path, run: str, message: Mapping[str, str | None]) -> bool:
    """Whether one of them has that run, and took the message. Only plain data passes, which any version can read."""
    for address in Address.all_of(root):
        with suppress(NoAnswer, Disconnected):
            if address != Address.of(root) and (peer := _visit(address)):
                try:
                    if peer.call("tell", run, dict(message)):
                        return True
                finally:
                    peer.close()
    return False


def _visit(address: Address) -> Peer | None:
    connection: Any = address.connect(_QUICK_ANSWER)
    return connection and Peer(connection).start()
