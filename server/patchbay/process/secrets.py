"""Telling credentials from other variables, and keeping them out of commands, logs and records."""

import json
import os
import re
from collections.abc import Mapping

REDACTED = "[redacted]"
_SHORTEST_SECRET = 8  # Anything shorter would be found in ordinary text.

_SECRET_NAME = re.compile(
    r"(TOKEN|SECRETS?|PASSWORD|PASSWD|PASSPHRASE|CREDENTIALS?|APIKEY|COOKIES?)(_|$)"
    r"|(^|_)(KEYS?|PASS|PAT|DSN|JWT|AUTHORIZATION|HEADERS|WEBHOOK)(_|$)"
    r"|_(AUTH|PWD)$|^(SSH_AUTH_SOCK|DOCKER_AUTH_CONFIG|BW_SESSION|OP_SESSION_.*)$"
)
# git refuses to start if only some of these are set, and any of them may hold a header with a token.
_GIT_CONFIG = re.compile(r"GIT_CONFIG_(COUNT|PARAMETERS|KEY_\d+|VALUE_\d+)")
_URL_PASSWORD = re.compile(r"(://[^\s/:@]{0,256}:)([^\s/@]{1,512})(?=@)")
# Code that fills a password in, or shows where one goes.
_PLACEHOLDER = re.compile(
    r".*\{.*\}|\$\(.*\)|\$[A-Za-z_]+|\$[A-Z_][A-Z\d_]*|\$\d|<.*>|\[.*\]|%(\(\w+\))?[sdv]|%\w+%|\\\(.*\)"
    r"|[\"'].*[\"']|[*x.…]+|(?i:(your|my|db)?[_-]?(pass(word|wd)?|pwd?|secret|token))|[A-Z]+(_[A-Z]+)+"
)
# What development set-ups use for a password. Everybody knows them, and code is full of them.
_NO_SECRETS = {
    "password", "postgres", "postgresql", "database", "changeme", "localhost", "development", "production", "example",
    "rabbitmq", "mysql", "mariadb", "mongodb", "redis", "minioadmin", "keycloak", "root", "admin", "guest", "test",
    "disabled", "required", "optional", "default", "placeholder", "undefined",
}  # fmt: skip
_KEY_SHAPES = re.compile(
    r"(?<![A-Za-z0-9_-])(?:"
    r"sk-(?:ant|proj|or|svcacct|admin)-[\w-]{16,}|sk-[A-Za-z0-9]{32,}|[sr]k_live_\w{16,}"
    r"|AIza[\w-]{35}|ya29\.[\w-]{20,}|(?:AKIA|ASIA)[A-Z0-9]{16}\b|ABSK[A-Za-z0-9+/=]{40,}"
    r"|gh[pousr]_[A-Za-z0-9]{30,}|github_pat_\w{30,}|glpat-[\w-]{20,}|xox[abeprs]-[\w-]{16,}"
    r"|(?:hf|gsk|npm)_[A-Za-z0-9]{30,}|xai-[A-Za-z0-9]{40,}|pypi-AgE[\w-]{40,}"
    r"|eyJ[\w-]{10,}\.eyJ[\w-]{10,}\.[\w-]{10,})"
    r"|-----BEGIN [A-Z ]*PRIVATE KEY-----(?:[A-Za-z0-9+/=\s\\:,]|-(?!-))*(?:-----END [A-Z ]*PRIVATE KEY-----)?",
    re.ASCII,
)
_BEARER = re.compile(r"(?i)(authorization[\"']?\s?[:=]\s?[\"']?(?:bearer|basic) )[\w.~+/=-]{16,}")


def is_secret_name(name: str) -> bool:
    name = name.upper().replace("-", "_")
    return bool(_SECRET_NAME.search(name)) and not _GIT_CONFIG.fullmatch(name)


def without_secrets(env: Mapping[str, str]) -> dict[str, str]:
    """`env` without the variables whose name or value is that of a credential."""
    return {
        name: value
        for name, value in env.items()
        if not (
            is_secret_name(name)
            or _GIT_CONFIG.fullmatch(name)
            or _KEY_SHAPES.search(value)
            or _URL_PASSWORD.search(value)
        )
    }


class Redactor:
    """Replaces the secrets of some environments, and whatever has the shape of a well-known key."""

    def __init__(self, *envs: Mapping[str, str]) -> None:
        values = {value.strip() for env in envs for name, value in env.items() if _is_secret(name, value)}
        values |= {json.dumps(value)[1:-1] for value in values}
        # Longest first: one secret may hold another.
        self._values = sorted(values, key=len, reverse=True)

    def __call__(self, text: str) -> str:
        for value in self._values:
            text = text.replace(value, REDACTED)
        text = _URL_PASSWORD.sub(_without_password, text)
        return _KEY_SHAPES.sub(REDACTED, _BEARER.sub(rf"\1{REDACTED}", text))


def _without_password(address: re.Match[str]) -> str:
    is_harmless = _PLACEHOLDER.fullmatch(address[2]) or address[2].lower() in _NO_SECRETS
    return address[0] if is_harmless else address[1] + REDACTED


def _is_secret(name: str, value: str) -> bool:
    names_a_file = os.path.isabs(value) and os.path.exists(value)
    word = value.strip().lower()
    is_known_to_all = word in _NO_SECRETS or word in name.lower()
    return is_secret_name(name) and len(word) >= _SHORTEST_SECRET and not (names_a_file or is_known_to_all)
