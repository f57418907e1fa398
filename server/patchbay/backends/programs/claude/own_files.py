"""Claude Code's own files as it finds them in a copy: what it needs in a sandbox, and the rules that always hold."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from patchbay.backends.programs.call import Call
from patchbay.backends.programs.claude.gateway import (
    API_KEY,
    KEY_HELPER,
    VariableSource,
    settings_in,
    switched_provider,
)
from patchbay.backends.programs.needs import (
    entries_outside,
    helper_outside,
    need_services,
    need_variables,
    need_what_is_named,
)
from patchbay.backends.programs.output import read_text

_HOSTS = ("claude.ai", "claude.com", "mcp-proxy.anthropic.com")
_HELPERS = (KEY_HELPER, "awsAuthRefresh", "awsCredentialExport", "gcpAuthRefresh")
# Other projects' conversations, the ways to editors and to its background service, and what it makes anew.
_FRESH = (
    "projects", "history.jsonl", "ide", "daemon*", "jobs", "sessions", "session-env", "shell-snapshots", "todos",
    "tasks", "plans", "debug", "telemetry", "statsig", "cache", "backups", "file-history", "paste-cache", "image-cache",
    "*.lock",
)  # fmt: skip
_ANSWERS = "customApiKeyResponses"
_LONGEST_FOLDER_NAME = 200  # A longer one ends in a hash.


def declare_claude_code(call: Call, settings_file: Path, state_file: Path, sources: Sequence[VariableSource]) -> None:
    needs, folder, settings = call.needs, settings_file.parent, dict(settings_in(settings_file))
    own = {name: str(value) for source in sources[-2::-1] for name, value in source.variables.items() if value}
    # The gateway takes the user's proxy, and Claude Code must take the gateway.
    call.env |= {name: value for name, value in own.items() if re.search("(?i)^AWS_(PROFILE|REGION)$|_proxy$", name)}
    if isinstance(settings.get("env"), dict):
        settings["env"] = {name: value for name, value in settings["env"].items() if not re.search("(?i)_proxy$", name)}
    for name in filter(settings.get, _HELPERS):
        is_used = call.auth in (None, "inherit") or (call.auth == "bedrock" and name != KEY_HELPER)
        settings[name] = helper_outside(call, name, str(settings[name])) if is_used else ""

    switch = switched_provider([*sources[:-1], VariableSource("", call.env)]) if call.auth != "api_key" else None
    cloud = re.search("BEDROCK|MANTLE|AWS|VERTEX", switch[1]) if switch else None
    need_services(call, ["anthropic", *(["vertex" if cloud[0] == "VERTEX" else "bedrock"] if cloud else [])])
    need_variables(call, ["CLAUDE_*", "AWS_CONFIG_FILE"])
    need_what_is_named(call, own)
    if resource := (call.env | own).get("ANTHROPIC_FOUNDRY_RESOURCE"):
        needs.hosts.append(f"{resource}.services.ai.azure.com")
    if call.workplace.trusted:
        need_what_is_named(call, settings_in(call.files.root / ".mcp.json"))
    # What these would download is thrown away.
    call.env |= dict.fromkeys(("DISABLE_AUTOUPDATER", "CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL"), "1")
    needs.hosts += _HOSTS
    needs.state.append(folder)
    needs.fresh += _FRESH
    needs.logins.append(folder / ".credentials.json")
    places = dict.fromkeys([call.files.root, call.users_start, call.start])
    needs.shared += [folder / "projects" / folder_name(place) for place in places]
    if memory := settings.get("autoMemoryDirectory"):
        needs.shared.append(Path(str(memory)).expanduser())
    needs.files[settings_file] = json.dumps(settings).encode()
    needs.files[state_file] = json.dumps(_state_for(call, state_file)).encode()


def folder_name(root: Path) -> str:
    """Where it keeps a project's conversations and memory. Empty if we cannot tell."""
    name = re.sub("[^A-Za-z0-9]", "-", str(root))
    return name if len(name) <= _LONGEST_FOLDER_NAME else ""


