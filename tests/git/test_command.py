"""What Patchbay adds to GitPython: a time limit, the right repository, and refs of every kind."""

import os
import subprocess
import sys

import psutil
import pytest

from patchbay import limits
from patchbay.git.command import Git, GitError
from patchbay.git.repository import Repository
from support.partner import until
from support.project import Project


def test_git_that_hangs_is_stopped_with_its_filter_and_leaves_no_lock(project, monkeypatch):
    project.write({".gitattributes": "a filter=slow\n", "a": "1"})
    project.git("config", "filter.slow.clean", "echo $$ > pid; exec sleep 100")
    monkeypatch.setattr(limits, "GIT_SECONDS", 0.5)
    with pytest.raises(GitError, match=r"git add failed: it was stopped after 0\.5 seconds"):
        Git(project.root).run("add", "a")
    assert not (project.root / ".git/index.lock").exists()

    def has_ended():
        try:
            return psutil.Process(int(project.read("pid"))).status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    until(has_ended)


def test_variables_that_name_another_repository_are_taken_away(project, tmp_path, monkeypatch):
    other = Project(tmp_path)
    project.commit({"ours": ""}), other.commit({"theirs": ""})
    head = project.git("rev-parse", "HEAD")
    for name, path in {"GIT_DIR": ".git", "GIT_COMMON_DIR": ".git", "GIT_INDEX_FILE": ".git/index"}.items():
        monkeypatch.setenv(name, str(other.root / path))
    assert (Git(project.root).text("ls-files"), Repository(project.root).head()) == ("ours", head)


def test_git_runs_in_its_folder_or_not_at_all(project, tmp_path, monkeypatch):
    monkeypatch.chdir(project.root)
    odd = Project(tmp_path.resolve() / "$HOME")
    assert Git(odd.root).text("rev-parse", "--show-toplevel") == odd.root.as_posix()
    with pytest.raises(GitError, match="git status failed: it cannot start in"):
        Git(tmp_path / "gone").run("status")


@pytest.mark.parametrize("branch", ["a/b", "größer", "main\xa0too"])
@pytest.mark.parametrize("hash_name", ["sha1", "sha256"])
def test_the_branch_and_its_commit_are_gits(tmp_path, branch, hash_name):
    project = Project(tmp_path, f"--object-format={hash_name}")
    repository = Repository(project.root)
    assert (repository.branch(), repository.head()) == ("main", None)
    project.commit({"a": "1"})
    project.git("switch", "-qc", branch)
    project.commit({"a": "2"})
    head = project.git("rev-parse", "HEAD")
    assert (repository.branch(), repository.head()) == (branch, head)
    project.git("pack-refs", "--all")
    assert (repository.branch(), repository.head()) == (branch, head)


def test_gitpython_loads_late_and_runs_no_git_of_the_projects(project):
    project.write({"git": "#!/bin/sh\ntouch ran\n"})
    (project.root / "git").chmod(0o755)
    code = (
        "import sys, patchbay.git.repository as r; assert 'git' not in sys.modules;"
        "assert r.Repository(r.Path.cwd()).branch() == 'main' and 'git' in sys.modules"
    )
    env = os.environ | {"PATH": f".{os.pathsep}{os.environ['PATH']}"}
    subprocess.run([sys.executable, "-c", code], cwd=project.root, env=env, check=True)
    assert not (project.root / "ran").exists()
