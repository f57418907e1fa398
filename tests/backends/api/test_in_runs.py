"""An API backend's conversation as the service holds it, with the stored turns and the copy that comes and goes."""

import json
import sys

import pytest

from patchbay.settings.trust import set_trusted
from support import mcp_server
from support.model import SUBMIT, Reply, edit
from support.partner import Talker


@pytest.fixture
def talker(project, service):
    project.commit({"a.py": "n = 1\n", "AGENTS.md": "Use tabs only.\n"})
    user = Talker(project.root, backend="claude", review="apply")
    yield user
    user.service.close()


def test_compact_is_a_turn_like_any_other(talker, service):
    service.replies = [Reply(text="Hares are quick."), Reply(text="They spoke of animals."), Reply(text="Yes.")]
    first, compacted, last = (talker.say(prompt, "ask") for prompt in ("Tell me of hares.", "/compact", "Go on."))
    assert first.slash_commands == ["compact"] and compacted.cost > 0 and last.error is None
    words = service.accepted[-1].words
    assert "They spoke of animals." in words and "Use tabs only." in words and "hares" not in words


def test_a_refinement_does_not_send_a_refused_image_again(talker, service, tmp_path):
    (tmp_path / "shot.jpg").write_bytes(b"\xff\xd8\xff\xe0 is no whole image")
    service.replies = [Reply([edit("a.py", "1", "2"), SUBMIT])]
    failed = talker.say("Make it so.", attachments=(str(tmp_path / "shot.jpg"),))
    assert "shot.jpg" in failed.error
    assert talker.service.refine(failed, "Just raise it.").result().status == "applied"
    assert len(service.refusals) == 1


@pytest.mark.parametrize("sandbox", ["none", "auto"])
def test_an_mcp_server_lasts_through_the_runs_and_sees_the_present_files(project, talker, service, sandbox):
    set_trusted(project.root, True)
    server = {"command": sys.executable, "args": [mcp_server.__file__], "allowed_tools": ["*"]}
    talker.settings |= {"sandbox": sandbox, "mcp_servers": {"s": server}}
    service.replies = [Reply([("mcp__s__surroundings", {})]), Reply()] * 2
    looked = talker.say("Look.", "ask")
    project.write({"new.py": "\n"})
    assert [(run.error, run.warnings) for run in (looked, talker.say("Look again.", "ask"))] == [(None, [])] * 2
    first, second = map(json.loads, service.accepted[-1].results)
    assert first["started"] == second["started"] and "new.py" in second["files"]
    assert not (project.root / "written-by-server").exists()
