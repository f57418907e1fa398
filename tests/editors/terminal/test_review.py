"""A day's work in each editor, by the keyboard alone."""

import itertools
import threading
import time

import pytest

from editors.terminal.users import Eglot, Emacs, Helix, Neovim, PluginNeovim, ReadmeNeovim
from support.model import SUBMIT, Reply, edit
from support.project import LINES

EVERYONE = pytest.mark.parametrize(
    "user", [Neovim, PluginNeovim, ReadmeNeovim, Helix, Emacs, Eglot], indirect=True, ids=lambda kind: kind.name
)
RUNNING = "Patchbay: claude is working"


def change(*numbers, said="Done."):
    return Reply([*(edit("a.py", f"line_{n} = {n}\n", f"line_{n} = {n}00\n") for n in numbers), SUBMIT], said)


def changed(*numbers):
    return "".join(f"line_{n} = {n}{'00' if n in numbers else ''}\n" for n in range(1, 21))


def hold(model, reply):
    """The model answers once the event is set."""
    go = threading.Event()
    model.replies = lambda _: go.wait(120) and reply
    return go


def last_landing(project):
    return project.git("for-each-ref", "refs/patchbay") and project.changed_lines("patchbay/main")


def test_prompt_review_by_hunk_undo_and_finish(user, project, model):
    project.commit({"a.py": LINES})
    go = hold(model, change(5, 10, 15))
    screen = user.start("a.py")
    user.edit("Make them larger")
    screen.see(RUNNING)
    go.set()
    screen.see("claude proposes")
    screen.lose(RUNNING)
    assert "Make them larger" in model.requests[0].body

    user.go(10)
    user.action("Accept this hunk")
    screen.wait(lambda: last_landing(project) == ["-line_10 = 10", "+line_10 = 1000"])

    user.go_in_diff("line_15 = 1500")
    user.action("Accept this hunk")
    screen.wait(lambda: last_landing(project) == ["-line_15 = 15", "+line_15 = 1500"])
    assert project.read("a.py").decode() == LINES, "One server has the diff and the buffer, so the disk is left alone"
    user.leave_page()

    user.command("accept")
    screen.see("claude changed a.py")
    user.command("undo")
    screen.see("is undone")
    screen.see("line_15 = 15 *$")
    user.command("redo")
    screen.see("claude changed a.py")
    user.saved({"a.py": changed(5, 10, 15)})

    user.command("finish")
    screen.see("Made 1 commit on your branch")
    assert project.blob("main", "a.py").decode() == changed(5, 10, 15)


def test_refine_ask_and_cancel(user, project, model):
    project.commit({"a.py": LINES})
    model.replies = [change(10), change(15), Reply(text="Because of the moon."), Reply(ending="hang")]
    screen = user.start("a.py")
    user.edit("Change ten")
    screen.see("claude proposes")
    user.refine("And fifteen")
    screen.wait(lambda: len(model.requests) == 2)
    screen.see("claude proposes [2-4] hunks")
    assert "And fifteen" in model.requests[1].body
    user.command("accept")
    screen.see("claude changed a.py")
    user.saved({"a.py": changed(10, 15)})

    user.ask("Why so large?")
    user.read("answer")
    screen.see("Because of the moon.")
    user.open("a.py")

    user.edit("Take your time")
    screen.wait(model.hanging.is_set)
    user.command("cancel")
    screen.see("is cancelled")
    screen.wait(model.hung_up.is_set)
    screen.lose(RUNNING)


def test_the_other_server_stays_and_its_diagnostic_is_fixed(user, project, model):
    user.review = "apply"  # In the editor's own settings.
    project.commit({"a.py": "name = 1\nprint(nme)\n"})
    model.replies = [Reply(calls=[edit("a.py", "nme", "name"), SUBMIT])]
    screen = user.start("a.py")
    user.go_to_diagnostic()
    user.action("Fix")
    screen.see("claude changed a.py")
    user.saved({"a.py": "name = 1\nprint(name)\n"})
    assert "Undefined name `nme`" in model.requests[0].body


def type_on(user, done):
    """Type until `done()`, and return the text."""
    typed, keys = [], itertools.chain.from_iterable(f"\rx{number} = 1" for number in itertools.count())

    def one_more_key():
        typed.append(next(keys))
        user.screen.type(typed[-1])
        time.sleep(0.4 if typed[-1] == "\r" else 0.08)  # The pace of a quick typist.
        return typed[-2:] == [" ", "1"] and done()

    user.screen.wait(one_more_key)
    return "".join(typed).replace("\r", "\n")


@EVERYONE
def test_a_proposal_takes_no_keys_from_a_user_who_types(user, project, model):
    project.commit({"a.py": LINES})
    go = hold(model, change(5))
    screen = user.start("a.py")
    user.edit("Change five")
    screen.wait(lambda: model.requests)
    user.begin_typing(12)
    screen.type("  # mine")
    screen.see("# mine")
    go.set()
    screen.see("claude proposes")  # The user has stopped to think, and goes on.
    screen.type("\rx = 1\ry = 2")
    user.end_typing()
    user.command("accept")
    screen.see("claude changed a.py")
    user.saved({"a.py": changed(5).replace("= 12\n", "= 12  # mine\nx = 1\ny = 2\n")})


