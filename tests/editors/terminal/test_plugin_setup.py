"""Installing the Neovim plug-in, and what it says when something is amiss."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import psutil

from editors.terminal.screen import PROGRAMS, ROOT
from support.model import Reply
from support.project import LINES, PATCHBAY, Project

REPORT = """
vim.cmd('help patchbay-review')
io.write(vim.fs.basename(vim.api.nvim_buf_get_name(0)), '\\n')
vim.cmd('helpclose | checkhealth patchbay')
vim.wait(60000, function() return vim.bo.filetype == 'checkhealth' end)
io.write(table.concat(vim.api.nvim_buf_get_lines(0, 0, -1, true), '\\n'))
"""


def test_vim_pack_installs_it_as_the_docs_say_with_its_help_and_health(home, project, model, settings, setup, tmp_path):
    shutil.copytree(ROOT / "client-neovim", tmp_path / "clone/client-neovim")
    Project(tmp_path / "clone").commit({})
    lines = re.search(r"```lua\n(vim.pack.add.*?)```", (ROOT / "docs/editors.md").read_text(), re.DOTALL)[1]
    lines = lines.replace("'URL'", repr((tmp_path / "clone").as_uri()))
    (home / "init.lua").write_text(f"vim.fn.confirm = function() return 1 end\nvim.cmd('map gbf x')\n{lines}")
    (home / "report.lua").write_text(f"(function() {setup('neovim')} end)()\n{REPORT}")
    env = os.environ | model.env | {"PATH": f"{Path(PATCHBAY).parent}:{os.environ['PATH']}"}

    command = [PROGRAMS / "nvim", "--headless", "-u", home / "init.lua", "-l", home / "report.lua"]
    done = subprocess.run(command, cwd=project.root, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True)

    assert done.returncode == 0, done.stderr
    assert done.stdout.startswith("patchbay.txt\n") and "ERROR" not in done.stdout
    assert "OK claude is ready. Who pays: api_key." in done.stdout
    assert "gbf was mapped already, so :Patchbay finish has no key." in done.stdout


def test_the_help_names_every_verb():
    script = "lua io.write(table.concat(require('patchbay.commands').verbs, ' '))"
    command = [PROGRAMS / "nvim", "--clean", "--headless", "--cmd", "set runtimepath+=.", "-c", script, "-c", "quit"]
    verbs = subprocess.check_output(command, cwd=ROOT / "client-neovim", text=True).split()
    tables = "\n".join(re.findall(r"^    .*", (ROOT / "client-neovim/doc/patchbay.txt").read_text(), re.MULTILINE))
    assert "accept-hunk" in verbs and set(verbs) <= set(re.findall(r"[a-z-]+", tables))


def test_wrong_calls_a_failure_and_a_server_that_dies_are_told(neovim, project, model):
    project.commit({"a.py": LINES})
    model.replies = [Reply(status=401), Reply(ending="hang"), Reply(text="Back again.")]
    screen = neovim.start("a.py")
    for typed, said in (("acept", "There is no :Patchbay acept"), ("accept", "There is no run to accept")):
        neovim.command(typed)
        screen.see(said)
    neovim.edit("Change it")
    screen.see("rejected the credentials")
    neovim.command("log")
    screen.see("== failed")
    screen.type("q")

    neovim.edit("Take your time")
    screen.wait(model.hanging.is_set)
    screen.resize(200, 50)  # Neovim's own message about it would wait for a key.
    screen.enter(":echo 'process' getpid()")
    children = psutil.Process(int(screen.see(r"^process (\d+)")[1])).children()
    next(child for child in children if PATCHBAY in child.cmdline()).kill()
    screen.see("The server has stopped")
    screen.lose("is working")
    neovim.ask("Still there?")
    screen.see("Back again.")
    neovim.command("doctor")
    screen.see("^gemini +yes")

    screen.enter(":lua vim.lsp.config('patchbay', { cmd = { 'nowhere' } })")
    neovim.ask("And now?")
    screen.see("There is no program `nowhere`")
