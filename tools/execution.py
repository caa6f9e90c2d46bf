"""Carrying out one step's calls: reads side by side, and everything else one by one through the ledger."""

import asyncio
from collections.abc import Callable, Coroutine, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import groupby
from typing import Any

from ..infra.errors import Refusal
from ..infra.messages import Message, ToolCall, now
from ..infra.postgres import Queries
from . import ledger
from .caller import Caller
from .decisions import person, rejection
from .definition import Tool
from .gate import Gate
from .invocation import Invoker, Outcome
from .policy import Level, PolicyResult
from .reviews import CallReview, Decision, as_json, assess, edited_args, fingerprint, has_run, result_id


def result_message(message: Message, position: int, outcome: Outcome, entry: ledger.Entry | None = None) -> Message:
    call = message.get("tool_calls", [])[position]
    content = outcome.content
    if entry and entry["started_at"] and entry["args"] != entry["proposed_args"]:
        editor = person(entry["decided_by"])
        content = f"[Before it ran, {editor} changed the arguments to {as_json(entry['args'])}]\n{content}"
    return {
        "id": result_id(message, position),
        "role": "tool",
        "name": call["name"],
        "call_id": call["id"],
        "status": outcome.status,
        "content": content,
        "at": now(),
    }


def unavailable(name: str) -> Outcome:
    return Outcome("error", f"Not executed: {name} is not available now.")


async def admit(gate: Gate, tool: Tool, args: dict[str, Any], caller: Caller, id: str) -> PolicyResult | Outcome:
    """What policy says of a call that is about to run, or why it must not. `id` is its result's."""
    if not await gate.offers(tool, caller):
        return unavailable(tool.name)
    return await assess(gate, tool, args, caller, starting=id)


