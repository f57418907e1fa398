"""A real, throwaway git project."""

import json
import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

PATCHBAY = str(Path(sys.executable).with_name("patchbay"))
# Under Wine the package is on Python's path, but has no program.
PATCHBAY_ARGV = [sys.executable, "-P", "-m", "patchbay"] if os.name == "nt" else [PATCHBAY]
_OF_WINDOWS = {name: os.getenv(name) for name in ("SYSTEMROOT", "COMSPEC", "PATHEXT", "TEMP", "TMP", "PATH")}
LINES = "".join(f"line_{number} = {number}\n" for number in range(1, 21))


def clean_environment(home):
    """All that a program under test inherits."""
    # A newer git leaves its maintenance running in the background, where tests would see its lock.
    config = "[user]\nname = Test\nemail = test@example.invalid\n[maintenance]\nauto = false\n"
    (home / ".gitconfig").write_text(config)
    env = {
        "PATH": "/usr/bin:/bin",
        "HOME": str(home),
        "LANG": "C.UTF-8",
        "GIT_CONFIG_NOSYSTEM": "1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "DO_NOT_TRACK": "1",
    }
    if os.name == "nt":
        env |= {name: value for name, value in _OF_WINDOWS.items() if value}
        env |= dict.fromkeys(("USERPROFILE", "APPDATA", "LOCALAPPDATA", "WIN_PD_OVERRIDE_LOCAL_APPDATA"), str(home))
    return env


def engines_in(home):
    """The processes of the engines that were started with that home, and still live."""
    found = []
    for sign in home.glob(f"{'' if os.name == 'nt' else '.local/state/'}patchbay/engines/*/*.sign"):
        with suppress(OSError, psutil.Error):
            if "patchbay.engine" in (process := psutil.Process(json.loads(sign.read_bytes())[2])).cmdline():
                found.append(process)
    return found


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.Error:
        return True


def kill_engines(home):
    for process in engines_in(home):
        with suppress(psutil.Error):
            process.kill()
        while not is_gone(process):
            time.sleep(0.002)


class Project:
    def __init__(self, root, *init_options):
        self.root = root
        root.mkdir(parents=True, exist_ok=True)
        self.git("init", "-q", "-b", "main", *init_options)

    def write(self, files):
        for name, data in files.items():
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).write_bytes(data.encode() if isinstance(data, str) else data)

    def read(self, name):
        return (self.root / name).read_bytes()

    def commit(self, files, message="Start"):
        self.write(files)
        self.git("add", "-A")
        self.git("commit", "-qm", message)

    def git(self, *args):
        return self.git_bytes(*args).decode(errors="replace").rstrip("\n")

    def git_bytes(self, *args):
        done = subprocess.run(["git", *args], cwd=self.root, capture_output=True)
        assert done.returncode == 0, done.stderr.decode(errors="replace")
        return done.stdout

    def blob(self, commit, name):
        return self.git_bytes("cat-file", "blob", f"{commit}:{name}")

    def changed_lines(self, *what):
        """The + and - lines of a commit, or of `git diff` when the first argument is an option."""
        command = "diff" if what[0].startswith("-") else "show"
        lines = self.git(command, "-U0", "--format=", "--no-color", "--no-ext-diff", *what).split("\n")
        return [line for line in lines if line[:1] in ("+", "-") and line[:4] not in ("+++ ", "--- ")]

    def patchbay(self, *args, **options):
        """Run the program here."""
        options.setdefault("input", "")
        return subprocess.run([*PATCHBAY_ARGV, *args], cwd=self.root, text=True, capture_output=True, **options)
