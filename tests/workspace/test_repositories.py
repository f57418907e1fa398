"""Real repositories of every shape are copied as their working bytes, and never written to."""

import subprocess
from types import SimpleNamespace

import pytest

from patchbay.git.command import git_program
from support.copies import agent, changed, contents, copy_of
from support.project import Project

BASE = "git init -q -b main $INIT; mkdir d; printf '1\\r\\n' > a; echo 2 > d/b"
COMMIT = "git add -A; git commit -qm start"
STATE = """exec 2>/dev/null; git -c color.ui=never status -sb -unormal; git for-each-ref --format='%(refname:short)'
git log --all --format=%s; git diff HEAD --name-status; git describe --tags; git rev-parse -q --verify MERGE_HEAD; :"""
START_ONLY = "## main\nmain\nThe project as it stood when this run began\n"
SHAPES = {
    "staged and not": f"{COMMIT}; git tag -am One v1; git switch -qc work; echo 3 > a; git add a; echo 4 > a;"
                      "git mv d/b c; echo 5 | tee new meant; git add -N meant",
    "behind its upstream": f"{COMMIT}; echo 3 > a; {COMMIT}; cd ..; mv project x; git clone -q x project;"
                           "git -C project reset -q HEAD~",
    "partial": f"{COMMIT}; echo 3 > a; {COMMIT}; git config uploadpack.allowFilter true; cd ..; mv project x;"
               "git clone -q --sparse --filter=blob:none file://$PWD/x project",
    "converted line ends": f"git config core.autocrlf true; {COMMIT}",
    "no repository": "rm -rf .git",
    "broken repository": "rm -r .git/objects",
    "no commit": "",
    "detached": f"{COMMIT}; git checkout -q --detach",
    "mid-merge": f"{COMMIT}; git checkout -qb x; echo x > a; {COMMIT}; git checkout -q main; echo y > a;"
                 f"{COMMIT}; ! git merge x",
    "linked worktree": f"{COMMIT}; cd ..; mv project main; git -C main worktree add -q ../project",
    "sparse": f"{COMMIT}; git sparse-checkout set --sparse-index none",
    "shallow": f"{COMMIT}; echo 3 > a; {COMMIT}; cd ..; mv project x; git clone -q --depth 1 file://$PWD/x project",
    "index v4": f"{COMMIT}; git update-index --index-version 4",
    "split index": f"{COMMIT}; git update-index --split-index",
    "sha256": f"{COMMIT}; echo 3 > a; git add a; echo 4 > d/b",
    "assume-unchanged": f"{COMMIT}; git update-index --assume-unchanged a; git update-index --skip-worktree d/b;"
                        "echo 9 | tee a d/b",
    "index.lock": f"{COMMIT}; touch .git/index.lock; rm d/b",
    "filters": "printf '* text eol=lf ident filter=up\\nu working-tree-encoding=UTF-16LE' > .gitattributes;"
               "printf 'a\\0' > u; git config --global filter.up.clean 'tr 1 X';"
               f"git config --global filter.up.smudge 'tr X Y'; {COMMIT}",
    "odd settings": f"{COMMIT}; for pair in core.autocrlf=true core.safecrlf=true status.showUntrackedFiles=no "
                    "core.fileMode=false color.ui=always core.ignoreStat=true feature.manyFiles=true "
                    "core.splitIndex=true; do git config --global ${pair%=*} ${pair#*=}; done; echo new > new",
}  # fmt: skip


@pytest.mark.parametrize("shape", SHAPES)
def test_shapes(tmp_path, shape):
    project = SimpleNamespace(root=tmp_path.resolve() / "project")
    project.root.mkdir()
    init = "INIT=--object-format=sha256" if shape == "sha256" else ""
    subprocess.run(["sh", "-ec", "\n".join([init, BASE, SHAPES[shape]])], cwd=project.root, check=True)
    seen = subprocess.run(["sh", "-c", STATE], cwd=project.root, capture_output=True, text=True).stdout
    expected = START_ONLY if shape in ("no repository", "broken repository") else seen
    everything, files = contents(tmp_path, skip=()), contents(project.root)
    with copy_of(project) as copy:
        assert copy.paths() == sorted(files) and contents(copy.folder()) == files
        assert agent(copy, STATE) == expected
        agent(
            copy,
            "git add -A; git commit -qm mine --allow-empty; git stash -q; git gc -q --prune=now; printf agent >> a",
        )
        assert (changed(copy), copy.warnings) == ({"a": (files["a"], files["a"] + b"agent")}, [])
    assert contents(tmp_path, skip=()) == everything


def test_a_submodule_is_readable_but_a_change_in_it_is_a_warning(project, tmp_path):
    library = Project(tmp_path / "library")
    library.commit({"lib.py": "1", "old.py": "1", "key.pem": "canary"})
    for name in ("present", "absent"):
        project.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", str(library.root), name)
    project.commit({"a": "1"})
    project.git("submodule", "deinit", "-f", "absent")
    with copy_of(project) as copy:
        assert copy.read("present/lib.py").data == b"1"
        agent(copy, "mkdir absent; echo 2 | tee a present/lib.py absent/new")
        assert list(changed(copy)) == ["a"]
        assert "submodule" in copy.warnings[0] and "absent/new, present/lib.py" in copy.warnings[0]
    (project.root / "present/old.py").rename(project.root / "present/new.py")
    with copy_of(project) as copy:
        assert contents(copy.folder() / "present") == {"lib.py": b"1", "new.py": b"1"}


def test_a_machine_without_git(project, monkeypatch, request):
    project.write({"a": "1", "d/b": "2", ".gitignore": "*.log", "x.log": ""})
    monkeypatch.setattr("patchbay.git.command.find_program", lambda _: None)
    git_program.cache_clear()
    request.addfinalizer(git_program.cache_clear)
    for _ in range(2):
        with copy_of(project) as copy:
            assert sorted(contents(copy.folder(), skip=())) == [".gitignore", "a", "d/b"]
            agent(copy, "printf 9 > a; rm -r d")
            assert (changed(copy), copy.commit_message()) == ({"a": (b"1", b"9"), "d/b": (b"2", None)}, None)
