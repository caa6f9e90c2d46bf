"""What a search stands on: loading users, embedding, and writing vectors back."""

import asyncio
import contextlib
import itertools
import math
import time
from collections import OrderedDict
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import Any

import numpy as np
import structlog

from ...infra.chroma import ChromaDown, Collection
from ...infra.errors import SetupError
from ...infra.giving_way import aside_if_long
from ...infra.loops import kept_running
from ...infra.postgres import Database
from ...infra.settings import Settings
from ...models.embedder import Embedder, EmbedderDown
from .backlog import Backlog, Progress
from .cache import Cache
from .embedding import Embedding, Text
from .fusion import unrelated_cosine
from .index import UserIndex
from .matrix import quantized
from .removals import purge_removals
from .rows import as_bytea, from_stored, packed_terms, searched_text
from .shared import SharedIndex
from .vectors import Vectors, attempt
from .words import TOKENIZER

log = structlog.get_logger()

# Seconds to wait for a user's vectors.
_TURN_PATIENCE, _SEARCH_PATIENCE = 1.5, 15
_RECENT_QUERIES, _QUERY_SECONDS = 1024, 120
_SAVE_SECONDS, _SAVES_PER_SWEEP = 1, 10


class Storage:
    def __init__(self, settings: Settings, db: Database, embedder: Embedder, collection: Collection) -> None:
        self.embedder = embedder
        self.collection = collection
        self.embedding = Embedding(embedder)
        self.cache = Cache(db, self.embedding, settings.recall_cache_mb << 20)
        self.shared = SharedIndex(db, self.embedding, collection, settings.cold_after_days)
        # Known once a query has been embedded.
        self.unrelated_cosine: float | None = None
        self._calibrated_for = 0
        self._db = db
        self._first_collection = collection.unrotated(f"{db.installation}-memories", embedder.name)
        self._backlog = Backlog(db, self.embedding, self._first_collection)
        self._vectors = Vectors(db, self.embedding, self.cache, self._backlog)
        # A turn's query is about to be stored as its message. Keyed by hash, to keep no text.
        self._query_vectors: OrderedDict[int, tuple[asyncio.Task[np.ndarray | None], float]] = OrderedDict()

    def turn_vector(self, user: str, text: str) -> asyncio.Task[np.ndarray | None]:
        """A query's vector, which is kept for the message with this very text that the turn is about to store."""
        key = hash((user, text))
        task, _ = self._query_vectors.pop(key, (None, 0))
        if task is None or (task.done() and self._usable(task) is None):
            task = asyncio.create_task(self.query_vector(text))
        self._query_vectors[key] = task, time.monotonic()
        if len(self._query_vectors) > _RECENT_QUERIES:
            self._query_vectors.popitem(last=False)
        return task

    def _usable(self, task: asyncio.Task[np.ndarray | None] | None) -> np.ndarray | None:
        vector = task.result() if task and task.done() and not task.cancelled() else None
        return vector if vector is not None and len(vector) == self.embedding.dimensions else None

    async def query_vector(self, text: str) -> np.ndarray | None:
        """None leaves the query to its keywords."""
        try:
            vector = await self.embedding.of_query(text)
            if self._calibrated_for != len(vector):
                self.unrelated_cosine, self._calibrated_for = await unrelated_cosine(self.embedder), len(vector)
            return vector
        except EmbedderDown:
            return None
        except Exception:
            log.exception("Embedding a query failed")
            return None

    async def await_vectors(self, user: str, index: UserIndex, wanted: np.ndarray, *, in_turn: bool) -> None:
        """Wait a little for the vectors that `wanted` rows lack. Those still missing then are found by their words."""
        await self._vectors.fill(user, index, wanted, _TURN_PATIENCE if in_turn else _SEARCH_PATIENCE)
        self.cache.weigh(user)

    async def completed(self, user: str, rows: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
        """A turn's rows with their terms, and with the vector that its search has made. That spares an update."""
        completed, texts = [], (row["text"] for row in rows)
        packed = await aside_if_long(texts, lambda: [packed_terms(row["text"], row.get("name")) for row in rows])
        for row, terms in zip(rows, packed, strict=True):
            added = {"terms": as_bytea(terms), "tokenizer": TOKENIZER}
            task, _ = self._query_vectors.pop(hash((user, searched_text(row["text"], row.get("name")))), (None, 0))
            if (vector := self._usable(task)) is not None:
                added |= {"vector": as_bytea(quantized(vector[None]).tobytes()), "embedder": self.embedding.stamp}
            completed.append(row | added)
        return completed

    def stored(
        self,
        user: str,
        rows: Sequence[dict[str, Any]],
        before: int,
        after: int,
        *,
        thread: int | None,
        thread_name: str | None,
    ) -> None:
        """An optional hint that a turn's rows were committed: it saves reading them back, and embeds them soon."""
        positions = [0] * len(rows)
        if (index := self.cache.at_version(user, before)) is not None:
            index.use_embedder(self.embedding.stamp)
            positions = index.put(from_stored(rows, thread, thread_name, index.embedder), all_new=True).tolist()
            index.version = after
            self.cache.weigh(user)
        lacking = {number: Text(*map(row.get, Text._fields)) for number, row in enumerate(rows) if "vector" not in row}  # pyright: ignore[reportArgumentType]
        self._vectors.add(user, list(lacking.values()), index, [positions[number] for number in lacking])

    async def index_user(self, user: str, progress: Progress | None = None) -> None:
        """Complete the user's new rows now, as after an import. During an outage they are left to `catch_up`."""
        await asyncio.shield(self._vectors.complete_user(user, progress))

    async def catch_up(self, seconds: float = 50) -> None:
        """Upkeep, for every minute or so and after an erasure. An outage stops only the steps that it touches."""
        deadline = time.monotonic() + seconds
        with contextlib.suppress(ChromaDown):
            await purge_removals(self._db, self.collection, self._first_collection)
        with contextlib.suppress(ChromaDown, EmbedderDown):
            # A long backlog leaves the last step some of the time.
            await self._backlog.complete_all(None, deadline - seconds / 10)
        with contextlib.suppress(ChromaDown):
            await self.shared.catch_up(deadline)

    async def reindex(self, progress: Progress | None = None, *, embed_again: bool = False) -> None:
        """Complete every row, and rebuild Chroma from Postgres. Chats can go on meanwhile."""
        try:
            if embed_again:
                # Fail before anything is discarded if nothing could take its place.
                await self.embedding.of_query("ping")
                await self._backlog.discard_vectors()
            await self._backlog.complete_all(progress, math.inf)
            await self.collection.drop()
            await purge_removals(self._db, self.collection, self._first_collection)
            await self.shared.catch_up(math.inf)
        except (ChromaDown, EmbedderDown) as error:
            raise SetupError(str(error)) from None

    async def flush(self) -> None:
        """Write out what turns have left in this process. That happens by itself every second, and on closing."""
        await self._vectors.flush()

    async def sweep(self) -> None:
        """Let go of what was deleted through other nodes, and of the vectors of messages that were never stored."""
        expired = time.monotonic() - _QUERY_SECONDS
        self._query_vectors = OrderedDict(item for item in self._query_vectors.items() if item[1][1] > expired)
        await self.cache.sweep()

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        async def keep_up() -> None:
            for count in itertools.count(1):
                await asyncio.sleep(_SAVE_SECONDS)
                # A busy node has no lull in which to begin.
                self._vectors.start_embedding()
                await attempt(self._vectors.save())
                if count % _SAVES_PER_SWEEP == 0:
                    await attempt(self.sweep())

        await self.embedding.recall_dimensions(self._db)
        try:
            async with kept_running(keep_up):
                yield
        finally:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(attempt(self.flush()), 2)
            await self._vectors.close()
