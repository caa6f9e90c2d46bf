"""The JSON Schemas that OpenAI and Anthropic refuse, for tools and for structured output."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import orjson

from ..answers import Refusal
from ..request import Request

Schema = dict[str, Any]

OPENAI_NAME = re.compile(r"[a-zA-Z0-9_-]{1,64}")
_FORMATS = {"date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid"}
_NOT_IN_STRICT_MODE = {"oneOf", "allOf", "not", "if", "then", "else", "dependentRequired", "dependentSchemas"}
_NOT_FOR_CLAUDE = {"oneOf", "not", "minLength", "maxLength", "maxItems", "uniqueItems", "multipleOf"}
_NOT_FOR_CLAUDE |= {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"}


def check_for_openai(request: Request) -> None:
    """The tools and the response format, on either of OpenAI's wires."""
    _check_openai_tools(orjson.dumps(request.tools))
    if named := request.response_format.get("json_schema"):
        if not OPENAI_NAME.fullmatch(named["name"]):
            raise Refusal(f"Illegal response_format name {named['name']!r}.", code="invalid_value")
        if fault := next(_openai_faults(named["schema"], named.get("strict")), None):
            message = f"Invalid schema for response_format '{named['name']}': {fault}"
            raise Refusal(message, code="invalid_json_schema", param="response_format")


# An agent sends the same tools with every request, and a load test should not wait for them to be checked again.
@lru_cache(maxsize=32)
def _check_openai_tools(encoded: bytes) -> None:
    functions = [tool["function"] for tool in orjson.loads(encoded)]
    if len(functions) > 128:
        expected = f"Expected an array with maximum length 128, but got an array with length {len(functions)} instead."
        raise Refusal(f"Invalid 'tools': array too long. {expected}", code="array_above_max_length", param="tools")
    if len({each["name"] for each in functions}) < len(functions):
        raise Refusal("Tool names must be unique.")
    for index, function in enumerate(functions):
        name, schema = function["name"], function.get("parameters")
        if not OPENAI_NAME.fullmatch(name):
            raise Refusal(f"Illegal tool name {name!r}.", code="invalid_value", param=f"tools[{index}].name")
        if schema and (fault := next(_openai_faults(schema, function.get("strict")), None)):
            message = f"Invalid schema for function '{name}': {fault}"
            raise Refusal(message, code="invalid_function_parameters", param=f"tools[{index}].parameters")


def _openai_faults(root: Schema, strict: bool | None) -> Iterator[str]:
    if root.get("type") != "object":
        yield f"""schema must be a JSON Schema of 'type: "object"', got 'type: "{root.get("type")}"'."""
    if root.keys() & {"oneOf", "anyOf", "allOf", "enum", "const", "not"}:
        keywords = "'oneOf'/'anyOf'/'allOf'/'enum'/'const'/'not'"
        yield f"schema must have type 'object' and not have {keywords} at the top level."
    for path, schema in _walk(root):
        if _is(schema, "array") and "items" not in schema:
            yield f"In context={path}, array schema missing items."
        if strict:
            yield from (f"In context={path}, {fault}" for fault in _strict_faults(schema))


def _strict_faults(schema: Schema) -> Iterator[str]:
    for keyword in sorted(schema.keys() & _NOT_IN_STRICT_MODE):
        yield f"'{keyword}' is not permitted."
    if "$ref" in schema and len(schema) > 1:
        yield f"$ref cannot have keywords {schema.keys() - {'$ref'}}."
    if not schema.keys() & {"type", "anyOf", "$ref"}:
        yield "schema must have a 'type' key."
    if "format" in schema and schema["format"] not in _FORMATS:
        yield f"'{schema['format']}' is not a valid format."
    if _is(schema, "object") and schema.get("additionalProperties") is not False:
        yield "'additionalProperties' is required to be supplied and to be false."
    for name in _optional(schema):
        yield f"'required' must be an array including every key in properties. Missing '{name}'."


