"""A program in a tmux of its own: keys in, the screen out."""

import os
import re
import subprocess
import time
from pathlib import Path

ROOT = Path(__file__).parents[3]
PROGRAMS = ROOT / ".cache/editors/bin"
PATIENCE = int(os.environ.get("PYTEST_PATIENCE", 60_000))  # Milliseconds.


def until(condition, describe=str, seconds=PATIENCE / 1000):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"Still waiting after {seconds} s.\n{describe()}"
        time.sleep(0.02)
    return value


class Screen:
    def __init__(self, folder, command, cwd, env):
        (folder / "tmux.conf").write_text("set -g status off\nset -s escape-time 0\n")
        self._tmux = [PROGRAMS / "tmux", "-u", "-S", folder / "tmux", "-f", folder / "tmux.conf"]
        self._run("new-session", "-d", "-x", "80", "-y", "50", *command, cwd=cwd, env=env)

    def text(self):
        return self._run("capture-pane", "-p")

    def resize(self, columns, rows):
        self._run("resize-window", "-x", str(columns), "-y", str(rows))

    def cursor_row(self):
        return int(self._run("display-message", "-p", "#{cursor_y}"))

    def press(self, *keys):
        self._run("send-keys", *keys)

    def type(self, text):
        self._run("send-keys", "-l", "--", text)

    def enter(self, text):
        self.type(f"{text}\r")

    def wait(self, condition):
        return until(condition, self.text)

    def see(self, pattern):
        return self.wait(lambda: re.search(pattern, self.text(), re.MULTILINE))

    def lose(self, pattern):
        self.wait(lambda: not re.search(pattern, self.text(), re.MULTILINE))

    def wait_for_end(self):
        until(lambda: subprocess.run([*self._tmux, "has-session"], capture_output=True).returncode)

    def close(self):
        self._run("kill-server")

    def _run(self, *words, **options):
        done = subprocess.run([*self._tmux, *words], capture_output=True, text=True, **options)
        assert done.returncode == 0, done.stderr
        return done.stdout
