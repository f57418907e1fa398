"""Real Neovim with ruff's language server formatting on save: edit, accept, correct, undo another run, finish."""

import pytest

from editors.terminal.screen import until
from editors.terminal.users import Neovim
from support.working_day import REPLIES, assert_the_branch_has_what_is_saved, commit_real_code


@pytest.mark.parametrize("mode", ["session", "current"])
def test_the_branch_gets_what_the_user_has(project, model, settings, sit_at, mode):
    def saved_with(text, present=True):
        user.save()
        until(lambda: (text.encode() in project.read("decoder.py")) == present, screen.text)

    def land(prompt, text):
        user.edit(prompt)
        screen.see(rf"^\+.*{text}")
        user.command("accept")
        screen.see("changed decoder.py")

    commit_real_code(project)
    settings(git={"mode": mode})
    model.replies = list(REPLIES)
    user = sit_at(Neovim)
    user.format_on_save()
    screen = user.start("decoder.py")
    screen.enter(":lua vim.wait(60000, function() return vim.lsp.get_clients({name='ruff'})[1] end)")

    land("Refuse a negative end", "if end<0")
    screen.enter(":%s/cannot be negative/cannot be wrong/")
    saved_with("    if end < 0:\n")
    land("Name the limits", "LIMITS=")
    saved_with('LIMITS = {"depth": 100, "digits": 4300}')
    user.command("undo")
    screen.see("is undone")
    saved_with("LIMITS", present=False)
    if mode == "session":
        user.command("preview")
        screen.see("Finishing would make 1 commit")
        user.command("finish")
    until(lambda: project.git("status", "--porcelain", "-uno") == "", screen.text)
    assert_the_branch_has_what_is_saved(project)
    later = ["Undo: Name the limits", "Name the limits"] if mode == "current" else []
    assert project.git("log", "--format=%s").split("\n") == [*later, "Refuse a negative end", "Start"]
