"""The base of every model that checks outside data."""

from contextlib import suppress
from typing import Any, cast

from pydantic import BaseModel, GetCoreSchemaHandler
from pydantic_core import CoreSchema


def _stop_at_first_error(node: Any, handler: GetCoreSchemaHandler, seen: set[int]) -> None:
    if not isinstance(node, dict | list | tuple) or id(node) in seen:
        return
    seen.add(id(node))
    if isinstance(node, dict):
        if node.get("type") in ("list", "set", "tuple", "dict"):
            node["fail_fast"] = True
        if node.get("type") == "definition-ref":
            # A model that holds itself is not defined yet, and is marked when it is.
            with suppress(LookupError):
                _stop_at_first_error(handler.resolve_ref_schema(cast(CoreSchema, node)), handler, seen)
        node = [child for key, child in node.items() if key not in ("default", "metadata")]
    for child in node:
        _stop_at_first_error(child, handler, seen)


class FailsFast(BaseModel):
    """Each of its lists is checked up to the first bad item.

    Otherwise a file with a wrong field name gets an error for each of a million items, and those take gigabytes.
    """

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        schema = handler(source)
        _stop_at_first_error(schema, handler, set())
        return schema

    def model_post_init(self, context: Any, /) -> None:
        """A thread that checks a long list keeps the interpreter's lock until it has some Python to call."""
