"""The runs that this node owns: starting them, keeping their leases, adopting orphans and draining."""

import asyncio
import time
from contextlib import suppress
from typing import Any

import structlog
from psycopg import OperationalError

from ..graph.agent import Agents
from ..infra import metrics
from ..infra.errors import Refusal
from ..infra.giving_way import context_for_a_run
from ..infra.grouping import GroupedFunction
from ..infra.tracing import span
from ..nodes.context import Snapshot
from .lease import Lease, ThreadKey
from .run import Run
from .signals import INBOX, LEASES, Signals
from .streams import Streams
from .usage import store_calls

log = structlog.get_logger()

# Whether the thread `t` is this node's to work on. One from before there were projects is anybody's.
OURS = "coalesce(t.project = %(project)s, true) and t.agent = any(%(agents)s)"

_COMMIT = """commit_invocation(call ->> 0, (call -> 1)::bigint, call ->> 2, (call -> 3)::integer, (call -> 4)::integer,
                               call -> 5)"""

# Renew what is due, and report on all. A row that a commit has locked needs no renewal.
_RENEW = """
with ours as (select * from unnest(%s::text[], %s::integer[]) as ours (id, epoch)),
due as (select r.id from runs r join ours using (id, epoch)
        where status = 'running' and lease_at < now() - interval '1.5 seconds' for no key update of r skip locked),
renewed as (update runs set lease_at = now() where id in (select id from due))
select ours.id, r.epoch, r.stop_requested from ours left join runs r using (id)
where r.epoch is distinct from ours.epoch or r.stop_requested
"""

# Runs that have seen two crashes are taken one at a time, so that a deadly one does not drag others along.
_ADOPT = f"""
with silent as (select r.id, crashes from runs r join threads t on t.id = r.thread
                where status = 'running' and lease_at < now() - interval '6 seconds'
                  and r.id <> all(%(live)s) and {OURS}
                order by seq limit %(room)s for no key update of r skip locked),
chosen as (select id from silent where crashes < 2 union all (select id from silent where crashes >= 2 limit 1))
update runs r set epoch = epoch + 1, crashes = crashes + (lease_at > '-infinity')::integer, lease_at = now()
from threads t where r.id in (select id from chosen) and t.id = r.thread
returning r.id, epoch, crashes, stop_requested, invocation, thread, user_id, name, snapshot_of(turn) as snapshot,
          array(select as_message(m) from messages m where m.thread = t.id and run = r.id order by m.seq) as stored
"""


