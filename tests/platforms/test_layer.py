"""What differs between systems is in one package. These tests hold it to each system's rules, on any system."""

import os
import re
import stat
from pathlib import Path
from types import SimpleNamespace

import pytest

import patchbay
from patchbay.errors import PatchbayError
from patchbay.lsp.uris import spelled_path
from patchbay.process import platform
from patchbay.process.platform import files, names, programs
from patchbay.records import LINK
from patchbay.workspace import disk

ASKS_FOR_THE_SYSTEM = re.compile(
    r"\bos\.name\b|\bsys\.platform\b|\bplatform\.system\b|hasattr\(os\b|from (os|sys) import .*\b(name|platform)\b"
)
FOR_MYPY = re.compile(r'\nassert sys.platform != "win32"\n|\nif sys.platform != "linux":\n    raise ImportError\n')


def test_no_other_module_asks_which_system_it_runs_on():
    modules = Path(patchbay.__file__).parent.rglob("*.py")
    sources = {file: FOR_MYPY.sub("", file.read_text("utf-8")) for file in modules}
    asking = {file.parent for file, source in sources.items() if ASKS_FOR_THE_SYSTEM.search(source)}
    assert asking == {Path(platform.__file__).parent}


@pytest.mark.parametrize(
    ("uri", "on_windows", "elsewhere"),
    [
        ("file:///c%3A/a", Path("c:/a"), Path("/c:/a")),
        ("file://localhost/a", Path("/a"), Path("/a")),
        ("file://host/share/a", Path("//host/share/a"), None),
        ("file://host/a%00", None, None),
    ],
)
def test_only_windows_has_drives_and_paths_to_other_hosts(monkeypatch, uri, on_windows, elsewhere):
    for is_windows, path in ((True, on_windows), (False, elsewhere)):
        monkeypatch.setattr(platform, "_WINDOWS", is_windows)
        assert spelled_path(uri) == path


@pytest.fixture
def as_on_windows(monkeypatch):
    for module in (files, names, programs):
        monkeypatch.setattr(module, "_WINDOWS", True)


@pytest.mark.usefixtures("as_on_windows")
def test_windows_has_no_names_that_stand_for_others():
    reserved = [
        ".env ",
        ".env.",
        ".env. .",
        ".env::$DATA",
        "a:b",
        "NUL",
        "con.txt",
        "aux .py",
        "com1",
        "a?",
        "...",
        "a\n",
    ]
    assert [name for name in reserved if not names.is_reserved(name)] == []
    assert list(filter(names.is_reserved, [".env", "..", " a", "console.py", "null", "com10", "a.con", "é & ü"])) == []


@pytest.mark.usefixtures("as_on_windows")
@pytest.mark.parametrize(
    ("command", "words"),
    [
        (r"C:\Users\me\bin\agent.exe --acp", [r"C:\Users\me\bin\agent.exe", "--acp"]),
        (r'"C:\Program Files\a.exe" "D:\x\" \\host\share', [r"C:\Program Files\a.exe", "D:\\x\\", r"\\host\share"]),
        (r"""agent 'a\b "c"' "it's\" C:\o\'a b'""", ["agent", r'a\b "c"', "it's\\", "C:\\o\\a b"]),
    ],
)
def test_on_windows_a_backslash_is_part_of_a_path(command, words):
    assert programs.split_command(command) == words


@pytest.mark.parametrize("script", ["a | b", "a && b", "a > f", "echo $HOME", 'echo "$HOME"', "a\nb", "a 'b", "(a)"])
def test_without_a_posix_shell_only_a_plain_command_runs(script):
    assert programs.plain_words("""pytest -k 'a & b' "c|d" """) == ["pytest", "-k", "a & b", "c|d"]
    with pytest.raises(PatchbayError, match="Git for Windows"):
        programs.plain_words(script)


@pytest.mark.usefixtures("as_on_windows")
def test_clearing_up_removes_a_junction_and_not_what_it_leads_to(tmp_path, monkeypatch):
    """Python shows a junction as a folder with a reparse tag. Only real Windows can make one."""
    junction = tmp_path / "junction"
    junction.mkdir()
    (junction / "precious").touch()
    status, removed = SimpleNamespace(st_mode=stat.S_IFDIR | 0o777, st_reparse_tag=0xA0000003), []
    monkeypatch.setattr(disk, "status_of", lambda _: status)
    monkeypatch.setattr(os, "unlink", removed.append)
    disk.remove(junction)
    assert (removed, disk.mode_of(status), os.listdir(junction)) == ([junction], LINK, ["precious"])
