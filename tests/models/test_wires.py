"""Every wire against the strict scripted server, and the choice among them."""

import json
from contextlib import asynccontextmanager

import pytest
from langchain_anthropic import ChatAnthropic
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_openai import ChatOpenAI
from support.model_client import Heard, Settings, after, ask, chat_model, chunk, failure, said, schemas

from scrubjay.infra.errors import SetupError
from scrubjay.infra.settings.models import choose_model
from scrubjay.memory.prompts import Extraction
from scrubjay.memory.summary_prompts import Summary
from scrubjay.models import ContentFiltered, ContextOverflow, ModelError, open_models
from scrubjay.models.wires.choice import likely_apis
from scrubjay.nodes.respond import Review
from scrubjay.testing import ScriptedModel, call, fail, raw, reply

HI = [said("user", "Hi")]
TOOLS = schemas("send", "ping")
THINKING = {"type": "adaptive", "display": "summarized"}
SIGNING = ["responses", "anthropic", "langchain responses", "langchain anthropic"]
WIRES = ["chat", "langchain chat", *SIGNING]


@pytest.fixture
def server():
    with ScriptedModel(api_key="key") as model:
        yield model


def settings_for(server, wire, name="main"):
    shared = {"model": name, "api_key": "key", "max_retries": 0}
    match wire:
        case "langchain chat":
            return {"model": ChatOpenAI(base_url=server.url, stream_usage=True, **shared)}
        case "langchain responses":
            return {"model": ChatOpenAI(base_url=server.url, reasoning={"summary": "auto"}, store=False, **shared)}
        case "langchain anthropic":
            return {"model": ChatAnthropic(base_url=server.url.removesuffix("/v1"), thinking=THINKING, **shared)}
    extra = {"thinking": THINKING} if wire == "anthropic" else {}
    return {"model": name, "model_api": wire, "model_api_key": "key", "extra_body": extra}


@asynccontextmanager
async def over(server, wire, **changes):
    async with chat_model(server, **settings_for(server, wire) | {"model_retries": 0} | changes) as model:
        yield model


def stored(messages):
    """As Postgres gives them back, with keys in an order of its own."""
    return json.loads(json.dumps(messages), object_pairs_hook=lambda pairs: dict(reversed(pairs)))


@pytest.mark.parametrize("wire", WIRES)
async def test_text_reasoning_calls_and_usage_arrive(server, wire):
    server.script(reply("Sure, 好的", reasoning="They want mail.", calls=[call("send", to="李", n=1), call("ping")]))
    heard = Heard()
    async with over(server, wire) as model:
        answer = await model.reply("Be brief.", HI, TOOLS, heard)
    assert heard.shown == answer.content == "Sure, 好的"
    # LangChain's class for Chat Completions drops reasoning itself.
    assert heard.thoughts == answer.reasoning == ("" if wire == "langchain chat" else "They want mail.")
    assert [(each["name"], each["args"]) for each in answer.tool_calls] == [
        ("send", {"to": "李", "n": 1}),
        ("ping", {}),
    ]
    assert answer.usage["input_tokens"] == server.requests[0].tokens
    assert 0 < answer.usage["reasoning_tokens"] < answer.usage["output_tokens"]
    assert (server.requests[0].api, server.stored) == (wire.split()[-1], 0)


@pytest.mark.parametrize("wire", SIGNING)
async def test_signed_reasoning_goes_back_only_behind_the_same_prompt(server, wire):
    server.script(*(reply(reasoning=f"Step {n}.", calls=[call("send", to="a", n=n)]) for n in (1, 2)))
    server.respond = lambda _: "Done"

    async def send(messages, system="Be brief.", tools=TOOLS, name="main"):
        async with over(server, wire, **settings_for(server, wire, name)) as model:
            return await model.reply(system, messages, tools)

    turn = after(await send(HI))
    turn += after(await send(turn))[1:]
    await send(stored(turn))
    assert server.requests[-1].reasoning == ["Step 1.", "Step 2."]

    await send([*turn[:2], {**turn[2], "content": "cut short"}, *turn[3:]])
    assert server.requests[-1].reasoning == ["Step 1."]
    for change in ({"system": "Be kind."}, {"tools": TOOLS[:1]}, {"name": "another"}):
        await send(turn, **change)
        assert server.requests[-1].reasoning == []
    await send([said("user", "Hello"), *turn[1:]])
    assert (server.requests[-1].reasoning, server.refused) == ([], [])
    assert len(server.requests[-1].tool_results) == 1


