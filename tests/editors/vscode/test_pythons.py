"""Where the extension looks for Python on the systems that it cannot be started on here."""

import json
import subprocess
from pathlib import Path

CLIENT = Path(__file__).parents[3] / "client-vscode"


def candidates(platform, **env):
    bundle = [CLIENT / "node_modules/.bin/esbuild", CLIENT / "src/server/pythons.ts", "--bundle", "--platform=node"]
    script = subprocess.check_output(bundle, text=True)
    script += f"console.log(JSON.stringify(pythonCandidates({platform!r}, {json.dumps(env)})))"
    return json.loads(subprocess.check_output(["node", "-"], input=script, text=True))


def test_on_windows_the_launcher_comes_first_and_a_python_behind_the_stores_stub_is_found():
    found = candidates("win32", PATH=r".;C:\WindowsApps;C:\Python", SystemRoot=r"C:\Windows")
    assert found[:3] == [r"C:\WindowsApps\py.exe", r"C:\Python\py.exe", r"C:\Windows\py.exe"]
    assert found[-2:] == [r"C:\WindowsApps\python.exe", r"C:\Python\python.exe"]
    assert all(program.startswith("C:\\") for program in found)


def test_on_macos_homebrew_is_found_without_a_path_and_apples_stub_is_not_started():
    found = candidates("darwin", PATH="/usr/bin:/bin")
    assert "/opt/homebrew/bin/python3" in found and "/usr/bin/python3" not in found
