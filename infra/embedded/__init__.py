"""Postgres, Redis, Chroma and llama.cpp as child processes, so that a laptop runs the same code as a cluster."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..errors import SetupError

if TYPE_CHECKING:
    from ..settings import Settings


@contextmanager
def embedded_services(settings: "Settings") -> Iterator["Settings"]:
    """Start or join each service that has no URL, and yield settings that point at them once all answer."""
    if settings.postgres_url and settings.redis_url and settings.chroma_url and not settings.local:
        yield settings
        return
    _require_unix()
    # These import modules that Windows lacks.
    from .chroma import Chroma
    from .llama import Llama
    from .postgres import Postgres
    from .projects import folder_of
    from .redis import Redis
    from .service import Service
    from .watch import watching

    # Chroma comes first, so that it loads while a new Postgres cluster is made.
    stores = {Chroma: settings.chroma_url, Redis: settings.redis_url, Postgres: settings.postgres_url}
    services: list[Service] = [store(settings.data_dir, settings) for store, url in stores.items() if not url]
    if settings.local:
        services.insert(0, Llama(settings.data_dir, settings, settings.local, settings.context_size))
    for service in services:
        service.install()
    with ExitStack() as stack:
        for service in services:
            stack.enter_context(service.joined())
        changes: dict[str, Any] = {} if settings.postgres_url else {"project": settings.project or folder_of(settings)}
        for service in services:
            service.wait_until_ready()
            changes |= service.settings()
        stack.enter_context(watching(services))
        yield settings.model_copy(update=changes)


def postgres_programs(conda_mirror: str | None = None) -> Path:
    """The folder with `pg_dump`, `pg_restore` and `psql`, which are downloaded if need be."""
    _require_unix()
    from .postgres import programs

    return programs(conda_mirror)


def _require_unix() -> None:
    if sys.platform == "win32":
        raise SetupError("The embedded services need Linux or macOS. On Windows, run Scrubjay under WSL 2 or Docker.")
