"""Signatures and encrypted reasoning. A seal carries all that is needed to verify it, so nothing is remembered."""

import base64
import hashlib
import json
from dataclasses import astuple, dataclass
from typing import Any

import orjson

from ..blocks import Block


@dataclass(frozen=True)
class Seal:
    text: str
    # What the client must send back with the seal: the visible text on Anthropic's wire, the item's id on OpenAI's.
    label: str
    model: str
    prefix: str
    # The digest of the reasoning block that came before this one, if any did.
    previous: str | None = None

    def close(self) -> str:
        payload = json.dumps(astuple(self)).encode()
        return base64.b64encode(hashlib.sha256(payload).digest() + payload).decode()

    @staticmethod
    def open(sealed: str) -> "Seal | None":
        """None if it was altered or made elsewhere."""
        try:
            data = base64.b64decode(sealed, validate=True)
        except ValueError:
            return None
        return Seal(*json.loads(data[32:])) if hashlib.sha256(data[32:]).digest() == data[:32] else None


def digest(value: Any) -> str:
    return hashlib.sha256(orjson.dumps(value, option=orjson.OPT_SORT_KEYS)).hexdigest()[:32]


def digest_prefix(blocks: list[Block]) -> str:
    """Covers the set of tools, the system prompt and the messages, but not earlier reasoning or cache breakpoints."""
    tools = sorted(digest(each.value) for each in blocks if each.kind == "tool")
    rest = [(each.kind, each.value) for each in blocks if each.kind not in ("tool", "settings", "reasoning")]
    return digest([tools, rest])
