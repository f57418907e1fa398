"""UTF-8 that an agent puts into a legacy file lands in that file's encoding, or is named and waits."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from patchbay.landing.intent import intended
from patchbay.records import FileChange, FileState
from patchbay.text.encoding import Encoding, declared_in
from patchbay.workspace.repository import configured_encoding

WORDS = {
    "cp1251": ("привет", "пока мир"),
    "koi8-r": ("привет", "ещё"),
    "shift_jis": ("表示となにかれた", "変更、完了"),
    "euc_jp": ("表示する", "変更"),
    "gbk": ("显示内容", "模式切换"),
    "cp949": ("안녕하세요", "완료"),
    "cp1252": ("zähler", "größe €"),
}


def landed(before, after, named=None):
    """The file's bytes, and the words of what makes it wait. A second pass must change nothing."""
    problems, change = [], FileChange("f", before and FileState(before), FileState(after))
    encoding_of = {"f": named and Encoding(named)}.get
    changes = intended([change], problems.append, encoding_of)
    assert intended(changes, lambda _: None, encoding_of) == changes
    assert {problem.code for problem in problems} <= {"needs_review"}
    return changes[0].after.data, " ".join(problem.message for problem in problems)


def as_an_agent_writes(way, encoding, before, added):
    if way == "among the old bytes":
        return before.replace(b"n = 1", b"n = 2") + added.encode()
    if way == "rightly":
        return before.replace(b"n = 1", b"n = 2") + added.encode(encoding)
    read_as = {"with U+FFFD": "utf-8", "read as Latin-1": "latin-1", "read rightly": encoding}[way]
    return (before.decode(read_as, "replace").replace("n = 1", "n = 2") + added).replace("\r\n", "\n").encode()


@pytest.mark.parametrize("way", ["among the old bytes", "rightly", "with U+FFFD", "read as Latin-1", "read rightly"])
@pytest.mark.parametrize("encoding", WORDS)
@pytest.mark.parametrize("is_named", [True, False])
def test_new_words_land_right_or_wait(way, encoding, is_named):
    old, new = WORDS[encoding]
    text = f"# {old}\r\nn = 1  # {old[::-1]}\r\n# {old[1:]}{old[0]}\r\n"
    before, kept = text.encode(encoding), text.replace("n = 1", "n = 2").encode(encoding)
    after = as_an_agent_writes(way, encoding, before, f"# {new}\r\n")
    data, doubt = landed(before, after, encoding if is_named else None)
    assert data.startswith(kept)
    if is_named or way in ("rightly", "read rightly") or (way, encoding) == ("read as Latin-1", "cp1252"):
        assert (data, doubt) == (kept + f"# {new}\r\n".encode(encoding), "")
    elif doubt:
        assert new.encode() not in data and "`f encoding=cp1251`" in doubt
    else:
        assert data == kept + f"# {new}\r\n".encode(encoding)


@pytest.mark.parametrize(("encoding", "old", "new", "waits"), [
    ("cp1251", "привет", "пока", False),
    ("cp1251", "ВВЕДИТЕ ИМЯ ПОЛЬЗОВАТЕЛЯ", "Неверный пароль", False),
    ("koi8-r", "Введите имя пользователя", "Неверный пароль", False),
    ("shift_jis", "こんにちは", "さようなら", False),
    ("shift_jis", "日本語", "変更", False),
    ("cp1251", "да", "нет", True),
    ("euc_jp", "日本語表示", "変更完了", True),
])  # fmt: skip
def test_where_nothing_names_the_encoding_the_language_tells_it(encoding, old, new, waits):
    before = f"# {old}\n".encode(encoding)
    data, doubt = landed(before, before + f"# {new}\n".encode())
    assert (data, bool(doubt)) == (before + f"# {new}\n".encode(encoding), waits)


@pytest.mark.parametrize(("encoding", "old", "new"), [
    ("cp1252", "zähler größe für", "привет"),
    ("cp1252", "it\u2019s, he\u2019s, she\u2019s, let\u2019s", "日本語"),
    ("mac-cyrillic", "Введите Имя Пользователя или пароль", "Ошибка"),
    ("iso8859-7", "τύπος περιεχομένου", "Άκυρος"),
])  # fmt: skip
def test_what_only_resembles_a_language_waits(encoding, old, new):
    before = f"# {old}\n".encode(encoding)
    assert landed(before, before + f"# {new}\n".encode())[1]


