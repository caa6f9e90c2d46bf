"""The life of one service, shared by every command that uses the same data folder.

Commands agree through three file locks in the service's folder, none of which can outlive its holder:

- `turn` is held by whoever is looking at the service or changing it.
- `users` is shared by all who use the service. Whoever leaves it free stops the service.
- `pid` is held by the service itself and by its workers. The number in it is believed only while it is locked.
"""

import fcntl
import json
import os
import signal
import subprocess
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil

from ..errors import SetupError
from ..scheduling import let_the_loop_go_on
from ..settings.stores import MirrorSettings
from .files import explained, is_locked, locked, make_private, short_path
from .log import Log

# The child notes its own pid, in the locked file that is its standard input, so no crash of ours can lose track of it.
NOTE_PID_AND_RUN = ["/bin/sh", "-c", 'echo $$ >&0 && exec "$@"', "sh"]
STOP_SECONDS = 20
ORPHAN_SECONDS = 2


class Service(ABC):
    name: str
    stop_signal = signal.SIGTERM
    # Generous, since Postgres may be replaying its log and a model may be loading from a slow disk.
    start_seconds = 300
    # The folder of its unix socket, if it has one.
    socket_folder: str | None = None
    # Commands can share the service only if they want the same variant of it.
    variant = ""

    def __init__(self, data_dir: Path, mirrors: MirrorSettings | None = None) -> None:
        self.mirrors = mirrors or MirrorSettings()
        self.folder = data_dir.expanduser().absolute() / self.name.lower()
        self.log = Log(self.folder / "log")
        # What all its users must agree on, such as its port. It stays the same for as long as there are any.
        self.terms: dict[str, Any] = {}
        self.sockets = self.folder
        self._child: subprocess.Popen[Any] | None = None
        with self._explained():
            make_private(self.folder)

    @abstractmethod
    def install(self) -> None:
        """Download whatever is missing."""

    @abstractmethod
    def launch(self) -> None:
        """Prepare its files and call `spawn`. None of its processes is alive at this point."""

    @abstractmethod
    def answers(self) -> bool: ...

    @abstractmethod
    def settings(self) -> dict[str, Any]:
        """The settings that lead to it."""

    def new_terms(self) -> dict[str, Any]:
        return {}

    def stray_workers(self) -> list[psutil.Process]:
        """Those that outlived its main process."""
        return []

    @contextmanager
    def joined(self) -> Iterator[None]:
        """Count as one of its users, and launch it unless it runs. It may not answer yet."""
        with ExitStack() as stack:
            with self._explained():
                if self.socket_folder:
                    self.sockets = stack.enter_context(short_path(self.folder / self.socket_folder))
                users = stack.enter_context((self.folder / "users").open("ab"))
                with self._turn():
                    self._settle_terms(alone=not is_locked(self.folder / "users"))
                    fcntl.flock(users, fcntl.LOCK_SH)
                stack.callback(self._leave, users.fileno())
            self.start()
            yield

    def start(self) -> bool:
        """Launch it unless it runs, and tell whether that was needed."""
        with self._explained(), self._turn():
            self.log.rotate()
            if self._alive() and not self._main_process():
                # A busy worker may not notice for long that the main process died.
                self._stop(kill=True)
            if self._alive():
                return False
            # Signals are raised in the main thread, where one could cut this short and leave a process running.
            with ThreadPoolExecutor(1) as launcher:
                launcher.submit(self.launch).result()
            return True

    def wait_until_ready(self) -> None:
        deadline = time.monotonic() + self.start_seconds
        while not self.answers():
            if self._child is None:
                # Another command launched it, and it may have been on its way out.
                self.start()
            elif (status := self._child.poll()) is not None:
                raise self.failure(f"stopped with status {status} as it started")
            if time.monotonic() > deadline:
                raise self.failure(f"did not answer within {self.start_seconds} s")
            time.sleep(0.02)

    def stop(self, *, kill: bool = False) -> None:
        with self._turn():
            self._stop(kill=kill)

    def spawn(self, command: list[str | Path], *, cwd: Path, env: dict[str, str] | None = None, **account: Any) -> None:
        with (self.folder / "pid").open("wb") as pid_file, self.log.open_for_attempt() as log:
            fcntl.flock(pid_file, fcntl.LOCK_EX)
            self._child = subprocess.Popen(
                [*NOTE_PID_AND_RUN, *command],
                stdin=pid_file,
                stdout=log,
                stderr=log,
                cwd=cwd,
                env=clean_environment() | (env or {}),
                umask=0o077,
                # Out of the terminal's reach: after Ctrl-C the server still needs its stores to finish its runs.
                start_new_session=True,
                **account,
            )
        let_the_loop_go_on(self._child.pid)
        _wait_for(lambda: self.noted_pid() is not None or not self._alive(), STOP_SECONDS)

    def noted_pid(self) -> int | None:
        """The pid of its latest launch, which may have ended long ago."""
        with suppress(FileNotFoundError, ValueError):
            return int((self.folder / "pid").read_bytes())
        return None

    def processes(self) -> list[psutil.Process]:
        """Its main process, then its workers."""
        if not self._alive():
            return []
        if main := self._main_process():
            with suppress(psutil.NoSuchProcess):
                return [main, *main.children(recursive=True)]
        return self.stray_workers()

    def failure(self, what: str) -> SetupError:
        return SetupError(f"The embedded {self.name} {what}. Its log, {self.log.path}, ends:\n{self.log.last_words()}")

    def _settle_terms(self, *, alone: bool) -> None:
        path = self.folder / "terms.json"
        with suppress(FileNotFoundError, ValueError):
            self.terms = json.loads(path.read_bytes())
        if alone and not self._alive():
            self.terms = {}
        elif self.terms.get("pid_namespace", _pid_namespace()) != _pid_namespace():
            raise SetupError(f"{self.folder} is in use in another container. Stop that, or choose another --data-dir.")
        elif not alone and self.terms.get("variant") != self.variant:
            raise SetupError(
                f"Another command runs the embedded {self.name} in {self.folder} as {self.terms.get('variant')}. "
                "Stop that command, or choose another --data-dir."
            )
        elif alone and not self._worth_adopting():
            self._stop(kill=True)
            self.terms = {}
        if not self.terms:
            self.terms = {"variant": self.variant, "pid_namespace": _pid_namespace(), **self.new_terms()}
            path.write_text(json.dumps(self.terms))

    def _worth_adopting(self) -> bool:
        return self.terms.get("variant") == self.variant and _wait_for(self.answers, ORPHAN_SECONDS)

    def _leave(self, users: int) -> None:
        if not self.folder.exists():
            # The data folder was deleted under us, locks and all.
            if self._child:
                self._child.kill()
                self._child.wait()
            return
        with self._turn():
            fcntl.flock(users, fcntl.LOCK_UN)
            if not is_locked(self.folder / "users"):
                self._stop(kill=False)

    def _stop(self, *, kill: bool) -> None:
        if kill or not any(self._ask_to_stop() for _ in range(STOP_SECONDS)):
            send_signal(self.processes(), signal.SIGKILL)
            _wait_for(lambda: not self._alive(), STOP_SECONDS)
        if self._child:
            with suppress(subprocess.TimeoutExpired):
                self._child.wait(1)

    def _ask_to_stop(self) -> bool:
        """Whether it stopped within a second. One that has only just been launched may miss the signal."""
        send_signal(self.processes()[:1], self.stop_signal)
        return _wait_for(lambda: not self._alive(), 1)

    def _main_process(self) -> psutil.Process | None:
        if pid := self.noted_pid():
            with suppress(psutil.NoSuchProcess):
                process = psutil.Process(pid)
                return None if process.status() == psutil.STATUS_ZOMBIE else process
        return None

    def _alive(self) -> bool:
        if self._child:
            self._child.poll()  # Reaps it.
        return is_locked(self.folder / "pid")

    def _turn(self) -> AbstractContextManager[object]:
        return locked(self.folder / "turn")

    def _explained(self) -> AbstractContextManager[None]:
        return explained(
            f"Cannot use the data folder {self.folder.parent}",
            "Choose one that you can write to with --data-dir or SCRUBJAY_DATA_DIR.",
        )


def send_signal(processes: list[psutil.Process], number: signal.Signals) -> None:
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(number)


def clean_environment() -> dict[str, str]:
    """Without our secrets, and without the likes of PGPORT and CHROMA_PORT, which would reconfigure a service."""
    kept = ("PATH", "HOME", "LD_LIBRARY_PATH", "PYTHONHOME", "PYTHONPATH")
    return {name: os.environ[name] for name in kept if name in os.environ}


def _pid_namespace() -> int | None:
    """Containers that share a volume share its locks, but a pid means something else in each."""
    path = Path("/proc/self/ns/pid")
    return path.stat().st_ino if path.exists() else None


def _wait_for(condition: Callable[[], bool], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.005)
    return True
