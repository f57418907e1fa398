"""Lay the sources of settings over one another: the user's file, the project's file, then the editor."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from pathlib import Path
from types import NoneType
from typing import Any

from patchbay.errors import PatchbayError
from patchbay.settings.check import as_table, backend_key, check_value, members, snake_case
from patchbay.settings.files import ODD_SPACE, SUFFIXES, read_document
from patchbay.settings.folders import config_folder
from patchbay.settings.model import OPEN_KEYS, McpServer, PromptAction, Settings, setting_types
from patchbay.settings.trust import allowed_for_check, chosen_check, is_trusted

_BUILT_IN_ACTIONS = ("refactor", "document", "tests", "explain", "fix")
_MODEL_KEYS = ("model", "debug_model")
# As other tools' files for MCP spell one: ${NAME}, ${NAME:-default}, ${env:NAME}, {env:NAME}, or $NAME as a last word.
_VARIABLE = re.compile(
    r"(?:\$\{(?:env:)?|\{env:)(?P<braced>[A-Za-z_]\w*)(?::-(?P<default>[^}]*))?\}|(?<!\S)\$(?P<bare>[A-Z_][A-Z\d_]*)\Z"
)

Key = tuple[str, ...]
Values = dict[Key, Any]


@dataclass(frozen=True)
class Resolved:
    settings: Settings
    trusted: bool
    warnings: list[str]
    distrusted: Sequence[str] = ()  # Those of the warnings that trust would end.
    sources: Mapping[Key, str] = field(default_factory=dict)  # Where each value is written.


def resolve_settings(root: Path | None, editor: Sequence[Mapping[str, Any]] = ()) -> Resolved:
    """The settings for a project. `editor` holds its raw layers, weakest first.

    The files are read on each call: they are small, and a change must apply from the next run. One that cannot be
    read is an error even in an untrusted project, as its `exclude` may be what keeps a secret from a model.
    """
    trusted = root is not None and is_trusted(root)
    layers = [read_layer(read_document(path), str(path)) for path in _present(config_folder(), "config")]
    distrusted = []
    for path in _present(root, ".patchbay") if root else ():
        layer = read_layer(read_document(path), str(path), trusted=trusted)
        if not trusted and (warning := _keep_additions(layer, layers, path)):
            layer.warnings.append(warning)
            distrusted.append(warning)
        layers.append(layer)
    layers += [read_layer(_our_section(raw), "the editor's settings") for raw in editor if raw is not None]

    chosen = chosen_check(root) if root else None
    values: Values = {("verify", "command"): chosen} if chosen else {}
    for layer in layers:
        _lay_over(values, layer.values)
    for name, value in allowed_for_check(root).items() if root else ():
        key = tuple(name.split("."))
        values[key] = values.get(key, value) if isinstance(value, bool) else (*values.get(key, ()), *value)
    warnings = [warning for layer in layers for warning in layer.warnings]
    for key in [key for key in values if key[0] == "mcp_servers"]:
        try:
            values[key] = _with_variables(values[key])
        except KeyError as unset:
            del values[key]
            warnings.append(f"The MCP server {key[1]} is left out, as it needs the variable {unset.args[0]}. Set that.")
    sources = {key: layer.source for layer in layers for key in layer.values if key in values}
    return Resolved(_build(values), trusted, list(dict.fromkeys(warnings)), distrusted, sources)


def _with_variables(server: McpServer) -> McpServer:
    """Raises KeyError for one that is not set. In the command such a one stays, as it may be meant for a shell."""

    def value_of(found: re.Match[str]) -> str:
        name = found["braced"] or found["bare"]
        return os.environ[name] if found["default"] is None else os.environ.get(name) or found["default"]

    def for_command(found: re.Match[str]) -> str:
        return value_of(found) if found["braced"] in os.environ.keys() - server.env.keys() else found[0]

    return replace(
        server,
        command=server.command and _VARIABLE.sub(for_command, server.command),
        args=tuple(_VARIABLE.sub(for_command, word) for word in server.args),
        url=server.url and _VARIABLE.sub(value_of, server.url),
        env={name: _VARIABLE.sub(value_of, text) for name, text in server.env.items()},
        headers={name: _VARIABLE.sub(value_of, text) for name, text in server.headers.items()},
    )


def _present(folder: Path, stem: str) -> list[Path]:
    """The settings files in a folder, weakest first. All count, so that a second file's `exclude` is not lost."""
    try:
        names = sorted(os.listdir(folder))
    except (FileNotFoundError, NotADirectoryError):
        return []
    except OSError as error:
        raise PatchbayError(f"Cannot look for settings in {folder}: {error.strerror}.") from None
    return [folder / name for suffix in reversed(SUFFIXES) for name in names if name.lower() == stem + suffix]


