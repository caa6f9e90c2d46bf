"""The checks that come before a run: limits, repeats and the thread's state."""

import hashlib
import json
import time
from dataclasses import dataclass
from typing import Any, NotRequired, TypedDict

from psycopg.types.json import Jsonb

from ..infra.errors import Refusal, not_found
from ..infra.messages import Message
from ..infra.postgres import Queries
from ..nodes.context import Snapshot
from .commit import Interrupt
from .lease import Claim, Invocation, ThreadKey


@dataclass(frozen=True)
class RunRequest:
    """A user's request on one of their threads."""

    user: str
    thread_id: str
    claims: dict[str, Any]
    # None if the caller has counted this request already.
    per_minute: int | None
    idempotency_key: str | None = None
    # What a repeat with the same key must also have.
    body: Any = None

    @property
    def hash(self) -> str | None:
        return self.idempotency_key and hashlib.sha256(json.dumps(self.body, sort_keys=True).encode()).hexdigest()[:32]

    def for_sql(self) -> dict[str, Any]:
        return {
            "user": self.user,
            "thread": self.thread_id,
            "claims": self.claims,
            "key": self.idempotency_key,
            "per_minute": self.per_minute,
        }


class Admission(TypedDict):
    thread: int
    status: NotRequired[str]
    # The earlier run with the same idempotency key.
    repeats: NotRequired[str]
    background: NotRequired[dict[str, Any]]


@dataclass(frozen=True)
class Started:
    thread: int
    run: str


def admitted(ask: RunRequest, answer: dict[str, Any]) -> Admission:
    """Turn the answer of the SQL function `admit` into a refusal, where it is one."""
    if answer.get("over") == "rate":
        message = f"This user has begun {ask.per_minute} runs within a minute, which is the limit."
        raise Refusal(429, "rate_limited", message, retry_after=60 - int(time.time() % 60))
    if answer.get("over") == "budget":
        message = "This user's token budget for today is used up."
        raise Refusal(429, "budget_exceeded", message, retry_after=86400 - int(time.time() % 86400))
    if answer["thread"] is None:
        raise not_found("thread")
    if "repeats" in answer and answer["hash"] != ask.hash:
        raise key_reused()
    return Admission(**answer)


def key_reused() -> Refusal:
    return Refusal(422, "idempotency_key_reused", "This Idempotency-Key was used for a different request.")


def title_of(first_message: str) -> str:
    return " ".join(first_message[:600].split())[:60]


def thread_busy() -> Refusal:
    return Refusal(409, "thread_busy", "The thread has a run in progress. Wait for it, or cancel it.")


async def lock_thread(tx: Queries, thread: int) -> ThreadKey | None:
    """Hold the thread's state still until the transaction ends. None if the thread is gone."""
    await tx.execute(
        "select from users where id = (select user_id from threads where id = %s) for no key update", [thread]
    )
    row = await tx.row("select user_id, name from threads where id = %s", [thread])
    return ThreadKey(thread, row["user_id"], row["name"]) if row else None


async def open_interrupts(db: Queries, thread: int) -> dict[str, Interrupt]:
    """By kind. An approval whose deadline has passed is open until it has been closed as expired."""
    rows = await db.rows("select to_jsonb(i) as i from interrupts i where thread = %s and closed_at is null", [thread])
    return {row["i"]["kind"]: row["i"] for row in rows}


async def close_interrupt(tx: Queries, interrupt: Interrupt, by: str) -> None:
    await tx.execute(
        "update interrupts set closed_at = now(), closed_by = %s where id = %s",
        [by, interrupt["id"]],
    )


async def begin_run(
    tx: Queries, thread: ThreadKey, run: str, leg: Invocation, stored: list[Message], ask: RunRequest | None = None
) -> Claim:
    """Claim a locked thread. Give the claim to the runner once the transaction has committed."""
    if await tx.value("select id from runs where thread = %s and status = 'running'", [thread.id]):
        raise thread_busy()
    row = {"id": run, "leg": leg, "key": ask and ask.idempotency_key, "hash": ask and ask.hash}
    background = await tx.value("select begin_run(%s, %s, %s)", [thread.id, row, Jsonb(stored)])
    return Claim(run, thread, leg, Snapshot(**background), stored=stored)
