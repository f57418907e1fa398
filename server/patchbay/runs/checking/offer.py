"""Recognising a project's usual check, and offering it once. Nothing is run here."""

from __future__ import annotations

import re
from contextlib import suppress
from pathlib import Path

from patchbay.errors import PatchbayError, Problem, Remedy
from patchbay.runs.run import Run
from patchbay.settings.chosen_check import choose_check, chosen_check

# A file, what it must hold, and the check that this suggests. The project's own choice comes before a guess.
_CHECKS = (
    ("Makefile", r"(?m)^test\s*:(?!=)", "make test"),
    ("build/meson-info/intro-tests.json", '"name"', "meson test -C build"),
    ("build/CTestTestfile.cmake", "", "cmake --build build && ctest --test-dir build --output-on-failure"),
    ("package.json", r'"test"\s*:\s*"(?!echo )', "npm test"),
    ("Cargo.toml", "", "cargo test --offline"),
    ("go.mod", "", "go test ./..."),
    ("pom.xml", "", "mvn --offline test"),
    ("gradlew", "", "./gradlew --offline test"),
    ("mix.exs", "", "mix test"),
    *((name, "pytest", "pytest -q") for name in ("pyproject.toml", "pytest.ini", "setup.cfg", "tox.ini")),
    *((name, "", "pytest -q") for name in ("conftest.py", "test_*.py", "tests/test_*.py")),
)


def suggest_check(root: Path) -> str | None:
    """A command that would run the project's tests, judged by its files. Nothing is run."""
    for pattern, content, command in _CHECKS:
        for path in root.glob(pattern):
            try:
                if path.is_file() and re.search(content, path.read_text(encoding="utf-8", errors="replace")):
                    return command
            except OSError:
                continue
    return None


def offer_a_check(run: Run) -> None:
    """For a run that has a change, in a project that has no check."""
    root = run.request.root
    if chosen_check(root) is not None or not (command := suggest_check(root)):
        return
    with suppress(PatchbayError):  # An offer that cannot be noted would be made on every run.
        choose_check(root, "")
        use = Remedy(f"Use {command} as the Check", "patchbay.check", {"id": run.record.id, "use": command})
        message = f"Nothing has tested this change. `patchbay check --use '{command}'` tests it, and every later one."
        run.warn(Problem("no_check", message, (use,)))
