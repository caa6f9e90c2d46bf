"""Closing an approval: decided by its approver, or withdrawn without a decision. Each happens once, under a lock."""

from dataclasses import dataclass, replace
from typing import Any, Literal

from ..graph.agent import Agents
from ..infra import metrics
from ..infra.errors import Refusal
from ..infra.messages import Message, request_context
from ..infra.postgres import Queries
from ..tools.caller import Caller
from ..tools.decisions import UNANSWERED
from ..tools.toolbox import Toolbox
from .admission import RunRequest, begin_run
from .interrupts import Interrupt, close_interrupt, is_overdue
from .lease import Invocation, Lease, ThreadKey, new_id

Withdrawal = Literal["superseded", "cancel", "expiry", "takeover"]


@dataclass(frozen=True)
class Value:
    """An answer to the user's own `interrupt()`, which may be any JSON, null too."""

    value: Any


Answer = list[dict[str, Any]] | Value


def not_pending() -> Refusal:
    return Refusal("interrupt_not_pending", "That approval is not pending: it was decided, withdrawn or has expired.")


async def check(
    agents: Agents,
    db: Queries,
    thread: ThreadKey,
    approval: Interrupt,
    answer: Answer,
    claims: dict[str, Any] | None = None,
) -> None:
    """Raise unless the approval may be answered so. It may run the user's code, so call it outside a transaction."""
    details, actions = approval["details"], len(approval["event"]["action_requests"])
    if isinstance(answer, Value):
        if "question" not in details:
            raise Refusal("invalid_request", "This approval is for tool calls. Send `decisions`, not `value`.")
    elif len(answer) != actions:
        raise Refusal("invalid_request", f"Send one decision for each action, in order: {actions}, not {len(answer)}.")
    elif "question" not in details:
        toolbox, caller = await _tools_for(agents, db, thread, approval)
        caller = caller if claims is None else replace(caller, claims=claims)
        for index, decision in zip(details["calls"], answer, strict=True):
            await toolbox.check_decision(details["rulings"][index], decision, approval["approver"], caller)
    elif answer[0]["type"] == "edit":
        raise Refusal("invalid_decision", "Approve or reject this question, or answer it with `value`.")


async def decide(
    agents: Agents,
    tx: Queries,
    thread: ThreadKey,
    approval: Interrupt,
    answer: Answer,
    by: str,
    request: RunRequest | None = None,
) -> Lease:
    """Resume the turn with an answer that `check` has passed."""
    details = approval["details"]
    if is_overdue(approval):
        raise not_pending()
    if isinstance(answer, Value) or "question" in details:
        resume = {details["question"]: answer.value if isinstance(answer, Value) else answer[0]["type"] == "approve"}
    else:
        resume = {"decisions": [{**decision, "by": by} for decision in answer]}
        await _record(agents, tx, thread, approval, resume["decisions"], by)
    await close_interrupt(tx, approval, by, resumes=True)
    invocation = Invocation(number=0, resume=resume, paused=details["message"])
    return await begin_run(tx, thread, new_id(), invocation, [], request, approval.get("turn"))


async def withdraw(
    agents: Agents, tx: Queries, thread: ThreadKey, approval: Interrupt, by: Withdrawal
) -> list[Message]:
    """Returns the results that the caller must store, since no call may stay unanswered."""
    details = approval["details"]
    if "calls" in details:
        await _record(agents, tx, thread, approval, [{"type": "reject", "by": by} for _ in details["calls"]], by)
    await close_interrupt(tx, approval, by)
    if not details["message"]:
        return []
    toolbox, _ = await _tools_for(agents, tx, thread, approval)
    return await toolbox.settle(tx, thread.id, details["message"], UNANSWERED[by])


async def _record(
    agents: Agents, tx: Queries, thread: ThreadKey, approval: Interrupt, decisions: list[dict[str, Any]], by: str
) -> None:
    details, (toolbox, caller) = approval["details"], await _tools_for(agents, tx, thread, approval)
    decided = dict(zip(details["calls"], decisions, strict=True))
    aligned = [decided.get(index) for index in range(len(details["rulings"]))]
    await toolbox.record_decisions(tx, caller, details["message"]["id"], details["rulings"], aligned, by)
    for decision in decisions:
        metrics.DECISIONS.labels(by if by in UNANSWERED else decision["type"]).inc()


async def _tools_for(agents: Agents, db: Queries, thread: ThreadKey, approval: Interrupt) -> tuple[Toolbox, Caller]:
    """Tools act for the user, whoever approves."""
    [row] = await db.rows(
        """select claims, agent, (select message from transcript where turn = %s order by seq limit 1) as opening
           from threads where id = %s""",
        [approval.get("turn"), thread.id],
    )
    given = request_context(row["opening"]) if row["opening"] else {}
    caller = Caller(thread.user, thread.name, thread.id, row["claims"], agent=row["agent"], context=given)
    # Closing an approval must work even if its agent has been taken out of the settings.
    return agents.by_name.get(row["agent"], agents.default).toolbox, caller
