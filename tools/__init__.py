"""Tools: what they are, who may run them, and the record of what ran."""

from . import hook
from .definition import OutcomeUnknown, Tool, ToolContext, ToolError, tool

__all__ = ["OutcomeUnknown", "Tool", "ToolContext", "ToolError", "hook", "tool"]
