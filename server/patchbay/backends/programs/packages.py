"""The versions of agent programs that are known to work, and installing them."""

from __future__ import annotations

import os
import re
import shutil
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from filelock import FileLock

from patchbay.backends import registry
from patchbay.backends.programs.output import tail
from patchbay.errors import PatchbayError, UsageError, unknown
from patchbay.process.child import run_child
from patchbay.process.platform import PROGRAM_FOLDER, PYTHON_PROGRAM
from patchbay.process.platform.programs import find_program
from patchbay.process.secrets import without_secrets
from patchbay.settings.folders import data_folder

CURRENT = "current"  # A file that names the environment in use. It is written last, so a broken install is never found.


@dataclass(frozen=True)
class Package:
    program: str
    names: tuple[str, ...]  # They share the version.
    version: str
    pythons: tuple[str, ...] = ()  # The Pythons that it runs on. Without any, it comes from npm.
    pins: tuple[str, ...] = ()

    @property
    def requirements(self) -> list[str]:
        return [*(f"{name}{'==' if self.pythons else '@'}{self.version}" for name in self.names), *self.pins]


# Later versions of litellm break mini-swe-agent at its first reply.
_LITELLM = ("litellm==1.105.7",)
_SOCKS = "socksio"  # Without it, a SOCKS proxy in any variable stops every request.
PACKAGES = {
    "aider": Package("aider", ("aider-chat",), "0.86.2", ("3.12", "3.11", "3.10")),
    "claude_code": Package("claude", ("@anthropic-ai/claude-code",), "2.1.358"),
    "opencode": Package("opencode", ("opencode-ai",), "1.19.5"),
    "codex": Package("codex", ("@openai/codex",), "0.177.3"),
    "openhands": Package(
        "python", ("openhands-sdk", "openhands-tools", "openhands-workspace"), "1.58.2", ("3.12", "3.13"), _LITELLM
    ),
    "mini_swe_agent": Package(
        "mini", ("mini-swe-agent",), "2.4.6", ("3.12", "3.11", "3.13", "3.10"), (*_LITELLM, _SOCKS)
    ),
    "gemini_cli": Package("gemini", ("@google/gemini-cli",), "0.72.0"),  # For the acp backend.
}


def home_of(name: str) -> Path:
    return data_folder() / "agents" / name


def program_in(environment: Path, package: Package) -> str | None:
    folder = PROGRAM_FOLDER if package.pythons else "node_modules/.bin"
    return find_program(package.program, environment / folder)


def installed_program(name: str) -> str | None:
    """The program that `patchbay install` put in place, if it did."""
    try:
        environment = home_of(name) / (home_of(name) / CURRENT).read_text(encoding="utf-8")
    except (OSError, ValueError):
        return None
    return program_in(environment, PACKAGES[name])


# --- Putting an agent program into an environment of its own: their dependencies conflict with ours and each other's.

Progress = Callable[[str], None]

_NOT_PACKAGED = {
    "swe_agent": "SWE-agent is on no package registry. Install it from source, then set backends.swe_agent.cli_path.",
    "acp": "acp runs the agent that backends.acp.command names. `patchbay install` has two: opencode and gemini_cli.",
}


@dataclass(frozen=True)
class Installation:
    name: str
    version: str
    program: str
    changed: bool


def package_name(backend: str) -> str:
    name = registry.canonical(backend)
    if name in PACKAGES:
        return name
    if name in registry.BUILT_IN:
        raise UsageError(_NOT_PACKAGED.get(name, f"{name} is part of Patchbay: there is nothing to install."))
    raise UsageError(unknown("agent program", backend, PACKAGES))


