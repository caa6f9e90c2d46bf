"""Asking a service whether it is up, without waiting for its client library to be imported."""

import json
import random
import socket
from contextlib import closing, suppress
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

import psutil

from ..errors import SetupError

LOOPBACK = "127.0.0.1"


def first_reply(address: Path | int, request: bytes) -> bytes:
    """The start of the reply from a unix socket or a loopback port; empty if there is none."""
    unix = isinstance(address, Path)
    with suppress(OSError), socket.socket(socket.AF_UNIX if unix else socket.AF_INET) as connection:
        connection.settimeout(1)
        connection.connect(str(address) if unix else (LOOPBACK, address))
        connection.sendall(request)
        return connection.recv(4096)
    return b""


def serves_http(pid: int | None, port: int, path: str) -> bool:
    """Whether this very process answers on the port. Another program may have taken the port first."""
    if pid is None:
        return False
    request = f"GET {path} HTTP/1.1\r\nHost: {LOOPBACK}\r\nConnection: close\r\n\r\n".encode()
    with suppress(psutil.Error):
        return first_reply(port, request).startswith(b"HTTP/1.1 200") and any(
            held.status == psutil.CONN_LISTEN and held.laddr[1:] == (port,)
            for held in psutil.Process(pid).net_connections("tcp4")
        )
    return False


def ask_json(port: int, key: str, path: str, body: dict[str, Any] | None = None) -> Any:
    """The reply from a loopback port, whatever its status. A body makes the request a POST."""
    with closing(HTTPConnection(LOOPBACK, port, timeout=30)) as connection:
        method, content = ("POST", json.dumps(body)) if body else ("GET", None)
        connection.request(method, path, content, {"Authorization": f"Bearer {key}"})
        return json.load(connection.getresponse())


def free_port() -> int:
    """One below the range of outgoing connections, which could otherwise take it while its service restarts."""
    for port in random.SystemRandom().sample(range(20_000, 32_000), 100):
        with suppress(OSError), socket.socket() as trial:
            trial.bind((LOOPBACK, port))
            return port
    raise SetupError(f"No port between 20000 and 32000 is free on {LOOPBACK}.")
