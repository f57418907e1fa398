"""The project's instructions reach the agent whole, and once."""

import pytest

from patchbay.backends.interface import OwnInstructions
from support.partner import Partner


def heard(talker, partner, files, path="a.py"):
    for name, text in {path: "n = 1\n", **files}.items():
        (talker.root / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(text, tuple):
            (talker.root / name).symlink_to(*text)
        else:
            (talker.root / name).write_bytes(text.encode() if isinstance(text, str) else text)
    warnings = talker.say(path=path).warnings
    return partner.heard[-1], " ".join(warnings)


@pytest.mark.parametrize(
    "files",
    [
        {"web/CLAUDE.md": "RULE"},
        {"AGENTS.md": "RULE", "CLAUDE.md": "@AGENTS.md"},
        {"AGENTS.md": "RULE", "CLAUDE.md": ("AGENTS.md",)},
        {"AGENTS.md": "RULE", "CLAUDE.md": "RULE"},
        {"AGENTS.md": "Other.", ".claude/CLAUDE.md": "RULE".encode("utf-16")},
        {"web/AGENTS.md": "See @../docs/a.md.\r\n", "docs/a.md": "@b.md", "docs/b.md": "RULE @a.md @alice"},
        {".gitignore": "*.local.md\nnotes/\n", "CLAUDE.local.md": "@notes/mine.md", "notes/mine.md": "RULE"},
        {"AGENTS.md": "A rule of ours.\n" * 5000 + "RULE"},
    ],
)
def test_they_are_sent_once(talker, partner, files):
    prompt, warnings = heard(talker, partner, files, "web/src/a.py")
    assert (prompt.count("RULE"), warnings) == (1, "")


def test_the_nearest_come_last_and_those_of_other_folders_stay_out(talker, partner):
    files = {"AGENTS.md": "ROOT", "web/AGENTS.md": "NEAR", "api/AGENTS.md": "FAR", "x.md": "CODE"}
    prompt, _ = heard(talker, partner, files | {"CLAUDE.md": "`@x.md`\n```\n@x.md\n```\n"}, "web/a.py")
    assert prompt.index("ROOT") < prompt.index("NEAR") and "FAR" not in prompt and "CODE" not in prompt


@pytest.mark.parametrize("target", [".env", "local.json", "private/a.md", "link.md", "~/notes.md"])
def test_an_import_brings_no_secret_and_says_so(talker, partner, home, target):
    (home / "notes.md").write_text("canary")
    files = {".gitignore": "local.json\n", ".patchbayignore": "private/\n", "link.md": ("local.json",)}
    files |= dict.fromkeys([".env", "local.json", "private/a.md"], "canary") | {"CLAUDE.md": f"@{target}"}
    prompt, warnings = heard(talker, partner, files)
    assert "canary" not in prompt and target.removeprefix("~") in warnings


def test_what_is_cut_is_named(talker, partner):
    prompt, warnings = heard(talker, partner, {"AGENTS.md": "Long.\n" * 40_000, "web/AGENTS.md": "NEAR"}, "web/a.py")
    assert "NEAR" in prompt and "so AGENTS.md was cut" in warnings


def test_what_an_agent_reads_by_itself_is_left_out(talker):
    own = OwnInstructions(("CLAUDE.md", "AGENTS.md"), follows_imports=True)
    reader, talker.settings["backend"] = Partner("reader", own_instructions=lambda *_: own), "reader"
    files = {"CLAUDE.md": "OWN @a.md @b.md", "a.md": "IMPORTED", "b.md": "IGNORED", ".gitignore": "b.md"}
    prompt, _ = heard(talker, reader, files | {"AGENTS.md": "SECOND"})
    assert [word in prompt for word in ("OWN", "IMPORTED", "IGNORED", "SECOND")] == [False, False, True, True]


def test_instructions_that_are_not_text_are_not_dropped_in_silence(talker, partner):
    said, warnings = heard(talker, partner, {"AGENTS.md": b"Be\0 brief.\n"})
    assert "brief" not in said and "AGENTS.md is not text" in warnings