@EVERYONE
def test_a_landing_while_the_user_types_above_it(user, project, model, settings):
    settings(review="apply")
    project.commit({"a.py": LINES})
    go = hold(model, change(15, 20))
    screen = user.start("a.py")
    user.edit("Change them")
    screen.wait(lambda: model.requests)
    user.begin_typing(8)
    go.set()
    # Through eglot nothing lands before a pause, so there the user types on for a while after the proposal.
    lines = itertools.count()
    typed = type_on(user, lambda: next(lines) == 3 if user.name == "eglot" else last_landing(project))
    user.end_typing()
    screen.wait(lambda: last_landing(project))
    user.saved({"a.py": changed(15, 20).replace("= 8\n", f"= 8{typed}\n")})
    assert not any("x" in line for line in last_landing(project))


def test_neovim_does_not_check_the_version_of_a_fresh_buffer(sit_at, project, model, settings):
    settings(review="apply")
    project.commit({"a.py": LINES})
    model.replies = [change(15)]
    user = sit_at(Neovim)
    screen = user.start("a.py")
    # A new first line crosses the edit on its way.
    handler = "vim.lsp.handlers['workspace/applyEdit']"
    screen.enter(f":lua apply = {handler}")
    screen.enter(f":lua {handler} = function(...) {handler} = apply; vim.fn.append(0, '# mine'); return apply(...) end")
    user.edit("Change fifteen")
    screen.see("claude changed a.py")
    user.saved({"a.py": f"# mine\n{changed(15)}"})
    assert last_landing(project) == ["-line_15 = 15", "+line_15 = 1500"]


@pytest.mark.parametrize("user", [Neovim, Emacs], indirect=True, ids=lambda kind: kind.name)
def test_a_selection_is_sent_and_commands_work_from_the_page(user, project, model):
    project.commit({"a.py": LINES})
    model.replies = [Reply(text="Because of the moon."), Reply(text="Mostly its tides.")]
    screen = user.start("a.py")
    user.select_lines(3, 4)
    user.ask("Why?")
    screen.see("Because of the moon.")
    assert "line_3 = 3\\nline_4 = 4\\n```" in model.requests[0].body
    user.command("show")
    screen.wait(lambda: 20 < screen.cursor_row() < 40)  # In the lower window.
    user.refine("How so?")
    screen.see("Mostly its tides.")
    assert "Because of the moon." in model.requests[1].body
    user.command("finish")
    screen.see("There is nothing to commit")


def test_a_failure_is_told_and_takes_no_keys(user, project, model):
    project.commit({"a.py": LINES})
    go = hold(model, Reply(status=401, error="This key is not one of ours."))
    screen = user.start("a.py")
    user.edit("Change five")
    screen.wait(lambda: model.requests)
    user.begin_typing(20)
    go.set()
    screen.see("Patchbay: .* rejected the credentials")
    screen.type("\rx = 1")
    user.end_typing()
    user.save()
    screen.wait(lambda: project.read("a.py").endswith(b"= 20\nx = 1\n"))
    user.show_last_run()
    screen.see("== failed")


def test_a_second_server_for_the_diff_does_not_write_behind_the_buffers(sit_at, home, project, model):
    project.commit({"a.py": LINES})
    model.replies = [change(5)]
    (home / ".config/nvim").mkdir()
    (home / ".config/nvim/init.lua").write_text("vim.lsp.config('patchbay', { root_markers = { '.git' } })\n")
    user = sit_at(Neovim)
    screen = user.start("a.py")
    user.edit("Change five")
    user.go_in_diff("line_5 = 500")
    screen.enter(":lua vim.wait(60000, function() return #vim.lsp.get_clients{bufnr=0} > 0 end)")
    screen.type("gra")
    screen.see("Type number")
    assert "1: Patchbay: Accept or reject it in a file of" in screen.text()
    assert "2: Patchbay" not in screen.text()


@pytest.mark.parametrize("user", [Helix, Emacs], indirect=True, ids=lambda kind: kind.name)
def test_trying_a_branch_and_landing_together_by_code_actions(user, project):
    project.commit({"a.py": LINES})
    screen = user.start("a.py")
    for number in (5, 10, 15):
        script = f"shell:sed -i 's/= {number}$/= {number}00/' a.py"
        project.patchbay("edit", "-m", f"Raise {number}", "--backend", script)
        time.sleep(1)  # Every client knows of it by then.
        if number == 5:
            user.action("Try ")
            screen.see("line_5 = 500")
            user.action("Lift the tried")
            screen.lose("line_5 = 500")
            user.action("Commit it on the branch raise-5")
            screen.wait(lambda: project.git("branch", "--list", "raise-5"))
    if user.name == "helix":  # Its menu shows only the first ten actions.
        screen.enter(':lsp-workspace-command patchbay.accept {"all": true}')
    else:
        user.action("Accept all proposals that pass")
    screen.see("line_15 = 1500")
    user.saved({"a.py": changed(10, 15)})
    assert project.blob("raise-5", "a.py").decode() == changed(5)
