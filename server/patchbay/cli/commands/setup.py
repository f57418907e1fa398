"""Print the configuration for Neovim, Helix or Emacs. Its first lines say where it goes."""

import argparse
import shutil
import sys
from importlib import resources
from pathlib import Path

from patchbay.errors import PatchbayError, UsageError, unknown

# Each editor's snippet, and what its language puts between the items of a list.
_EDITORS = {"neovim": ("neovim.lua", ", "), "helix": ("helix.toml", ", "), "emacs": ("emacs.el", " ")}


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("editor", help=", ".join(_EDITORS))


def run(args: argparse.Namespace) -> int:
    if args.editor not in _EDITORS:
        raise UsageError(unknown("editor", args.editor, _EDITORS))
    name, separator = _EDITORS[args.editor]
    program, *options = map(_quoted, _serve_command())
    snippet = (resources.files("patchbay.cli") / "snippets" / name).read_text(encoding="utf-8")
    text = snippet.replace('"@ARGUMENTS@"', separator.join(options)).replace('"@PROGRAM@"', program)
    sys.stdout.buffer.write(text.encode())  # Editors read these files as UTF-8, whatever the terminal's encoding.
    return 0


def _serve_command() -> list[str]:
    """This very installation, by its full path: an editor started from a desktop has another PATH."""
    called = Path(sys.argv[0])
    if called.stem == "patchbay" and (script := shutil.which(str(called.absolute()))):
        return [script, "serve"]
    return [sys.executable, "-P", "-m", "patchbay", "serve"]  # -P: import nothing from the user's project.


def _quoted(word: str) -> str:
    """Lua, TOML and Emacs Lisp agree on these two escapes."""
    if not word.isprintable():
        raise PatchbayError(f"An editor's configuration cannot name {word!r}. Install Patchbay under a plainer path.")
    return '"' + word.replace("\\", "\\\\").replace('"', '\\"') + '"'
