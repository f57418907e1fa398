"""Runs one task with the OpenHands SDK. The order comes on stdin; events go out as the meter's do."""

from __future__ import annotations

import json
import sys
from contextlib import ExitStack
from importlib import import_module
from typing import Any


class Driver:
    def __init__(self, order: dict[str, Any]) -> None:
        self._order = order
        self._conversation: Any = None
        self._counted: set[str] = set()

    def report(self, kind: str, **facts: Any) -> None:
        print(f"\n{json.dumps({self._order['mark']: kind, **facts}, default=str)}", flush=True)

    def run(self) -> None:
        sdk = import_module("openhands.sdk")
        with ExitStack() as stack:
            self._conversation = sdk.Conversation(
                agent=self._agent(sdk),
                workspace=self._workspace(stack),
                callbacks=[self._on_event],
                visualizer=None,
                max_iteration_per_run=self._order["max_turns"] or 500,
            )
            stack.callback(self._conversation.close)
            stack.callback(self._count)
            self._conversation.send_message(self._order["prompt"])
            self._conversation.run()
            self.report("end", status=self._conversation.state.execution_status.value)

    def _agent(self, sdk: Any) -> Any:
        if unknown := self._order["llm"].keys() - sdk.LLM.model_fields.keys():
            raise ValueError(f"OpenHands' LLM has no option {', '.join(sorted(unknown))}.")
        agent = import_module("openhands.tools.preset.default").get_default_agent(
            sdk.LLM(**self._order["llm"]), cli_mode=True
        )
        # Not tmux: its server is shared, so a command could run outside this run's sandbox and outlive it.
        terminal = sdk.Tool(name="terminal", params={"terminal_type": "subprocess"})
        tools = [terminal if tool.name == "terminal" else tool for tool in agent.tools]
        parts = {name: getattr(agent, name) for name in agent.model_fields_set}
        return sdk.Agent(**parts | {"tools": tools} | self._order["agent"])

    def _workspace(self, stack: ExitStack) -> Any:
        if not (docker := self._order["docker"]):
            return self._order["folder"]
        workspace = stack.enter_context(import_module("openhands.workspace").DockerWorkspace(**docker))
        self.report("container", id=workspace._container_id)
        return workspace

    def _on_event(self, event: Any) -> None:
        self._count()
        match type(event).__name__:
            case "ActionEvent" if event.tool_name == "finish" and event.action:
                self.report("answer", text=event.action.message)
            case "ActionEvent":
                self.report("act", text=_text(event.thought), tools=[[event.tool_name, event.tool_call.arguments]])
            case "MessageEvent" if event.source == "agent":
                self.report("answer", text=_text(event.llm_message.content))
            case "ConversationErrorEvent" if event.code == "MaxIterationsReached":
                self.report("limit")
            case "ConversationErrorEvent":
                self.report("failure", message=f"{event.code}: {event.detail}")

    def _count(self) -> None:
        if self._conversation is None:
            return
        for name, metrics in self._conversation.conversation_stats.usage_to_metrics.items():
            # A request that has no price has no entry in `costs`.
            priced = len(metrics.costs) == len(metrics.token_usages)
            for number, used in enumerate(metrics.token_usages):
                if f"{name} {number}" not in self._counted:
                    self._counted.add(f"{name} {number}")
                    usage = [
                        used.prompt_tokens,
                        used.completion_tokens,
                        used.cache_read_tokens,
                        used.cache_write_tokens,
                    ]
                    self.report("reply", model=used.model, usage=usage, cost=priced and metrics.costs[number].cost)


def _text(content: Any) -> str:
    return "".join(getattr(part, "text", "") for part in content)


def main() -> None:
    driver = Driver(json.load(sys.stdin))
    try:
        driver.run()
    except Exception as error:
        cause: BaseException = error
        while cause.__cause__ and not hasattr(cause, "status_code"):
            cause = cause.__cause__
        driver.report("failure", message=f"{type(cause).__name__}: {cause}", status=getattr(cause, "status_code", None))
        raise


if __name__ == "__main__":
    main()
