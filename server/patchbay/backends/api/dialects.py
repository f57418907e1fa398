"""Tool calls that a server has left in a reply's text, in the forms that the families of models write them.

{"name": "ls", "arguments": {...}}           alone, in a list or a fence, or after a tag such as <tool_call>
[TOOL_CALLS]ls[ARGS]{...}                    the name among markup, then its arguments as JSON
<function=ls><parameter=path>...             an element for each argument
[ls(path="...")]                             Python
"""

from __future__ import annotations

import ast
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

from patchbay.backends.api.messages import ToolCall, parsed
from patchbay.text.models.debris import FENCE
from patchbay.text.models.replies import sendable_json
from patchbay.tools.tool import Tool

_BAR = "[|\uff5c]"
_PREFIX = rf"(?:\w+:|{_BAR}\w+{_BAR})?"
_OPENING = re.compile(
    rf"<{_PREFIX}(?:tool_calls?|tool_use|function_calls?|tools)>|<function[= ]|<{_PREFIX}invoke "
    rf"|\[TOOL_(?:CALLS|REQUEST)\]|<{_BAR}(?:tool.calls?|python_tag|channel{_BAR}>\w+ to=)"
    r"|^Action: *\w+\s+Action Input:",
    re.MULTILINE,
)
_JSON_START = re.compile(r'\{\s*"(?:name|tool|tool_name|type|function|id|arguments|parameters)"\s*:')
_NAME_THEN_JSON = re.compile(
    r"(?:<function=|\[TOOL_CALLS\]|<tool_call>\s*|functions\.|sep.>|begin.>|^Action: *)([\w-]+)(?::\d+)?"
    r"(?:<[^<>\n]{0,40}>|\[\w+\]\w*|Action Input:|```|json|[\s>])*(?=\{)",
    re.MULTILINE,
)
_NAMED_ELEMENT = (
    rf"""<{_PREFIX}(?:function|invoke)(?:=| name=)["']?(?P<named>[\w-]+)["']?>|<tool_call>(?P<bare>[\w-]+)\s*(?=<)"""
)
_ARGUMENT = re.compile(
    rf"""\s*(?:<{_PREFIX}parameter(?:=| name=)["']?(\w+)[^>]*>(.*?)</{_PREFIX}parameter>"""
    r"|<arg_key>(\w+)</arg_key>\s*<arg_value>(.*?)</arg_value>|<(?P<tag>\w+)>(.*?)</(?P=tag)>)",
    re.DOTALL,
)
_CALL_FENCES = ("", "json", "xml", "tool_code", "tool_call", "tool")
_SHOWN = re.compile(r"(?i)\b(?:example|for instance|e\.g\.|looks? like|would be)\b[^\n]*\n[\s`]*(?:json|xml)?\s*\Z")
UNREADABLE = "That tool call is not valid JSON, is incomplete or names no tool, so nothing ran. Send it again."


def calls_in_text(reply: str, tools: Sequence[Tool]) -> list[ToolCall] | None:
    """An empty list if a call was meant but cannot be read, and None if none was. The reply has LF line ends."""
    by_name = {tool.name: tool for tool in tools}
    own_tags = "|".join(map(re.escape, by_name))
    element = re.compile(rf"{_NAMED_ELEMENT}|^[ \t]*<(?P<own>{own_tags})>(?=\s*<)", re.MULTILINE)
    if calls := _python_calls(reply, by_name):
        return calls
    marks = [found.start() for pattern in (_OPENING, element) for found in pattern.finditer(reply)]
    marks = [mark for mark in marks if _is_meant(reply, mark)]
    objects = [found.start() for found in _JSON_START.finditer(reply) if _starts_a_line(reply, found.start())]
    if (start := min([*marks, *(at for at in objects if _is_meant(reply, at))], default=None)) is None:
        return None
    calls = list(_calls_from(reply, start, element, by_name))
    if not marks:  # Plain JSON is a call only if it names a tool.
        names_a_tool = re.search(rf'"(?:name|tool|tool_name)"\s*:\s*"(?:{own_tags})"', reply)
        if not (names_a_tool and re.search(r'"(?:arguments|parameters|args|input)"\s*:', reply)):
            return None
    return [] if any(call.fault for call in calls) else calls


