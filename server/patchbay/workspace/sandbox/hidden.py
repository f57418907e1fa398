"""What a sandbox hides: the places that hold credentials, and the sockets of other programs."""

from __future__ import annotations

import os
import re
import stat
from collections.abc import Iterable
from contextlib import suppress
from glob import glob
from pathlib import Path

from patchbay.process.secrets import is_secret_name
from patchbay.settings.folders import cache_folder, config_folder, state_folder
from patchbay.workspace.pool import unhidden_folder

_IN_HOME = (
    ".ssh", ".gnupg", ".netrc", ".git-credentials", ".git-credential-cache", ".password-store", ".env", ".envrc",
    ".aws", ".azure", ".kube", ".docker", ".oci", ".vault-token", ".terraform.d", ".pgpass", ".my.cnf", ".s3cfg",
    ".npmrc", ".pypirc", ".gem/credentials", ".cargo/credentials", ".cargo/credentials.toml",
    ".m2/settings.xml", ".gradle/gradle.properties", ".huggingface", ".cache/huggingface/token",
    ".claude", ".claude.json", ".codex", ".gemini", ".aider", ".aider.conf.yml", ".openhands", ".anthropic",
    ".mozilla", ".thunderbird", ".authinfo", ".authinfo.gpg",
    # Where people export their keys, and where a shell remembers them.
    ".bashrc", ".bash_profile", ".profile", ".zshrc", ".zshenv", ".zprofile",
    ".bash_history", ".zsh_history", ".python_history",
)  # fmt: skip
_IN_CONFIG = (
    "gh", "glab-cli", "hub", "gcloud", "git/credentials", "containers/auth.json", "rclone", "op", "sops", "fish",
    "anthropic", "claude", "opencode", "mini-swe-agent", "github-copilot", "pypoetry/auth.toml",
    "Code", "VSCodium", "Cursor", "google-chrome", "chromium", "BraveSoftware",
)  # fmt: skip
_IN_DATA = ("keyrings", "kwalletd", "opencode", "fish", "uv/credentials")
_NAMED_BY = (
    "CLAUDE_CONFIG_DIR", "CODEX_HOME", "AWS_CONFIG_FILE", "CLOUDSDK_CONFIG", "KUBECONFIG", "DOCKER_CONFIG",
    "GNUPGHOME", "GH_CONFIG_DIR", "NETRC", "XAUTHORITY", "XDG_RUNTIME_DIR",
)  # fmt: skip


def own_folders() -> list[Path]:
    """Patchbay's. They hold keys, prompts, other runs' copies and the ways to its processes."""
    return [
        folder.resolve() for folder in (config_folder(), state_folder(), cache_folder(), unhidden_folder()) if folder
    ]


def secret_places() -> list[Path]:
    """Those that exist, with links resolved."""
    home = Path.home()
    config = Path(os.environ.get("XDG_CONFIG_HOME") or home / ".config")
    data = Path(os.environ.get("XDG_DATA_HOME") or home / ".local/share")
    places = own_folders()
    places += [
        base / name for base, names in ((home, _IN_HOME), (config, _IN_CONFIG), (data, _IN_DATA)) for name in names
    ]
    places += [Path(value) for name, value in os.environ.items() if name in _NAMED_BY or is_secret_name(name)]
    found = {place.resolve() for place in places if place.is_absolute() and os.path.exists(place)}
    found.discard(Path(os.devnull))  # The usual way to say that there is no such file.
    return sorted(place for place in found if not home.resolve().is_relative_to(place))


# --- The Unix sockets that a command with the network may reach. Most others lead out of a sandbox, as Docker's does.

_DATABASE = re.compile(
    r"(?<![a-z])(db|pg(bouncer|sql)?|postgres\w*|mysql\w*|mariadb|sql|database|redis|valkey|mongo\w*|memcached?)"
    r"(?![a-z])",
    re.IGNORECASE,
)
# The system's list lacks those of a container that shares a folder with this machine.
_USUAL = ("/run/postgresql/.s.PGSQL.*", "/tmp/.s.PGSQL.*", "/run/mysqld/*", "/run/redis*/*")


def reachable_sockets(named_in: Iterable[str]) -> list[str]:
    """Those of databases, and those whose path stands in one of the user's own words."""
    found = all_sockets()
    named = {path for text in named_in for path in re.findall(r"/[\w.@+-][\w./@+-]*", text)}
    found.update(path for folder in named for path in glob(f"{folder}/.s.PGSQL.*"))  # Postgres is given the folder.
    return sorted({os.path.realpath(path) for path in (*filter(is_database, found), *named) if is_socket(path)})


def all_sockets() -> set[str]:
    """Their paths as they were given. A file need not be there any longer."""
    found = {path for pattern in _USUAL for path in glob(pattern)}
    with suppress(OSError):
        found.update(re.findall(r"(?m) (/.*)$", Path("/proc/net/unix").read_text(errors="surrogateescape")))
    return found


def is_database(socket: str) -> bool:
    """By its own name, or by that of its folder in /run."""
    folder, name = os.path.split(os.path.realpath(socket))
    return bool(_DATABASE.search(name) or (os.path.dirname(folder) == "/run" and _DATABASE.search(folder)))


def is_for_a_database(variable: str) -> bool:
    return variable.startswith("PG") or bool(_DATABASE.search(variable))


def is_socket(path: str) -> bool:
    with suppress(OSError, ValueError):
        return stat.S_ISSOCK(os.stat(path).st_mode)
    return False
