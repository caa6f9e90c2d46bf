"""Postgres, reached only through a unix socket in a folder that no other account can enter."""

import os
import pwd
import shutil
import signal
import struct
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote

import psutil
from pydantic import SecretStr

from ..errors import SetupError
from .programs import installed
from .service import Service, clean_environment
from .sockets import first_reply

PORT = 5432  # Only names the socket.
OPTIONS = {
    "listen_addresses": "",
    "port": PORT,
    "unix_socket_directories": ".",
    "unix_socket_permissions": "0700",
    "max_connections": 200,
    # Failed statements and the details of errors would put users' text in the log.
    "log_min_error_statement": "panic",
    "log_error_verbosity": "terse",
    "log_checkpoints": "off",
}
# The built-in locale sorts alike on every system, so an upgrade of libc cannot spoil an index.
CLUSTER = ["--username=scrubjay", "--auth-local=trust", "--auth-host=reject", "--encoding=UTF8"]
CLUSTER += ["--locale=C", "--locale-provider=builtin", "--builtin-locale=C.UTF-8", "--no-instructions"]
NOBODY = 65534


def programs(mirror: str | None) -> Path:
    return installed("postgres-18", "postgresql 18.*", mirror, for_another_account=os.geteuid() == 0)


class Postgres(Service):
    name = "Postgres"
    socket_folder = "data"
    # SIGTERM would wait for every client to leave.
    stop_signal = signal.SIGINT

    def install(self) -> None:
        if os.geteuid() == 0 and sys.platform != "linux":
            raise SetupError("Postgres refuses to run as root. Run this command without sudo.")
        self.programs = programs(self.mirrors.conda_mirror)

    def launch(self) -> None:
        data = self.folder / "data"
        if not data.exists():
            self._create_cluster(data)
        account = _hand_over(data, _unused_id()) if os.geteuid() == 0 else {}
        data.chmod(0o700)
        self._clear_stale_locks(data)
        options = [f"--{name}={value}" for name, value in {**OPTIONS, "cluster_name": self._title()}.items()]
        self.spawn([self.programs / "postgres", "-D", _from_inside(data), *options], cwd=data, **account)

    def answers(self) -> bool:
        login = b"user\0scrubjay\0database\0postgres\0\0"
        startup, goodbye = struct.pack("!ihh", 8 + len(login), 3, 0) + login, b"X\0\0\0\4"
        # While it starts or stops, the reply is an error instead of this first step of authentication.
        return first_reply(self.sockets / f".s.PGSQL.{PORT}", startup + goodbye).startswith(b"R")

    def settings(self) -> dict[str, Any]:
        # Unless the URL says that there is none, an address in PGHOSTADDR or PGSERVICE replaces its socket.
        url = f"postgresql://scrubjay@/postgres?host={quote(str(self.sockets))}&port={PORT}&hostaddr="
        return {"postgres_url": SecretStr(url), "postgres_direct_url": None}

    def stray_workers(self) -> list[psutil.Process]:
        # The title is all that root in a container can see of another account's process.
        title = f"postgres: {self._title()}: "
        everyone = psutil.process_iter(["cmdline"])
        return [process for process in everyone if " ".join(process.info["cmdline"] or []).startswith(title)]

    def _title(self) -> str:
        folder = self.folder.stat()
        return f"scrubjay-{folder.st_dev}-{folder.st_ino}"

    def _create_cluster(self, data: Path) -> None:
        for abandoned in self.folder.glob("new-cluster-*"):
            shutil.rmtree(abandoned, ignore_errors=True)
        new = Path(tempfile.mkdtemp(prefix="new-cluster-", dir=self.folder))
        # Unlike the server, initdb insists on an account that has a name.
        account = _hand_over(new, NOBODY) if os.geteuid() == 0 else {}
        with self.log.open_for_attempt() as log:
            status = subprocess.call(
                [self.programs / "initdb", "-D", _from_inside(new), *CLUSTER],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=new,
                env=clean_environment() | {"TZ": "UTC"},
                **account,
            )
        if status:
            raise self.failure("could not create its database")
        new.rename(data)

    def _clear_stale_locks(self, data: Path) -> None:
        """Postgres takes any process with the pid in these files, even a zombie, for a server that still runs."""
        with suppress(FileNotFoundError, ValueError, psutil.Error):
            pid = int((data / "postmaster.pid").read_bytes().partition(b"\n")[0])
            if pid != self.noted_pid() and psutil.Process(pid).name() == "postgres":
                return  # Someone may have started it by hand. Postgres will judge.
        for name in ("postmaster.pid", f".s.PGSQL.{PORT}.lock"):
            (data / name).unlink(missing_ok=True)


def _from_inside(folder: Path) -> str:
    """A name for the working directory that does not lead through its parents, which may be closed to Postgres."""
    return "/proc/self/cwd" if sys.platform == "linux" else str(folder)


def _unused_id() -> int:
    """Postgres refuses root. As `nobody`, it would be open to every other program that runs as `nobody`."""
    taken = {account.pw_uid for account in pwd.getpwall()}
    return next(number for number in range(60_700, NOBODY) if number not in taken)


def _hand_over(folder: Path, owner: int) -> dict[str, Any]:
    """Give `folder` to `owner`, and return the arguments that run a process as that account."""
    if folder.stat().st_uid != owner:
        # The folder itself comes last, so that an interrupted change is taken up again.
        for path in (*folder.rglob("*"), folder.resolve()):
            os.chown(path, owner, owner, follow_symlinks=False)
    return {"user": owner, "group": owner, "extra_groups": []}
