"""Metering the model calls of every job, and making them wait while their user is over budget."""

from collections.abc import Awaitable, Callable
from typing import Any

import procrastinate
from procrastinate import JobContext
from procrastinate.jobs import Job
from psycopg.rows import DictRow

from ...infra.usage import Tally, counting
from ..backend import Backend
from ..usage import store_calls

_PAYER = """
select payer as user, over_budget(payer),
       (select agent from threads where id = (%(args)s ->> 'thread')::bigint) as agent
from job_user(%(args)s) payer
"""


class _OverBudget(Exception):
    pass


class _JobMeter:
    def __init__(self, backend: Backend, job: Job) -> None:
        self._backend = backend
        self._job = job
        self._payer: DictRow | None = None
        self.tally = Tally(check_budget=self._check_budget)

    async def store(self) -> None:
        if self.tally.unstored:
            payer, backend = await self._who_pays(), self._backend
            await store_calls(backend.db, self.tally, payer["user"], backend.runner.project, payer["agent"])

    async def _check_budget(self) -> None:
        await self.store()
        if self._payer is None:
            over_budget = (await self._who_pays())["over_budget"]
        else:
            over_budget = await self._backend.db.value("select over_budget(%(user)s)", self._payer)
        if over_budget:
            raise _OverBudget

    async def _who_pays(self) -> DictRow:
        """It is looked up before the first call and kept, so that deleting the thread does not cancel the bill."""
        if self._payer is None:
            [self._payer] = await self._backend.db.rows(_PAYER, {"args": self._job.task_kwargs})
        return self._payer


def metered(backend: Backend) -> Callable[..., Awaitable[Any]]:
    """A worker's middleware. A job's `user` or `thread` argument says whose budget it spends."""

    async def run_job(call_next: Callable[[], Awaitable[Any]], context: JobContext, _: object) -> Any:
        meter = _JobMeter(backend, context.job)
        try:
            with counting(meter.tally):
                return await call_next()
        except _OverBudget:
            await backend.db.execute("select postpone_job(%s)", [context.job.id])
        finally:
            await meter.store()

    return run_job


def register(jobs: procrastinate.App, backend: Backend) -> None:
    # The lock, because two sums at once could deadlock.
    @jobs.periodic(cron="* * * * *")
    @jobs.task(name="settle_model_use", lock="settle_model_use")
    async def settle_model_use(timestamp: int = 0) -> None:
        await backend.db.execute("select sum_model_use()")
        await backend.db.execute("select resume_postponed_jobs()")
