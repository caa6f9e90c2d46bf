"""What becomes of summaries and episodes when something that they rest on is forgotten, changed or retracted.

Code alone takes out what is affected, at once. Jobs then read the affected stretches again, and no others.
"""

from collections import defaultdict
from collections.abc import Callable, Collection
from uuid import UUID

from psycopg.rows import DictRow
from psycopg.types.json import Jsonb

from ..infra.loops import paced
from ..infra.postgres import Queries
from . import stored_episodes
from .stored_episodes import Episode
from .summary_cuts import Carries, Change, any_between, cut
from .summary_sources import terms
from .transcript import summaries as transcript
from .transcript.summaries import Stretch

# Threads at a time. A transaction must not be idle for long while their texts are looked through.
_STEP = 1000


async def invalidate(
    tx: Queries,
    user: str,
    threads: Collection[int],
    changed: Collection[tuple[int, int]],
    carries: Carries,
    outdate: Callable[[str], str] | None = None,
) -> list[UUID]:
    """These messages, each a thread and a `seq`, have been masked, outdated or retired. `tx` holds the user's lock.

    When this returns, no summary or episode rests on what they said before, and none in `threads` `carries` what has
    gone. Returns the ids of the episodes that went. What is left of one has another id.

    An upgrade follows up every fact that has ever changed, which must not cost model calls. So where a value has
    merely changed, `outdate` takes it out of the threads that have not been used since the first release.
    """
    threads = sorted({*threads, *(thread for thread, _ in changed)})
    await tx.execute("select adopt_released_episodes(%s::bigint[])", [threads])
    changes: dict[int, Change] = defaultdict(Change)
    for row in await transcript.changes(tx, sorted(changed)) if changed else ():
        change = changes[row["thread"]]
        change.seqs.append(row["seq"])
        if row["reworded"]:
            change.reworded.append(row["seq"])
            change.message_ids.add(row["id"])
    for thread in await transcript.unused_since_upgrade(tx, threads) if outdate else ():
        changes[thread].by_code_alone = outdate
    gone = []
    for start in range(0, len(threads), _STEP):
        step = {thread: changes[thread] for thread in threads[start : start + _STEP]}
        gone += await _invalidate_threads(tx, user, step, carries, forgotten=outdate is None)
    return gone


async def _invalidate_threads(
    tx: Queries, user: str, changes: dict[int, Change], carries: Carries, *, forgotten: bool
) -> list[UUID]:
    episodes = await stored_episodes.load(tx, "thread = any(%s)", [list(changes)])
    summaries = await tx.rows("select * from summaries where thread = any(%s) and summary is not null", [list(changes)])
    await _find_lost_words(tx, changes, episodes, summaries)
    gone = await _invalidate_episodes(tx, user, episodes, changes, carries, forgotten=forgotten)

    quoted = {
        (row["thread"], constraint["message_id"])
        for row in summaries
        for constraint in row["summary"].get("constraints", [])
        if constraint["message_id"] in changes[row["thread"]].message_ids
    }
    for message in await transcript.users_messages(tx, quoted) if quoted else ():
        changes[message["thread"]].quoted[message["id"]] = message
    in_thread: dict[int, list[Episode]] = defaultdict(list)
    for episode in episodes:
        in_thread[episode.thread].append(episode)
    cuts = [cut(row, changes[row["thread"]], carries, in_thread[row["thread"]]) async for row in paced(summaries)]
    if rows := [row for row in cuts if row]:
        await tx.execute(_STORE_CUT, [Jsonb(rows)])
        await tx.execute("select queue_summary(unnest(%s::bigint[]), 0)", [[row["thread"] for row in rows]])
    return gone


_STORE_CUT = """
update summaries s set
    summary = cut.summary, sources = cut.sources, lost_tasks = s.lost_tasks + cut.lost_tasks,
    summary_read = least(summary_read, lower(stale) - 1),
    intact = intact + int8range(0, summary_read, '[]')::int8multirange - stale
from jsonb_to_recordset(%s)
     cut(thread bigint, summary jsonb, sources jsonb, stale int8multirange, lost_tasks int8multirange)
where s.thread = cut.thread
"""


async def _find_lost_words(
    tx: Queries, changes: dict[int, Change], episodes: list[Episode], summaries: list[DictRow]
) -> None:
    in_stories: dict[int, set[str]] = defaultdict(set)
    for episode in episodes:
        in_stories[episode.thread].update(episode.borrowed or ())
    in_summary = {
        row["thread"]: {word for source in row["sources"].values() for word in source["borrowed"]}
        | terms(" ".join(each["topic"] for each in row["summary"].get("constraints", [])))
        for row in summaries
        if changes[row["thread"]].reworded
    }
    wanted = [(t, seq, " ".join(found)) for t, found in in_stories.items() if found for seq in changes[t].seqs]
    for thread, word in await transcript.lost_words(tx, wanted) if wanted else ():
        changes[thread].lost_to_stories.add(word)
    wanted = [(t, seq, " ".join(found)) for t, found in in_summary.items() if found for seq in changes[t].reworded]
    for thread, word in await transcript.lost_words(tx, wanted) if wanted else ():
        changes[thread].lost_to_summary.add(word)


