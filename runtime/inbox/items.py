"""Reading the inbox as one operator sees it."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal, LiteralString

from psycopg.rows import DictRow

from ...infra.errors import not_found
from ..history import reading
from ..history.listing import Listing
from ..runner import OURS, Runner

Status = Literal["open", "missed", "closed"]


@dataclass(frozen=True)
class Staff:
    """The operator who is asking."""

    id: str
    # What users and colleagues are shown.
    name: str | None = None
    # The user whose items they must leave to a colleague, which is they themselves.
    barred_from: str | None = None

    @property
    def signature(self) -> str:
        return f"operator:{self.id}"


# Each is written as its index is.
_WITH_STATUS: dict[Status, LiteralString] = {
    "open": "closed_at is null",
    "missed": "missed_at is not null and resolved_at is null",
    "closed": "closed_at is not null and (missed_at is null or resolved_at is not null)",
}
_FROM = f"from interrupts i join threads t on t.id = i.thread where i.approver = 'operator' and {OURS}"
_WAITS = f"(({_WITH_STATUS['open']}) or ({_WITH_STATUS['missed']}))"
# What a colleague has claimed is no news to the others.
_UNREAD = f"""{_WAITS} and coalesce(claimed_by = %(me)s, true) and t.user_id is distinct from %(barred)s
              and not exists (select from inbox_reads where item = i.id and operator = %(me)s)"""
# An old item must not be a way to read all that its user has said since. Once this time has passed it is `archived`,
# and shows no more of the earlier messages than the history would.
_SHOWN_UNTIL = f"case when {_WAITS} then 'infinity' else coalesce(resolved_at, closed_at) + item_afterglow() end"
# A user who asks for staff in a private turn means them to read the conversation, for as long as the request waits.
# Any other item, and above all a takeover, must not be a way to read private turns.
_HIDES_PRIVATE = f"""(
    exists (select from turns where thread = i.thread and memory <> 'on' and status <> 'replaced')
    and not ({_WAITS} and exists (select from turns where id = i.turn and memory <> 'on')))"""
# Whether the item `i` shows the message `m`. A model's words after a private turn may repeat it, but those that made
# the request are meant for staff, and so is all that is written while a person has the conversation.
_SHOWS = f"""m.at <= {_SHOWN_UNTIL} and (
    not {_HIDES_PRIVATE} or m.role = 'assistant' and m.details ?| '{{author,notice}}'
    or exists (select from staff_messages where (thread, seq) = (m.thread, m.seq))
    or {_WAITS} and (m.turn = i.turn
                     or i.kind = 'handoff' and m.at between i.created_at and coalesce(i.closed_at, 'infinity')))"""
# Whether an item of its thread shows the message `m`, archived or not.
IN_INBOX = f"""exists (
    select from interrupts i where i.thread = m.thread and i.approver = 'operator' and {_SHOWS}
      and ({_SHOWN_UNTIL} >= now() or exists (select from staff_messages where (thread, seq) = (m.thread, m.seq))))"""
_ITEMS = f"""
select i.id, i.seq, i.kind, i.thread, t.user_id, t.name as thread_id, t.title, t.agent, t.updated_at, i.claimed_by,
       {_HIDES_PRIVATE} as hides_private,
       i.created_at, i.expires_at, i.closed_at, i.missed_at, i.resolved_at, i.first_reply_at, i.names,
       coalesce(resolved_at, closed_at) as ended_at, coalesce(resolved_by, closed_by) as ended_by,
       item_status(closed_at, missed_at, resolved_at) as status, takes_replies(i) as takes_replies,
       i.replies <> '{{}}' as replied, i.event ->> 'reason' as reason,
       i.event -> 'action_requests' as action_requests, i.event -> 'review_configs' as review_configs,
       t.user_id is not distinct from %(barred)s as own, {_UNREAD} as unread, {_SHOWN_UNTIL} < now() as archived,
       (select count(*) from inbox_notes where item = i.id and t.user_id is distinct from %(barred)s) as note_count,
       (select jsonb_build_object('id', m.id, 'author', coalesce(nullif(role, 'assistant'), m.details ->> 'author',
                                                                 'agent'), 'text', left(content, 200), 'at', at)
        from transcript m where m.thread = i.thread and role in ('user', 'assistant') and content <> ''
          and not m.details ?| '{{notice,aside}}' and {_SHOWN_UNTIL} >= now() and {_SHOWS}
        order by m.seq desc limit 1) as last_message,
       array(select jsonb_build_object(
                 'name', tool, 'args', coalesce(args, proposed_args), 'decision', decision, 'message', note,
                 'status', coalesce(status, case when started_at is null then 'queued' else 'running' end),
                 'result', left(result, 2000))
             from actions a where a.thread = i.thread and a.message_id = i.details #>> '{{message,id}}'
               and a.decided_by = i.closed_by and i.closed_by like 'operator:%%' order by position) as actions
{_FROM}
"""
_SUMMARY = f"""
with waiting as (
    select i.id, i.seq, i.kind, t.user_id, item_status(closed_at, missed_at, resolved_at) as status,
           case when {_HIDES_PRIVATE} then '' else t.title end as title, {_UNREAD} as unread {_FROM} and {_WAITS})
select count(*) filter (where status = 'open') as open, count(*) filter (where status = 'missed') as missed,
       count(*) filter (where unread) as unread,
       array(select to_jsonb(w) from waiting w where unread order by seq desc limit 20) as latest_unread
