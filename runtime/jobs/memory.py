"""The jobs that belong to memory: facts, summaries, the daily upkeep, and the vectors of memories and documents."""

import procrastinate
from procrastinate import JobContext

from ...memory.upkeep import upkeep
from ..backend import Backend


def register(jobs: procrastinate.App, backend: Backend) -> None:
    memory = backend.memory

    @jobs.task(name="extract_facts", pass_context=True)
    async def extract_facts(context: JobContext, user: str) -> None:
        await memory.extract(user, context.job.attempts)

    @jobs.task(name="summarize_thread", pass_context=True)
    async def summarize_thread(context: JobContext, thread: int) -> None:
        await memory.summarize(thread, context.job.attempts)

    @jobs.periodic(cron="* * * * *")
    @jobs.task(name="catch_up_vectors")
    async def catch_up_vectors(timestamp: int = 0) -> None:
        await memory.recall.catch_up()

    @jobs.periodic(cron="41 3 * * *")
    @jobs.task(name="memory_upkeep", retry=procrastinate.RetryStrategy(max_attempts=3, wait=300))
    async def memory_upkeep(timestamp: int = 0) -> None:
        await upkeep(backend.db, backend.settings.cold_after_days)

    @jobs.task(name="index_documents")
    async def index_documents() -> None:
        await backend.knowledge.index()

    # No write tells of a wiped Chroma or a changed embedder.
    @jobs.periodic(cron="* * * * *")
    @jobs.task(name="check_document_vectors")
    async def check_document_vectors(timestamp: int) -> None:
        await backend.db.execute("select queue_indexing() where exists (select from documents)")
