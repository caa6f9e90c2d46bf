"""Run as `download.py SPEC WORK PREFIX`, with the channel on its standard input.

It builds WORK/prefix, ready to be moved to PREFIX, or prints why it cannot.
"""

import asyncio
import os
import sys
from pathlib import Path

from rattler import Gateway, VirtualPackage, install, solve


async def download(channel: str, spec: str, work: Path, prefix: Path) -> None:
    gateway = Gateway(cache_dir=prefix.parent / "index", show_progress=True)
    records = await solve([channel], [spec], gateway, virtual_packages=VirtualPackage.detect())
    await install(records, work / "prefix", cache_dir=work / "packages", alternative_target_prefix=prefix)


if __name__ == "__main__":
    status = 1
    try:
        asyncio.run(download(sys.stdin.read(), sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3])))
        status = 0
    except KeyboardInterrupt:
        print("it was interrupted", flush=True)
    except Exception as error:
        print(error, flush=True)
    # rattler's threads may still call into the interpreter while it shuts down.
    os._exit(status)
