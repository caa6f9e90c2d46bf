"""The changes, other than forgetting, that replies must not outlive: to facts, to documents and to the transcript."""

import asyncio
import re
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from uuid import UUID

from psycopg.rows import DictRow

from ..infra.loops import paced
from ..infra.postgres import Database, Queries
from ..infra.users import lock_user
from . import stored_summaries
from .follow_up import Change, FollowUp, allow_long_work
from .masking import Masker
from .traces import Trace, traces_of, wording_of
from .transcript import dependents as transcript
from .transcript.dependents import Place, Scope, place_of
from .vocabulary import fold

# The statuses of a version that is not true now. An index in migration 013 has the same condition.
_UNSETTLED = "retired <> (status in ('superseded', 'corrected', 'rejected', 'ended'))"
# Versions of facts, with what following one up takes. As a plain join, with statistics from before an import, it would
# read all messages for each version.
VERSIONS = """
    select f.id, lineage, status, subject, attribute, value, f.text, f.importance, retired,
           array[f.id, lineage, md5(uuid_send(f.id))::uuid]::text[] as memory_ids,
           category = 'constraint' or exists (select from memories where id = lineage and standing) as in_profile,
           array(select jsonb_build_object('quote', quote, 'thread', m.thread, 'seq', m.seq, 'turn', m.turn)
                 from fact_sources s left join lateral (
                     select * from messages where (thread, id) = (s.thread, s.message_id) offset 0) m on true
                 where s.fact = f.id) as sources
    from facts f
"""
_MOST_QUOTES = 5
_SENSITIVE = re.compile("health|condition|illness|diagnos|medic|pregnan|sexual|orientation|gender|relig|politic|ethnic")


async def change_of(tx: Queries, versions: Sequence[DictRow], *, forgotten: bool) -> Change:
    """For rows of `VERSIONS` that have gone or are no longer true."""
    await allow_long_work(tx)
    change = Change(forgotten, await asyncio.to_thread(_traces, versions))
    turns = set()
    for version in versions:
        sources = [source for source in version["sources"] if source["seq"]]
        change.memories.update(version["memory_ids"])
        turns.update(source["turn"] for source in sources)
        if version["in_profile"]:
            change.in_profile.update(version["memory_ids"])
        else:
            change.messages.update(map(place_of, sources))
    change.replies = {place_of(each) for each in await transcript.in_turns(tx, turns) if each["by_model"]}
    return change


def _traces(versions: Sequence[DictRow]) -> list[Trace]:
    traces = []
    for version in versions:
        quotes = tuple(source["quote"] for source in version["sources"][:_MOST_QUOTES])
        sensitive = version["importance"] >= 0.8 or bool(_SENSITIVE.search(version["attribute"]))
        traces += traces_of(version["value"], version["text"], quotes, sensitive=sensitive)
    return traces


async def after_changes(tx: Queries, user: str) -> None:
    """Follow up the facts that have ceased to be true, or are true again. `tx` holds the user's lock."""
    changed = await tx.rows(
        f"update facts set retired = not retired where user_id = %s and {_UNSETTLED} returning id, lineage", [user]
    )
    if not changed:
        return
    ids, lineages = {row["id"] for row in changed}, list({row["lineage"] for row in changed})
    # Not all versions, since something that changes every week has very many.
    versions = await tx.rows(
        VERSIONS + "where lineage = any(%s) and (id = any(%s) or status = 'current')", [lineages, list(ids)]
    )
    marked = await tx.rows("select * from mark_outdated(%s)", [[version["id"] for version in versions]])
    past = [version for version in versions if version["id"] in ids and version["retired"]]
    change = await _outdating(tx, past, [version for version in versions if version["status"] == "current"])
    if all(version["status"] == "ended" for version in past):
        # Nothing has taken its place, so what was said of it is still worth reading in its own thread.
        change.unmasked = None
    # No reply rests on a fact before it was first said.
    since = min((source["seq"] or 0 for version in past for source in version["sources"]), default=0)
    await FollowUp(tx, Scope(user, since), change).run(map(place_of, marked))


async def _outdating(tx: Queries, past: list[DictRow], current: list[DictRow]) -> Change:
    change = await change_of(tx, past, forgotten=False)
    # After a move from "Berlin Mitte" to "Berlin Pankow", "Berlin" is still true.
    still_true = Masker(change.traces).found_in("\n".join(version["value"] for version in current))
    change.traces = [trace for trace in change.traces if trace not in still_true]
    change.unmasked = {source["thread"] for version in current for source in version["sources"]}
    return change


async def retract(tx: Queries, user: str, thread: int, message_ids: list[str]) -> None:
    """Take back all that was drawn from these messages, whose turn has been replaced. `tx` holds the user's lock.

    Unlike forgetting, it leaves no mark, so the user can say the same again.
    """
    memories, versions, since = await _drawn_from(tx, thread, message_ids)
    await tx.execute("select retract_messages(%s, %s, %s)", [user, thread, message_ids])
    memories |= dict.fromkeys(map(str, await stored_summaries.retract(tx, thread, message_ids)), "")
    await _follow_up_removal(tx, Scope(user, since), memories, versions)


