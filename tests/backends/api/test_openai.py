"""Compatible servers, and models that write their edits as text."""

import pytest

from patchbay.backends.adapters import RunContext
from patchbay.backends.api import messages, openai
from support.model import Reply, edit


def block(old, new, above="a.py\n"):
    return f"{above}<<<<<<< SEARCH\n{old}=======\n{new}>>>>>>> REPLACE\n"


TWO = block("n = 1\n", "n = 2\n")
DIFF = "--- a/a.py\n+++ b/a.py\n@@ -7,9 +7,9 @@\n-n = 1\n+n = 2\n"


def changed(agent):
    return {change.path: change.after and change.after.data.decode() for change in agent.files.changes()}


def test_a_local_server_needs_no_key_and_has_no_price(start, model, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY")
    monkeypatch.delenv("OPENAI_BASE_URL")
    assert "OPENAI_API_KEY" in start("openai").readiness().reason
    result = start("openai", base_url=f"{model.url}/v1", model="deepseek-r1").generate_code("Hello")
    assert (result.success, result.cost, result.metadata.get("auth")) == (True, None, None)
    assert "authorization" not in model.requests[0].headers


@pytest.mark.parametrize("text", [
    TWO,
    f"Set n to two.\n\n```python\n{TWO}```\nDone.",
    block("n = 1\n", "n = 2\n", "**File: `a.py`**\n```python\n"),
    block("n = 1\n", "n = 2\n", "In a.py, change the value:\n"),
    block("  n = 1\n", "  n = 2\n", "Here is the change:\n"),
    block("n = 1\n", "n = 3\n") + block("n = 3\n", "n = 2\n", ""),
    TWO.replace("\n", "\r\n"),
    f"<think>\n{block('n = 1', 'draft')}</think>\n{TWO}",
    f"```diff\n{DIFF}```\n- a note\n",
    '<tool_call>\n{"name": "write_file", "arguments": {"file_path": "a.py", "contents": "n = 2\\n"}}\n</tool_call>',
])  # fmt: skip
def test_an_edit_written_as_text(start, model, text):
    model.replies = [Reply(text=text)]
    agent = start("openai", RunContext(path="a.py"))
    assert agent.generate_code("Two").success and changed(agent) == {"a.py": "n = 2\n"}


def test_text_creates_renames_and_deletes(project, start, model):
    project.write({"gone": "g\n", "twins": "x\nx\n"})
    diff = "diff --git a/a.py b/b.py\nrename from a.py\nrename to b.py\n"
    diff += "diff --git a/gone b/gone\n--- a/gone\n+++ /dev/null\n@@ -1 +0,0 @@\n-g\n"
    diff += "--- a/twins\n+++ b/twins\n@@ -0,0 +1 @@\n+top\n@@ -2 +3 @@\n-x\n+y\n"
    model.replies = [Reply(text=diff), Reply(text=block("", "```sh\nmake\n```\n", "docs/my notes.md\n"))]
    agent = start("openai")
    assert [agent.generate_code(prompt).error for prompt in ("Go", "On")] == [None, None]
    assert changed(agent) == {
        "a.py": None, "b.py": "n = 1\n", "gone": None, "twins": "top\nx\ny\n", "docs/my notes.md": "```sh\nmake\n```\n",
    }  # fmt: skip


@pytest.mark.parametrize(("text", "told"), [
    (block("n = 1\n", "n = 2\n", "other.py\n"), "not found: other.py"),
    (block("n = 1\n", "n = 2\n", "Now in `src/a.py` we do:\n"), "not found: src/a.py"),
    (block("n = 1\n", "n = 2\n", "I will edit the Makefile, e.g. so.\n\nHere:\n```\n"), "not found: Makefile"),
    (block("= 1\n", "= 2\n"), "nearest text"),
    (block("", "n = 2\n"), "empty"),
    (block("n = 1\n", "# ... rest unchanged\n"), "placeholder"),
    (block("n = 1\n", "```\nn = 2\n```\n"), "fence"),
    (TWO + TWO.removesuffix(">>>>>>> REPLACE\n"), "No block was applied"),
    (block("n = 1\n", "n = 2\n=======\n"), "exactly one"),
    (DIFF.partition("b/a.py\n")[2], "names no file"),
    ('<tool_call>{"name": "write_file", </tool_call>', "not valid JSON"),
])  # fmt: skip
def test_doubtful_text_changes_nothing(start, model, text, told):
    model.replies = [Reply(text=text)]
    agent = start("openai", RunContext(path="a.py"))
    assert not agent.generate_code("Two").success and changed(agent) == {}
    assert told in model.requests[1].json["messages"][-1]["content"]


@pytest.mark.parametrize("how", ["question", "after tools", "cut"])
def test_a_diff_that_is_only_shown_is_not_applied(start, model, how):
    model.replies = [Reply(text=DIFF, ending="token_limit" if how == "cut" else "complete")]
    if how == "after tools":
        model.replies.insert(0, Reply([edit("a.py", "n = 1", "n = 1")]))
    agent = start("openai", RunContext(read_only=how == "question"))
    assert agent.generate_code("Two").success == (how != "cut") and changed(agent) == {}


def test_a_server_that_refuses_tools_is_asked_for_text_from_then_on(start, model):
    def answer(request):
        if "stream_options" in request.json:
            return Reply(status=422, error="Unknown field: stream_options")
        return Reply(status=400, error="gemma does not support tools") if "tools" in request.json else Reply(text=TWO)

    model.replies = answer
    assert [start("openai").generate_code("Two").files_changed for _ in "12"] == [["a.py"]] * 2
    assert len(model.requests) == 4 and "<<<<<<< SEARCH" in model.requests[-1].body


def test_calls_without_an_index_or_an_id_stay_apart():
    pieces = [{"function": {"name": "ls", "arguments": {"path": path}}} for path in "ab"]
    reply = messages.Reply()
    list(openai.read_chat([{"choices": [{"message": {"tool_calls": pieces}, "finish_reason": "stop"}]}], reply))
    assert [(call.id, call.arguments) for call in reply.calls] == [("call_0", {"path": "a"}), ("call_1", {"path": "b"})]
