"""A message for what is staged, in the style of the project's log."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from patchbay.errors import PatchbayError
from patchbay.records import FileChange, FileState
from patchbay.runs.jobs.differences import diff_from_head, repository_of
from patchbay.runs.prompt import fenced
from patchbay.runs.run import Run
from patchbay.text.printable import printable
from patchbay.workspace.copy import Copy

_EXAMPLES, _EXAMPLE_SHOWN = 15, 600  # Commits, and the characters of each.
_FENCED = re.compile(r"^(`{3,})\w*\n(.*)\n\1$", re.DOTALL | re.MULTILINE)
_TRAILER = re.compile(r"(?im)^(?:[\w-]+-by|Patchbay-\w+|Change-Id): .*\n?")


def material(run: Run, copy: Copy) -> Iterator[tuple[str, str]]:
    repository = repository_of(run)

    def staged(path: str) -> FileState | None:
        entry = repository.staged([path]).get(path)
        return repository.checked_out(entry, path) if entry else None

    paths = repository.git.fields("diff", "--cached", "--name-only", "--no-renames", "-z")
    if not (diff := diff_from_head(run, copy, paths, staged)):
        raise PatchbayError("Nothing is staged, apart from any excluded file. Stage the changes with `git add` first.")
    yield "diff of what is staged", f"What is staged:\n{diff}"
    if run.settings.history != "off" and repository.head():
        options = (f"-{_EXAMPLES}", "--no-merges", "--no-show-signature", "--encoding=UTF-8", "-z", "--format=%B")
        messages = repository.git.run("log", *options).decode(errors="replace").split("\0")
        # Trailers are other people's signatures, which a model would copy.
        examples = (fenced(_TRAILER.sub("", message).strip()[:_EXAMPLE_SHOWN]) for message in messages if message)
        yield "log of the project", "\n".join(["The project's latest commit messages:", *examples])


def read_result(run: Run, copy: Copy, changes: Sequence[FileChange]) -> None:
    """`output` becomes the bare message, fit for `git commit -F -`."""
    text = printable(run.record.output).strip()
    found = _FENCED.search(text)
    is_wrapped = found and (found.start() == 0 or text[: found.start()].strip().lower().endswith("message:"))
    run.record.output = run.record.message = run.redact(found[2].strip() if found and is_wrapped else text)
