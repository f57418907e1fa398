"""`patchbay setup`: the configuration for each editor, and completion for each shell."""

import argparse
import json
import os
import sys
import tomllib
from collections.abc import Callable
from importlib import resources
from pathlib import Path
from typing import Any

from patchbay.backends.registry import BUILT_IN
from patchbay.cli.main import build_parser
from patchbay.errors import PatchbayError, UsageError, unknown
from patchbay.process.platform import CONFIG_FOLDER_VARIABLE
from patchbay.process.platform.programs import find_program


def setup_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("editor", help=f"{', '.join(_EDITORS)}; or a shell: {', '.join(_SHELLS)}")


def setup_command(args: argparse.Namespace) -> int:
    """Print an editor's configuration or a shell's completion, and say where it goes."""
    if args.editor not in (*_EDITORS, *_SHELLS):
        raise UsageError(unknown("editor", args.editor, [*_EDITORS, *_SHELLS]))
    text = _completion(args.editor) if args.editor in _SHELLS else _EDITORS[args.editor](_own_command())
    sys.stdout.buffer.write(text.encode())  # Editors read these files as UTF-8, whatever the terminal's encoding.
    return 0


def _completion(shell: str) -> str:
    """A script that starts no program, so Tab answers at once."""
    import shtab

    parser = build_parser(for_completion=True)
    (commands,) = (action.choices for action in parser._actions if isinstance(action.choices, dict))
    for action in (action for command in commands.values() for action in command._actions):
        if action.dest in _PATHS:
            vars(action)["complete"] = shtab.FILE
        action.choices = _CHOICES.get(action.dest, action.choices)
    if sys.stdout.isatty():
        print(f"Save this as {_SHELLS[shell]}, and start a new shell.", file=sys.stderr)
    return f"{shtab.complete(parser, shell)}\n"


def _own_command() -> list[str]:
    """This very installation, by its full path: an editor started from a desktop has another PATH."""
    called = Path(sys.argv[0])
    if called.stem in ("patchbay", "patchbay-lsp") and (script := find_program(os.path.abspath(called))):
        return [script]
    return [sys.executable, "-P", "-m", "patchbay"]  # -P: import nothing from the user's project.


def _serving(program: list[str]) -> list[str]:
    return [_quoted(word) for word in (*program, "serve")]


def _quoted(word: str) -> str:
    """Lua, TOML and Emacs Lisp agree on these two escapes."""
    if not word.isprintable():
        raise PatchbayError(f"An editor's configuration cannot name {word!r}. Install Patchbay under a plainer path.")
    return '"' + word.replace("\\", "\\\\").replace('"', '\\"') + '"'


def _snippet(name: str) -> str:
    return (resources.files("patchbay.cli") / "snippets" / name).read_text(encoding="utf-8")


def _zed(program: list[str]) -> str:
    where = "// Add this to Zed's settings.json, then start a Patchbay thread in its agent panel.\n"
    return where + _agent_servers(program, type="custom")


def _jetbrains(program: list[str]) -> str:
    """That file is plain JSON, so the advice cannot be a comment in it."""
    print("Put this in ~/.jetbrains/acp.json, then choose Patchbay in the AI chat.", file=sys.stderr)
    return _agent_servers(program)


def _agent_servers(program: list[str], **more: str) -> str:
    entry = {**more, "command": program[0], "args": [*program[1:], "acp"]}
    return json.dumps({"agent_servers": {"Patchbay": entry}}, indent=2) + "\n"


def _neovim(command: list[str]) -> str:
    return _snippet("neovim.lua").replace('"@COMMAND@"', ", ".join(_serving(command)))


def _emacs(command: list[str]) -> str:
    return _snippet("emacs.el").replace('"@COMMAND@"', " ".join(_serving(command)))


def _helix(program: list[str]) -> str:
    """What the user's file lacks, so that adding it a second time does no harm."""
    command, (present, chosen) = _serving(program), _helix_servers()
    parts = [_snippet("helix.toml")]
    server = f"[language-server.patchbay]\ncommand = {command[0]}\nargs = [{', '.join(command[1:])}]\n"
    if "patchbay" in present:
        server = "".join(f"# {line}\n" for line in ["Your file has this entry already:", *server.splitlines()])
    parts.append(server)
    defaults = tomllib.loads(_snippet("helix-defaults.toml"))
    for language, servers in (defaults | chosen).items():
        if not any((entry.get("name") if isinstance(entry, dict) else entry) == "patchbay" for entry in servers):
            parts.append(
                f"[[language]]\nname = {_toml(language)}\nlanguage-servers = {_toml([*servers, 'patchbay'])}\n"
            )
    return "\n".join(parts)


def _helix_servers() -> tuple[set[str], dict[str, list[Any]]]:
    """The servers that the user's languages.toml defines, and its list of them for each language."""
    folder = os.environ.get(CONFIG_FOLDER_VARIABLE) or Path.home() / ".config"
    path = Path(folder, "helix", "languages.toml")
    try:
        document = tomllib.loads(path.read_text(encoding="utf-8"))
        languages = [entry for entry in document.get("language", ()) if "language-servers" in entry]
        chosen = {entry["name"]: list(entry["language-servers"]) for entry in languages}
        return set(document.get("language-server", ())), chosen
    except FileNotFoundError:
        return set(), {}
    except (OSError, ValueError, KeyError, TypeError) as error:
        cause = f"a language has no {error}" if isinstance(error, KeyError) else error
        raise PatchbayError(
            f"Cannot read your language servers from {path}: {cause}. Mend it, then try again."
        ) from None


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{_toml(key)} = {_toml(item)}" for key, item in value.items()) + " }"
    if isinstance(value, list):
        return f"[{', '.join(map(_toml, value))}]"
    return json.dumps(value, ensure_ascii=False, default=str)


_EDITORS: dict[str, Callable[[list[str]], str]] = {
    "neovim": _neovim,
    "helix": _helix,
    "emacs": _emacs,
    "zed": _zed,
    "jetbrains": _jetbrains,
}
_SHELLS = {
    "bash": "~/.local/share/bash-completion/completions/patchbay",
    "zsh": "_patchbay in a folder of your $fpath",
    "fish": "~/.config/fish/completions/patchbay.fish",
}
_PATHS = ("file", "attach", "source", "add", "omit", "folder", "python")
_CHOICES = {"editor": [*_EDITORS, *_SHELLS], "backend": list(BUILT_IN)}
