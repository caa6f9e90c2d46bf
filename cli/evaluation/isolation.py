"""The user's agent, cut off from their installation: its stores, webhooks, identity provider and tracing."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from pydantic import SecretStr

from ...infra.embedded import embedded_services
from ...infra.settings import Settings
from ..startup import started

_TRACING = ("OTEL_", "LANGSMITH_TRACING", "LANGCHAIN_TRACING")
_UNLIMITED = 10**9


@contextmanager
def isolated(settings: Settings) -> Iterator[Settings]:
    """Settings that lead to running stores in a temporary folder, which is gone afterwards."""
    for name in [name for name in os.environ if name.startswith(_TRACING)]:
        del os.environ[name]
    with TemporaryDirectory(prefix="scrubjay-eval-") as folder:
        apart = {"data_dir": Path(folder), "local": None}
        # Every store has a URL by now, so the second step starts llama.cpp alone. It does so in the user's data folder,
        # where it joins one that is running, since two copies of a model may not fit in memory.
        with (
            started(settings.model_copy(update=_overrides(settings) | apart)) as stores,
            embedded_services(stores.model_copy(update={name: getattr(settings, name) for name in apart})) as running,
        ):
            yield running.model_copy(update=apart)


def _overrides(settings: Settings) -> dict[str, Any]:
    outside = ["postgres_url", "postgres_direct_url", "redis_url", "chroma_url", "jwks_url"]
    outside += [name for name in Settings.model_fields if "webhook" in name]
    return dict.fromkeys(outside) | {
        "api_key": SecretStr(secrets.token_urlsafe(32)),
        "jwt_secret": SecretStr(secrets.token_urlsafe(32)),
        "show_internals": True,
        # The stage runs each job when it is due in the dialogue, and none that would reach outside.
        "worker": False,
        "drain_timeout": 0,
        "runs_per_minute": _UNLIMITED,
        "daily_token_budget": None,
        "log_level": settings.log_level if "log_level" in settings.model_fields_set else "error",
    }
