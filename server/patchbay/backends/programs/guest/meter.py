"""Reports each model request of a program that is built on litellm. It is loaded as `sitecustomize`.

These programs tell their cost only at the end, if at all, and leave requests out of it.
"""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import module_from_spec
from typing import Any

HERE = os.path.dirname(__file__)


class RequestMeter(MetaPathFinder):
    """Waits for the program to import litellm, which takes seconds, and then wraps its `completion`."""

    def __init__(self, order: dict[str, Any]) -> None:
        self._order, self._replies = order, 0

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name == "litellm" else None
        if spec is None:
            return None
        loader: Any = spec.loader
        load = loader.exec_module

        def load_and_wrap(litellm: Any) -> None:
            load(litellm)
            self._wrap(litellm)

        loader.exec_module = load_and_wrap
        return spec

    def _wrap(self, litellm: Any) -> None:
        # The model's own commands are not to be metered.
        rest = [folder for folder in os.environ.pop("PYTHONPATH", "").split(os.pathsep) if folder != HERE]
        if rest:
            os.environ["PYTHONPATH"] = os.pathsep.join(rest)
        complete = litellm.completion

        def completion(*arguments: Any, **options: Any) -> Any:
            if self._replies == self._order["max_turns"]:
                self._report("limit")
                os._exit(1)
            options |= self._order["model_options"]
            most = self._order["max_tokens"].get(options.get("model"))
            if most and not (options.get("max_tokens") or options.get("max_completion_tokens")):
                options["max_tokens"] = most  # litellm allows a Claude that it does not know only 4,096.
            try:
                response = complete(*arguments, **options)
            except Exception as error:
                self._report("failure", message=str(error), status=getattr(error, "status_code", None))
                raise
            self._replies += 1
            self._report("reply", model=options.get("model", ""), **_summary(litellm, response, options.get("model")))
            return response

        litellm.completion = completion

    def _report(self, kind: str, **facts: Any) -> None:
        line = json.dumps({self._order["mark"]: kind, **facts}, default=str)
        with open(1, "w", encoding="ascii", closefd=False) as stdout:
            stdout.write(f"\n{line}\n")


def _summary(litellm: Any, response: Any, model: str | None) -> dict[str, Any]:
    facts: dict[str, Any] = {}
    with suppress(Exception):  # A stream has none of this.
        message, usage = response.choices[0].message, response.usage
        facts["text"] = message.content
        facts["tools"] = [[each.function.name, each.function.arguments] for each in message.tool_calls or ()]
        cached = getattr(usage.prompt_tokens_details, "cached_tokens", 0) or 0
        written = getattr(usage, "cache_creation_input_tokens", 0) or 0
        facts["usage"] = [usage.prompt_tokens, usage.completion_tokens, cached, written]
        facts["cost"] = litellm.completion_cost(response, model=model)
    return facts


def _start() -> None:
    with open(os.path.join(HERE, "order.json"), encoding="utf-8") as file:
        order = json.load(file)
    # A way to pass an argument that is too long, or too private, for a command line.
    sys.argv[:] = [order["arguments"].get(argument, argument) for argument in sys.argv]
    sys.meta_path.insert(0, RequestMeter(order))
    sys.path.remove(HERE)
    hidden = PathFinder.find_spec("sitecustomize")  # Some Pythons need their own.
    if hidden and hidden.loader:
        hidden.loader.exec_module(module_from_spec(hidden))


if __name__ == "sitecustomize":
    _start()
