"""Lay the sources of settings over one another: the user's file, the project's file, then the editor."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from patchbay.errors import PatchbayError
from patchbay.settings.check import check_value
from patchbay.settings.chosen_check import allowed_for_check, chosen_check
from patchbay.settings.files import SUFFIXES, read_document
from patchbay.settings.folders import config_folder
from patchbay.settings.layer import NAMED_BACKEND, Key, Layer, read_layer
from patchbay.settings.model import Settings
from patchbay.settings.spelling import backend_key
from patchbay.settings.trust import is_trusted

_BUILT_IN_ACTIONS = ("refactor", "document", "tests", "explain", "fix")
_MODEL_KEYS = ("model", "debug_model")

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
    sources = {key: layer.source for layer in layers for key in layer.values if key in values}
    return Resolved(_build(values), trusted, list(dict.fromkeys(warnings)), distrusted, sources)


def _present(folder: Path, stem: str) -> list[Path]:
    """Weakest first. All count, so that a second file's `exclude` is not lost."""
    try:
        names = sorted(os.listdir(folder))
    except (FileNotFoundError, NotADirectoryError):
        return []
    except OSError as error:
        raise PatchbayError(f"Cannot look for settings in {folder}: {error.strerror}.") from None
    return [folder / name for suffix in reversed(SUFFIXES) for name in names if name.lower() == stem + suffix]


def _our_section(raw: Any) -> Any:
    """Beside the wrapper stand other servers' sections."""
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
