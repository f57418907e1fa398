"""The ignored folders that hold the programs which a user's commands name."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path

from patchbay.process.platform.programs import find_program, script_in
from patchbay.workspace import disk
from patchbay.workspace.exclusions import Exclusions
from patchbay.workspace.ignored.kinds import may_provide

_SHELL_WORD = re.compile(r"""'([^']*)'|"([^"]*)"|([^\s;&|()<>'"]+)""")


def shell_words(argv: Sequence[str]) -> list[str]:
    """The words of a command, with those of a shell's script in place of the shell."""
    if (script := script_in(argv)) is not None:
        return ["".join(word) for word in _SHELL_WORD.findall(script)]
    return list(argv)


def homes_of_programs(
    exclusions: Exclusions, folders: Collection[str], programs: Iterable[str], search_path: str | None, is_frugal: bool
) -> Iterator[str]:
    """For each program that the project ignores, the outermost folder around it that is not among the copy's.

    If it `is_frugal`, only a folder that is laid out like a toolchain, and otherwise the program alone.
    """
    root = exclusions.root
    for program in programs:
        found = find_program(root / program if os.path.dirname(program) else program, search_path)
        for file in {os.path.normpath(found), os.path.realpath(found)} if found else ():
            if not Path(file).is_relative_to(root):
                continue
            path = Path(file).relative_to(root).as_posix()
            for above in (*reversed(list(disk.parents_of(path))), path):
                is_wanted = above == path or not is_frugal or _is_toolchain(root / above)
                if is_wanted and above not in folders and may_provide(exclusions, above, (root / above).is_dir()):
                    yield above
                    break


def _is_toolchain(folder: Path) -> bool:
    return (folder / "bin").is_dir() and any((folder / name).is_dir() for name in ("lib", "libexec", "pkg", "share"))
