"""The checks that come before a run: limits, repeats, the caller's agents and the thread's state."""

import hashlib
import json
import time
from dataclasses import dataclass, field
from typing import Any, LiteralString, NoReturn, NotRequired, TypedDict

from psycopg.types.json import Jsonb

from ..infra.errors import Refusal, not_found
from ..infra.messages import Message
from ..infra.postgres import Queries
from ..infra.users import lock_user
from ..nodes.context import Snapshot
from .lease import Invocation, Lease, ThreadKey


@dataclass(frozen=True)
class RunRequest:
    """A user's request on one of their threads. `Conversations.request` makes one."""

    user: str
    thread_id: str
    claims: dict[str, Any] = field(default_factory=dict)
    # None if the caller has counted this request already.
    per_minute: int | None = None
    idempotency_key: str | None = None
    # What a repeat with the same key must also have.
    body: Any = None
    # The agent of a new thread, and for each of the server's agents whether this caller may use it.
    agent: str | None = None
    agents: dict[str, bool] = field(default_factory=dict)
    project: str = ""

    @property
    def hash(self) -> str | None:
        return self.idempotency_key and hashlib.sha256(json.dumps(self.body, sort_keys=True).encode()).hexdigest()[:32]

    def for_sql(self, **more: Any) -> dict[str, Any]:
        return {
            "user": self.user,
            "thread": self.thread_id,
            "claims": self.claims,
            "key": self.idempotency_key,
            "per_minute": self.per_minute,
            "agent": self.agent,
            "allowed": [name for name, allowed in self.agents.items() if allowed],
            "project": self.project,
            **more,
        }

    def require_agent(self, name: str) -> None:
        if name not in self.agents:
            raise Refusal("agent_not_found", f"This server has no agent {name[:50]!r}.")
        if not self.agents[name]:
            raise Refusal("agent_not_allowed", f"You may not use the agent {name}.")


class Admission(TypedDict):
    thread: int
    agent: NotRequired[str]
    status: NotRequired[str]
    # The earlier run with the same idempotency key.
    repeats: NotRequired[str]
    snapshot: NotRequired[dict[str, Any]]


@dataclass(frozen=True)
class Started:
    thread: int
    run: str


async def admit(tx: Queries, request: RunRequest, **more: Any) -> Admission:
    """Lock the user, and count their request. With a `title`, a thread that does not exist is made."""
    return admitted(request, await tx.value("select admit(%s)", [request.for_sql(**more)]))


def admitted(request: RunRequest, answer: dict[str, Any]) -> Admission:
    """Turn the answer of the SQL function `admit` into a refusal, where it is one."""
    match answer.get("over"):
        case "rate":
            message = f"This user has begun {request.per_minute} runs within a minute, which is the limit."
            raise Refusal("rate_limited", message, retry_after=seconds_left_of("minute"))
        case "budget":
            message = "This user's token budget for today is used up."
            raise Refusal("budget_exceeded", message, retry_after=seconds_left_of("day"))
        case "visitors":
            refuse_visitor(answer)
        case "agent":
            request.require_agent(answer["agent"])
        case "project":
            raise Refusal("other_project", "This thread is in the middle of another project's work. Go on there.")
    if answer["thread"] is None and request.thread_id:
        raise not_found("thread")
    if "repeats" in answer and answer["hash"] != request.hash:
        raise key_reused()
    return Admission(**answer)


def seconds_left_of(period: str) -> int:
    length = {"minute": 60, "hour": 3600, "day": 86400}[period]
    return length - int(time.time() % length)


def refuse_visitor(answer: dict[str, Any]) -> NoReturn:
    """Raise what a function of visitors.sql has answered."""
    if answer["over"] == "gone":
        raise Refusal("unauthorized", "This visitor has been merged or erased, or has expired.")
    limit, (_, _, period) = answer["limit"], answer["limit"].partition("_per_")
    reached = {
        "each": "This visitor has reached the limit each_visitor",
        "network": "Visitors from this network have used their share of the limit all_visitors",
        "all": "Visitors have reached the limit all_visitors",
    }[answer["scope"]]
    raise Refusal(
        "budget_exceeded" if period == "day" else "rate_limited",
        f"{reached}.{limit}. Try again later, or sign in.",
        retry_after=seconds_left_of(period) if period else 5,
    )


async def check_visitor(db: Queries, query: LiteralString, *params: Any) -> None:
    """`query` calls a function of visitors.sql."""
    if refusal := await db.value(query, params):
        refuse_visitor(refusal)


def key_reused() -> Refusal:
    return Refusal("idempotency_key_reused", "This Idempotency-Key was used for a different request.")


def title_of(first_message: str) -> str:
    return " ".join(first_message[:600].split())[:60]


def thread_busy() -> Refusal:
    return Refusal("thread_busy", "The thread has a run in progress. Wait for it, or cancel it.")


async def lock_thread(tx: Queries, thread: int) -> ThreadKey | None:
    """Hold the thread's state still until the transaction ends. None if the thread is gone."""
    locked = None
    # A merge may give the thread to another user while this waits for the lock.
    while row := await tx.row("select user_id, name from threads where id = %s", [thread]):
        if row["user_id"] == locked:
            return ThreadKey(thread, row["user_id"], row["name"])
        locked = row["user_id"]
        await lock_user(tx, locked)
    return None


async def live_run(db: Queries, thread: int) -> str | None:
    return await db.value("select id from runs where thread = %s and status = 'running'", [thread])


async def begin_run(
    tx: Queries,
    thread: ThreadKey,
    run: str,
    invocation: Invocation,
    stored: list[Message],
    request: RunRequest | None = None,
    turn: int | None = None,
) -> Lease:
    """Claim a locked thread, to answer its latest turn or to resume `turn`. Start the lease after the commit."""
    if await live_run(tx, thread.id):
        raise thread_busy()
    row = {"id": run, "turn": turn, "invocation": invocation}
    row |= {"key": request.idempotency_key, "hash": request.hash} if request else {}
    snapshot = await tx.value("select begin_run(%s, %s, %s)", [thread.id, row, Jsonb(stored)])
    return Lease(run, thread, invocation, Snapshot(**snapshot), stored=stored)
