"""Awkward files, open in each editor: what is saved and what is committed is what the backend wrote, byte for byte."""

import shlex

import pytest

from editors.terminal.users import Eglot, Emacs, Helix, Neovim
from support.project import LINES

TEXTS = {
    "crlf": (b"a = 1\r\nb = 2\r\nc = 3\r\n", b"a = 1\r\nb = 20\r\nn = 0\r\nc = 3\r\n"),
    "crlf_last": (b"a = 1\r\nb = 2\r\n", b"a = 1\r\nb = 20\r\n"),
    "crlf_append": (b"a = 1\r\n", b"a = 1\r\nb = 2\r\n"),
    "mixed": (b"a = 1\r\nb = 2\nc = 3\r\nd = 4\n", b"a = 1\r\nb = 20\nc = 3\r\nd = 4\n"),
    "mixed_cr_line": (b"a = 1\r\nb = 2\nc = 3\r\nd = 4\n", b"a = 1\r\nb = 2\nc = 30\r\nd = 4\n"),
    "open_end": (b"a = 1\nb = 2", b"a = 10\nb = 2"),
    "open_end_last": (b"a = 1\nb = 2", b"a = 1\nb = 20"),
    "open_end_append": (b"a = 1\nb = 2", b"a = 1\nb = 2\nc = 3"),
    "open_end_cut": (b"a = 1\nb = 2", b"a = 1"),
    "last": (b"a = 1\nb = 2\n", b"a = 1\nb = 20\n"),
    "append": (b"a = 1\n", b"a = 1\n\n\nb = 2\n"),
    "cut": (b"a = 1\n\nb = 2\n", b"a = 1\n"),
    "blank_end": (b"a = 1\n\n", b"a = 10\n\n"),
    "empty": (b"", b"a = 1\nb = 2\n"),
    "emptied": (b"a = 1\n", b""),
    "emoji": ("s = '😀é'\nt = '中😀'".encode(), "s = '😀é'\nt = '中😀😀'".encode()),
    "latin1": ("s = 'café déjà été'\nn = 1\n".encode("latin-1"), "s = 'café déjà été'\nn = 'à'\n".encode("latin-1")),
    "bom": (b"\xef\xbb\xbfa = 1\nb = 2\n", b"\xef\xbb\xbfa = 10\nb = 2\n"),
    "form_feed": (b"a = 1\n\x0c\nb = 2\nc = 3\n", b"a = 1\n\x0c\nb = 20\nc = 3\n"),
    "é%20;x": (b"a = 1\n", b"a = 10\n"),
}


@pytest.mark.parametrize("kind", [Neovim, Helix, Emacs, Eglot], ids=lambda kind: kind.name)
def test_bytes_survive_a_landing_and_its_undo(kind, sit_at, project, settings, tmp_path):
    before, after = ({f"{name}.py": sides[side] for name, sides in TEXTS.items()} for side in (0, 1))
    if kind is Eglot:  # It does not escape a percent sign.
        del before["é%20;x.py"], after["é%20;x.py"]
    project.commit({"a.py": LINES, **before})
    after["new.py"] = b"n = 1\n"
    for name, data in after.items():
        (tmp_path / name).write_bytes(data)
    settings(backend=f"shell:cp {shlex.quote(str(tmp_path))}/* .", review="apply")
    user = sit_at(kind)
    screen = user.start("a.py")
    user.open(*after, "a.py")

    user.edit("Change them")
    screen.see("shell changed")
    assert {name: project.blob("patchbay/main", name) for name in after} == after
    assert {name: project.read(name) for name in before} == before, "They went through the buffers"
    user.saved(after)

    user.command("undo")
    screen.see("is undone")
    user.saved(before)


def test_files_are_created_renamed_and_deleted(user, project, settings):
    moved = LINES.replace("line", "moved")
    project.commit({"a.py": LINES, "old.py": moved, "gone.py": "gone = 1\n", "shut.py": "shut = 1\n"})
    script = "mkdir lib; sed s/20$/0/ old.py > lib/new.py; rm old.py gone.py; echo shut = 2 > shut.py"
    settings(backend=f"shell:{script}; echo made = 1 > made.py; echo fresh = 1 > fresh.py", review="apply")
    screen = user.start("a.py")
    user.open("old.py", "gone.py", "fresh.py", "a.py")
    user.edit("Tidy up")
    screen.see("shell changed")
    files = {"lib/new.py": moved.replace("= 20", "= 0"), "shut.py": "shut = 2\n", "made.py": "made = 1\n"}
    user.saved({"a.py": LINES, "fresh.py": "fresh = 1\n", **files})

    user.command("finish")
    screen.see("Made 1 commit on your branch")
    assert project.git("ls-files").split() == ["a.py", "fresh.py", "lib/new.py", "made.py", "shut.py"]
    assert project.git("status", "--porcelain") == ""


@pytest.mark.parametrize("user", [Neovim, Emacs], indirect=True, ids=lambda kind: kind.name)
def test_a_file_of_no_known_type_is_served_too(user, project, settings):
    project.commit({"a.py": LINES, "notes": "one\n"})
    settings(backend="shell:sed -i s/one/two/ notes", review="apply")
    screen = user.start("a.py")
    user.open("notes")
    user.edit("Count on")
    screen.see("shell changed notes")
    screen.see("^ *two")
