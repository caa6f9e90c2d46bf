"""A real chat model for llama.cpp that is small enough for tests. It streams and obeys schemas, but calls no tools.

from support.tiny_model import tiny_gguf  # noqa: F401

def test_chat(make_settings, tiny_gguf):
    settings = make_settings(local=str(tiny_gguf))
"""

import subprocess
import sys
from pathlib import Path

import platformdirs
import pytest

from scrubjay.infra.embedded.files import locked

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
CONVERTER = Path(__file__).parents[2] / "benchmarks/to_gguf.py"


@pytest.fixture(scope="session")
def tiny_gguf():
    return tiny_model_file()


def tiny_model_file():
    path = platformdirs.user_cache_path("scrubjay-tests", ensure_exists=True) / "SmolLM2-135M-Instruct-Q8_0.gguf"
    with locked(path.with_suffix(".lock")):
        if not path.exists():
            subprocess.run([sys.executable, CONVERTER, REPOSITORY, "Q8_0", path], check=True)
    return path
