"""The threads behind `asyncio.to_thread`, which do the long Python work of imports, searches and forgetting.

They share the interpreter's lock with the event loop, so a busy one would slow every turn to half its speed or less.
"""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from traceback import walk_stack
from types import FrameType
from typing import Any, TypeVar

from ..infra.giving_way import COURTESY, Courtesy
from .charging import BILL, CHEAP

T = TypeVar("T")

# Python's default is so few that one caller's requests could fill them all.
_THREADS = 64
# The event loop gives up the interpreter's lock at each system call. A busy thread would then keep it for 5 ms, and a
# turn makes dozens of such calls.
_SWITCH_SECONDS = 0.0002
# After a pause a thread works for this part of it, so that it still gets on while turns never cease.
_WORK_AFTER_A_PAUSE = 0.2
# These hold locks that the event loop may need. On Python 3.11, a `cached_property` has one for all of its objects.
_LOCKING_MODULES = {"functools", "importlib._bootstrap", "logging"}


class SideThreads(ThreadPoolExecutor):
    """Their time is charged to the request that gave them the work, and that work stands still for others' turns."""

    def __init__(self) -> None:
        super().__init__(_THREADS, thread_name_prefix="side")
        self._usual_switch = sys.getswitchinterval()
        self._busy = 0
        self._counting = threading.Lock()

    def submit(self, fn: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        bill, courtesy = BILL.get(), COURTESY.get()

        def work() -> T:
            self._count(+1)
            began = time.thread_time()
            try:
                # A debugger, or a measure of coverage, keeps its trace function.
                if not (courtesy and courtesy.is_due) or sys.gettrace():
                    return fn(*args, **kwargs)
                # A request that turns out cheap is never held up.
                with _pausing(courtesy, grace=CHEAP - bill.seconds if bill else 0):
                    return fn(*args, **kwargs)
            finally:
                self._count(-1)
                if bill is not None:
                    bill.seconds += time.thread_time() - began

        return super().submit(work)

    def _count(self, change: int) -> None:
        with self._counting:
            self._busy += change
            sys.setswitchinterval(_SWITCH_SECONDS if self._busy else self._usual_switch)


@contextmanager
def _pausing(courtesy: Courtesy, grace: float) -> Iterator[None]:
    """Sleep while a turn is urgent. A trace function runs at every call, which is the only way to pause a thread."""
    chatting, began = courtesy.chatting, time.monotonic()
    work_until, ends_at = began + grace, courtesy.ends_at(began)

    def at_each_call(frame: FrameType, event: str, argument: Any) -> None:
        nonlocal work_until
        if (now := time.monotonic()) > ends_at:
            sys.settrace(None)
        elif work_until < now < (until := chatting.urgent_until) and not _may_hold_a_lock(frame):
            time.sleep(until - now)
            work_until = time.monotonic() + (until - now) * _WORK_AFTER_A_PAUSE

    sys.settrace(at_each_call)
    try:
        yield
    finally:
        sys.settrace(None)


def _may_hold_a_lock(frame: FrameType) -> bool:
    return any(each.f_globals.get("__name__") in _LOCKING_MODULES for each, _ in walk_stack(frame))
