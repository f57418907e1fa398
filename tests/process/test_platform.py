"""What differs between systems is in one module."""

import re
from pathlib import Path

import pytest

import patchbay
from patchbay.lsp.uris import spelled_path
from patchbay.process import platform

ASKS_FOR_THE_SYSTEM = re.compile(
    r"\bos\.name\b|\bsys\.platform\b|\bplatform\.system\b|hasattr\(os\b|from (os|sys) import .*\b(name|platform)\b"
)


def test_no_other_module_asks_which_system_it_runs_on():
    files = Path(patchbay.__file__).parent.rglob("*.py")
    assert [file for file in files if ASKS_FOR_THE_SYSTEM.search(file.read_text("utf-8"))] == [Path(platform.__file__)]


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
