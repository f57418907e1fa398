"""What twenty turns cost in input, by each service's own rules for its cache, against a cache that never misses.

The requests are the real ones. The clock is not: a step takes ten seconds, and the user pauses between turns.
"""

import itertools
import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from rig import TARGET, Rig, Rows, steps
from support.editor import Editor
from support.model import SUBMIT, ModelServer, Reply, Request, edit

_PAUSES = (1, 12, 2, 25, 4)  # Minutes before a turn, in turn.
_STEP, _TURNS, _TOKEN = 1 / 6, 20, 4
_LOOKS_BACK = 20  # Blocks before one of Claude's marks.


@dataclass(frozen=True)
class Rules:
    """Prices are in multiples of that for plain input."""

    needs_marks: bool
    write: dict[int, float]  # By the minutes for which it is kept.
    read: float = 0.05  # As for each backend's default model.
    shortest: int = 1024  # Tokens.
    at_most: int = 0  # Minutes, where the service promises no lifetime.


_CLAUDE = Rules(True, {5: 1.25, 60: 2})
_ROUTES = {
    "claude": _CLAUDE,
    "openai:anthropic/claude-sonnet-5.5": _CLAUDE,
    "openai": Rules(False, {30: 1.25}),
    "gemini": Rules(False, {5: 1}, at_most=24 * 60),
}


class Block(NamedTuple):
    prefix: int  # A digest of all up to its end.
    tokens: int  # Of the same.
    minutes: int | None  # As its mark asks.


def blocks_of(body: dict) -> Iterator[Block]:
    def parts(value: object) -> Iterator[object]:
        for item in value if isinstance(value, list) else [value]:
            yield from item["content"] if isinstance(item, dict) and isinstance(item.get("content"), list) else [item]

    prefix = length = 0
    for name in ("tools", "system", "systemInstruction", "instructions", "messages", "contents", "input"):
        for part in parts(body.get(name, [])):
            mark = part.pop("cache_control", None) if isinstance(part, dict) else None
            prefix, length = hash((prefix, text := json.dumps(part))), length + len(text)
            yield Block(prefix, length // _TOKEN, mark and (60 if mark.get("ttl") == "1h" else 5))


def cost(requests: list[tuple[float, list[Block]]], rules: Rules) -> float:
    kept, total = dict[int, float](), 0.0  # Until when.
    for now, blocks in requests:
        marked = [at for at, block in enumerate(blocks) if block.minutes or not rules.needs_marks]
        seen = {at for mark in marked for at in range(max(0, mark - _LOOKS_BACK), mark + 1)}
        read = max((blocks[at].tokens for at in seen if kept.get(blocks[at].prefix, -1) >= now), default=0)
        total, written = total + read * rules.read, read
        for block in (blocks[at] for at in marked if blocks[at].tokens >= rules.shortest):
            minutes = block.minutes or next(iter(rules.write))
            kept[block.prefix] = now + minutes
            total, written = total + max(0, block.tokens - written) * rules.write[minutes], max(written, block.tokens)
        total += blocks[-1].tokens - written
    return total


def perfect(requests: list[tuple[float, list[Block]]], write: float, read: float) -> float:
    """Each token is written once, and read from then on."""
    sizes = [blocks[-1].tokens for _, blocks in requests]
    return sizes[-1] * write + sum(sizes[:-1]) * read


def conversation(rig: Rig, backend: str) -> list[tuple[float, list[Block]]]:
    """Questions and edits alternate, and each reads six files first. The engine is stopped after the tenth turn."""
    changes, files, clock, requests, script = steps(), itertools.count(), [0.0], [], list[Reply]()

    def reply(request: Request) -> Reply:
        clock[0] += _STEP
        requests.append((clock[0], list(blocks_of(json.loads(request.body)))))
        return script.pop(0)

    with ModelServer(reply) as model:
        for half in range(2):
            with Editor(rig.project(500).root, env=model.env, backend=backend, review="preview") as editor:
                for turn in range(half * _TURNS // 2, (half + 1) * _TURNS // 2):
                    clock[0] += _PAUSES[turn % len(_PAUSES)]
                    names = (f"src/p0/m{n // 50}/f{n}.py" for n in itertools.islice(files, 6))
                    calls = [("read_file", {"file_path": name}) for name in names]
                    last = Reply([edit(TARGET, *next(changes)), SUBMIT]) if turn % 2 else Reply(text="It is so. " * 80)
                    script[:] = [Reply(calls[:3]), Reply(calls[3:]), last]
                    given = {"prompt": f"Turn {turn}.", "conversation": "last" if turn else None}
                    assert editor.command("edit" if turn % 2 else "ask", **given)["error"] is None
            rig.project(500).patchbay("stop")
    return requests


def bill(rig: Rig) -> Rows:
    for backend, rules in _ROUTES.items():
        requests = conversation(rig, backend)
        paid, uncached = cost(requests, rules), sum(blocks[-1].tokens for _, blocks in requests)
        best, cheapest = (perfect(requests, pick(rules.write.values()), rules.read) for pick in (max, min))
        also = f", {paid / cheapest:.2f} if an hour cost no more than five minutes" * (best != cheapest)
        if rules.at_most:
            lasting = cost(requests, replace(rules, write={rules.at_most: max(rules.write.values())}))
            also = f", {lasting / best:.2f} if it outlasts the pauses"
        yield (
            f"input of {_TURNS} turns, `{backend}`",
            f"{paid / best:.2f} times a perfect cache{also}; {paid / uncached:.0%} of none",
        )
