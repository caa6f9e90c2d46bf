"""Taking jobs from the queue, fairly between users, and giving them back."""

import asyncio
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import structlog
from procrastinate.connector import BaseConnector
from procrastinate.exceptions import ConnectorException
from procrastinate.jobs import Job, Status
from procrastinate.manager import JobManager

log = structlog.get_logger()

# Of one user's jobs of one task, on all nodes together. The rest of a worker's places stay free for others.
AT_ONCE_IN_A_LANE = 4
_SECONDS_FOR_A_PLACE = 0.2


class FairJobManager(JobManager):
    """Takes turns between lanes, with `fetch_job` in infra/jobs.sql."""

    def __init__(self, connector: BaseConnector) -> None:
        super().__init__(connector)
        self._last_lane: dict[str, int] = {}
        self._finished: dict[str, asyncio.Event] = {}
        self._unacknowledged: list[Job] = []

    async def fetch_job(self, queues: Iterable[str] | None, worker_id: int) -> Job | None:
        await self._disown_unacknowledged()
        names = list(queues or ())
        kind = _kind_of(names[0])
        while True:
            finished = self._finished[kind] = asyncio.Event()
            row = await self.connector.execute_query_one_async(
                "select (job).*, crowded from fetch_job(%(kind)s, %(queues)s, %(worker)s, %(after)s, %(at_once)s)",
                kind=kind,
                queues=names,
                worker=worker_id,
                after=self._last_lane.get(kind, 0),
                at_once=AT_ONCE_IN_A_LANE,
            )
            if row["id"] is not None:
                self._last_lane[kind] = row["lane"]
                return Job.from_row(row)
            # Given nothing, the worker sleeps until its next poll, and a backlog of quick jobs would crawl.
            with suppress(TimeoutError):
                if row["crowded"] and await asyncio.wait_for(finished.wait(), _SECONDS_FOR_A_PLACE):
                    continue
            return None

    async def finish_job(self, job: Job, status: Status, delete_job: bool) -> None:
        with self._acknowledging(job):
            await super().finish_job(job, status, delete_job)
        if finished := self._finished.get(_kind_of(job.queue)):
            finished.set()

    async def retry_job(self, job: Job, *when: Any, **changes: Any) -> None:
        with self._acknowledging(job):
            await super().retry_job(job, *when, **changes)

    @contextmanager
    def _acknowledging(self, job: Job) -> Iterator[None]:
        """If Postgres is not told that a job has ended, the job keeps its lock for as long as its worker lives."""
        try:
            yield
        except ConnectorException:
            log.warning("The end of a job was not recorded", task=job.task_name)
            self._unacknowledged.append(job)

    async def _disown_unacknowledged(self) -> None:
        """A job without a worker counts as stalled, and is run again."""
        for job in self._unacknowledged.copy():
            await self.connector.execute_query_async(
                """update procrastinate_jobs set worker_id = null
                   where (id, worker_id, attempts, status) = (%(id)s, %(worker)s, %(attempts)s, 'doing')""",
                id=job.id,
                worker=job.worker_id,
                attempts=job.attempts,
            )
            self._unacknowledged = [each for each in self._unacknowledged if each is not job]


def _kind_of(queue: str) -> str:
    return queue.partition(":")[0]
