"""`scrubjay reindex`"""

import asyncio
from argparse import ArgumentParser, Namespace

from rich.progress import Progress

from ..infra.embedded import embedded_services
from ..infra.settings import Settings
from ..server.logs import configure_logs
from .flags import add_demo_flag, add_setting_flags, settings_of


def add_arguments(parser: ArgumentParser) -> None:
    add_demo_flag(parser)
    add_setting_flags(parser, shown=["data_dir", "postgres_url", "chroma_url"])


def run(arguments: Namespace) -> None:
    settings = settings_of(arguments)
    configure_logs(settings.log_level)
    with embedded_services(settings.model_copy(update={"local": None})) as running:
        asyncio.run(reindex(running))


async def reindex(settings: Settings) -> None:
    from ..infra.migrate import open_migrated
    from ..knowledge import open_knowledge
    from ..memory.recall import open_recall

    async with (
        open_migrated(settings) as db,
        open_recall(settings, db) as recall,
        open_knowledge(settings, db, recall.embedder, mirror=False) as knowledge,
    ):
        with Progress() as bar:
            for name, index in (("memories", recall), ("documents", knowledge)):
                task = bar.add_task(f"Indexing {name}", total=None)
                await index.reindex(lambda done, total, task=task: bar.update(task, completed=done, total=total))
