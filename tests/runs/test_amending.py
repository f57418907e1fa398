"""A proposal that the user works on: amendments, the verdict's staleness, checking again, and the formatter."""

import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from patchbay.errors import PatchbayError, UsageError
from patchbay.landing.proposal import Proposal, amended
from patchbay.records import FileChange, FileState
from support.project import LINES

RUFF = str(Path(sys.executable).with_name("ruff"))


def with_values(text=LINES, **values):
    for name, value in values.items():
        text = text.replace(f"{name} = {name[5:]}\n", f"{name} = {value}\n")
    return text


def states(record):
    return [(hunk.id, hunk.new_text.strip(), hunk.state) for hunk in record.hunks]


@pytest.mark.parametrize("shows_rejected", [False, True])
def test_decided_hunks_stay_decided_and_keep_their_numbers(talker, project, shows_rejected):
    run = talker.change({"a.py": with_values(line_4="'a'", line_8="'b'", line_12="'c'", line_16="'d'")})
    talker.accept(run, 2)
    talker.service.reject(run, [3])
    wanted = with_values(line_1="'new'", line_8="'b'", line_9="'next'", line_16="'e'")
    run = talker.service.amend(run, "a.py", with_values(wanted, line_12="'c'") if shows_rejected else wanted)
    assert states(run) == [
        (5, "line_1 = 'new'", "pending"), (2, "line_8 = 'b'", "applied"), (6, "line_9 = 'next'", "pending"),
        (3, "line_12 = 'c'", "rejected"), (4, "line_16 = 'e'", "pending"),
    ]  # fmt: skip
    assert talker.accept(run, 6).status == "proposed" and talker.accept(run).status == "applied"
    assert project.read("a.py").decode() == wanted
    talker.finish()
    assert project.blob("HEAD", "a.py").decode() == wanted
    assert talker.undo(run).status == "undone" and project.read("a.py").decode() == LINES


def test_what_cannot_be_amended_is_refused_and_nothing_is_lost(talker):
    run = talker.change({"a.py": with_values(line_4="'a'", line_8="'b'"), "c.bin": b"\0\1"})
    talker.accept(run, 1)
    assert "Hunk 1 is decided" in talker.service.amend(run, "a.py", with_values(line_4="'z'")).error
    assert "not text" in talker.service.amend(run, "c.bin", "text").error
    with pytest.raises(UsageError, match="Unknown `path`"):
        talker.service.amend(run, "../b.py", "")
    assert (talker.get(run).revision, talker.get(run).error) == (1, None)


def test_an_amendment_keeps_the_files_form_and_can_take_a_file_out(talker, project):
    project.commit({"w.txt": "é\r\nb\r\n".encode("utf-16")})
    run = talker.change({"b.py": None, "new.py": "n = 1\n", "w.txt": "é\r\nc\r\n".encode("utf-16")})
    for path, text in {"b.py": "b = 1\n", "new.py": "n = 2\n", "w.txt": "\ufeffé\nd\n"}.items():
        run = talker.service.amend(run, path, text)
    assert ([hunk.id for hunk in run.hunks], run.files_changed) == ([2, 3], ["new.py", "w.txt"])
    talker.accept(run)
    assert [project.read(name) for name in ("b.py", "new.py")] == [b"b = 1\n", b"n = 2\n"]
    assert project.read("w.txt") == "é\r\nd\r\n".encode("utf-16")


edits = st.dictionaries(st.integers(0, 11), st.lists(st.sampled_from("xyz"), max_size=2), max_size=5)


@given(edits, edits, st.sets(st.integers(1, 4)))
def test_any_amendment_gives_hunks_that_add_up_and_leave_the_decided_ones_alone(first, second, decided):
    def state(changes):
        return FileState("".join(f"{w}{n}\n" for n in range(12) for w in changes.get(n, "a")).encode())

    proposal = Proposal.of([FileChange("f", state({}), state({0: "q", **first}))])
    decided &= proposal.numbered.keys()
    try:
        revised = amended(proposal, 0, state({0: "q", **first, **second}).data.decode(), decided)
    except PatchbayError:
        assert decided and second
        return
    assert len(revised.numbered) == len(revised.parts) and revised.select(decided) == proposal.select(decided)
    assert revised.select(revised.numbered) == revised.changes


@pytest.fixture
def checked(talker, partner):
    talker.settings["verify"] = {"command": "grep -q \"line_4 = 'a'\" a.py"}
    partner.acts = [{"a.py": with_values(line_4="'a'", line_8="'b'")}]
    run = talker.say()
    assert (run.verification.passed, run.verification.stale) == (True, False)
    return run


def verdict(talker, run):
    found = talker.service.find("show", run.id, []).verification
    return found.passed, found.stale


@pytest.mark.parametrize("cause", ["amend", "reject"])
def test_a_verdict_goes_stale_until_it_is_checked_again(talker, checked, cause):
    if cause == "amend":
        talker.service.amend(checked, "a.py", with_values(line_4="'z'"))
    else:
        talker.service.reject(checked, [1])
    assert verdict(talker, checked) == (True, True)
    assert talker.service.check(checked).error is None
    assert verdict(talker, checked) == (False, False)
    assert talker.accept(checked).verification.stale is False


def test_typing_makes_it_stale_and_accepting_a_part_does_not(talker, checked):
    talker.accept(checked, 2)
    assert verdict(talker, checked) == (True, False)
    talker.type("a.py", "line_15 = 15", "line_15 = 0")
    assert verdict(talker, checked) == (True, True)
    talker.type("a.py", "line_15 = 0", "line_15 = 15")
    assert verdict(talker, checked) == (True, False)
    talker.type("a.py", "line_15 = 15", "line_15 = 1")
    talker.service.check(checked)
    assert verdict(talker, checked) == (True, False)


def test_checking_names_what_is_in_the_way(talker, checked):
    talker.type("a.py", "line_4 = 4", "mine = 0")
    assert talker.service.check(checked).problems[0].code == "conflict"
    talker.settings["verify"] = {}
    assert "Set verify.command" in talker.service.check(checked).error


def test_the_formatter_shapes_the_change_and_nothing_else(talker, partner, project):
    start = "import os\nimport sys\n\nugly   = 'kept'\n\n\ndef f():\n    return os, sys\n"
    project.commit({"c.py": start, "other.py": "x   = 1\n"})
    talker.settings["verify"] = {
        "format": f"{RUFF} check -qn --select I --fix .; {RUFF} format -qn .",
        "command": "true",
    }
    partner.acts = [
        {"c.py": start.replace("sys\n\n", "sys\nimport abc\n\n").replace("os, sys", "abc,'x'"), "n.py": "n=1"}
    ]
    run = talker.say()
    assert (run.files_changed, run.verification.stale, talker.accept(run).status) == (
        ["c.py", "n.py"],
        False,
        "applied",
    )
    assert project.read("c.py").decode() == "import abc\n" + start.replace("os, sys", 'abc, "x"')
    assert project.read("n.py") == b"n = 1\n"


def test_a_formatter_that_fails_is_a_warning(talker, partner):
    talker.settings["verify"], partner.acts = {"format": "echo no config; exit 2"}, [{"b.py": "b=2\n"}]
    run = talker.say()
    assert run.status == "proposed" and "no config" in run.warnings[0]
