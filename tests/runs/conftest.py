"""A project, an agent whose turns are functions, and a user."""

import pytest

from support.partner import Partner, Talker
from support.project import LINES


@pytest.fixture
def partner():
    return Partner("partner")


@pytest.fixture
def talker(project, partner):
    project.commit({"a.py": LINES, "b.py": "b = 1\n"})
    user = Talker(project.root)
    yield user
    user.service.close()
