"""Closing an approval: decided by its approver, or withdrawn without a decision. Each happens once, under a lock."""

from datetime import UTC, datetime
from typing import Any, Literal

from ..infra import metrics
from ..infra.errors import Refusal
from ..infra.messages import Message
from ..infra.postgres import Queries
from ..nodes.agent import Agent
from ..tools.caller import Caller
from ..tools.decisions import UNANSWERED
from .admission import RunRequest, Started, admitted, begin_run, close_interrupt, open_interrupts
from .commit import Interrupt
from .lease import Claim, Invocation, ThreadKey, new_id
from .runner import Runner

Withdrawal = Literal["superseded", "cancel", "expiry", "takeover"]


def is_overdue(interrupt: Interrupt) -> bool:
    return datetime.fromisoformat(interrupt["expires_at"]) <= datetime.now(UTC)


def not_pending() -> Refusal:
    return Refusal(
        409, "interrupt_not_pending", "That approval is not pending: it was decided, withdrawn or has expired."
    )


async def resume(runner: Runner, ask: RunRequest, interrupt_id: str, decisions: list[dict[str, Any]]) -> Started:
    """A user's decisions."""
    runner.require_room()
    async with runner.agent.db.transaction() as tx:
        admission = admitted(ask, await tx.value("select admit(%s)", [ask.for_sql()]))
        thread = ThreadKey(admission["thread"], ask.user, ask.thread_id)
        if "repeats" in admission:
            return Started(thread.id, admission["repeats"])
        approval = (await open_interrupts(tx, thread.id)).get("approval")
        if approval is None or approval["id"] != interrupt_id:
            raise not_pending()
        if approval["approver"] != "user":
            raise Refusal(403, "operator_required", "An operator must decide this approval.")
        claim = await decide(runner.agent, tx, thread, approval, decisions, "user", ask)
    runner.start(claim)
    return Started(thread.id, claim.run)


async def decide(
    agent: Agent,
    tx: Queries,
    thread: ThreadKey,
    approval: Interrupt,
    decisions: list[dict[str, Any]],
    by: str,
    ask: RunRequest | None = None,
) -> Claim:
    details = approval["details"]
    if is_overdue(approval):
        raise not_pending()
    if len(decisions) != len(details["calls"]):
        message = f"Send one decision for each action, in order: {len(details['calls'])}, not {len(decisions)}."
        raise Refusal(422, "invalid_request", message)
    # Tools act for the user, whoever approves.
    claims = await tx.value("select claims from threads where id = %s", [thread.id])
    caller = Caller(thread.user, thread.name, thread.id, claims, None, 0)
    for index, decision in zip(details["calls"], decisions, strict=True):
        agent.toolbox.check_decision(details["rulings"][index], decision, approval["approver"], caller)
    decisions = [{**decision, "by": by} for decision in decisions]
    await _record(agent, tx, caller, approval, decisions, by)
    leg = Invocation(number=0, memory=details["memory"], resume={"decisions": decisions}, paused=details["message"])
    return await begin_run(tx, thread, new_id(), leg, [], ask)


async def withdraw(agent: Agent, tx: Queries, thread: ThreadKey, approval: Interrupt, by: Withdrawal) -> list[Message]:
    """Returns the results that the caller must store, since no call may stay unanswered."""
    details = approval["details"]
    caller = Caller(thread.user, thread.name, thread.id, {}, None, 0)
    await _record(agent, tx, caller, approval, [{"type": "reject", "by": by} for _ in details["calls"]], by)
    return await agent.toolbox.settle(tx, thread.id, details["message"], UNANSWERED[by])


async def _record(
    agent: Agent, tx: Queries, caller: Caller, approval: Interrupt, decisions: list[dict[str, Any]], by: str
) -> None:
    details = approval["details"]
    decided = dict(zip(details["calls"], decisions, strict=True))
    aligned = [decided.get(index) for index in range(len(details["rulings"]))]
    await agent.toolbox.record_decisions(tx, caller, details["message"]["id"], details["rulings"], aligned, by)
    await close_interrupt(tx, approval, by)
    for decision in decisions:
        metrics.DECISIONS.labels(by if by in UNANSWERED else decision["type"]).inc()
