"""What an OpenAI-compatible server tells about a model. Only that server is asked, and silence is no fault.

llama.cpp            /props
Ollama               /api/ps and /api/show
LM Studio            /api/v0/models
vLLM and gateways    their list of models
"""

from __future__ import annotations

import re
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from patchbay.backends.api.connection import Exchange, ModelConnection
from patchbay.backends.api.failure import Failure
from patchbay.backends.api.model import EditFormat, ModelTraits
from patchbay.backends.models import context_window_of
from patchbay.process.cancel import Cancel

_SMALL = 7  # Billions of parameters. A model below that, with no tools, is asked for rewrites.
_ANSWER_SECONDS, _LOADING_SECONDS = 3.0, 600.0
_FRESH_SECONDS = 10.0  # For a server that its user may restart with another window.


@dataclass
class _Known:
    served: ServedModel
    traits: ModelTraits
    asked_at: float


_known: dict[tuple[str, str, str], _Known] = {}  # By server, model and the format in the settings.


def traits_of(
    url: str, model: str, chosen: EditFormat, key: str, prepare: Callable[[ModelConnection], None], cancel: Cancel
) -> ModelTraits:
    """`prepare` sets a connection up as for any request to that server."""
    known = _known.get((url, model, chosen))
    if known and (not known.served.remedy or time.monotonic() - known.asked_at < _FRESH_SECONDS):
        return known.traits
    answers: list[ServedModel] = []

    def ask(connection: ModelConnection) -> Iterator[str]:
        prepare(connection)
        answers.append(_served_model(partial(_fetch, connection, key), url, model))
        yield ""

    with suppress(Failure):  # The first request will say what is wrong with the server.
        list(Exchange(ask).texts(cancel))
    served = answers[0] if answers else ServedModel()
    traits = known.traits if known and known.served == served else _traits(served, model, chosen)
    if answers:
        _known[url, model, chosen] = _Known(served, traits, time.monotonic())
    return traits


def _traits(served: ServedModel, model: str, chosen: EditFormat) -> ModelTraits:
    is_small = served.billions is not None and served.billions < _SMALL
    if chosen == "auto" and served.calls_tools is False:
        chosen, is_open = "rewrite" if is_small else "text", True
    else:
        is_open = chosen == "auto" and (is_small or not (served.calls_tools or context_window_of(model)))
    remedy = served.remedy or _UNKNOWN_REMEDY
    return ModelTraits(chosen, is_open, served.window, remedy, served.notice, may_be_cut=True)


def _fetch(connection: ModelConnection, key: str, url: str, body: Mapping[str, Any] | None) -> Any:
    """Raises if the server cannot be reached, is still starting or wants another key, so that it is asked again."""
    import httpx2

    connection.patience = _LOADING_SECONDS if body else _ANSWER_SECONDS
    headers = {"Authorization": f"Bearer {key}"} if key else {}
    with suppress(ValueError, httpx2.ReadTimeout):
        response = connection.http.request("POST" if body else "GET", url, json=body, headers=headers)
        if response.status_code in (httpx2.codes.UNAUTHORIZED, httpx2.codes.SERVICE_UNAVAILABLE):
            response.raise_for_status()
        if response.is_success and isinstance(answer := response.json(), dict):
            return answer
    return {}


# Reading each kind of server's answers.

# It takes a URL and, for a POST, a body. It gives the answer's JSON, or an empty object.
Fetch = Callable[[str, Mapping[str, Any] | None], Any]

_WINDOW_FIELDS = ("max_model_len", "context_length", "context_window", "max_context_length", "max_input_tokens")
_OLLAMAS_DEFAULT = 4096
_OLLAMAS_REMEDY = "Start Ollama with OLLAMA_CONTEXT_LENGTH=32768, or raise the context length in its app's settings."
_UNKNOWN_REMEDY = "Give it a larger window (in Ollama, OLLAMA_CONTEXT_LENGTH), and set context_window to that size."


@dataclass(frozen=True)
class ServedModel:
    window: int | None = None
    calls_tools: bool | None = None
    billions: float | None = None  # Of parameters.
    remedy: str = ""  # Only for a server that its user runs.
    notice: str = ""


