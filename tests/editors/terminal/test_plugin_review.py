"""Reviewing in the file, with the Neovim plug-in."""

import json
import os
import shlex

import pytest

from editors.terminal.test_review import change, changed, last_landing
from editors.terminal.test_text import TEXTS
from support.model import SUBMIT, Reply, edit
from support.project import LINES

LONG = "".join(f"far_{number} = {number}\n" for number in range(1, 201))


def states(project):
    return [hunk["state"] for hunk in json.loads(project.patchbay("show", "--json").stdout)["hunks"]]


def test_hunks_follow_typing_and_are_decided_across_files(neovim, project, model):
    project.commit({"a.py": LINES, "b.py": LONG})
    model.replies = [Reply([edit("b.py", "far_150 = 150\n", "far_150 = 0\n"), *change(5, 15).calls])]
    screen = neovim.start("a.py")
    neovim.edit("Raise them")
    screen.see(r"^line_5 = 5 *\nline_5 = 500.*\n┃ hunk 1 of 3")
    screen.see("3 hunks to review")
    screen.type("ggOmine = 1\rtoo = 2\x1c\x0e")
    screen.see(r"^too = 2.*\n(.*\n){4}line_5 = 5\b.*\nline_5 = 500")

    screen.type("]hgby")
    screen.see("┃ hunk 2 of 3")
    assert last_landing(project) == ["-line_5 = 5", "+line_5 = 500"]
    screen.type("gbn")
    screen.see(r"^far_150 = 150.*\nfar_150 = 0.*\n┃ hunk 3 of 3")
    screen.type("gbu")
    screen.see(r"^line_15 = 1500.*\n┃ hunk 2 of 3")
    screen.type("[h")
    screen.see("┃ hunk 3 of 3")
    screen.type("gby")
    screen.see("┃ hunk 2 of 3")
    screen.wait(lambda: b"far_150 = 0\n" in project.read("b.py"))
    screen.type("gby")
    screen.see("claude changed 2 files")
    screen.lose("hunk")
    assert project.read("a.py").decode() == LINES, "It holds the user's own unsaved work"
    neovim.saved({"a.py": f"mine = 1\ntoo = 2\n{changed(5, 15)}"})


def test_a_formatter_on_save_runs_after_a_files_last_hunk(neovim, project, model):
    project.commit({"a.py": "a=1\n\n\nb=2\n\n\nc=3\n", "b.py": "d = 4\n"})
    model.replies = [Reply([edit("a.py", "a=1", "a=10"), edit("a.py", "c=3", "c=30"), edit("b.py", "4", "40"), SUBMIT])]
    neovim.format_on_save()
    screen = neovim.start("a.py")
    screen.enter(":lua vim.wait(60000, function() return vim.lsp.get_clients({name='ruff'})[1] end)")
    neovim.edit("Raise them")
    for rank in (1, 2):
        screen.see(f"┃ hunk {rank} of 3")
        screen.type("gby")
    screen.see("┃ hunk 3 of 3")
    assert project.read("a.py") == b"a = 10\n\n\nb = 2\n\n\nc = 30\n"


@pytest.mark.parametrize("options", ["wrap", "nowrap scrolloff=3 winbar=%f"])
def test_a_key_never_decides_a_hunk_that_is_not_on_screen(neovim, project, model, options):
    project.commit({"a.py": LINES, "b.py": LONG})
    tall = "".join(f"tall_{number} = 0\n" for number in range(80))
    edits = {"far_1 = 1\n": "top = 0\nfar_1 = 1\n", "far_100 = 100\n": "far_100 = 0\n", "far_180 = 180\n": tall}
    model.replies = [Reply([*(edit("b.py", old, new) for old, new in edits.items()), SUBMIT])]
    screen = neovim.start("a.py")
    screen.enter(f":set {options}")
    neovim.edit("Change it")
    screen.see("claude proposes")
    screen.type("gby")  # It is in another file.
    screen.see(r"^top = 0.*\n┃ hunk 1 of 3")
    screen.enter(":setlocal scrolloff=0")
    screen.type("100Gzb\x19\x19")  # The cursor is in it, and its new line is past the window's end.
    screen.see("^far_100 = 100")
    assert "far_100 = 0" not in screen.text()
    screen.type("gbn")
    screen.see(r"^far_100 = 0.*\n┃ hunk 2 of 3")
    screen.type("zfkgby")  # It is folded away.
    screen.type("180Ggby")  # It is taller than the window.
    screen.see(r"b.py:180 · hunk 3 of 3")
    assert states(project) == ["pending"] * 3
    screen.type("gby")
    screen.see(r"┃ hunk 1 of 3")
    assert states(project) == ["pending", "pending", "applied"]


