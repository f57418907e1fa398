"""The engine's start. It takes its address first, and only then loads the rest of Patchbay.

The client that started it reads one line: empty if an engine is there now, and else what is in the way.
"""

from __future__ import annotations

import logging
import os
import sys
from pathlib import Path

from patchbay.engine.address import Address
from patchbay.process.caller import follow_callers
from patchbay.process.platform import VARIABLES_IGNORE_CASE
from patchbay.process.platform.daemon import leave_parent
from patchbay.process.platform.files import cause_of
from patchbay.process.secrets import Redactor
from patchbay.process.serving import loading
from patchbay.settings.folders import private_opener


class _WithoutSecrets(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return Redactor(os.environ)(super().format(record))


def main(root: Path, name: str) -> None:
    leave_parent()
    follow_callers(VARIABLES_IGNORE_CASE)
    address = Address(root, name)
    try:
        if (entrance := address.take()) is None:
            return print(flush=True)
        log = private_opener(str(address.log), os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
    except OSError as error:
        return print(f"Cannot write in {address.folder}: {cause_of(error)}.", flush=True)
    print(flush=True)
    for stream in (1, 2):
        os.dup2(log, stream)
    (handler := logging.StreamHandler()).setFormatter(_WithoutSecrets("%(asctime)s %(name)s: %(message)s"))
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    sys.setswitchinterval(0.0005)  # With the default, each message waits 5 ms for the interpreter while a run is busy.
    with loading():
        from patchbay.engine.server import Engine
    return Engine(address, entrance).serve()


main(Path(sys.argv[1]), sys.argv[2])
os._exit(0)  # All has been recorded. A library's idle thread must not keep the address.
