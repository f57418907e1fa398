"""The service in this process, with an editor in memory and a backend that is a function: quick, and all real git."""

import itertools
import time
import uuid
from dataclasses import replace

from patchbay import Backend, LiveAgent, TurnOutcome, register_agent
from patchbay.landing.editor import Buffer, Editor, Receipt
from patchbay.landing.finishing.report import FinishOptions
from patchbay.records import FileState
from patchbay.runs.host import Host
from patchbay.runs.request import Request
from patchbay.runs.runner import LiveRuns
from patchbay.service.service import Service
from patchbay.settings.resolve import resolve_settings

_acts = {}


class MemoryEditor(Editor):
    def __init__(self):
        self.open = {}
        self._versions = itertools.count(1)

    def buffers(self):
        return dict(self.open)

    def set(self, path, text, edited=True):
        self.open[path] = Buffer(text, next(self._versions), edited, time.time())

    def edit(self, label, edits):
        for edit in edits:
            assert self.open[edit.path] == edit.buffer
            self.set(edit.path, edit.text)
        return [Receipt((edit.buffer.text, edit.text)) for edit in edits]


class _FunctionBackend(Backend):
    """Its model is the key of the function, so that several runs can be under way at once."""

    needs_folder = False

    def model_for(self, debug):
        return ""

    def open(self, workplace):
        return _FunctionAgent(workplace, self.config.model)


class _FunctionAgent(LiveAgent):
    def __init__(self, workplace, key):
        super().__init__(workplace)
        self.key = key

    def take_turn(self, turn, emit):
        if act := _acts.pop(self.key, None):
            act(self.workplace.files)
        return TurnOutcome()


def backend_that(act):
    """A value for `backend` whose first turn is `act(copy)`. Any later turn, such as a repair, does nothing."""
    register_agent("function")(_FunctionBackend)
    _acts[key := uuid.uuid4().hex] = act
    return f"function:{key}"


class Desk:
    """Keywords are settings."""

    def __init__(self, root, **settings):
        self.root, self.editor, self.settings = root, MemoryEditor(), {"review": "apply", **settings}
        self.host = Host(self.editor, settings=lambda root: resolve_settings(root, [self.settings]))
        self.runs = LiveRuns()
        self.service = Service(self.host, self.runs)

    def another_client(self):
        """As the engine would serve it: with an editor of its own, and the same runs."""
        other = type(self)(self.root, **self.settings)
        other.service = Service(other.host, self.runs)
        return other

    def open(self, name, encoding="utf-8-sig"):
        if self.root / name not in self.editor.open:
            self.editor.set(self.root / name, (self.root / name).read_bytes().decode(encoding, "replace"), False)

    def text(self, name):
        return self.editor.open[self.root / name].text

    def type(self, name, old, new):
        self.open(name)
        assert old in self.text(name)
        self.editor.set(self.root / name, self.text(name).replace(old, new, 1))

    def save_all(self):
        for path, buffer in self.editor.buffers().items():
            if buffer.edited:
                path.write_bytes(buffer.text.encode())
                self.editor.set(path, buffer.text, edited=False)
                self.service.file_saved(self.root, path.relative_to(self.root).as_posix())

    def change(self, files, prompt="Change it", **request):
        """A run that changes files. A value is new content, None to delete, (old, new) to replace, or a function."""

        def act(copy):
            for name, value in files.items():
                copy.write(name, _changed(copy.read(name), value))

        return self.run(prompt, backend=backend_that(act), **request)

    def run(self, prompt="Change it", **request):
        """A run of the configured backend."""
        return self.service.start(Request(self.root, prompt, **request)).result()

    def get(self, record):
        return self.host.store.get(record.id)

    def accept(self, record, *hunks, **options):
        return self.service.accept(record, hunks or None, **options)

    def reject(self, record, *hunks):
        return self.service.reject(record, hunks or None)

    def undo(self, record, *hunks):
        return self.service.undo(record, hunks or None)

    def redo(self, record):
        return self.service.redo(record)

    def finish(self, **options):
        return self.service.finish(self.root, FinishOptions(**options), check="never")


def _changed(state, value):
    if value is None or isinstance(value, FileState):
        return value
    if isinstance(value, tuple):
        old, new = map(_bytes, value)
        assert old in state.data
        value = state.data.replace(old, new, 1)
    elif callable(value):
        value = value(state.data)
    return replace(state or FileState(b""), data=_bytes(value))


def _bytes(value):
    return value.encode() if isinstance(value, str) else value
