"""From a row's text to the vector that is stored with it."""

import zlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...infra.postgres import Database
from ...models.embedder import MAX_TOKENS, Embedder, EmbedderDown
from .matrix import quantized
from .rows import searched_text
from .words import content_words

# Embedding whole replies would be most of a turn's work. Their first content words do nearly as well, and a reply is
# also found by its keywords and through the message that it answers.
REPLY_TOKENS = 16
_DIMENSION_BITS = 20


class Text(NamedTuple):
    """The columns of `memories` that embedding needs."""

    id: str
    vector_id: str
    text: str
    role: str | None
    name: str | None


class Embedding:
    def __init__(self, embedder: Embedder) -> None:
        self._embedder = embedder
        self._model = (zlib.crc32(embedder.name.encode()) + 1) << _DIMENSION_BITS
        # Those of the latest vector, since an endpoint may change them under the same name. 0 while they are unknown.
        self.dimensions = 0

    @property
    def stamp(self) -> int:
        """The column `embedder` of a row whose vector can be compared with a query's."""
        return self.stamp_of(self.dimensions)

    def stamp_of(self, dimensions: int) -> int:
        return self._model + dimensions

    async def recall_dimensions(self, db: Database) -> None:
        """Take them from the stored vectors, so that users are loaded with theirs before anything is embedded."""
        stored = "select max(embedder) from memories where embedder between %s and %s"
        if stamp := await db.value(stored, [self._model, self.stamp_of((1 << _DIMENSION_BITS) - 1)]):
            self.dimensions = stamp - self._model

    async def of_query(self, text: str) -> np.ndarray:
        vector = await self._embedder.query(text)
        self.dimensions = len(vector)
        return vector

    async def of_rows(self, rows: Sequence[Text]) -> np.ndarray:
        """A quantized vector for each of one or more rows."""
        vectors: dict[str, np.ndarray] = {}
        whole = {row.vector_id: searched_text(row.text, row.name) for row in rows if row.role != "assistant"}
        replies = {row.vector_id: content_words(row.text, REPLY_TOKENS) for row in rows if row.role == "assistant"}
        for texts, limit in ((whole, MAX_TOKENS), (replies, REPLY_TOKENS)):
            # Texts of like length waste less on padding.
            if distinct := sorted(set(texts.values()), key=len):
                embedded = dict(zip(distinct, quantized(await self._embedder.documents(distinct, limit)), strict=True))
                vectors |= {vector_id: embedded[text] for vector_id, text in texts.items()}
        if len({len(vector) for vector in vectors.values()}) > 1:
            raise EmbedderDown("The embeddings endpoint has just changed the dimension of its vectors.")
        stacked = np.array([vectors[row.vector_id] for row in rows])
        self.dimensions = stacked.shape[1]
        return stacked
