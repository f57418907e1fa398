"""An agent's own interface runs this when a turn starts or ends, and so tells Patchbay, which is outside its sandbox.

The arguments are a folder and the kind of signal. What the agent says of the turn follows them, or is on stdin.
"""

import json
import os
import sys
import time


def main(folder: str, kind: str, *said: str) -> None:
    about = said[0] if said else "" if sys.stdin.isatty() else sys.stdin.buffer.read().decode(errors="replace")
    file = os.path.join(folder, f"{time.time_ns()}.{kind}")
    with open(f"{file}.draft", "w", encoding="utf-8", errors="replace") as draft:
        draft.write(about)
    os.replace(draft.name, file)
    if kind == "ended":
        return
    while os.path.isdir(folder) and not os.path.exists(f"{file}.reply"):
        time.sleep(0.01)
    with open(f"{file}.reply", encoding="utf-8") as reply:
        text = reply.read()
    os.unlink(reply.name)
    # Claude Code gives the model what a start prints, and shows the user only that field of an end.
    sys.stdout.buffer.write((json.dumps({"systemMessage": text}) if kind == "end" and text else text).encode())


if __name__ == "__main__":
    main(*sys.argv[1:])
