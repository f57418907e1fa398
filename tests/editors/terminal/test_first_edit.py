"""The README's snippet, in headless Neovim: a code action changes a real source file, and is a commit."""

import os
import subprocess
import textwrap
from pathlib import Path

from editors.terminal.screen import PROGRAMS
from editors.terminal.users import readme_snippet
from support.model import SUBMIT, Reply, edit
from support.project import PATCHBAY

OLD, NEW = "def dedent(text):\n", "def dedent(text: str) -> str:\n"
DRIVER = """
local function wait(condition) assert(vim.wait(60000, condition), vim.fn.execute('messages')) end
local choices = { 'Refactor', 'Accept all' }
vim.ui.select = function(items, options, choose)
  local wanted = table.remove(choices, 1)
  choose(vim.iter(items):find(function(item) return options.format_item(item):find(wanted) end))
end
vim.cmd.edit('wrap.py')
local buffer = vim.api.nvim_get_current_buf()
wait(function() return vim.lsp.get_clients({ bufnr = buffer })[1] end)
vim.fn.search('^def dedent')
vim.lsp.buf.code_action()
wait(function() return vim.fn.execute('messages'):find('proposes') end)
vim.lsp.buf.code_action()
wait(function() return vim.fn.execute('messages'):find('changed wrap.py') end)
io.write(table.concat(vim.api.nvim_buf_get_lines(buffer, 0, -1, true), '\\n'), '\\n')
"""


def test_a_code_action_changes_the_buffer_and_is_a_commit(project, home, model, settings):
    source = Path(textwrap.__file__).read_text()
    project.commit({"wrap.py": source})
    model.replies = [Reply(calls=[edit("wrap.py", OLD, NEW), SUBMIT])]
    (home / "init.lua").write_text(readme_snippet())
    (home / "driver.lua").write_text(DRIVER)
    env = os.environ | model.env | {"PATH": f"{Path(PATCHBAY).parent}:{os.environ['PATH']}"}

    command = [PROGRAMS / "nvim", "--headless", "-u", home / "init.lua", "-l", home / "driver.lua"]
    done = subprocess.run(command, cwd=project.root, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True)

    assert done.returncode == 0, done.stderr
    assert done.stdout == source.replace(OLD, NEW)
    assert "def dedent(text):" in model.requests[0].body
    assert project.git("log", "--format=%s", "patchbay/main").splitlines() == ["Change the value", "Start"]
    assert project.changed_lines("patchbay/main") == [f"-{OLD.strip()}", f"+{NEW.strip()}"]
    assert project.read("wrap.py").decode() == source
    assert project.git("log", "--format=%s") == "Start"
