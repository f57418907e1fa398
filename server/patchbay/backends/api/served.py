"""What an OpenAI-compatible server tells about a model. Only that server is asked, and silence is no fault.

llama.cpp            /props
Ollama               /api/ps and /api/show
LM Studio            /api/v0/models
vLLM and gateways    their list of models
"""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

# It takes a URL and, for a POST, a body. It gives the answer's JSON, or an empty object.
Fetch = Callable[[str, Mapping[str, Any] | None], Any]

_WINDOW_FIELDS = ("max_model_len", "context_length", "context_window", "max_context_length", "max_input_tokens")
_OLLAMAS_DEFAULT = 4096
_OLLAMAS_REMEDY = "Start Ollama with OLLAMA_CONTEXT_LENGTH=32768, or raise the context length in its app's settings."
UNKNOWN_REMEDY = "Give it a larger window (in Ollama, OLLAMA_CONTEXT_LENGTH), and set context_window to that size."


@dataclass(frozen=True)
class ServedModel:
    window: int | None = None
    calls_tools: bool | None = None
    billions: float | None = None  # Of parameters.
    remedy: str = ""  # Only for a server that its user runs.
    notice: str = ""


def served_model(fetch: Fetch, url: str, model: str) -> ServedModel:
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
