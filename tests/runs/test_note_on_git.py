"""What git in the copy withholds is said once to the user, and once to the agent."""

from patchbay.backends import registry
from patchbay.workspace.history import archive
from support.partner import Partner


def test_both_are_told_once(project, talker, monkeypatch):
    monkeypatch.setattr(archive, "WAIT_SECONDS", 120)
    registry._registered.clear()
    partner = Partner("partner", needs_folder=True)
    project.commit({"a.py": "n = 1\n", "test.pem": "canary"})
    first = talker.say(path="a.py")
    second = talker.say(path="a.py")
    assert ["test.pem" in prompt for prompt in partner.heard] == [True, False]
    assert ["test.pem" in " ".join(turn.warnings) for turn in (first, second)] == [True, False]
