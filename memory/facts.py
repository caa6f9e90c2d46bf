"""How a statement changes what is known: it is new, repeats, supersedes, ends, casts doubt, or is history."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import asdict, replace
from datetime import datetime, timedelta
from typing import Any
from uuid import UUID

from psycopg.rows import DictRow

from ..infra import metrics
from ..infra.postgres import Database, Queries
from ..infra.users import lock_user
from . import dependents, topics
from .quotes import find_quote
from .statements import Source, Statement, same_value

_INSTANT = timedelta(microseconds=1)
# Versions, each with whether it was stated or ended after a statement. Clocks decide only where an import is involved.
# A merged visitor's statement has a negative `seq`, so all of the account's count as later.
_VERSIONS = """
    select *, exists (
        select from (select at, seq from fact_sources where fact = f.id
                     union all select at, seq from fact_endings where fact = f.id) s
        where coalesce(s.seq > %(seq)s, %(seq)s < 0 or s.at > %(at)s)) as is_later
    from facts f where user_id = %(user)s
"""


class FactWriter:
    """Changes to one user's facts, in a transaction that holds the user's row."""

    def __init__(self, tx: Queries, user: str) -> None:
        self.tx = tx
        self.user = user
        # Lineages of which anything may have changed, and single versions that have, each with its lineage.
        self.changed: set[UUID] = set()
        self._changed_versions: dict[UUID, UUID] = {}

    async def record(self, statement: Statement) -> UUID:
        """Returns the lineage that took it."""
        versions = await self.versions(statement)
        current, proposed, last = versions.get("current"), versions.get("proposed"), next(iter(versions.values()), None)
        if last:
            _put_in_order(statement, last, max(each["confirmed_at"] for each in versions.values()))
        at = statement.source.at
        lineage = last["lineage"] if last else statement.id
        if statement.ended:
            if current and not current["is_later"]:
                await self._end_by(current, statement.source)
                await self._end_dependents(statement, current)
        elif last and last["is_later"] and not any(_repeats(statement, each) for each in versions.values()):
            await self._add_to_history(statement, last)
        elif (
            current is None
            and last
            and _repeats(statement, last)
            and (last["is_later"] or at < (last["valid_to"] or at))
        ):
            await self._strengthen(last, statement)
        elif current is None:
            await self.insert(statement, lineage, "current")
            await self._end_dependents(statement, None)
        elif _repeats(statement, current):
            await self._strengthen(current, statement)
            if _settles(statement, proposed):
                await self._end(lineage, at, proposed="rejected")
        elif proposed and _repeats(statement, proposed):
            await self._strengthen(proposed, statement)
            if _settles(statement, proposed):
                await self._end(lineage, at, current="superseded")
                await self.tx.execute("update facts set status = 'current' where id = %s", [proposed["id"]])
                await self._end_dependents(statement, current)
        elif _needs_asking(statement, current):
            await self._end(lineage, at, proposed="rejected")
            await self.insert(statement, lineage, "proposed")
            metrics.FACT_CONFLICTS.labels("asked").inc()
        else:
            await self._end(lineage, at, current="superseded", proposed="rejected")
            await self.insert(statement, lineage, "current")
            await self._end_dependents(statement, current)
            metrics.FACT_CONFLICTS.labels("superseded").inc()
        return lineage

    async def end_those_due(self) -> None:
        """They end at their own time, however late this runs. A doubt about one is over with it."""
        rows = await self.tx.rows(
            "select lineage, ends_at from facts where user_id = %s and status = 'current' and ends_at <= now()",
            [self.user],
        )
        for row in rows:
            await self._end(row["lineage"], row["ends_at"], current="ended", proposed="rejected")

    async def correct(self, statement: Statement, lineage: UUID) -> None:
        await self._end(lineage, statement.source.at, current="corrected", proposed="rejected")
        await self.insert(statement, lineage, "current")
        metrics.FACT_CONFLICTS.labels("corrected").inc()

    async def merge(self, other: UUID, into: UUID, *, same: bool = True) -> None:
        """Join two lineages, with their sources and history. The other's value is the `same`, or else an older one."""
        both = {"other": other, "into": into, "same": same}
        await self.tx.execute(
            """
            with kept as (
                update facts k
                set (confidence, importance, confirmed_at, category) = (
                    greatest(k.confidence, o.confidence), greatest(k.importance, o.importance),
                    greatest(k.confirmed_at, o.confirmed_at),
                    case when o.category = 'constraint' or k.category = 'fact' then o.category else k.category end)
                from facts o where %(same)s and k.lineage = %(into)s and k.status = 'current'
                                            and o.lineage = %(other)s and o.status = 'current'
                returning k.id, o.id as other)
            insert into fact_sources
            select kept.id, thread, message_id, quote, at, seq from kept join fact_sources on fact = kept.other
            on conflict do nothing
            """,
            both,
        )
        await self.tx.execute(
            """
            update facts f set lineage = k.lineage,
                valid_to = coalesce(f.valid_to, greatest(f.valid_from, k.valid_from)),
                status = case f.status when 'current' then case when %(same)s then 'merged' else 'superseded' end
                                       when 'proposed' then 'rejected' else f.status end
            from facts k where f.lineage = %(other)s and k.lineage = %(into)s and k.status = 'current'
            """,
            both,
        )
        self.changed |= {other, into}

    async def publish(self) -> None:
        """Let recall see the changes so far."""
        if lineages := self.changed.union(self._changed_versions.values()):
            only = None if self.changed else list(self._changed_versions)
            await self.tx.execute("select publish_facts(%s, %s, _only => %s)", [self.user, list(lineages), only])
            self.changed.clear()
            self._changed_versions.clear()

    async def shown(self, lineage: UUID) -> dict[str, Any]:
        await self.publish()
        return await self.tx.value(
            "select as_fact(f) from facts f where lineage = %s and status = 'current'", [lineage]
        )

    async def versions(self, statement: Statement) -> dict[str, DictRow]:
        """Of the fact that a statement speaks of, the current and the proposed version, or else the last that ended."""
        rows = await self.tx.rows(
            _VERSIONS
            + """and status in ('current', 'proposed', 'ended')
                 and (lineage = %(lineage)s or subject = %(subject)s and attribute = any(%(names)s))
                 order by status = 'ended', status = 'proposed', confirmed_at desc""",
            asdict(statement.source)
            | {"user": self.user, "lineage": statement.lineage, "subject": statement.subject}
            | {"names": topics.names_of(statement.attribute)},
        )
        single = not (statement.many or statement.ended or any(row["many"] for row in rows))
        lineage = (
            statement.lineage
            or next((row["lineage"] for row in rows if _has_its_value(row, statement)), None)
            or (rows[0]["lineage"] if rows and single else None)
        )
        own = [row for row in rows if row["lineage"] == lineage]
        return {row["status"]: row for row in [row for row in own if row["status"] != "ended"] or own[:1]}

    async def _end_by(self, version: DictRow, source: Source) -> None:
        await self._end(version["lineage"], source.at, current="ended", proposed="rejected")
        await self.tx.execute(
            """insert into fact_endings values (%(fact)s, %(thread)s, %(message_id)s, %(at)s, %(seq)s)
               on conflict do nothing""",
            asdict(source) | {"fact": version["id"]},
        )

    async def _end_dependents(self, statement: Statement, old: DictRow | None) -> None:
        """With an employer goes the boss, and with a town the landlord, unless they were said to be the new ones."""
        changed = old and (statement.ended or not _has_its_value(old, statement))
        gone = topics.topic(old["attribute"]) if old and changed else ""
        if statement.leaves_employer or (statement.ended and gone == "job"):
            gone = "employer"
        if statement.subject != "user" or not (names := topics.ending_with(gone)):
            return
        rows = await self.tx.rows(
            _VERSIONS
            + r"""and status = 'current' and case subject when 'user' then attribute else subject end ~ %(names)s
                  and not exists (select from fact_sources s where fact = f.id and (
                      (s.thread, s.message_id) = (%(thread)s, %(message_id)s)
                      or s.quote ~* '\mnew\M|新' and s.at > %(at)s - interval '1 day'))""",
            asdict(statement.source) | {"user": self.user, "names": names},
        )
        for row in rows:
            if not row["is_later"]:
                await self._end_by(row, statement.source)

    async def _add_to_history(self, statement: Statement, current: DictRow) -> None:
        """It was said before what is known now, as happens with an import, so it cannot replace that."""
        at = statement.source.at
        versions = await self.tx.rows(
            """select * from facts where lineage = %s and status in ('superseded', 'ended', 'current')
               order by valid_from""",
            [current["lineage"]],
        )
        before = [version for version in versions if version["valid_from"] <= at][-1:]
        after = [version for version in versions if version["valid_from"] > at][:1]
        for neighbour in before + after:
            if same_value(neighbour["value"], statement.value):
                return await self._strengthen(neighbour, statement)
        until = after[0]["valid_from"] if after else max(at, current["confirmed_at"])
        await self.insert(statement, current["lineage"], "superseded", until)
        return None

    async def insert(self, statement: Statement, lineage: UUID, status: str, until: datetime | None = None) -> UUID:
        await self.tx.execute(
            """
            insert into facts (id, lineage, user_id, status, category, subject, attribute, value, many, text,
                               confidence, importance, origin, valid_from, valid_to, confirmed_at, ends_at,
                               end_is_estimate)
            values (%(id)s, %(lineage)s, %(user)s, %(status)s, %(category)s, %(subject)s, %(attribute)s, %(value)s,
                    %(many)s, %(text)s, %(confidence)s, %(importance)s, %(origin)s, %(at)s, %(until)s, %(at)s,
                    %(ends_at)s, %(end_is_estimate)s)
            """,
            vars(statement)
            | {"lineage": lineage, "user": self.user, "status": status, "at": statement.source.at, "until": until},
        )
        await self.add_source(statement.id, statement.source)
        self._changed_versions[statement.id] = lineage
        return lineage

    async def _strengthen(self, version: DictRow, statement: Statement) -> None:
        again = await self.add_source(version["id"], statement.source)
        await self.tx.execute(
            """
            update facts set confidence = greatest(confidence + (1 - confidence) * %(gain)s, %(confidence)s),
                importance = greatest(importance, %(importance)s),
                category = case when category = 'fact' or %(category)s = 'constraint' then %(category)s
                                else category end,
                valid_from = least(valid_from, %(at)s), confirmed_at = greatest(confirmed_at, %(at)s)
            where id = %(version)s
            """,
            vars(statement) | {"version": version["id"], "at": statement.source.at, "gain": 0.5 if again else 0.0},
        )
        self._changed_versions[version["id"]] = version["lineage"]

    async def add_source(self, version: UUID, source: Source) -> bool:
        added = await self.tx.execute(
            """insert into fact_sources values (%(fact)s, %(thread)s, %(message_id)s, %(quote)s, %(at)s, %(seq)s)
               on conflict do nothing""",
            asdict(source) | {"fact": version},
        )
        return added.rowcount > 0

    async def _end(self, lineage: UUID, at: datetime, **new_status: str) -> None:
        ended = await self.tx.rows(
            """update facts set status = %(new)s ->> status, valid_to = greatest(valid_from, %(at)s)
               where lineage = %(lineage)s and %(new)s ? status returning id""",
            {"new": new_status, "at": at, "lineage": lineage},
        )
        self._changed_versions |= {version["id"]: lineage for version in ended}


