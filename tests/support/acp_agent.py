"""An agent on the official ACP library, which checks our messages against the protocol. The prompt names its deed."""

import asyncio
import json
import os

import acp
from acp import schema

OPTIONS = [
    schema.PermissionOption(option_id=kind, name=kind, kind=kind)
    for kind in ("allow_always", "allow_once", "reject_once")
]


class SampleAgent:
    def on_connect(self, client):
        self.client = client

    async def initialize(self, protocol_version, **_):
        return schema.InitializeResponse(protocol_version=protocol_version)

    async def new_session(self, **_):
        return schema.NewSessionResponse(session_id=str(os.getpid()))

    async def cancel(self, **_):
        pass

    async def prompt(self, session_id, prompt, **_):
        order = json.loads(next(line for line in prompt[0].text.splitlines() if line.startswith("{")))
        if "tool" in order:
            tool = schema.ToolCallUpdate.model_validate({"toolCallId": "1", **order["tool"]})
            reply = await self.client.request_permission(session_id=session_id, tool_call=tool, options=OPTIONS)
            words = getattr(reply.outcome, "option_id", "cancelled")
        elif "form" in order:
            mode = schema.ElicitationFormSessionMode.model_validate(
                {"sessionId": session_id, "requestedSchema": order["form"]}
            )
            reply = await self.client.create_elicitation(message="Fill this in.", mode=mode)
            words = json.dumps(getattr(reply, "content", None) or reply.action)
        else:
            entries = [schema.PlanEntry(content=order["todo"], priority="low", status="pending")]
            await self.client.session_update(session_id, schema.AgentPlanUpdate(session_update="plan", entries=entries))
            words = str(os.getpid())
        content = schema.TextContentBlock(type="text", text=words)
        said = schema.AgentMessageChunk(session_update="agent_message_chunk", content=content)
        await self.client.session_update(session_id, said)
        return schema.PromptResponse(stop_reason="end_turn")


if __name__ == "__main__":
    asyncio.run(acp.run_agent(SampleAgent(), use_unstable_protocol=True))
