"""A conversation is its stored turns. A live agent only remembers them better."""

import json
import threading

import pytest

from patchbay import TurnOutcome
from patchbay.errors import UsageError
from patchbay.records import FileState
from patchbay.runs.request import LineComment
from support.model import ModelServer, Reply, edit
from support.partner import Partner, Talker, until
from support.project import LINES, Project

TWO, NINE = {"a.py": ("line_2 = 2\n", "line_2 = 88\n")}, {"a.py": ("line_9 = 9\n", "line_9 = 99\n")}
BOTH = {"a.py": LINES.replace(*TWO["a.py"]).replace(*NINE["a.py"])}
PNG = b"\x89PNG\r\n\x1a\n" + bytes(20)


def new_lines(record):
    return [hunk.new_text for hunk in record.hunks]


def test_one_agent_takes_all_turns_and_is_told_nothing_twice(talker, partner, project):
    project.write({"AGENTS.md": "Use tabs."})
    partner.acts = [TurnOutcome("Ninety or nine.", cost=0.25), TurnOutcome("Nine.", cost=0.5)]
    first, second = talker.say("Which options?", "ask", path="a.py"), talker.say("Pick one.", "ask", path="a.py")
    talker.type("a.py", "line_3 = 3", "line_3 = 0")
    third = talker.say(path="a.py")
    assert len(partner.agents) == 1 and (second.cost, second.conversation_cost) == (0.5, 0.75)
    told = [[words in heard for words in ("Which options?", "Use tabs.", "line_20")] for heard in partner.heard]
    assert told == [[True, True, True], [False, False, False], [False, False, True]]
    (listed,) = talker.service.conversations([project.root], 5)
    assert (listed["runs"], listed["cost"], listed["title"]) == (
        [first.id, second.id, third.id],
        0.75,
        "Which options?",
    )


@pytest.mark.parametrize("is_dropped", [False, True])
def test_dropping_the_agent_between_turns_changes_nothing_that_the_user_sees(project, monkeypatch, is_dropped):
    project.commit({"n": "1\n"})
    replies = [
        Reply(calls=[edit("n", "1", "2")]), Reply(text="Two is the only even prime."),
        Reply(calls=[edit("n", "2", "3")]), Reply(text="Three it is."),
    ]  # fmt: skip
    with ModelServer(replies) as model:
        for name, value in model.env.items():
            monkeypatch.setenv(name, value)
        talker = Talker(project.root, backend="claude")
        first = talker.say("Pick a prime.", path="n")
        if is_dropped:
            talker.host.conversations.drop_agents()
        second = talker.service.refine(first, "An odd one.").result()
    told = model.requests[2].json["messages"]
    assert len(told) == 5
    assert all(words in json.dumps(told) for words in ("Pick a prime.", "only even prime", "An odd one."))
    assert (second.output, second.warnings, talker.get(first).status) == ("Three it is.", [], "superseded")
    assert [(hunk.old_text, hunk.new_text) for hunk in second.hunks] == [("1\n", "3\n")]
    assert talker.accept(second).status == "applied" and project.read("n") == b"3\n"


def test_a_turn_goes_on_from_the_pending_proposal_and_takes_its_place_unless_it_changes_nothing(talker, partner):
    partner.acts = [TWO, lambda _, files: files.read("a.py").data.decode(), "Nothing to do.", NINE]
    first, question, idle = talker.say(), talker.say("Why?", "ask"), talker.say()
    assert "line_2 = 88" in question.output
    assert [talker.get(run).status for run in (first, question, idle)] == ["proposed", "answered", "no_change"]
    assert new_lines(talker.say()) == ["line_2 = 88\n", "line_9 = 99\n"] and talker.get(first).status == "superseded"


def test_refining_after_a_question_means_the_proposal(talker, partner, project):
    partner.acts = [TWO]
    first, _ = talker.say(), talker.say("Why?", "ask")
    assert talker.service.find("refine", None, [project.root]).id == first.id


def test_the_agent_hears_once_of_each_thing_that_the_user_did(talker, partner):
    partner.acts = [BOTH, {"b.py": "b = 2\n"}]
    first = talker.say()
    talker.service.reject(first, [1])
    talker.service.amend(first, "a.py", LINES.replace("line_9 = 9\n", "line_9 = 97\n"))
    talker.accept(first)
    talker.type("a.py", "line_15 = 15", "line_15 = 'mine'")
    second = talker.say()
    assert all(words in partner.heard[1] for words in ("+line_2 = 88", "+line_9 = 97", "+line_15 = 'mine'"))
    talker.accept(second)
    talker.undo(second)
    talker.say()
    assert "+b = 2" in partner.heard[2] and "line_" not in partner.heard[2]
    stranger = Partner("stranger")
    talker.say(backend="stranger")
    assert all(words in stranger.heard[0] for words in ("+line_2 = 88", "+line_9 = 97", "'mine'", "+b = 2"))
    assert talker.say().backend == "stranger"


