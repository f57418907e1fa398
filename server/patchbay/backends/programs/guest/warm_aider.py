"""Loads aider's libraries once, which takes seconds, and then runs aider in a fork of itself for each turn.

Each line of stdin is a turn's command line. The end of the turn is reported as the meter's events are.
"""

from __future__ import annotations

import gc
import json
import os
import runpy
import sys
from contextlib import suppress
from importlib import import_module

assert sys.platform != "win32"


def main() -> None:
    with suppress(Exception):  # With another version of aider, each turn loads what is missing.
        import_module("aider.main").load_slow_imports()
        import_module("aider.llm").litellm._load_litellm()
        import_module("openai.resources")
    gc.freeze()  # Else each fork would copy all that is loaded, as its collector goes over it.
    for line in sys.stdin:
        if (child := os.fork()) == 0:
            os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
            os.dup2(1, 2)
            sys.argv[:] = json.loads(line)
            runpy.run_path(sys.argv[0], run_name="__main__")
            return
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        mark = os.path.basename(os.path.dirname(__file__))
        print(f"\n{json.dumps({mark: 'end', 'status': status})}", flush=True)


if __name__ == "__main__":
    main()
