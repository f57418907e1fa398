"""An agent's MCP servers, and which of their tools its model is offered. No fault here fails a request."""

from __future__ import annotations

import hashlib
import re
from collections import defaultdict
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

from patchbay.backends.api.failure import RequestRefused, SessionExpired
from patchbay.backends.api.instructions import MCP_SERVER
from patchbay.backends.api.loop import require_allowed
from patchbay.backends.api.messages import sendable
from patchbay.backends.interface import Emit, UsedTool, Warned, Workplace
from patchbay.backends.permissions import Permissions
from patchbay.errors import PatchbayError, Stopped
from patchbay.text.models.quoting import fenced
from patchbay.tools.tool import Tool

if TYPE_CHECKING:
    from patchbay.backends.api.mcp.connection import McpConnection

_MOST_TOOLS = 110  # OpenAI takes 128, ours included.
_LONGEST_DESCRIPTION = 1024  # Azure's limit.
_LONGEST_INSTRUCTIONS = 4000
# Anthropic writes tools.7.custom, OpenAI tools[7].function, and Gemini tools[0].function_declarations[7].
_POSITION = re.compile(r"(?:tools\[0\]\.)?function_?[dD]eclarations\[(\d+)|tools[.\[](\d+)")


class McpServers:
    """Servers start with the first turn. One that dies restarts with the next, and one that never started does not,
    unless it only lacked a login.
    """

    def __init__(self, workplace: Workplace) -> None:
        self._workplace = workplace
        self._connections: dict[str, McpConnection] = {}
        self._given_up: set[str] = set()
        self._refused: dict[str, set[str]] = defaultdict(set)  # The names of tools, by the model that refuses them.
        self._accepted: dict[str, set[str]] = defaultdict(set)
        self._told: set[str] = set()

    def offer(self, model: str, permissions: Permissions, emit: Emit) -> McpOffer:
        connections = list(self._ready(permissions, emit))
        listing = partial(self._tools, permissions, emit)
        offer = McpOffer(listing, self._connections, model, self._refused[model], self._accepted[model], emit)
        offer.instructions = [
            MCP_SERVER.format(name=each.name, words=fenced(sendable(each.instructions)[:_LONGEST_INSTRUCTIONS]))
            for each in connections
            if each.instructions.strip()
        ]
        return offer

    def _tools(self, permissions: Permissions, emit: Emit) -> list[Tool]:
        tools: dict[str, Tool] = {}
        for connection in filter(None, map(self._connections.get, self._workplace.mcp_servers)):
            if connection.has_new_tools:
                connection.list_tools_again(permissions.turn.cancel)
            for listed in connection.tools:
                name = _portable_name(connection.name, listed.name, tools)
                try:
                    schema = portable_schema(listed.input_schema)
                except PatchbayError as error:
                    self._warn_once(f"The MCP tool {name} is left out: {error}.", emit)
                    continue
                about = sendable(listed.description or listed.name)[:_LONGEST_DESCRIPTION]
                call = partial(self._call, connection.name, listed.name, permissions, emit)
                tools[name] = Tool(name, about, schema, call, checks_arguments=False)
        names = list(tools)
        if surplus := names[_MOST_TOOLS:]:
            told = (
                f"A model takes at most {_MOST_TOOLS} MCP tools, so {len(surplus)} are left out, from {surplus[0]} on."
            )
            self._warn_once(f"{told} Remove a server from mcp_servers.", emit)
        return [tools[name] for name in names[:_MOST_TOOLS]]

    def _call(self, server: str, tool: str, permissions: Permissions, emit: Emit, /, **arguments: Any) -> str:
        require_allowed(permissions.for_mcp_tool(server, tool, arguments))
        cancel = permissions.turn.cancel
        with suppress(SessionExpired):
            return self._connections[server].call(tool, arguments, cancel, emit)
        fresh = self._open(server)
        try:
            fresh.wait_until_ready(cancel)
        except PatchbayError:
            fresh.close()
            raise
        self._connections[server], fresh.has_new_tools = fresh, True
        return fresh.call(tool, arguments, cancel, emit)

    def close(self) -> None:
        while self._connections:
            self._connections.popitem()[1].close()

    def _ready(self, permissions: Permissions, emit: Emit) -> Iterator[McpConnection]:
        wanted = [name for name in self._workplace.mcp_servers if name not in self._given_up]
        for name in wanted:  # All start at once.
            if not ((connection := self._connections.get(name)) and connection.still_serves()):
                emit(UsedTool(f"Starting the MCP server {name}"))
                self._connections[name] = self._open(name)
        for name in wanted:
            try:
                self._connections[name].wait_until_ready(permissions.turn.cancel)
            except Stopped:
                raise
            except PatchbayError as error:
                (failed := self._connections.pop(name)).close()
                if not failed.wants_login:
                    self._given_up.add(name)
                emit(Warned(f"The agent goes on without the MCP server {name}. {error}"))
            else:
                yield self._connections[name]

    def _open(self, name: str) -> McpConnection:
        from patchbay.backends.api.mcp.connection import McpConnection  # The SDK takes a second to load.

        if earlier := self._connections.get(name):
            earlier.close()
        return McpConnection(name, self._workplace)

    def _warn_once(self, text: str, emit: Emit) -> None:
        if text not in self._told:
            self._told.add(text)
            emit(Warned(text))