def test_an_agent_that_writes_from_memory_undoes_neither_typing_nor_an_amendment_unless_forced(talker, partner):
    from_memory = {"a.py": BOTH["a.py"]}
    partner.acts = [TWO, from_memory, from_memory]
    talker.service.amend(talker.say(), "a.py", LINES.replace("line_2 = 2\n", "line_2 = 87\n"))
    talker.type("a.py", "line_15 = 15", "line_15 = 'mine'")
    second = talker.say()
    assert new_lines(second) == ["line_2 = 87\n", "line_9 = 99\n"] and second.problems[0].code == "typing_kept"
    assert "line_15 = 15\n" in new_lines(talker.service.refine(second, None, force=True).result())


def test_a_pending_hunk_that_meets_the_users_typing_is_named_to_the_agent(talker, partner):
    partner.acts = [BOTH]
    talker.say()
    talker.type("a.py", "line_2 = 2", "line_2 = 'mine'")
    talker.say()
    assert "+line_2 = 88" in partner.heard[1].partition("not in the files")[2]


def test_a_line_comment_quotes_its_line(talker, partner):
    partner.acts = [TWO]
    first = talker.say()
    for wrong in (LineComment("a.py", 21, "Hm."), LineComment("b.py", 1, "Hm.")):
        with pytest.raises(UsageError, match="comments"):
            talker.service.refine(first, None, line_comments=[wrong])
    talker.service.refine(first, None, line_comments=[LineComment("a.py", 2, "Half of this.")]).result()
    assert "Half of this.\nThat is about line 2 of a.py, as you proposed it:\n```\nline_2 = 88" in partner.heard[1]


def breaking_off(files_to_change, error="It broke.", code="failed"):
    def act(turn, files):
        for path, (old, new) in files_to_change.items():
            state = files.read(path)
            files.write(path, type(state)(state.data.replace(old.encode(), new.encode())))
        return TurnOutcome(error=error, error_code=code, cost=0.5)

    return act


def test_the_work_of_a_failed_turn_goes_on_without_what_was_rejected_since(talker, partner):
    partner.acts = [BOTH, breaking_off({}), breaking_off({"b.py": ("1", "2")})]
    first, empty, broken = talker.say(), talker.say(), talker.say()
    assert (empty.hunks, len(broken.hunks), talker.get(first).status) == ([], 3, "proposed")
    talker.service.reject(first, [1])
    assert new_lines(talker.say()) == ["line_9 = 99\n", "b = 2\n"] and talker.get(first).status == "superseded"


@pytest.mark.parametrize(("error", "code"), [("Slow down.", "usage_limit"), ("Usage limit reached", "failed")])
def test_a_usage_limit_hands_over_the_words_and_the_work_and_says_who_pays(talker, error, code):
    program, stand_in = Partner("program", needs_folder=True), Partner("stand_in")
    talker.settings |= {"backend": "program", "fallback": ["program", "claude", "stand_in"]}
    program.acts, stand_in.acts = ["Ninety or nine.", breaking_off(TWO, error, code)], [NINE]
    talker.say("Which options?", "ask")
    run = talker.say("Raise both.")
    assert (run.status, run.backend, run.cost) == ("proposed", "stand_in", 0.5) and len(run.hunks) == 2
    assert all(words in stand_in.heard[0] for words in ("Which options?", "Ninety or nine.", "Raise both.", "a.py"))
    assert "claude could not take over" in run.warnings[0]
    assert run.problems[0].code == "handed_over" and "API key pays" in run.problems[0].message
    assert talker.say().backend == "stand_in" and len(program.turns) == 2


def test_an_ordinary_failure_hands_nothing_over(talker, partner):
    stand_in, talker.settings["fallback"], partner.acts = Partner("stand_in"), ["stand_in"], [breaking_off({})]
    assert talker.say().status == "failed" and not stand_in.turns


def test_rewinding_takes_back_code_and_words_and_keeps_the_users_edits(talker, partner):
    partner.acts = [TWO, NINE, {"b.py": "b = 2\n"}]
    talker.open("a.py")
    first, second = talker.say("Raise one."), talker.say("A wrong turn.")
    talker.accept(second)
    third = talker.say("And another.")
    talker.type("a.py", "line_15 = 15", "line_15 = 'mine'")
    assert talker.service.rewind(first).status == "proposed"
    assert talker.text("a.py") == LINES.replace("line_15 = 15", "line_15 = 'mine'")
    assert [talker.get(run).status for run in (second, third)] == ["undone", "superseded"]
    fourth = talker.say("Is it done?", "ask")
    assert "Raise one." in partner.heard[3] and "wrong turn" not in partner.heard[3] and "99" not in partner.heard[3]
    assert talker.service.conversations([talker.root], 1)[0]["runs"] == [first.id, fourth.id]
    assert "itself been rewound" in talker.service.rewind(second).error


def test_a_rewind_that_cannot_be_whole_changes_nothing(talker, partner):
    talker.settings["review"], partner.acts = "apply", ["Fine.", TWO, NINE]
    talker.open("a.py")
    first, second, _ = talker.say(), talker.say(), talker.say()
    talker.type("a.py", "line_2 = 88", "other = 'mine'")
    before, refused = talker.text("a.py"), talker.service.rewind(first)
    assert refused.problems[0].code == "conflict" and second.id in refused.error and talker.text("a.py") == before


