"""What an agent has made for itself under ignored names, such as a database. It lasts as long as its conversation.

The files stay in the warm folder, where a dev server may have them open, until that folder is next brought up to date.
They are only ever renamed, and no check's folder gets them.
"""

from __future__ import annotations

import json
import os
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from patchbay.settings.folders import private_folder, project_key, scratch_folder
from patchbay.workspace import disk
from patchbay.workspace.exclusions import Exclusions
from patchbay.workspace.pool import Slot

_LIST = "paths.json"


class ScratchFiles:
    def __init__(self, slot: Slot) -> None:
        self._note = slot.path / "scratch.json"  # On disk, so that the folder's next holder finds it after a crash.

    def note(self, conversation: str, folder: Path, paths: Collection[str]) -> None:
        with suppress(OSError):
            if conversation and paths:
                self._note.write_text(json.dumps([conversation, str(folder), sorted(paths)]))

    def put_away(self) -> None:
        """Move the noted files out of the folder, to their conversation."""
        with suppress(OSError, ValueError):
            conversation, folder, paths = json.loads(self._note.read_bytes())
            self._note.unlink()
            disk.remove(shelf := scratch_folder(conversation))
            (private_folder(shelf) / _LIST).write_text(json.dumps(paths))
            for path in paths:
                with suppress(OSError):
                    if disk.is_reachable(Path(folder), path):
                        os.rename(Path(folder, path), shelf / project_key(Path(path)))

    def bring_back(self, conversation: str, folder: Path, exclusions: Exclusions) -> set[str]:
        """Returns the paths that the folder now has. One that git no longer ignores stays out, or it would land."""
        shelf, paths = scratch_folder(conversation), set[str]()
        with suppress(OSError, ValueError):
            for path in json.loads((shelf / _LIST).read_bytes()) if conversation else ():
                kept, place = shelf / project_key(Path(path)), folder / path
                is_free = disk.is_reachable(folder, path) and not os.path.lexists(place)
                with suppress(OSError):
                    if is_free and exclusions.ignores(path, kept.is_dir()):
                        os.rename(kept, place)
                        paths.add(path)
        self.note(conversation, folder, paths)
        return paths
