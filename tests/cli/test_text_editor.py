"""Editing a text in the user's editor."""

from pathlib import Path

import pytest

from patchbay.cli.text_editor import edit_and_send
from patchbay.errors import PatchbayError


@pytest.fixture(autouse=True)
def drafts(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))


def refuse(text):
    raise PatchbayError("Not now.")


def test_line_ends_are_kept_and_no_file_is_left(monkeypatch, tmp_path):
    monkeypatch.setenv("EDITOR", "sed -i s/old/new/")
    assert edit_and_send("old\r\n", "a b.py", str) == "new\r\n"
    assert edit_and_send("same\n", "a.py", refuse) is None and not list(tmp_path.iterdir())


def test_a_text_that_is_refused_is_not_lost(monkeypatch):
    monkeypatch.setenv("EDITOR", "sed -i s/old/new/")
    with pytest.raises(PatchbayError, match="Not now") as refusal:
        edit_and_send("old\n", "a.py", refuse)
    assert Path(str(refusal.value).rpartition("kept in ")[2]).read_text() == "new\n"


@pytest.mark.parametrize(
    ("editor", "named"), [("false", "status 1"), ("no-such-editor", "Set EDITOR"), ("'", "Cannot")]
)
def test_an_editor_that_fails_sends_nothing(monkeypatch, editor, named):
    monkeypatch.setenv("EDITOR", editor)
    with pytest.raises(PatchbayError, match=named):
        edit_and_send("old\n", "a.py", refuse)