def _our_section(raw: Any) -> Any:
    """The `patchbay` keys of an editor's settings, if it has any: other servers' sections may stand beside them."""
    if not isinstance(raw, Mapping):
        return raw
    return {key: value for key, value in raw.items() if str(key).partition(".")[0] == "patchbay"} or raw


def _keep_additions(layer: Layer, weaker: Sequence[Layer], path: Path) -> str | None:
    """An untrusted project may add patterns and actions, but not take one back or replace it. Returns a warning."""
    patterns, actions = layer.values.get(("exclude",), ()), layer.values.get(("actions",), ())
    taken = {*_BUILT_IN_ACTIONS, *(action.name for other in weaker for action in other.values.get(("actions",), ()))}
    undoing = [text for text in patterns if any(line.lstrip().startswith("!") for line in text.splitlines())]
    layer.values["exclude",] = tuple(pattern for pattern in patterns if pattern not in undoing)
    layer.values["actions",] = tuple(action for action in actions if action.name not in taken)
    ignored = [
        *(f"`{name}`" for name in dict.fromkeys(layer.ignored)),
        *(f"the exclude pattern {pattern!r}" for pattern in undoing),
        *(f"the replacement of action {action.name!r}" for action in actions if action.name in taken),
    ]
    if not ignored:
        return None
    return (
        f"This project is not trusted, so Patchbay ignored {', '.join(ignored)} in {path.name}. "
        "Read that file, then run `patchbay trust` to allow it."
    )


def _lay_over(values: Values, layer: Values) -> None:
    before, backend = _backend_of(values), _backend_of(values | layer)
    if before not in (None, backend):  # A model means nothing to another backend.
        for name in _MODEL_KEYS:
            values.pop((name,), None)
    for name in (*_MODEL_KEYS, "auth_mode"):
        if backend and (name,) in layer:  # Else a weaker layer would win by being more specific.
            values.pop(("backends", backend, name), None)
    for key, value in layer.items():
        if key == ("exclude",):
            values[key] = (*values.get(key, ()), *value)
        elif key == ("actions",):
            values[key] = tuple({action.name: action for action in (*values.get(key, ()), *value)}.values())
        elif key[:2] == ("backends", NAMED_BACKEND):
            values |= {("backends", name, *key[2:]): value for name in _option_tables(values | layer)}
        else:
            values[key] = value


def _option_tables(values: Values) -> set[str]:
    """Where the named backend looks for options. Only the registry can tell `name:model` from `module:Class`."""
    name = _backend_of(values)
    if name is None or name == "auto":
        raise PatchbayError("`coding_agent.agent_specific` is for one backend. Name it in `coding_agent.type`.")
    backend = values["backend",]
    return {name, backend} if backend.partition(":")[2].isidentifier() else {name}


def _backend_of(values: Values) -> str | None:
    """The name in `backend`, without the model or command that may follow it."""
    backend: str | None = values.get(("backend",))
    if backend is None:
        return None
    name = backend.partition(":")[0]
    return backend_key(backend if "." in name else name)


def _build(values: Values) -> Settings:
    tree: dict[str, Any] = {}
    for (*sections, name), value in values.items():
        table = tree
        for section in sections:
            table = table.setdefault(section, {})
        table[name] = value
    settings: Settings = check_value("patchbay", tree, Settings)
    return settings


# --- Reading one source of settings, in any of its spellings, as a flat table of checked values.


