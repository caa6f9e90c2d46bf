"""`scrubjay.hook`: the decorators that mark a function in a tools file as a hook. hooks.py runs them."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

Kind = Literal["instructions", "message", "reply"]
_Function = TypeVar("_Function", bound=Callable[..., Any])

# An attribute of the function, so that hooks can be stacked, and other decorators that use `wraps` keep the mark.
_MARK = "_scrubjay_hooks"


@dataclass(frozen=True)
class Hold:
    """Return it from a reply hook, and an operator sees the reply in place of the user."""

    reason: str
    # The reply as the hook got it. Scrubjay fills this in.
    text: str = ""


def instructions(function: _Function) -> _Function:
    """`function(text, context)` gets the agent's instructions, and returns those that the model is to have."""
    return _marked(function, "instructions")


def message(function: _Function) -> _Function:
    """`function(text, context)` returns a user's message as it is to be stored, or raises `ToolError` to refuse it."""
    return _marked(function, "message")


def reply(function: _Function) -> _Function:
    """`function(text, context)` returns a reply as the user is to see it, or a `Hold`."""
    return _marked(function, "reply")


def kinds_of(value: Any) -> tuple[Kind, ...]:
    # Statically, since a tools file may hold lazy objects that answer to any attribute.
    return inspect.getattr_static(value, _MARK, ())


def _marked(function: Any, kind: Kind) -> Any:
    if not inspect.isfunction(function):
        raise TypeError(f"@hook.{kind} goes directly above a function, with no parentheses")
    try:
        inspect.signature(function).bind("text", "context")
    except TypeError:
        raise TypeError(f"The {kind} hook {function.__name__} must take (text, context)") from None
    original = inspect.unwrap(function)
    # Python would let the second definition replace the first without a word, and switch a guard off.
    earlier = original.__globals__.get(original.__qualname__)
    if kinds_of(earlier) and inspect.unwrap(earlier).__code__ != original.__code__:
        raise ValueError(f"Two hooks are named {function.__name__}. Rename one.")
    setattr(function, _MARK, (*kinds_of(function), kind))
    return function
