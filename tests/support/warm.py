"""The parent of the tests' forked commands. Importing this does, once, the slow part of a server's start.

Nothing here may leave a thread or a connection behind, since a fork would not have the one and would share the other.
"""

import gc
import os
import sys
import tempfile
from contextlib import suppress
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import tokenizers

from scrubjay.cli import main
from scrubjay.infra.errors import SetupError
from scrubjay.infra.settings import Settings
from scrubjay.models.embedder import load_encoder

_MODULES = [
    "pytest",  # multiprocessing imports the program's main module in each child
    "scrubjay.cli.doctor",
    "scrubjay.cli.eval",
    "scrubjay.cli.serve",
    "scrubjay.server.app",
    "scrubjay.server.langgraph.routes",
    "wordfreq",
]
# Without the tests' folder, whose `tools` would hide a project's tools.py.
_PATH = [folder for folder in sys.path if Path(folder) != Path(__file__).parents[1]]


def _share_the_tokenizer():
    """It takes most of the embedder's time to load. The model has threads, so each child loads its own."""
    read = tokenizers.Tokenizer.from_file
    compiled = cache(lambda path: read(path).compile())
    tokenizers.Tokenizer = SimpleNamespace(from_file=lambda path: SimpleNamespace(compile=partial(compiled, path)))
    # If it cannot be had, each server says so in its log.
    with patch("ctranslate2.Encoder"), suppress(SetupError):
        load_encoder(Settings().embedding_model)
    load_encoder.cache_clear()


def run_command(words, folder, environment, output, errors):
    """In the child: become `scrubjay WORDS`."""
    for descriptor, path in ((1, output), (2, errors)):
        with path.open("ab") as file:
            os.dup2(file.fileno(), descriptor)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    tempfile.tempdir = None
    sys.path[:], sys.argv[:] = _PATH, ["scrubjay", *words]
    main()


gc.disable()
for name in _MODULES:
    import_module(name)
_share_the_tokenizer()
gc.freeze()
gc.enable()
