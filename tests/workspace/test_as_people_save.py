"""Our own ignore file as people save it, and names in another Unicode form."""

from unicodedata import normalize

import pytest

from patchbay.errors import PatchbayError
from patchbay.records import FileState
from patchbay.settings.model import Settings
from patchbay.workspace.copy import Copy
from patchbay.workspace.exclusions import Exclusions

PATTERNS = "# Private\npayroll.csv\nrésumé.md\n"


@pytest.mark.parametrize(
    "data",
    [
        PATTERNS.replace("\n", "\r\n").encode("utf-16"),
        PATTERNS.replace("\n", "\r").encode("utf-8-sig"),
        PATTERNS.encode("cp1252"),
        normalize("NFD", PATTERNS).encode(),
        PATTERNS.replace("\n", "\xa0\t\n  \u200b").encode(),
    ],
)
def test_an_ignore_file_protects_what_it_names(project, data):
    project.write({".patchbayignore": data})
    names = ["payroll.csv", "résumé.md", normalize("NFD", "résumé.md"), "a.py"]
    assert list(map(Exclusions(project.root).forbids, names)) == [True, True, True, False]


@pytest.mark.parametrize("data", [b"a.txt\n" + PATTERNS.encode("utf-16-le"), None])
def test_one_that_cannot_be_read_stops_the_run(project, data):
    file = project.root / ".patchbayignore"
    file.write_bytes(data) if data else file.symlink_to("missing")
    with pytest.raises(PatchbayError, match="Save it as UTF-8"):
        Exclusions(project.root).forbids("a.py")


@pytest.mark.parametrize(("stored", "spelled"), [("NFD", "NFC"), ("NFC", "NFD")])
def test_a_name_in_another_unicode_form_means_the_file_that_exists(project, stored, spelled):
    project.commit({normalize(stored, "café/résumé.md"): "old\n"})
    with Copy(project.root, Settings()) as copy:
        for name in ("café/résumé.md", "café/new.md"):
            copy.write(normalize(spelled, name), FileState(b"new\n"))
        changed = {change.path: bool(change.before) for change in copy.changes()}
    assert changed == {normalize(stored, "café/résumé.md"): True, normalize(stored, "café/new.md"): False}
