"""git's own three-way merge of one text."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

from patchbay.git.command import Git, GitError
from patchbay.text.lines import split_lines, to_lf


def merge_file(base: Sequence[str], ours: Sequence[str], theirs: Sequence[str]) -> list[str] | None:
    """The merged lines, ended by LF. None on a conflict, or if git cannot be run."""
    try:
        with tempfile.TemporaryDirectory(prefix="patchbay-") as folder:
            for name, lines in (("ours", ours), ("base", base), ("theirs", theirs)):
                Path(folder, name).write_bytes(to_lf("".join(lines)).encode(errors="surrogatepass"))
            merged = Git(Path(folder)).run("merge-file", "-q", "-p", "ours", "base", "theirs")
    except (GitError, OSError):
        return None
    return split_lines(merged.decode(errors="surrogatepass"))
