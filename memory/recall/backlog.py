"""Completing stored rows: those that lack a vector or terms, or have them from another embedder or tokenizer.

Each row says what it has, so this work can be cut off anywhere, and any node can take it up.
"""

import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from psycopg.rows import DictRow

from ...infra import metrics
from ...infra.chroma import Collection
from ...infra.giving_way import unhurried, without_haste
from ...infra.postgres import Database
from .embedding import Embedding, Text
from .matrix import quantized
from .rows import packed_terms
from .words import TOKENIZER

# Called with how many are done, and of how many.
Progress = Callable[[int, int], object]

# The column `embedder` of a row whose vector is still in the first release's Chroma collection.
IN_FIRST_COLLECTION = -1
_BATCH = 128

_COLUMNS = "id::text, vector_id::text, text, role, name, embedder, vector"
# Ranges of one index, where `<>` would read the whole table. New rows come first, and the first release's last.
_RANGES = (
    "embedder = 0",
    "embedder > 0 and embedder < %(stamp)s",
    "embedder > %(stamp)s",
    "embedder = %(stamp)s and tokenizer < %(tokenizer)s",
    "embedder = %(stamp)s and tokenizer > %(tokenizer)s",
    "embedder < 0",
)
_IN_RANGE = "(select {} from memories where {} order by embedder, tokenizer limit %(batch)s)"
_INCOMPLETE = " union all ".join(_IN_RANGE.format(_COLUMNS, each) for each in _RANGES) + " limit %(batch)s"
_IS_INCOMPLETE = "(embedder, tokenizer) is distinct from (%(stamp)s, %(tokenizer)s)"
# A row that is locked is being changed or deleted, and waiting for it could deadlock. It is left for later.
_SAVE = """
    with free as (
        select m.id, new.vector, new.embedder, new.terms
        from unnest(%s::uuid[], %s::uuid[], %b::bytea[], %s::bigint[], %b::bytea[])
                 new (id, vector_id, vector, embedder, terms)
        join memories m on m.id = new.id and m.vector_id = new.vector_id for no key update of m skip locked)
    update memories m set vector = free.vector, embedder = free.embedder, terms = coalesce(free.terms, m.terms),
                          tokenizer = case when free.terms is null then tokenizer else %s end
    from free where m.id = free.id
"""


class Completion(NamedTuple):
    id: str
    vector_id: str
    vector: bytes
    # None if the row has its terms.
    terms: bytes | None


class Backlog:
    def __init__(self, db: Database, embedding: Embedding, first_collection: Collection) -> None:
        self._db = db
        self._embedding = embedding
        self._first_collection = first_collection

    async def save(self, rows: Sequence[Completion]) -> int:
        """Returns how many rows took it. One whose text has changed meanwhile does not."""
        ids, vector_ids, vectors, terms = map(list, zip(*rows, strict=True))
        stamps = [self._embedding.stamp_of(len(vector)) for vector in vectors]
        return (await self._db.execute(_SAVE, [ids, vector_ids, vectors, stamps, terms, TOKENIZER])).rowcount

    async def released_vectors(self, vector_ids: Sequence[str]) -> dict[str, np.ndarray]:
        """Those that the first release's collection holds, if they fit the embedder of today."""
        if not vector_ids:
            return {}
        found, vectors = await self._first_collection.get(vector_ids)
        if not found or self._embedding.dimensions not in (0, vectors.shape[1]):
            return {}
        self._embedding.dimensions = vectors.shape[1]
        return dict(zip(found, quantized(vectors), strict=True))

    async def complete_user(self, user: str, progress: Progress | None = None) -> None:
        """The newest rows first. Raises if the embedder is down."""
        lacking = f"select id from memories where user_id = %(user)s and {_IS_INCOMPLETE} order by seq desc"
        ids = await self._db.value(f"select array({lacking})", self._current() | {"user": user})
        for start in range(0, len(ids), _BATCH):
            # Read only now, since another node may have got there first, or the text may have been forgotten.
            some = f"select {_COLUMNS} from memories where id = any(%(ids)s) and {_IS_INCOMPLETE}"
            await self._complete(await self._db.rows(some, self._current() | {"ids": ids[start : start + _BATCH]}))
            if progress:
                progress(min(start + _BATCH, len(ids)), len(ids))

    async def complete_all(self, progress: Progress | None, deadline: float) -> None:
        """Raises if the embedder is down, or Chroma while it has vectors to hand over."""
        total = 0
        if progress:
            total = await self._db.value(f"select count(*) from memories where {_IS_INCOMPLETE}", self._current())
        done = 0
        while time.monotonic() < deadline and (rows := await self._db.rows(_INCOMPLETE, self._current())):
            saved = await self._complete(rows)
            if not saved:
                return
            done += saved
            if progress:
                progress(done, max(done, total))

    async def discard_vectors(self) -> None:
        """Have every row embedded again. Terms stay, so all is found by its words meanwhile."""
        discard = """update memories set vector = null, embedder = 0 where id = any(array(
                         select id from memories where embedder > 0 or embedder < 0 limit %s
                         for no key update skip locked))"""
        while (await self._db.execute(discard, [5000])).rowcount == 5000:
            pass

    async def _complete(self, rows: Sequence[DictRow]) -> int:
        if not rows:
            return 0
        released = [row["vector_id"] for row in rows if row["embedder"] == IN_FIRST_COLLECTION]
        vectors = {key: vector.tobytes() for key, vector in (await self.released_vectors(released)).items()}
        vectors |= {row["vector_id"]: row["vector"] for row in rows if row["embedder"] == self._embedding.stamp}
        if lacking := [Text(*map(row.__getitem__, Text._fields)) for row in rows if row["vector_id"] not in vectors]:
            with unhurried():
                made = await self._embedding.of_rows(lacking)
            vectors |= {row.vector_id: vector.tobytes() for row, vector in zip(lacking, made, strict=True)}
        terms = await without_haste(lambda: [packed_terms(row["text"], row["name"]) for row in rows])
        saved = await self.save(
            [
                Completion(row["id"], row["vector_id"], vectors[row["vector_id"]], some)
                for row, some in zip(rows, terms, strict=True)
            ]
        )
        metrics.MEMORIES_COMPLETED.inc(saved)
        return saved

    def _current(self) -> dict[str, object]:
        return {"stamp": self._embedding.stamp, "tokenizer": TOKENIZER, "batch": _BATCH}
