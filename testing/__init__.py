"""A scripted model server, for testing an agent and its tools without a provider."""

from .answers import call, fail, raw, reply
from .model import ScriptedModel
from .request import Request

__all__ = ["Request", "ScriptedModel", "call", "fail", "raw", "reply"]
