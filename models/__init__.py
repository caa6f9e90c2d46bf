"""The client for OpenAI-compatible chat models."""

from .errors import ContextOverflow, ModelError
from .model import Model, Models, open_models
from .stream import Listener, Reply

__all__ = ["ContextOverflow", "Listener", "Model", "ModelError", "Models", "Reply", "open_models"]
