"""Long work stands still while another user's turn begins. server/side_threads.py does that for work in threads."""

import asyncio
import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any, TypeVar

T = TypeVar("T")

_RECENT_SECONDS = 3
# Enough for a turn to reach its model. From then on it mostly waits.
_URGENT_SECONDS = 0.03


class Chatting:
    """The latest turns of this process."""

    def __init__(self) -> None:
        # Until this time of `time.monotonic`, the latest turn needs the processor.
        self.urgent_until = -math.inf
        self._latest_user: str | None = None
        # When that user's turn began, and when the latest of anybody else's did.
        self._latest_at = self._others_at = -math.inf

    def turn_begins(self, user: str | None) -> None:
        """None is the service key alone, which may be speaking for anybody."""
        if user != self._latest_user:
            self._latest_user, self._others_at = user, self._latest_at
        self._latest_at = time.monotonic()
        self.urgent_until = self._latest_at + _URGENT_SECONDS

    def others_than(self, user: str | None) -> bool:
        at = self._others_at if user is not None and user == self._latest_user else self._latest_at
        return time.monotonic() - at < _RECENT_SECONDS


@dataclass
class Courtesy:
    chatting: Chatting
    # Whose work it is.
    user: str | None
    # For how many seconds one piece of work gives way. It may be in a transaction, which may idle for only 5 s.
    patience: float = 2
    # When its transaction last had an answer. The pieces between two statements share their patience.
    idle_since: float = math.inf

    def ends_at(self, began: float) -> float:
        """For a piece of work that began at this time of `time.monotonic`."""
        return min(began, self.idle_since) + self.patience

    @property
    def is_due(self) -> bool:
        return self.patience > 0 and self.chatting.others_than(self.user)


# None for work that never gives way, such as a turn's own.
COURTESY: ContextVar[Courtesy | None] = ContextVar("courtesy", default=None)


@contextmanager
def giving_way(courtesy: Courtesy | None) -> Iterator[None]:
    """For the work inside, and the tasks that begin there."""
    token = COURTESY.set(courtesy)
    try:
        yield
    finally:
        COURTESY.reset(token)


def note_idle_transaction(since: float) -> None:
    if courtesy := COURTESY.get():
        courtesy.idle_since = since


async def give_way(since: float) -> None:
    """Between two slices of work on the event loop, which began at this time of `time.monotonic`."""
    courtesy, now = COURTESY.get(), time.monotonic()
    if courtesy and courtesy.is_due and now < min(courtesy.chatting.urgent_until, courtesy.ends_at(since)):
        await asyncio.sleep(courtesy.chatting.urgent_until - now)


async def without_haste(fn: Callable[..., T], *args: Any) -> T:
    """`asyncio.to_thread` for a caller who holds no transaction, so that the work can give way however long it is."""
    courtesy = COURTESY.get()
    with giving_way(courtesy and replace(courtesy, patience=math.inf)):
        return await asyncio.to_thread(fn, *args)
