"""What a review in any editor rests on: lenses, places, reopening, findings and the settings in force."""

import json

import pytest
from lsprotocol import types
from pygls.exceptions import JsonRpcException

from support.editor import until
from support.project import LINES


def lenses(editor, name):
    document = types.TextDocumentIdentifier(editor.uri(name))
    return editor.request(types.TEXT_DOCUMENT_CODE_LENS, types.CodeLensParams(document))


def test_a_lens_starts_one_run_and_takes_out_its_comment_but_not_the_older_one_below(project, start):
    project.commit({"b.py": "# The rate.\nb = 1\n"})
    editor = start("sed -i s/1/2/ b.py", review="preview")
    editor.type("b.py", "# The", "# AI: double it\n# and no more\n# The")
    (lens,) = lenses(editor, "b.py")
    run = editor.choose(lens, wait=False)
    assert editor.choose(lens)["id"] == editor.choose(lens)["id"] == run["id"]
    assert run["prompt"].startswith("double it\nand no more")
    editor.command("accept")
    assert editor.text("b.py") == "# The rate.\nb = 2\n"


@pytest.mark.parametrize("typed", ["# AI: double it\nb = 1", "# AI: double\n# it\nb = 1", "b = 1  # double it AI!"])
def test_a_prompt_on_the_changed_line_is_no_work_of_the_users(project, start, typed):
    editor = start("sed -i s/1/2/ b.py")
    editor.type("b.py", "b = 1", typed)
    editor.choose(*lenses(editor, "b.py"))
    editor.save_all()
    assert editor.command("finishSession")["error"] is None
    assert project.blob("main", "b.py") == b"b = 2\n"


def test_two_comments_that_say_the_same_start_a_run_each(project, start):
    project.commit({"b.py": "# AI: raise it\nb = 1\n\n# AI: raise it\nc = 1\n"})
    editor = start("sed -i s/1/2/ b.py", review="preview")
    editor.open("b.py")
    assert len({editor.choose(lens)["id"] for lens in lenses(editor, "b.py")}) == 2


def test_a_heading_is_no_prompt(project, start):
    project.commit({"notes.md": "# AI: a survey\n\n* AI: the second\n\n<!-- AI: shorten this -->\n"})
    editor = start()
    editor.open("notes.md")
    assert [lens.range.start.line for lens in lenses(editor, "notes.md")] == [4]


def test_a_rejected_hunk_is_reopened_but_not_an_undone_one(start):
    editor = start(review="preview")
    run = editor.edit("a.py")
    editor.command("reject")
    (action,) = (found for title, found in editor.actions("a.py", "line_1 ").items() if "Reopen the 2" in title)
    assert editor.choose(action)["status"] == "proposed"
    editor.command("reject", hunks=[1])
    editor.command("accept")
    assert editor.command("undo")["status"] == "undone"
    assert "redo it" in editor.command("reopen", id=run["id"], hunks=[2])["error"]
    assert [hunk["state"] for hunk in editor.command("reopen")["hunks"]] == ["pending", "rejected"]
    editor.command("accept")
    assert editor.command("redo")["status"] == "applied"
    assert editor.text("a.py") == LINES.replace("= 5\n", "= 50\n").replace("= 15\n", "= 150\n")


def test_places_follow_the_typing(start):
    editor = start("sed -i 's/= 5$/= 50/; s/= 15$/= 15\\nnew = 1/' a.py", review="preview", ours=True)
    run = editor.edit("a.py")
    editor.type("a.py", "line_1 =", "mine = 1\nline_1 =")
    editor.type("a.py", "line_6 =", "below = 1\nline_6 =")
    places = editor.request("patchbay/places", {"uri": editor.uri("a.py")})
    assert [tuple(place.values()) for place in places] == [
        (run["id"], 1, 5, 6),
        (run["id"], 2, 17, 17),
    ]


def test_a_refinement_knows_what_it_took_over(start):
    editor = start("grep -q 50 a.py && echo more >> a.py || sed -i 's/= 5$/= 50/' a.py", review="preview", ours=True)
    editor.edit("a.py")
    editor.type("a.py", "line_1 =", "mine = 1\nline_1 =")
    sides = editor.request("patchbay/contents", {"id": editor.command("refine", feedback="More")["id"], "path": "a.py"})
    assert sides["earlier"] == "mine = 1\n" + LINES.replace("= 5\n", "= 50\n")
    assert sides["after"] == sides["earlier"] + "more\n"


@pytest.mark.parametrize("ours", [False, True])
def test_findings_are_diagnostics_that_follow_their_lines_and_offer_a_fix(start, ours):
    editor = start("echo 'a.py:5: error: Too small.'; echo 'a.py:9: note: Odd.'", ours=ours)

    def shown():
        return [
            (found.range.start.line, found.message) for found in editor.client.diagnostics.get(editor.uri("a.py"), [])
        ]

    editor.type("a.py", "line_1 =", "first =")
    editor.choose(editor.actions("a.py", "first")["Patchbay: Review uncommitted changes"])
    until(lambda: shown() == [(4, "Too small."), (8, "Odd.")])
    fixes = editor.actions("a.py", "line_5", diagnostics=editor.client.diagnostics[editor.uri("a.py")][:1])
    assert 'Patchbay: Fix "Too small."' in fixes
    editor.type("a.py", "line_5 = 5\n", "line_5 = 500\nmore = 1\n")
    until(lambda: shown() == [(9, "Odd.")])
    editor.choose(fixes["Patchbay: Dismiss the review's findings"])
    until(lambda: shown() == [])


