"""What a long-running command does before and after its own work."""

import gc
import resource
import signal
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from importlib import import_module

from ..infra.embedded import embedded_services
from ..infra.settings import Settings
from ..server.logs import configure_logs


def prepare_process(settings: Settings) -> None:
    configure_logs(settings.log_level)
    # So that the stores are stopped on the way out, as they are after Ctrl-C.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    # Each open stream takes a descriptor for its client and one for the model, and the usual limit is 1,024.
    with suppress(ValueError, OSError):
        most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 65536), most))


@contextmanager
def started(settings: Settings) -> Iterator[Settings]:
    """The stores start and the embedder loads while Python loads the server, since each takes seconds."""
    prepare_process(settings)
    with ExitStack() as stack:
        with ThreadPoolExecutor(1) as pool:
            # Imports make millions of objects that are there to stay, and collecting among them is wasted.
            gc.disable()
            loading = pool.submit(import_module, "..server.app", __package__)
            running = stack.enter_context(embedded_services(settings))
            if not settings.embedding_url:
                from ..models.embedder import load_encoder

                _never_free(load_encoder(settings.embedding_model, settings.huggingface_mirror))
            loading.result()
        gc.freeze()
        gc.set_threshold(20_000, 20, 100)
        gc.enable()
        yield running


def _never_free(thing: object) -> None:
    """Freeing the embedder piece by piece would double the time to exit. A cycle that is frozen is never collected."""
    cycle = [thing]
    cycle.append(cycle)
