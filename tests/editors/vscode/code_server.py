"""A code-server with the packaged extension and nothing else: no key, no login, no agent program."""

import contextlib
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

from support.project import clean_environment, kill_engines

ROOT = Path(__file__).resolve().parents[3]
CACHE = ROOT / ".cache/vscode"
BIN = ROOT / ".cache/code-server/bin"
PATIENCE = int(os.environ.get("PYTEST_PATIENCE", 60_000))  # Milliseconds.
TOOLS = "sh bash env git grep cat sed dirname readlink uname ps true sleep bwrap".split()  # noqa: SIM905
QUIET = {
    "files.autoSave": "off",
    "telemetry.telemetryLevel": "off",
    "update.mode": "none",
    "extensions.autoCheckUpdates": False,
    "extensions.autoUpdate": False,
    "extensions.ignoreRecommendations": True,
    "workbench.startupEditor": "none",
    "workbench.tips.enabled": False,
    "workbench.colorTheme": "Default Dark Modern",
    "workbench.secondarySideBar.defaultVisibility": "hidden",
    "workbench.editor.useModal": "off",
    "workbench.quickOpen.closeOnFocusLost": False,  # A review that closes moves the focus at a time of its own.
    "chat.disableAIFeatures": True,
    "security.workspace.trust.startupPrompt": "never",
    "editor.minimap.enabled": False,
    "editor.quickSuggestions": {"other": "off"},
    "git.openRepositoryInParentFolders": "never",
    "terminal.integrated.gpuAcceleration": "off",  # So that a terminal's text can be read.
}


def until(condition, what, seconds=PATIENCE / 1000):
    """Wait for something outside the page, such as a file or a commit."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"Gave up waiting for {what}."
        time.sleep(0.05)
    return result


class CodeServer:
    def __init__(self, home, env, settings, *options, patchbay="", formats=False):
        self.home = home
        self.settings_file = home / "user/User/settings.json"
        self.settings_file.parent.mkdir(parents=True)
        self.settings_file.write_text(json.dumps(QUIET | settings))
        # A program's path is a setting of the machine, which a remote editor keeps apart.
        (home / "user/Machine").mkdir()
        (home / "user/Machine/settings.json").write_text(json.dumps({"patchbay.serverPath": str(patchbay)}))
        # VSCODE_CLI keeps it from adding a login shell's variables.
        env = clean_environment(home) | {"PATH": self._tools(), "EXTENSIONS_GALLERY": "{}", "VSCODE_CLI": "1"} | env
        program = [BIN / "code-server", "--user-data-dir", home / "user", "--extensions-dir", home / "extensions"]
        if formats:
            shutil.copytree(Path(__file__).with_name("ruff-formatter"), home / "extensions/tests.ruff-formatter-1.0.0")
            (home / "bin/ruff").symlink_to(ROOT / ".venv/bin/ruff")
        subprocess.run([*program, "--install-extension", CACHE / "patchbay.vsix"], env=env, check=True)
        options += ("--bind-addr", "127.0.0.1:0", "--auth", "none", "--disable-telemetry", "--disable-update-check")
        options += ("--disable-getting-started-override", "--disable-proxy")
        self.log = home / "code-server.log"
        with self.log.open("w") as log:
            self.process = subprocess.Popen([*program, *options], env=env, stdout=log, stderr=log, process_group=0)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        kill_engines(self.home)

    @property
    def url(self):
        return until(lambda: re.search(r"http://127\.0\.0\.1:\d+", self.log.read_text()), "code-server", 120)[0]

    def server_log(self):
        return "".join(path.read_text() for path in sorted(self.home.glob("user/logs/**/Patchbay Server*.log")))

    def _tools(self):
        folder = self.home / "bin"
        folder.mkdir()
        programs = {name: shutil.which(name) for name in TOOLS}
        for name, program in (programs | {"node": BIN / "node", "python3": Path(sys.executable).resolve()}).items():
            if program:
                (folder / name).symlink_to(program)
        return str(folder)
