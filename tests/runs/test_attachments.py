"""What comes with the user's words, and for how long."""

import pytest

from patchbay import TurnOutcome
from patchbay.errors import PatchbayError
from support.model.strict import PNG
from support.partner import Partner


@pytest.fixture
def partner():
    return Partner("partner", takes_images=True)


@pytest.fixture
def shot(tmp_path):
    (tmp_path / "shot.png").write_bytes(PNG)
    return tmp_path / "shot.png"


def retold_images(partner):
    return [image.data for image in partner.turns[-1].told(remembers=False)[1]]


@pytest.mark.parametrize("event", ["restart", "rewind", "hand-over", "refinement"])
def test_they_last_as_long_as_the_conversation(talker, partner, project, shot, tmp_path, event):
    (notes := tmp_path / "notes.txt").write_text("Buy marmalade\n")
    first = talker.say(attachments=(str(shot), str(notes)))
    shot.unlink(), notes.unlink()
    if event == "rewind":
        talker.say("And @b.py")
        talker.service.rewind(first)
    elif event == "hand-over":
        partner = Partner("other", takes_images=True)
    talker.service.host.conversations.drop_agents()
    if event == "refinement":
        later = talker.service.refine(first, "Again.").result()
    else:
        later = talker.say(backend="other" if event == "hand-over" else None)
    assert later.error is None and retold_images(partner) == [PNG]
    assert partner.heard[-1].count("Buy marmalade") == 1 and "b = 1" not in partner.heard[-1]


def test_an_agent_that_remembers_them_is_not_sent_them_again(talker, partner, shot):
    talker.say("See @b.py", attachments=(str(shot),)), talker.say()
    assert "b = 1" not in partner.heard[-1] and not partner.turns[-1].images


def test_what_was_refused_or_is_excluded_by_now_is_not_retold(talker, partner, shot):
    partner.acts = [TurnOutcome(error="A broken image.")]
    talker.say("See @b.py", attachments=(str(shot),))
    talker.settings["exclude"] = ["b.py"]
    talker.say()
    assert "b = 1" not in partner.turns[-1].retold and not retold_images(partner)


def test_a_backend_without_images_goes_on_and_says_so(talker, shot):
    talker.say(attachments=(str(shot),))
    blind = Partner("blind")
    assert "works without them" in talker.say(backend="blind").warnings[0] and not retold_images(blind)


def test_steering_brings_text_at_once_and_an_image_in_the_next_turn(talker, partner, project, shot):
    project.write({".env": "KEY=1\n"})
    heard = []

    def steered(turn, _):
        record = talker.service.find("show", turn.run_id, [talker.root])
        talker.service.steer(record, "Follow @b.py"), talker.service.steer(record, "", files=[str(shot)])
        with pytest.raises(PatchbayError, match="exclude"):
            talker.service.steer(record, "And @.env")
        heard.extend(turn.user.take_steering())
        return "Done."

    partner.acts = [steered]
    (run := talker.start()).result(), run.follow_up.result()
    assert len(heard) == 1 and "b = 1" in heard[0] and run.record.dialogue[-1]["text"] == "Follow @b.py"
    assert [image.data for image in partner.turns[-1].images] == [PNG]


UNSPACED = ["先看@b.py再说", "看 @b.py，然后", "@b.pyを読んで", "「@b.py」を", "见（@b.py）。", "@b.py을 봐"]  # noqa: RUF001


@pytest.mark.parametrize("words", [*UNSPACED, "@a.py,@b.py", "@b.py:1"])
def test_a_mention_needs_no_spaces(talker, partner, words):
    talker.say(words)
    assert "b = 1" in partner.heard[0]


def test_an_ignored_file_can_be_named_and_an_excluded_one_cannot(talker, partner, project):
    project.write({".gitignore": "logs/\n.env\n", "logs/a.log": "Out of jam\n", "logs/.env": "KEY=1\n", ".env": "A=1"})
    (project.root / "logs/link.log").symlink_to("../.env")
    assert talker.say("See @logs/a.log").error is None and "Out of jam" in partner.heard[0]
    assert all("exclude" in talker.say(f"See @logs/{name}").error for name in (".env", "link.log"))
    assert len(partner.heard) == 1


@pytest.mark.parametrize(("words", "attached"), [("@big.txt:70000-70001", ""), ("See", "big.txt#L70000:70001")])
def test_some_lines_of_a_large_file(talker, partner, project, words, attached):
    project.write({"big.txt": "".join(f"the line number {n}.\n" for n in range(1, 100_000))})
    talker.say(words, attachments=(f"{project.root}/{attached}",) if attached else ())
    assert partner.heard[0].count("the line number") == 2 and "number 70001." in partner.heard[0]
