"""What a run stores, in the shape that the SQL functions `commit_leg` and `store_work` take."""

from datetime import UTC, datetime, timedelta
from typing import Any, Literal, NotRequired, TypedDict

from psycopg.types.json import Jsonb

from ..infra.messages import Approver, Message
from ..infra.postgres import Queries
from ..infra.usage import no_usage
from ..nodes.events import ApprovalNeeded, Done, Event, HandedOff
from .lease import Invocation, ThreadKey, new_id


class Interrupt(TypedDict):
    """A row of `interrupts`."""

    id: str
    kind: Literal["approval", "handoff"]
    approver: Approver
    event: Any
    details: dict[str, Any]
    expires_at: str
    claimed_by: NotRequired[str | None]
    created_at: NotRequired[str]


class Commit(TypedDict):
    status: Literal["running", "completed", "waiting", "cancelled", "failed"]
    messages: list[Message]
    # The next leg if the run goes on, and its last events if not.
    leg: NotRequired[Invocation]
    ending: NotRequired[list[Event]]
    interrupt: NotRequired[Interrupt]
    head: NotRequired[dict[str, Any]]
    writes: NotRequired[list[dict[str, Any]]]
    memories: NotRequired[list[dict[str, Any]]]
    refused: NotRequired[list[str]]
    summarize_through: NotRequired[int]
    plan: NotRequired[list[dict[str, Any]]]
    tokens: NotRequired[int]


def ended(
    status: Literal["completed", "waiting", "cancelled"],
    messages: list[Message],
    *events: Event,
    usage: dict[str, int] | None = None,
) -> Commit:
    done = Done(event="done", status=status, usage=usage or no_usage())
    return Commit(status=status, messages=messages, ending=[*events, done])


def deadline(seconds: float) -> str:
    return (datetime.now(UTC) + timedelta(seconds=seconds)).isoformat()


def approval_interrupt(asked: dict[str, Any], details: dict[str, Any]) -> Interrupt:
    """`asked` is the value of the graph's interrupt. The strictest deadline among its calls holds for all."""
    interrupt_id = new_id()
    expires_at = deadline(min(details["rulings"][index]["timeout"] for index in asked["calls"]))
    event = ApprovalNeeded(
        event="approval",
        interrupt_id=interrupt_id,
        expires_at=expires_at,
        approver=asked["approver"],
        action_requests=asked["action_requests"],
        review_configs=asked["review_configs"],
    )
    return Interrupt(
        id=interrupt_id,
        kind="approval",
        approver=asked["approver"],
        event=event,
        details={**details, "calls": asked["calls"]},
        expires_at=expires_at,
    )


def handoff_interrupt(reason: str, details: dict[str, Any], seconds: float) -> Interrupt:
    event = HandedOff(event="handoff", reason=reason)
    return Interrupt(
        id=new_id(), kind="handoff", approver="operator", event=event, details=details, expires_at=deadline(seconds)
    )


async def store_ended_run(
    tx: Queries, thread: ThreadKey, run: str, commit: Commit, key: str | None = None, request_hash: str | None = None
) -> None:
    """A run with no graph, such as an operator's reply. Being a run, it reaches followers like any other."""
    await tx.execute(
        "insert into runs (id, thread, status, ending, idempotency_key, request_hash) values (%s, %s, %s, %s, %s, %s)",
        [run, thread.id, commit["status"], Jsonb(commit.get("ending")), key, request_hash],
    )
    await tx.execute("select store_work(%s, %s, %s, %s)", [thread.user, thread.id, run, commit])