# Under `backends`, it stands for the backend that `backend` names, which may be another layer's word.
NAMED_BACKEND = ""

_MOST_STRANGE_KEYS = 200
_SECTIONS = ("git", "verify", "tools", "allow", "live_agents", "coding_agent")
_ALIASES = {"coding_agent.type": "backend", "coding_agent.model": "model", "coding_agent.debug_model": "debug_model"}
_AGENT_SPECIFIC = "coding_agent.agent_specific"
# To go on without one of these could spend money or show a secret, so a near miss is an error.
_GUARDS = (
    "budget_usd", "daily_budget_usd", "auth_mode", "exclude", "sandbox", "permissions",
    "tools", "tools.shell", "tools.allowed_commands", "verify", "verify.command",
)  # fmt: skip


@dataclass
class Layer:
    source: str
    values: dict[Key, Any] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    ignored: list[str] = field(default_factory=list)  # For want of trust.


def read_layer(raw: Any, source: str, *, trusted: bool = True) -> Layer:
    """Every message names `source`. What an untrusted source may not set is not even checked."""
    layer, strange = Layer(source), list[str]()
    try:
        for name, rest, value in _entries(raw, ""):
            strange += [] if name in setting_types() else [name]
            if len(strange) > _MOST_STRANGE_KEYS:  # Each costs a search for the nearest.
                raise PatchbayError(f"over {_MOST_STRANGE_KEYS} of its keys are no settings. Is it the right file?")
            if not trusted and name not in OPEN_KEYS and _nearest(name) != "exclude":
                layer.ignored.append(name)
            elif name not in setting_types() and name != _AGENT_SPECIFIC:
                layer.warnings.append(f"In {source}: {_unknown_key(name)}")
            else:
                for key, checked in _values(name, rest, value):
                    if layer.values.setdefault(key, checked) != checked:
                        raise PatchbayError(f"`{'.'.join(key)}` is set twice, in two spellings. Keep one.")
    except RecursionError:
        raise PatchbayError(f"In {source}: a table contains itself.") from None
    except PatchbayError as error:
        raise PatchbayError(f"In {source}: {error}") from None
    for name in ("command", "setup", "format"):  # A shell takes it for part of a word.
        if re.search(ODD_SPACE, "".join(layer.values.get(("verify", name)) or ())):
            layer.warnings.append(f"In {source}: `verify.{name}` has a no-break or invisible space. Type a plain one.")
    return layer


def _entries(raw: Any, section: str) -> Iterator[tuple[str, str, Any]]:
    """Each setting's dotted name, what followed that name in a dotted key, and the value."""
    for written, value in as_table(section.rstrip(".") or "patchbay", raw).items():
        head, _, rest = written.partition(".")
        name = section + snake_case(head)
        if name in _SECTIONS or name == "patchbay":
            yield from _entries({rest: value} if rest else value, "" if name == "patchbay" else f"{name}.")
        else:
            yield _ALIASES.get(name, name), rest, value


def _values(name: str, rest: str, value: Any) -> Iterator[tuple[Key, Any]]:
    value = {rest: value} if rest else value
    if name == "backends":
        yield from _backends(value)
    elif name == _AGENT_SPECIFIC:
        yield from _options(NAMED_BACKEND, as_table(name, value))
    elif name == "mcp_servers":
        yield from _mcp_servers(value)
    elif name == "prices":
        yield from _prices(value)
    elif name == "actions":
        yield (name,), _actions(value)
    else:
        yield from _plain(name, value)


def _plain(name: str, value: Any) -> Iterator[tuple[Key, Any]]:
    kinds = members(setting_types()[name])
    if str in kinds and (value == [] or (isinstance(value, str) and not value.strip())):
        # A field that was cleared. It switches off what can be off, such as a weaker layer's check.
        if NoneType in kinds:
            yield tuple(name.split(".")), None
    else:
        yield tuple(name.split(".")), check_value(name, value, setting_types()[name])


def _backends(value: Any) -> Iterator[tuple[Key, Any]]:
    for written, options in as_table("backends", value).items():
        module, colon, tail = written.rpartition(":")  # The dots of `pkg.module:Class` are part of its name.
        name, _, option = tail.partition(".")
        backend = backend_key(module + colon + name)
        yield from _options(backend, {option: options} if option else as_table(f"backends.{backend}", options))