def _served_model(fetch: Fetch, url: str, model: str) -> ServedModel:
    """`url` is the base URL of its OpenAI routes."""
    with suppress(AttributeError, LookupError, TypeError, ValueError):  # Any server's idea of these routes.
        entries = fetch(f"{url}/models", None).get("data") or []
        listed = _entry(entries, "id", model) or (entries[0] if len(entries) == 1 else {})
        root = url.removesuffix("/v1")
        if listed.get("owned_by") == "llamacpp":
            return _llama_cpp(fetch, root, listed)
        if told := _from_list(listed):
            return told
        return _ollama(fetch, root, model) or _lm_studio(fetch, root, model) or _llama_cpp(fetch, root, listed)
    return ServedModel()


def _from_list(listed: Mapping[str, Any]) -> ServedModel | None:
    if not (window := next(filter(None, (_count(listed.get(name)) for name in _WINDOW_FIELDS)), None)):
        return None
    options = listed.get("supported_parameters")
    remedy = "Start vLLM with a larger --max-model-len." if "max_model_len" in listed else ""
    return ServedModel(window, "tools" in options if options else None, remedy=remedy)


def _llama_cpp(fetch: Fetch, root: str, listed: Mapping[str, Any]) -> ServedModel:
    properties, meta = fetch(f"{root}/props", None), listed.get("meta") or {}
    window = _count(properties.get("default_generation_settings", {}).get("n_ctx")) or _count(meta.get("n_ctx"))
    return ServedModel(
        window,
        properties.get("chat_template_caps", {}).get("supports_tool_calls"),
        meta["n_params"] / 1e9 if meta.get("n_params") else None,
        "Start llama-server with a larger --ctx-size." if window else "",
    )


def _ollama(fetch: Fetch, root: str, model: str) -> ServedModel | None:
    def loaded_window(running: Mapping[str, Any]) -> int | None:
        return _count(_entry(running.get("models") or [], "name", model).get("context_length"))

    if "models" not in (running := fetch(f"{root}/api/ps", None)):
        return None
    if not (shown := fetch(f"{root}/api/show", {"model": model})) or shown.get("remote_host"):
        return ServedModel()
    own = re.search(r"(?m)^num_ctx\s+(\d+)", shown.get("parameters") or "")
    if not (window := loaded_window(running)):
        # It tells the window only of a loaded model. A request without a prompt loads it, as the first turn would.
        fetch(f"{root}/api/generate", {"model": model, "stream": False})
        window = loaded_window(fetch(f"{root}/api/ps", None)) or (int(own[1]) if own else _OLLAMAS_DEFAULT)
    facts = shown.get("model_info") or {}
    trained = _count(facts.get(f"{facts.get('general.architecture')}.context_length"))
    remedy = "Raise num_ctx in the model's Modelfile." if own else _OLLAMAS_REMEDY
    is_cramped = window <= _OLLAMAS_DEFAULT and (trained is None or trained > window)
    return ServedModel(
        window,
        "tools" in shown["capabilities"] if "capabilities" in shown else None,
        facts["general.parameter_count"] / 1e9 if facts.get("general.parameter_count") else None,
        remedy,
        f"Ollama gives {model} a context window of only {window:,} tokens. {remedy}" if is_cramped else "",
    )


def _lm_studio(fetch: Fetch, root: str, model: str) -> ServedModel | None:
    """A model that is not loaded tells only the most that it could take, which is seldom what it gets."""
    if not (entry := _entry(fetch(f"{root}/api/v0/models", None).get("data") or [], "id", model)):
        return None
    remedy = "Load the model in LM Studio with a larger context length."
    return ServedModel(_count(entry.get("loaded_context_length")), remedy=remedy)


def _entry(entries: list[Mapping[str, Any]], key: str, model: str) -> Mapping[str, Any]:
    return next((entry for entry in entries if entry.get(key) in (model, f"{model}:latest")), {})


def _count(value: object) -> int | None:
    return value if type(value) is int and value > 0 else None
