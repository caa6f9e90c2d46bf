"""What the client sends, and how it adapts to an endpoint."""

import json
import random

import pytest
from pydantic import BaseModel
from support.model_client import after, ask, chat_model, chunk, failure, fragment, said

from scrubjay.models import ModelError
from scrubjay.testing import ScriptedModel, call, fail, raw, reply

HI = [said("user", "Hi")]
SIGNATURE = {"google": {"thought_signature": "c2ln"}}


class Facts(BaseModel):
    facts: list[str]


@pytest.fixture
def server():
    with ScriptedModel() as model:
        yield model


async def test_the_settings_reach_the_request(server):
    server.script("Hello", "Hello")
    await ask(server)
    await ask(server, temperature=0, max_reply_tokens=99, extra_body={"top_k": 3, "stream_options": None})
    plain, tuned = (request.body for request in server.requests)
    assert plain.keys() == {"model", "messages", "stream", "stream_options"}
    assert tuned == {"model": "main", "messages": plain["messages"], "stream": True} | {
        "temperature": 0,
        "max_tokens": 99,
        "top_k": 3,
    }


@pytest.mark.parametrize("field", ["reasoning_content", "reasoning"])
async def test_private_fields_go_back_after_a_restart_but_never_to_another_model(server, field):
    details = [
        {"type": "reasoning.text", "index": 0, **each} for each in ({"text": "Hm"}, {"text": "m", "signature": "s"})
    ]
    server.script(
        raw(
            *(chunk(**{field: each["text"]}, reasoning_details=[each]) for each in details),
            fragment("send", "{}", extra_content=SIGNATURE),
            chunk("tool_calls", extra_content=SIGNATURE),
        ),
        *["Done"] * 2,
    )
    stored = json.loads(json.dumps(after(await ask(server))))
    await ask(server, stored)
    sent = server.requests[-1].messages[2]
    assert (sent[field], sent["extra_content"], sent["tool_calls"][0]["extra_content"]) == ("Hmm", SIGNATURE, SIGNATURE)
    assert sent["reasoning_details"] == [{**details[1], "text": "Hmm"}]

    await ask(server, stored, model="another")
    with ScriptedModel() as elsewhere:
        elsewhere.script("Done")
        await ask(elsewhere, stored)
    for sent in (server.requests[-1].messages[2], elsewhere.requests[0].messages[2]):
        assert sent.keys() == {"role", "content", "tool_calls"}
        assert sent["tool_calls"][0].keys() == {"id", "type", "function"}


async def test_an_endpoint_that_demands_reasoning_takes_over_another_models_call(server):
    server.script(reply(reasoning="Private", calls=[call("send")]), "Done", "Done")
    stored = after(await ask(server))
    server.require_reasoning = True
    await ask(server, stored)
    assert not server.refused
    assert (await ask(server, stored, model="another")).content == "Done"
    assert "Private" not in json.dumps(server.requests[-1].body)


@pytest.mark.parametrize(
    ("complaint", "satisfied"),
    [
        (
            "Function call is missing a thought_signature in functionCall parts.",
            lambda messages: "extra_content" in messages[2]["tool_calls"][0],
        ),
        ("property 'reasoning_content' is unsupported", lambda messages: "reasoning_content" not in messages[2]),
        ("Unexpected role 'user' after role 'tool'", lambda messages: messages[-2]["role"] == "assistant"),
        ("System role not supported", lambda messages: messages[0] == {"role": "user", "content": "Be brief.\n\nHi"}),
    ],
)
async def test_a_complaint_about_the_messages_is_met(server, complaint, satisfied):
    server.script(reply(reasoning="Hmm", calls=[call("send")]))
    stored = [*after(await ask(server)), said("user", "Well?")]
    server.respond = lambda request: "Done" if satisfied(request.messages) else fail(400, complaint)
    assert (await ask(server, stored, model_retries=0)).content == "Done"
    assert len(server.requests) == 3


async def test_refused_parameters_are_replaced_once_and_remembered(server):
    server.unsupported = ["stream_options", "max_tokens"]
    server.script("One", "Two")
    async with chat_model(server, max_reply_tokens=50, model_retries=0) as model:
        assert [(await model.reply("", HI, [])).content for _ in range(2)] == ["One", "Two"]
    assert len(server.refused) == 2
    assert server.requests[1].body["max_completion_tokens"] == 50


