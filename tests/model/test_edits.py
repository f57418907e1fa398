"""How many small edits a real model gets right. What it made of each is kept in .cache/model.

With PATCHBAY_TEST_AIDER set to the path of `aider`, that program is given the same edits, for comparison.
PATCHBAY_TEST_URL names a running server to use instead of llama.cpp. It must call its model smollm.
"""

import json
import os
import subprocess
import time
from collections import Counter
from contextlib import nullcontext
from pathlib import Path

import pytest

from support.editor import Editor
from support.project import Project
from support.small_edits import EDITS, FOLDER

MODEL = Path(os.environ["PATCHBAY_TEST_MODEL"])
AIDER = os.environ.get("PATCHBAY_TEST_AIDER")
OWN_SERVER = os.environ.get("PATCHBAY_TEST_URL")
IS_LARGER = "SmolLM3" in MODEL.name
GROUPS = ["tuning", "comparison" if IS_LARGER else "unseen"]


@pytest.fixture(scope="module")
def url(serve):
    with nullcontext(OWN_SERVER) if OWN_SERVER else serve(8192) as url:
        yield url


def by_patchbay(edit, project, url, **options):
    settings = {"backend": "openai:smollm", "backends": {"openai": {"base_url": url, **options}}, "review": "apply"}
    with Editor(project.root, ours=True, **settings) as editor:
        run = edit.make(editor)
        return editor.text(edit.file), f"{run['output']}\n{run['error'] or ''}"


def by_tools(edit, project, url):
    return by_patchbay(edit, project, url, max_turns=4, max_tokens=512)


def by_aider(edit, project, url):
    """With its own defaults for an unknown model. It has no selection, so the message quotes that."""
    message = f"{edit.prompt}\n\nThis is about:\n```\n{edit.part}```" if edit.selected else edit.prompt
    # Without a limit, a reply that repeats itself would go on until the window is full.
    settings = project.root.with_suffix(".yml")
    settings.write_text("- {name: aider/extra_params, extra_params: {max_tokens: 1024}}")
    command = [AIDER, edit.file, "--message", message, "--model", "openai/smollm", "--model-settings-file", settings]
    command += ["--yes-always", "--no-auto-commits", "--no-check-update", "--no-analytics", "--no-show-model-warnings"]
    command += ["--no-show-release-notes", "--no-detect-urls", "--no-suggest-shell-commands", "--no-pretty"]
    env = {"OPENAI_API_BASE": url, "OPENAI_API_KEY": "dummy", "LITELLM_LOCAL_MODEL_COST_MAP": "True", "BROWSER": "true"}
    done = subprocess.run(command, cwd=project.root, env=os.environ | env, input="", capture_output=True, text=True)
    assert "Tokens: " in done.stdout, done.stdout + done.stderr
    return project.read(edit.file).decode(), done.stdout


def kept(group, maker):
    return MODEL.with_name(f"{MODEL.stem}-{group}-{maker.__name__}.json")


def verdicts(maker, group, url, folder):
    results = {}
    for edit in (edit for edit in EDITS if edit.group == group):
        project, started = Project(folder / edit.name), time.monotonic()
        project.commit({edit.file: edit.before})
        after, said = maker(edit, project, url)
        results[edit.name] = {"verdict": (verdict := edit.verdict(after)), "said": said, "after": after}
        kept(group, maker).write_text(json.dumps(results, indent=1))
        print(f"\n{edit.name:18} {verdict:10} {time.monotonic() - started:4.0f} s", end="", flush=True)
    counts = Counter(result["verdict"] for result in results.values())
    print(f"\n{group}, {maker.__name__}: {dict(counts)}")
    return counts


@pytest.mark.parametrize("group", GROUPS)
def test_two_thirds_are_right_and_none_destroys_code(url, tmp_path, group):
    counts = verdicts(by_patchbay, group, url, tmp_path)
    assert counts["right"] >= counts.total() * 2 / 3 and not counts["destroyed"]


@pytest.mark.skipif(not AIDER, reason="PATCHBAY_TEST_AIDER is not set")
def test_aider_gets_fewer_right(url, tmp_path):
    group = GROUPS[-1]
    theirs = verdicts(by_aider, group, url, tmp_path)
    ours = json.loads(kept(group, by_patchbay).read_text())
    assert theirs["right"] < sum(result["verdict"] == "right" for result in ours.values())


@pytest.mark.skipif(not IS_LARGER, reason="SmolLM2 cannot call tools")
def test_the_tool_loop_makes_edits_and_destroys_no_code(serve, tmp_path):
    with serve(8192, "--chat-template-file", FOLDER / "tools.jinja") as url:
        counts = verdicts(by_tools, "tuning", url, tmp_path)
    assert counts["right"] and not counts["destroyed"]
