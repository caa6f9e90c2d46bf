"""`scrubjay restore`"""

import asyncio
from argparse import ArgumentParser, Namespace
from pathlib import Path

from ..infra.backups import check_backup, read_backup
from ..infra.embedded import embedded_services, postgres_programs
from ..infra.errors import SetupError
from ..infra.inspection import direct_url
from ..server.logs import configure_logs
from .flags import add_demo_flag, add_setting_flags, settings_of
from .reindex import reindex


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("file", type=Path, help="A file from `scrubjay backup`. The database must be empty.")
    add_demo_flag(parser)
    add_setting_flags(parser, shown=["data_dir", "chroma_url"])


def run(arguments: Namespace) -> None:
    settings = settings_of(arguments)
    configure_logs(settings.log_level)
    postgres_programs(settings.conda_mirror)  # Downloaded here, where the mirror is known.
    check_backup(arguments.file)
    with embedded_services(settings.model_copy(update={"local": None})) as running:
        read_backup(direct_url(running), arguments.file)
        print("The data is in Postgres. Rebuilding Chroma from it.", flush=True)
        try:
            asyncio.run(reindex(running))
        except SetupError as error:
            raise SetupError(f"{error} The data is restored: mend this, then run `scrubjay reindex`.") from None
    print(f"Restored {arguments.file}.")
    print("Users, threads and memories that were erased since this backup was made are back. Erase them again.")
