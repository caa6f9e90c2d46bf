"""The end of a wait: when nobody answers in time, and when the agent gets the conversation back."""

from collections.abc import Sequence
from datetime import datetime

from ..infra.messages import Message
from ..infra.postgres import Queries
from .admission import close_interrupt, lock_thread, open_interrupts
from .approvals import is_overdue, withdraw
from .commit import ended, store_ended_run
from .lease import Claim, ThreadKey, new_id
from .news import begin_with_news
from .runner import Runner
from .server_messages import Notice, notice_for_thread
from .signals import INBOX

_YOURS_AGAIN = "The conversation is yours again. Answer what the user is still waiting for."


async def expire(runner: Runner, interrupt_id: str) -> None:
    db = runner.agent.db
    thread_id = await db.value("select thread from interrupts where id = %s and closed_at is null", [interrupt_id])
    if thread_id is None:
        return
    async with db.transaction() as tx:
        thread = await lock_thread(tx, thread_id)
        waits = await open_interrupts(tx, thread_id)
        interrupt = next((wait for wait in waits.values() if wait["id"] == interrupt_id), None)
        if thread is None or interrupt is None:
            return
        if not is_overdue(interrupt):
            # An operator's activity has moved the deadline.
            await tx.execute(
                "select defer_job('expire_interrupt', %s, null, %s::timestamptz - now())",
                [{"interrupt": interrupt_id}, interrupt["expires_at"]],
            )
            return
        kind: Notice = "expired"
        results = []
        if interrupt["kind"] == "approval":
            results = await withdraw(runner.agent, tx, thread, interrupt, "expiry")
        else:
            kind = "handed_back" if "answer" in interrupt["details"] else "nobody_came"
            await close_interrupt(tx, interrupt, "expiry")
        # Only for what the user wrote while waiting. Asked the same again, the agent would hand over for ever.
        answering = await hand_back(tx, thread, kind, results, written_after=interrupt.get("created_at"))
    if answering:
        runner.start(answering)
    runner.signals.send(thread_id, INBOX)


async def hand_back(
    tx: Queries, thread: ThreadKey, kind: Notice, results: Sequence[Message] = (), written_after: str | None = None
) -> Claim | None:
    """Tell the user that a wait has ended. If they spoke last, returns the agent's run that answers them."""
    last = await last_spoken(tx, thread.id, ["user", "assistant"])
    status = await tx.value("select thread_status(%s)", [thread.id])
    run = new_id()
    told = await notice_for_thread(tx, thread.id, kind, run)
    commit = ended("waiting" if status in ("waiting", "human") else "completed", [*results, told])
    await store_ended_run(tx, thread, run, commit)
    if status != "idle" or last is None or last["role"] != "user":
        return None
    if written_after and datetime.fromisoformat(last["at"]) < datetime.fromisoformat(written_after):
        return None
    return await begin_with_news(tx, thread, _YOURS_AGAIN)


async def last_spoken(tx: Queries, thread: int, roles: list[str]) -> Message | None:
    """The server's notices, and the agent's words on its way to a tool or a person, answer nobody."""
    return await tx.value(
        """select as_message(m) from messages m
           where thread = %s and role = any(%s) and not details ?| '{notice,tool_calls}'
             and not exists (select from messages where thread = m.thread and seq > m.seq and run = m.run
                             and m.role = 'assistant' and details ? 'notice')
           order by seq desc limit 1""",
        [thread, roles],
    )
