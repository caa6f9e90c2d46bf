"""All that a call must pass, in one place: at its review, after an edit, and again just before it runs."""

import asyncio
from collections.abc import Iterable, Sequence
from typing import Any

from ..infra.postgres import Queries
from ..infra.text import storable
from .binding import CallerUnfit, with_bound
from .caller import Caller
from .definition import Tool, ToolError
from .policy import PolicyResult, as_earlier, judge
from .redaction import Redactor
from .totals import earlier_calls
from .user_code import HookFailed, HookRunner, hook_failed

_REFUSED = "The tool's check refused these arguments."


class CheckRefused(Exception):
    """The tool's `check` refused the arguments. The message is for whoever chose them."""


class Gate:
    def __init__(self, runner: HookRunner, redact: Redactor, db: Queries) -> None:
        self._db = db
        self._runner = runner
        self._redact = redact

    async def offers(self, tool: Tool, caller: Caller) -> bool:
        """A tool whose `offer` fails is withheld."""
        if caller.visitor and not tool.policy.visitors:
            return False
        if tool.offer is None:
            return True
        name = f"offer hook of {tool.name}"
        try:
            offered = await self._runner.call(name, tool.offer, caller.tool_context())
            if not isinstance(offered, bool):
                raise hook_failed(name, f"returned {type(offered).__name__}, not True or False")
        except HookFailed:
            return False
        return offered

    async def withheld(self, tools: Iterable[Tool], caller: Caller) -> set[str]:
        visitor = caller.visitor
        if not (limited := [tool for tool in tools if visitor or tool.offer]):
            return set()
        answers = await asyncio.gather(*(self.offers(tool, caller) for tool in limited))
        return {tool.name for tool, offered in zip(limited, answers, strict=True) if not offered}

    async def judge(
        self,
        tool: Tool,
        args: dict[str, Any],
        caller: Caller,
        *,
        ahead: Sequence[dict[str, Any]] = (),
        starting: str | None = None,
    ) -> PolicyResult:
        """Who must approve the call. Raises `BadArguments`, `CheckRefused` or `HookFailed`.

        For totals, `ahead` has the arguments of this tool's calls that come first in the same step, and a call that is
        about to run gives its result's id as `starting`.
        """
        try:
            values, earlier = tool.check(args, caller), []
        except CallerUnfit as error:
            raise CheckRefused(str(error)) from None
        args = with_bound(args, tool.bindings, caller)
        if tool.policy.longest_period:
            earlier = await earlier_calls(self._db, tool, values, caller, starting)
            earlier += [as_earlier(tool.policy, tool.check(each, caller)) for each in ahead]
        result = judge(tool.policy, values, caller.claims, earlier)
        if result.level == "deny":
            return result
        if tool.checker:
            name = f"check hook of {tool.name}"
            try:
                passed = await self._runner.call(name, tool.checker(args, caller.tool_context()), passing=(ToolError,))
            except ToolError as error:
                raise CheckRefused(storable(self._redact(str(error))[:2000]) or _REFUSED) from None
            if passed is False:
                raise CheckRefused(_REFUSED)
            if passed is not True and passed is not None:
                raise hook_failed(name, f"returned {type(passed).__name__}, not True, False or None")
        # An `approver` in the settings replaces the function, as it would any other option of the decorator.
        if tool.approver and tool.policy.approver is None:
            name = f"approver hook of {tool.name}"
            approver = await self._runner.call(name, tool.approver(args, caller.tool_context()))
            if not isinstance(approver, str) or approver not in ("none", "user", "operator"):
                raise hook_failed(name, 'returned something other than "none", "user" or "operator"')
            result = judge(tool.policy.model_copy(update={"approver": approver}), values, caller.claims, earlier)
        return result
