"""How long a key takes to appear in Neovim, with the plug-in at work. It prints figures, and judges none.

tests/editors/terminal/run -o python_files=measure_typing.py -s
"""

import fcntl
import os
import pty
import select
import statistics
import struct
import subprocess
import termios
import time

import pytest

from editors.terminal.streaming_agent import as_backend

KEYS, PAUSE, PAUSE_AFTER_A_WORD = 300, 0.06, 0.3
LETTERS = "абвгдежзиклмнопрстуфхцчшэюя"  # Nothing else on the screen has them.
SOURCE = "".join(f"value_{number} = {number}\n" for number in range(400))


class Terminal:
    """Without tmux, whose own commands take longer than a key does."""

    def __init__(self, command, cwd, env):
        self._end, other = pty.openpty()
        fcntl.ioctl(other, termios.TIOCSWINSZ, struct.pack("4H", 50, 160, 0, 0))
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), other)
        self.process = subprocess.Popen(command, cwd=cwd, env=env, start_new_session=True, **streams)

    def type(self, keys):
        os.write(self._end, keys.encode())

    def see(self, text):
        drawn, deadline = b"", time.monotonic() + 60
        while text.encode() not in drawn:
            assert select.select([self._end], [], [], max(0, deadline - time.monotonic()))[0], drawn[-2000:]
            drawn += os.read(self._end, 1 << 16)

    def idle(self, seconds):
        deadline = time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0:
            if select.select([self._end], [], [], left)[0]:
                os.read(self._end, 1 << 16)


def report(terminal, situation):
    """Words of 27 letters, each in place of the last, so that a letter is drawn only when it is typed."""
    delays = []
    for number in range(KEYS):
        letter = LETTERS[number % len(LETTERS)]
        if letter == LETTERS[0]:
            terminal.type("\x1c\x0e3Gcc# ")
            terminal.idle(PAUSE)
        began = time.perf_counter()
        terminal.type(letter)
        terminal.see(letter)
        delays.append((time.perf_counter() - began) * 1000)
        terminal.idle(PAUSE if number % 9 else PAUSE_AFTER_A_WORD)
    terminal.type("\x1c\x0e")
    median, slow = statistics.median(delays), statistics.quantiles(delays, n=20)[-1]
    print(f"\n{situation}: median {median:.1f} ms, 95th percentile {slow:.1f} ms, longest {max(delays):.1f} ms")


@pytest.fixture
def terminal(neovim, project):
    project.commit({f"file_{number:02}.py": SOURCE for number in range(50)})
    command = [*neovim.install(), "file_00.py"]
    terminal = Terminal(command, project.root, os.environ | {"TERM": "xterm-256color"})
    terminal.see("value_1")
    terminal.idle(4)
    yield terminal
    terminal.type(":qa!\r")
    terminal.idle(1)
    terminal.process.kill()


def test_at_rest(terminal):
    report(terminal, "At rest")


@pytest.mark.parametrize("others", [0, 4])
def test_while_answers_stream(terminal, settings, project, tmp_path, others):
    script = tmp_path / "answer"
    script.write_text("".join(f"Line {n} of a long answer, with `code` and some more words.\n" for n in range(8000)))
    settings(**as_backend(script, pause=0.005))
    terminal.type(":Patchbay ask Go on\r")
    terminal.see("answer,")
    for _ in range(others):
        project.patchbay("ask", "--detach", "-m", "Go on")
    report(terminal, f"While {1 + others} answers of 8,000 lines stream, 5 ms apart")


def test_while_200_hunks_in_50_files_are_under_review(terminal, settings):
    settings(backend="shell:sed -i -E 's/^(value_(10|20|30|200) = .*)/\\1 + 1/' *.py")
    terminal.type(":Patchbay edit Add one\r")
    terminal.see("hunk 1 of 200")
    report(terminal, "With 200 hunks in 50 files")
    terminal.type("]h")
    terminal.idle(1)
    delays = []
    for _ in range(20):
        began = time.perf_counter()
        terminal.type("]h:echo 'я'\r")
        terminal.see("я")
        delays.append((time.perf_counter() - began) * 1000)
        terminal.type(":echo\r")
        terminal.idle(PAUSE_AFTER_A_WORD)
    print(f"Going to the next hunk: median {statistics.median(delays):.1f} ms, longest {max(delays):.1f} ms")
