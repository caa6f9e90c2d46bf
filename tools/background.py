"""Running a background tool as a job: at most once, whatever happens to the process that runs it."""

from collections.abc import Awaitable, Callable
from functools import partial

from ..infra.postgres import Database, Queries
from . import ledger
from .attachments import attachments_before
from .caller import Caller
from .execution import admit, unavailable
from .invocation import Outcome
from .reviews import as_json
from .toolbox import Toolbox

Wake = Callable[[Queries, int, str, str], Awaitable[object]]

_CLAIM = """
with before as (select seq, job from actions where seq = %s and job <> 'reported' for update)
update actions set job = 'running' from before, threads
where actions.seq = before.seq and threads.id = actions.thread
returning actions.*, before.job = 'queued' as fresh, threads.name as thread_name
"""


async def run_background_tool(db: Database, toolbox_of: Callable[[str], Toolbox], action: int, wake: Wake) -> None:
    """Safe to repeat. `wake` is called once, in the transaction that marks the result as told.

    `toolbox_of` takes the name of an agent, and raises `KeyError` if there is none.
    """
    if (entry := await db.row(_CLAIM, [action])) is None:
        return
    if entry["status"] is None:
        await ledger.finish(db, entry, await _run(db, toolbox_of, entry))
    async with db.transaction() as tx:
        # The thread before its action, in the order of a deletion.
        await tx.execute("select from threads where id = %s for key share", [entry["thread"]])
        ended = await tx.row(
            "update actions set job = 'reported', claims = null, context = null "
            "where seq = %s and job = 'running' returning *",
            [action],
        )
        if ended:
            call = f"{ended['tool']} with {as_json(ended['args'])[:500]}"
            note = f"The background call of {call} has ended with status {ended['status']}. Its result:\n"
            await wake(tx, ended["thread"], note + ended["result"], ended["message_id"])


async def _run(db: Database, toolbox_of: Callable[[str], Toolbox], entry: ledger.Entry) -> Outcome:
    try:
        toolbox = toolbox_of(entry["agent"])
        tool = toolbox.tools[entry["tool"]]
    except KeyError:
        return unavailable(entry["tool"]) if entry["fresh"] else ledger.INTERRUPTED
    who = (entry["user_id"], entry["thread_name"], entry["thread"], entry["claims"] or {})
    sent = await attachments_before(db, entry["thread"], entry["message_id"])
    caller = Caller(*who, agent=entry["agent"], context=entry["context"] or {}, attachments=sent, db=db)
    if entry["fresh"]:
        # It may have waited long in the queue.
        id = f"{entry['message_id']}-{entry['position']}"
        if isinstance(result := await admit(toolbox.gate, tool, entry["args"], caller, id), Outcome):
            return result
    elif not tool.policy.repeatable:
        return ledger.INTERRUPTED
    context = caller.tool_context(str(entry["idempotency_key"]))
    return await toolbox.invoker.invoke(tool, entry["args"], context, partial(ledger.finish, toolbox.db, entry))