def _starts_a_line(text: str, at: int) -> bool:
    return not text[text.rfind("\n", 0, at) + 1 : at].strip(" \t[")


def _is_meant(text: str, at: int) -> bool:
    """Whether the call there is meant to run, and is not quoted, shown as an example, or part of some code."""
    *above, before = text[:at].split("\n")
    fences = [fence for line in above if (fence := FENCE.fullmatch(line))]
    is_in_code = len(fences) % 2 and fences[-1][2] not in _CALL_FENCES
    is_quoted = before.count("`") % 2 or before.count('"') % 2 or before.endswith("'")
    return not (is_in_code or is_quoted or _SHOWN.search(text[max(0, at - 300) : at]))


def _calls_from(text: str, at: int, element: re.Pattern[str], tools: Mapping[str, Tool]) -> Iterator[ToolCall]:
    """Each is read to its end before the next is looked for, as an argument may hold anything."""
    while starts := [found for each in (_NAME_THEN_JSON, element, _JSON_START) if (found := each.search(text, at))]:
        found = min(starts, key=re.Match.start)
        if found.re is element:
            call, at = _element_call(text, found, tools)
        else:
            try:
                value, at = json.JSONDecoder(strict=False).raw_decode(
                    text, found.end() if found.lastindex else found.start()
                )
            except (ValueError, RecursionError):
                yield ToolCall("", {}, fault=UNREADABLE)
                return
            call = ToolCall(found[1], sendable_json(value)) if found.lastindex else _json_call(sendable_json(value))
        yield call


def _json_call(value: Mapping[str, object]) -> ToolCall:
    inner = value.get("function")
    fields = inner if isinstance(inner, dict) else value
    name = next((fields[key] for key in ("name", "tool", "tool_name", "function") if key in fields), None)
    arguments = next((fields[key] for key in ("arguments", "parameters", "args", "input") if key in fields), {})
    return ToolCall(name, parsed(arguments)) if isinstance(name, str) else ToolCall("", {}, fault=UNREADABLE)


def _element_call(text: str, opening: re.Match[str], tools: Mapping[str, Tool]) -> tuple[ToolCall, int]:
    name, at, arguments = opening[opening.lastindex or 0], opening.end(), dict[str, object]()
    schemas = tools[name].parameters.get("properties", {}) if name in tools else {}
    while argument := _ARGUMENT.match(text, at):
        key, value = (group for group in argument.groups() if group is not None)
        # A value that stands on lines of its own does not own the two line ends around it.
        value = value[1:].removesuffix("\n") if value.startswith("\n") else value
        is_text = schemas.get(key, {}).get("type", "string") == "string"
        if key == "contents" and value and not value.endswith("\n"):
            value += "\n"
        arguments[key], at = value if is_text else parsed(value), argument.end()
    is_closed = re.compile(r"\s*(?:</|\Z)").match(text, at)
    return ToolCall(name, arguments, fault="" if is_closed else UNREADABLE), at


def _python_calls(reply: str, tools: Mapping[str, Tool]) -> list[ToolCall]:
    """Calls written as Python count only as the whole reply, or inside a marker: elsewhere they are just code."""
    marked = re.search(
        r"(?s)(?:```tool_code\n|<\|(?:python_tag|python_start|tool_call_start)\|>)(.*?)(?:```|<\||\Z)", reply
    )
    source = (marked[1] if marked else reply).strip()
    if not re.match(r"\[?\w+[.(]", source):
        return []
    with suppress(SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        values = [statement.value for statement in ast.parse(source).body if isinstance(statement, ast.Expr)]
        nodes = [node for value in values for node in (value.elts if isinstance(value, ast.List) else [value])]
        return [_python_call(node, tools) for node in nodes]
    return []


def _python_call(node: ast.expr, tools: Mapping[str, Tool]) -> ToolCall:
    if not isinstance(node, ast.Call):
        raise ValueError
    name = ast.unparse(node.func).rpartition(".")[2]
    if name == "print" and len(node.args) == 1:
        return _python_call(node.args[0], tools)
    if name not in tools:
        raise ValueError
    given = [
        *zip(tools[name].parameters["properties"], node.args, strict=False),
        *((k.arg, k.value) for k in node.keywords),
    ]
    return ToolCall(name, parsed(json.dumps({key: ast.literal_eval(value) for key, value in given})))
