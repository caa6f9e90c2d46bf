"""A user's message, or their request to stop."""

from ..infra.messages import MemoryMode, Message, now
from ..infra.postgres import Queries
from ..nodes.context import Snapshot
from .admission import RunRequest, Started, admitted, begin_run, lock_thread, open_interrupts, thread_busy, title_of
from .approvals import withdraw
from .commit import Interrupt, ended, store_ended_run
from .lease import Claim, Invocation, ThreadKey, new_id
from .runner import Runner
from .server_messages import notice_for_thread
from .signals import INBOX


async def send_message(
    runner: Runner,
    ask: RunRequest,
    text: str,
    *,
    timezone: str | None = None,
    memory: MemoryMode = "on",
    interrupt_if_busy: bool = False,
) -> Started:
    """Once this returns, the message is in Postgres and some node will answer it."""
    runner.require_room()
    agent, run = runner.agent, new_id()
    message = Message(id=f"{run}-0", role="user", content=text, at=now())
    if timezone:
        message["timezone"] = timezone
    if memory != "on":
        message["memory"] = memory
    leg = Invocation(number=0, memory=memory, message=message)
    request = {
        **ask.for_sql(),
        "title": title_of(text),
        "timezone": timezone,
        "budget": agent.settings.daily_token_budget,
    }
    row = {"id": run, "leg": leg, "key": ask.idempotency_key, "hash": ask.hash}

    if memory != "off":
        agent.memory.recall.anticipate(ask.user, text)
    for _ in range(3):
        admission = admitted(ask, await agent.db.value("select open_turn(%s, %s)", [request, row]))
        thread = ThreadKey(admission["thread"], ask.user, ask.thread_id)
        if "repeats" in admission:
            return Started(thread.id, admission["repeats"])
        if "background" in admission:
            runner.start(Claim(run, thread, leg, Snapshot(**admission["background"])))
            return Started(thread.id, run)
        request["per_minute"] = None  # it has been counted
        if admission.get("status") != "running":
            if await _send_to_waiting_thread(runner, ask, thread, run, leg, message):
                return Started(thread.id, run)
        elif not interrupt_if_busy:
            break
        elif stopping := await runner.stop(thread.id):
            await runner.wait_for_end(thread.id, stopping)
    raise thread_busy()


async def _send_to_waiting_thread(
    runner: Runner, ask: RunRequest, thread: ThreadKey, run: str, leg: Invocation, message: Message
) -> bool:
    """False if the thread has moved on since it was looked at."""
    claim = None
    async with runner.agent.db.transaction() as tx:
        again = admitted(ask, await tx.value("select admit(%s)", [{**ask.for_sql(), "per_minute": None}]))
        waits = await open_interrupts(tx, thread.id)
        if "repeats" in again or not waits:
            return False
        approval, results = waits.get("approval"), []
        if approval and approval["approver"] == "user":
            results = await withdraw(runner.agent, tx, thread, waits.pop("approval"), "superseded")
        if waits:
            await _leave_for_operator(runner, tx, ask, thread, run, [*results, message], list(waits.values()))
        else:
            claim = await begin_run(tx, thread, run, leg, [*results, message], ask)
    if claim:
        runner.start(claim)
    else:
        runner.signals.send(thread.id, INBOX)
    return True


async def _leave_for_operator(
    runner: Runner,
    tx: Queries,
    ask: RunRequest,
    thread: ThreadKey,
    run: str,
    messages: list[Message],
    waits: list[Interrupt],
) -> None:
    """Store the message without an answer. The agent reads it when the thread is its own again."""
    commit = ended("waiting", messages, *(interrupt["event"] for interrupt in waits))
    if "memory" not in messages[-1]:
        commit["memories"] = runner.agent.memory.prepare(messages[-1:])
    await store_ended_run(tx, thread, run, commit, ask.idempotency_key, ask.hash)


async def cancel(runner: Runner, thread_id: int) -> None:
    """Stop the live run and wait until it has stopped, or close the approval that waits for the user."""
    if stopping := await runner.stop(thread_id):
        await runner.wait_for_end(thread_id, stopping)
        return
    async with runner.agent.db.transaction() as tx:
        thread = await lock_thread(tx, thread_id)
        approval = (await open_interrupts(tx, thread_id)).get("approval")
        if thread and approval and approval["approver"] == "user":
            run = new_id()
            results = await withdraw(runner.agent, tx, thread, approval, "cancel")
            stopped = await notice_for_thread(tx, thread_id, "stopped", run)
            await store_ended_run(tx, thread, run, ended("cancelled", [*results, {**stopped, "stopped": True}]))
    runner.signals.send(thread_id)