@lru_cache(maxsize=256)
def check_claude_tool(encoded: bytes, where: str) -> None:
    # Imported here because it is slow to load, and only this wire needs it.
    from jsonschema import Draft202012Validator

    schema = orjson.loads(encoded)
    if schema.get("type") != "object":
        raise Refusal(f"{where}.type: Input should be 'object'")
    if schema.keys() & {"oneOf", "anyOf", "allOf"}:
        raise Refusal(f"{where}: input_schema does not support oneOf, allOf, or anyOf at the top level")
    if not all(re.fullmatch(r"[a-zA-Z0-9_.-]{1,64}", name) for name in schema.get("properties") or ()):
        raise Refusal(f"{where}.properties: Property keys should match pattern '^[a-zA-Z0-9_.-]{{1,64}}$'")
    if not Draft202012Validator(Draft202012Validator.META_SCHEMA).is_valid(schema):
        raise Refusal(f"{where}: JSON schema is invalid. It must match JSON Schema draft 2020-12")


def check_claude_grammars(schemas: dict[str, Schema]) -> None:
    """The output format and the strict tools, by their place in the request. They share their limits."""
    for where, root in schemas.items():
        if fault := next(_claude_faults(root), None):
            raise Refusal(f"{where}: {fault}")
    parts = [schema for root in schemas.values() for _, schema in _walk(root)]
    if (optional := sum(len(_optional(schema)) for schema in parts)) > 24:
        raise Refusal(f"Schemas contains too many optional parameters ({optional}). The limit is 24.")
    if (unions := sum("anyOf" in schema or isinstance(schema.get("type"), list) for schema in parts)) > 16:
        raise Refusal(f"Schemas contains too many parameters with union types ({unions}). The limit is 16.")


def _claude_faults(root: Schema) -> Iterator[str]:
    for _, schema in _walk(root):
        kind = schema.get("type")
        for keyword in sorted(schema.keys() & _NOT_FOR_CLAUDE):
            yield f"For '{kind}' type, property '{keyword}' is not supported"
        if schema.get("minItems", 0) > 1:
            yield "For 'array' type, 'minItems' values other than 0 or 1 are not supported"
        if "format" in schema and schema["format"] not in {*_FORMATS, "uri"}:
            yield f"For 'string' type, format '{schema['format']}' is not supported"
        if "anyOf" in schema and schema.keys() & {"type", "properties"}:
            yield "'anyOf' is not supported beside 'type' or 'properties'"
        if _is(schema, "object") and schema.get("additionalProperties") is not False:
            yield "For 'object' type, 'additionalProperties' must be explicitly set to false"
    if _is_recursive(root, root, ("#",)):
        yield "Recursive schemas are not supported"


def _is_recursive(schema: Schema, root: Schema, within: tuple[str, ...]) -> bool:
    used = {key: value for key, value in schema.items() if key not in ("$defs", "definitions")}
    for reference in {part["$ref"] for _, part in _walk(used) if "$ref" in part}:
        target = root
        for key in reference.split("/")[1:]:
            target = target[key]
        if reference in within or _is_recursive(target, root, (*within, reference)):
            return True
    return False


def _walk(schema: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Schema]]:
    """A schema and all those inside it."""
    if not isinstance(schema, dict):
        return
    yield path, schema
    for keyword in ("properties", "$defs", "definitions"):
        for name, part in (schema.get(keyword) or {}).items():
            yield from _walk(part, (*path, keyword, name))
    for keyword in ("anyOf", "oneOf", "allOf", "prefixItems"):
        for index, part in enumerate(schema.get(keyword, ())):
            yield from _walk(part, (*path, keyword, str(index)))
    for keyword in ("items", "additionalProperties"):
        yield from _walk(schema.get(keyword), (*path, keyword))


def _is(schema: Schema, kind: str) -> bool:
    given = schema.get("type")
    return kind in given if isinstance(given, list) else kind == given


def _optional(schema: Schema) -> list[str]:
    return [name for name in schema.get("properties") or () if name not in schema.get("required", ())]
