"""The three servers, each on embedded stores of its own, with fsync on."""

import asyncio
import hashlib
import os
import re
import secrets
import shutil
import signal
import subprocess
import sys
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Self

import httpx
import platformdirs
import psutil
import psycopg

from scrubjay.infra.embedded.chroma import Chroma
from scrubjay.infra.embedded.postgres import Postgres
from scrubjay.infra.embedded.programs import installed
from scrubjay.infra.embedded.redis import Redis
from scrubjay.infra.embedded.service import Service, send_signal
from scrubjay.infra.embedded.sockets import free_port

# Not the temporary folder, which may be in memory, where fsync is free.
CACHE = platformdirs.user_cache_path("scrubjay") / "benchmarks"
APPS = Path(__file__).resolve().with_name("apps")
_AGENT_PACKAGES = ["langchain>=1.7,<2", "langchain-openai>=1.8.11,<2", "uvicorn[standard]"]


class Server(ABC):
    name: str
    stores: tuple[type[Service], ...]
    health = "/health"
    # One piece of a reply's text, and the end of a good stream.
    delta = re.compile(rb'"delta": ?"([^"]+)"')
    ending: re.Pattern[bytes]
    # Only where the search for the most streams begins.
    likely_streams: int
    workers = 1

    def __init__(self, folder: Path, model_url: str) -> None:
        self.folder = folder
        self.model_url = model_url
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.log = folder / "server.log"

    @abstractmethod
    def command(self) -> tuple[list[Any], dict[str, str]]:
        """Its arguments, and its variables."""

    def request(self, thread: str, text: str) -> tuple[str, dict[str, Any]]:
        return f"/threads/{thread}/messages", {"message": text}

    def identity(self, user: str) -> str:
        """Header lines."""
        return ""

    def backlog(self) -> dict[str, int]:
        """Background work that is not done yet."""
        return {}

    def cache(self) -> dict[str, float]:
        return {}

    async def drain(self) -> None:
        await asyncio.sleep(0.2)

    async def upkeep(self) -> None:
        await self.drain()

    def vector_bytes(self) -> tuple[int, float]:
        """How many vectors it has, and the bytes on disk for each."""
        return 0, 0

    @contextmanager
    def running(self) -> Iterator[Self]:
        """It may not answer yet."""
        self.folder.mkdir(parents=True, exist_ok=True)
        with ExitStack() as stack:
            self.services = {store.name.lower(): store(self.folder) for store in self.stores}
            for service in self.services.values():
                service.install()
                stack.enter_context(service.joined())
            for service in self.services.values():
                service.wait_until_ready()
            self.db = stack.enter_context(psycopg.connect(self.store_url("postgres"), autocommit=True))
            self.launch()
            stack.callback(self.stop)
            yield self

    def launch(self) -> None:
        arguments, variables = self.command()
        ambient = ("SCRUBJAY_", "OPENAI_", "LANGSMITH_", "LANGCHAIN_")
        env = {name: value for name, value in os.environ.items() if not name.startswith(ambient)}
        env |= {"OPENAI_BASE_URL": self.model_url, "OPENAI_API_KEY": "none", **variables}
        command = [*arguments, "--workers", str(self.workers)]
        with self.log.open("w") as log:
            self.process = subprocess.Popen(command, cwd=self.folder, env=env, stdout=log, stderr=log)

    def stop(self) -> None:
        self.process.terminate()
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(30)
        if self.process.poll() is None:
            send_signal(self.processes()["server"], signal.SIGKILL)

    def wait_until_ready(self) -> None:
        give_up = time.monotonic() + 600
        with httpx.Client(trust_env=False) as http:
            while self.process.poll() is None and time.monotonic() < give_up:
                with suppress(httpx.TransportError):
                    if http.get(self.url + self.health).is_success and (self.workers == 1 or self._is_at_rest()):
                        return
                time.sleep(0.1)
        sys.exit(f"{self.name} did not start:\n{self.log.read_text()[-3000:]}")

    def _is_at_rest(self) -> bool:
        """Uvicorn answers once its first worker has started, while the others may still be loading."""
        before = self.cpu()["server"]
        time.sleep(1)
        return self.cpu()["server"] - before < 0.1 * self.workers**0.5

    def store_url(self, kind: str) -> str:
        return self.services[kind].settings()[f"{kind}_url"].get_secret_value()

    def value(self, query: Any) -> Any:
        return self.db.execute(query).fetchall()[0][0]

    def processes(self) -> dict[str, list[psutil.Process]]:
        main = psutil.Process(self.process.pid)
        stores = {kind: service.processes() for kind, service in self.services.items()}
        return {"server": [main, *main.children(recursive=True)], **stores}

    def cpu(self) -> dict[str, float]:
        """Seconds so far for each kind of process, with those of children that have ended."""
        seconds = {}
        for kind, processes in self.processes().items():
            seconds[kind] = 0.0
            for process in processes:
                with suppress(psutil.NoSuchProcess):
                    seconds[kind] += sum(process.cpu_times()[:4])
        return seconds


