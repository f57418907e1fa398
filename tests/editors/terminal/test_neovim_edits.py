"""Every edit between two short texts, in real Neovim: it makes the wanted text, and its reports prove that."""

import itertools
import json
import subprocess

import pytest
from lsprotocol import converters, types

from editors.terminal.screen import PROGRAMS
from patchbay.lsp.buffers.editor import find_edit
from patchbay.lsp.buffers.positions import Convention, Text
from patchbay.text.lines import to_lf

NEOVIM = Convention("utf-8", cr_ends_line=False, holds_lines=True)
CONVERTER = converters.get_converter()
# The server here only listens.
DRIVER = """
local reported, results = {}, {}
local server = { is_closing = function() return false end, terminate = function() end }
function server.request(_, _, reply)
  reply(nil, { capabilities = { positionEncoding = 'utf-8', textDocumentSync = { openClose = true, change = 2 } } })
  return true, 1
end
function server.notify(method, params)
  if method == 'textDocument/didChange' then table.insert(reported, params.contentChanges) end
  return true
end
local config = { name = 'ear', cmd = function() return server end, flags = { debounce_text_changes = 0 } }
for _, case in ipairs(vim.json.decode(io.read('*a'))) do
  vim.cmd('silent edit ' .. case.file)
  vim.lsp.start(config)
  assert(vim.wait(10000, function() return vim.lsp.get_clients({ bufnr = 0 })[1] end))
  reported = {}
  vim.lsp.util.apply_text_edits(case.edits, vim.api.nvim_get_current_buf(), 'utf-8')
  table.insert(results, reported)
  vim.cmd('silent write | bwipeout')
end
io.write(vim.json.encode(results))
os.exit(0)
"""


def changes(notification):
    return [(CONVERTER.structure(change["range"], types.Range), change["text"]) for change in notification]


@pytest.mark.parametrize("end", ["\n", "\r\n"], ids=["lf", "crlf"])
def test_edits_arrive_and_are_proved(tmp_path, end):
    texts = [end.join(lines) + end for size in (1, 2, 3, 4) for lines in itertools.product(["", "é😀"], repeat=size)]
    pairs = list(itertools.permutations(texts, 2)) + [(text, "") for text in texts if text != end]
    edits = [Text(old, NEOVIM).edits_to(new) for old, new in pairs]
    for number, (old, _) in enumerate(pairs):
        (tmp_path / str(number)).write_bytes(old.encode())
    (tmp_path / "driver.lua").write_text(DRIVER)
    cases = [{"file": str(number), "edits": CONVERTER.unstructure(sent)} for number, sent in enumerate(edits)]

    command = [PROGRAMS / "nvim", "--clean", "-n", "--cmd", "set nofsync nowritebackup", "-l", "driver.lua"]
    done = subprocess.run(command, cwd=tmp_path, input=json.dumps(cases), capture_output=True, text=True)

    assert done.returncode == 0, done.stderr
    for number, ((old, new), sent, reports) in enumerate(zip(pairs, edits, json.loads(done.stdout), strict=True)):
        assert (tmp_path / str(number)).read_bytes().decode() == new, old
        proof = find_edit(Text(old, NEOVIM), sent, [changes(report) for report in reports], unchecked=False)
        assert [*map(to_lf, proof)] == ["" if text == end else to_lf(text) for text in (old, new)]
