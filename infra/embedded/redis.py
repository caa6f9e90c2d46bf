"""Redis, reached only through a unix socket. It holds nothing that must last, so it writes nothing to disk."""

from typing import Any
from urllib.parse import quote

from pydantic import SecretStr

from .programs import installed
from .service import Service
from .sockets import first_reply

SOCKET = "redis.sock"
OPTIONS = {
    "port": "0",
    "unixsocket": SOCKET,
    "unixsocketperm": "700",
    "save": "",
    "maxmemory": "512mb",
    "maxmemory-policy": "allkeys-lru",
}


class Redis(Service):
    name = "Redis"
    socket_folder = "."

    def install(self) -> None:
        self.programs = installed("redis-8", "redis-server 8.*", self.mirrors.conda_mirror)

    def launch(self) -> None:
        options = [word for name, value in OPTIONS.items() for word in (f"--{name}", value)]
        self.spawn([self.programs / "redis-server", *options], cwd=self.folder)

    def answers(self) -> bool:
        return first_reply(self.sockets / SOCKET, b"PING\r\n").startswith(b"+PONG")

    def settings(self) -> dict[str, Any]:
        return {"redis_url": SecretStr(f"unix://{quote(str(self.sockets / SOCKET))}")}