def install(backend: str, progress: Progress, version: str | None = None, python: str | None = None) -> Installation:
    """Install it unless it is there. The version in use stays until the new one is complete."""
    name = package_name(backend)
    if version and not re.fullmatch(r"\d[\w.+-]*", version):
        raise UsageError(f"{version!r} is not a version. Write one like {PACKAGES[name].version}.")
    package = replace(PACKAGES[name], version=version or PACKAGES[name].version)
    home = home_of(name)
    environment = home / package.version
    home.mkdir(parents=True, exist_ok=True)
    with FileLock(home / "lock"):
        program = installed_program(name)
        if program and Path(program).is_relative_to(environment) and _starts(package, environment):
            return Installation(name, package.version, program, changed=False)
        if program and Path(program).is_relative_to(environment):
            (home / CURRENT).unlink()
        program = _build(package, environment, python, progress)
        (home / CURRENT).write_text(package.version, encoding="utf-8")
        for other in home.iterdir():
            if other.is_dir() and other != environment:
                shutil.rmtree(other, ignore_errors=True)
    return Installation(name, package.version, program, changed=True)


def _starts(package: Package, environment: Path) -> bool:
    """A virtual environment dies with the Python that it was made from."""
    return not package.pythons or program_in(environment, replace(package, program="python")) is not None


def _build(package: Package, environment: Path, python: str | None, progress: Progress) -> str:
    steps = _pip_steps(package, environment, python) if package.pythons else _npm_steps(package, environment)
    shutil.rmtree(environment, ignore_errors=True)
    environment.mkdir()
    # Install scripts have no use for the user's model keys, but a private registry needs its own.
    env = without_secrets(os.environ)
    env |= {name: value for name, value in os.environ.items() if name.upper().startswith(("PIP_", "UV_", "NPM_"))}
    try:
        for argv in steps:
            ended = run_child(argv, cwd=environment, env=env, on_stdout=progress, merge_stderr=True)
            if ended.status:
                advice = "Mend that and try again, or install it yourself and set the backend's cli_path."
                raise PatchbayError(f"Installing {package.requirements[0]} failed:\n{tail(ended.stdout)}\n{advice}")
        if (program := program_in(environment, package)) is None:
            raise PatchbayError(f"{package.requirements[0]} has no program {package.program}. Try another version.")
    except BaseException:
        shutil.rmtree(environment, ignore_errors=True)
        raise
    return program


def _npm_steps(package: Package, environment: Path) -> list[list[str]]:
    if (npm := find_program("npm")) is None:
        raise PatchbayError(
            f"{package.names[0]} comes from npm, which is not on the PATH. Install Node.js 20 or later."
        )
    return [[npm, "install", "--prefix", str(environment), "--no-audit", "--no-fund", *package.requirements]]


def _pip_steps(package: Package, environment: Path, python: str | None) -> list[list[str]]:
    uv = find_program("uv")  # Many times quicker than pip, and it can fetch a Python.
    found = next(
        (each for each in ([python] if python else _pythons(package)) if _version(each) in package.pythons), None
    )
    if found is None and (python or not uv):
        raise PatchbayError(
            f"{package.names[0]} needs Python {' or '.join(sorted(package.pythons))}"
            + (f", which {python} is not." if python else ". Install one and name it with --python, or install uv.")
        )
    inside = str(environment / PYTHON_PROGRAM)
    if uv:
        return [
            [uv, "venv", "--python", found or package.pythons[0], str(environment)],
            # As pip does. In the sandbox Python can store no bytecode, and would compile it all at every start.
            [uv, "pip", "install", "--compile-bytecode", "--python", inside, *package.requirements],
        ]
    return [[str(found), "-m", "venv", str(environment)], [inside, "-m", "pip", "install", *package.requirements]]


def _pythons(package: Package) -> Iterator[str]:
    yield sys.executable
    pyenv = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv")
    for version in package.pythons:
        if found := find_program(f"python{version}"):
            yield found
        # pyenv's shim on the PATH fails unless that version is the selected one.
        yield from map(str, sorted(pyenv.glob(f"versions/{version}.*/bin/python")))


def _version(python: str) -> str | None:
    try:
        argv = [python, "-I", "-c", "import sys; print(*sys.version_info[:2], sep='.')"]
        return run_child(argv, cwd=Path.cwd(), env=dict(os.environ), timeout=30).stdout.strip()
    except PatchbayError:
        return None
