"""Schemas that every provider takes."""

import random

import pytest
from jsonschema import Draft202012Validator
from pydantic import BaseModel
from support.model_client import ask

from scrubjay.models.schemas import Unportable, portable
from scrubjay.testing import ScriptedModel

TEXT, NUMBER = {"type": "string"}, {"type": "number"}


class Folder(BaseModel):
    name: str
    corner: tuple[int, str] | None = None
    children: list["Folder"] = []


def form(kind, **fields):
    return {"properties": {"kind": {"const": kind}, **fields}, "required": ["kind", *fields]}


def test_a_choice_at_the_top_becomes_one_object_that_explains_it():
    assert portable({"type": "object", "oneOf": [form("card", number=TEXT), form("cash", amount=NUMBER)]}) == {
        "type": "object",
        "description": 'Give the arguments of one of these forms: (kind = "card", number) or (kind = "cash", amount).',
        "properties": {
            "kind": {"anyOf": [{"type": "string", "enum": [each]} for each in ("card", "cash")]},
            "number": TEXT,
            "amount": NUMBER,
        },
        "required": ["kind"],
    }


def test_limits_that_break_grammars_become_words():
    given = {
        "properties": {"maxLength": {"type": "string", "description": "A code.", "maxLength": 2000, "pattern": "a"}}
    }
    assert portable(given)["properties"] == {
        "maxLength": TEXT | {"description": 'A code. (pattern: "a", maxLength: 2000)'}
    }


@pytest.mark.parametrize(
    ("schema", "reason"),
    [
        ({"type": "array"}, "not an object"),
        ({"anyOf": [TEXT, NUMBER]}, "not an object"),
        ({"properties": {"a": {"$ref": "https://example.com/a.json"}}}, "leads to nothing"),
        ({"properties": {"a": {"$ref": "#/$defs/gone"}}}, "leads to nothing"),
        ({"properties": ["a"]}, "not a valid"),
        (
            {"$ref": "#/$defs/0"}
            | {
                "$defs": {
                    str(n): {"properties": {x: {"$ref": f"#/$defs/{(n + 1) % 40}"} for x in "ab"}} for n in range(40)
                }
            },
            "over 2000 parts",
        ),
    ],
)
def test_what_cannot_be_offered_says_why(schema, reason):
    with pytest.raises(Unportable, match=reason):
        portable(schema)


def random_schema(rng, depth):
    """A schema, and a value that fits it."""
    kind = rng.choice(
        ["text", "number", "any", "const", *["object", "list", "tuple", "choice", "all", "ref"] * bool(depth)]
    )
    parts = [random_schema(rng, depth - 1) for _ in range(2)] if depth else []
    schemas, values = [each[0] for each in parts], [each[1] for each in parts]
    match kind:
        case "text":
            return {"type": rng.choice(["string", ["string", "null"]]), "maxLength": 5000, "format": "email"}, "a@b.c"
        case "number":
            return {"type": "integer", "minimum": 1, "exclusiveMaximum": 9}, 3
        case "any":
            return rng.choice([(True, 1), ({}, "a"), ({"type": "array"}, [1])])
        case "const":
            return {"const": "a"}, "a"
        case "object":
            fields = {"properties": dict(zip("ab", schemas, strict=True)), "required": ["a"]}
            return fields | {"type": "object", "additionalProperties": False}, dict(zip("ab", values, strict=True))
        case "list":
            return {"type": "array", "items": schemas[0], "maxItems": 3000}, values[:1]
        case "tuple":
            return {"type": "array", "prefixItems": schemas}, values
        case "choice":
            return {"anyOf": schemas}, rng.choice(values)
        case "all":
            return {"allOf": [form("x", a=schemas[0]), form("x", b=schemas[1])]}, {
                "kind": "x",
                "a": values[0],
                "b": values[1],
            }
    return {"$ref": "#/$defs/tree", "description": "A tree."}, {"next": {"next": {"next": {}}}}


async def test_any_schema_is_taken_by_every_wire_and_allows_what_it_allowed():
    tree = {"type": "object", "properties": {"next": {"$ref": "#/$defs/tree"}}}
    made = [portable(Folder.model_json_schema()), portable({})]
    for seed in range(120):
        rng = random.Random(seed)
        (one, value), (other, _) = random_schema(rng, 3), random_schema(rng, 2)
        forms = [form("a", field=one), form("b", field=other, more=TEXT)]
        schema = rng.choice([forms[0], {"oneOf": forms}, {"allOf": forms[:1]}]) | {"$defs": {"tree": tree}}
        made.append(portable(schema))
        for each in (schema, made[-1]):
            Draft202012Validator.check_schema(each)
            assert Draft202012Validator(each).is_valid({"kind": "a", "field": value}), seed
        assert not any(word in str(made[-1]) for word in ("'$ref'", "'maxLength'", "'oneOf'", "'allOf'", "'const'")), (
            seed
        )
    tools = [{"type": "function", "function": {"name": f"t{n}", "parameters": each}} for n, each in enumerate(made)]
    with ScriptedModel() as server:
        server.respond = lambda _: "Fine"
        for api in ("chat", "responses", "anthropic"):
            await ask(server, tools=tools, model_api=api)
    assert not server.refused


async def test_the_bounds_of_a_64_bit_integer_as_javascript_rounds_them_do_not_stop_all_chat():
    amount = {"type": "integer", "minimum": -9223372036854776000, "maximum": 100}
    parameters = portable({"properties": {"amount": amount}})
    with ScriptedModel() as server:
        server.script("Hello")
        await ask(server, tools=[{"type": "function", "function": {"name": "pay", "parameters": parameters}}])
    assert parameters["properties"]["amount"] == {"type": "integer", "maximum": 100}
    with pytest.raises(Unportable, match="64"):
        portable({"properties": {"amount": {"enum": [10**30]}}})


@pytest.mark.parametrize(
    ("schema", "value"),
    [
        ({"type": "object", "patternProperties": {"^x-": TEXT}, "additionalProperties": False}, {"x-id": "1"}),
        ({"type": "array", "prefixItems": [TEXT], "items": NUMBER}, ["sum", 1, 2]),
    ],
)
def test_what_the_original_allows_is_not_forbidden(schema, value):
    Draft202012Validator(schema).validate(value)
    Draft202012Validator(portable({"properties": {"a": schema}})).validate({"a": value})


def test_an_empty_enum_is_dropped():
    assert portable({"properties": {"size": {"type": "string", "enum": []}}})["properties"] == {
        "size": {"type": "string"}
    }
