"""`scrubjay worker`"""

import asyncio
import signal
from argparse import ArgumentParser, Namespace

import uvloop

from ..infra.embedded.projects import with_own_data
from ..infra.settings import Settings
from ..infra.settings.models import require_model
from .flags import add_setting_flags, settings_of
from .startup import started


def add_arguments(parser: ArgumentParser) -> None:
    add_setting_flags(parser)


def run(arguments: Namespace) -> None:
    settings = settings_of(arguments)
    if not settings.local:
        require_model(settings)
    with started(with_own_data(settings)) as running:
        uvloop.run(_work(running))


async def _work(settings: Settings) -> None:
    from ..runtime.backend import open_backend
    from ..runtime.jobs import working
    from ..server.message_webhook import pushing_messages
    from ..server.worker_metrics import serving_metrics

    stop = asyncio.Event()
    async with (
        open_backend(settings) as backend,
        serving_metrics(backend),
        pushing_messages(backend, deliver=True),
        working(backend),
    ):
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
        print("Scrubjay's worker is ready.", flush=True)
        await stop.wait()
