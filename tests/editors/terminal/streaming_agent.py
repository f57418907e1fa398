"""An ACP agent with a to-do list and a slash command. It streams a file's lines, and ends when that file is deleted."""

import asyncio
import sys
from pathlib import Path

import acp
from acp import schema

from support.acp_agent import SampleAgent

STEPS = {"Read it": "completed", "Be %{6*7} sure": "in_progress", "Say so": "pending"}


class StreamingAgent(SampleAgent):
    async def prompt(self, session_id, **_):
        script, pause = Path(sys.argv[1]), float(sys.argv[2])
        steps = [schema.PlanEntry(content=step, priority="low", status=status) for step, status in STEPS.items()]
        commands = [schema.AvailableCommand(name="compact", description="Shorten the history")]
        for update in (
            schema.AgentPlanUpdate(session_update="plan", entries=steps),
            schema.AvailableCommandsUpdate(session_update="available_commands_update", available_commands=commands),
        ):
            await self.client.session_update(session_id, update)
        for line in script.read_text().splitlines(keepends=True):
            content = schema.TextContentBlock(type="text", text=line)
            said = schema.AgentMessageChunk(session_update="agent_message_chunk", content=content)
            await self.client.session_update(session_id, said)
            await asyncio.sleep(pause)
        while script.exists():
            await asyncio.sleep(0.02)
        return schema.PromptResponse(stop_reason="end_turn")


def as_backend(script, pause=0):
    """The settings that choose it."""
    command = ["env", f"PYTHONPATH={Path(__file__).parents[2]}", sys.executable, __file__, str(script), str(pause)]
    return {"backend": "acp", "backends": {"acp": {"command": command}}}


if __name__ == "__main__":
    asyncio.run(acp.run_agent(StreamingAgent()))