@pytest.mark.parametrize("encoding", WORDS)
def test_utf8_in_the_middle_of_an_old_word(encoding):
    old, new = WORDS[encoding]
    head, tail, new = f"# {old[:2]}", f"{old[2:]}\n", new[2:4] if encoding == "cp1252" else new[:2]
    after = head.encode(encoding) + new.encode() + tail.encode(encoding)
    data, doubt = landed((head + tail).encode(encoding), after, encoding)
    assert (data, doubt) == ((head + new + tail).encode(encoding), "")


def test_a_letter_that_the_encoding_lacks_costs_only_itself():
    data, doubt = landed("# привет\n".encode("cp1251"), "# привет\ns = 'да 中'\n".encode(), "cp1251")
    assert data == "# привет\ns = 'да \\u4e2d'\n".encode("cp1251") and "cannot hold '中'" in doubt


def test_a_moved_line_keeps_its_letters_and_lost_ones_are_named():
    before = "# zähler\na\nb\nc\n".encode("latin-1")
    assert landed(before, "a\nb\nc\n# z\ufffdhler\n".encode()) == ("a\nb\nc\n# zähler\n".encode("latin-1"), "")
    data, doubt = landed(before, "# z\ufffdhler\na\nb\nc \ufffd\n".encode())
    assert data == before.replace(b"c", b"c \\ufffd") and "lost them" in doubt


def test_bytes_with_two_readings_are_left_and_named():
    before = "# 显示\n".encode("gbk")
    data, doubt = landed(before, before + "模式\n".encode("gbk"), "gbk")
    assert data == before + "模式\n".encode("gbk") and "Look at it" in doubt


def test_a_utf8_file_stays_so_whatever_is_named_and_with_a_stray_byte():
    assert landed("é\n".encode(), "é\nя\n".encode(), "cp1251") == ("é\nя\n".encode(), "")
    before = "é ü\n".encode() + b"\xa9\n"
    assert landed(before, before + "я\n".encode()) == (before + "я\n".encode(), "")


@pytest.mark.parametrize("head", [
    "#!/bin/python\n# -*- coding: cp1251 -*-\n", '<?xml version="1.0" encoding="windows-1251"?>\n',
    '<!doctype html>\n<head>\n<meta charset="Windows-1251">\n', '@charset "windows-1251";\n',
])  # fmt: skip
@pytest.mark.parametrize("is_new", [True, False])
def test_a_file_that_is_ascii_so_far_goes_by_its_declaration(head, is_new):
    after = f"{head}пока\n"
    assert landed(None if is_new else head.encode(), after.encode()) == (after.encode("cp1251"), "")


@pytest.mark.parametrize("text", ['open(f, encoding="latin-1")', "# encoding: base64", "T = '<meta charset=koi8-r>'"])
def test_a_mention_is_no_declaration(text):
    assert declared_in(text.encode()) is None


@pytest.mark.parametrize("head", ["# coding: utf-8\n", ""])
def test_an_agent_that_changes_the_declaration_converts_the_file(head):
    after = f"{head}s = 'привет'\n".encode()
    assert landed("# coding: cp1251\ns = 'привет'\n".encode("cp1251"), after) == (after, "")


@given(st.data(), st.sampled_from(["cp1251", "shift_jis", "cp1252"]))
def test_lines_that_an_agent_could_not_read_keep_their_bytes(data, encoding):
    words = data.draw(st.lists(st.text("".join(WORDS[encoding]), min_size=1, max_size=4), min_size=1, max_size=6))
    before = "".join(f"v{n} = 0  # {word}\n" for n, word in enumerate(["", *words])).encode(encoding) + b"\x95A\n"
    old = b"v%d = 0" % data.draw(st.integers(0, len(words)))
    wanted = before.replace(old, b"other = 1")
    assert landed(before, wanted.decode(errors="replace").encode()) == (wanted, "")


@pytest.mark.parametrize(("name", "text", "found"), [
    (".gitattributes", "*.c encoding=cp1251", "cp1251"),
    ("src/.gitattributes", "*.c working-tree-encoding=SHIFT-JIS", "shift_jis"),
    (".gitattributes", "*.h encoding=cp1251", None),
    (".editorconfig", "[*]\ncharset = utf-8\n[src/**.{c,h}]\ncharset = latin1", "iso8859-1"),
    (".editorconfig", "[*]\ncharset = utf-8-bom", None),
    (".editorconfig", "charset\n[", None),
])  # fmt: skip
def test_what_the_project_says(project, name, text, found):
    project.commit({name: f"{text}\n"})
    assert configured_encoding(project.root, "src/m.c") == (found and Encoding(found))
