"""The server's text is the editor's, in every encoding."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from lsprotocol import types

from patchbay.lsp.buffers.positions import Convention, Text
from patchbay.lsp.uris import spelled_path
from support.buffer import range_at, spans_of

texts = st.lists(st.sampled_from(["a", "é", "中", "😀", "\n", "\r", "\r\n", "\f", "\u2028", "\x85"]), max_size=12).map(
    "".join
)
encodings = st.sampled_from(["utf-8", "utf-16", "utf-32"])


@given(texts, encodings, st.data())
def test_the_servers_text_equals_the_editors_after_any_edits(text, encoding, data):
    server = Text(text, Convention(encoding))
    for _ in range(4):
        places = st.sampled_from(
            [at for at in range(len(text) + 1) if text[max(at - 1, 0) : at + 1] != "\r\n" or not at]
        )
        start, end = sorted([data.draw(places), data.draw(places)])
        where, new = range_at(text, start, end, encoding), data.draw(texts)
        assert (server.offset(where.start), server.between(where)) == (start, text[start:end])
        server.change(where, new)
        text = text[:start] + new + text[end:]
        assert str(server) == text


@given(texts, texts, encodings)
def test_applying_our_edits_gives_exactly_the_target(text, target, encoding):
    ours = Text(text, Convention(encoding))
    edits = ours.edits_to(target)
    for start, end, new in spans_of(text, edits, encoding):
        text = text[:start] + new + text[end:]
    assert text == target == ours.edited(edits)


@pytest.mark.parametrize(
    ("text", "line", "character", "offset"),
    [("abc", 0, 99, 3), ("abc\r\nd", 0, 4, 3), ("😀😀\n", 1, 0, 3), ("abc", 5, 0, 3), ("", 0, 0, 0), ("😀", 0, 1, 0)],
)
def test_a_position_past_an_end_is_that_end(text, line, character, offset):
    assert Text(text, Convention()).offset(types.Position(line=line, character=character)) == offset


def test_to_some_editors_a_lone_cr_is_a_letter():
    assert Text("a\rb\nc\n", Convention(cr_ends_line=False)).offset(types.Position(line=1, character=0)) == 4


@pytest.mark.parametrize("uri", ["file:///a%20b%3B%5B%25", "file://localhost/a%20b;%5b%25", "file:/a%20b;[%"])
def test_every_spelling_of_a_uri_is_one_path(uri):
    assert str(spelled_path(uri)) == "/a b;[%"
