"""The invariants of a commit, on seeded histories. The judge is a reader of these little programs, not the gate's."""

import copy
import itertools
import re
from random import Random

import pytest
import yaml

from patchbay.text.tracking.gate import formatted_within
from patchbay.text.tracking.shares import Batch, LandedText, TrackedText

# A leaf, and the lines that open and close a block. Lua and Vue have no grammar here.
FORMS = {
    "a.yml": ("{}: 1", "{}:", ""),
    "a.py": ("{}()", "if {}:", ""),
    "a.rb": ("{}()", "if {}", "end"),
    "a.js": ("{}();", "if ({}) {{", "}}"),
    "a.jsx": ("<{} />", "<{}>", "</{}>"),
    "a.lua": ("{}()", "if {} then", "end"),
    "a.vue": ("<{} />", "<{}>", "</{}>"),
}


def lines(text):
    return [f"{line}\n" for line in text.split("|")] if text else []


def commit(path, head, landed, saved, **batch):
    """The text, and the doubts that make it wait."""
    text = TrackedText(path, head, [LandedText("run", head, landed)], saved, head)
    share = text.share_of(Batch({"run"}, **batch))
    return (text.lines(share.versions), share.doubts) if share.is_left else (head, set())


def table(entries, width):
    rows = (", ".join(entries[start : start + width]) for start in range(0, len(entries), width))
    return ["const a = [\n", *(f"  {row},\n" for row in rows), "];\n"]


@pytest.mark.parametrize("path", ["a.ts", "a.txt"])
def test_a_table_that_was_filled_anew_keeps_exactly_its_entries(path):
    for chance in map(Random, range(80)):
        values = chance.choice([["0", "1"], ["0", "1", "10", "255"], ["1", "-1", "[1]"]])
        old = chance.choices(values, k=60)
        start, width = chance.randrange(0, 60, 6), chance.randint(4, 14)
        new = [*old[:start], *chance.choices(values, k=6), *old[start + chance.choice([0, 6, 12]) :]]
        head, landed, saved = table(old, 6), table(new, 6), table(new, width)
        text, doubts = commit(path, head, landed, [*saved, "mine();\n"])
        assert not doubts
        for found in (text, formatted_within(path, head, landed, saved)):
            assert "".join(found).split() == "".join(landed).split()


def tree(chance, numbers, depth=0):
    names = [f"n{next(numbers)}" for _ in range(chance.randint(1, 3))]
    return [(name, tree(chance, numbers, depth + 1) if depth < 2 and chance.random() < 0.5 else []) for name in names]


def edited(chance, nodes, name):
    """With one node added, removed or dissolved, or some wrapped in a new one."""
    row = nodes = copy.deepcopy(nodes)
    while (children := row[index := chance.randrange(len(row))][1]) and chance.random() < 0.7:
        row = children
    node, new = row[index], (name, [(f"{name}_child", [])] * chance.randint(0, 1))
    options = [[new, node], [node, new], [(name, [node])], children or [node], [] if row[1:] else [node]]
    row[index : index + 1] = chance.choice(options)
    return nodes


def written(path, nodes, step, margin=""):
    leaf, opening, closing = FORMS[path]
    for name, children in nodes:
        yield f"{margin}{(opening if children else leaf).format(name)}\n"
        yield from written(path, children, step, margin + step)
        yield from [f"{margin}{closing.format(name)}\n"] if children and closing else []


def parents(path, text):
    """Each name with that of its parent. Fails where the text does not parse."""
    leaf, opening, closing = FORMS[path]
    found, blocks, margins = set(), [], [0]
    for line in text:
        code, margin = line.strip(), len(line) - len(line.lstrip())
        if closing and blocks and code == closing.format(blocks[-1]):
            blocks.pop()
            continue
        if not closing and len(margins) == len(blocks):
            assert margin > margins[-1], "an empty block"
            margins.append(margin)
        while not closing and margin != margins[-1]:
            assert margin < margins.pop(), "out of line"
            blocks.pop()
        (name,) = re.findall(r"n\d+|root|agents\w*|mine\w*", code)
        assert code in (leaf.format(name), opening.format(name))
        found.add((name, blocks[-1] if blocks else None))
        blocks += [name] * (code == opening.format(name))
    assert not blocks if closing else len(margins) > len(blocks)
    return found


@pytest.mark.parametrize("path", FORMS)
def test_a_commit_parses_and_gives_nothing_a_new_parent(path):
    waited = 0
    for chance in map(Random, range(80)):
        old = tree(chance, itertools.count())
        new = edited(chance, old, "agents")
        first, second = (" " * width for width in chance.choice([(2, 2), (4, 2), (2, 4)]))
        versions = ((old, first), (new, first), (new, second), (edited(chance, new, "mine"), second))
        head, landed, relaid, saved = (list(written(path, [("root", nodes)], step)) for nodes, step in versions)
        text, doubts = commit(path, head, landed, relaid)
        assert not doubts and parents(path, text) == parents(path, landed)
        assert parents(path, formatted_within(path, head, landed, relaid)) == parents(path, landed)
        text, doubts = commit(path, head, landed, saved)
        waited += bool(doubts)
        assert doubts or parents(path, text) <= parents(path, head) | parents(path, landed) | parents(path, saved)
    assert waited < 8


