"""Long-term memory."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .memory import Memory, Recalled, Recollection, Remembered, open_memory

__all__ = ["Memory", "Recalled", "Recollection", "Remembered", "open_memory"]


def __getattr__(name: str) -> Any:
    # On first use, so that a command which only reads files does not wait for the model's client to load.
    if name not in __all__:
        raise AttributeError(name)
    return getattr(import_module(".memory", __name__), name)