from waiting
"""
_BACKGROUND = """
select details, plan, array(
           select to_jsonb(m) from (
               select id, kind, text, at, outdated, value as why
               from jsonb_each_text(details -> 'recalled') join memories on id = key::uuid) m
           order by at desc) as memories,
       (select id from interrupts where thread = i.thread and kind = 'handoff' and id <> i.id
        and item_status(closed_at, missed_at, resolved_at) <> 'closed' order by seq desc limit 1) as current_item
from interrupts i join threads t on t.id = i.thread where i.id = %s
"""


class Items:
    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self._db = runner.agents.db

    async def waiting(
        self, staff: Staff, status: Literal["open", "missed"], after: int = 0, limit: int | None = None
    ) -> list[DictRow]:
        """The oldest first."""
        order = " and i.seq > %(after)s order by i.seq limit %(limit)s"
        return await self._rows(staff, _WITH_STATUS[status] + order, after=after, limit=limit)

    async def closed(self, staff: Staff, before: tuple[datetime, int] | None, limit: int) -> list[DictRow]:
        """The latest to be closed first."""
        at, seq = before or ("infinity", 0)
        order = """ and (coalesce(resolved_at, closed_at), i.seq) < (%(at)s, %(seq)s)
                    order by coalesce(resolved_at, closed_at) desc, i.seq desc limit %(limit)s"""
        return await self._rows(staff, _WITH_STATUS["closed"] + order, at=at, seq=seq, limit=limit)

    async def among(self, staff: Staff, ids: list[str]) -> list[DictRow]:
        return await self._rows(staff, "i.id = any(%(ids)s) order by i.seq", ids=ids)

    async def one(self, staff: Staff, item_id: str) -> DictRow:
        if rows := await self.among(staff, [item_id]):
            return rows[0]
        raise not_found("inbox item")

    async def summary(self, staff: Staff) -> DictRow | None:
        return await self._db.row(_SUMMARY, self._parameters(staff))

    async def background(self, item_id: str) -> DictRow:
        """The item's `details` and the agent's `plan`, with the `memories` that were recalled and are not forgotten."""
        if row := await self._db.row(_BACKGROUND, [item_id]):
            return row
        raise not_found("inbox item")

    async def notes(self, item: DictRow) -> list[DictRow]:
        """Those on every item of its conversation, the oldest first. None reaches the operator whom they are about."""
        query = """select n.id, item as item_id, operator, name, text, at
                   from inbox_notes n join interrupts i on i.id = n.item where i.thread = %s order by n.id"""
        return [] if item["own"] else await self._db.rows(query, [item["thread"]])

    async def transcript(self, item: DictRow, limit: int, after: int | None = None, *, newest_first: bool) -> list[Any]:
        if item["archived"]:
            return await self._archived_transcript(item, limit, after, newest_first=newest_first)
        order = "m.seq < %s order by m.seq desc" if newest_first else "m.seq > %s order by m.seq"
        return await self._db.value(
            f"""select array(select m.message from interrupts i join transcript m on m.thread = i.thread
                             where i.id = %s and {_SHOWS} and {order} limit %s)""",
            [item["id"], after or (reading.LAST if newest_first else 0), limit],
        )

    async def _archived_transcript(
        self, item: DictRow, limit: int, after: int | None, *, newest_first: bool
    ) -> list[Any]:
        first_withheld = await self._db.value(
            f"""select min(m.seq) from interrupts i join messages m on m.thread = i.thread
                where i.id = %s and m.at > {_SHOWN_UNTIL}""",
            [item["id"]],
        )
        if first_withheld and newest_first:
            after = min(after or first_withheld, first_withheld)
        messages = await reading.transcript(self._db, item["thread"], limit, after, newest_first=newest_first)
        return [message for message in messages if not first_withheld or message["seq"] < first_withheld]

    def _parameters(self, staff: Staff) -> dict[str, Any]:
        return self._runner.ours | {"me": staff.id, "barred": staff.barred_from}

    async def _rows(self, staff: Staff, condition: LiteralString, **values: Any) -> list[DictRow]:
        rows = await self._db.rows(f"{_ITEMS} and {condition}", self._parameters(staff) | values)
        narrowed = [row["thread"] for row in rows if row["archived"] or row["hides_private"]]
        in_history = await Listing(self._db, self._runner.ours).rows(narrowed) if narrowed else {}
        return [row | _who_and_how(row) | _still_shown(row, in_history.get(row["thread"])) for row in rows]


def _still_shown(row: DictRow, in_history: DictRow | None) -> dict[str, Any]:
    """The history has no row for a thread that is wholly private."""
    if not (row["archived"] or row["hides_private"]):
        return {"partial": False}
    title, is_partial = (in_history["title"], in_history["partial"]) if in_history else ("", True)
    hides_reason = is_partial and row["status"] == "closed"
    return {"title": title, "partial": is_partial, "reason": None if hides_reason else row["reason"]}


def _who_and_how(row: DictRow) -> dict[str, Any]:
    kind, _, operator = (row["ended_by"] or "").partition(":")
    return {
        "claimed_name": row["names"].get(row["claimed_by"]),
        "closed_by": operator or None,
        "closed_name": row["names"].get(operator),
        "outcome": _outcome(row, kind) if row["status"] == "closed" else None,
    }


def _outcome(row: DictRow, ended_by: str) -> str:
    if ended_by == "expiry":
        return "expired" if row["missed_at"] else "answered"
    if ended_by != "operator":
        return "asked_again" if ended_by == "asked_again" else "withdrawn"
    if row["missed_at"]:
        return "answered" if row["replied"] else "dismissed"
    if row["kind"] == "handoff":
        return "handed_back"
    return "rejected" if {action["decision"] for action in row["actions"]} == {"reject"} else "approved"