class Scrubjay(Server):
    name = "Scrubjay"
    # `scrubjay serve` joins them, since they run in its data folder.
    stores = (Chroma, Redis, Postgres)
    health = "/readyz"
    ending = re.compile(rb'event: done\ndata: .*"completed"')
    likely_streams = 340
    key = secrets.token_hex(16)

    def command(self) -> tuple[list[Any], dict[str, str]]:
        flags = ["--port", str(self.port), "--data-dir", self.folder, "--tools", APPS / "scrubjay_tools.py"]
        variables = {"SCRUBJAY_MODEL": "bench", "SCRUBJAY_API_KEY": self.key}
        return [Path(sys.executable).with_name("scrubjay"), "serve", *flags], variables

    def request(self, thread: str, text: str) -> tuple[str, dict[str, Any]]:
        return f"/v1/threads/{thread}/messages", {"message": text}

    def identity(self, user: str) -> str:
        return f"Authorization: Bearer {self.key}\r\nX-User-Id: {user}\r\n"

    def backlog(self) -> dict[str, int]:
        return {
            "jobs": self.value("select count(*) from procrastinate_jobs where status in ('todo', 'doing')"),
            "unembedded": self.value("select count(*) from memories where embedder <= 0"),
            "unindexed": self.value("select count(*) from unindexed_memories"),
            "unextracted": self.value("select count(*) from messages_to_extract where extraction = 'pending'"),
        }

    def cache(self) -> dict[str, float]:
        headers = {"Authorization": f"Bearer {self.key}"}
        text = httpx.get(f"{self.url}/metrics", headers=headers, timeout=30, trust_env=False).text
        size, overflows = (
            sum(map(float, re.findall(rf"^scrubjay_memory_cache_{name}\S* (.+)", text, re.MULTILINE)))
            for name in ("bytes", "overflows_total")
        )
        return {"cache_mb": size / 1e6, "cache_overflows": overflows}

    async def drain(self) -> None:
        """Delayed jobs and episodes are made due. That spares the wait and none of the work."""
        # In the order in which they come due: facts after minutes, and episodes after half an hour.
        await self._finish_backlog()
        self.db.execute("select queue_idle_threads('0', 1000000)")
        await self._finish_backlog()

    async def _finish_backlog(self) -> None:
        give_up, last = time.monotonic() + 300, None
        while any((backlog := self.backlog()).values()):
            if time.monotonic() > give_up:
                sys.exit(f"Background work did not drain: {backlog}\n{self.log.read_text()[-3000:]}")
            self.db.execute(
                """update procrastinate_jobs set scheduled_at = now()
                   where status = 'todo' and attempts = 0 and scheduled_at > now()"""
            )
            if backlog == last and not backlog["jobs"]:
                # What no node is about to index would wait for the job that runs once a minute.
                self.db.execute("select defer_job('catch_up_vectors', '{}')")
            last = backlog
            await asyncio.sleep(0.5)

    async def upkeep(self) -> None:
        """As it would be some days later."""
        await self.drain()
        self.db.execute("update runs set created_at = created_at - interval '3 days'")
        for task in ("prune_runs", "memory_upkeep"):
            self.db.execute("""select defer_job(%s, '{"timestamp": 0}')""", [task])
        await self.drain()

    def vector_bytes(self) -> tuple[int, float]:
        # Chroma's files grow in large steps, so a thread's share of them is taken by count.
        files = (self.services["chroma"].folder / "data").rglob("*")
        vectors = self.value("select count(*) from memories where kind <> 'message'")
        return vectors, sum(file.stat().st_size for file in files if file.is_file()) / max(vectors, 1)


