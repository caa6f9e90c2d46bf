"""`scrubjay backup`"""

import signal
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from ..infra.backups import write_backup
from ..infra.embedded import embedded_services, postgres_programs
from ..infra.errors import SetupError
from ..infra.inspection import direct_url
from .flags import add_demo_flag, add_setting_flags, settings_of


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("file", type=Path, help="Where to write it. The server may be running.")
    add_demo_flag(parser)
    add_setting_flags(parser, shown=["data_dir"])


def run(arguments: Namespace) -> None:
    settings = settings_of(arguments)
    if not settings.postgres_url and not (settings.data_dir / "postgres").exists():
        raise SetupError(f"{settings.data_dir} holds no Scrubjay data. Check --data-dir or SCRUBJAY_POSTGRES_URL.")
    postgres_programs(settings.conda_mirror)  # Downloaded here, where the mirror is known.
    # So that the unfinished file is removed, as it is after Ctrl-C.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
    # Only Postgres is needed, and a store that has a URL is not started.
    only_postgres = settings.model_copy(update={"local": None, "redis_url": "unused", "chroma_url": "unused"})
    with embedded_services(only_postgres) as running:
        write_backup(direct_url(running), arguments.file)
    print(f"Wrote {arguments.file} ({arguments.file.stat().st_size:,} bytes).")