@pytest.mark.parametrize("first", WIRES)
@pytest.mark.parametrize("second", ["chat", "responses", "anthropic"])
async def test_a_fallback_on_any_wire_takes_over_in_the_middle_of_a_turn(server, first, second):
    with ScriptedModel(api_key="key") as spare:
        fallback = settings_for(spare, second, "spare") | {"base_url": spare.url}
        server.script(reply("Wait.", reasoning="Private.", calls=[call("send")]), fail(500), "Main again")
        spare.script(reply(reasoning="Mine.", calls=[call("ping")]))
        async with over(server, first, fallback_model=fallback) as model:
            turn = after(await model.reply("", HI, TOOLS))
            turn += after(await model.reply("", turn, TOOLS))[1:]
        async with over(server, first) as model:
            assert (await model.reply("", turn, TOOLS)).content == "Main again"
    assert (server.refused, spare.refused) == ([], [])
    assert "Private" not in json.dumps(spare.requests[0].body)
    assert "Mine" not in json.dumps(server.requests[-1].body)


@pytest.mark.parametrize("wire", ["responses", "anthropic"])
async def test_a_signature_that_is_refused_after_all_costs_one_request(server, wire):
    server.script(reply(reasoning="Hmm.", calls=[call("send")]), "Done", "Done")
    async with over(server, wire) as model:
        turn = after(await model.reply("", HI, TOOLS))
        blocks = json.loads(turn[1]["provider"]["signed"])
        blocks[0]["signature" if wire == "anthropic" else "encrypted_content"] = "b3RoZXIgYWNjb3VudA=="
        spoiled = {**turn[1], "provider": turn[1]["provider"] | {"signed": json.dumps(blocks)}}
        assert (await model.reply("", [turn[0], spoiled, turn[2]], TOOLS)).content == "Done"
        await model.reply("", turn, TOOLS)
    assert (len(server.refused), server.requests[-1].reasoning) == (1, ["Hmm."])


@pytest.mark.parametrize("wire", WIRES)
@pytest.mark.parametrize(
    ("answer", "code"),
    [
        (reply("Refunding", calls=[call("send", '{"amount": 10')], finish="length"), "reply_too_long"),
        (reply("Refunding", calls=[call("send", amount=10)], finish=None), "reply_cut_off"),
        (reply("Refunding", finish="content_filter"), "content_filtered"),
        (fail(429, retry_after=60), "model_rate_limited"),
        (fail(503), "model_unavailable"),
        (fail(401), "model_key_refused"),
    ],
)
async def test_a_reply_that_did_not_finish_is_an_error(server, wire, answer, code):
    server.script(answer)
    async with over(server, wire) as model:
        with pytest.raises(ModelError) as caught:
            await model.reply("", HI, TOOLS)
    assert caught.value.code == code


@pytest.mark.parametrize("wire", WIRES)
async def test_overflow_and_a_filter_are_told_apart(server, wire):
    server.context_size, server.blocked = 2000, ["taboo"]
    async with over(server, wire) as model:
        with pytest.raises(ContextOverflow):
            await model.reply("", [said("user", "word " * 3000)], [])
        with pytest.raises(ContentFiltered):
            await model.reply("", [said("user", "a taboo")], [])


@pytest.mark.parametrize(
    ("wire", "event", "code"),
    [
        ("anthropic", {"type": "error", "error": {"type": "overloaded_error", "message": "No"}}, "model_unavailable"),
        ("anthropic", {"type": "error", "error": {"type": "rate_limit_error", "message": "No"}}, "model_rate_limited"),
        ("responses", {"type": "error", "code": "server_error", "message": "No"}, "model_unavailable"),
        ("responses", {"type": "response.failed", "response": {"error": {"code": "bio_policy"}}}, "content_filtered"),
    ],
)
async def test_an_error_within_the_stream_keeps_its_kind(server, wire, event, code):
    server.script(raw(event))
    assert (await failure(server, **settings_for(server, wire))).code == code


