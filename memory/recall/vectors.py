"""Getting each memory's vector into Chroma and into the cache, and out of Chroma again."""

import asyncio
import time
from collections.abc import Callable, Sequence
from datetime import timedelta

import numpy as np
import structlog

from ...infra.chroma import ChromaDown, Collection
from ...infra.loops import end_tasks
from ...infra.postgres import Database
from ...infra.text import estimate_tokens
from ...models.embedder import MAX_TOKENS, Embedder, EmbedderDown, LocalEmbedder
from ..batches import fitting
from .index import Entry, UserIndex
from .words import content_words

log = structlog.get_logger()

# Called with how many are done, and of how many.
Progress = Callable[[int, int], object]

# Embedding whole replies would be most of a turn's work. Their first content words do nearly as well, and a reply is
# also found by its keywords and through the message that it answers.
REPLY_TOKENS = 16
_FETCH, _EMBED = 1000, 128
# Past this, new rows are left to `catch_up`.
_MAX_UNSAVED = 5000
# New rows are embedded when no more have come for this long, and at the latest when a turn or a flush needs them.
_LULL_SECONDS = 0.03
_TOKENS_AT_A_TIME = 1024

_CLAIM = """
    with claimed as (
        update unindexed_memories set due = now() + interval '2 minutes'
        where vector_id = any(array(
            select vector_id from unindexed_memories where due <= now() order by due limit %s for update skip locked))
        returning vector_id, memory
    )
    select c.vector_id::text, m.text, m.role, m.name
    from claimed c left join memories m on m.id = c.memory and m.vector_id = c.vector_id
"""
# These skip locked rows, or two of them could deadlock. A row left in the queue costs one more look into Chroma.
_POSTPONE_USER = """
    update unindexed_memories set due = now() + %s where vector_id in (
        select u.vector_id from unindexed_memories u join memories m on m.id = u.memory
        where m.user_id = %s for update of u skip locked)
    returning memory
"""
_DEQUEUE = """
    delete from unindexed_memories where vector_id = any(array(
        select vector_id from unindexed_memories where vector_id = any(%s::uuid[]) for update skip locked))
"""


def _cost(entry: Entry) -> int:
    return REPLY_TOKENS if entry.role == "assistant" else estimate_tokens(entry.text)


