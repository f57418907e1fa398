"""Ready-made prompts: ours, and the user's own."""

from patchbay.errors import UsageError, unknown
from patchbay.settings.model import PromptAction, Settings

FIX = PromptAction("fix", "Fix", "Fix the problem in this code. Change no more than the fix needs.")
EXPLAIN = PromptAction(
    "explain", "Explain", "Explain what the selected code does and why, and anything surprising in it."
)
_BUILT_IN = (
    PromptAction("refactor", "Refactor", "Refactor the selected code to be simpler and clearer. Keep its behaviour."),
    PromptAction(
        "document", "Document", "Document the selected code in this project's style. Do not change what it does."
    ),
    PromptAction(
        "tests", "Write tests", "Write tests for the selected code, where and how this project keeps its tests."
    ),
    EXPLAIN,
    FIX,
)


def all_actions(settings: Settings) -> dict[str, PromptAction]:
    return {action.name: action for action in (*_BUILT_IN, *settings.actions)}


def find_action(settings: Settings, name: str) -> PromptAction:
    actions = all_actions(settings)
    if name not in actions:
        raise UsageError(unknown("action", name, actions))
    return actions[name]
