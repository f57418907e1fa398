"""Working out what a confined agent program needs: its model service, what its own settings name, and their helpers."""

from __future__ import annotations

import os
import re
import shlex
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path

from patchbay.backends.programs.call import Call
from patchbay.backends.programs.providers import service_of
from patchbay.process.network import host_of
from patchbay.process.platform.programs import shell_argv
from patchbay.process.secrets import is_secret_name
from patchbay.settings.model import McpServer
from patchbay.workspace.base import OutsideProgram
from patchbay.workspace.sandbox.base import GUEST

_ADDRESS_KEY = re.compile(r"(?i)(?!.*proxy).*(url|base|endpoint|api)$")
_REFERENCE = re.compile(r"\$\{(\w+)(?::-([^}]*))?\}|\{env:(\w+)\}|\$(\w+)")
_NAMING_A_VARIABLE = re.compile(r"(?i)(^|_)env(_|$)")
_AWS_KEYS = ("AWS_BEARER_TOKEN_BEDROCK", "AWS_ACCESS_KEY_ID")
_PRINT_AWS_CREDENTIALS = """
import json, botocore.session
credentials = botocore.session.Session().get_credentials()
keys, end = credentials.get_frozen_credentials(), getattr(credentials, "_expiry_time", None)
told = dict(AccessKeyId=keys.access_key, SecretAccessKey=keys.secret_key, SessionToken=keys.token)
print(json.dumps({k: v for k, v in dict(told, Version=1, Expiration=end and end.isoformat()).items() if v}))
"""


def need_services(call: Call, providers: Iterable[str]) -> None:
    """Their hosts, and the credentials that pay there."""
    for provider in dict.fromkeys(providers):
        service = service_of(provider)
        call.needs.hosts += service.hosts
        need_variables(call, service.variables)
        if "AWS_*" in service.variables and not any(map(call.env.get, _AWS_KEYS)):
            _lend_aws_profile(call)
        if "GOOGLE_APPLICATION_CREDENTIALS" in service.variables:
            config = call.env.get("CLOUDSDK_CONFIG") or Path.home() / ".config/gcloud"
            call.needs.readable.append(Path(config, "application_default_credentials.json"))


def need_variables(call: Call, patterns: Sequence[str]) -> None:
    """With the servers and the key files that they name."""
    call.needs.credentials += patterns
    for name, value in call.env.items():
        if any(fnmatchcase(name, pattern) for pattern in patterns):
            call.needs.hosts += filter(None, [_ADDRESS_KEY.match(name) and host_of(value)])
            call.needs.readable += [Path(value)] if is_secret_name(name) and os.path.isabs(value) else []


def need_what_is_named(call: Call, settings: object) -> None:
    """The addresses and variables in some of the user's own settings. Never give it any that an agent could write."""
    for key, text in texts_in(settings):
        if _ADDRESS_KEY.match(key) and (host := host_of(expanded(text, call.env))):
            call.needs.hosts.append(host)
        call.needs.credentials += [next(filter(None, found)) for found in _REFERENCE.findall(text)]
        call.needs.credentials += [text] if _NAMING_A_VARIABLE.search(key) and text.isidentifier() else []


def texts_in(settings: object, key: str = "") -> Iterator[tuple[str, str]]:
    """Each string at any depth, with the key that it stands under."""
    if isinstance(settings, str):
        yield key, settings
    elif isinstance(settings, Mapping):
        for name, value in settings.items():
            yield from texts_in(value, key if key == "env_http_headers" else str(name))
    elif isinstance(settings, list | tuple):
        for value in settings:
            yield from texts_in(value, key)


def expanded(text: str, env: Mapping[str, str]) -> str:
    """In the spellings of Claude Code and OpenCode. A bare `$NAME` may be meant for a shell."""
    return _REFERENCE.sub(lambda found: found[0] if found[4] else env.get(found[1] or found[3]) or found[2] or "", text)


def server_outside(call: Call, name: str, argv: Sequence[str], env: Mapping[str, str]) -> list[str] | None:
    """The command that stands in for one of the user's MCP servers. None if it has to start in the sandbox.

    Only in a trusted project may it start in the copy, whose code `npx` or `python -m` would pick up.
    """
    root, is_trusted = call.files.root, call.workplace.trusted
    paths = (root / word for word in argv if os.sep in word or "." in word)
    is_the_projects = any(path.is_relative_to(root) and os.path.exists(path) for path in paths)
    if not call.is_held or (is_the_projects and not is_trusted):
        return None
    return _stand_in(call, f"mcp {name}", OutsideProgram(argv, env, is_trusted))


def servers_outside(call: Call, servers: Mapping[str, McpServer]) -> dict[str, McpServer]:
    def moved(name: str, server: McpServer) -> McpServer:
        call.needs.hosts += filter(None, [host_of(server.url or "")])
        argv = server.command and server_outside(call, name, [server.command, *server.args], call.env | {**server.env})
        return replace(server, command=argv[0], args=tuple(argv[1:]), env={}) if argv else server

    return {name: moved(name, server) for name, server in servers.items()}


def entries_outside(call: Call, entries: object) -> dict[str, object]:
    """The same for the `mcpServers` of Claude Code's and Gemini CLI's own files."""
    moved = dict(entries) if isinstance(entries, Mapping) else {}
    for name, entry in moved.items():
        match entry:
            case {"command": str(command)}:
                words = [expanded(text, call.env) for _, text in texts_in([command, entry.get("args")])]
                own = {variable: expanded(text, call.env) for variable, text in texts_in(entry.get("env"))}
                if argv := server_outside(call, name, words, call.env | own):
                    moved[name] = {**entry, "command": argv[0], "args": argv[1:], "env": {}}
        need_what_is_named(call, moved[name])
    return moved


def helper_outside(call: Call, name: str, line: str) -> str:
    """The shell line that stands in for one which fetches a key, as from a password manager."""
    return shlex.join(_stand_in(call, name, OutsideProgram(shell_argv(line), dict(call.env))))


def _stand_in(call: Call, name: str, program: OutsideProgram) -> list[str]:
    call.needs.outside[name] = program
    return [os.path.realpath(sys.executable), "-I", "-S", str(GUEST), "outside", str(call.needs.door), name]


def _lend_aws_profile(call: Call) -> None:
    """Its keys are worked out outside, by single sign-on or a role if need be. The other profiles stay hidden."""
    from botocore.configloader import load_config
    from botocore.exceptions import BotoCoreError

    profile = call.env.get("AWS_PROFILE") or "default"
    try:
        own = load_config(call.env.get("AWS_CONFIG_FILE") or str(Path.home() / ".aws/config"))["profiles"][profile]
    except (BotoCoreError, KeyError):
        own = {}
    helper = OutsideProgram([sys.executable, "-I", "-c", _PRINT_AWS_CREDENTIALS], dict(call.env))
    settings = {key: own[key] for key in ("region", "endpoint_url") if key in own}
    need_what_is_named(call, settings)
    settings["credential_process"] = shlex.join(_stand_in(call, "aws", helper))
    heading = "[default]" if profile == "default" else f"[profile {profile}]"
    lines = [heading, *(f"{key} = {value}" for key, value in settings.items())]
    call.env["AWS_CONFIG_FILE"] = call.file("aws-config", "\n".join([*lines, ""]))
    call.env.pop("AWS_SHARED_CREDENTIALS_FILE", None)