class McpOffer:
    """The tools for one turn. `refused` and `accepted` hold what is learnt about the model, and outlast the turn."""

    def __init__(
        self,
        listing: Callable[[], Sequence[Tool]],
        connections: Mapping[str, McpConnection],
        model: str,
        refused: set[str],
        accepted: set[str],
        emit: Emit,
    ) -> None:
        self._listing, self._connections, self._tools = listing, connections, listing()
        self._model, self._refused, self._accepted, self._emit = model, refused, accepted, emit
        self.instructions: Sequence[str] = ()  # The servers' own words for the model.
        self._suspected: dict[str, RequestRefused] = {}

    def follow_changes(self) -> None:
        if any(connection.has_new_tools for connection in self._connections.values()):
            self._tools = self._listing()

    def tools(self) -> list[Tool]:
        return [tool for tool in self._tools if tool.name not in self._refused and tool.name not in self._suspected]

    def leave_out_named(self, refusal: RequestRefused, sent: Sequence[Tool]) -> bool:
        """Whether the refusal names any of these tools, by its name or by its position among all that were sent."""
        positions = {int(first or second) for first, second in _POSITION.findall(refusal.details)}
        named = {*re.findall(r"[\w-]+", refusal.details), *(sent[at].name for at in positions if at < len(sent))}
        refused = [tool.name for tool in self.tools() if tool.name in named]
        if refused:
            self._leave_out(refused, refusal)
        return bool(refused)

    def try_without(self, refusal: RequestRefused) -> bool:
        """Whether there are tools that the model has never accepted. They are to blame if it answers without them."""
        untried = {tool.name: refusal for tool in self.tools() if tool.name not in self._accepted}
        self._suspected |= untried
        return bool(untried)

    def note_accepted(self) -> None:
        suspected, self._suspected = self._suspected, {}
        if suspected:
            self._leave_out(list(suspected), next(iter(suspected.values())))
        self._accepted.update(tool.name for tool in self.tools())

    def _leave_out(self, names: Sequence[str], refusal: RequestRefused) -> None:
        self._refused.update(names)
        which = f"tool {names[0]} is" if len(names) == 1 else f"tools {names[0]} and {len(names) - 1} more are"
        self._emit(Warned(f"The MCP {which} left out, as {self._model} refused the request: {refusal.reason}."))


# Giving a tool a name and a schema that every model service takes. The schema only guides the model, and the server
# checks the arguments, so a constraint may safely be lost here.

Schema = dict[str, Any]

_LONGEST_NAME = 64
_MOST_PARTS = 5000  # References can make a small schema unfold into a huge one.
_DEEPEST = 32
_TYPES = ("object", "array", "string", "integer", "number", "boolean", "null")
_PLAIN_KEYWORDS: Mapping[str, type | tuple[type, ...]] = {
    "description": str, "enum": list, "default": (str, int, float), "minimum": (int, float), "maximum": (int, float),
}  # fmt: skip