def _put_in_order(statement: Statement, last: DictRow, latest: datetime) -> None:
    """Where a node's clock contradicts the order in which the database saw things, the statement's time gives way."""
    source = statement.source
    if source.seq is None:
        return
    if last["is_later"] and source.at > latest and last["status"] != "ended":
        statement.source = replace(source, at=last["valid_from"] - _INSTANT)
    elif not last["is_later"] and source.at < latest:
        statement.source = replace(source, at=latest + _INSTANT)


def _has_its_value(version: DictRow, statement: Statement) -> bool:
    # A version that the user wrote or corrected has no value apart from its text.
    if version["value"] == version["text"] or statement.ended:
        return bool(find_quote(statement.value, version["value"]) or same_value(statement.value, version["value"]))
    return same_value(statement.value, version["value"])


def _repeats(statement: Statement, version: DictRow) -> bool:
    """The same value with another last day is a new version, so that taking back its message restores the old day."""
    moves_end = statement.ends_at not in (None, version["ends_at"]) and not statement.end_is_estimate
    return _has_its_value(version, statement) and not moves_end


def _settles(statement: Statement, proposed: DictRow | None) -> bool:
    return proposed is not None and statement.source.at > proposed["valid_from"] and not statement.doubtful


def _needs_asking(statement: Statement, current: DictRow) -> bool:
    matters = (
        current["category"] == "constraint" or current["importance"] >= 0.7 or topics.is_common(current["attribute"])
    )
    return matters and statement.doubtful


@asynccontextmanager
async def writing_facts(db: Database, user: str, *, create_user: bool = False) -> AsyncIterator[FactWriter]:
    """One user's writers take turns. Recall sees their changes when the block ends."""
    async with db.transaction() as tx:
        await lock_user(tx, user, create=create_user)
        writer = FactWriter(tx, user)
        yield writer
        await writer.end_those_due()
        await writer.publish()
        await dependents.after_changes(tx, user)


async def lineage_of(q: Queries, user: str, id: UUID) -> UUID | None:
    """Any id that a fact or one of its versions has had leads to it."""
    return await q.value(
        "select lineage from facts where user_id = %s and %s in (lineage, id, memory_id) limit 1", [user, id]
    )
