"""Chat models, over whichever wire their provider speaks."""

from .errors import ContentFiltered, ContextOverflow, ModelError
from .model import Model, Models, open_model, open_models
from .protocol import Listener, Reply

__all__ = [
    "ContentFiltered",
    "ContextOverflow",
    "Listener",
    "Model",
    "ModelError",
    "Models",
    "Reply",
    "open_model",
    "open_models",
]