async def test_a_guess_that_did_not_help_is_forgotten(server):
    answers = [fail(400, "No."), fail(400, "No."), fail(400, "No."), {"facts": []}]
    server.on_structured("Facts", lambda request: answers.pop(0))
    async with chat_model(server) as model:
        with pytest.raises(ModelError, match=r"No\."):
            await model.structured("", "Hi", Facts)
        await model.structured("", "Hi", Facts)
    assert server.structured_requests[-1].body["response_format"]["type"] == "json_schema"


async def test_a_complaint_that_never_ends_is_an_error(server):
    server.respond = lambda request: fail(400, "stream_options are wrong, and roles must alternate")
    assert (await failure(server)).code == "model_bad_request"
    # The roles do alternate, so only the first complaint leads to another request.
    assert len(server.requests) == 2


async def test_any_transcript_suits_a_strict_template_and_loses_no_text(server):
    server.alternate_roles = True
    server.respond = lambda request: "Fine"
    async with chat_model(server, model_retries=0) as model:
        for seed in range(80):
            rng, messages = random.Random(seed), []
            for n in range(rng.randrange(8)):
                kind, text = rng.choice(["user", "assistant", "empty", "call"]), f"<{n}>"
                if kind == "call":
                    calls = [{"id": f"c{n}", "name": "f", "args": {}}]
                    messages.append(said("assistant", rng.choice(["", text]), tool_calls=calls))
                    messages.append(said("tool", rng.choice(["", text]), call_id=f"c{n}"))
                else:
                    messages.append(said("assistant", "") if kind == "empty" else said(kind, text))
            await model.reply("System", [*messages, *HI], [])
            request = server.requests[-1]
            assert [each["role"] for each in request.messages].count("system") == 1, seed
            assert all(each["content"] in request.text for each in messages), seed
    assert len(server.refused) == 1


async def test_a_lone_surrogate_in_the_prompt_is_sent_replaced(server):
    server.script("Fine")
    await ask(server, [said("user", "a\ud800b")])
    assert server.requests[0].last_user_text == "a\ufffdb"


@pytest.mark.parametrize(
    ("unsupported", "last_format"),
    [([], "json_schema"), (["json_schema"], "json_object"), (["json_schema", "json_object"], None)],
)
async def test_structured_answers_come_whatever_format_is_refused(server, unsupported, last_format):
    server.unsupported = unsupported
    server.on_structured("Facts", {"facts": ["花生"]})
    async with chat_model(server) as model:
        for _ in range(2):
            assert await model.structured("Extract.", "Hi", Facts) == Facts(facts=["花生"])
    assert len(server.refused) == len(unsupported)
    assert server.structured_requests[-1].body.get("response_format", {}).get("type") == last_format


@pytest.mark.parametrize(
    "wrapping",
    [
        "```json\n%s\n```",
        '<think>{"facts": []}</think>%s',
        '{"facts": []}, no.</think>\n%s',
        "Here {x}:\n```json\n%s``` Done}",
    ],
)
async def test_json_is_found_among_fences_and_thoughts(server, wrapping):
    server.on_structured("Facts", wrapping % json.dumps({"facts": ["a </think> ```json\n{}", "\0"]}))
    async with chat_model(server) as model:
        assert (await model.structured("", "Hi", Facts)).facts == ["a </think> ```json\n{}", "\ufffd"]
    assert len(server.structured_requests) == 1


async def test_a_wrong_shape_is_corrected_once(server):
    answers = [{"facts": 3}, {"facts": ["a"]}, '{"outer": {"facts": []}', "I cannot."]
    server.on_structured("Facts", lambda request: answers.pop(0))
    async with chat_model(server) as model:
        assert (await model.structured("", "Hi", Facts)).facts == ["a"]
        assert "facts: Input should be a valid array" in server.structured_requests[1].last_user_text
        with pytest.raises(ModelError, match="no valid Facts"):
            await model.structured("", "Hi", Facts)
