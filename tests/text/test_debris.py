"""The wrappings of a reply are told from the same text where it belongs."""

import pytest

from patchbay.text.models.debris import find_debris, without_reasoning


@pytest.mark.parametrize(("path", "text", "kind"), [
    ("a.py", "```python\nx = 1\n```\n", "fence"),
    ("a.py", "x = 1\n```\n", "fence"),
    ("a.js", "function f() {\n  ```js\n  g(`a`)\n  ```\n}\n", "fence"),
    ("Makefile", "```\nall:\n```", "fence"),
    ("requirements.txt", "Here:\n```\nrich\n```\n", "fence"),
    ("a.md", "```markdown\n# Title\n```\n", "fence"),
    ("a.md", "```\n# Title\n```\n", "fence"),
    ("a.md", "```\nIntro\n\n```sh\nls\n```\n\nend\n```\n", "fence"),
    ("a.md", "````\nIntro\n```\nls\n```\n````\n", "fence"),
    ("a.md", "```\n# Title\n```\nls\n```\n```\n", "fence"),
    ("a.py", 'import os\\n\\nprint(\\"a\\")\\n', "line break"),
    ("a.js", "let a = 1;\nlet b = 2;\\nlet c = 3;\n", "line break"),
    ("a.yml", "a: 1\nb:\\n  c: 2\n", "line break"),
    ("a.md", "# Title\\n\\nIt's here.\\n", "line break"),
    ("a.py", "~~~python\nx = 1\n~~~\n", "fence"),
    ("a.py", "```x = 1```\n", "fence"),
    ("a.py", "x = 1```\n", "fence"),
    ("a.py", "[THINK]Hm.[/THINK]\nx = 1\n", "tag"),
    ("a.py", "<seed:think>Hm.</seed:think>\nx = 1\n", "tag"),
    ("a.py", "x = <think>It's one.</think>1\n", "tag"),
    ("a.py", "x = 1<|im_end|>", "tag"),
    ("a.py", "<<<<<<< HEAD\nx = 0\n=======\nx = 1\n>>>>>>> new\n", "marker"),
    ("a.py", "<think>\nHm.\n</think>\nx = 1\n", "tag"),
    ("a.py", "<thinking>Hm.</thinking>x = 1\n", "tag"),
    ("a.py", "x = 1 <think>Hm.</think>\n", "tag"),
    ("a.md", "Hm.</think>\n# Title\n", "tag"),
    ("a.py", "x = 1\n>>>>>>> REPLACE\n", "marker"),
    ("a.py", "1 | x = 1\n2 | y = 2\n", "line numbers"),
])  # fmt: skip
def test_debris(path, text, kind):
    assert kind in find_debris("x = 0\n", text, path)[0]
    assert find_debris(text, "more\n" + text, path) is None


@pytest.mark.parametrize(("path", "text"), [
    ("a.md", "# Use\n\n```sh\nmake\n```\n"),
    ("a.md", "```sh\nmake\n```\n"),
    ("README", "Run:\n```\nmake\n```\n"),
    ("a.md", "Models write `<think>` first:\n\n```\n<think>\n</think>\n```\n"),
    ("a.py", 'def f():\n    """Use:\n\n    ```python\n    f()\n    ```\n    """\n'),
    ("a.py", 'PROMPT = """\n<thinking>\n</thinking>\n```json\n```\n"""\nTAG = "</think>"\n'),
    ("a.py", "# Drop all up to </think>\n"),
    ("a.rs", '/// ```\n/// f();\n/// ```\nconst A: &str = r#"\n```\n"#;\n'),
    ("a.ts", "/**\n```ts\nf()\n```\n*/\n"),
    ("a.md", "```\nLOGO\n```\nRun:\n```\nmake\n```\n"),
    ("a.py", 'print("a\\n\\nb\\n", rb\'\\n\')  # Split at \\n\nx = """a\\n\nb"""\n'),
    ("a.js", "text.replace(/\\n\\n/g, `\\n`);\n"),
    ("a.rs", "fn f<'a>(s: &'a str) -> &'a str { s.trim_matches('\\n') }\n"),
    ("a.json", '{"a": "1\\n2\\n", "b": "\\"\\n"}'),
    ("a.sh", "printf a\\\\n\nsed s/,/\\n/\n"),
    ("a.tex", "\\newcommand\\name\\noindent\n"),
    ("a.jsx", "<Reasoning>\n  {text}\n</Reasoning>\n"),
    ("a.py", 'text = text.strip("```")  # Drop the ```\n'),
    ("a.sh", "cat <<'EOF'\n```\nEOF\n"),
    ("a.yml", "body: |\n  ```\n  x\n  ```\n"),
])  # fmt: skip
def test_honest_text(path, text):
    assert find_debris("", text, path) is None


@pytest.mark.parametrize(("reply", "expected"), [
    ("<think>\nHm.\n</think>\n\nYes.", "Yes."),
    ("Hm.\n</think>\nYes.", "Yes."),
    ("<think>Never closed", ""),
    ("<think>a</think><think>b</think>Yes.", "Yes."),
    ("Write:\n<think>\n</think>\n", "Write:\n<think>\n</think>\n"),
    ('Strip "</think>" first.', 'Strip "</think>" first.'),
])  # fmt: skip
def test_reasoning_is_taken_off_a_reply(reply, expected):
    assert without_reasoning(reply) == expected