class Peer(Server):
    app: str
    packages: ClassVar[list[str]]

    @cached_property
    def python(self) -> Path:
        """That of its own environment, which is made on first use."""
        folder = CACHE / f"{self.name.lower()}-{hashlib.sha256(repr(self.packages).encode()).hexdigest()[:8]}"
        python = folder / "bin" / "python"
        if not (folder / "complete").exists():
            uv = shutil.which("uv") or sys.exit("The peers' environments are made with uv, which is not on the PATH.")
            print(f"Installing {self.name} into {folder}", file=sys.stderr)
            subprocess.run([uv, "venv", "-q", "--clear", "--python", self.interpreter(), folder], check=True)
            subprocess.run([uv, "pip", "install", "-q", "--python", python, *self.packages], check=True)
            (folder / "complete").touch()
        return python

    def interpreter(self) -> Path:
        return Path(sys.executable)

    def command(self) -> tuple[list[Any], dict[str, str]]:
        flags = ["--app-dir", APPS, "--port", str(self.port), "--loop", "uvloop", "--no-access-log"]
        # Otherwise a worker that is slow to import is taken for hung, and killed.
        flags += ["--timeout-worker-healthcheck", "120"]
        return [self.python, "-m", "uvicorn", self.app, *flags], {"DATABASE_URL": self.store_url("postgres")}


class Tutorial(Peer):
    name = "Tutorial"
    app = "tutorial:app"
    packages: ClassVar = [*_AGENT_PACKAGES, "fastapi", "langgraph-checkpoint-postgres", "psycopg[binary,pool]"]
    stores = (Postgres,)
    ending = re.compile(rb"event: done")
    likely_streams = 100


class Aegra(Peer):
    name = "Aegra"
    app = "aegra_api.main:app"
    packages: ClassVar = [*_AGENT_PACKAGES, "aegra-api>=0.11,<0.12"]
    stores = (Redis, Postgres)
    delta = re.compile(rb'data: \[\{"content": ?"([^"]+)"')
    # Under load it sometimes closes a whole reply's stream without its `end` event. That turn counts all the same.
    ending = re.compile(b"")
    likely_streams = 20

    def interpreter(self) -> Path:
        if sys.version_info >= (3, 12):
            return super().interpreter()
        return installed("python-3.12", "python 3.12.*", None) / "python3.12"

    def command(self) -> tuple[list[Any], dict[str, str]]:
        arguments, variables = super().command()
        return arguments, variables | {
            "AEGRA_CONFIG": str(APPS / "aegra.json"),
            # As it is deployed: runs go through Redis, and nothing is logged for a turn, as in the other two.
            "REDIS_BROKER_ENABLED": "true",
            "REDIS_URL": self.store_url("redis"),
            "ENV_MODE": "PRODUCTION",
            "LOG_LEVEL": "WARNING",
            "N_JOBS_PER_WORKER": "500",
            "REDIS_MAX_CONNECTIONS": "2000",
        }

    def request(self, thread: str, text: str) -> tuple[str, dict[str, Any]]:
        question = {"messages": [{"role": "user", "content": text}]}
        body = {"assistant_id": "agent", "input": question, "stream_mode": ["messages-tuple"]}
        return f"/threads/{thread}/runs/stream", body


SERVERS = {server.name.lower(): server for server in (Scrubjay, Tutorial, Aegra)}
