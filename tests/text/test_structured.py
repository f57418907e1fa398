"""The JSON that closes a reply."""

import json

import pytest

from patchbay.text.models.replies import closing_json

VALUE = {"summary": "a } and ``` inside", "inner": {"n": [1, {"m": 2}]}}


@pytest.mark.parametrize("indent", [None, 0, 2])
@pytest.mark.parametrize("shape", [
    "@", "Done: @", 'Like {"a": 1}, so\n```json\n@\n```\n', "```json\n@", "```json\n@\n```\nAnything else?",
    '```json\n{"draft": 1}\n```\nNo:\n```\n@\n```', '<think>{"draft": 1}</think>@',
])  # fmt: skip
def test_found(shape, indent):
    assert closing_json(shape.replace("@", json.dumps(VALUE, indent=indent))) == VALUE


@pytest.mark.parametrize("reply", ["", "Done.", "[1]", '{"a": 1} is what I read.', '{"a": ', '{"a":' * 50_000], ids=len)
def test_absent(reply):
    assert closing_json(reply) is None


@pytest.mark.parametrize("shape", ["@.", "Done.\n@\nAnything else?", "```\n@\n```\nRun:\n```sh\nmake\n```"])
def test_a_report_may_be_followed_by_anything(shape):
    assert closing_json(shape.replace("@", '{"code_changes_summary": "s"}')) == {"code_changes_summary": "s"}


def test_a_part_of_a_cut_object_is_not_the_object():
    assert closing_json('{"example": {"stop": true}') is None


def test_what_json_cannot_carry_is_tolerated():
    assert closing_json('{"score": NaN, "text": "a\nb"}') == {"score": None, "text": "a\nb"}
