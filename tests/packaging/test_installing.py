"""Each way to install the package gives a program that does its main job, away from the checkout."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from patchbay import __version__
from support.project import engines_in

ROOT, TOOLS = Path(__file__).parents[2], Path(sys.executable).parent
# Only the installers get these, which say where the packages come from.
MACHINE = {**os.environ, "PATH": f"{TOOLS}{os.pathsep}{os.environ['PATH']}", "UV_PYTHON_DOWNLOADS": "never"}


def run(*argv, **options):
    done = subprocess.run(argv, text=True, capture_output=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def does_the_main_job(program, project, home):
    project.commit({"a.py": "n = 1\n"})
    assert run(program, "--version", cwd=project.root) == f"patchbay {__version__}\n"
    run(program, "edit", "--yes", "-m", "Make it two", "--backend", "shell:sed -i s/1/2/ a.py", cwd=project.root)
    (engine,) = engines_in(home)
    assert not Path(engine.cmdline()[0]).is_relative_to(TOOLS)
    run(program, "finish", cwd=project.root)
    assert project.blob("main", "a.py") == b"n = 2\n"
    assert "serve" in run(program, "setup", "neovim", cwd=project.root)


def test_uvx(project, home):
    uvx = (TOOLS / "uvx", "--quiet", "--from", ROOT)
    assert run(*uvx, "patchbay-lsp", "--version", cwd=home, env=MACHINE) == f"patchbay {__version__}\n"
    prefix = run(*uvx, "python", "-c", "import sys; print(sys.prefix)", cwd=home, env=MACHINE).strip()
    does_the_main_job(Path(prefix, "bin/patchbay-lsp"), project, home)


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_pipx(project, home, tmp_path, source):
    if source == "wheel":  # Built from the source distribution, which must therefore be whole.
        run(TOOLS / "uv", "build", "--quiet", "--out-dir", tmp_path, ROOT, env=MACHINE)
    package = next(tmp_path.glob("*.whl")) if source == "wheel" else f"git+{ROOT.as_uri()}"
    places = {f"PIPX_{name}": str(tmp_path / name) for name in ("HOME", "BIN_DIR", "MAN_DIR")}
    run(TOOLS / "pipx", "install", "--python", sys.executable, package, cwd=home, env=MACHINE | places)
    assert sorted(os.listdir(places["PIPX_BIN_DIR"])) == ["patchbay", "patchbay-lsp"]
    does_the_main_job(tmp_path / "BIN_DIR/patchbay", project, home)
