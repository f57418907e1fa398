"""Several tasks, and work that outlives the editor, with the Neovim plug-in."""

from editors.terminal.test_review import change, changed
from support.project import LINES


def test_a_proposal_is_tried_lifted_and_given_a_branch(neovim, project, model):
    project.commit({"a.py": LINES})
    model.replies = [change(5)]
    screen = neovim.start("a.py")
    neovim.edit("Raise it")
    screen.see("1 hunk to review")
    screen.enter(":Patchbay try")
    screen.wait(lambda: project.read("a.py").decode() == changed(5))
    screen.see("trying a change")
    screen.enter(":Patchbay lift")
    screen.wait(lambda: project.read("a.py").decode() == LINES)
    screen.enter(":Patchbay branch raise")
    screen.see("It is committed on raise, and not pushed")
    assert project.blob("raise", "a.py").decode() == changed(5) and not project.git("status", "-s")


def test_a_terminals_proposals_appear_and_land_together(neovim, project):
    project.commit({"a.py": LINES})
    screen = neovim.start("a.py")
    for number in (5, 15):
        project.patchbay("edit", "-m", "Raise", "--backend", f"shell:sed -i 's/= {number}$/= {number}00/' a.py")
    screen.see("2 hunks to review")
    screen.enter(":Patchbay accept-together")
    screen.see("2 of 2 runs landed")
    screen.wait(lambda: project.read("a.py").decode() == changed(5, 15))


def test_the_inbox_leads_to_a_proposal_and_a_draft_and_a_comment_outlast_the_editor(neovim, project, model):
    project.commit({"a.py": LINES, "b.py": "b = 1\n"})
    model.replies = [change(5)]
    screen = neovim.start("b.py")
    neovim.edit("Raise five")
    screen.see("1 hunk to review")
    screen.type("gbi")
    neovim.pick(r"ready for review .*Raise five")
    screen.see("┃ hunk 1 of 1")
    screen.enter(":Patchbay comment Not so high")
    screen.see("Not so high")
    screen.type("gbv")
    screen.see("Shift-Tab: ask")
    screen.type("Half a thought\x1c\x0e")
    screen.enter(":Patchbay new")
    screen.lose("Half a thought")
    screen.type("\x1c\x0e")
    screen.enter(":qa")
    screen = neovim.start_again_without_file()
    screen.type("gbj")
    screen.see("Not so high")
    screen.type("gbv")
    screen.see("Half a thought")


def test_the_answer_to_a_detached_question_is_announced_and_opens_nothing(neovim, project):
    project.commit({"a.py": LINES})
    screen = neovim.start("a.py")
    project.patchbay("ask", "-d", "-m", "Why", "--backend", "shell:sleep 3; echo For no reason.")
    screen.see("gbv goes there")
    assert "For no reason" not in screen.text()
    screen.type("gbv")
    screen.see("For no reason")
