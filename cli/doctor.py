"""`scrubjay doctor`"""

import asyncio
import textwrap
from argparse import ArgumentParser, Namespace

from ..infra.embedded import embedded_services
from ..infra.embedded.projects import with_own_data
from ..infra.errors import SetupError
from ..infra.settings import Settings
from ..infra.terminal import plain
from ..server.logs import configure_logs
from .flags import add_setting_flags, settings_of


def add_arguments(parser: ArgumentParser) -> None:
    add_setting_flags(parser, shown=["data_dir", "model", "base_url", "local"])


def run(arguments: Namespace) -> None:
    # It may be the first to start the stores, and must choose the data folder as a server would.
    settings = with_own_data(settings_of(arguments))
    # Each failure is reported below, with its remedy.
    configure_logs("error")
    with embedded_services(settings) as running:
        if failed := asyncio.run(_examine(running)):
            raise SetupError(f"{failed} of the checks failed.")
    print("All is well.")


async def _examine(settings: Settings) -> int:
    from .checkup import checks

    problems: list[str] = []
    for name, check in checks(settings):
        try:
            print(f"ok      {name} ({plain(await check())})", flush=True)
        except SetupError as error:
            problem = "The same cause." if problems[-1:] == [str(error)] else plain(str(error))
            problems.append(str(error))
            print(f"FAILED  {name}\n{textwrap.indent(problem, ' ' * 8)}", flush=True)
    return len(problems)
