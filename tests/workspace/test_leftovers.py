"""What an agent leaves under an ignored name is proposed or named, unless a tool made it."""

import os
import shutil

import pytest

from patchbay.errors import PatchbayError
from patchbay.records import FileState
from patchbay.workspace import disk
from support.copies import changed, copy_of

IGNORED = "lib/\nbuild/\ndist/\ndata/\nhtmlcov/\n*.db\n*.log\n*.o\nlocal_*\n"


@pytest.fixture(autouse=True)
def files(project):
    project.commit({".gitignore": IGNORED, "src/main.ts": "let a;\n", "pkg/__init__.py": "", "pkg/a.py": "a = 1\n"})


def leave(copy, files):
    for path, text in files.items():
        disk.write_state(copy.folder(), path, FileState(text.encode()))


@pytest.mark.parametrize(
    ("left", "proposed", "named"),
    [
        ("lib/util.py lib/__init__.py lib/words.json lib/__pycache__/util.pyc", 3, ""),
        ("web/lib/format.js", 1, ""),
        ("build/release.sh build/out.o", 1, ""),
        ("local_settings.py", 1, ""),
        ("app.db data/rows.csv local_notes.txt", 0, "app.db, data, local_notes.txt"),
        ("lib/main.js lib/main.d.ts lib/main.js.map", 0, ""),
        ("dist/bundle.js dist/pkg.whl htmlcov/index.html build/lib/pkg/a.py build/lib/pkg/__init__.py", 0, ""),
        ("debug.log a.o node_modules/x/index.js .pytest_cache/v/x.py", 0, ""),
    ],
)
def test_source_is_proposed_and_the_rest_is_named_unless_a_tool_made_it(project, left, proposed, named):
    with copy_of(project) as copy:
        leave(
            copy,
            {path: "" if "__init__" in path else "a = 1\n" if "/a.py" in path else "new\n" for path in left.split()},
        )
        assert sorted(changed(copy)) == sorted(left.split()[:proposed])
        assert [warning.partition(": ")[2] for warning in copy.warnings] == ([f"{named}."] if named else [])


@pytest.mark.parametrize("has_folder", [False, True])
def test_a_tool_may_write_an_ignored_name_that_the_user_does_not_use(project, has_folder):
    project.write({"lib/mine.py": "canary"})
    with copy_of(project, buffers={"local_draft.py": b"canary"}) as copy:
        assert not has_folder or copy.folder().is_dir()
        for path in ("lib/new.py", "data/rows.csv"):
            copy.write(path, FileState(b"new"))
        assert changed(copy) == dict.fromkeys(("data/rows.csv", "lib/new.py"), (None, b"new"))
        for path in ("lib/mine.py", "local_draft.py"):
            with pytest.raises(PatchbayError, match="kept from agents"):
                copy.read(path)


def test_an_ignored_file_of_the_users_is_never_replaced(project):
    project.write({"local_settings.py": "mine"})
    with copy_of(project) as copy:
        leave(copy, {"local_settings.py": "theirs"})
        assert changed(copy) == {} and copy.warnings[0].endswith("of that name): local_settings.py.")


def test_what_a_check_leaves_is_not_the_agents(project):
    with copy_of(project) as copy:
        leave(copy, {"lib/util.py": "mine"})
        with copy.scratch_writes():
            leave(copy, {"lib/util.py": "altered", "test.db": "", "local_fixture.py": "made"})
        assert (changed(copy), copy.warnings) == ({"lib/util.py": (None, b"mine")}, [])


def test_a_folder_that_vanishes_during_the_scan_fails_nothing(project, monkeypatch):
    with copy_of(project) as copy:
        leave(copy, {"fleeting/in/file": "", "new.py": "new"})
        fleeting, scan = copy.folder() / "fleeting", os.scandir

        def vanishing(folder):
            if folder == fleeting:
                monkeypatch.setattr(os, "scandir", scan)
                shutil.rmtree(fleeting)
            return scan(folder)

        monkeypatch.setattr(os, "scandir", vanishing)
        assert (list(changed(copy)), fleeting.exists()) == (["new.py"], False)
