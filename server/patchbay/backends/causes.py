"""Why an agent's turn failed, as a problem's code. `usage_limit` and `outage` hand the work to another payer."""

from __future__ import annotations

import re

from patchbay.errors import ProblemCode

# Anthropic says so with HTTP 400.
SPENT_ACCOUNT = re.compile(r"insufficient_quota|credit balance|API usage limit")
_PHRASES: dict[ProblemCode, str] = {
    "usage_limit": (
        r"(?:claude (?:ai )?)?(?:usage|rate|session|weekly|5-hour)[ -]limit (?:has been )?(?:reached|exceeded)"
        r"|you(?:.ve| have)? (?:hit|reached|exceeded|exhausted) your (?:[\w-]+ ){0,3}(?:limits?|quota|capacity)"
        r"|this request would exceed (?:the|your) (?:[\w']+ )?rate limit|(?:your )?credit balance is too low"
        r"|quota exceeded|too many requests|resource has been exhausted|insufficient credits"
    ),
    "outage": (
        r"(?:the (?:model|server|engine) is (?:currently )?)?overloaded|service (?:temporarily )?unavailable"
        r"|bad gateway|gateway time-?out"
    ),
}
# A phrase has to be a clause of its own. "Disk quota exceeded" and "expected 'rate limit reached'" are about the code.
_OPENS = r"""(?:^[^\w'"`]*|[.:!] |"message": ?")(?:(?:http |error )?[45]\d\d\W+)?"""
_CLOSES = r"""(?:[.,:;!]?(?:$|\s+[^\w\s]|")|[.,:;!]\s|\|| (?:for|of|on|to) )"""


def cause_of_status(status: object, message: str = "") -> ProblemCode:
    """For a model service's refusal: its HTTP status, and the service's own message."""
    if not isinstance(status, int):
        return "failed"
    if status in (401, 403):
        return "bad_credentials"
    if status in (402, 429) or (status == 400 and SPENT_ACCOUNT.search(message)):
        return "usage_limit"
    return "outage" if status == 408 or 500 <= status < 600 else "failed"


def cause_of_words(output: str) -> ProblemCode:
    """For a program that has no field for it. Only a whole phrase on the last line counts."""
    line = output.rstrip().rpartition("\n")[2][:2000]
    for code, phrases in _PHRASES.items():
        if re.search(f"{_OPENS}(?:{phrases}){_CLOSES}", line, re.IGNORECASE):
            return code
    return "failed"
