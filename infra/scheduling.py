"""Keeping the event loop on its core, where it shares a few with the stores and the embedder."""

import os
import sys
from contextlib import suppress


def let_the_loop_go_on(pid: int = 0) -> None:
    """Stop that process, or with 0 this thread, from taking the core of whoever wakes it. Its share stays the same.

    Otherwise Linux tends to run Postgres on the event loop's core after each query, and the loop is what limits a node.
    """
    if sys.platform == "linux":
        with suppress(OSError):  # the process has ended, or a sandbox forbids it
            os.sched_setscheduler(pid, os.SCHED_BATCH, os.sched_param(0))
