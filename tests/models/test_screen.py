"""Finding the text that a provider's filter refuses."""

import pytest
from support.model_client import ask, chat_model, failure, said, schemas

from scrubjay.infra.usage import Tally, counting
from scrubjay.models import ContentFiltered, ModelError
from scrubjay.testing import ScriptedModel, fail


@pytest.fixture
def server():
    with ScriptedModel(blocked=["taboo"]) as model:
        model.on_structured("Probe", {"ok": True})
        yield model


async def test_an_innocent_text_is_never_left_out_with_its_neighbours(server):
    """What is left out is so for all users, and many of them say "yes"."""
    texts = [f"taboo {number}" if number % 8 == 3 else f"yes {number}" for number in range(64)]
    async with chat_model(server) as model:
        assert await model.screen.find_refused(texts)
        assert [text for text in texts if not model.screen.allows(text)] == texts[3::8]


async def test_a_search_is_capped_and_the_next_goes_on_from_there(server):
    texts = [f"taboo {number}" for number in range(80)]
    async with chat_model(server) as model:
        with pytest.raises(ContentFiltered, match="too many"):
            await model.screen.find_refused(texts)
        assert len(server.refused) <= 100
        assert await model.screen.find_refused(filter(model.screen.allows, texts))
        assert not any(map(model.screen.allows, texts))


async def test_a_search_counts_against_the_budget_and_stops_there(server):
    async def check_budget():
        if tally.unstored:
            raise PermissionError

    async with chat_model(server) as model:
        with counting(tally := Tally(check_budget=check_budget)), pytest.raises(PermissionError):
            await model.screen.find_refused(["taboo", "yes", "no", "maybe"])
    assert [each["purpose"] for each in tally.unstored] == ["probe"]


async def test_a_filter_that_refuses_everything_blames_no_text(server):
    server.blocked = ["e"]
    async with chat_model(server) as model:
        assert not await model.screen.find_refused(texts := [f"yes {number}" for number in range(64)])
        assert all(map(model.screen.allows, texts))
    assert len(server.refused) < 10


async def test_the_fallback_is_not_asked_what_the_chat_model_refuses(server):
    with ScriptedModel() as spare:
        spare.on_structured("Probe", {"ok": True})
        async with chat_model(server, fallback_model={"model": "spare", "base_url": spare.url}) as model:
            with pytest.raises(ContentFiltered):
                await model.reply("", [said("user", "taboo")], [])
            server.on_structured("Probe", fail(429, retry_after=60))
            with pytest.raises(ModelError, match="limiting"):
                await model.screen.find_refused(["taboo", "yes"])
        assert not spare.structured_requests


@pytest.mark.parametrize(
    ("status", "message", "code"),
    [
        (422, "input new_sensitive (1026)", None),
        (500, "output new_sensitive (1027)", None),
        (400, "The request failed because the input text may contain sensitive information.", None),
        (451, "The content you provided or machine outputted is blocked.", "censorship_blocked"),
    ],
    ids=["MiniMax", "MiniMax as 500", "Doubao", "StepFun"],
)
async def test_more_providers_filters_are_known(server, status, message, code):
    server.respond = lambda _: fail(status, message, code=code)
    assert (await failure(server)).code == "content_filtered"


@pytest.mark.parametrize("name", ["get_content_policy", "get_credit_balance", "report_invalid_api_key"])
async def test_a_refused_tools_name_is_not_taken_for_the_cause(server, name):
    refusal = fail(400, f"Invalid schema for function '{name}': array schema missing items.")
    server.respond = lambda request: refusal if name in request.tool_names else "Hello"
    assert (await ask(server, tools=schemas("ping", name))).content == "Hello"
