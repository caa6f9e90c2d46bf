"""Long work stands still while another user's turn begins. server/side_threads.py does that for work in threads."""

import asyncio
import math
import time
from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import AbstractContextManager, contextmanager
from contextvars import Context, ContextVar
from dataclasses import dataclass, replace
from typing import Any, TypeVar

T = TypeVar("T")

_RECENT_SECONDS = 30
# While turns begin this often, long work in threads rests so many times as long as it has worked, within a limit.
_BUSY_SECONDS, _REST_FOR_WORK, _LONGEST_REST = 1, 3, 0.2
# Enough for a turn to reach its model. From then on it mostly waits.
_URGENT_SECONDS = 0.03
# Between two of its statements, since Postgres ends one that is idle for 5 s.
_SECONDS_IN_A_TRANSACTION = 2
# So many items, or characters, take the event loop a few milliseconds.
_FEW_ITEMS, _FEW_CHARACTERS = 300, 10_000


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

    def others_than(self, user: str | None, within: float = _RECENT_SECONDS) -> bool:
        at = self._others_at if user is not None and user == self._latest_user else self._latest_at
        return time.monotonic() - at < within


@dataclass(frozen=True)
class Courtesy:
    chatting: Chatting
    # Whose work it is. None gives way to everybody.
    user: str | None
    # For how many seconds one piece of work gives way. With 0, only `unhurried` work does.
    patience: float = 2

    def ends_at(self, began: float) -> float:
        """For a piece of work that began at this time of `time.monotonic`."""
        # A job's transaction may hold the lock of the very user whose turn begins.
        in_a_transaction = _SECONDS_IN_A_TRANSACTION if self.user else 0
        return min(began + self.patience, _IDLE_SINCE.get() + in_a_transaction)

    def rest_after(self, worked: float) -> float:
        """The seconds to pause. They outlast the urgent turn, since one that is held up cannot say so."""
        if not (self.patience > 0 and self.chatting.others_than(self.user, within=_BUSY_SECONDS)):
            return 0
        return max(min(worked * _REST_FOR_WORK, _LONGEST_REST), self.chatting.urgent_until - time.monotonic())

    @property
    def is_due(self) -> bool:
        return self.patience > 0 and self.chatting.others_than(self.user)


# None for work that never gives way.
COURTESY: ContextVar[Courtesy | None] = ContextVar("courtesy", default=None)
# When this task's open transaction last had an answer.
_IDLE_SINCE = ContextVar("idle_since", default=math.inf)


@contextmanager
def giving_way(courtesy: Courtesy | None) -> Iterator[None]:
    """For the work inside, and the tasks that begin there."""
    token = COURTESY.set(courtesy)
    try:
        yield
    finally:
        COURTESY.reset(token)


def note_idle_transaction(since: float) -> None:
    _IDLE_SINCE.set(since)


def context_for_a_run() -> Context:
    """It keeps nothing of its request but who to give way to. Its own steps are urgent, and may be a user's code."""
    context = Context()
    if courtesy := COURTESY.get():
        context.run(COURTESY.set, replace(courtesy, patience=0))
    return context


async def give_way(since: float) -> None:
    """Between two slices of work on the event loop, which began at this time of `time.monotonic`."""
    courtesy, now = COURTESY.get(), time.monotonic()
    if courtesy and courtesy.is_due and now < min(courtesy.chatting.urgent_until, courtesy.ends_at(since)):
        await asyncio.sleep(courtesy.chatting.urgent_until - now)


def unhurried() -> AbstractContextManager[None]:
    """The work inside gives way however long it is."""
    courtesy = COURTESY.get()
    return giving_way(courtesy and replace(courtesy, patience=math.inf))


async def without_haste(fn: Callable[..., T], *args: Any) -> T:
    with unhurried():
        return await asyncio.to_thread(fn, *args)


async def aside_if_many(items: Sized, work: Callable[[], T]) -> T:
    """For work that grows with what a client has sent. A thread would cost the usual few items more than they take."""
    return work() if len(items) <= _FEW_ITEMS else await without_haste(work)


async def aside_if_long(texts: Iterable[str], work: Callable[[], T]) -> T:
    return work() if sum(map(len, texts)) <= _FEW_CHARACTERS else await without_haste(work)
