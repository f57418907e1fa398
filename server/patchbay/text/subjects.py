"""One line that stands for a task: a commit's subject, or a conversation's title."""

from __future__ import annotations

import re

from patchbay.text.printable import printable

_LONGEST_SUBJECT = 72
_ASSENT = {"yes", "ok", "okay", "sure", "please", "do", "that", "this", "it", "both", "go", "on", "ahead", "continue"}
_CONVENTIONAL = re.compile(r"[\w./-]+(\([^()]*\))?!?: ")


def subject_from(text: str) -> str:
    """A subject line for words that were not meant as one, such as a prompt."""
    words = " ".join(printable(text.strip().partition("\n")[0][:400]).split())
    if len(words) > _LONGEST_SUBJECT:
        words = words.partition(". ")[0]
    if len(words) > _LONGEST_SUBJECT:
        words = words[: _LONGEST_SUBJECT - 2].rsplit(" ", 1)[0] + "…"
    return words if _CONVENTIONAL.match(words) else words[:1].upper() + words[1:].removesuffix(".")


def subject_of_follow_up(prompt: str, output: str) -> str:
    """A prompt such as "Yes, do that" says nothing of the change, so then the agent's words serve."""
    if not _ASSENT.issuperset(re.findall(r"\w+", prompt.lower())):
        return subject_from(prompt)
    sentences = re.split(r"(?<=[.!:])\s+|\n", output[:2000].partition("```")[0])
    return subject_from(next((text for text in sentences if len(text.split()) > 2), "").strip("#*-: "))
