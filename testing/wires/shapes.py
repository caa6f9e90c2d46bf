"""Checks the fields of a JSON object, and refuses in a provider's words."""

from dataclasses import dataclass
from typing import Any

from ..answers import Refusal

# The type of each field, or a tuple of the values that it may have. A name that ends in "?" is optional.
Shape = dict[str, Any]


def anything(names: str) -> Shape:
    """Optional fields whose values are not checked."""
    return {f"{name}?": object for name in names.split()}


@dataclass(frozen=True)
class Wording:
    missing: str
    unknown: str
    invalid: str

    def check(self, value: Any, where: str, shape: Shape) -> None:
        if not isinstance(value, dict):
            raise Refusal(self.invalid.format(path=where, expected="an object"), code="invalid_type", param=where)
        for name, kind in shape.items():
            key = name.removesuffix("?")
            path, given = f"{where}.{key}".lstrip("."), value.get(key)
            if given is None:
                if key == name:
                    raise Refusal(self.missing.format(path=path), code="missing_required_parameter", param=path)
            elif not (given in kind if isinstance(kind, tuple) else isinstance(given, kind)):
                expected = f"one of {list(kind)}" if isinstance(kind, tuple) else getattr(kind, "__name__", kind)
                raise Refusal(self.invalid.format(path=path, expected=expected), code="invalid_value", param=path)
        for key in value:
            if key not in shape and f"{key}?" not in shape:
                path = f"{where}.{key}".lstrip(".")
                raise Refusal(self.unknown.format(path=path), code="unknown_parameter", param=path)

    def check_tagged(self, value: Any, where: str, shapes: dict[str, Shape]) -> None:
        """Check an object against the shape that its `type` names."""
        self.check(value, where, {"type": tuple(shapes), **shapes.get(value.get("type"), {})})


OPENAI = Wording(
    "Missing required parameter: '{path}'.",
    "Unknown parameter: '{path}'.",
    "Invalid value for '{path}': expected {expected}.",
)
ANTHROPIC = Wording(
    "{path}: Field required", "{path}: Extra inputs are not permitted", "{path}: Input should be {expected}"
)
