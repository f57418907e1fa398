"""TOML and YAML as people and their editors save them."""

import os

import pytest

from patchbay.errors import PatchbayError
from patchbay.settings.files import read_document


def read(folder, name, data):
    (folder / name).write_bytes(data.encode() if isinstance(data, str) else data)
    return read_document(folder / name)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(("name", "text"), [("a.toml", 'a = "café"\nb = 1\n'), ("a.YML", "---\na: café\nb: 1\n---\n")])
def test_encodings_and_line_ends(tmp_path, encoding, end, name, text):
    assert read(tmp_path, name, text.replace("\n", end).encode(encoding)) == {"a": "café", "b": 1}


def test_yaml_values_mean_what_they_look_like(tmp_path):
    text = "base: &base {a: 1}\non: [010, 1:30, 2025-01-02, yes, 1.5, =]\nmerged: {<<: *base, a: 2}"
    values = ["010", "1:30", "2025-01-02", True, 1.5, "="]
    assert read(tmp_path, "a.yaml", text) == {"base": {"a": 1}, "on": values, "merged": {"a": 2}}
    assert read(tmp_path, "a.yaml", "# Nothing yet.\n") == {}


@pytest.mark.parametrize(
    ("name", "data", "words"),
    [
        ("a.toml", "a = 1\nb = \u201cx\u201d", "line 2, column 5). There are curly quotes"),
        ("a.toml", 'path = "C:\\Users"', "single quotes"),
        ("a.toml", "```toml\na = 1\n```", "Markdown fence"),
        ("a.toml", "a = 1\n# café".encode("cp1252"), "(at line 2). Save it as UTF-8"),
        ("a.toml", "a = 1".encode("utf-16-le"), "Save it as UTF-8"),
        ("a.toml", "a = " + "[" * 5000, "nested too deeply"),
        ("a.yaml", "a: \u201cx\u201d", "curly quotes"),
        ("a.yaml", "a:\xa0x\nb: 1", "no-break"),
        ("a.yaml", "a:\n\xa0\xa0b: 1", "no-break"),
        ("a.yaml", "a:\n  b:\xa01", "no-break"),
        ("a.yaml", "a:\n  -\xa0b", "no-break"),
        ("a.yaml", "a:\n\tb: 1", "a tab"),
        ("a.yaml", "a: 1\na: 2", "'a' appears twice (at line 2"),
        ("a.yaml", "exclude:\n- *.key", "starts with * must be in quotes"),
        ("a.yaml", "exclude:\n- !keep", "starts with ! must be in quotes"),
        ("a.yaml", "a: !!python/name:os.getcwd", "starts with !"),
        ("a.yaml", "a: !!bool maybe", "starts with !"),
        ("a.yaml", "a: 1\n---\nb: 2", "several documents"),
        ("a.yaml", "a = 1", "`key: value`"),
        ("a.json", "{}", "neither TOML nor YAML"),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_a_fault_names_the_file_and_the_cause(tmp_path, name, data, words):
    with pytest.raises(PatchbayError) as raised:
        read(tmp_path, name, data)
    assert name in str(raised.value) and words in str(raised.value)


def test_a_fault_never_quotes_the_line(tmp_path):
    with pytest.raises(PatchbayError, match="line 1") as raised:
        read(tmp_path, "a.yaml", "TOKEN: hunter2: x")
    assert "hunter2" not in str(raised.value)


def test_what_is_no_readable_file(tmp_path):
    os.mkfifo(tmp_path / "pipe.toml")
    for name, words in (("pipe.toml", "not a regular file"), ("absent.toml", "No such file")):
        with pytest.raises(PatchbayError, match=words):
            read_document(tmp_path / name)


ALIASES = "a0: &a0 [x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 40))


@pytest.mark.parametrize(("name", "text", "cause"), [
    ("a.toml", "a." * 16000 + "a = 1", "nested too deeply"),
    ("a.toml", "[" + '"a" . ' * 100 + "a]", "nested too deeply"),
    ("a.toml", "".join(f"k{n}.a.b.c = 1\n" for n in range(20000)), "50,000"),
    ("a.yaml", ALIASES, "50,000"),
    ("a.yaml", f"a: &a {'x' * 100_000}\nb: [{'*a, ' * 100}]", "aliases"),
    ("a.yaml", "a: &a [*a]", "contains itself"),
], ids=range(6))  # fmt: skip
def test_a_small_file_that_would_be_huge_in_memory_is_refused(tmp_path, name, text, cause):
    (tmp_path / name).write_text(text)
    with pytest.raises(PatchbayError, match=cause):
        read_document(tmp_path / name)


def test_dots_in_texts_and_comments_count_for_nothing(tmp_path):
    dots = "a." * 60_000
    (tmp_path / "a.toml").write_text(f"# it's {dots}\na = '{dots}'\nb = \"\"\"\\\"\n{dots}\"\"\"\nc = '''\n'{dots}'''")
    assert list(read_document(tmp_path / "a.toml")) == ["a", "b", "c"]