def _options(backend: str, options: Mapping[str, Any]) -> Iterator[tuple[Key, Any]]:
    """A backend's options, which it checks itself. `env` goes by variable, so that layers can each give some."""
    for written, value in options.items():
        head, _, rest = written.partition(".")
        key, value = ("backends", backend, snake_case(head)), {rest: value} if rest else value
        if key[-1] == "env":
            yield from (((*key, variable), text) for variable, text in as_table(".".join(key), value).items())
        else:
            yield key, value


def _mcp_servers(value: Any) -> Iterator[tuple[Key, Any]]:
    """Each server is one value: a stronger source must not put its own address under a weaker one's headers."""
    servers: dict[str, dict[str, Any]] = {}
    for written, table in as_table("mcp_servers", value).items():
        name, _, key = written.partition(".")
        servers.setdefault(name, {}).update({key: table} if key else as_table(f"mcp_servers.{name}", table))
    for name, table in servers.items():
        spelled = {snake_case(key): item for key, item in table.items()}
        yield ("mcp_servers", name), check_value(f"mcp_servers.{name}", spelled, McpServer)


def _prices(value: Any) -> Iterator[tuple[Key, Any]]:
    for model, price in as_table("prices", value).items():
        if not isinstance(price, Mapping) and "." in model:  # A dotted key; models' names have dots too.
            model, _, part = model.rpartition(".")
            price = {part: price}
        for part, dollars in as_table(f"prices.{model}", price).items():
            if isinstance(dollars, Mapping):
                raise PatchbayError(f'Put a model\'s name that has a dot in quotes: prices."{model}.{part}".')
            yield ("prices", model, snake_case(part)), dollars


def _actions(value: Any) -> tuple[PromptAction, ...]:
    tables = check_value("actions", value, list[Mapping[str, Any]])
    titled = [{**table, "title": table.get("title") or table.get("name")} for table in tables]
    actions: tuple[PromptAction, ...] = check_value("actions", titled, tuple[PromptAction, ...])
    names = Counter(action.name for action in actions)
    for action in actions:
        if not (action.name.strip() and action.prompt.strip()):
            raise PatchbayError("Each of `actions` needs a `name` and a `prompt` that are not empty.")
        if names[action.name] > 1:
            raise PatchbayError(f"Two of `actions` are named {action.name!r}. Rename one.")
    return actions


def _unknown_key(name: str) -> str:
    """The warning for a key that is no setting. Raises if it looks like one that guards money or secrets."""
    nearest = _nearest(name)
    if nearest is None:
        keys = dict.fromkeys(key.partition(".")[0] for key in setting_types())
        return f"Unknown setting `{name}` was ignored. The settings are {', '.join(keys)}."
    question = f"Did you mean `{nearest}`?"
    if "." in name and "." not in nearest:
        question += " It belongs at the top level, above every [section]."
    if nearest in _GUARDS:
        raise PatchbayError(f"Unknown setting `{name}`. {question} Nothing runs until it is corrected or removed.")
    return f"Unknown setting `{name}` was ignored. {question}"


def _nearest(name: str) -> str | None:
    """The key that was probably meant: misspelt, in the wrong section, or both."""
    section, _, leaf = name[:100].rpartition(".")
    keys = [*_SECTIONS, *setting_types(), *_ALIASES, _AGENT_SPECIFIC]
    neighbours = {key.rpartition(".")[2]: key for key in keys if key.rpartition(".")[0] == section}
    anywhere = {key: key for key in keys} | {key.rpartition(".")[2]: key for key in reversed(keys)}
    anywhere |= {key: key for key in keys if "." not in key}
    for candidates, likeness in ((anywhere | neighbours, 1), (neighbours, 0.75), (anywhere, 0.75), (neighbours, 0.58)):
        if found := get_close_matches(leaf, candidates, n=1, cutoff=likeness):
            return candidates[found[0]]
    return "budget_usd" if "budget" in leaf or "cost" in leaf else None
