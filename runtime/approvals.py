"""Closing an approval: decided by its approver, or withdrawn without a decision. Each happens once, under a lock."""

from dataclasses import dataclass, replace
from typing import Any, Literal

from ..graph.agent import Agents
from ..infra.errors import Refusal
from ..infra.messages import Message
from ..infra.postgres import Queries
from . import parking
from .admission import RunRequest, begin_run
from .commit import ended, store_ended_run
from .interrupts import Interrupt, close_interrupt, is_overdue, open_interrupts
from .lease import Invocation, Lease, ThreadKey, new_id
from .paused_calls import give_up, record, tools_for
from .server_messages import notice_for_thread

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
        toolbox, caller = await tools_for(agents, db, thread, approval)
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
) -> Lease | None:
    """Resume the turn with an answer that `check` has passed. A parked turn may have to queue, and then it is None."""
    details = approval["details"]
    if is_overdue(approval):
        raise not_pending()
    if isinstance(answer, Value) or "question" in details:
        resume = {details["question"]: answer.value if isinstance(answer, Value) else answer[0]["type"] == "approve"}
    else:
        await record(agents, tx, thread, approval, answer, by)
        resume = {"decisions": [{**decision, "by": by} for decision in answer]}
    if approval["approver"] == "operator":
        await parking.close(tx, approval["id"], by, resume)
        return await parking.resume_next(agents, tx, thread)
    await close_interrupt(tx, approval, by, resumes=True)
    invocation = Invocation(number=0, resume=resume, paused=details["message"])
    return await begin_run(tx, thread, new_id(), invocation, [], request, approval.get("turn"))


async def withdraw(
    agents: Agents, tx: Queries, thread: ThreadKey, approval: Interrupt, by: Withdrawal
) -> list[Message]:
    """Close the user's own approval. Returns the results that the caller must store."""
    await close_interrupt(tx, approval, by)
    return await give_up(agents, tx, thread, approval, by)


async def cancel(agents: Agents, tx: Queries, thread: ThreadKey) -> None:
    """Close the user's own approval, if one is pending, and tell them that the turn has stopped."""
    if approval := (await open_interrupts(tx, thread.id)).users_approval:
        run, results = new_id(), await withdraw(agents, tx, thread, approval, "cancel")
        stopped = await notice_for_thread(tx, thread.id, "stopped", run)
        await store_ended_run(tx, thread, run, ended("cancelled", [*results, {**stopped, "stopped": True}]))


async def withdraw_all(agents: Agents, tx: Queries, thread: ThreadKey) -> None:
    """Close every approval of the thread, so that the audit trail and the webhook say what became of each."""
    await cancel(agents, tx, thread)
    await parking.withdraw_from(agents, tx, thread, 0)
