"""Why a request to a model failed: whether to try again, and what to tell the user."""

from __future__ import annotations

import json
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from email.utils import parsedate_to_datetime
from typing import Any, Literal

from patchbay.backends.causes import SPENT_ACCOUNT
from patchbay.backends.interface import Turn
from patchbay.errors import PatchbayError, ProblemCode

_LONGEST_BACKOFF = 30.0
_PASSING = (408, 409, 429)  # And all from 500 on, as in the SDKs.
_LASTING = re.compile(r"insufficient_quota|invalid_request|validationException|context_length_exceeded", re.IGNORECASE)
_BAD_KEY = re.compile(r"API_KEY_INVALID|API key (not valid|expired)|security token|UnrecognizedClient")
_LIMIT_IN_STREAM = re.compile(r"rate.?limit|too.many.requests|throttl|RESOURCE_EXHAUSTED", re.IGNORECASE)
_OVERLOAD = re.compile(r"overload|capacity|unavailable", re.IGNORECASE)
_LENGTH = re.compile(
    r"(prompt|input) is too long|context.(length|window|size|limit)|exceeds the maximum number of tokens", re.IGNORECASE
)
_SIZE = re.compile(r"too.large|payload size", re.IGNORECASE)
_IMAGE = re.compile(r"image|vision|multi.?modal|mime.?type|media.type", re.IGNORECASE)
_REASONING = re.compile(r"signature|thinking|reasoning|encrypted", re.IGNORECASE)
_QUOTED = 500


class RequestRefused(PatchbayError):
    """The service objects to something that the request holds, so it would refuse the same request again."""

    def __init__(self, message: str, failure: Failure) -> None:
        super().__init__(message)
        self.reason, self.details = failure.reason, failure.details
        self.is_about_length = bool(_LENGTH.search(failure.details))  # In tokens.
        self.is_about_size = failure.status == 413 or bool(_SIZE.search(failure.details))  # In bytes.
        self.is_about_image = bool(_IMAGE.search(failure.details))
        self.is_about_reasoning = bool(_REASONING.search(failure.details))