def test_two_editors_do_not_interleave_turns(talker, partner):
    other, go_on = Talker(talker.root), threading.Event()
    partner.acts = ["Hello.", lambda *_: go_on.wait() and TWO, NINE, "Yes."]
    talker.say()
    slow = talker.start("First.")
    until(lambda: len(partner.turns) == 2)
    queued = other.start("Second.")
    until(lambda: queued.log.path.exists() and "Waiting" in queued.log.path.read_text())
    go_on.set()
    assert len(queued.result().hunks) == 2 and talker.get(slow.result()).status == "superseded"
    talker.say("Third.")
    assert "Second." in partner.heard[3]


def test_live_agents_are_bounded_in_number_and_in_idle_time(talker, partner):
    talker.settings["live_agents"] = {"count": 2}
    runs = [talker.say(f"Topic {number}.", conversation=None) for number in range(3)]
    until(lambda: [agent.is_closed for agent in partner.agents] == [True, False, False])
    talker.settings["live_agents"] = {"idle_seconds": 0.01}
    talker.say(conversation=runs[0].conversation)
    assert "Topic 0." in partner.heard[3]
    until(lambda: partner.agents[3].is_closed)


def test_a_spare_agent_takes_the_next_conversation(talker):
    program, talker.settings["backend"] = Partner("program", needs_folder=True), "program"
    talker.service.prepare(talker.root)
    until(lambda: program.agents and program.agents[0].is_prepared)
    talker.type("a.py", "line_3 = 3", "line_3 = 'late'")
    program.acts = [lambda _, files: (files.folder() / "a.py").read_text()]
    assert "'late'" in talker.say().output and len(program.agents) == 1


def test_an_unknown_conversation_or_another_projects_is_refused(talker, tmp_path):
    with pytest.raises(UsageError, match="no conversation yet"):
        talker.say(conversation="last")
    first = talker.say()
    with pytest.raises(UsageError, match=f"The latest are {first.id}"):
        talker.say(conversation="nope")
    with pytest.raises(UsageError, match="belongs to"):
        Talker(Project(tmp_path.resolve()).root).say(conversation=first.id)


def test_mentions_attach_files_with_their_unsaved_text_and_other_words_stay_words(talker, partner, project):
    project.write({"docs/read me.md": "Spaces.", "docs/c.txt": "Third."})
    talker.type("b.py", "b = 1", "b = 'unsaved'")
    talker.say('See (@b.py), @"docs/read me.md" and @docs, not @property, me@a.py or @../x.')
    heard = partner.heard[0]
    assert all(words in heard for words in ("'unsaved'", "Spaces.", "docs/c.txt"))
    assert "line_1" not in heard and "Third." not in heard


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        (".env", b"KEY=1", "kept from agents"),
        ("big.png", PNG + bytes(6 * 2**20), "limit of 5 MiB"),
        ("big.txt", b"x\n" * 2**20, "limit of 1 MiB"),
        ("a.zip", b"PK\x03\x04\x00\x00", "neither text nor"),
        ("shot.png", PNG, "cannot take images"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
@pytest.mark.parametrize("is_inside", [True, False])
def test_a_wrong_attachment_costs_nothing_and_the_conversation_goes_on(
    talker, partner, tmp_path, name, data, cause, is_inside
):
    file = (talker.root if is_inside else tmp_path) / name
    file.write_bytes(data)
    talker.say("Hello.")
    assert cause in talker.say(attachments=(str(file),)).error
    assert talker.say().status == "no_change" and len(partner.turns) == 2 and "Hello." not in partner.heard[1]


def test_an_image_that_may_have_been_refused_is_not_sent_again(talker, tmp_path):
    seeing, talker.settings["backend"] = Partner("seeing", takes_images=True), "seeing"
    (tmp_path / "shot").write_bytes(PNG)
    seeing.acts = [breaking_off({})]
    talker.service.refine(talker.say(attachments=(str(tmp_path / "shot"),)), None).result()
    assert [[image.media_type for image in turn.images] for turn in seeing.turns] == [["image/png"], []]


def test_a_follow_up_that_only_agrees_is_no_commit_subject_and_a_repair_keeps_the_first_words(talker, partner):
    def double(_, files):
        files.write("b.py", FileState(b"b = 2\n"))
        return "Done! The rate is now doubled. Nothing else changed."

    partner.acts = ["It could be doubled.", double, "It could be tripled.", double, {"b.py": "b = 3\n"}]
    talker.say("Is the rate right?", "ask")
    assert talker.say("Yes, do that.").message == "The rate is now doubled"
    talker.say("And now?", "ask", conversation=None)
    talker.settings["verify"] = {"command": "grep -q 3 b.py"}
    repaired = talker.say("Triple it")
    assert repaired.message == "Triple it" and "doubled" in repaired.dialogue[-1]["text"]
