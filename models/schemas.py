"""JSON Schemas in the subset that every provider, and llama.cpp's grammar, takes.

A portable schema only guides the model. It may allow more than the original, against which a call is still checked.
"""

import json
from typing import Any
from urllib.parse import unquote

import orjson

# Providers refuse a longer list.
MOST_TOOLS = 128

_BOUNDS = ("minimum", "maximum")
# These break a provider or a grammar for some values, so the model reads them in the description.
_AS_WORDS = (
    *("pattern", "format", "minLength", "maxLength", "minItems", "maxItems", "uniqueItems"),
    *("exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
)
# Inlining references can grow a schema without bound.
_MOST_PARTS = 2000


class Unportable(Exception):
    """The message says why no model could be offered this schema."""


def portable(parameters: dict[str, Any]) -> dict[str, Any]:
    """A tool's parameters as one plain object schema, without references."""
    try:
        schema = _Simplifier(parameters).simplify(parameters, ("#",))
    except (AttributeError, TypeError, RecursionError):
        raise Unportable("it is not a valid JSON Schema") from None
    if options := schema.pop("anyOf", None):
        schema = _one_object(schema, options)
    if schema.get("type", "object") != "object":
        raise Unportable("its arguments are not an object")
    schema.pop("enum", None)
    try:
        orjson.dumps(schema)
    except TypeError as error:
        raise Unportable(f"it holds a value that cannot be sent ({error})") from None
    return {"type": "object", "properties": {}} | schema


def closed(schema: Any) -> Any:
    """An answer's schema as strict structured output wants it: every field is required, and no other is allowed."""

    def close(part: dict[str, Any]) -> dict[str, Any]:
        part = {name: value for name, value in part.items() if name not in (*_BOUNDS, "default")}
        if "anyOf" in part:
            part["anyOf"] = [close(option) for option in part["anyOf"]]
        if "items" in part:
            part["items"] = close(part["items"])
        if part.get("type") == "object":
            fields = {name: close(field) for name, field in part.get("properties", {}).items()}
            part |= {"properties": fields, "required": list(fields), "additionalProperties": False}
        return part

    return {"title": schema["title"]} | close(portable(schema))


class _Simplifier:
    def __init__(self, root: dict[str, Any]) -> None:
        self._root = root
        self._parts = 0

    def simplify(self, schema: Any, within: tuple[str, ...]) -> dict[str, Any]:
        """`within` has the references that led here."""
        self._parts += 1
        if self._parts > _MOST_PARTS:
            raise Unportable(f"it has over {_MOST_PARTS} parts once its references are followed")
        if isinstance(schema, bool):
            return {}
        parts = [self.simplify(part, within) for part in schema.get("allOf", ())]
        if reference := schema.get("$ref"):
            target = self._resolve(reference)
            # A type that contains itself is spelled out once.
            again = {"type": target.get("type", "object")} if reference in within else None
            parts.insert(0, self.simplify(again or target, (*within, reference)))
        simple: dict[str, Any] = {}
        for part in (*parts, self._own_keywords(schema, within)):
            simple = _both(simple, part)
        return _tidy(simple)

    def _own_keywords(self, schema: dict[str, Any], within: tuple[str, ...]) -> dict[str, Any]:
        own = {name: schema[name] for name in ("type", "description", "enum") if name in schema}
        # A wider bound only spells out the range of a number type, often rounded past 64 bits.
        own |= {
            name: schema[name]
            for name in _BOUNDS
            if isinstance(schema.get(name), int | float) and abs(schema[name]) < 2**53
        }
        if schema.get("default") is not None:
            own["default"] = schema["default"]
        if "const" in schema:
            own["enum"] = [schema["const"]]
        if "properties" in schema:
            own["properties"] = {name: self.simplify(part, within) for name, part in schema["properties"].items()}
        if isinstance(schema.get("required"), list):
            own["required"] = schema["required"]
        if (others := schema.get("additionalProperties")) is not None and "patternProperties" not in schema:
            own["additionalProperties"] = others if isinstance(others, bool) else self.simplify(others, within)
        if options := schema.get("anyOf") or schema.get("oneOf"):
            own["anyOf"] = [self.simplify(option, within) for option in options]
        notes = {name: schema[name] for name in _AS_WORDS if schema.get(name) is not None}
        items = schema.get("items")
        if places := schema.get("prefixItems") or (items if isinstance(items, list) else None):
            kinds = [self.simplify(place, within) for place in places]
            own["items"] = _any_of([*kinds, self.simplify(items, within)] if isinstance(items, dict) else kinds)
            notes["in this order"] = [kind.get("type", "any") for kind in kinds]
        elif isinstance(items, dict):
            own["items"] = self.simplify(items, within)
        if notes:
            listed = ", ".join(f"{name}: {json.dumps(value, ensure_ascii=False)}" for name, value in notes.items())
            own["description"] = f"{own.get('description', '')} ({listed})".strip()
        return own

    def _resolve(self, reference: str) -> Any:
        target: Any = self._root
        try:
            if reference != "#" and not reference.startswith("#/"):
                raise LookupError
            for step in unquote(reference).split("/")[1:]:
                step = step.replace("~1", "/").replace("~0", "~")
                target = target[int(step) if isinstance(target, list) else step]
        except (LookupError, ValueError):
            raise Unportable(f"its $ref {reference[:100]!r} leads to nothing within the schema") from None
        return target


def _both(one: dict[str, Any], other: dict[str, Any]) -> dict[str, Any]:
    merged = one | other
    if "properties" in one and "properties" in other:
        fields = one["properties"]
        merged["properties"] = fields | {
            name: fields.get(name, {}) | part for name, part in other["properties"].items()
        }
    if "required" in one and "required" in other:
        merged["required"] = list(dict.fromkeys(one["required"] + other["required"]))
    return merged


def _tidy(schema: dict[str, Any]) -> dict[str, Any]:
    """Each part has either one type or a choice of parts, and an array says what it holds."""
    kind = schema.get("type") or ("object" if "properties" in schema else "array" if "items" in schema else None)
    note = {"description": schema["description"]} if "description" in schema else {}
    rest = {name: value for name, value in schema.items() if name not in ("anyOf", "type", "description")}
    if rest.get("enum") == []:
        del rest["enum"]  # providers refuse it; the tool's own schema still checks the call
    if "anyOf" in schema:
        shared = rest | ({"type": kind} if kind else {})
        return note | _any_of([_tidy(_both(shared, option)) for option in schema["anyOf"]])
    if isinstance(kind, list):
        return note | _any_of([{"type": each} if each == "null" else _tidy(rest | {"type": each}) for each in kind])
    if kind is None and rest.get("enum") and all(isinstance(value, str) for value in rest["enum"]):
        kind = "string"
    if kind == "array":
        rest.setdefault("items", {})
    if kind == "object" and "required" in rest:
        rest["required"] = [name for name in rest["required"] if name in rest.get("properties", {})]
    return ({"type": kind} if kind else {}) | note | rest


def _any_of(options: list[dict[str, Any]]) -> dict[str, Any]:
    flat = [each for option in options for each in option.get("anyOf", [option])]
    distinct = list({json.dumps(option, sort_keys=True): option for option in flat}.values())
    return distinct[0] if len(distinct) == 1 else {"anyOf": distinct}


def _one_object(schema: dict[str, Any], options: list[dict[str, Any]]) -> dict[str, Any]:
    """Providers refuse a choice at the top, so it becomes one object with every field and a sentence on the choice."""
    options = [option for option in options if option.get("type", "object") == "object"]
    if not options:
        raise Unportable("its arguments are not an object")
    kinds: dict[str, list[dict[str, Any]]] = {}
    for option in options:
        for name, part in option.get("properties", {}).items():
            kinds.setdefault(name, []).append(part)
    always = [name for name in kinds if all(name in option.get("required", ()) for option in options)]
    forms = dict.fromkeys(map(_form, options))
    choice = "Give the arguments of one of these forms: " + " or ".join(f"({form})" for form in forms) + "."
    description = f"{schema.get('description', '')} {choice}".strip()
    properties = {name: _any_of(parts) for name, parts in kinds.items()}
    return {"description": description, "properties": properties, "required": always}


def _form(option: dict[str, Any]) -> str:
    """The required fields, with the value of each that has only one, as in `kind = "card", number`."""
    words = []
    for name in option.get("required", ()):
        values = option.get("properties", {}).get(name, {}).get("enum", ())
        words.append(f"{name} = {json.dumps(values[0], ensure_ascii=False)}" if len(values) == 1 else name)
    return ", ".join(words)