@dataclass
class Failure(Exception):
    """`status` is 200 for an error in the middle of a stream. A request is `barred` by a fault on this machine."""

    kind: Literal["refused", "unreachable", "barred", "broken", "silent", "other"]
    message: str
    host: str = ""
    status: int = 200
    details: str = ""  # The whole error, with its codes.
    headers: Mapping[str, str] = field(default_factory=dict)
    remedy: str = "Check the network, and the backend's base_url."  # If the server was not reached.

    @classmethod
    def of(cls, error: Exception, host: str) -> Failure:
        """The SDKs' errors have no common base, but much the same fields."""
        import httpx2

        for ours in (error, error.__cause__):
            if isinstance(ours, Failure):
                ours.host = host
                return ours
        cause = error.__cause__ if isinstance(error.__cause__, httpx2.TransportError) else error
        if isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout | httpx2.ProxyError):
            return cls("unreachable", str(cause), host)
        if isinstance(cause, httpx2.TimeoutException):
            return cls("silent", str(cause), host)
        if isinstance(cause, httpx2.NetworkError | httpx2.RemoteProtocolError):
            return cls("broken", str(cause), host)
        body = getattr(error, "body", None) or getattr(error, "details", None)
        status = getattr(error, "status_code", None) or getattr(error, "code", None)
        if body is None and not isinstance(status, int):
            return cls("other", f"{type(cause).__name__}: {cause}", host)
        headers = getattr(getattr(error, "response", None), "headers", {})
        status = status if isinstance(status, int) else 200
        return cls("refused", _innermost_message(body), host, status, str(body), headers)

    @classmethod
    def in_stream(cls, error: object) -> Failure:
        """A gateway that has begun its reply gives the status of the service behind it as the error's code."""
        code = str(error.get("code")) if isinstance(error, dict) else ""
        status = int(code) if re.fullmatch(r"[45]\d\d", code) else 200
        return cls("refused", _innermost_message(error), status=status, details=str(error))

    @property
    def is_busy(self) -> bool:
        """Whether the service works, but has no room for the request just now."""
        return self.kind == "refused" and (
            self.status in (503, 529) or self._is_limit() or bool(_OVERLOAD.search(self.details))
        )

    @property
    def is_about_key(self) -> bool:
        return self.status == 401 or bool(_BAD_KEY.search(self.details))

    @property
    def reason(self) -> str:
        return " ".join(self.message.split())[:_QUOTED].rstrip(".") or "no reason was given"

    def as_error(self, model: str, credential: str) -> PatchbayError:
        message = self.explained(model, credential)
        return RequestRefused(message, self) if self._is_about_request() else PatchbayError(message, self._code())

    def delay(self, attempt: int) -> float | None:
        """Seconds to wait before trying again, or None if that is of no use. Attempts count from zero."""
        backoff = min(0.5 * 2.0**attempt, _LONGEST_BACKOFF)
        if self.kind != "refused":
            # A kept connection may have died unnoticed, and a new one needs no wait.
            delays = {"broken": backoff if attempt else 0.0, "unreachable": None if attempt else backoff}
            return delays.get(self.kind)
        if self._is_about_request():
            return None
        is_passing = self.status >= 500 or (self.status in (200, *_PASSING) and not self._is_lasting())
        if not {"true": True, "false": False}.get(self.headers.get("x-should-retry", ""), is_passing):
            return None
        asked = self._asked_wait()
        # A service that asks for a moment again and again needs longer than it thinks.
        return backoff if asked is None else max(asked, backoff if attempt > 1 else 0.0)

    def rejects(self, pattern: str) -> bool:
        """Whether the server turned down a part of the request that it names."""
        is_refusal = self.kind == "refused" and self.status in (400, 404, 422, 500, 501)
        return is_refusal and bool(re.search(pattern, self.message, re.IGNORECASE))

    def explained(self, model: str, credential: str) -> str:
        said = self.reason
        if self.is_about_key:  # Not quoted: servers echo part of the key.
            return f"{self.host} rejected the credentials (HTTP {self.status}). Set {credential} to a valid one."
        if self.kind != "refused":
            return {
                "unreachable": f"Cannot reach {self.host}: {said}. {self.remedy}",
                "barred": f"Cannot reach {self.host}: {said}. {self.remedy}",
                "broken": f"The reply from {self.host} was cut off, so it was not used: {said}. Try again.",
                "silent": f"{self.host} fell silent. Try again, or raise the backend's request_timeout.",
                "other": f"The request to {self.host} failed: {said}. Check the backend's settings and {credential}.",
            }[self.kind]
        if self.status == 200:
            return f"{self.host} broke off its reply: {said}. {self._when_to_retry('Try again.')}"
        return f"{self.host} answered HTTP {self.status}: {said}. {self._advice(model, credential)}"

    def _advice(self, model: str, credential: str) -> str:
        if self.status == 404:
            return f"Check the backend's model ({model}) and base_url."
        if self.status == 407:
            return "Put the proxy's user and password in its variable, as in http://user:password@host:3128."
        if self.status in (402, 403) or SPENT_ACCOUNT.search(self.details):
            return f"Check the account behind {credential}, and that it may use {model}."
        if self.status >= 500 or self.status in _PASSING:
            return self._when_to_retry("Try again later.")
        return "Check the backend's settings, or ask for less."

    def _when_to_retry(self, otherwise: str) -> str:
        return f"Try again in {wait:.0f} seconds." if (wait := self._asked_wait()) else otherwise

    def _code(self) -> ProblemCode:
        if self.is_about_key:
            return "bad_credentials"
        if self.kind != "refused":
            return "failed" if self.kind == "other" else "outage"
        if self._is_limit():
            return "usage_limit"
        is_down = self.status >= 500 or self.status == 408 or (self.status == 200 and not self._is_lasting())
        return "outage" if is_down else "failed"

    def _is_limit(self) -> bool:
        is_throttled = self.status == 200 and _LIMIT_IN_STREAM.search(self.details)
        return self.status in (402, 429) or bool(is_throttled or SPENT_ACCOUNT.search(self.details))

    def _is_about_request(self) -> bool:
        if self.kind != "refused" or self.is_about_key or self._is_limit():
            return False
        if self.status in (400, 413, 422) or (self.status == 200 and self._is_lasting()):
            return True
        # llama.cpp says these with HTTP 500, and OpenRouter with 404.
        return self.status in (404, 500) and bool(_LENGTH.search(self.message) or "image input" in self.message)

    def _is_lasting(self) -> bool:
        if self.status == 200 and not _LIMIT_IN_STREAM.search(self.details):
            return bool(_LASTING.search(self.details))
        return "insufficient_quota" in self.details

    def _asked_wait(self) -> float | None:
        return asked_wait(self.headers, self.details)


