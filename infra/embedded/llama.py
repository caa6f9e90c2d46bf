"""llama.cpp's server, on a loopback port and behind a key."""

import platform
import secrets
import sys
from ctypes.util import find_library
from http.client import HTTPException
from pathlib import Path
from typing import Any

from pydantic import SecretStr

from ..errors import SetupError
from ..settings.stores import MirrorSettings
from .model_file import model_file
from .programs import installed
from .service import Service
from .sockets import LOOPBACK, ask_json, free_port, serves_http

DEFAULT_CONTEXT_SIZE = 8192


class Llama(Service):
    name = "llama.cpp"

    def __init__(self, data_dir: Path, mirrors: MirrorSettings, model: str, context_size: int | None) -> None:
        super().__init__(data_dir, mirrors)
        self.model = model
        self.context_size = context_size or DEFAULT_CONTEXT_SIZE
        self.libraries: dict[str, str] = {}

    def install(self) -> None:
        _require_vector_instructions()
        if sys.platform == "linux" and not find_library("gomp"):
            # The wheel expects the system to have OpenMP, which slim images and minimal servers lack.
            # This package brings libgomp, and the name that it is loaded by.
            prefix = installed("libgomp", "_openmp_mutex >=4.5 *_gnu", self.mirrors.conda_mirror).parent
            self.libraries = {"LD_LIBRARY_PATH": str(prefix / "lib")}
        self.file = model_file(self.model, self.mirrors.huggingface_mirror)
        self.variant = f"{self.file} with a context of {self.context_size} tokens"

    def new_terms(self) -> dict[str, Any]:
        return {"port": free_port(), "key": secrets.token_urlsafe(32)}

    def launch(self) -> None:
        arguments = [self.file, str(self.terms["port"]), str(self.context_size)]
        self.spawn(
            [sys.executable, "-P", "-m", f"{__package__}.llama_server", *arguments],
            cwd=self.folder,
            env={
                # Every account can read a command line.
                "LLAMA_API_KEY": self.terms["key"],
                # By default a waiting thread spins for long, and one busy program then slows replies several times.
                "GOMP_SPINCOUNT": "1000",
                **self.libraries,
            },
        )

    def answers(self) -> bool:
        return serves_http(self.noted_pid(), self.terms["port"], "/health")

    def failure(self, what: str) -> SetupError:
        # Its log is written by a thread, which does not always get to say why the model did not load.
        return super().failure(f"{what}. Check that {self.file} is whole, and that it fits in memory")

    def settings(self) -> dict[str, Any]:
        try:
            about = ask_json(self.terms["port"], self.terms["key"], "/props")
            # Less than we asked for if the model was trained on less.
            context_size = about["default_generation_settings"]["n_ctx"]
        except (OSError, HTTPException, KeyError) as error:
            raise self.failure("did not tell its context size") from error
        if not about["chat_template_caps"]["supports_tool_calls"]:
            print(f"{self.file.name} can chat, but its template has no place for tool calls.", file=sys.stderr)
        return {
            "base_url": f"http://{LOOPBACK}:{self.terms['port']}/v1",
            "model": self.file.stem,
            "model_api_key": SecretStr(self.terms["key"]),
            "context_size": context_size,
            "small_model": True,
        }


def _require_vector_instructions() -> None:
    """The build for x86-64 would die of an illegal instruction without them. The one for Arm asks for nothing extra."""
    import numpy as np

    config: Any = np.show_config(mode="dicts")
    simd = config.get("SIMD Extensions", {})
    if platform.machine() == "x86_64" and "X86_V3" not in [*simd.get("baseline", ()), *simd.get("found", ())]:
        raise SetupError(
            "--local needs a processor with AVX2, and this one lacks it. In a virtual machine, choose the CPU type "
            "`host`. Otherwise run a model server of your own, and set OPENAI_BASE_URL and SCRUBJAY_MODEL."
        )
