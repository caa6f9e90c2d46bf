"""For tests of the model client."""

import asyncio
from contextlib import asynccontextmanager

import pytest

from scrubjay.infra.settings.models import ModelSettings
from scrubjay.models import ModelError, open_models


class Settings(ModelSettings, validate_by_name=True):
    pass


class Heard:
    """A listener that acts as a chat window would."""

    def __init__(self):
        self.shown, self.thoughts, self.calls, self.resets = "", "", 0, 0

    def text(self, delta):
        self.shown += delta
        self.calls += 1

    def reasoning(self, delta):
        self.thoughts += delta

    def reset(self):
        self.shown, self.thoughts = "", ""
        self.resets += 1


@asynccontextmanager
async def chat_model(server, **changes):
    async with open_models(Settings(**{"model": "main", "base_url": server.url, **changes})) as models:
        yield models.chat


async def ask(server, messages=None, listener=None, tools=(), **changes):
    async with chat_model(server, **changes) as model:
        return await model.reply("Be brief.", messages or [said("user", "Hi")], list(tools), listener)


async def failure(server, **changes):
    with pytest.raises(ModelError) as caught:
        await ask(server, **{"model_retries": 0, **changes})
    return caught.value


async def eventually(condition):
    async with asyncio.timeout(20):
        while not condition():
            await asyncio.sleep(0.005)


def said(role, content, **fields):
    return {"id": "m", "role": role, "content": content, "at": "", **fields}


def after(reply):
    """The conversation once this reply is stored and its calls have run."""
    stored = said("assistant", reply.content, tool_calls=reply.tool_calls, reasoning=reply.reasoning)
    results = [said("tool", "done", call_id=call["id"]) for call in reply.tool_calls]
    return [said("user", "Hi"), {**stored, "provider": reply.provider}, *results]


def chunk(finish=None, **delta):
    return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}


def fragment(name=None, arguments=None, **fields):
    return chunk(tool_calls=[{**fields, "function": {"name": name, "arguments": arguments}}])


def schemas(*names):
    return [{"type": "function", "function": {"name": name, "parameters": {"type": "object"}}} for name in names]
