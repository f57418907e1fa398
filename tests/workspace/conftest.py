"""Fixtures that run a test under each sandbox."""

import pytest

from support.copies import need


@pytest.fixture
def bubblewrap(monkeypatch):
    need("bwrap", monkeypatch)
    return "bubblewrap"


@pytest.fixture(params=["none", "bubblewrap"])
def sandbox(request):
    return request.getfixturevalue("bubblewrap") if request.param == "bubblewrap" else "none"
