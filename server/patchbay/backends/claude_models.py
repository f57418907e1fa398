"""What the name of a Claude model tells: how it thinks, how much it may write, and what Bedrock calls it."""

from __future__ import annotations

import re

_BEFORE_ADAPTIVE_THINKING = re.compile(r"claude-(?:3|[a-z]+-4(?:[-.][015])?(?:-\d{8}|$|-v|@))")
_BEDROCK_ENDINGS = {
    "claude-haiku-4-5": "-20251001-v1:0",
    "claude-sonnet-4-5": "-20250929-v1:0",
    "claude-opus-4-1": "-20250805-v1:0",
    "claude-opus-4-5": "-20251101-v1:0",
    "claude-opus-4-6": "-v1",
}


def is_before_adaptive_thinking(model: str) -> bool:
    return bool(_BEFORE_ADAPTIVE_THINKING.search(model))


def most_reply_tokens(model: str) -> int | None:
    """For a model whose thinking counts against that limit. None for an older one, or a name that does not tell."""
    if not re.search(r"claude-[a-z]+-\d", model) or is_before_adaptive_thinking(model):
        return None
    return 64_000 if re.search(r"sonnet-4[-.]6", model) else 128_000


def bedrock_id(model: str, region: str | None) -> str:
    """Bedrock serves current models only through an inference profile. Those of the US and the EU keep data there."""
    area = re.match(r"us-gov|us|eu", region or "")
    ending = "-v1:0" if re.search(r"-\d{8}$", model) else _BEDROCK_ENDINGS.get(model, "")
    return f"{area[0] if area else 'global'}.anthropic.{model}{ending}"
