"""The reference pages say what the code does."""

import argparse
import re
from dataclasses import fields
from pathlib import Path
from typing import get_args

import pytest

import patchbay
from patchbay import limits
from patchbay.cli import main
from patchbay.lsp import arguments
from patchbay.lsp.commands import COMMANDS
from patchbay.records import Record, Status

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def section(page, title):
    return (ROOT / "docs" / page).read_text().split(f"\n## {title}\n")[1].split("\n## ")[0]


def rows(text):
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in text.split("\n") if line.startswith("| ")][1:]


def names(text):
    return set(re.findall(r"`([\w./]+)`", text))


def test_every_server_command_is_listed_with_its_arguments():
    listed = {row[0].strip("`"): row[1] for row in rows(section("commands.md", "Server commands"))}
    assert listed.keys() == COMMANDS.keys()
    for name, (kind, _) in COMMANDS.items():
        said = names(listed[name] + (listed["patchbay.edit"] if "as edit" in listed[name] else ""))
        said -= {"conversation", "once"} if "in a new conversation" in listed[name] else set()
        assert said - {"output"} == {part.name for part in fields(kind)} - {p.name for p in fields(arguments.Argument)}


def test_every_program_command_is_listed_with_its_options():
    listed = {row[0].split()[1].strip("`"): row[0] for row in rows(section("commands.md", "The program"))}
    (commands,) = (action.choices for action in main.build_parser()._actions if action.dest == "command")
    assert listed.keys() == commands.keys()
    for name, parser in commands.items():
        options = {o for action in parser._actions if action.help != argparse.SUPPRESS for o in action.option_strings}
        assert set(re.findall(r"--[\w-]+", listed[name])) == {o for o in options if o.startswith("--")} - {"--help"}


def test_every_field_and_status_of_a_record_is_listed():
    listed = names(" ".join(row[0] for row in rows(section("commands.md", "The record"))))
    assert listed == {*Record("", "", "", "").to_json(), *get_args(Status)}


def test_every_message_of_our_own_is_listed():
    source = "".join(path.read_text() for path in (ROOT / "server/patchbay/lsp").rglob("*.py"))
    listed = {row[0].strip("`") for row in rows(section("commands.md", "Writing a client"))}
    assert listed == set(re.findall(r'"(patchbay/\w+)"', source))


def test_the_python_names_exist():
    assert all(
        hasattr(patchbay, name) for name in {*patchbay.__all__, *names(section("commands.md", "Python"))} - {"patchbay"}
    )


def test_the_limits_are_the_codes():
    stated = {row[1] for row in rows(section("safety.md", "Limits"))}
    actual = {name: value for name, value in vars(limits).items() if name.isupper() and name != "MIB"}
    assert stated == {f"{v // limits.MIB:,} MiB" if name.endswith("BYTES") else f"{v:,}" for name, v in actual.items()}


def test_the_tests_and_rooms_that_are_named_exist():
    named = re.findall(r"`(\w[\w/]*/test_\w+\.py)`", (ROOT / "docs/safety.md").read_text())
    assert named and [name for name in named if not (ROOT / "tests" / name).exists()] == []
    package = ROOT / "server/patchbay"
    rooms = {path.name + "/" * path.is_dir() for path in package.glob("[a-z]*") if path.name != "py.typed"}
    assert names(" ".join(row[0] for row in rows(section("architecture.md", "Rooms")))) == rooms


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    assert page.name == "README.md" or f"(docs/{page.name})" in PAGES[0].read_text()
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            titles = re.findall(r"(?m)^#+ (.*)", target.read_text())
            assert anchor in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]


def test_the_extension_has_its_own_words_for_each_command_that_a_message_names():
    package = ROOT / "server/patchbay"
    files = (
        path for path in package.rglob("*.py") if path.relative_to(package).parts[0] not in ("cli", "suites", "lsp")
    )
    files = (path for path in files if path.parent.name != "terminal")
    named = {name for path in files for name in re.findall(r"`patchbay (\w+)", path.read_text())}
    known = re.findall(r'^  (\w+): "', (ROOT / "client-vscode/src/ui/wording.ts").read_text(), re.MULTILINE)
    assert named - set(known) == {"edit", "login", "setup"}  # Those are for a terminal.


def test_the_files_that_the_architecture_names_exist():
    files = [f"/{path.relative_to(ROOT).as_posix()}" for path in (ROOT / "server").rglob("*.py")]
    named = re.findall(r"`([\w/]+\.py)`", (ROOT / "docs/architecture.md").read_text())
    assert named and [name for name in named if not any(file.endswith(f"/{name}") for file in files)] == []