@pytest.mark.parametrize("wire", WIRES)
async def test_our_structured_answers_suit_every_wire(server, wire):
    fact = {"quote": "3 kids", "attribute": "children", "value": "3", "text": "Has three children"}
    server.on_structured("Extraction", {"facts": [fact]})
    async with over(server, wire) as model:
        assert (await model.structured("Extract.", "3 kids", Extraction)).facts[0].value == "3"
        await model.structured("Sum up.", "Hi", Summary)
        await model.structured("Score.", "Hi", Review)
    assert not server.refused
    assert "langchain" in wire or all("json_schema" in json.dumps(each.body) for each in server.structured_requests)


@pytest.mark.parametrize("wire", ["chat", "responses", "anthropic", "langchain anthropic"])
async def test_cached_tokens_are_reported_as_a_part_of_the_input(server, wire):
    server.respond = lambda _: "Fine"
    earlier = [said("user", "word " * 500), said("assistant", "Fine")]
    async with over(server, wire) as model:
        for latest in ("One", "Two"):
            usage = (await model.reply("Be brief.", [*earlier, said("user", latest)], [], None, [2, 3])).usage
    assert usage["input_tokens"] == server.requests[1].tokens
    assert usage["input_tokens"] - 20 < usage["cached_tokens"] < usage["input_tokens"]


async def test_claude_behind_chat_completions_gets_breakpoints_unless_they_are_refused(server):
    server.respond = lambda request: fail(400, "Unknown: cache_control") if len(server.requests) == 2 else "Fine"
    async with chat_model(server, model="anthropic/claude-x", model_api_key="key") as model:
        for _ in range(3):
            await model.reply("Be brief.", [*HI, said("assistant", "Hello"), *HI], [], None, [2])
    assert [json.dumps(each.body).count("cache_control") for each in server.requests] == [2, 2, 0, 0]


async def test_reasoning_that_is_only_in_the_total_counts_as_output(server):
    usage = {"prompt_tokens": 50, "completion_tokens": 5, "total_tokens": 355, "prompt_cache_hit_tokens": 32}
    server.script(raw({"choices": [{"delta": {"content": "Hi"}, "finish_reason": "stop"}], "usage": usage}))
    counted = (await ask(server, model_api_key="key")).usage
    assert counted == {"input_tokens": 50, "output_tokens": 305, "cached_tokens": 32, "reasoning_tokens": 300}


async def test_a_model_that_wants_responses_gets_it_with_no_setting(server):
    server.tools_need_responses = True
    server.respond = lambda _: "Hello"
    async with chat_model(server, model_api_key="key", extra_body={"reasoning_effort": "low"}) as model:
        assert [(await model.reply("", HI, TOOLS)).content for _ in range(2)] == ["Hello"] * 2
    assert ([each.api for each in server.requests], len(server.refused)) == (["responses"] * 2, 1)
    assert server.requests[0].body["reasoning"] == {"summary": "auto", "effort": "low"}

    with pytest.raises(ModelError, match="SCRUBJAY_MODEL_API"):
        await ask(server, tools=TOOLS, model_api_key="key", model_api="chat")


@pytest.mark.parametrize(
    ("path", "name", "apis", "reached"),
    [
        ("/v1", "claude-x", ["chat", "anthropic"], "/v1/messages"),
        ("", "claude-x", ["anthropic"], "/v1/messages"),
        ("/v1", "claude-x", ["chat"], "/v1/chat/completions"),
        ("/v1/responses", "m", ["responses"], "/v1/responses"),
        ("/v1/messages", "m", ["anthropic"], "/v1/messages"),
        ("/openai/responses?api-version=2025-04-01-preview", "m", ["responses"], "/openai/v1/responses"),
        ("/openai/deployments/d/chat/completions?api-version=2024-10-21", "m", ["responses"], "/openai/v1/responses"),
    ],
)
async def test_the_wire_follows_from_the_url_and_the_name(server, path, name, apis, reached):
    server.apis = apis
    server.script("Hello")
    await ask(server, model=name, model_api_key="key", base_url=server.url.removesuffix("/v1") + path)
    assert server.requests[0].path == reached
    assert server.requests[0].body["model"] == ("d" if "deployments" in path else name)


