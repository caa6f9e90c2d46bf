"""Scrubjay: a chat agent that remembers its users, asks before it acts and survives crashes."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .client.asynchronous import AsyncClient
    from .client.blocking import Client
    from .client.errors import RunFailed, ScrubjayError, Unreachable
    from .client.reply import Event, Reply
    from .graph.build import build_graph
    from .infra.settings import Settings
    from .server.app import create_app
    from .tools import hook
    from .tools.definition import OutcomeUnknown, ToolContext, ToolError, tool

__all__ = [
    "AsyncClient",
    "Client",
    "Event",
    "OutcomeUnknown",
    "Reply",
    "RunFailed",
    "ScrubjayError",
    "Settings",
    "ToolContext",
    "ToolError",
    "Unreachable",
    "build_graph",
    "create_app",
    "hook",
    "tool",
]

# Loaded on first use, so that `import scrubjay` and `scrubjay --help` stay quick.
_HOMES = {
    ".graph.build": ["build_graph"],
    ".infra.settings": ["Settings"],
    ".server.app": ["create_app"],
    ".client.asynchronous": ["AsyncClient"],
    ".client.blocking": ["Client"],
    ".client.errors": ["RunFailed", "ScrubjayError", "Unreachable"],
    ".client.reply": ["Event", "Reply"],
    ".tools": ["hook"],
    ".tools.definition": ["OutcomeUnknown", "ToolContext", "ToolError", "tool"],
}


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(home, __name__), name)
    raise AttributeError(f"module 'scrubjay' has no attribute {name!r}")
