"""The wrappings of a model's reply, which belong in no file: fences, reasoning tags, edit markers and escapes."""

import re
from collections import Counter

from patchbay.text.embedded import FENCE, is_prose, quoted_lines
from patchbay.text.escapes import is_escaped_twice

_TAG = r"(?:\w+:)?(?:think|thinking(?:_process)?|thoughts?|reasoning|reflection|scratchpad)"
_REASONING = re.compile(rf"(?is)\s*(?:<({_TAG})>.*?(?:</\1>\s*|\Z))+")
# Some servers put the opening tag in the prompt, so that the reply holds only the closing one.
_UNOPENED = re.compile(rf"(?im)</{_TAG}>[ \t]*$")
_CHAT_TOKEN = r"<[|\uff5c][\w\u2581]+[|\uff5c]>|\[/?THINK\]|\u25c1/?think\u25b7"
# In lower case only: `<Thinking>` is someone's component.
_TAG_LINE = re.compile(rf"^</?{_TAG}>|</{_TAG}>$|^</?tool_call>$|^(?:{_CHAT_TOKEN})|(?:{_CHAT_TOKEN})$")
_THOUGHT_IN_CODE = re.compile(rf"""[^"'`#/]*(<{_TAG}>).*</{_TAG}>""")
_MARKER = re.compile(r"<{5,9} ?SEARCH|>{5,9} ?REPLACE|(?:<{7}|>{7}) \w.*")
_FENCE_LINE = re.compile(r"""```.*|~~~+[a-z]+|[^"'`#/*]*```\w*""")
_OPENS_A_DOCUMENT = re.compile(r"#+ \S|---$|<(?:h1|p|div)\b|\[?!\[")
_NUMBERED = re.compile(r"\s*\d+ \|( |$)")
_ESCAPED = "a backslash and an n in place of a real line break"
_QUOTED = 200  # Characters.


def without_reasoning(reply: str) -> str:
    """The reply without what the model thought aloud before it."""
    if thoughts := _REASONING.match(reply):
        return reply[thoughts.end() :]
    closing = _UNOPENED.search(reply)
    if closing and closing[0].strip().replace("/", "") not in reply[: closing.start()]:
        return reply[closing.end() :].lstrip("\n")
    return reply


def find_debris(before: str, after: str, path: str) -> tuple[str, str] | None:
    """What the first stray line that is new in `after` is, and the line. Both have LF line ends."""
    lines, old = after.split("\n"), before.split("\n")
    added = Counter(lines) - Counter(old)
    if _is_wrapped(after, before, path) and not _is_wrapped(before, before, path):
        return "a code fence around the file", after.strip().partition("\n")[0]
    numbered = [line for line in added if _NUMBERED.match(line)]
    if len(numbered) > 1 and len(numbered) == sum(bool(line.strip()) for line in added) and not _has_numbers(old):
        return "the line numbers of read_file", numbered[0]
    kinds = {line: kind for line in added if (kind := _kind(line.strip(), path, before))}
    is_one_line = "\n" not in after.strip()
    kinds |= {line: _ESCAPED for line in added if is_escaped_twice(line, path, is_one_line)}
    if not kinds:
        return None
    # A line may be in the file already, honestly quoted: then only the copies outside quotes count.
    quoted, quoted_before = quoted_lines(lines, path), quoted_lines(old, path)
    stray = Counter(line for number, line in enumerate(lines) if line in kinds and number not in quoted)
    stray -= Counter(line for number, line in enumerate(old) if line in kinds and number not in quoted_before)
    return next(((kinds[line], line.strip()[:_QUOTED]) for line in stray), None)


def _kind(line: str, path: str, before: str) -> str | None:
    if _FENCE_LINE.fullmatch(line) and not is_prose(path):
        return "a code fence"
    found = None if line.startswith(("#", "//", "*", "--")) else _TAG_LINE.search(line) or _THOUGHT_IN_CODE.match(line)
    if found and found[found.lastindex or 0].replace("/", "") not in before:
        return "a reasoning or chat tag"
    return "an edit marker" if _MARKER.fullmatch(line) else None


def _is_wrapped(text: str, before: str, path: str) -> bool:
    """Prose may hold fences, and even be one code sample, but is not itself fenced as prose."""
    lines = text.strip().split("\n")
    opening = FENCE.fullmatch(lines[0])
    if not is_prose(path) or not opening or len(lines) < 2 or lines[-1].strip() != opening[1]:
        return False
    if path.endswith(".txt") or opening[2].lower() in ("markdown", "md", "mdx", "rst"):
        return True
    # With fences inside, it may also be a document that starts with one sample and ends with another.
    inner = next(filter(None, map(FENCE.fullmatch, lines[1:-1])), None)
    closes_a_sample = inner and inner[1].startswith(opening[1]) and not inner[2]
    is_document = _OPENS_A_DOCUMENT.match(lines[1]) or lines[1] == before.strip().partition("\n")[0]
    return not opening[2] and (not closes_a_sample or bool(is_document))


def _has_numbers(lines: list[str]) -> bool:
    return any(map(_NUMBERED.match, lines))
