"""The reasoning in a chat completion. Each server has its own fields for it, and wants them back as they came."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

_FIELDS = re.compile(r"reasoning|thinking|thought|signature|extra_content")
_PROSE = ("text", "summary", "thinking")


def gather(kept: dict[str, Any], delta: Mapping[str, Any]) -> None:
    """Add a delta's reasoning to the message's. An empty string is kept too: DeepSeek demands it back."""
    for name, value in delta.items():
        if value is None or not _FIELDS.search(name):
            continue
        if isinstance(value, list):
            _add_blocks(kept.setdefault(name, []), value)
        else:
            kept[name] = kept.get(name, "") + value if isinstance(value, str) else value
    if isinstance(parts := delta.get("content"), list) and (thoughts := list(filter(_is_thought, parts))):
        _add_blocks(kept.setdefault("content", []), thoughts)


def text_of(content: object) -> str:
    """`content` may be a list of parts, of which only some are the answer."""
    if isinstance(content, list):
        return "".join(map(text_of, content))
    if isinstance(content, dict):
        return "" if _is_thought(content) else text_of(content.get("text"))
    return content if isinstance(content, str) else ""


def _is_thought(part: object) -> bool:
    return isinstance(part, dict) and bool(part.get("thought") or _FIELDS.search(part.get("type") or ""))


def _add_blocks(blocks: list[Any], pieces: list[Any]) -> None:
    """A block streams in pieces, and its signature holds only for the whole."""
    for piece in pieces:
        if not (blocks and _continues(blocks[-1], piece)):
            blocks.append(piece)
            continue
        block = blocks[-1]
        for name, value in piece.items():
            before = block.get(name)
            if name not in _PROSE or not before:
                block[name] = value or block.get(name, value)
            elif isinstance(value, list):
                _add_blocks(before, value)
            elif value and not (piece.get("signature") and value == before):  # LiteLLM repeats it all as it signs.
                block[name] = before + value


def _continues(block: object, piece: object) -> bool:
    if not (isinstance(block, dict) and isinstance(piece, dict)) or block.get("signature"):
        return False
    is_same = all(piece.get(name) in (None, block.get(name)) for name in ("type", "index"))
    return is_same and any(name in block for name in _PROSE) and not piece.get("encrypted_content")
