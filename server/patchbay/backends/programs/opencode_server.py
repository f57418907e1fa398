"""The HTTP side of `opencode serve`. Its events and replies reach the turn's thread as errands of the wire."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from functools import partial
from typing import Any

import httpx2

from patchbay.backends.programs.output import json_object
from patchbay.backends.programs.wire import Wire
from patchbay.process.background import in_background

# Others, such as its heartbeat, would pile up while it is idle.
_HEARD = re.compile(r"server\.connected|session\.(status|idle|error)|(message|todo|permission|question)\..*")


class OpenCodeServer:
    """If a connection breaks, the program is killed, which ends any wait for it."""

    def __init__(self, wire: Wire, url: str, env: Mapping[str, str], on_event: Callable[[dict[str, Any]], None]):
        self._wire = wire
        login = env.get("OPENCODE_SERVER_USERNAME") or "opencode", env["OPENCODE_SERVER_PASSWORD"]
        # No proxy may see the password. There is no TLS, and a kept connection could be closed just as it is used.
        self._client = httpx2.Client(
            base_url=url,
            auth=login,
            timeout=None,
            trust_env=False,
            verify=False,
            limits=httpx2.Limits(max_keepalive_connections=0),
        )
        in_background(partial(self._listen, on_event))

    def send(self, method: str, path: str, body: object = None) -> Future[httpx2.Response]:
        """Any thread may call it. The reply never comes if the connection breaks."""
        reply: Future[httpx2.Response] = Future()
        in_background(partial(self._exchange, reply, method, path, body))
        return reply

    def close(self) -> None:
        self._client.close()

    def _exchange(self, reply: Future[httpx2.Response], method: str, path: str, body: object) -> None:
        try:
            reply.set_result(self._client.request(method, path, json=body))
        except (httpx2.HTTPError, RuntimeError):  # The latter if it has been closed.
            self._wire.kill()
        self._wire.post(lambda: None)

    def _listen(self, on_event: Callable[[dict[str, Any]], None]) -> None:
        try:
            with self._client.sse("/event", max_event_size=None) as stream:
                for sent in stream:
                    if (event := json_object(sent.data)) and _HEARD.fullmatch(str(event.get("type"))):
                        self._wire.post(partial(on_event, event))
        except (httpx2.HTTPError, RuntimeError):
            pass
        finally:
            self._wire.kill()
