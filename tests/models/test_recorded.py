"""Answers of the real llama.cpp (xllamacpp, with SmolLM3-3B as Q4_0), replayed byte for byte through the client."""

from pathlib import Path

import pytest
from pydantic import BaseModel
from support.model_client import Heard, ask, chat_model, failure, schemas

from scrubjay.testing import ScriptedModel, raw

RECORDED = Path(__file__).with_name("recorded")


@pytest.fixture
def server():
    with ScriptedModel() as model:
        yield model


def recorded(name, **response):
    """In pieces that end anywhere, also within a character."""
    data = (RECORDED / name).read_bytes()
    return raw(*(data[start : start + 7] for start in range(0, len(data), 7)), **response)


@pytest.mark.parametrize(
    ("name", "text", "tokens"),
    [
        ("english.sse", "The capital of France is Paris.", (27, 3, 8)),
        ("chinese.sse", "中国的首都是北京。", (26, 11, 7)),
    ],
)
async def test_text_arrives_with_its_usage(server, name, text, tokens):
    server.script(recorded(name))
    heard = Heard()
    answer = await ask(server, listener=heard)
    assert heard.shown == answer.content == text
    assert tuple(answer.usage[f"{kind}_tokens"] for kind in ("input", "cached", "output")) == tokens


@pytest.mark.parametrize(("name", "cities"), [("call.sse", ["Hangzhou"]), ("parallel_calls.sse", ["Paris", "Rome"])])
async def test_calls_are_put_together(server, name, cities):
    server.script(recorded(name))
    answer = await ask(server, tools=schemas("weather"))
    assert [(call["name"], call["args"]) for call in answer.tool_calls] == [("weather", {"city": c}) for c in cities]
    assert len({call["id"] for call in answer.tool_calls}) == len(cities)
    assert answer.content == ""


async def test_a_call_left_as_text_by_the_models_own_template_counts(server):
    server.script(recorded("call_as_text.sse"))
    heard = Heard()
    answer = await ask(server, listener=heard, tools=schemas("weather"))
    [call] = answer.tool_calls
    assert (call["name"], call["args"], call["from_text"]) == ("weather", {"city": "Paris"}, True)
    assert heard.shown.strip() == answer.content.strip() == ""


async def test_reasoning_is_kept_apart_from_the_text(server):
    server.script(recorded("reasoning.sse"))
    heard = Heard()
    answer = await ask(server, listener=heard)
    assert heard.shown == answer.content == "4"
    assert heard.thoughts.strip() == answer.reasoning.strip() == "Okay, let's... The answer is 4."


async def test_an_answer_to_a_schema_is_parsed(server):
    class Home(BaseModel):
        city: str

    server.on_structured("Home", lambda _: recorded("schema.sse"))
    async with chat_model(server) as model:
        assert await model.structured("Be brief.", "I live in 杭州.", Home) == Home(city="杭州")


async def test_a_reply_that_reaches_the_length_limit_is_an_error(server):
    server.script(recorded("length.sse"))
    assert (await failure(server)).code == "reply_too_long"


async def test_a_full_context_is_reported_with_its_size(server):
    server.script(recorded("overflow.json", status=400, content_type="application/json; charset=utf-8"))
    error = await failure(server)
    assert (error.code, error.limit) == ("context_overflow", 8192)
