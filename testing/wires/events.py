"""Server-sent events."""

import json
from typing import Any

import orjson


class Piece(dict[str, Any]):
    """An event that carries a piece of the reply. Delays and holds count these."""


def plain(event: dict[str, Any]) -> bytes:
    try:
        return b"data: %b\n\n" % orjson.dumps(event)
    except TypeError:  # A lone surrogate, which a test may well want to send.
        return f"data: {json.dumps(event)}\n\n".encode()


def named(event: dict[str, Any]) -> bytes:
    return f"event: {event.get('type', 'message')}\n".encode() + plain(event)
