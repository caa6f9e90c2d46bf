"""Servers that cut a long prompt in silence, and count tokens in ways of their own."""

import pytest
from support.model_client import chat_model, chunk, said

from scrubjay.models import ContextOverflow
from scrubjay.testing import ScriptedModel, fail, raw

ENGLISH, CHINESE = "Please tell me more about my order. " * 8, "请告诉我这个订单的详细情况。" * 8
COUNTERS = {
    "characters / 4": lambda text: len(text) // 4,
    "bytes / 3": lambda text: len(text.encode()) // 3,
    "good at Chinese": lambda text: int(len(text) * (0.23 if text.isascii() else 0.6)),
}


class Cutting:
    """Drops the oldest messages or, without `drops`, only reports no more than its context."""

    def __init__(self, server, count, context, drops=True):
        self.count, self.context, self.drops = count, context, drops
        self.sent, self.billed, self.probes = 0, 0, 0
        server.respond = self.answer
        server.on_structured("Probe", self.probe)

    def probe(self, request):
        self.probes += 1
        return self.answer(request)

    def answer(self, request):
        sizes = [self.count(each["content"]) + 4 for each in request.body["messages"]]
        self.sent = self.sent if "response_format" in request.body else sum(sizes)
        while self.drops and sum(sizes) > self.context:
            del sizes[1]
        self.billed += (read := min(sum(sizes), self.context))
        return raw(chunk("stop", content="Fine") | {"usage": {"prompt_tokens": read, "completion_tokens": 1}})


def conversation(text, length):
    return [said("assistant" if place % 2 else "user", text) for place in range(length * 2 + 1)]


@pytest.fixture
def server():
    with ScriptedModel(keep_requests=False) as model:
        yield model


@pytest.mark.parametrize(("context", "drops"), [(4096, True), (4096, False), (3000, True), (3000, False)])
@pytest.mark.parametrize("text", [ENGLISH, CHINESE], ids=["English", "Chinese"])
@pytest.mark.parametrize("counter", COUNTERS)
async def test_a_growing_chat_is_soon_found_to_be_cut(server, counter, text, context, drops):
    cutting = Cutting(server, COUNTERS[counter], context, drops)
    async with chat_model(server) as model:
        with pytest.raises(ContextOverflow):
            for length in range(10, 70):
                await model.reply("Be brief.", conversation(text, length), [])
        assert context * 0.9 < cutting.sent < context * 1.3
        assert model.context_size == pytest.approx(context, rel=0.05)


@pytest.mark.parametrize("counter", COUNTERS)
async def test_a_server_that_cuts_nothing_is_seldom_measured_and_that_is_counted(server, counter):
    cutting, counted = Cutting(server, COUNTERS[counter], 10**6), 0
    async with chat_model(server) as model:
        for length in range(10, 70):
            messages = conversation(CHINESE if length % 2 else ENGLISH, length)
            counted += (await model.reply("Be brief.", messages, [])).usage["input_tokens"]
        assert model.context_size == 32768
    assert 0 < cutting.probes < 10
    assert counted == cutting.billed


async def test_a_measurement_that_fails_is_not_repeated_with_every_request(server):
    Cutting(server, COUNTERS["characters / 4"], 10**6)
    probes = []
    server.on_structured("Probe", lambda request: probes.append(request) or fail(503))
    async with chat_model(server) as model:
        for _ in range(5):
            assert (await model.reply("Be brief.", conversation(CHINESE, 40), [])).content == "Fine"
    assert len(probes) == 1
