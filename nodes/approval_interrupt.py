"""Pause for a person. This node has no side effects, because it runs again on resume."""

from typing import Any

from langgraph.runtime import Runtime
from langgraph.types import interrupt

from .context import Context
from .state import Held, State, Update


async def approval_interrupt(state: State, runtime: Runtime[Context]) -> Update:
    if held := state.get("held"):
        return {"held": {**held, "answer": _ask_for_reply(held)}}

    rulings = state.get("rulings", [])
    decisions: list[dict[str, Any] | None] = [None] * len(rulings)
    asked = [index for index, ruling in enumerate(rulings) if ruling["kind"] == "ask"]
    if not asked and runtime.context.caller.run:
        # A write that needs nobody pauses too: that commits its call before it runs. The runtime resumes it at once.
        interrupt({"action_requests": [], "review_configs": []})
    # A step seldom needs both. When it does, neither may decide for the other.
    for approver in ("user", "operator"):
        if calls := [index for index in asked if rulings[index]["approver"] == approver]:
            answer = interrupt(
                {
                    "approver": approver,
                    "calls": calls,
                    "action_requests": [rulings[index]["request"] for index in calls],
                    "review_configs": [rulings[index]["review_config"] for index in calls],
                }
            )
            for index, decision in zip(calls, answer["decisions"], strict=True):
                decisions[index] = decision
    return {"decisions": decisions}


def _ask_for_reply(held: Held) -> str:
    request = {"name": "reply", "args": {"text": held["draft"]}, "description": held["reason"]}
    config = {"action_name": "reply", "allowed_decisions": ["approve", "edit"]}
    [decision] = interrupt({"action_requests": [request], "review_configs": [config]})["decisions"]
    return held["draft"] if decision["type"] == "approve" else decision["edited_action"]["args"]["text"]