def _portable_name(server: str, tool: str, taken: Container[str]) -> str:
    """The prefix keeps it apart from our own tools. It is the same in every turn, as the history refers to it."""
    name = re.sub(r"[^A-Za-z0-9_-]", "_", f"mcp__{server}__{tool}")
    if len(name) <= _LONGEST_NAME and name not in taken:
        return name
    mark = hashlib.sha256(repr((server, tool)).encode()).hexdigest()[:8]
    return f"{name[: _LONGEST_NAME - len(mark) - 1]}_{mark}"


def portable_schema(schema: Schema) -> Schema:
    """A plain object without references. Raises PatchbayError if that would be too large."""
    plain = _Simplifier(schema).simplified(schema, ())
    # No service takes alternatives at the top. Their arguments are offered side by side, and only the shared required.
    alternatives = plain.get("anyOf", [])
    properties = {name: each for part in (*alternatives, plain) for name, each in part.get("properties", {}).items()}
    required = [
        name
        for name in properties
        if name in plain.get("required", ())
        or (alternatives and all(name in part.get("required", ()) for part in alternatives))
    ]
    return {"type": "object", "properties": properties, "required": required}


class _Simplifier:
    def __init__(self, root: Schema) -> None:
        self._root, self._parts = root, 0

    def simplified(self, schema: object, within: tuple[object, ...]) -> Schema:
        """`within` holds the schemas around this one. One that holds itself is cut off there."""
        self._parts += 1
        if self._parts > _MOST_PARTS or len(within) > _DEEPEST:
            raise PatchbayError("its schema is too large")
        if not isinstance(schema, dict):
            return {}
        if any(schema is outer for outer in within):
            return _own_keywords(schema)
        within, plain = (*within, schema), dict[str, Any]()
        for part in [*self._referred_to(schema.get("$ref")), *_listed(schema.get("allOf"))]:
            plain = _merged(plain, self.simplified(part, within))
        plain = _merged(plain, _own_keywords(schema) | self._inner_schemas(schema, within))
        # Gemini refuses a required name that is not defined beside it.
        wanted = [*plain.get("required", ()), *_listed(schema.get("required"))]
        required = [name for name in plain.get("properties", ()) if name in wanted]
        return plain | ({"required": required} if required else {})

    def _inner_schemas(self, schema: Schema, within: tuple[object, ...]) -> Schema:
        inner: Schema = {}
        if isinstance(properties := schema.get("properties"), dict):
            inner["properties"] = {name: self.simplified(each, within) for name, each in properties.items()}
        if alternatives := _listed(schema.get("anyOf")) + _listed(schema.get("oneOf")):
            inner["anyOf"] = [self.simplified(each, within) for each in alternatives]
        for keyword in ("items", "additionalProperties"):
            if isinstance(schema.get(keyword), dict):
                inner[keyword] = self.simplified(schema[keyword], within)
        return inner

    def _referred_to(self, reference: object) -> list[object]:
        """Nothing is fetched: a reference that leads elsewhere, or nowhere, stands for any value."""
        if not isinstance(reference, str) or not (reference == "#" or reference.startswith("#/")):
            return []
        target: Any = self._root
        try:
            for step in unquote(reference).split("/")[1:]:
                target = target[int(step) if isinstance(target, list) else step.replace("~1", "/").replace("~0", "~")]
        except (LookupError, TypeError, ValueError):
            return []
        return [target]


def _own_keywords(schema: Schema) -> Schema:
    plain = {name: schema[name] for name, kind in _PLAIN_KEYWORDS.items() if isinstance(schema.get(name), kind)}
    if "const" in schema:
        plain["enum"] = [schema["const"]]
    given = schema.get("type")
    if types := [each for each in _TYPES if each == given or each in _listed(given)]:
        plain["type"] = types if len(types) > 1 else types[0]
    return plain | ({"items": {}} if "array" in types else {})  # OpenAI and Gemini refuse an array without.


def _merged(first: Schema, second: Schema) -> Schema:
    both = first | second
    if "properties" in both:
        both["properties"] = first.get("properties", {}) | second.get("properties", {})
    if "required" in both:
        both["required"] = [*first.get("required", ()), *second.get("required", ())]
    return both


def _listed(value: object) -> list[Any]:
    return value if isinstance(value, list) else []