async def _invalidate_episodes(
    tx: Queries, user: str, episodes: list[Episode], changes: dict[int, Change], carries: Carries, *, forgotten: bool
) -> list[UUID]:
    def is_affected(episode: Episode) -> bool:
        change = changes[episode.thread]
        if any_between(change.seqs, episode.first_seq, episode.last_seq):
            return True
        if episode.borrowed is None and any_between(change.reworded, 0, episode.first_seq):
            return True
        if not forgotten and episode.borrowed == []:
            # Its story came from its own messages alone, and would be written again from the very same.
            return carries(episode.actions)
        return not change.lost_to_stories.isdisjoint(episode.borrowed or ()) or carries(episode.text)

    affected = [episode async for episode in paced(episodes) if is_affected(episode)]
    gone = await _strip(tx, user, affected, changes, carries)
    # These may have ids from a result that came after their stretch.
    unsettled = [episode for episode in episodes if episode.unsettled and changes[episode.thread].reworded]
    await stored_episodes.read_actions(tx, unsettled, lambda value: not carries(value))
    gone += await stored_episodes.save(tx, user, unsettled, anew=True)
    # A write's record must not wait for its job: the reply that told of it may just have left recall.
    touched = [thread for thread, change in changes.items() if change.seqs]
    if touched and (acting := await transcript.with_new_actions(tx, touched)):
        await tx.execute("select lay_out_episodes(unnest(%s::bigint[]), 0)", [acting])
        opened = await stored_episodes.load(tx, "thread = any(%s) and state = 'open'", [acting])
        gone += await _strip(tx, user, opened, changes, carries)
    return gone


async def _strip(
    tx: Queries, user: str, episodes: list[Episode], changes: dict[int, Change], carries: Carries
) -> list[UUID]:
    """Leave these episodes only their actions. The sweep for idle threads has their stories written again."""
    if not episodes:
        return []
    async for episode in paced(episodes):
        if (mask := changes[episode.thread].by_code_alone) and episode.borrowed is None:
            episode.story = mask(episode.story)
        else:
            episode.story, episode.borrowed = "", []
            episode.state = "due" if episode.state == "written" else episode.state
    # Most have no actions, as their text shows.
    acting = [episode for episode in episodes if episode.actions or episode.unsettled or episode.stored is None]
    await stored_episodes.read_actions(tx, acting, lambda value: not carries(value))
    due = [episode.thread for episode in episodes if episode.state == "due"]
    await tx.execute("update threads set idle_at = null where id = any(%s) and idle_at is not null", [due])
    return await stored_episodes.save(tx, user, episodes, anew=True)


async def messages_of_episode(tx: Queries, episode_id: UUID) -> Stretch | None:
    """The messages that an episode covers. Ask before its row in `memories` is deleted."""
    await tx.execute("select adopt_episodes(thread) from memories where id = %s", [episode_id])
    row = await tx.row("select thread, first_seq, last_seq from episodes where memory = %s", [episode_id])
    return Stretch(*row.values()) if row else None


async def retract(tx: Queries, thread: int, message_ids: list[str]) -> list[UUID]:
    """These messages have left the transcript, and the turn that replaces them is about to be answered.

    Returns the ids of the episodes that went.
    """
    if (seq := await transcript.first_replaced(tx, thread, message_ids)) is None:
        return []
    # That answer cannot wait for the job, so the earlier turns return to the window. They are then read as new,
    # which brings back a constraint that a retracted one had replaced.
    if old := await tx.value(
        "select summary from summaries where thread = %s and summarized_through >= %s", [thread, seq]
    ):
        kept = [each for each in old.get("constraints", []) if each["message_id"] not in message_ids]
        await tx.execute(
            """update summaries set summary = %s, sources = '{}', intact = '{}', lost_tasks = '{}',
                                    summary_read = 0, summarized_through = 0 where thread = %s""",
            [{"constraints": kept, "private": old.get("private", False)}, thread],
        )
    # The window has shrunk. The next turn says how much of it is still to be summarised.
    await tx.execute(
        "update summaries set summary_due = summarized_through where thread = %s and summary_due >= %s", [thread, seq]
    )
    # The stretches from the edit on are laid out afresh, with the writes that were carried into the new turn.
    await tx.execute("select adopt_episodes(%s)", [thread])
    episodes = await stored_episodes.load(tx, "thread = %s and last_seq >= %s", [thread, seq])
    if gone := await stored_episodes.delete(tx, episodes):
        await stored_episodes.update_thread(tx, thread)
    await tx.execute("update threads set idle_at = null where id = %s and idle_at is not null", [thread])
    return gone
