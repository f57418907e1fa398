"""Which texts parse, and how their lines are nested."""

import subprocess
import sys

import pytest

from patchbay.text.syntax import is_torn, parent_lines, parses


def lines(text):
    return [f"{line}\n" for line in text.split("|")]


@pytest.mark.parametrize(("path", "whole", "broken"), [
    ("a.sh", "if a; then|b|fi", "if a; then|b"),
    ("a.c", "int a[] = {1, 2};", "int a[] = {1 2};"),
    ("a.cs", "class A { int b; }", "class A { int b }"),
    ("a.hpp", "template <class T> T f();", "template <class T T f();"),
    ("a.css", "a { b: c }", "a { b: c"),
    ("a.go", "package a|var b = f(1, 2)", "package a|var b = f(1 2)"),
    ("a.html", "<div><b>a</b></div>", "<div>a</b></div>"),
    ("A.java", "class A { int b; }", "class A { int b }"),
    ("a.jsx", "<A><>b</></A>", "<A><B>b</A></B>"),
    ("a.json", "[1, 2]", "[1, 2,]"),
    ("tsconfig.json", "// why|[1, 2]", "// why|[1 2]"),
    ("a.php", "<?php f(1, 2);", "<?php f(1 2);"),
    ("a.py", "if a:|  b|  c", "if a:|    b|  c"),
    ("a.py", "def f():|  return 1", "return 1"),
    ("a.py", "type A[T] = f(1, 2)", "type A[T] = f(1, 2"),
    ("Gemfile", "group :a do|  gem 'b'|end", "group :a do|  gem 'b'"),
    ("a.rs", "fn f() { a(); b() }", "fn f() { a() b() }"),
    ("a.toml", "a = 1|b = 1", "a = 1|a = 1"),
    ("a.tsx", "const a: B = <C.D>e</C.D>", "const a: B = <C.D>e</C>"),
    ("a.ts", "const a = <B>c", "const a = <B c"),
    ("a.xml", "<a><b/></a>", "<a><b></a>"),
    ("a.YML", "a:|  b: !Ref c|  d: 1", "a:|    b: !Ref c|  d: 1"),
])  # fmt: skip
def test_each_language_has_a_parser(path, whole, broken):
    assert parses(path, lines(whole))
    assert is_torn(path, lines(broken), lines(whole))
    assert not is_torn(path, lines(whole), lines(broken))


@pytest.mark.parametrize("path", ["a.kt", "a.c"])
def test_brackets_are_counted_where_no_parser_accepts_the_sides(path):
    one, other = lines("fun f() {|@ 1|}"), lines("fun f() {|@ 2|}")
    assert is_torn(path, lines("fun f() {|@ 2"), one, other)
    assert not is_torn(path, lines("fun f() {|@ 3|}"), one, other)


@pytest.mark.parametrize(("path", "text", "parents"), [
    ("a.py", "if a:|  b = f(|1)|  c|else:|  d|e", [None, 0, 1, 0, 0, 4, None]),
    ("a.yml", "a:|- b: 1|  c: 2|d: >|  e|   f", [None, 0, 1, None, 3, 4]),
    ("a.jsx", "<A>|<B>|<É/>|</B>|<C/>|</A>", [None, 0, 1, 1, 0, 0]),
    ("a.rb", "def a|b do|c|end|d|end", [None, 0, 1, 1, 0, 0]),
    ("a.txt", "a|  b||    c|  d|e", [None, 0, None, 1, 0, None]),
])  # fmt: skip
def test_the_parent_of_each_line(path, text, parents):
    assert parent_lines(path, lines(text)) == parents


def test_yaml_of_any_depth_is_read():
    text = [" " * depth + "a:\n" for depth in range(400)]
    assert parses("a.yml", text) and parent_lines("a.yml", text)[-1] == 398


def test_no_parser_is_loaded_before_it_is_needed():
    code = "import sys, patchbay.landing.combine; print([m for m in sys.modules if m.startswith('tree_sitter')])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