def last_conversation(own_folder: Path, projects: Sequence[Path]) -> Path | None:
    """The file of the newest one that was held in its own interface, at any of those paths."""
    files = (file for path in projects for file in (own_folder / "projects" / folder_name(path)).glob("*.jsonl"))
    newest_first = sorted(files, key=lambda file: file.stat().st_mtime_ns, reverse=True)
    return next((file for file in newest_first if '"entrypoint":"sdk' not in read_text(file)), None)


def _state_for(call: Call, file: Path) -> dict[str, Any]:
    """Its answers there do not last. So it is spared the questions that Patchbay's own settings have answered."""
    state, root = dict(settings_in(file)), str(call.files.root)
    project = dict(_table(_table(state, "projects"), root))
    state["mcpServers"] = entries_outside(call, state.get("mcpServers"))
    project["mcpServers"] = entries_outside(call, project.get("mcpServers"))
    state["projects"] = {str(place): project | {"hasTrustDialogAccepted": True} for place in (call.folder, call.start)}
    if call.auth:
        state["hasCompletedOnboarding"] = True
    if call.auth == "api_key" and not is_declined(key := call.env.get(API_KEY, ""), state):
        state[_ANSWERS] = _table(state, _ANSWERS) | {"approved": [key[-20:]]}
    return state


def is_declined(key: str, state: Mapping[str, Any]) -> bool:
    """Whether the user has told Claude Code not to pay with that key."""
    return bool(key) and key[-20:] in (_table(state, _ANSWERS).get("rejected") or ())


def _table(table: Mapping[str, Any], key: str) -> dict[str, Any]:
    return found if isinstance(found := table.get(key), dict) else {}


# --- Claude Code's own `deny` and `ask` rules. They only restrict, so they hold in a copy, trusted or not.

_WITH_A_PATH = re.compile(r"(Read|Edit|Write|NotebookEdit|Glob|Grep)\((/.*|~/.*)\)", re.DOTALL)
_FROM_WHERE_IT_STARTS = re.compile(r"(Read|Edit|Write|NotebookEdit|Glob|Grep)\(([^/~].*)\)", re.DOTALL)


def restricting_rules(users_file: Path, home: Path, root: Path, copy: Path, start: str = "") -> dict[str, list[str]]:
    """Those of the user's and the project's files, by their kind, with paths in the project leading to the `copy`."""
    files = {base / f".claude/settings{part}.json": base for base in (root, root / start) for part in ("", ".local")}
    files = {users_file: users_file.parent} | files

    def rules(kind: str) -> Iterator[str]:
        for file, base in files.items():
            permissions = settings_in(file).get("permissions")
            listed = permissions.get(kind) if isinstance(permissions, dict) else None
            for rule in listed if isinstance(listed, list) else ():
                if isinstance(rule, str):
                    yield from _for_the_copy(rule, base, home, root, copy)
                    if start and (found := _FROM_WHERE_IT_STARTS.fullmatch(rule)):
                        depth = "" if "/" in found[2].rstrip("/") else "**/"
                        at_root = f"{found[1]}(/{depth}{found[2].removeprefix('./')})"
                        yield from _for_the_copy(at_root, root, home, root, copy)

    return {kind: list(dict.fromkeys(rules(kind))) for kind in ("deny", "ask")}


def _for_the_copy(rule: str, base: Path, home: Path, root: Path, copy: Path) -> Iterator[str]:
    """In a rule, `//a` is an absolute path, and `/a` starts at the `base` of its file."""
    if not (found := _WITH_A_PATH.fullmatch(rule)):
        yield rule
        return
    tool, pattern = found.groups()
    start = "/" if pattern.startswith("//") else f"{_spelled(home if pattern[0] == '~' else base)}/"
    path = start + pattern.removeprefix("~").lstrip("/")
    yield f"{tool}(/{path})"
    if path.startswith(f"{_spelled(root)}/"):
        yield f"{tool}(/{_spelled(copy)}{path.removeprefix(_spelled(root))})"


def _spelled(folder: Path) -> str:
    """It matches `C:\\Users` as `/c/Users`."""
    return re.sub("^([A-Za-z]):", lambda drive: f"/{drive[1].lower()}", folder.as_posix())