def test_lines_stay_below_a_parent_that_you_removed_but_did_not_commit():
    landed = lines("top:|  a: 1|  # Why.|  b: 2")
    assert commit("a.yml", lines("top:|   a: 1|   b: 1"), landed, lines("a: 1|# Why.|b: 2")) == (landed, set())


def test_a_script_in_yaml_keeps_its_own_indentation():
    def workflow(step, command):
        return ["a:\n", f"{step}run: |\n", *lines(f"{step * 2}if b; then|{step * 2}  {command}|{step * 2}fi")]

    head, landed, saved = workflow("  ", "make"), workflow("  ", "make all"), workflow("    ", "make all")
    text, doubts = commit("a.yml", head, landed, [*saved, "mine: 1\n"])
    assert not doubts and yaml.safe_load("".join(text)) == yaml.safe_load("".join(landed))


@pytest.mark.parametrize(("head", "landed", "saved"), [
    # The agent only removed something.
    ("f(|  one,|  two,|  three,|  four,|)", "f(|  one,|  two,|  three,|)", "f(two, three)"),
    # The word that the user removed stands in the agent's line too.
    ("f(|  one,|  two,|)", "f(|  one,|  two,|  g(one),|)", "f(two, g(one))"),
])  # fmt: skip
def test_a_change_waits_if_a_formatter_joined_it_with_a_line_that_you_removed(head, landed, saved):
    assert commit("a.js", *map(lines, (head, landed, saved))) == (lines(saved), {"crossed"})


@pytest.mark.parametrize(("path", "head", "landed", "saved"), [
    ("a.py", "if b:|  c()", "if d:|  c()", "if mine:|  if dd:|    c()"),
    ("a.yml", "a:|  box:|    c: 1", "a:|  crate:|    c: 1", "a:|  mine:|    crates:|      c: 1"),
])  # fmt: skip
def test_your_new_parent_is_not_taken_for_a_touch_up_of_the_one_now_below_it(path, head, landed, saved):
    text, doubts = commit(path, *map(lines, (head, landed, saved)))
    assert doubts and text == lines(saved)


@pytest.mark.parametrize(("head", "landed", "saved", "omitted"), [
    ("a|b|c", "a|validate(x)|b|c = 2", "a|print('DEBUG', x)|b|c = 2", "a|b|c = 2"),
    ("a|x = 1|b|c", "a|x = limit(y)|b|c = 2", "a|x = 3|b|c = 2", "a|x = 1|b|c = 2"),
    ("", "def helper():|    return 1", "def scratch():|    return 2", ""),
    ("a|b", "a|import Fade from './Fade';|b", "a|import Nav, { Props } from './Nav';|b", "a|b"),
])  # fmt: skip
def test_text_that_is_only_yours_is_a_doubt_and_can_be_omitted(head, landed, saved, omitted):
    texts = list(map(lines, (head, landed, saved)))
    assert commit("a.txt", *texts) == (lines(saved), {"only_yours"})
    assert commit("a.txt", *texts, omitted={"a.txt"}) == (lines(omitted), set())


def test_a_secret_is_a_doubt_only_if_you_typed_it_and_can_be_omitted():
    def finished(landed, saved, **batch):
        return commit("a.py", ["a\n"], lines(landed), lines(saved), has_secret=lambda text: "hunter" in text, **batch)

    blank, filled = "a|KEY = 'fill in'|b", "a|KEY = 'hunter2'|b"
    assert finished(blank, filled) == (lines(filled), {"secret"})
    assert finished(blank, filled, omitted={"a.py"}) == (lines(blank), set())
    assert finished(filled, 'a|KEY = "hunter2"|c') == (lines('a|KEY = "hunter2"|c'), set())


@pytest.mark.parametrize(("saved", "doubts"), [
    ("a|print(mine)|b", {"only_yours"}),
    ("a|check(x)|print(mine, and_more, of_it)|b", set()),
])  # fmt: skip
def test_an_earlier_run_waits_too_if_you_wrote_over_its_lines_after_a_later_one(saved, doubts):
    head, first, second = lines("a|b"), lines("a|check(x)|b"), lines("a|check(x)|log = open(y)|log.write(z)|b")
    landings = [LandedText("first", head, first), LandedText("second", first, second)]
    text = TrackedText("a.txt", head, landings, lines(saved), head)
    assert text.share_of(Batch({"first"}, later={"second"})).doubts == doubts
