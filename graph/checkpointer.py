"""LangGraph's Postgres checkpointer, with its writes moved into the run's own commit.

The stock saver writes whenever it is asked, so a node that had lost its run could still move the turn's head.
Here a checkpoint waits in memory, and is stored with the transcript, if the run is still ours.
"""

from base64 import b64encode
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import (
    WRITES_IDX_MAP,
    ChannelVersions,
    Checkpoint,
    CheckpointMetadata,
    CheckpointTuple,
    empty_checkpoint,
)
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer

from ..infra.postgres import Database

_LAST_WITH_STATE = """
select 'turn-' || id from turns t
where (thread, agent) = (select thread, agent from turns where id = %(turn)s) and id < %(turn)s and status <> 'replaced'
  and exists (select from checkpoints where thread_id = 'turn-' || t.id)
order by id desc limit 1
"""


@dataclass
class Unsaved:
    turn: int
    resuming: bool
    # By namespace. A subgraph in the user's own graph has one of its own.
    heads: dict[str, tuple[Checkpoint, CheckpointMetadata]] = field(default_factory=dict)
    writes: list[tuple[dict[str, Any], Any]] = field(default_factory=list)


class Checkpointer(AsyncPostgresSaver):
    def __init__(self, db: Database, own_keys: Sequence[str], own_classes: Sequence[type]) -> None:
        """`own_keys` are those of the user's state, which carry on from turn to turn."""
        # The default serializer would rebuild any class that a row names.
        super().__init__(db.pool, serde=JsonPlusSerializer(allowed_msgpack_modules=list(own_classes) or None))
        self.own_keys = own_keys
        self._db = db
        self._unsaved = ContextVar[Unsaved]("unsaved")

    @contextmanager
    def collecting(self, turn: int, *, resuming: bool) -> Iterator[Unsaved]:
        unsaved = Unsaved(turn, resuming)
        token = self._unsaved.set(unsaved)
        try:
            yield unsaved
        finally:
            self._unsaved.reset(token)

    async def aget_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        unsaved = self._unsaved.get(None)
        if unsaved is None or unsaved.resuming:
            return await super().aget_tuple(config)
        # A new turn starts with the user's own state as the turn before left it, and with nothing else.
        if not self.own_keys or config.get("configurable", {}).get("checkpoint_ns"):
            return None
        earlier = await self._db.value(_LAST_WITH_STATE, {"turn": unsaved.turn})
        if not (saved := earlier and await super().aget_tuple({"configurable": {"thread_id": earlier}})):
            return None
        values = {key: value for key, value in saved.checkpoint["channel_values"].items() if key in self.own_keys}
        start = Checkpoint(empty_checkpoint(), channel_values=values, channel_versions=dict.fromkeys(values, 1))
        return CheckpointTuple(config, start, {"step": -1}, None, [])

    async def aput(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        where = config.get("configurable", {})
        self._unsaved.get().heads[where.get("checkpoint_ns", "")] = checkpoint, metadata
        return {"configurable": {**where, "checkpoint_id": checkpoint["id"]}}

    async def aput_writes(
        self, config: RunnableConfig, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str = ""
    ) -> None:
        where = config.get("configurable", {})
        task = {"checkpoint_ns": where.get("checkpoint_ns", ""), "checkpoint_id": where["checkpoint_id"]}
        task |= {"task_id": task_id, "task_path": task_path}
        for index, (channel, value) in enumerate(writes):
            row = task | {"channel": channel, "idx": WRITES_IDX_MAP.get(channel, index)}
            self._unsaved.get().writes.append((row, value))

    def as_json(self, unsaved: Unsaved) -> dict[str, Any]:
        """For `save_checkpoint`. Our state is JSON, and goes in the checkpoint's row. The user's may be anything."""
        heads, blobs = [], []
        for space, (checkpoint, metadata) in unsaved.heads.items():
            inline = dict(checkpoint["channel_values"])
            for key in [key for key in inline if space or key in self.own_keys]:
                row = {"checkpoint_ns": space, "channel": key, "version": str(checkpoint["channel_versions"].get(key))}
                blobs.append(row | self._blob(inline.pop(key)))
            head = {**checkpoint, "channel_values": inline}
            heads.append({"checkpoint_ns": space, "checkpoint": head, "metadata": metadata})
        # A task's later write at an index replaces its earlier one.
        writes = {(row["checkpoint_id"], row["task_id"], row["idx"]): (row, value) for row, value in unsaved.writes}
        return {"heads": heads, "blobs": blobs, "writes": [row | self._blob(value) for row, value in writes.values()]}

    def _blob(self, value: Any) -> dict[str, str]:
        kind, data = self.serde.dumps_typed(value)
        return {"type": kind, "blob": b64encode(data).decode()}

    def get_next_version(self, current: Any, channel: None) -> Any:
        # The stock versions are long and random to keep many checkpoints' blobs apart, and a turn has one checkpoint.
        return (current or 0) + 1

    @asynccontextmanager
    async def _cursor(self, *, pipeline: bool = False) -> AsyncIterator[Any]:
        # Our pool's way of lending skips the connections that a restart of Postgres has closed.
        async with self._db.lend() as connection, connection.cursor(binary=True) as cursor:
            yield cursor