@dataclass
class Step:
    """The calls of one assistant's message."""

    db: Queries
    invoker: Invoker
    gate: Gate
    tools: Mapping[str, Tool]
    caller: Caller
    message: Message
    reviews: Sequence[CallReview]
    decisions: Sequence[Decision | None]
    # Fingerprints of this step's calls that ended unknown.
    _doubtful: set[str] = field(default_factory=set)

    async def run(self, on_result: Callable[[Message], object]) -> list[Message]:
        results: list[Message] = []
        calls = self.message.get("tool_calls", [])
        # A write is a barrier, so that a read listed after it sees what it did.
        for reads, positions in groupby(range(len(calls)), lambda position: self.reviews[position]["kind"] == "read"):
            if not reads:
                for position in positions:
                    results.append(await _to_the_end(self._through_ledger(position, calls[position])))
                    on_result(results[-1])
                continue
            tasks = [asyncio.create_task(self._read(position, calls[position])) for position in positions]
            try:
                for task in tasks:
                    results.append(await task)
                    on_result(results[-1])
            finally:
                for task in tasks:
                    task.cancel()
        return results

    async def _read(self, position: int, call: ToolCall) -> Message:
        permit = await self._permit(position, call)
        if not isinstance(permit, Outcome):
            permit = await self.invoker.invoke(*permit, self.caller.tool_context(result_id(self.message, position)))
        return result_message(self.message, position, permit)

    async def _through_ledger(self, position: int, call: ToolCall) -> Message:
        review, decision = self.reviews[position], self.decisions[position] or {}
        if review["kind"] == "refuse" and review.get("status") == "error":
            return result_message(self.message, position, Outcome("error", review.get("reason", "")))
        action: ledger.Entry = {
            "thread": self.caller.thread,
            "message_id": self.message["id"],
            "position": position,
            "user_id": self.caller.user_id,
            "agent": self.caller.agent,
            "tool": call["name"],
            "proposed_args": call["args"],
            **_authority(review, decision),
        }
        permit = await self._permit(position, call)
        if isinstance(permit, Outcome):
            # The ledger has the last word: the call may have run before a restart that changed the tools or policy.
            _, entry = await ledger.begin(self.db, self.caller, action, permit)
            if (outcome := ledger.recorded(entry)) is None:
                # It had started, so the tool's `check` may only be seeing what the call itself has done.
                permit = await self._permit(position, call, with_check=False)
                if isinstance(permit, Outcome):
                    outcome = await self._record(entry, ledger.INTERRUPTED)
                else:
                    entry, outcome = await self._write(action, *permit)
        else:
            entry, outcome = await self._write(action, *permit)
        if outcome.status == "unknown":
            self._doubtful.add(entry["fingerprint"])
        return result_message(self.message, position, outcome, entry)

    async def _write(self, action: ledger.Entry, tool: Tool, args: dict[str, Any]) -> tuple[ledger.Entry, Outcome]:
        action |= {"args": args, "fingerprint": fingerprint(tool.name, tool.with_defaults(args))}
        if tool.policy.background:
            action |= {"job": "queued", "claims": self.caller.claims, "context": self.caller.context}
        fresh, entry = await ledger.begin(self.db, self.caller, action, None)
        if outcome := ledger.recorded(entry):
            return entry, outcome
        if fresh or (tool.policy.repeatable and not entry["stop_requested"]):
            on_late = partial(ledger.finish, self.db, entry)
            outcome = await self.invoker.invoke(tool, args, self.caller.tool_context(entry["idempotency_key"]), on_late)
        return entry, await self._record(entry, outcome or ledger.INTERRUPTED)

    async def _record(self, entry: ledger.Entry, outcome: Outcome) -> Outcome:
        await ledger.finish(self.db, entry, outcome, self.caller)
        return outcome

    async def _permit(
        self, position: int, call: ToolCall, *, with_check: bool = True
    ) -> tuple[Tool, dict[str, Any]] | Outcome:
        """What may run, or why nothing may. It trusts nothing that was checked before the pause."""
        review, decision = self.reviews[position], self.decisions[position] or {}
        if review["fingerprint"] != fingerprint(call["name"], call["args"]):
            return Outcome("rejected", "Not executed: this is not the call that was reviewed.")
        if review["kind"] == "refuse":
            return Outcome(review.get("status", "rejected"), review.get("reason", ""))
        if decision.get("type") == "reject":
            return Outcome("rejected", rejection(decision, _authority(review, decision)["decided_by"]))
        if review["kind"] == "ask" and decision.get("type") not in ("approve", "edit"):
            return Outcome("rejected", "Not executed: nobody approved this call.")
        if (tool := self.tools.get(call["name"])) is None:
            return unavailable(call["name"])
        try:
            args = edited_args(decision, tool.name) if decision.get("type") == "edit" else call["args"]
        except Refusal as error:
            return Outcome("error", f"Not executed: the arguments are invalid ({error}).")
        if has_run(review, tool, args):
            return Outcome("rejected", "Not executed again: the call as it was edited has already run.")
        judged = tool if with_check else replace(tool, checker=None)
        policy_result = await admit(self.gate, judged, args, self.caller, result_id(self.message, position))
        if isinstance(policy_result, Outcome):
            return policy_result
        granted: Level = review.get("approver", "user" if review.get("by") == "standing_rule" else "none")
        if policy_result.exceeds(granted) or (review["kind"] == "read" and not tool.policy.read_only):
            return Outcome("rejected", f"Not executed: this call needs the approval of {person(policy_result.level)}.")
        if fingerprint(tool.name, tool.with_defaults(args)) in self._doubtful:
            return Outcome("rejected", "Not executed: the same call has just ended with an unknown outcome.")
        return tool, args


def _authority(review: CallReview, decision: Decision) -> dict[str, str]:
    """For the audit trail, where no decision was recorded beforehand: policy's own, and those made in Studio."""
    if decision.get("type") in ("approve", "edit", "reject"):
        by = decision.get("by") if decision["type"] == "reject" else None
        return {"decision": decision["type"], "decided_by": by or review.get("approver", "user")}
    return {"decision": "allow" if review["kind"] == "allow" else "deny", "decided_by": review.get("by", "policy")}


async def _to_the_end(work: Coroutine[Any, Any, Message]) -> Message:
    """Hold a cancellation back until a write has ended and is recorded. The tool's timeout bounds the wait."""
    task = asyncio.create_task(work)
    cancellation: asyncio.CancelledError | None = None
    while not task.done():
        try:
            await asyncio.wait([task])
        except asyncio.CancelledError as error:
            cancellation = error
    if cancellation:
        raise cancellation from task.exception()
    return task.result()
