"""What each conversation's agent remembers, so that its next turn need not be told it all again."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import asdict, dataclass

from patchbay.store.database import Database
from patchbay.store.packing import DAMAGE, pack_json, unpack_json


@dataclass(frozen=True)
class Memory:
    run: str  # The last one that the agent took part in.
    backend: str
    resume: str  # By which that backend goes on from its own record of the conversation.
    seen: dict[str, str]  # What that record holds: a digest for each subject.


class Memories:
    def __init__(self, database: Database) -> None:
        self._database = database

    def get(self, conversation: str) -> Memory | None:
        with self._database.transaction(write=False) as sql:
            row = sql.execute("SELECT memory FROM memories WHERE conversation = ?", (conversation,)).fetchone()
        with suppress(*DAMAGE):  # The agent is then told the stored turns.
            return Memory(**unpack_json(row[0]))
        return None

    def set(self, conversation: str, memory: Memory | None) -> None:
        with self._database.transaction() as sql:
            sql.execute("DELETE FROM memories WHERE conversation = ?", (conversation,))
            if memory:
                sql.execute("INSERT INTO memories VALUES (?,?)", (conversation, pack_json(asdict(memory))))
