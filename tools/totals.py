"""The user's earlier calls of a tool, for the rules that keep a total.

A call that is about to run is entered first, and then judged by the entries before its own. So of two calls that race,
on any nodes, the later one always counts the earlier. Calls from before the tool had such a rule are not
entered. Entries are kept under a hash of the user's id until their period ends, so that an erasure resets nothing.
"""

from decimal import Decimal
from typing import Any

from ..infra.postgres import Queries
from .caller import Caller
from .definition import Tool
from .policy import EarlierCall, as_earlier

_EARLIER = """
select date_part('epoch', now() - at) as age, amounts, unmet from tallies
where user_hash = user_hash(%s) and tool = %s and expires_at > now() and seq < coalesce(%s, seq + 1)
"""


async def reset_totals(db: Queries) -> None:
    """For evaluations, whose dialogues each start afresh. In real use not even an erasure resets a total."""
    await db.execute("delete from tallies")


async def earlier_calls(
    db: Queries, tool: Tool, values: dict[str, Any], caller: Caller, starting: str | None
) -> list[EarlierCall]:
    """`starting` is the id of the call's result, if the call is about to run. It is then counted, once."""
    user, place = caller.user_id, None
    if starting:
        this = as_earlier(tool.policy, values)
        # As text, since JSON's numbers would come back as floats.
        amounts = {path: str(amount) for path, amount in this.amounts.items()}
        entry = [user, tool.name, f"{caller.thread} {starting}", amounts, this.unmet, tool.policy.longest_period]
        place = await db.value("select tally_call(user_hash(%s), %s, %s, %s, %s, %s)", entry)
    return [
        EarlierCall(row["age"], {path: Decimal(amount) for path, amount in row["amounts"].items()}, row["unmet"])
        for row in await db.rows(_EARLIER, [user, tool.name, place])
    ]
