"""Waking a thread with news that no user sent."""

from ..infra.messages import MemoryMode, Message, now, strictest
from ..infra.postgres import Queries
from .admission import begin_run, lock_thread
from .lease import Claim, Invocation, ThreadKey, new_id
from .runner import Runner


async def wake(db: Queries, thread: int, note: str, cause: str) -> None:
    """Queue a run in which the model sees `note` as data, once the thread is free. `cause` is a message's id."""
    await db.execute(
        """with asked as (select details ->> 'memory' as memory from messages
                          where thread = %(thread)s and role in ('user', 'system')
                            and seq < (select seq from messages where thread = %(thread)s and id = %(cause)s)
                          order by seq desc limit 1)
           insert into notes (thread, text, memory) values (%(thread)s, %(note)s, coalesce((select * from asked), 'on'))
           returning defer_job('wake_thread', jsonb_build_object('thread', thread))""",
        {"thread": thread, "note": note, "cause": cause},
    )


async def begin_with_news(tx: Queries, thread: ThreadKey, text: str, memory: MemoryMode = "on") -> Claim:
    run = new_id()
    message = Message(id=f"{run}-0", role="system", content=text, at=now())
    if memory != "on":
        message["memory"] = memory
    return await begin_run(tx, thread, run, Invocation(number=0, memory=memory, message=message), [message])


async def deliver_notes(runner: Runner, thread_id: int) -> None:
    """If the thread is not free, nothing happens: the end of its run queues this again."""
    async with runner.agent.db.transaction() as tx:
        thread = await lock_thread(tx, thread_id)
        if thread is None or await tx.value("select thread_status(%s)", [thread_id]) != "idle":
            return
        notes = await tx.rows("delete from notes where thread = %s returning *", [thread_id])
        if not notes:
            return
        text = "\n\n".join(note["text"] for note in sorted(notes, key=lambda note: note["id"]))
        claim = await begin_with_news(tx, thread, text, strictest(*(note["memory"] for note in notes)))
    runner.start(claim)
