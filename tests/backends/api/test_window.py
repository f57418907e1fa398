"""Learning a model's window from its server, fitting the prompt to it, and noticing a cut."""

import json

import pytest

from patchbay.backends.api import served
from support.editor import Editor
from support.model import SUBMIT, Reply, edit

FILE = "".join(f"value_{number} = {number}\n" for number in range(4000))
RULES = "".join(f"Rule {number}: name things well.\n" for number in range(3000))
TASK, SELECTED = "Double this one.", "value_2500 = 2500\n"


def listing(**fields):
    return {"/v1/models": {"data": [{"id": "other", "context_length": 99}, {"id": "mine", **fields}]}}


def ollama(capabilities, billions=8, parameters=""):
    """It tells the window only once the model is loaded."""
    running = []
    facts = {"general.architecture": "a", "a.context_length": 32768, "general.parameter_count": billions * 10**9}
    return listing(owned_by="library") | {
        "/api/ps": {"models": running},
        "/api/show": {"capabilities": capabilities, "model_info": facts, "parameters": parameters},
        "/api/generate": lambda: running.append({"name": "mine:latest", "context_length": 4096}) or {},
    }


def llama_cpp(calls_tools, billions=8):
    told = {"default_generation_settings": {"n_ctx": 4096}, "chat_template_caps": {"supports_tool_calls": calls_tools}}
    listed = {"id": "a.gguf", "owned_by": "llamacpp", "meta": {"n_ctx_train": 32768, "n_params": billions * 10**9}}
    return {"/v1/models": {"data": [listed]}, "/props": told}


@pytest.fixture
def run(project, model):
    def run(part=SELECTED, **options):
        project.commit({"a.py": FILE, "AGENTS.md": RULES})
        with Editor(project.root, ours=True, backend="openai:mine", backends={"openai": options}) as editor:
            return editor.edit("a.py", part, TASK)

    return run


def words_of(request):
    return "".join(message["content"] for message in request.json["messages"])


@pytest.mark.parametrize(("pages", "remedy"), [
    (llama_cpp(True), "--ctx-size"),
    (ollama(["tools"]), "OLLAMA_CONTEXT_LENGTH"),
    (ollama(["tools"], parameters="num_ctx   4096"), "Modelfile"),
    (listing() | {"/api/v0/models": {"data": [{"id": "mine", "loaded_context_length": 4096}]}}, "LM Studio"),
    (listing(max_model_len=4096), "--max-model-len"),
    (listing(context_length=4096, supported_parameters=["tools"]), "larger"),
])  # fmt: skip
def test_the_prompt_is_fitted_to_the_window_that_the_server_tells(talk_to, model, pages, remedy):
    model.pages = pages
    talk = talk_to("openai", model="mine")
    assert talk.say(f"{TASK}\n{RULES}", background={"rules": RULES}).error is None
    (request,) = model.requests
    assert 3000 < len(request.body) < 4096 * 3 and TASK in words_of(request) and "tools" in request.json
    assert "only a part of the rules" in talk.warnings[-1] and remedy in talk.warnings[-1]


@pytest.mark.parametrize(("pages", "form"), [
    (llama_cpp(False, billions=2), "one code block"),
    (llama_cpp(False), "SEARCH"),
    (ollama(["completion"], billions=2), "one code block"),
    (listing(context_length=4096, supported_parameters=["stop"]), "SEARCH"),
])  # fmt: skip
def test_a_model_without_tools_is_not_offered_any(talk_to, model, pages, form):
    model.pages = pages
    talk_to("openai", model="mine").say(TASK, task=TASK, path="a.py")
    assert "tools" not in model.requests[0].json and form in words_of(model.requests[0])


@pytest.mark.parametrize("page", [[], "text", {"data": 3}, {"data": [3]}, {"data": [{"context_length": "many"}]}])
def test_an_odd_answer_tells_nothing(talk_to, model, page):
    model.pages = dict.fromkeys(("/v1/models", "/props", "/api/ps", "/api/v0/models"), page)
    talk = talk_to("openai", model="mine")
    assert (talk.say(TASK).error, talk.warnings) == (None, [])


def test_ollamas_default_is_named_once_and_a_new_window_is_noticed(talk_to, model, monkeypatch):
    monkeypatch.setattr(served, "_FRESH_SECONDS", 0)
    model.pages, talk = ollama(["tools"]), talk_to("openai", model="mine")
    talk.say("One."), talk.say("Two.")
    assert len(talk.warnings) == 1 and "4,096" in talk.warnings[0] and "OLLAMA_CONTEXT_LENGTH" in talk.warnings[0]
    model.pages["/api/ps"]["models"][0]["context_length"] = 131072
    talk.say(RULES, background={"rules": RULES})
    assert RULES in words_of(model.requests[-1])


@pytest.mark.parametrize("edit_format", ["auto", "rewrite"])
def test_the_task_the_selection_and_its_neighbours_are_never_cut(run, model, edit_format):
    model.pages, model.replies = llama_cpp(True), [Reply(input_tokens=2500)]
    (warning,) = run(edit_format=edit_format)["warnings"]
    sent = words_of(model.requests[0])
    assert all(part in sent for part in (TASK, f"value_2499 = 2499\n{SELECTED}value_2501", f"```\n{SELECTED}```"))
    assert len(sent) < 4096 * 2 and "Rule 0:" in sent and "AGENTS.md" in warning and "a.py" in warning


def test_a_selection_that_cannot_fit_is_not_sent(run, model):
    model.pages = ollama(["tools"])
    assert "Select less" in run(part=FILE)["error"] and not model.requests


def test_an_unknown_window_is_found_by_being_refused(run, model):
    too_long = Reply(status=400, error="the request exceeds the available context size")
    model.replies = lambda request: too_long if len(request.body) > 16_000 else Reply([SUBMIT], input_tokens=4000)
    done = run()
    assert done["error"] is None and TASK in words_of(model.requests[-1]) and "only a part" in done["warnings"][0]


def test_a_mark_for_left_out_text_does_not_land(talk_to, model):
    model.pages = llama_cpp(True)
    talk = talk_to("openai")
    talk.say(RULES, background={"rules": RULES})
    mark = next(line for line in words_of(model.requests[0]).split("\n") if line.startswith("["))
    model.replies = [Reply([edit("a.py", "n = 1", f"n = 1\n{mark}")])]
    assert "placeholder" in talk.say("Go on.").error


@pytest.mark.parametrize(("text", "counted", "is_cut"), [
    (FILE[:24_000], 2048, True),
    (FILE[:24_000], 4096, True),
    (RULES[:40_000], 3000, True),
    (RULES[:9000], 2048, False),
    (json.dumps([{"a": "x" * 80}] * 200, indent=16), 2200, False),
], ids=range(5))  # fmt: skip
def test_a_count_that_is_too_low_shows_a_cut(talk_to, model, text, counted, is_cut):
    model.replies = [Reply(input_tokens=counted)]
    talk = talk_to("openai", model="mine")
    talk.say(text)
    assert ["OLLAMA_CONTEXT_LENGTH" in warning for warning in talk.warnings] == [True] * is_cut
