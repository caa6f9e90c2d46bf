"""The agent's own tools, called by a model that runs elsewhere."""

from typing import Any

from ...infra.errors import Refusal
from ...nodes.agent import Agent
from ...tools.caller import Caller
from ...tools.definition import Tool
from ...tools.invocation import Outcome
from ...tools.reviews import assess


async def permitted_tool(agent: Agent, caller: Caller, name: str, args: dict[str, Any]) -> tuple[Tool, bool]:
    """The tool, and whether policy has the user approve the call. Raises if their approval would not be enough."""
    tool, gate = agent.toolbox.tools.get(name), agent.toolbox.gate
    if tool is None or not await gate.offers(tool, caller):
        raise Refusal("denied", f"Not executed: this user has no tool named {name}.")
    if isinstance(judged := await assess(gate, tool, args, caller), Outcome):
        raise Refusal("denied", judged.content)
    if judged.level == "operator":
        raise Refusal("denied", "Not executed: an operator must approve this call, which only a chat can ask for.")
    return tool, judged.level == "user"
