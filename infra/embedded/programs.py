"""Programs from conda-forge, installed once into the user's cache."""

import os
import platform
import shutil
import stat
import subprocess
import sys
from pathlib import Path

import platformdirs

from ..errors import SetupError
from ..settings.models import public_url
from .files import explained, locked

# conda packages leave this much room in their binaries for the folder that they are installed in.
LONGEST_PREFIX = 255


def installed(name: str, spec: str, mirror: str | None, *, for_another_account: bool = False) -> Path:
    """The `bin` folder of the package `spec`. A new `name` makes every user download it anew."""
    cache = platformdirs.user_cache_path("scrubjay").absolute()
    if for_another_account and not _open_to_all(cache / "programs"):
        # A closed home is not ours to open.
        cache = platformdirs.site_cache_path("scrubjay")
    prefix = cache / "programs" / f"{name}-{platform.machine()}"
    remedy = "Set XDG_CACHE_HOME to another folder."
    if len(os.fsencode(prefix)) > LONGEST_PREFIX:
        raise SetupError(f"The path of the cache folder {cache} is too long to install {name} in. {remedy}")
    with explained(f"Cannot install {name} in {cache}", remedy):
        if not prefix.exists():
            _install(name, spec, mirror, prefix)
    return prefix / "bin"


def _install(name: str, spec: str, mirror: str | None, prefix: Path) -> None:
    for folder in reversed(prefix.parents):
        if not folder.exists():
            folder.mkdir(exist_ok=True)
            folder.chmod(0o755)
    with locked(prefix.with_name(f"{prefix.name}.lock")) as lock:
        if prefix.exists():
            return
        source = public_url(mirror) if mirror else "conda-forge"
        print(f"Downloading {name} from {source} into {prefix.parent} (first start only)", file=sys.stderr)
        work = prefix.with_name(f"{prefix.name}.partial")
        shutil.rmtree(work, ignore_errors=True)
        try:
            # In a process of its own, the solver's memory and threads end with it, and it can have its own umask.
            # It inherits the lock, so that the next command waits for it even if we are killed.
            download = subprocess.run(
                [sys.executable, "-P", Path(__file__).with_name("download.py"), spec, work, prefix],
                stdout=subprocess.PIPE,
                # A mirror's address may hold a password, and every account can read a command line.
                input=mirror or "conda-forge",
                text=True,
                umask=0o022,
                pass_fds=[lock.fileno()],
            )
            if download.returncode:
                # rattler gives a chain of causes, of which the last says most.
                cause = " ".join(download.stdout.rpartition("Caused by:")[2].split()) or f"status {download.returncode}"
                raise SetupError(
                    f"Could not download {name} from {source}: {cause}\n"
                    "The first start needs the network. HTTPS_PROXY names a proxy, and SCRUBJAY_CONDA_MIRROR the "
                    "address of a mirror's conda-forge channel. "
                    "To do without the download, give the URL of a server of your own: see `scrubjay serve --help`."
                )
            (work / "prefix").rename(prefix)
        finally:
            shutil.rmtree(work, ignore_errors=True)


def _open_to_all(folder: Path) -> bool:
    folder = folder.resolve()
    return all(part.stat().st_mode & stat.S_IXOTH for part in (folder, *folder.parents) if part.exists())