class Vectors:
    def __init__(self, db: Database, embedder: Embedder, collection: Collection) -> None:
        self._db = db
        self._embedder = embedder
        self._collection = collection
        # Just stored by this node, and so not in Chroma: first without a vector, then with one.
        self._unembedded: dict[str, tuple[Entry, UserIndex | None]] = {}
        self._unsaved: dict[str, np.ndarray] = {}
        self._filling: dict[UserIndex, tuple[asyncio.Task[None], float]] = {}
        self._embedding: asyncio.Task[None] | None = None
        self._lull: asyncio.TimerHandle | None = None
        self._failed = False

    def add(self, entry: Entry, vector: np.ndarray | None, index: UserIndex | None) -> None:
        """Take a row that was just stored, for the next `flush`."""
        if vector is not None and index is not None:
            index.set_vectors([entry.vector_id], vector[None])
        if len(self._unsaved) + len(self._unembedded) >= _MAX_UNSAVED:
            return
        if vector is None:
            self._unembedded[entry.vector_id] = entry, index
            if self._lull:
                self._lull.cancel()
            self._lull = asyncio.get_running_loop().call_later(_LULL_SECONDS, self._start_embedding)
        else:
            self._unsaved[entry.vector_id] = vector

    async def flush(self) -> None:
        """Embed and save what was added. What fails here stays queued in Postgres."""
        await self._until_embedded(list(self._unembedded))
        if ids := list(self._unsaved):
            try:
                await self._save(ids, list(self._unsaved.values()))
            finally:
                for vector_id in ids:
                    self._unsaved.pop(vector_id, None)

    async def _until_embedded(self, ids: Sequence[str]) -> None:
        while not self._unembedded.keys().isdisjoint(ids):
            await asyncio.shield(self._start_embedding())

    def _start_embedding(self) -> asyncio.Task[None]:
        """One task for all users, since a batch is cheaper than its texts one by one."""
        if not self._embedding or self._embedding.done():
            self._embedding = asyncio.create_task(self._embed_added())
        return self._embedding

    async def _embed_added(self) -> None:
        # The cheapest first and few at a time, so that one pasted document holds up nobody else's turn.
        cheapest = sorted(self._unembedded.values(), key=lambda each: _cost(each[0]))
        waiting = fitting(cheapest, lambda each: _cost(each[0]), _TOKENS_AT_A_TIME) or cheapest[:1]
        try:
            for (entry, index), vector in zip(waiting, await self._embed([each for each, _ in waiting]), strict=True):
                self.add(entry, vector, index)
        except EmbedderDown:
            pass
        except Exception:
            log.exception("Embedding new memories failed")
        finally:
            for entry, _ in waiting:
                self._unembedded.pop(entry.vector_id, None)

    async def fill(self, index: UserIndex, wanted: np.ndarray, patience: float) -> None:
        """Give an index the vectors that it lacks, newest first. Past `patience` seconds, that goes on unwatched."""
        for _ in range(2):  # A fill that is under way may have begun before the latest rows came.
            if not (wanted & index["alive"][: len(wanted)] & ~index["embedded"][: len(wanted)]).any():
                return
            if index not in self._filling:
                self._filling[index] = asyncio.create_task(self._fill(index)), time.monotonic()
            task, started = self._filling[index]
            left = started + patience - time.monotonic()
            if left <= 0 or self._failed or self._collection.down:
                return
            await asyncio.wait([task], timeout=left)

    async def _fill(self, index: UserIndex) -> None:
        def lacking(ids: Sequence[str]) -> list[Entry]:
            positions = (index.positions.get(vector_id) for vector_id in ids)
            return [index.entry(at) for at in positions if at is not None and not index["embedded"][at]]

        async def fetch(ids: Sequence[str]) -> None:
            index.set_vectors(*await self._collection.get(ids))

        try:
            ids = [index.entry(at).vector_id for at in np.flatnonzero(index["alive"] & ~index["embedded"])[::-1]]
            # An endpoint takes a few texts a request, so everyone's batch could outlast a turn's patience.
            if isinstance(self._embedder, LocalEmbedder):
                await self._until_embedded(ids)
            at_hand = [key for key in ids if key in self._unsaved]
            index.set_vectors(at_hand, np.array([self._unsaved[key] for key in at_hand]))
            older = [entry.vector_id for entry in lacking(ids) if entry.vector_id not in self._unembedded]
            try:
                for start in range(0, len(older), _FETCH):
                    await fetch(older[start : start + _FETCH])
            except ChromaDown:
                # Embedding everything of every active user would turn one outage into two.
                ids = ids[:16]
            ids = [entry.vector_id for entry in lacking(ids)]
            for start in range(0, len(ids), _EMBED):
                if start:
                    # An import or another node may be working through the same backlog.
                    await fetch(ids[start : start + _EMBED])
                entries = lacking(ids[start : start + _EMBED])
                for entry, vector in zip(entries, await self._embed(entries), strict=True):
                    self._unembedded.pop(entry.vector_id, None)
                    self.add(entry, vector, index)
            self._failed = False
        except Exception as error:
            self._failed = True
            if not isinstance(error, ChromaDown | EmbedderDown):
                log.exception("Loading vectors failed")
        finally:
            del self._filling[index]

    async def index_user(self, user: str, progress: Progress | None) -> None:
        # Claimed, so that `catch_up` does not do the same work beside us.
        claimed = await self._db.execute(_POSTPONE_USER, [timedelta(minutes=15), user])
        done = 0
        try:
            while page := await claimed.fetchmany(_EMBED):
                rows = await self._db.rows(
                    "select vector_id::text, text, role, name from memories where id = any(%s)",
                    [[row["memory"] for row in page]],
                )
                await self._index([Entry.of(row) for row in rows])
                done += len(page)
                if progress:
                    progress(done, claimed.rowcount)
        except (ChromaDown, EmbedderDown):
            await self._db.execute(_POSTPONE_USER, [timedelta(0), user])

    async def catch_up(self, progress: Progress | None = None, seconds: float = float("inf")) -> None:
        """Make Chroma agree with Postgres. Any number of nodes may do so at once."""
        deadline = time.monotonic() + seconds
        await self._adopt(await self._collection.identify())
        await self._purge()
        done, total = 0, await self._db.value("select count(*) from unindexed_memories") if progress else 0
        while time.monotonic() < deadline and (rows := await self._db.rows(_CLAIM, [_EMBED])):
            try:
                await self._index([Entry.of(row) for row in rows if row["text"] is not None])
            except (ChromaDown, EmbedderDown):
                await self._db.execute(
                    "update unindexed_memories set due = now() where vector_id = any(%s::uuid[])",
                    [[row["vector_id"] for row in rows]],
                )
                raise
            if gone := [row["vector_id"] for row in rows if row["text"] is None]:
                await self._dequeue(gone)
            done += len(rows)
            if progress:
                progress(done, max(done, total))

    async def rebuild(self, progress: Progress | None) -> None:
        # Fail before anything is dropped if nothing could take its place.
        await self._embedder.documents(["ping"])
        await self._collection.drop()
        await self.catch_up(progress)

    async def _adopt(self, collection: str) -> None:
        """A collection other than the recorded one follows a wipe or a change of embedder, and lacks everything."""
        recorded = await self._db.value("select id from memory_collection")
        if recorded == collection:
            return
        await self._collection.drop(keep_current=True)
        await self._db.execute(
            """with adopted as (update memory_collection set id = %(id)s where id is distinct from %(id)s returning id)
               insert into unindexed_memories select vector_id, memories.id, now() from memories, adopted
               on conflict (vector_id) do update set due = now()""",
            {"id": collection},
        )

    async def _purge(self) -> None:
        """Each vector is deleted twice, the second time an hour later, in case a node wrote it late and died."""
        while ids := await self._db.value(
            "select array(select vector_id::text from removed_memories where not purged limit %s)", [_FETCH]
        ):
            await self._collection.delete(ids)
            await self._db.execute("update removed_memories set purged = true where vector_id = any(%s::uuid[])", [ids])
        while ids := await self._db.value(
            """select array(select vector_id::text from removed_memories
                            where purged and at < now() - interval '1 hour' limit %s)""",
            [_FETCH],
        ):
            await self._collection.delete(ids)
            # The floor first: a cache that has not seen these removals must know that it never will.
            for row in await self._db.rows(
                """select user_id, max(version) as version from removed_memories
                   where vector_id = any(%s::uuid[]) and user_id is not null group by 1""",
                [ids],
            ):
                await self._db.execute(
                    "update users set memory_floor = greatest(memory_floor, %(version)s) where id = %(user_id)s", row
                )
            await self._db.execute("delete from removed_memories where vector_id = any(%s::uuid[])", [ids])

    async def _index(self, entries: list[Entry]) -> None:
        if not entries:
            return
        present, _ = await self._collection.get([entry.vector_id for entry in entries])
        if present:
            await self._dequeue(present)
        if absent := [entry for entry in entries if entry.vector_id not in present]:
            await self._save([entry.vector_id for entry in absent], await self._embed(absent))

    async def _embed(self, entries: Sequence[Entry]) -> list[np.ndarray]:
        vectors: dict[str, np.ndarray] = {}
        whole = {entry.vector_id: entry.searched_text for entry in entries if entry.role != "assistant"}
        replies = {entry.vector_id: content_words(entry.text) for entry in entries if entry.role == "assistant"}
        for texts, limit in ((whole, MAX_TOKENS), (replies, REPLY_TOKENS)):
            # Texts of like length waste less on padding.
            if distinct := sorted(set(texts.values()), key=len):
                embedded = dict(zip(distinct, await self._embedder.documents(distinct, limit), strict=True))
                vectors |= {vector_id: embedded[text] for vector_id, text in texts.items()}
        return [vectors[entry.vector_id] for entry in entries]

    async def _save(self, ids: list[str], vectors: list[np.ndarray]) -> None:
        for start in range(0, len(ids), _FETCH):
            await self._collection.upsert(ids[start : start + _FETCH], vectors[start : start + _FETCH])
        # Rows that were deleted meanwhile, perhaps with their user, may have been purged before they got there.
        if late := await self._db.value(
            "select array(select vector_id::text from removed_memories where vector_id = any(%s::uuid[]))", [ids]
        ):
            await self._collection.delete(late)
        await self._dequeue(ids)

    async def _dequeue(self, ids: list[str]) -> None:
        await self._db.execute(_DEQUEUE, [ids])

    async def close(self) -> None:
        if self._lull:
            self._lull.cancel()
        await end_tasks([task for task, _ in self._filling.values()] + ([self._embedding] if self._embedding else []))
