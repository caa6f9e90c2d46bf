"""What a node holds when it owns a run."""

import secrets
import time
from dataclasses import dataclass, field
from typing import Any, NotRequired, TypedDict

from ..infra.messages import MemoryMode, Message
from ..nodes.context import Snapshot


class Invocation(TypedDict):
    """One start of the graph. It is stored before it runs, so that any node can repeat it."""

    number: int
    # That of the message which opened the turn.
    memory: MemoryMode
    # Either a message that opens a turn, or the answer to the interrupt at which the checkpoint waits.
    message: NotRequired[Message]
    resume: NotRequired[dict[str, Any]]
    # The message whose calls wait there.
    paused: NotRequired[Message]
    # Carried over from the run's earlier legs.
    messages_begun: NotRequired[int]
    usage: NotRequired[dict[str, int]]


@dataclass(frozen=True)
class ThreadKey:
    id: int
    user: str
    # The id that the client chose.
    name: str


@dataclass
class Claim:
    run: str
    thread: ThreadKey
    leg: Invocation
    background: Snapshot
    epoch: int = 1
    crashes: int = 0
    stop_requested: bool = False
    # What the transcript already has of this run.
    stored: list[Message] = field(default_factory=list)


def new_id() -> str:
    # The time comes first, so that new rows land side by side in an index.
    return f"{int(time.time()):08x}{secrets.token_hex(8)}"
