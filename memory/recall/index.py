"""One user's memories, laid out for exact search."""

import re
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from .capacity import ensure_capacity
from .matrix import Matrix, unpacked
from .rows import POSTGRES_EPOCH, Label, Rows, packed_id, spelled_id
from .words import WordIndex

_COLUMNS = {
    "alive": np.bool_,
    "embedded": np.bool_,
    # This node has already looked for the vector that the row lacks, or has left that to background work.
    "sought": np.bool_,
    "id": "V16",
    # Stands for one text of one memory.
    "vector_id": "V16",
    "at": np.float64,
    "kind": np.int8,
    "reply": np.bool_,
    "importance": np.float32,
    "confidence": np.float32,
    # In every prompt, without a search. The table and the API call it `standing`.
    "pinned": np.bool_,
    "outdated": np.bool_,
    # Of the text, in bytes.
    "length": np.float32,
    # Zero on loading. The ranking notes here what it has read from a text.
    "wording": np.uint8,
    # Small numbers of our own, 0 for none. Only messages have a conversation.
    "conversation": np.int32,
    "speaker": np.int32,
    # Only replies and episodes have an agent. The rest is shared.
    "agent": np.int32,
    # The position plus one of the neighbouring messages in the conversation, 0 for none.
    "previous": np.int32,
    "next": np.int32,
    # Where in `_texts` the text begins, the message id begins, and that ends.
    "span": np.dtype((np.int64, 3)),
    "label": np.int32,
    "thread": np.int64,
}
KINDS = ("message", "fact", "summary")
_UUID = re.compile("[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_ROW_BYTES = sum(np.dtype(kind).itemsize for kind in _COLUMNS.values())
# What Python spends on a thread's name and numbers, and on an index that is empty.
_THREAD_BYTES, _INDEX_BYTES = 300, 10_000


class Entry(NamedTuple):
    id: str
    kind: str
    text: str
    role: str | None
    name: str | None
    thread_name: str | None
    message_id: str | None
    at: float
    outdated: bool


class UserIndex:
    """A memory keeps its position for good; a removed one leaves a hole. `index["at"]` is a column."""

    def __init__(self, embedder: int = 0) -> None:
        # The user's memory_version that this reflects.
        self.version = 0
        # The stamp of the embedder whose vectors it holds.
        self.embedder = embedder
        self.timezone: str | None = None
        self.used_at = 0.0
        # How many memories it holds, without the holes.
        self.live = 0
        self.words = WordIndex()
        self.vectors = Matrix()
        self.conversations: dict[int, int] = {}
        self.speakers: dict[str, int] = {}
        self._agents: dict[str, int] = {}
        self._size = 0
        self._columns: dict[str, np.ndarray] = {name: np.zeros(0, kind) for name, kind in _COLUMNS.items()}
        # The part of each column that is in use.
        self._filled = self._columns
        self._texts = bytearray()
        self._labels: list[Label] = []
        # The values that each label gives the columns label, kind, reply, speaker and agent.
        self._label_columns: dict[Label, tuple[int, ...]] = {}
        self._thread_names: dict[int, str] = {}
        # By conversation, the position plus one of its last message.
        self._latest = np.zeros(1, np.int32)

    def __len__(self) -> int:
        return self._size

    def __getitem__(self, column: str) -> np.ndarray:
        return self._filled[column]

    @property
    def nbytes(self) -> int:
        arrays = len(self._columns["alive"]) * _ROW_BYTES + self.vectors.nbytes + self.words.nbytes
        return _INDEX_BYTES + arrays + len(self._texts) + len(self._thread_names) * _THREAD_BYTES

    def visible_to(self, agent: str | None) -> np.ndarray:
        """All that is alive, but for the replies and episodes of other agents. None sees every agent's."""
        if agent is None or self._agents.keys() <= {agent}:
            return self["alive"]
        return self["alive"] & ((self["agent"] == 0) | (self["agent"] == self._agents.get(agent, 0)))

    def find(self, ids: Sequence[str], column: Literal["id", "vector_id"] = "id") -> dict[str, int]:
        """The positions of those of these memories that it holds."""
        wanted = {packed_id(id): id for id in ids if _UUID.fullmatch(id)}
        found = self._positions(column, list(wanted))
        return {wanted[key]: position for key, position in found.items()}

    def _positions(self, column: str, keys: Sequence[bytes]) -> dict[bytes, int]:
        # NumPy compares numbers far faster than bytes, so the last halves of the ids narrow it down first.
        halves = np.frombuffer(b"".join(keys), np.uint64)[1::2]
        near = np.flatnonzero(np.isin(self[column].view(np.uint64)[1::2], halves) & self["alive"])
        found = dict(zip(self[column][near].tolist(), near.tolist(), strict=True))
        return {key: found[key] for key in keys if key in found}

    def put(self, rows: Rows, *, all_new: bool = False) -> np.ndarray:
        """Add rows in the order of storing, or update those already here. Returns their positions."""
        records = rows.records
        positions = np.full(len(records), -1, np.intp)
        if not all_new:
            keys = records["vector_id"].tolist()
            known = self._positions("vector_id", keys)
            positions[:] = [known.get(key, -1) for key in keys]
            for position in known.values():
                self._wipe_text(position)
        new = positions < 0
        in_order = np.flatnonzero(new)
        in_order = in_order[records["seq"][in_order].argsort(kind="stable")]
        start = self._size
        self._grow(len(in_order))
        positions[in_order] = np.arange(start, self._size)

        self._write(rows, positions)
        self._link(start)
        if (adding := new[rows.term_rows]).all():
            self.words.add_hashed(positions[rows.term_rows], rows.term_counts, rows.terms)
        else:
            terms = rows.terms[adding.repeat(rows.term_counts)]
            self.words.add_hashed(positions[rows.term_rows[adding]], rows.term_counts[adding], terms)
        if rows.vectors:
            embedded = positions[records["embedded"]]
            dimensions, done = sum(map(len, rows.vectors)) // len(embedded), 0
            for piece in rows.vectors:
                count = len(piece) // dimensions
                self.vectors.put(embedded[done : done + count], unpacked(piece, count))
                done += count
            self._columns["embedded"][embedded] = True
        if not new.all():
            self._drop_unused_names()
        # A row that changed between two pages came twice.
        seq = records["seq"][in_order]
        self.remove((start + np.flatnonzero(seq[:-1] == seq[1:])).tolist())
        return positions

    def _grow(self, count: int) -> None:
        self._size += count
        self.live += count
        if self._size > len(self._columns["alive"]):
            self._columns = {name: ensure_capacity(column, self._size) for name, column in self._columns.items()}
        self._filled = {name: column[: self._size] for name, column in self._columns.items()}
        self.vectors.make_room(self._size)

    def _write(self, rows: Rows, positions: np.ndarray) -> None:
        records, columns = rows.records, self._columns
        for name in ("id", "vector_id", "thread", "importance", "confidence", "pinned", "outdated"):
            columns[name][positions] = records[name]
        columns["alive"][positions] = True
        columns["at"][positions] = (records["at"] + POSTGRES_EPOCH * 10**6) / 1e6
        columns["length"][positions] = records["text_bytes"]
        sizes = records["text_bytes"] + records["message_id_bytes"]
        ends = len(self._texts) + sizes.cumsum()
        columns["span"][positions] = np.array([ends - sizes, ends - records["message_id_bytes"], ends]).T
        if self._texts:
            self._texts += rows.texts
        else:
            self._texts = rows.texts
        self._thread_names |= rows.thread_names
        values = np.array([self._values_of(label) for label in rows.labels], np.int32).reshape(-1, 5)
        for name, value in zip(("label", "kind", "reply", "speaker", "agent"), values.T, strict=True):
            columns[name][positions] = value[rows.label_numbers]

    def _values_of(self, label: Label) -> tuple[int, ...]:
        if label not in self._label_columns:
            reply = label.role == "assistant"
            speaker = self.speakers.setdefault(label.name, len(self.speakers) + 1) if label.name else 0
            has_agent = reply or label.kind == "summary"
            agent = self._agents.setdefault(label.agent, len(self._agents) + 1) if has_agent else 0
            self._label_columns[label] = len(self._labels), KINDS.index(label.kind), reply, speaker, agent
            self._labels.append(label)
        return self._label_columns[label]

    def _link(self, start: int) -> None:
        """Chain the messages from `start` on to their conversations."""
        columns = self._columns
        threads = self["thread"][start:] * (self["kind"][start:] == KINDS.index("message"))
        messages = np.flatnonzero(threads)
        if not len(messages):
            return
        messages = messages[threads[messages].argsort(kind="stable")]
        threads, messages = threads[messages], messages + start
        edges = np.ones(len(messages) + 1, bool)
        edges[1:-1] = threads[1:] != threads[:-1]
        first, last = edges[:-1], edges[1:]
        known = self.conversations
        numbers = np.array([known.setdefault(thread, len(known) + 1) for thread in threads[first].tolist()])
        self._latest = ensure_capacity(self._latest, len(known) + 1)
        previous = np.empty_like(messages)
        previous[1:], previous[first] = messages[:-1] + 1, self._latest[numbers]
        self._latest[numbers] = messages[last] + 1
        columns["conversation"][messages] = numbers[first.cumsum() - 1]
        columns["previous"][messages] = previous
        columns["next"][previous[previous > 0] - 1] = messages[previous > 0] + 1

    def remove(self, positions: Sequence[int]) -> None:
        """Their text, terms and vectors go too."""
        columns = self._columns
        for position in positions:
            self._wipe_text(position)
            self.words.remove(position)
            self.vectors.clear(position)
            self.live -= 1
            columns["alive"][position] = columns["embedded"][position] = columns["wording"][position] = 0
            # Close the gap, so that the ranking is that of a node which never saw this row.
            previous, following = int(columns["previous"][position]), int(columns["next"][position])
            if previous:
                columns["next"][previous - 1] = following
            if following:
                columns["previous"][following - 1] = previous
            elif conversation := int(columns["conversation"][position]):
                self._latest[conversation] = previous
        if positions:
            self.words.purge()
            self._drop_unused_names()

    def _drop_unused_names(self) -> None:
        """A thread's name is the client's own text, and must not outlive the thread."""
        in_use = np.unique(self["thread"][self["alive"]]).tolist()
        self._thread_names = {each: self._thread_names[each] for each in in_use if each in self._thread_names}

    def names_a_removed_speaker(self) -> bool:
        named = len(self.speakers)
        return named > 0 and int(np.count_nonzero(np.unique(self["speaker"][self["alive"]]))) < named

    def _wipe_text(self, position: int) -> None:
        start, _, end = self._columns["span"][position].tolist()
        self._texts[start:end] = bytes(end - start)

    def use_embedder(self, embedder: int) -> None:
        """Let go of the vectors of any other."""
        if embedder != self.embedder:
            self.embedder, self.vectors = embedder, Matrix()
            self.vectors.make_room(self._size)
            self["embedded"][:] = self["sought"][:] = False

    def set_vectors(self, positions: np.ndarray, vectors: np.ndarray) -> None:
        """Quantized vectors of `self.embedder`. Rows that were removed meanwhile get none."""
        if not (alive := self._columns["alive"][positions]).all():
            positions, vectors = positions[alive], vectors[alive]
        if len(positions):
            self.vectors.put(positions, vectors)
            self._columns["embedded"][positions] = True

    def entry(self, position: int) -> Entry:
        columns, texts = self._columns, self._texts
        assert columns["alive"][position]
        start, middle, end = columns["span"][position].tolist()
        label = self._labels[columns["label"].item(position)]
        return Entry(
            spelled_id(columns["id"].item(position)),
            label.kind,
            texts[start:middle].decode(),
            label.role,
            label.name,
            self._thread_names.get(columns["thread"].item(position)),
            texts[middle:end].decode() or None,
            columns["at"].item(position),
            columns["outdated"].item(position),
        )

    def text(self, position: int) -> str:
        """Cheaper than the whole `entry`."""
        start, end, _ = self._columns["span"][position].tolist()
        return self._texts[start:end].decode()

    def message_id(self, position: int) -> str | None:
        _, start, end = self._columns["span"][position].tolist()
        return self._texts[start:end].decode() or None

    def cosines(self, vector: np.ndarray) -> np.ndarray:
        return self.vectors.cosines(vector, len(self))

    def links(self, direction: Literal["previous", "next"]) -> np.ndarray:
        """That column with a 0 in front, so that it can be indexed by its own values to go a step further."""
        return np.concatenate([[0], self[direction]], dtype=np.intp)