def test_a_conflict_offers_its_resolution(project, start):
    project.write({"b.py": "a = 0\n<<<<<<< HEAD\nb = 1\n=======\nb = 2\n>>>>>>> other\n"})
    editor = start("printf 'a = 0\\nb = 3\\n' > b.py")
    assert "Patchbay: Resolve this conflict" not in editor.actions("b.py", "a = 0")
    editor.choose(editor.actions("b.py", "b = 2")["Patchbay: Resolve this conflict"])
    assert editor.text("b.py") == "a = 0\nb = 3\n"


def test_the_status_names_the_setting_that_decides(start, home):
    (file := home / ".config/patchbay/config.toml").parent.mkdir(parents=True)
    file.write_text('backend = "claude"\n[backends.claude]\nmodel = "own"\n')
    editor = start(backend=None, auth_mode="api_key", backends={"claude": {"auth_mode": "bedrock"}})
    assert editor.command("status")["in_force"] == {
        "backend": {"value": "claude", "key": "backend", "source": str(file)},
        "git.mode": {"value": "session", "key": "git.mode", "source": None},
        "model": {"value": "own", "key": "backends.claude.model", "source": str(file)},
        "auth_mode": {"value": "bedrock", "key": "backends.claude.auth_mode", "source": "the editor's settings"},
    }


def test_a_teams_inputs_are_listed(project, start):
    project.write({"team.yaml": json.dumps({"inputs": {"size": 3, "name": None}, "agents": [], "tasks": []})})
    editor = start(ours=True)
    assert editor.request("patchbay/teamInputs", {"uri": editor.uri("team.yaml")}) == {"size": "3", "name": None}
    with pytest.raises(JsonRpcException, match=r"b\.py"):
        editor.request("patchbay/teamInputs", {"uri": editor.uri("b.py")})


def test_an_undo_of_committed_work_and_a_run_that_is_committed_in_part_count_as_unfinished(project, start):
    editor = start()
    editor.edit("a.py")
    editor.save_all()
    project.commit({"a.py": LINES.replace("= 5\n", "= 50\n")})
    project.write({"a.py": editor.text("a.py")})
    assert editor.command("status")["unfinished"] == 1
    editor.command("finishSession")
    editor.command("undo")
    editor.save_all()
    assert editor.command("status")["unfinished"] == 1
    editor.command("redo")
    editor.save_all()
    assert editor.command("status")["unfinished"] == 0


def test_a_decision_renews_only_the_marks_of_its_own_file(project, start):
    project.commit({f"m{number}.py": "n = 1\n" for number in range(5)})
    editor = start("sed -i s/1/2/ m*.py", review="preview")
    editor.command("edit", prompt="Everywhere.")
    until(lambda: len(editor.client.diagnostics) == 5)
    editor.client.diagnostics.clear()
    editor.command("accept", hunks=[2])
    assert {uri: len(marks) for uri, marks in editor.client.diagnostics.items()} == {editor.uri("m1.py"): 0}


def test_a_plain_editor_reviews_during_the_check_and_cannot_accept_a_replaced_revision(start, tmp_path):
    check = f"echo at work; while [ ! -e {tmp_path}/go ]; do sleep .02; done; ! grep -q '= 50$' a.py"
    script = "grep -q '= 50$' a.py && sed -i 's/= 50$/= 51/' a.py || sed -i 's/= 5$/= 50/; s/= 15$/= 150/' a.py"
    editor = start(script, review="preview", verify={"command": check})
    run = editor.edit("a.py", wait=False)
    first = editor.page(".diff")
    assert "The check is running" in first.read_text()
    assert "Patchbay: Accept this hunk (1 of 2)" in editor.actions(first, "+line_5")
    (tmp_path / "go").touch()
    assert editor.record(run)["revision"] == 2
    for refused in (
        editor.choose(editor.actions(first, "+line_5")["Patchbay: Accept this hunk (1 of 2)"]),
        editor.command("reject", uri=editor.uri(first)),
    ):
        assert refused["problems"][0]["code"] == "revision_replaced" and editor.text("a.py") == LINES
    second = editor.page("-2.diff")
    assert editor.command("accept", uri=editor.open(second))["status"] == "applied"
    editor.choose(editor.actions(second, "+line_15")["Patchbay: Undo this hunk (2 of 2)"])
    assert editor.text("a.py") == LINES.replace("= 5\n", "= 51\n") and not editor.questions


def test_the_remedies_of_finishing_are_code_actions(project, start):
    editor = start(verify={"command": "! grep -q '= 50$' a.py || grep -q mine b.py"})
    editor.type("b.py", "b = 1", "mine = 1")
    editor.edit("a.py")
    editor.save_all()
    assert editor.command("finishSession")["problems"][0]["code"] == "check_fails"
    (anyway,) = (found for title, found in editor.actions("b.py", "mine").items() if "Commit Anyway" in title)
    assert editor.choose(anyway)["commits"] == [project.git("rev-parse", "HEAD")]
