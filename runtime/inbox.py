"""What an operator can do with a thread: take it, claim what waits, decide, reply, and hand it back."""

import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any

from ..infra import metrics
from ..infra.errors import Refusal, not_found
from ..infra.messages import Message, now
from ..infra.postgres import Queries
from ..memory.secrets import REMOVED, redact
from ..nodes.agent import Agent
from . import approvals
from .admission import RunRequest, close_interrupt, key_reused, lock_thread, open_interrupts, thread_busy
from .commit import Interrupt, deadline, ended, handoff_interrupt, store_ended_run
from .expiry import hand_back, last_spoken
from .lease import ThreadKey, new_id
from .runner import Runner
from .server_messages import notice_for_thread
from .signals import INBOX

_ONLY_A_QUESTION = re.compile(r"[^.!。！]*[?？]\s*")


@asynccontextmanager
async def _claimed(
    runner: Runner, item_id: str, operator: str, *, force: bool = False
) -> AsyncIterator[tuple[Queries, ThreadKey, Interrupt]]:
    """A transaction in which the item is open and this operator's. Acting on a free item claims it."""
    async with runner.agent.db.transaction() as tx:
        thread_id = await tx.value("select thread from interrupts where id = %s and approver = 'operator'", [item_id])
        thread = thread_id and await lock_thread(tx, thread_id)
        if not thread:
            raise not_found("inbox item")
        item = next((wait for wait in (await open_interrupts(tx, thread.id)).values() if wait["id"] == item_id), None)
        if item is None:
            raise Refusal(409, "interrupt_not_pending", "This item is closed.")
        if (holder := item.get("claimed_by")) not in (None, operator) and not force:
            raise Refusal(409, "already_claimed", f"{holder} has claimed this item.")
        # A conversation stays with people for as long as one of them is active in it.
        expires_at = (
            deadline(runner.agent.settings.handoff_timeout) if item["kind"] == "handoff" else item["expires_at"]
        )
        await tx.execute(
            "update interrupts set claimed_by = %s, expires_at = %s where id = %s", [operator, expires_at, item_id]
        )
        yield tx, thread, item
    runner.signals.send(thread.id, INBOX)


async def claim(runner: Runner, item_id: str, operator: str, *, force: bool) -> None:
    async with _claimed(runner, item_id, operator, force=force):
        pass


async def take(runner: Runner, thread_id: int, operator: str) -> str:
    """Take a conversation that nobody handed over. Returns the new item's id."""
    already = Refusal(409, "already_handed_off", "This conversation is already in the inbox.")
    if "handoff" in await open_interrupts(runner.agent.db, thread_id):
        raise already
    if stopping := await runner.stop(thread_id):
        await runner.wait_for_end(thread_id, stopping)
    async with runner.agent.db.transaction() as tx:
        if (thread := await lock_thread(tx, thread_id)) is None:
            raise not_found("thread")
        status = await tx.value("select thread_status(%s)", [thread_id])
        if status == "running":
            raise thread_busy()
        if status == "human":
            raise already
        approval, results = (await open_interrupts(tx, thread_id)).get("approval"), []
        if approval and approval["approver"] == "user":
            results = await approvals.withdraw(runner.agent, tx, thread, approval, "takeover")
        item = handoff_interrupt("An operator took the conversation.", {}, runner.agent.settings.handoff_timeout)
        run = new_id()
        commit = ended(
            "waiting", [*results, await notice_for_thread(tx, thread_id, "person_joined", run)], item["event"]
        )
        await store_ended_run(tx, thread, run, {**commit, "interrupt": {**item, "claimed_by": operator}})
    runner.signals.send(thread_id, INBOX)
    return item["id"]


async def decide(runner: Runner, item_id: str, operator: str, decisions: list[dict[str, Any]]) -> None:
    runner.require_room()
    async with _claimed(runner, item_id, operator) as (tx, thread, item):
        if item["kind"] != "approval":
            raise Refusal(409, "not_an_approval", "This item is a conversation: reply to it, or release it.")
        resumed = await approvals.decide(runner.agent, tx, thread, item, decisions, f"operator:{operator}")
    runner.start(resumed)


async def reply(runner: Runner, item_id: str, operator: str, text: str | None, key: str | None) -> None:
    """Without a text, the suggested reply goes out as it is. No graph runs, so nothing can stop or lose a reply."""
    async with _claimed(runner, item_id, operator) as (tx, thread, item):
        # The user's keys are in the same column.
        ask = RunRequest(thread.user, thread.name, {}, None, key and f"operator {operator} {item_id} {key}", text)
        earlier = await tx.value(
            "select request_hash from runs where thread = %s and idempotency_key = %s", [thread.id, ask.idempotency_key]
        )
        if earlier:
            if earlier != ask.hash:
                raise key_reused()
            return
        details = item["details"]
        text = text or ("answer" not in details and details.get("draft")) or None
        if text is None:
            raise Refusal(422, "invalid_request", "There is no suggested reply to send, so give a `message`.")
        asked = await last_spoken(tx, thread.id, ["user"])
        if "answer" not in details:
            first = {"answer": text, "answered_after": asked and asked.get("seq")}
            await tx.execute("update interrupts set details = details || %s where id = %s", [first, item_id])
            if details.get("draft"):
                metrics.DRAFTS.labels("sent" if text == details["draft"] else "corrected").inc()
        run = new_id()
        message = Message(id=f"{run}-1", role="assistant", content=text, at=now(), author="operator")
        commit = ended("completed" if item["kind"] == "handoff" else "waiting", [message])
        if not (asked and "memory" in asked):
            commit["memories"] = runner.agent.memory.prepare([message])
            if not _ONLY_A_QUESTION.fullmatch(text):
                answer = {"thread": thread.id, "message": message["id"], "operator": operator}
                await tx.execute("select defer_job('remember_answer', %s)", [answer])
        await store_ended_run(tx, thread, run, commit, ask.idempotency_key, ask.hash)


async def remember_answer(agent: Agent, thread: int, message_id: str, operator: str) -> None:
    """Keep an operator's reply as a fact, together with the question that gives it its meaning."""
    row = await agent.db.row(
        """select t.user_id, a.content,
                  (select content from messages where thread = t.id and seq < a.seq and role = 'user' and not hidden
                   order by seq desc limit 1) as question
           from threads t join messages a on a.thread = t.id where t.id = %s and a.id = %s""",
        [thread, message_id],
    )
    if row:
        text = redact(f"{(row['question'] or '')[:300]}\n→ {row['content'][:1500]}").replace(REMOVED, "…")
        # The turn may have been forgotten or deleted since.
        with suppress(Refusal):
            await agent.memory.store(row["user_id"], text, thread=thread, message_id=message_id, operator=operator)


async def release(runner: Runner, item_id: str, operator: str) -> None:
    """Hand a conversation back to the agent, or an approval back to the inbox."""
    async with _claimed(runner, item_id, operator) as (tx, thread, item):
        if item["kind"] == "approval":
            await tx.execute("update interrupts set claimed_by = null where id = %s", [item_id])
            return
        await close_interrupt(tx, item, f"operator:{operator}")
        answering = await hand_back(tx, thread, "handed_back")
    if answering:
        runner.start(answering)
