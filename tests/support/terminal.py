"""The program on a pseudo-terminal: keys in, all that it wrote out."""

import os
import pty
import select
import subprocess
import termios

from patchbay.text.printable import printable
from support.project import PATCHBAY

CTRL_C, CTRL_D, CTRL_Z, UP, ALT_ENTER = "\x03", "\x04", "\x1a", "\x1b[A", "\x1b\r"
_RAW_MODE_ON = b"\x1b[?2004h"  # Each prompt asks for bracketed paste once it reads single keys.


class Terminal:
    def __init__(self, folder, *words, program=(PATCHBAY,)):
        self._ours, theirs = pty.openpty()
        termios.tcsetwinsize(theirs, (40, 120))
        env = os.environ | {"TERM": "xterm", "PROMPT_TOOLKIT_NO_CPR": "1"}
        self.program = subprocess.Popen(
            [*program, *words], cwd=folder, env=env, stdin=theirs, preexec_fn=lambda: os.login_tty(0)
        )
        os.close(theirs)
        self.written, self._seen = b"", 0

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.program.kill()
        self.program.wait()
        self.hang_up()

    def hang_up(self):
        if self._ours:
            os.close(self._ours)
        self._ours = None

    def resize(self, lines, columns):
        termios.tcsetwinsize(self._ours, (lines, columns))

    @property
    def text(self):
        return printable(self.written.decode(errors="replace").replace("\r\n", "\n"))

    def press(self, keys):
        os.write(self._ours, keys.encode())

    def enter(self, text):
        self.press(f"{text}\r")

    def see(self, text):
        """Wait for it to be written after what was seen last."""
        while (found := self.text.find(text, self._seen)) < 0:
            assert self._read(), f"The program ended without {text!r}:\n{self.text}"
        self._seen = found + len(text)

    def see_prompt_after(self, text):
        """Until then, the terminal itself would act on Ctrl+C and Ctrl+D."""
        self.see(text)
        while _RAW_MODE_ON not in self.written.rpartition(text.encode())[2]:
            assert self._read(), self.text

    def exit_status(self):
        while self._read():
            pass
        return self.program.wait()

    def _read(self):
        assert select.select([self._ours], [], [], 60)[0], f"Nothing more was written after:\n{self.text}"
        try:
            self.written += (data := os.read(self._ours, 65536))
        except OSError:  # Linux's way to say that the other end is closed.
            return False
        return bool(data)
