"""An editor's word is not taken for it: the text and each hunk's state come out right whatever it does."""

import attrs

from support.editor import until
from support.project import LINES

LANDED = LINES.replace("= 5\n", "= 50\n").replace("= 15\n", "= 150\n")
AGENTS_LINES = ["-line_5 = 5", "+line_5 = 50", "-line_15 = 15", "+line_15 = 150"]


def once(editor, habit):
    def on_edit(edit):
        editor.on_edit = editor.apply
        return habit(edit)

    editor.on_edit = on_edit


def first_half(edit):
    return attrs.evolve(edit, document_changes=[attrs.evolve(c, edits=c.edits[:1]) for c in edit.document_changes])


def test_a_crossing_keystroke_a_misplaced_edit_and_half_an_edit_are_put_right(project, start):
    editor = start()

    def type_first(edit, **how):
        editor.type("a.py", "line_1 ", "# note\nline_1 ")
        return editor.apply(edit, **how)

    habits = [
        type_first,
        lambda edit: type_first(edit) or True,
        lambda edit: type_first(edit, check_versions=False),
        lambda edit: editor.apply(first_half(edit)),
    ]
    for habit, notes in zip(habits, (1, 2, 3, 3), strict=True):
        once(editor, habit)
        run = editor.edit("a.py")
        assert (run["status"], run["error"], editor.text("a.py")) == ("applied", None, "# note\n" * notes + LANDED)
        assert project.changed_lines(run["commit"]) == AGENTS_LINES
        assert project.blob(run["commit"], "a.py").decode() == editor.text("a.py")
        editor.command("undo")


def test_an_edit_that_overwrites_a_keystroke_is_taken_back(start):
    editor = start()

    def type_on_that_line(edit):
        editor.type("a.py", "line_5 = 5", "line_5 = 7")
        return editor.apply(edit, check_versions=False)

    once(editor, type_on_that_line)
    run = editor.edit("a.py")
    assert (run["status"], [hunk["state"] for hunk in run["hunks"]]) == ("conflict", ["conflict", "pending"])
    assert editor.text("a.py") == LINES.replace("line_5 = 5", "line_5 = 7")


def test_a_declined_edit_lands_nothing_anywhere(project, start):
    editor = start("echo x >> a.py; echo x >> b.py")
    editor.on_edit = lambda edit: False
    run = editor.edit("a.py")
    assert (run["status"], run["commit"], len(editor.edits)) == ("proposed", None, 1) and "a.py" in run["error"]
    assert project.git("status", "--porcelain") == ""


def test_an_editor_that_keeps_back_half_leaves_that_hunk_pending_until_it_arrives(project, start):
    editor = start()

    def half_then_decline(edit):
        editor.on_edit = lambda edit: False
        return editor.apply(first_half(edit))

    editor.on_edit = half_then_decline
    run = editor.edit("a.py")
    assert [hunk["state"] for hunk in run["hunks"]] == ["applied", "pending"] and run["error"]
    assert project.changed_lines(run["commit"]) == AGENTS_LINES[:2]
    assert editor.command("accept")["error"]
    editor._do(lambda: editor.apply(editor.edits[-1]))
    assert until(lambda: editor.record(run)["status"] == "applied")
    assert project.changed_lines(editor.record(run)["commit"]) == AGENTS_LINES[2:]