async def test_when_no_wire_works_the_error_is_not_the_one_about_a_missing_wire(server):
    server.apis = ["chat"]
    assert (await failure(server, model="claude-x", model_api_key="wrong")).code == "model_key_refused"


@pytest.mark.parametrize(
    ("given", "api", "key"),
    [
        ({"model": "gpt-6"}, "responses", "openai"),
        ({"model": "claude-x"}, "anthropic", "sk-ant-env"),
        ({"model": "claude-x", "model_api_key": "sk-ant-own"}, "anthropic", "sk-ant-own"),
        ({"model": "gpt-6", "model_api_key": "sk-ant-own"}, "responses", None),
        ({"model": "claude-x", "base_url": "https://api.anthropic.com/v1/"}, "anthropic", "sk-ant-env"),
        ({"model": "claude-x", "base_url": "https://api.anthropic.com", "anthropic_api_key": None}, "anthropic", None),
        ({"model": "m.py:chat", "base_url": "http://localhost:1", "fallback_model": "m"}, "chat", "openai"),
        ({"model": "claude-x", "fallback_model": {"model": "m", "base_url": "http://localhost:1"}}, "chat", None),
        ({"model": "d", "base_url": "https://shop.openai.azure.com"}, "responses", "openai"),
        ({"model": "m", "base_url": "https://api.deepseek.com/anthropic", "model_api_key": None}, "anthropic", None),
        ({"model": "m", "base_url": "https://api.groq.com/openai/v1"}, "chat", "openai"),
        ({"model": "gpt-6", "fallback_model": "claude-x"}, "anthropic", "sk-ant-env"),
        ({"model": "claude-x", "fallback_model": "gpt-6"}, "responses", "openai"),
    ],
)
def test_hosted_models_get_their_own_wire_and_key(given, api, key):
    settings = Settings(**{"model_api_key": "openai", "anthropic_api_key": "sk-ant-env"} | given)
    choice = choose_model(settings, settings.fallback_model)
    assert (likely_apis(choice)[0], choice.model_api_key and choice.model_api_key.get_secret_value()) == (api, key)


async def test_responses_goes_on_without_a_summary_of_the_reasoning(server):
    refusal = "Your organization must be verified to generate reasoning summaries."
    server.respond = lambda request: fail(400, refusal) if "reasoning" in request.body else "Hello"
    assert (await ask(server, **settings_for(server, "responses"))).content == "Hello"


async def test_kimi_gets_ids_of_its_own_form_also_when_they_repeat_or_are_anothers(server):
    server.script(call("ping"))
    foreign = after(await ask(server, tools=TOOLS, model_api_key="key"))
    server.call_ids = "kimi"
    server.respond = lambda _: call("send")
    async with chat_model(server, model="kimi-k3", model_api_key="key") as model:
        one, other = [after(await model.reply("", HI, TOOLS)) for _ in range(2)]
        await model.reply("", stored([*one, *other, *foreign]), TOOLS)
    sent = [each["tool_call_id"] for each in server.requests[-1].messages if each["role"] == "tool"]
    assert sent == ["functions.send:0", "functions.send:1", "functions.ping:2"]
    assert one[1]["tool_calls"][0]["id"] != other[1]["tool_calls"][0]["id"]


async def test_a_tool_that_the_provider_names_in_its_refusal_is_withheld(server):
    refusal = fail(400, "tools.1.custom.input_schema.properties: Property keys should match pattern")
    server.respond = lambda request: refusal if "ping" in request.tool_names else "Hello"
    async with over(server, "anthropic") as model:
        for _ in range(2):
            assert (await model.reply("", HI, TOOLS)).content == "Hello"
    assert [each.tool_names for each in server.requests] == [["send", "ping"], ["send"], ["send"]]

    server.respond = lambda request: fail(400, "tools[0]: unknown field in parameters") if request.tools else "Hello"
    with pytest.raises(ModelError, match="unknown field"):
        await ask(server, tools=TOOLS, model_api_key="key")


