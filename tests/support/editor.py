"""An editor for tests: pytest-lsp's client on the real `patchbay serve`, with buffers and plain blocking calls."""

import asyncio
import contextlib
import json
import os
import threading
import time
from dataclasses import dataclass
from pathlib import Path
from urllib.request import url2pathname

import pytest_lsp
from lsprotocol import types

from support.buffer import range_at, spans_of
from support.project import PATCHBAY_ARGV


def until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.01)
    return value


@dataclass
class Buffer:
    text: str
    encoding: str
    version: int = 1
    dirty: bool = False


class Editor:
    """Use it as a context manager. `env` is added to the tests' clean environment; other keywords are settings.

    With `ours` it is Patchbay's own client. `on_edit(edit)` may be replaced to play an editor with bad habits.
    """

    def __init__(self, root, *, env=None, ours=False, profile="neovim", folders=None, server=None, **settings):
        self.root, self.settings = Path(root), settings
        self.buffers, self.edits, self.records, self.output, self.questions = {}, [], [], [], []
        self.on_edit = self.apply
        self.loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self.loop.run_forever, daemon=True)
        self._thread.start()
        self.client = pytest_lsp.make_test_lsp_client()
        # lsprotocol takes any action that carries a command for a bare command.
        converter = self.client.protocol._converter
        converter.register_structure_hook(
            types.Command | types.CodeAction, lambda action, _: converter.structure(action, types.CodeAction)
        )
        self._listen()
        capabilities = pytest_lsp.client_capabilities(profile) if isinstance(profile, str) else profile
        capabilities.experimental = {"patchbay": {"version": 1}} if ours else None
        params = types.InitializeParams(
            capabilities=capabilities,
            workspace_folders=[types.WorkspaceFolder(uri=f.as_uri(), name=f.name) for f in folders or [self.root]],
        )
        self.client.set_configuration(settings, section="patchbay")
        self._call(
            self.client.start_io(*(server or [*PATCHBAY_ARGV, "serve"]), cwd=root, env={**os.environ, **(env or {})})
        )
        self.capabilities = self._call(self.client.initialize_session(params)).capabilities
        self.encoding = getattr(self.capabilities.position_encoding, "value", self.capabilities.position_encoding)
        self.process = self.client._server

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.process.returncode is None:
            with contextlib.suppress(RuntimeError, TimeoutError):
                self._call(self.client.shutdown_session(), 10)
        self.kill()
        self._call(self.client.stop())
        self.loop.call_soon_threadsafe(self.loop.stop)
        self._thread.join()
        self.loop.close()

    def kill(self):
        with contextlib.suppress(ProcessLookupError):
            self.process.kill()
        self._call(self.process.wait())

    @property
    def messages(self):
        return [message.message for message in self.client.messages]

    def uri(self, name):
        return (self.root / name).as_uri()

    def text(self, name):
        return self._do(lambda: self.buffers[self.root / name].text)

    def open(self, name, encoding="utf-8-sig"):
        self._do(lambda: self._open(self.root / name, encoding))
        return self.uri(name)

    def close(self, name):
        self._do(lambda: self._close(self.root / name))

    def type(self, name, old, new):
        self.open(name)

        def change():
            start = self.text(name).index(old)
            self.change(self.root / name, [(start, start + len(old), new)])

        self._do(change)

    def save_all(self):
        def save():
            for path, buffer in self.buffers.items():
                if buffer.dirty:
                    path.write_bytes(buffer.text.encode(buffer.encoding))
                    buffer.dirty = False
                    self.client.text_document_did_save(types.DidSaveTextDocumentParams(_named(path)))

        self._do(save)

    def configure(self, **settings):
        self.settings |= settings
        self.notify(types.WORKSPACE_DID_CHANGE_CONFIGURATION, types.DidChangeConfigurationParams(settings=None))

    def select(self, name, part):
        self.open(name)
        start = self.text(name).index(part)
        return range_at(self.text(name), start, start + len(part), self.encoding)

    def command(self, name, **argument):
        """The command's reply, once its work is over unless `wait=False`."""
        params = types.ExecuteCommandParams(command=f"patchbay.{name}", arguments=[{"wait": True, **argument}])
        return self.request(types.WORKSPACE_EXECUTE_COMMAND, params)

    def edit(self, name, part=None, prompt="Do it.", **argument):
        where = {"range": self.select(name, part)} if part else {}
        return self.command("edit", uri=self.open(name), prompt=prompt, **where, **argument)

    def record(self, run):
        """That run's record, once it is over."""
        return self.command("runs", id=run["id"])[0]

    def actions(self, name, part, **context):
        """The code actions at that text, by title."""
        context = types.CodeActionContext(**{"diagnostics": [], **context})
        params = types.CodeActionParams(_named(self.root / name), self.select(name, part), context)
        return {action.title: action for action in self.request(types.TEXT_DOCUMENT_CODE_ACTION, params)}

    def choose(self, action, **more):
        return self.command(action.command.command.removeprefix("patchbay."), **action.command.arguments[0], **more)

    def page(self, part):
        """The path of the last page that the server has shown with that in its URI."""
        return _path(until(lambda: [shown.uri for shown in self.client.shown_documents if part in shown.uri])[-1])

    def request(self, method, params):
        async def ask():
            return await self.client.protocol.send_request_async(method, params)

        result = self._call(ask(), 170)
        return _plain(result) if hasattr(result, "_asdict") else result

    def notify(self, method, params):
        self._do(lambda: self.client.protocol.notify(method, params))

    def apply(self, edit, check_versions=True):
        """As a well-behaved editor does it."""
        for change in edit.document_changes if check_versions else ():
            named = getattr(change, "text_document", None)
            if named and named.version is not None and named.version != self.buffers[_path(named.uri)].version:
                return False
        for change in edit.document_changes:
            if isinstance(change, types.CreateFile):
                _path(change.uri).parent.mkdir(parents=True, exist_ok=True)
                _path(change.uri).touch()
            elif isinstance(change, types.DeleteFile):
                self._close(_path(change.uri))
                _path(change.uri).unlink()
            elif isinstance(change, types.RenameFile):
                self._rename(_path(change.old_uri), _path(change.new_uri))
            else:
                path = _path(change.text_document.uri)
                self._open(path)
                self.change(path, spans_of(self.buffers[path].text, change.edits, self.encoding))
        return True

    def change(self, path, spans):
        buffer, changes = self.buffers[path], []
        for start, end, new in spans:
            where = range_at(buffer.text, start, end, self.encoding)
            changes.append(types.TextDocumentContentChangePartial(range=where, text=new))
            buffer.text = buffer.text[:start] + new + buffer.text[end:]
        buffer.version, buffer.dirty = buffer.version + 1, True
        named = types.VersionedTextDocumentIdentifier(uri=path.as_uri(), version=buffer.version)
        self.client.text_document_did_change(types.DidChangeTextDocumentParams(named, changes))

    def _open(self, path, encoding="utf-8-sig"):
        if path not in self.buffers:
            data = path.read_bytes() if path.exists() else b""
            encoding = "utf-8" if encoding == "utf-8-sig" and not data.startswith(b"\xef\xbb\xbf") else encoding
            buffer = self.buffers[path] = Buffer(data.decode(encoding, "replace"), encoding)
            item = types.TextDocumentItem(path.as_uri(), "plaintext", buffer.version, buffer.text)
            self.client.text_document_did_open(types.DidOpenTextDocumentParams(item))

    def _close(self, path):
        if self.buffers.pop(path, None):
            self.client.text_document_did_close(types.DidCloseTextDocumentParams(_named(path)))

    def _rename(self, old, new):
        buffer = self.buffers.get(old)
        self._close(old)
        old.rename(new)
        if buffer:
            self._open(new)
            self.change(new, [(0, len(self.buffers[new].text), buffer.text)])

    def _listen(self):
        @self.client.feature(types.WORKSPACE_APPLY_EDIT)
        def apply_edit(params):
            self.edits.append(params.edit)
            return types.ApplyWorkspaceEditResult(applied=self.on_edit(params.edit))

        @self.client.feature(types.WINDOW_SHOW_MESSAGE_REQUEST)
        def question(params):
            self.questions.append(params.message)

        self.client.feature("patchbay/run")(lambda params: self.records.append(_plain(params)))
        self.client.feature("patchbay/output")(lambda params: self.output.append(_plain(params)))
        self.client.feature("patchbay/stage")(lambda params: None)

    def _call(self, coroutine, seconds=60):
        return asyncio.run_coroutine_threadsafe(coroutine, self.loop).result(seconds)

    def _do(self, work):
        """On the editor's own thread, between two messages."""

        async def run():
            return work()

        return work() if threading.current_thread() is self._thread else self._call(run())


def _named(path):
    return types.TextDocumentIdentifier(uri=path.as_uri())


def _path(uri):
    return Path(url2pathname(uri.removeprefix("file://")))


def _plain(value):
    """pygls gives our own messages as named tuples."""
    if hasattr(value, "_asdict"):
        return {name: _plain(item) for name, item in value._asdict().items()}
    return [_plain(item) for item in value] if isinstance(value, list) else json.loads(json.dumps(value))
