"""A tree's id depends on the files that a copy would get, and on nothing else."""

import os
import shutil

import pytest

from patchbay.records import FileState
from patchbay.workspace.exclusions import Exclusions
from patchbay.workspace.trees import ProjectTrees


@pytest.mark.parametrize("more_files", [0, 600], ids=["scanned", "noticed"])
def test_every_change_is_named_also_by_another_process(project, more_files):
    project.commit({"a": "1", "d/b": "2", "keep/c": "3", **{f"many/{n}": "" for n in range(more_files)}})
    root, trees = project.root, ProjectTrees(project.root)

    def same_size_and_time():
        status = os.stat(root / "a")
        project.write({"a": "9"})
        os.utime(root / "a", ns=(status.st_atime_ns, status.st_mtime_ns))

    steps = [
        (same_size_and_time, ["a"]),
        (lambda: project.git("commit", "-qam", "More"), []),
        (lambda: project.write({".env": "A=1", "x.pyc": ""}), []),
        (lambda: project.write({"e/f/new": "", ".gitignore": "keep/\n"}), [".gitignore", "e/f/new"]),
        (lambda: project.write({"keep/c": "4", "keep/untracked": ""}), ["keep/c"]),
        (lambda: os.rename(root / "d", root / "moved"), ["d/b", "moved/b"]),
        (lambda: project.write({".patchbayignore": "moved/\n"}), [".patchbayignore", "moved/b"]),
        (lambda: os.unlink(root / ".patchbayignore"), [".patchbayignore", "moved/b"]),
        (lambda: shutil.rmtree(root / "e"), ["e/f/new"]),
        (lambda: project.write({f"new/{n:03}": "" for n in range(300)}), [f"new/{n:03}" for n in range(300)]),
    ]
    for step, changed in steps:
        trees.keep(before := trees.on_disk(Exclusions(root)))
        step()
        for each in (trees, ProjectTrees(root)):
            after = each.on_disk(Exclusions(root))
            assert each.changed_since(before.id, after) == changed and (after.id == before.id) == (not changed)


def test_replacing_files_gives_the_id_that_saving_them_would(project):
    project.commit({"a": "1", "b": "2"})
    trees = ProjectTrees(project.root)
    expected = trees.on_disk(Exclusions(project.root)).with_files({"a": None, "c": FileState(b"1")})
    os.rename(project.root / "a", project.root / "c")
    assert trees.on_disk(Exclusions(project.root)).id == expected.id
