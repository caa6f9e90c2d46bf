"""Running a background tool as a job: at most once, whatever happens to the process that runs it."""

from collections.abc import Awaitable, Callable
from functools import partial

from ..infra.postgres import Queries
from . import ledger
from .definition import ToolContext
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


async def run_background_tool(toolbox: Toolbox, action: int, wake: Wake) -> None:
    """Safe to repeat. `wake` is called once, in the transaction that marks the result as told."""
    db = toolbox.db
    if (entry := await db.row(_CLAIM, [action])) is None:
        return
    if entry["status"] is None:
        tool = toolbox.tools.get(entry["tool"])
        if tool and (entry["fresh"] or tool.policy.idempotent or tool.policy.read_only):
            key = str(entry["idempotency_key"])
            context = ToolContext(entry["user_id"], entry["thread_name"], key, entry["claims"])
            outcome = await toolbox.invoker.invoke(tool, entry["args"], context, partial(ledger.finish, db, entry))
        elif entry["fresh"]:
            outcome = Outcome("error", f"Not executed: {entry['tool']} is not available now.")
        else:
            outcome = ledger.INTERRUPTED
        await ledger.finish(db, entry, outcome)
    async with db.transaction() as tx:
        # The thread before its action, in the order of a deletion.
        await tx.execute("select from threads where id = %s for key share", [entry["thread"]])
        ended = await tx.row(
            "update actions set job = 'reported', claims = null where seq = %s and job = 'running' returning *",
            [action],
        )
        if ended:
            call = f"{ended['tool']} with {as_json(ended['args'])[:500]}"
            note = f"The background call of {call} has ended with status {ended['status']}. Its result:\n"
            await wake(tx, ended["thread"], note + ended["result"], ended["message_id"])
