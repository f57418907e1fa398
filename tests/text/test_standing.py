"""Runs that rewrite one another's lines are still committed exactly."""

import itertools

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from patchbay.text.survivors import stages


@st.composite
def histories(draw):
    """A committed text, then the text after each of some runs."""
    numbers = itertools.count()
    lines = st.lists(st.sampled_from(["\n", "}\n", None, None]), max_size=4)
    versions = [[]]
    for _ in range(draw(st.integers(2, 5))):
        text = list(versions[-1])
        for _ in range(draw(st.integers(1, 3))):
            start = draw(st.integers(0, len(text)))
            text[start : start + draw(st.integers(0, 3))] = [line or f"{next(numbers)}\n" for line in draw(lines)]
        versions.append(text)
    return versions[1:]


@settings(max_examples=200)
@given(histories(), st.data())
def test_whichever_version_is_committed_the_rest_leads_to_the_saved_file(versions, data):
    committed = data.draw(st.sampled_from(versions))
    found = stages(list(itertools.pairwise(versions)), versions[-1], committed)
    assert found[-1].result == versions[-1] and not any(stage.users for stage in found)
    done = max(index for index, version in enumerate(versions) if version == committed)
    assert [stage.result for stage in found] == [committed] * done + versions[done + 1 :]


@given(histories(), st.integers(0, 9))
def test_the_users_line_stays_out_and_a_discarded_session_commits_nothing(versions, place):
    changes, first, last = list(itertools.pairwise(versions)), versions[0], versions[-1]
    assert all(stage.result == first for stage in stages(changes, first, first))
    assert "mine\n" not in stages(changes, [*last[:place], "mine\n", *last[place:]], first)[-1].result


@pytest.mark.parametrize(
    ("committed", "before", "after", "users", "result"),
    [
        ("a|1|b", "a|5|b", "a|6|b", "a|5|b", "a|6|b"),
        ("a|1|b", "a|5|b", "a|5|x|b", None, "a|1|x|b"),
        ("a|1|b", "a|5|b", "a|x|5|b", None, "a|x|1|b"),
        ("a", "import os|a", "import os|import re|a", None, "import re|a"),
        ("a", "a|def f:| one", "a|def f:| one| two", "a|def f:| one", "a|def f:| one| two"),
        ("a", "u|v|a|w", "u|x|v|a|w", "u|v|a", "u|x|v|a"),
        ("a|b", "a|u|b", "a|b", None, "a|b"),
    ],
)
def test_when_a_change_rests_on_the_users_lines(committed, before, after, users, result):
    def lines(text):
        return text and [f"{line}\n" for line in text.split("|")]

    assert stages([(lines(before), lines(after))], lines(after), lines(committed)) == [(lines(users), lines(result))]


@pytest.mark.parametrize(
    ("committed", "after", "kept"),
    [
        ("b|end|}|mid|c", "end|end|end|mid|x", "b|end|}|mid|x"),
        ("}|b||end|c|mid|d", "x||y|}|end|c|mid|z", "}|b||end|c|mid|z"),
        ("end|b|mid|c", "}|x|}|end|end|mid|c", "end|b|mid|c"),
    ],
)
def test_nothing_of_a_discarded_hunk_is_committed_for_looking_like_its_neighbours(committed, after, kept):
    committed, after, kept = ([f"{line}\n" for line in text.split("|")] for text in (committed, after, kept))
    assert stages([(committed, after)], [*kept, "mine\n"], committed)[0].result == kept
