"""What a prompt may hold besides words: images, and the name of a command."""

from __future__ import annotations

import base64
from collections.abc import Container

from patchbay.backends.interface import AttachedImage
from patchbay.backends.programs.call import Call


def base64_of(image: AttachedImage) -> str:
    return base64.b64encode(image.data).decode()


def data_url(image: AttachedImage) -> str:
    return f"data:{image.media_type};base64,{base64_of(image)}"


def keep_refused_images_out(call: Call) -> bool:
    """Whether the turn has to be forgotten. With those images in the session, the service would refuse each turn."""
    if not (call.error and call.turn.images and not call.has_begun):
        return False
    call.has_begun = True  # Starting afresh would send them again.
    call.error += " The attached images were left out of the conversation."
    return True


def named_command(call: Call, offered: Container[str]) -> str | None:
    """The name of the user's slash command, if the agent has it."""
    name = (call.turn.slash_command or "/").split()[0][1:]
    return name if name in offered else None


def adds_to_command(call: Call) -> bool:
    """Whether the prompt holds more than the user's command: the history, or what the user has done since."""
    return call.prompt.strip() != (call.turn.slash_command or "").strip()