def test_amending_the_verdict_and_comments(neovim, project, model, settings):
    project.commit({"a.py": LINES})
    settings(sandbox="none", verify={"command": "grep -q 'line_5 = 500$' a.py", "attempts": 1})
    first = Reply([edit("a.py", "line_2 = 2\n", "line_2 = 2\nextra = 0\n"), *change(5).calls])
    model.replies = [first, change(10)]
    screen = neovim.start("a.py")
    neovim.edit("Raise five")
    screen.see(r"┃ The check passed\.[\s\S]*│ hunk 2 of 2 · check passed")
    screen.type("5Ggbm")
    screen.see("a.py as proposed")
    screen.enter("A1\x1c\x0e:wq")
    screen.see(r"^line_5 = 5001[\s\S]*verdict is stale")
    screen.type("gbk")
    screen.see("┃ The check FAILED")

    screen.enter("5Ggb;Too odd")
    screen.enter("10Ggb;And this one")
    screen.see(r"You, on line 6: Too odd[\s\S]*You, on line 11: And this one")
    screen.see("gbr sends your 2 comments")
    screen.type("gbr")
    screen.see(r"^line_10 = 1000")
    screen.lose("Too odd")
    assert len(model.requests) == 2
    assert all(said in model.requests[1].body for said in ("Too odd", "line 6 of a.py", "line 11 of a.py", "5001"))
    neovim.command("news")
    screen.see(r"What is new[\s\S]*^\+line_10 = 1000")
    assert "+line_5" not in screen.text()


def test_whole_files_and_warnings_are_shown(neovim, project, settings):
    moved = LINES.replace("line", "moved")
    project.commit({"a.py": LINES, "old.py": moved, "gone.py": "gone = 1\n", "run.sh": "true\n"})
    made = "printf 'key = \"ghp_%036d\"\\n# vim: set tabstop=3 :\\n' 7 > made.py"
    settings(backend=f"shell:sed s/20$/0/ old.py > new.py; rm old.py gone.py; chmod +x run.sh; {made}")
    screen = neovim.start("old.py")
    neovim.edit("Tidy up")
    screen.see("Renames old.py to new.py")
    screen.see("┃ Warning: The change adds what looks like a key")
    screen.type("gby")
    screen.see(r"^-moved_20 = 20\n\+moved_20 = 0")
    for seen in (
        "Renames old.py to new.py .* accepted",
        "Changes run.sh from mode 100644 to mode 100755",
        r"Deletes gone.py[\s\S]*^-gone = 1",
        "New file made",
    ):
        screen.type("gby")
        screen.see(seen)
    screen.enter(":doautocmd User Anything | echo 'tabs of' &tabstop")
    screen.see("tabs of 8")
    screen.type("gby")
    screen.see("shell changed")
    screen.wait(lambda: project.read("new.py").endswith(b"moved_20 = 0\n"))
    screen.type("gbf")
    neovim.press_button("Commit")
    screen.see("Made 1 commit")
    assert project.git("ls-files").split() == ["a.py", "made.py", "new.py", "run.sh"]
    assert project.git("status", "--porcelain") == ""


