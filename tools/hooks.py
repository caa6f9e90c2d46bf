"""Running an agent's hooks on its instructions, its users' messages and its replies. Any fault is a `HookFailed`."""

from collections.abc import Callable, Sequence
from typing import Any

from ..infra.text import storable
from .definition import ToolContext, ToolError
from .hook import Hold, Kind, kinds_of
from .user_code import HookFailed, HookRunner, call_user_code, hook_failed

__all__ = ["Hold", "HookFailed", "Hooks", "call_user_code"]


class Hooks:
    def __init__(self, functions: Sequence[Callable[..., Any]], runner: HookRunner) -> None:
        self._functions = functions
        self._runner = runner
        kinds = {kind for function in functions for kind in kinds_of(function)}
        self.has_instructions = "instructions" in kinds
        self.has_message = "message" in kinds
        self.has_reply = "reply" in kinds

    async def instructions(self, text: str, context: ToolContext) -> str:
        return await self._in_order("instructions", text, context)

    async def message(self, text: str, context: ToolContext) -> str:
        """Raises the hook's own `ToolError` if it refuses the message."""
        return await self._in_order("message", text, context, ToolError)

    async def reply(self, text: str, context: ToolContext) -> str | Hold:
        return await self._in_order("reply", text, context)

    async def _in_order(self, kind: Kind, text: str, context: ToolContext, *passing: type[Exception]) -> Any:
        for function in self._functions:
            if kind not in kinds_of(function):
                continue
            name = f"{kind} hook {function.__name__}"
            result = await self._runner.call(name, function, text, context, passing=passing)
            if kind == "reply" and isinstance(result, Hold):
                return Hold(storable(str(result.reason)), text)
            if not isinstance(result, str):
                raise hook_failed(name, f"returned {type(result).__name__}, not text")
            if text.strip() and not storable(result).strip():
                raise hook_failed(name, "returned empty text")
            text = storable(result)
        return text
