"""Patchbay's own words for a client that reads everything as Markdown."""

from __future__ import annotations

import secrets

from acp import schema

from patchbay.text.models.quoting import fenced
from patchbay.text.printable import escaped_outside_code


def plain(text: str) -> str:
    """Outside `code`, none of this text is Markdown."""
    return escaped_outside_code(text, r"[\\`<\[*]|\b_|_\b|(?<=_)_|_(?=_)|(?<=-)-")


def code_block(text: str) -> schema.ContentToolCallContent:
    return schema.ContentToolCallContent(type="content", content=schema.TextContentBlock(text=fenced(text)))


def new_id() -> str:
    return secrets.token_hex(8)