def test_a_conflict_stays_open_and_a_review_outlives_the_editor(neovim, project, model):
    project.commit({"a.py": LINES})
    model.replies = [change(5, 15)]
    assert project.patchbay("edit", "a.py", "-m", "Raise them", env=os.environ | model.env).returncode == 0
    screen = neovim.start("a.py")
    screen.see("┃ hunk 1 of 2")
    screen.type("5GA5\x1c\x0e")
    neovim.command("accept")
    screen.see("Conflict: you have changed these lines too")
    screen.type("gbo")
    neovim.pick("Accept the Other Hunks")
    screen.see("1 hunk to review")
    screen.see(r"^line_5 = 55.*\nline_5 = 500.*\n┃ Conflict")
    neovim.command("reject-file")
    screen.lose("Conflict")
    neovim.saved({"a.py": changed(15).replace("= 5\n", "= 55\n")})


def test_code_actions_a_rejection_of_all_and_a_deletion_in_its_own_file(neovim, project, settings):
    project.commit({"a.py": "gone = 1  # AI: Remove this file\n", "b.py": LINES})
    settings(backend="shell:rm a.py")
    screen = neovim.start("a.py")
    screen.enter(":split b.py | wincmd p")
    neovim.action('Do "Remove')
    screen.see("┃ Deletes a.py")
    neovim.action("Show the diff")
    screen.see("^-gone = 1")
    neovim.command("reject")
    screen.see("hunk 1 of 1 · rejected")
    screen.type("gbu")
    screen.lose("1 · rejected")
    screen.type("q")
    screen.see("┃ Deletes a.py")
    screen.type("gby")
    screen.see("shell changed a.py")
    assert not (project.root / "a.py").exists() and "[No Name]" in screen.text(), "Its window stays"


def test_bytes_survive_in_open_and_closed_files_which_are_saved(neovim, project, settings, tmp_path):
    names = {f"{state}_{name}.py": sides for name, sides in TEXTS.items() for state in ("open", "shut")}
    before, after = ({name: sides[side] for name, sides in names.items()} for side in (0, 1))
    project.commit({"a.py": LINES, **before})
    for name, data in after.items():
        (tmp_path / name).write_bytes(data)
    settings(backend=f"shell:cp {shlex.quote(str(tmp_path))}/* .", review="apply")
    screen = neovim.start("a.py")
    screen.enter(":noautocmd call map(glob('open_*', 0, 1), 'bufload(bufadd(v:val))')")
    for verb, outcome, files in (("edit Change them", "shell changed", after), ("undo", "is undone", before)):
        neovim.command(verb)
        screen.see(outcome)
        assert {name: project.read(name) for name in files} == files
        assert {name: project.blob("patchbay/main", name) for name in files} == files


def test_finishing_shows_its_preview_first(neovim, project, model, settings):
    project.commit({"a.py": LINES})
    settings(review="apply")
    model.replies = [change(5), change(10), change(15)]
    screen = neovim.start("a.py")
    for count, number in enumerate((5, 10, 15), 1):
        neovim.edit(f"Raise {number}")
        screen.see(f"{count} to finish")
    screen.type("gbf")
    screen.see("Finishing would make 3 commits")
    screen.type("G")
    neovim.press_button("Leave it out")
    screen.see('Taken back or left out: "Raise 15"')
    neovim.press_button("Squash into one")
    screen.see("Finishing would make 1 commit")
    neovim.press_button("Edit the message")
    screen.see("The commit message")
    screen.enter("ggccRaise two lines\x1c\x0e:wq")
    screen.see("┃ Raise two lines")
    assert project.git("log", "--format=%s") == "Start"

    screen.enter(":call setbufline('a.py', 5, 'line_5 = 501') | silent wall")
    neovim.press_button("Commit")
    screen.see("The files have changed since the preview")
    neovim.press_button("Commit")
    screen.see("Made 1 commit")
    assert project.git("log", "--format=%s").splitlines() == ["Raise two lines", "Start"]
    assert project.git("log", "-1", "--format=%B").count("Patchbay-Backend") == 1
    assert project.blob("main", "a.py").decode() == changed(5, 10).replace("500", "501")
