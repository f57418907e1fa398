"""An ACP agent that has a to-do list and a slash command, and repeats its prompt."""

import asyncio

import acp
from acp import schema

from acp_agent import SampleAgent


class PlanningAgent(SampleAgent):
    async def prompt(self, session_id, prompt, **_):
        todo = {"Read it": "completed", "Mend it": "in_progress"}
        entries = [schema.PlanEntry(content=text, priority="low", status=status) for text, status in todo.items()]
        commands = [schema.AvailableCommand(name="tidy", description="Tidy up")]
        words = schema.TextContentBlock(type="text", text=f"You said {prompt[0].text.splitlines()[0]}")
        for update in (
            schema.AgentPlanUpdate(session_update="plan", entries=entries),
            schema.AvailableCommandsUpdate(session_update="available_commands_update", available_commands=commands),
            schema.AgentMessageChunk(session_update="agent_message_chunk", content=words),
        ):
            await self.client.session_update(session_id, update)
        return schema.PromptResponse(stop_reason="end_turn")


if __name__ == "__main__":
    asyncio.run(acp.run_agent(PlanningAgent()))
