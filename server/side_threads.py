"""The threads behind `asyncio.to_thread`, which do the long Python work of imports, searches and forgetting.

They share the interpreter's lock with the event loop, so a busy one would slow every turn to half its speed or less.
"""

import math
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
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
# A thread works for so long between two pauses.
_SLICE_SECONDS = 0.003
# These hold locks that the event loop may need. On Python 3.11, a `cached_property` has one for all of its objects.
_LOCKING_MODULES = {"functools", "importlib._bootstrap", "logging"}


class SideThreads(ThreadPoolExecutor):
    """Their time is charged to the request that gave them the work, and that work stands still for others' turns."""

    def __init__(self) -> None:
        super().__init__(_THREADS, thread_name_prefix="side")
        self._usual_switch = sys.getswitchinterval()
        self._busy = 0
        self._counting = threading.Lock()
        self._sleeping = threading.Lock()

    def submit(self, fn: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        bill, courtesy, pausing = BILL.get(), COURTESY.get(), nullcontext()
        # Tracing slows the work, so a request is spared it on a quiet node. What is in no haste may outlast the quiet.
        if courtesy and (courtesy.is_due or courtesy.patience == math.inf):
            # Work that turns out cheap is never held up.
            grace = CHEAP - (bill.seconds if bill else 0)
            pausing = self._pausing(courtesy, grace, courtesy.ends_at(time.monotonic()))

        def work() -> T:
            self._count(+1)
            began = time.thread_time()
            try:
                # A debugger, or a measure of coverage, keeps its trace function.
                with nullcontext() if sys.gettrace() else pausing:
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
    def _pausing(self, courtesy: Courtesy, grace: float, ends_at: float) -> Iterator[None]:
        """Only a trace function, which runs at every call, can pause a thread."""
        resumed = time.monotonic()
        work_until = resumed + grace

        def at_each_call(frame: FrameType, event: str, argument: Any) -> None:
            nonlocal resumed, work_until
            if (now := time.monotonic()) <= work_until:
                return
            if now > ends_at:
                sys.settrace(None)
                return
            if (rest := courtesy.rest_after(now - resumed)) and not _may_hold_a_lock(frame):
                self._sleep(rest, longest=ends_at - now)
            resumed = time.monotonic()
            work_until = resumed + _SLICE_SECONDS

        sys.settrace(at_each_call)
        try:
            yield
        finally:
            sys.settrace(None)

    def _sleep(self, seconds: float, longest: float) -> None:
        """Threads sleep one after another, so that many of them take no more from the turns than one does."""
        if self._sleeping.acquire(timeout=min(longest, threading.TIMEOUT_MAX)):
            try:
                time.sleep(seconds)
            finally:
                self._sleeping.release()


def _may_hold_a_lock(frame: FrameType) -> bool:
    return any(each.f_globals.get("__name__") in _LOCKING_MODULES for each, _ in walk_stack(frame))
