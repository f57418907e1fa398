"""Asking a compatible server about a model, and choosing from its answer how to work with that model."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from patchbay.backends.api.connection import ModelConnection
from patchbay.backends.api.exchange import Exchange
from patchbay.backends.api.failure import Failure
from patchbay.backends.api.served import UNKNOWN_REMEDY, ServedModel, served_model
from patchbay.backends.api.traits import EditFormat, ModelTraits
from patchbay.backends.pricing import context_window_of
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
        answers.append(served_model(partial(_fetch, connection, key), url, model))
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
    remedy = served.remedy or UNKNOWN_REMEDY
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
