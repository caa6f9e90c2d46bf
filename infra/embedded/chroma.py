"""Chroma's server, on a loopback port: it has neither unix sockets nor credentials. ../chroma.py makes up for that."""

import os
import sys
from typing import Any

from ..errors import SetupError
from .service import Service
from .sockets import LOOPBACK, free_port, serves_http

# What the `chroma` command does, without first importing the Python client, which takes far longer than the rest.
CHROMA_COMMAND = "import sys, chromadb_rust_bindings; chromadb_rust_bindings.cli(['chroma', *sys.argv[1:]])"
# SQLite opens no path over 512 bytes, and the names of Chroma's files take some of those.
LONGEST_DATA_DIR = 450


class Chroma(Service):
    name = "Chroma"

    def install(self) -> None:
        if len(os.fsencode(self.folder.parent.resolve())) > LONGEST_DATA_DIR:
            raise SetupError(
                f"The path of the data folder is longer than the {LONGEST_DATA_DIR} bytes that Chroma can use. "
                "Choose a shorter one with --data-dir or SCRUBJAY_DATA_DIR."
            )

    def new_terms(self) -> dict[str, Any]:
        return {"port": free_port()}

    def launch(self) -> None:
        arguments = ["run", "--path", "data", "--host", LOOPBACK, "--port", str(self.terms["port"])]
        self.spawn(
            [sys.executable, "-P", "-c", CHROMA_COMMAND, *arguments],
            cwd=self.folder,
            # By default it logs several kilobytes for each request.
            env={"ANONYMIZED_TELEMETRY": "False", "RUST_LOG": "warn"},
        )

    def answers(self) -> bool:
        return serves_http(self.noted_pid(), self.terms["port"], "/api/v2/heartbeat")

    def settings(self) -> dict[str, Any]:
        return {"chroma_url": f"http://{LOOPBACK}:{self.terms['port']}"}