async def delete_thread(tx: Queries, user: str, thread: int) -> None:
    """`tx` holds the user's lock. A trigger leaves the facts as if the thread had never been."""
    memories, versions, since = await _drawn_from(tx, thread, None)
    await tx.execute("delete from threads where id = %s", [thread])
    await _follow_up_removal(tx, Scope(user, since), memories, versions)


async def _drawn_from(tx: Queries, thread: int, ids: list[str] | None) -> tuple[dict[str, str], list[DictRow], int]:
    """The memories of these messages (or of all) by id, the versions that cite one, and the first one's `seq`."""
    where = "thread = %(thread)s and (%(ids)s::text[] is null or message_id = any(%(ids)s))"
    given = {"thread": thread, "ids": ids}
    memories = await tx.rows(f"select id::text, text from memories where kind <> 'fact' and {where}", given)
    versions = await tx.rows(f"{VERSIONS} where f.id in (select fact from fact_sources where {where})", given)
    return {row["id"]: row["text"] for row in memories}, versions, await transcript.first_seq(tx, thread, ids) or 0


async def _follow_up_removal(tx: Queries, scope: Scope, memories: dict[str, str], versions: list[DictRow]) -> None:
    lineages: list[UUID] = [version["lineage"] for version in versions]
    left = await tx.rows(VERSIONS + "where lineage = any(%s)", [lineages]) if versions else []
    gone = [version for version in versions if version["id"] not in {each["id"] for each in left}]
    if memories or gone:
        change = await _outdating(tx, gone, [version for version in left if version["status"] == "current"])
        change.memories.update(memories)
        change.unmasked = set()
        await FollowUp(tx, scope, change).run()
        # Those that left recall earlier may hold its words too.
        gone_text = fold("\n".join(memories.values()))
        await _note_stale_words(tx, await transcript.retired(tx, scope), gone_text.__contains__)
    await after_changes(tx, scope.user)


async def catch_up(tx: Queries, user: str, turn: int) -> None:
    """A turn has just stored what it wrote from a prompt that was overtaken by a change. Its replies leave recall."""
    scope = Scope(user, turn=turn)
    replies = {place_of(each) for each in await transcript.in_turns(tx, [turn]) if each["by_model"]}
    outdated = await transcript.outdate_by_documents(tx, scope)
    await FollowUp(tx, scope, Change(forgotten=False, replies=replies)).run(outdated)
    await _note_stale_words(tx, await transcript.at(tx, outdated), _is_one_word)
    for word in await transcript.take_overtaking(tx, user, turn):
        # The user has read this reply a moment ago, so it loses only what is forgotten.
        if word["forgotten"]:
            await FollowUp(tx, scope, Change(True, [Trace(*each) for each in word["traces"]])).run()


async def without_forgotten(tx: Queries, thread: int, message_id: str, text: str) -> str:
    """For the result of a call that has run in the background. Something in it may have been forgotten meanwhile."""
    words = await transcript.overtaking_of(tx, thread, message_id)
    return Masker(Trace(*each) for word in words if word["forgotten"] for each in word["traces"]).values(text)


async def after_documents(db: Database, seconds: float = 2) -> None:
    """Follow up the documents that have been replaced or deleted. What takes longer is left to a job."""
    deadline = time.monotonic() + seconds
    for user in await transcript.users_with_stale_documents(db):
        if time.monotonic() > deadline:
            return
        async with db.transaction() as tx:
            await lock_user(tx, user)
            stale: list[Place] = await transcript.outdate_by_documents(tx, Scope(user))
            since = min((place.seq for place in stale), default=0)
            followed = await FollowUp(tx, Scope(user, since), Change(forgotten=False, replies=set(stale))).run(stale)
            await transcript.mark(tx, followed.retired, "outdated")
            await _note_stale_words(tx, await transcript.at(tx, {*stale, *followed.retired}), _is_one_word)


async def _note_stale_words(tx: Queries, messages: list[DictRow], is_stale: Callable[[str], bool]) -> None:
    """For what has gone with no value to mask. Its thread still shows these replies, and later ones may repeat them."""
    in_thread: dict[int, set[str]] = defaultdict(set)
    async for reply in paced(each for each in messages if each["by_model"]):
        in_thread[reply["thread"]].update(filter(is_stale, wording_of(reply["content"])))
    for thread, words in in_thread.items():
        if words:
            await transcript.add_stale_words(tx, thread, words)


def _is_one_word(wording: str) -> bool:
    """The old text is gone, so any rare word or number may be from it. Pairs would take in stock phrases."""
    return " " not in wording


async def follow_up_the_rest(db: Database) -> None:
    """For every minute: what an upgrade, a crash or a change with very many readers has left."""
    # A reply that was being committed as its document changed is found by the next round.
    began = await db.value("select now() - interval '10 seconds'")
    await transcript.clear_overtaking(db)
    await after_documents(db, 50)
    if not await transcript.users_with_stale_documents(db):
        await db.execute("delete from removed_documents where at < %s", [began])
    for user in await db.value(f"select array(select distinct user_id from facts where {_UNSETTLED})"):
        async with db.transaction() as tx:
            await lock_user(tx, user)
            await after_changes(tx, user)
