"""The versions of agent programs that are known to work, and where `patchbay install` has put them."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from patchbay.process.platform import PROGRAM_FOLDER
from patchbay.process.platform.programs import find_program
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