class Runner:
    def __init__(self, agents: Agents, streams: Streams, signals: Signals) -> None:
        self.agents = agents
        self.project = agents.settings.project or ""
        # The parameters of `OURS`.
        self.ours: dict[str, Any] = {"project": self.project, "agents": list(agents.by_name)}
        self.streams = streams
        self.signals = signals
        self._commit = GroupedFunction(agents.db, _COMMIT)
        self._live: dict[str, tuple[Run, asyncio.Task[None]]] = {}
        self._drain_by: float | None = None

    @property
    def live_runs(self) -> int:
        return len(self._live)

    @property
    def draining(self) -> bool:
        return self._drain_by is not None

    def require_room(self) -> None:
        if self.draining:
            raise Refusal("shutting_down", "This node is shutting down. Try again.", retry_after=1)
        if self.live_runs >= self.agents.settings.max_live_runs:
            raise Refusal("overloaded", "This node has as many runs as it may. Try again.", retry_after=1)

    def start(self, lease: Lease) -> None:
        """The run is a task of its own, so it outlives the request that began it."""
        run = Run(lease, self.streams.open(lease.run, lease.thread.id, lease.epoch), self.agents, self._commit)
        self._live[lease.run] = run, asyncio.create_task(self._execute(run), context=context_for_a_run())

    async def stop(self, thread: int, run: str | None = None) -> str | None:
        """Ask the thread's live run to stop, on whichever node it is. Returns its id, if there was one."""
        stopping = await self.agents.db.value(
            """update runs set stop_requested = true
               where thread = %s and status = 'running' and id = coalesce(%s, id) returning id""",
            [thread, run],
        )
        if stopping in self._live:
            self._live[stopping][0].stop()
        elif stopping:
            self.signals.send(LEASES)
        return stopping

    async def stop_and_wait(self, thread: int) -> bool:
        """Whether there was a run to stop."""
        if stopping := await self.stop(thread):
            await self.wait_for_end(thread, stopping)
        return bool(stopping)

    async def wait_for_end(self, thread: int, run: str, seconds: float = 15) -> None:
        give_up = time.monotonic() + seconds
        with self.signals.watching(thread) as watch:
            while time.monotonic() < give_up:
                if await self.agents.db.value("select status from runs where id = %s", [run]) != "running":
                    return
                await watch.wait(0.5)

    async def keep_leases_forever(self) -> None:
        adopt_from = 0.0
        with self.signals.watching(LEASES) as watch:
            while True:
                try:
                    await self._renew()
                    if not self.draining and time.monotonic() >= adopt_from:
                        await self._adopt()
                except OperationalError:
                    # After an outage every lease looks stale. Give the owners time to renew theirs.
                    adopt_from = time.monotonic() + 4
                await watch.wait(1)

    async def drain(self) -> None:
        """Take nothing new, give live runs time to finish, and hand the rest to another node or the next start."""
        self._drain_by = self._drain_by or time.monotonic() + self.agents.settings.drain_timeout
        while self._live and (left := self._drain_by - time.monotonic()) > 0:
            await asyncio.wait([task for _, task in self._live.values()], timeout=left)
        unfinished = list(self._live.values())
        for _, task in unfinished:
            task.cancel()
        await asyncio.gather(*(task for _, task in unfinished), return_exceptions=True)
        with suppress(OperationalError):
            for run, _ in unfinished:
                await self.agents.db.execute(
                    "update runs set lease_at = '-infinity' where id = %s and epoch = %s",
                    [run.lease.run, run.lease.epoch],
                )
                self.signals.send(LEASES)

    async def _execute(self, run: Run) -> None:
        structlog.contextvars.bind_contextvars(run=run.lease.run)
        self.agents.db.work_for(run.lease.thread.user)
        try:
            with span("run", {"scrubjay.run_id": run.lease.run}):
                commit = await run.execute()
            if "interrupt" in commit and commit["interrupt"]["approver"] == "operator":
                self.signals.send(INBOX)
        except OperationalError as error:
            log.warning("run left to its next owner", error=type(error).__name__)
            metrics.RUNS_ABANDONED.inc()
        except Exception:
            log.exception("run left to its next owner")
            metrics.RUNS_ABANDONED.inc()
        finally:
            del self._live[run.lease.run]
            if not run.log.closed:
                self.streams.abandon(run.log)
            # What no commit carried, as when the thread was deleted in mid-reply, has been paid for all the same.
            await store_calls(self.agents.db, run.tally, run.lease.thread.user, self.project, run.lease.snapshot.agent)

    async def _renew(self) -> None:
        live = dict(self._live)
        if not live:
            return
        for row in await self.agents.db.rows(_RENEW, [list(live), [run.lease.epoch for run, _ in live.values()]]):
            run, task = live[row["id"]]
            if row["epoch"] == run.lease.epoch:
                run.stop()
                continue
            task.cancel()
            if row["epoch"] is None:
                await self.streams.delete([row["id"]])  # its thread was deleted

    async def _adopt(self) -> None:
        db = self.agents.db
        room = min(100, max(0, self.agents.settings.max_live_runs - self.live_runs))
        for row in await db.rows(_ADOPT, self.ours | {"live": list(self._live), "room": room}):
            log.info("run adopted", run=row["id"], epoch=row["epoch"])
            metrics.RUNS_ADOPTED.inc()
            self.start(
                Lease(
                    row["id"],
                    ThreadKey(row["thread"], row["user_id"], row["name"]),
                    row["invocation"],
                    Snapshot(**row["snapshot"]),
                    row["epoch"],
                    row["crashes"],
                    row["stop_requested"],
                    row["stored"],
                )
            )