async def test_a_langchain_model_is_loaded_from_a_file(tmp_path):
    file = tmp_path / "models.py"
    file.write_text(
        f"from {GenericFakeChatModel.__module__} import *\nchat = GenericFakeChatModel(messages=iter(['Hi you']))"
    )
    async with open_models(Settings(model=f"{file}:chat")) as models:
        assert (await models.chat.reply("", HI, [])).content == "Hi you"
        with pytest.raises(ModelError, match="not set up for tool calls"):
            await models.chat.reply("", HI, TOOLS)
    with pytest.raises(SetupError, match="no LangChain chat model named other"):
        async with open_models(Settings(model=f"{file}:other")):
            pass


@pytest.mark.parametrize("status", [500, 501, 503])
async def test_a_gateway_that_fails_on_anthropics_api_is_asked_over_chat_completions(server, status):
    server.respond = lambda request: fail(status, "not implemented") if request.api == "anthropic" else "Hello"
    assert (await ask(server, model="claude-x", model_api_key="key", model_retries=0)).content == "Hello"


@pytest.mark.parametrize(("status", "seconds", "later"), [(502, 0, "anthropic"), (502, 300, "chat"), (404, 0, "chat")])
async def test_anthropics_api_is_tried_again_some_time_after_a_5xx(server, monkeypatch, status, seconds, later):
    monkeypatch.setattr("scrubjay.models.endpoint._RETRY_WIRE_SECONDS", seconds)
    server.script(fail(status), "One", "Two", "Three")
    async with chat_model(server, model="claude-x", model_api_key="key") as model:
        for _ in range(3):
            await model.reply("", HI, [])
    assert [request.api for request in server.requests] == ["anthropic", "chat", later, later]


async def test_another_providers_call_ids_are_shortened_for_mistral(server):
    def mistral(request):
        if len(id := request.messages[-1]["tool_call_id"]) == 9:
            return "Done"
        return fail(400, f"Tool call id was {id} but must be a-z, A-Z, 0-9, with a length of 9.")

    server.script(call("send"))
    server.respond = mistral
    async with over(server, "chat") as model:
        turn = after(await model.reply("", HI, TOOLS))
    async with over(server, "chat", model="mistral-small") as model:
        assert [(await model.reply("", turn, TOOLS)).content for _ in range(2)] == ["Done", "Done"]
    assert len(server.requests) == 4


@pytest.mark.parametrize(
    "ending",
    [
        raw(chunk(content="word " * 300), drop=True, delay=0.02),
        raw(chunk(content="word " * 300), {"error": {"message": "Output data may contain inappropriate content."}}),
        raw(chunk(content="word " * 300), "data: {broken\n\n"),
    ],
    ids=["dropped", "filtered", "garbled"],
)
async def test_a_reply_that_broke_off_is_counted(server, ending):
    server.script(ending)
    assert (await failure(server, model_api_key="key")).usage["output_tokens"] >= 300


async def test_a_count_from_the_start_of_a_broken_reply_is_not_taken_for_the_whole(server):
    start = {"type": "message_start", "message": {"usage": {"input_tokens": 9, "output_tokens": 1}}}
    server.script(raw(start, {"type": "content_block_start", "content_block": {"type": "text", "text": "word " * 300}}))
    usage = (await failure(server, **settings_for(server, "anthropic"))).usage
    assert (usage["input_tokens"], usage["output_tokens"] >= 300) == (9, True)


async def test_a_budget_that_frees_itself_is_a_rate_limit(server):
    server.script(fail(402, "Too much is in flight.", code="in_flight_budget_exhausted"))
    assert (await failure(server, model_api_key="key")).code == "model_rate_limited"


async def test_max_tokens_in_extra_body_has_its_name_on_responses(server):
    server.script("Hello")
    await ask(server, **settings_for(server, "responses") | {"extra_body": {"max_tokens": 500}})
    assert server.requests[0].body["max_output_tokens"] == 500
