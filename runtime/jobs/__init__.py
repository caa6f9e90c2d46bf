"""Background work, on Procrastinate. SQL queues a job by name, inside the transaction that makes it necessary."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import procrastinate
import structlog
from procrastinate.exceptions import ConnectorException
from psycopg import OperationalError

from ...infra import metrics
from ...infra.giving_way import giving_way
from ...infra.loops import kept_running
from ..backend import Backend
from . import dependents, history, memory, runs, summaries, tools, usage, vectors, visitors
from .lanes import FairJobManager

log = structlog.get_logger()

_HEARTBEAT = 3
_STALLED_AFTER = 15
# At shutdown, for the jobs that are under way.
_SECONDS_TO_FINISH = 5


class _Backoff(procrastinate.BaseRetryStrategy):
    """The default for every task: again after 1, 2, 4 … seconds, up to five minutes apart, for about a day."""

    def get_retry_decision(self, *, exception: BaseException, job: Any) -> procrastinate.RetryDecision | None:
        return (
            procrastinate.RetryDecision(retry_in={"seconds": min(2**job.attempts, 300)}) if job.attempts < 300 else None
        )


class _Reported(procrastinate.BaseRetryStrategy):
    """Logs and counts each failure, whether or not the task is tried again."""

    def __init__(self, strategy: procrastinate.BaseRetryStrategy | None) -> None:
        self._strategy = strategy

    def get_retry_decision(self, *, exception: BaseException, job: Any) -> procrastinate.RetryDecision | None:
        log.warning("job failed", task=job.task_name, attempt=job.attempts + 1, error=type(exception).__name__)
        metrics.JOB_FAILURES.labels(job.task_name).inc()
        if job.task_name in metrics.MEMORY_TASKS:
            metrics.MEMORY_WRITE_FAILURES.labels(job.task_name).inc()
        return self._strategy and self._strategy.get_retry_decision(exception=exception, job=job)


def build_jobs(backend: Backend) -> procrastinate.App:
    """Each `register(jobs, backend)` adds its tasks with `@jobs.task(name=…)`."""
    jobs = procrastinate.App(connector=procrastinate.PsycopgConnector())
    jobs.job_manager = FairJobManager(jobs.connector)
    for module in (runs, memory, dependents, summaries, vectors, tools, usage, visitors, history):
        module.register(jobs, backend)

    # With a lock of its own it could never rescue itself, so it has none.
    @jobs.periodic(cron="* * * * * */5")
    @jobs.task(name="requeue_stalled_jobs", queue="urgent")
    async def requeue_stalled_jobs(timestamp: int) -> None:
        for job in await jobs.job_manager.get_stalled_jobs(seconds_since_heartbeat=_STALLED_AFTER):
            await jobs.job_manager.retry_job(job)

    periodic = {name for name, _ in jobs.periodic_registry.periodic_tasks}
    for name, task in jobs.tasks.items():
        task.retry_strategy = _Reported(task.retry_strategy or (None if name in periodic else _Backoff()))
        metrics.JOB_FAILURES.labels(name)
    return jobs


@asynccontextmanager
async def working(backend: Backend) -> AsyncIterator[None]:
    """Run jobs in the background for as long as the block lasts."""
    jobs = build_jobs(backend)

    async def work(queue: str) -> None:
        # The worker returns or raises when Postgres goes away, and is then started again.
        try:
            ours = "select array_agg(job_queue(%(kind)s, %(project)s, agent)) from unnest(%(agents)s::text[]) agent"
            await jobs.run_worker_async(
                queues=[queue, *await backend.db.value(ours, backend.runner.ours | {"kind": queue})],
                concurrency=16,
                delete_jobs="always",
                # Polling works behind a transaction pooler, where LISTEN does not, and most jobs are delayed anyway.
                listen_notify=False,
                fetch_job_polling_interval=0.5,
                update_heartbeat_interval=_HEARTBEAT,
                shutdown_graceful_timeout=min(_SECONDS_TO_FINISH, backend.settings.drain_timeout),
                install_signal_handlers=False,
                worker_middleware=[usage.metered(backend)],
            )
        except (ConnectorException, OperationalError):
            log.warning("jobs wait for Postgres")

    async def usual_jobs() -> None:
        await work("default")

    async def urgent_jobs() -> None:
        await work("urgent")

    async def model_jobs() -> None:
        await work("model")

    async def background_tools() -> None:
        # A user's own code may hold any lock, so it is never paused.
        with giving_way(None):
            await work("tools")

    async with (
        jobs.open_async(backend.db.pool),  # pyright: ignore[reportArgumentType]
        kept_running(usual_jobs, urgent_jobs, model_jobs, background_tools, grace=2 * _SECONDS_TO_FINISH),
    ):
        yield
