"""Run as a module with `FILE PORT CONTEXT_SIZE`, and with LLAMA_API_KEY set: serves a model until it is killed."""

import os
import signal
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import xllamacpp

from .chat_template import replacement
from .sockets import LOOPBACK, ask_json

# The package's names come from a compiled module that has no type hints.
llama: Any = xllamacpp
# One for the chat and one for background work, so that extracting memories does not hold up a reply.
SLOTS = 2


def parameters(file: Path, key: str) -> Any:
    params = llama.CommonParams()
    params.model.path = str(file)
    params.model_alias = [file.stem]
    params.hostnames = [LOOPBACK]
    params.api_keys = [key]
    params.ui = params.endpoint_slots = False
    # On a CPU, thinking makes a turn take minutes. A request can turn it on with the same keyword.
    params.enable_reasoning = 0
    params.default_template_kwargs = {"enable_thinking": "false"}
    return params


def better_template(file: Path, key: str) -> str | None:
    """Only a running server can render a template, so this starts one that skips all that is slow."""
    params = parameters(file, key)
    params.n_ctx = 256
    params.n_gpu_layers = 0
    params.no_extra_bufts = True
    params.warmup = params.fit_params = False
    params.verbosity = 1  # Errors alone.
    server = llama.Server(params)
    port = urlsplit(server.listening_address).port or 0
    # A template may refuse a role in the sample. It is then left as it is.
    with suppress(KeyError):
        own = ask_json(port, key, "/props")["chat_template"]
        return replacement(own, lambda request: ask_json(port, key, "/apply-template", request)["prompt"])
    return None


def serve(file: Path, port: int, context_size: int, key: str) -> None:
    params = parameters(file, key)
    params.chat_template = better_template(file, key) or ""
    params.port = port
    params.n_parallel = SLOTS
    params.n_ctx = SLOTS * context_size
    params.cache_ram_mib = 1024  # For other threads' prompts. The default, 8 GiB, is too much for a laptop.
    # The default of 0.8 is meant for prose, not for copying an order's number. A value in the file comes first.
    params.sampling.temp = 0.3
    _running = llama.Server(params)  # It serves from threads of its own for as long as this name lives.
    signal.pause()


if __name__ == "__main__":
    try:
        serve(Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3]), os.environ["LLAMA_API_KEY"])
    except RuntimeError as error:
        # A traceback would push llama.cpp's own reason out of the lines that are quoted from the log.
        sys.exit(str(error))
