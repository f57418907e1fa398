"""What is peculiar to Codex's app server: its own files, who pays, and its sandbox."""

import json
import shlex

import pytest

from agents.cast import AGENTS, codex_edit, codex_unconfined, tool
from agents.test_live import processes
from agents.test_turns import talk_to
from patchbay.backends.programs.packages import installed_program
from support.live_programs import changed, talking_to
from support.model import Reply

CODEX = AGENTS["codex"]


def test_its_settings_stay_byte_for_byte_and_each_command_is_asked_anew(model, project, home):
    before = (home / ".codex/config.toml").read_bytes()
    with talk_to(CODEX, model, project, sandbox="none") as codex:
        codex.say("What is n?", read_only=True)
        model.replies, codex.user.answers = [codex_unconfined("touch made")] * 2, [True, True]
        assert (codex.say("Go.").error, changed(codex), len(codex.user.asked)) == (None, ["made"], 2)
    with talk_to(CODEX, model, project, sandbox="none") as again:
        assert again.say("Go on.", resume=codex.resume).error is None and "What is n?" in model.requests[-1].body
    assert (home / ".codex/config.toml").read_bytes() == before and not (home / ".codex/rules").exists()


@pytest.mark.parametrize(("env", "payer"), [({"CODEX_API_KEY": "dummy-given"}, "dummy-given"), ({}, "dummy-stored")])
def test_the_given_key_pays_and_the_stored_login_is_left_alone(model, project, home, env, payer):
    """Only with its own provider does it use a login. `openai_base_url` moves that provider to the scripted model."""
    login = json.dumps({"auth_mode": "apikey", "OPENAI_API_KEY": "dummy-stored"})
    (home / ".codex/auth.json").write_text(login)
    arguments = ["-c", f'openai_base_url="{model.url}/v1"', "-c", 'cli_auth_credentials_store="file"']
    options = {"model": "gpt-5.5", "env": env | {"TMPDIR": str(home / "tmp")}, "extra_args": arguments}
    with talking_to("codex", options, project) as codex:
        assert (codex.say("Go.").auth, model.requests[0].headers["authorization"]) == ("api_key", f"Bearer {payer}")
    assert (home / ".codex/auth.json").read_text() == login and "dummy-" not in str(codex.events)


def test_a_profile_lies_over_its_settings_and_under_extra_args(model, project, home):
    profile = 'model = "gpt-5.4"\nmodel_reasoning_effort = "high"\ndeveloper_instructions = "Be terse."\n'
    (home / ".codex/work.config.toml").write_text(profile)
    options = {"model": "", "profile": "work", "extra_args": ["-c", 'model_reasoning_effort="low"']}
    with talk_to(CODEX, model, project, options) as codex:
        outcome = codex.say("Go.")
    sent = model.requests[0].json
    assert (outcome.model, sent["model"], sent["reasoning"]["effort"]) == ("gpt-5.4", "gpt-5.4", "low")
    assert "Be terse." in model.requests[0].body and outcome.cost > 0
    with talk_to(CODEX, model, project, {"profile": "absent"}) as codex:
        assert "absent.config.toml" in codex.say("Go.").error


def test_its_sandbox_needs_no_permission_in_a_question_or_an_edit(model, project):
    with talk_to(CODEX, model, project) as codex:
        model.replies = [CODEX.shell("touch early")]
        assert (codex.say("What is n?", read_only=True).error, changed(codex)) == (None, ["early"])
        model.replies = [CODEX.shell("touch made"), *codex_edit(project.root / "a.py", "n = 1", "n = 2")]
        assert (codex.say("Go.").error, changed(codex)) == (None, ["a.py", "early", "made"])
    assert codex.warnings == codex.user.asked == []


def test_a_command_that_it_left_running_ends_with_the_turn(model, project):
    model.replies = [
        tool("exec_command", cmd="while :; do echo >> ticks; sleep 0.01; done", yield_time_ms=250),
        Reply(),
    ]
    with talk_to(CODEX, model, project) as codex:
        assert (codex.say("Go.").error, changed(codex)) == (None, ["ticks"])
        codex.say("Go on.")
        assert not [each for each in processes(project) if "ticks" in " ".join(each.cmdline())]


def test_where_it_falls_back_to_read_only_its_edits_still_need_no_answer(model, project, home):
    """As on Windows. Here its request is changed on the way."""
    shim = home / "codex"
    program = shlex.quote(installed_program("codex"))
    shim.write_text(f'#!/bin/bash\nexec {program} "$@" < <(sed -u s/workspace-write/read-only/)\n')
    shim.chmod(0o755)
    with talk_to(CODEX, model, project, {"cli_path": str(shim)}) as codex:
        model.replies = codex_edit(project.root / "a.py", "n = 1", "n = 2")
        assert (codex.say("Go.").error, changed(codex), codex.user.asked) == (None, ["a.py"], [])
