"""Landing and finishing in repositories as people really have them."""

import subprocess

import pytest

from patchbay.settings.project import project_of
from support.desk import Desk
from support.project import LINES, Project

FILES = {"src/a.py": LINES, "other/b.py": "b = 1\n"}
CHANGE = {"src/a.py": ("= 5\n", "= 50\n")}
LANDED = ["-line_5 = 5", "+line_5 = 50"]


def moved(project, root):
    project.root = root
    return project


def configured(*settings):
    def setup(project, _):
        for setting in settings:
            project.git("config", *setting.split("=", 1))

    return setup


def worktree(project, folder):
    project.git("worktree", "add", "-q", "-b", "side", str(folder / "linked"))
    moved(project, folder / "linked")


def shallow(project, folder):
    project.commit({"other/b.py": "b = 2\n"})
    project.git("clone", "-q", "--depth=1", project.root.as_uri(), str(folder / "clone"))
    moved(project, folder / "clone")


def submodule(project, folder):
    outer = Project(folder / "outer")
    outer.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", str(project.root), "inner")
    moved(project, project_of(outer.root / "inner/src/a.py", [outer.root]))
    assert project.root == outer.root / "inner"


def sha256(project, folder):
    moved(project, Project(folder / "new", "--object-format=sha256").root).commit(FILES)


def crlf_checkout(project, _):
    project.commit({".gitattributes": "*.py text eol=crlf\n"})
    (project.root / "src/a.py").unlink()
    project.git("restore", ".")


def clean_filter(project, folder):
    configured("filter.caps.clean=tr A-Z a-z", "filter.caps.smudge=tr a-z A-Z")(project, folder)
    project.commit({".gitattributes": "a.py filter=caps\n"})
    (project.root / "src/a.py").unlink()
    project.git("restore", ".")


SETUPS = {
    "detached": lambda project, _: project.git("switch", "-q", "--detach"),
    "worktree": worktree,
    "shallow": shallow,
    "submodule": submodule,
    "sha256": sha256,
    "sparse": lambda project, _: project.git("sparse-checkout", "set", "--sparse-index", "src"),
    "index v4": lambda project, _: project.git("update-index", "--index-version", "4"),
    "split index": lambda project, _: project.git("update-index", "--split-index"),
    "eol": crlf_checkout,
    "filter": clean_filter,
    "odd config": configured(
        "color.ui=always", "diff.noprefix=true", "core.quotePath=false", "status.showUntrackedFiles=no",
        "log.showSignature=true", "commit.cleanup=strip", "commit.verbose=true", "merge.conflictStyle=zdiff3",
        "core.safecrlf=true", "core.abbrev=4", "i18n.commitEncoding=latin1", "core.fileMode=false",
    ),
}  # fmt: skip


@pytest.mark.parametrize("kind", SETUPS)
def test_a_run_lands_and_finishes(project, tmp_path, kind):
    project.commit(FILES)
    SETUPS[kind](project, tmp_path.resolve())
    before, head, desk = project.read("src/a.py"), project.git("rev-parse", "HEAD"), Desk(project.root)
    record = desk.change({"src/a.py": ("5 = 5", "5 = 50")}, "Größer")
    assert (record.error, project.changed_lines(record.commit)) == (None, LANDED)
    assert project.git("rev-parse", f"{record.ref}^") == head == project.git("rev-parse", "HEAD")
    assert project.read("src/a.py") == before.replace(b"5 = 5", b"5 = 50", 1)
    assert (desk.finish().error, project.changed_lines("HEAD"), project.git("status", "--porcelain")) == (
        None,
        LANDED,
        "",
    )
    assert project.git("log", "-1", "--format=%s", "--encoding=UTF-8") == "Größer"
    project.git("fsck", "--strict")


def test_before_the_first_commit(project):
    project.write(FILES)
    desk = Desk(project.root)
    assert project.changed_lines(desk.change(CHANGE).commit) == LANDED
    assert "src/a.py" in desk.finish().error
    assert len(desk.finish(include_mine=True).commits) == 2
    assert (project.changed_lines("HEAD"), project.git("status", "--porcelain")) == (LANDED, "?? other/")


@pytest.mark.parametrize("resolved", [False, True])
@pytest.mark.parametrize("operation", ["merge", "cherry-pick", "revert"])
def test_during_a_merge_a_run_lands_and_finishing_waits(tmp_path, monkeypatch, operation, resolved):
    monkeypatch.setenv("GIT_DEFAULT_REF_FORMAT", "reftable")  # Where git has it: then not every marker is a file.
    project = Project(tmp_path.resolve())
    project.commit(FILES)
    project.git("switch", "-qc", "side")
    project.commit({"other/b.py": "b = 2\n"})
    project.git("switch", "-q", "main")
    project.commit({"other/b.py": "b = 3\n"})
    subprocess.run(["git", operation, "side"], cwd=project.root, capture_output=True)
    if resolved:
        project.git("add", "other/b.py")
    desk, index = Desk(project.root), project.git("ls-files", "--stage")
    assert project.changed_lines(desk.change(CHANGE).commit) == LANDED
    assert operation in desk.finish().error and project.git("ls-files", "--stage") == index


def test_a_held_index_lock_stops_only_finishing(project):
    project.commit(FILES)
    project.write({".git/index.lock": ""})
    desk = Desk(project.root)
    assert project.changed_lines(desk.change(CHANGE).commit) == LANDED
    assert "index.lock" in desk.finish().error and project.git("rev-list", "--count", "HEAD") == "1"
    (project.root / ".git/index.lock").unlink()
    assert len(desk.finish().commits) == 1


def test_without_an_identity_the_session_works_and_the_branch_says_what_to_do(project, home):
    project.commit(FILES)
    (home / ".gitconfig").write_text("[user]\nuseConfigOnly = true\n")
    desk = Desk(project.root)
    assert project.git("log", "-1", "--format=%an", desk.change(CHANGE).commit) == "Patchbay"
    assert "user.email" in desk.finish().error and project.git("diff", "--cached") == ""


def test_variables_of_a_git_hook_do_not_redirect_us(project, tmp_path, monkeypatch):
    project.commit(FILES)
    other = Project(tmp_path / "other")
    with monkeypatch.context() as patched:
        patched.setenv("GIT_DIR", str(other.root / ".git"))
        record = Desk(project.root).change(CHANGE)
    assert project.changed_lines(record.commit) == LANDED and other.git("for-each-ref") == ""


def test_the_project_of_a_subfolder_is_its_repository(project, tmp_path):
    project.commit(FILES)
    assert project_of(project.root / "src/a.py", [project.root / "src"]) == project.root
    assert project_of(tmp_path / "plain/x/a.py", [tmp_path / "plain"]) == tmp_path / "plain"
