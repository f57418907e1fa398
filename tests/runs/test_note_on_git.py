"""What git in the copy lacks is said once to the user, and once to the agent."""

from patchbay.backends import registry
from patchbay.workspace.history import archive
from support.partner import Partner


def test_both_are_told_once(project, talker, monkeypatch):
    monkeypatch.setattr(archive, "LARGEST_BYTES", -1)
    registry._registered.clear()
    partner = Partner("partner", needs_folder=True)
    project.commit({"a.py": "n = 1\n"})
    first = talker.say(path="a.py")
    second = talker.say(path="a.py")
    assert ["no history" in prompt for prompt in partner.heard] == [True, False]
    assert ["no history" in " ".join(turn.warnings) for turn in (first, second)] == [True, False]