# How often, and for how long, one request is tried again.

_RETRIES = 3
_RETRIES_WHEN_BUSY = 8  # A minute and a half in all.
_LONGEST_WAIT = 300.0
_WAITS_BEFORE_FALLBACK = 10.0  # Seconds in all.


class Retries:
    def __init__(self, turn: Turn, most: int | None) -> None:
        self._turn, self._most = turn, most
        self._count, self._waited = 0, 0.0

    def next_delay(self, failure: Failure) -> float | None:
        """Seconds to wait before the next attempt, or None to give up."""
        usual = _RETRIES_WHEN_BUSY if failure.is_busy else _RETRIES
        delay = failure.delay(self._count)
        if delay is None or self._count >= (usual if self._most is None else self._most) or delay > self._patience():
            return None
        self._count, self._waited = self._count + 1, self._waited + delay
        return delay

    def _patience(self) -> float:
        """A run that timed out while it waited would hide the cause."""
        longest = _WAITS_BEFORE_FALLBACK - self._waited if self._turn.has_fallback else _LONGEST_WAIT
        return min(longest, self._turn.cancel.seconds_left or longest)


# Reading a service's error: what it says at its core, and how long it asks us to wait.

_UNITS = {"ms": 0.001, "mil": 0.001, "s": 1, "sec": 1, "m": 60, "min": 60, "h": 3600, "hou": 3600}
_AMOUNT = r"(\d+(?:\.\d+)?) ?(ms|milliseconds?|s|secs?|seconds?|m|mins?|minutes?|h|hours?)(?![a-z])"
_WAIT = re.compile(
    rf"(?:(?:try again|retry|resets?|available) (?:in|after)|wait(?: for)?|retrydelay)\W+(?:about )?((?:{_AMOUNT} ?)+)"
)


def _innermost_message(body: Any) -> str:
    """A gateway wraps the error of the service behind it, often as JSON in a string."""
    if isinstance(body, list) and body:
        return "; ".join(map(_innermost_message, body))
    if isinstance(body, dict):
        raw = body["metadata"].get("raw") if isinstance(body.get("metadata"), dict) else None
        # Some servers have only the status's name under `error`.
        wrapped = body.get("error") if isinstance(body.get("error"), dict) else None
        if inner := raw or wrapped or body.get("message") or body.get("error") or body.get("detail"):
            return _innermost_message(inner)
    if isinstance(body, str) and body.lstrip().startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            return _innermost_message(json.loads(body))
    return str(body or "")


def asked_wait(headers: Mapping[str, str], words: str) -> float | None:
    """How many seconds the service asks us to wait, if it says."""
    with suppress(KeyError, ValueError):
        return max(0.0, float(headers["retry-after-ms"]) / 1000)
    with suppress(KeyError, ValueError):
        return max(0.0, float(headers["retry-after"]))
    with suppress(KeyError, ValueError):
        return max(0.0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    if not (found := _WAIT.search(words.lower())):
        return None
    return sum(float(number) * _UNITS[unit[:3]] for number, unit in re.findall(_AMOUNT, found[1]))


class SessionExpired(PatchbayError):
    """An MCP server has not carried out a call, which can be sent again over a new connection."""
