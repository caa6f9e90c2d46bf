"""Writes that ran before their turn was retried or edited. None of them may run again."""

from typing import Any, NamedTuple

from ..infra.messages import Message
from ..infra.postgres import Queries
from .caller import Caller
from .definition import Tool
from .invocation import Outcome

_STARTED = """
select proposed_args, args, status, result from actions
where thread = %s and tool = %s and started_at is not null order by seq desc
"""
# A retry leaves them in the turn of the user's last message, and an edit in a turn of their own just before it.
_CARRIED = """
select message, hidden, masked from transcript where thread = %(thread)s and details ? 'carried' and turn > coalesce((
    select max(turn) from transcript where thread = %(thread)s and not details ? 'carried' and turn < (
        select turn from transcript where thread = %(thread)s and role = 'user' order by seq desc limit 1)), 0)
order by seq
"""
_FORGOTTEN = "(The user has had it forgotten.)"


class CarriedWrite(NamedTuple):
    # The arguments as the model proposed them and as they ran, with defaults.
    versions: list[dict[str, Any]]
    outcome: Outcome

    @property
    def may_have_worked(self) -> bool:
        return self.outcome.status in ("ok", "unknown")


async def writes_carried(db: Queries, caller: Caller, tool: Tool) -> list[CarriedWrite]:
    """The calls of this tool that ran before the user's last message was retried or edited, newest first.

    They are read from the transcript, since a transfer, a summary or forgetting can take them out of the turn's sight.
    """
    rows = await db.rows(_CARRIED, {"thread": caller.thread})
    carried: list[Message] = [row["message"] for row in rows]
    forgotten = {
        row["message"]["id"]: _FORGOTTEN if row["hidden"] else row["masked"]["content"]
        for row in rows
        if row["hidden"] or row["masked"]
    }
    results = {each.get("call_id"): each for each in carried if each.get("status", "rejected") != "rejected"}
    calls = [call for each in carried for call in each.get("tool_calls", ()) if call["name"] == tool.name]
    if not (calls := [call for call in calls if call["id"] in results]):
        return []
    # Only the ledger has a person's edit, and the end of a call that outlived its timeout or ran in the background.
    entries = await db.rows(_STARTED, [caller.thread, tool.name])
    writes: list[CarriedWrite] = []
    for call in reversed(calls):
        result = results[call["id"]]
        versions, outcome = [call["args"]], Outcome(result.get("status", "unknown"), result["content"])
        if entry := next((each for each in entries if each["proposed_args"] == call["args"]), None):
            entries.remove(entry)
            versions.append(entry["args"])
            outcome = Outcome(entry["status"], entry["result"]) if entry["status"] else outcome
        if result["id"] in forgotten:
            outcome = Outcome(outcome.status, forgotten[result["id"]])
        writes.append(CarriedWrite([tool.with_defaults(each) for each in versions], outcome))
    return writes


def repeat_of(writes: list[CarriedWrite], args: dict[str, Any]) -> str | None:
    """What the model is told if these arguments repeat one of the writes. One that plainly failed may run again."""
    for write in writes:
        if args in write.versions and write.may_have_worked:
            status, content = write.outcome
            return f"Not executed again: this very call has already run, with status {status}. Its result:\n{content}"
    return None
