"""CPU that a reply costs on each wire, beside the provider's SDK and LangChain: python benchmarks/model_client.py

The scripted model runs in a process of its own, so only the client's time is counted.
"""

import asyncio
import multiprocessing
import time
from collections.abc import AsyncIterable, Awaitable, Callable
from multiprocessing.connection import Connection
from typing import Any

import anthropic
import openai
import uvloop
from langchain_anthropic import ChatAnthropic
from langchain_openai import ChatOpenAI

from scrubjay.infra.messages import Message
from scrubjay.infra.settings import Settings
from scrubjay.models import open_models
from scrubjay.testing import ScriptedModel, reply

TOKENS, USERS, ROUNDS = 100, 16, 4
ANSWER = " word" * TOKENS
TURNS: list[Any] = [
    {"role": "assistant" if n % 2 else "user", "content": "word " * (100 if n % 2 else 20)} for n in range(41)
]


def serve(pipe: Connection, delay: float) -> None:
    with ScriptedModel(keep_requests=False) as model:
        model.respond = lambda _: reply(ANSWER, delay=delay)
        pipe.send(model.url)
        pipe.recv()


async def measure(ask: Callable[[], Awaitable[bool]]) -> float:
    await asyncio.gather(*(ask() for _ in range(USERS)))
    before = time.process_time()
    for _ in range(ROUNDS):
        assert all(await asyncio.gather(*(ask() for _ in range(USERS))))
    return (time.process_time() - before) * 1000 / (ROUNDS * USERS)


async def drained(events: AsyncIterable[Any]) -> bool:
    return len([event async for event in events]) >= TOKENS


async def compare(url: str, api: Any) -> None:
    root = url.removesuffix("/v1")
    shared: dict[str, Any] = {"model": "m", "api_key": "none"}
    gpt = openai.AsyncOpenAI(base_url=url, api_key="none", http_client=openai.DefaultAioHttpClient())
    claude = anthropic.AsyncAnthropic(base_url=root, api_key="none", http_client=anthropic.DefaultAioHttpClient())
    create = {
        "chat": lambda: gpt.chat.completions.create(model="m", messages=TURNS, stream=True),
        "responses": lambda: gpt.responses.create(model="m", input=TURNS, stream=True),
        "anthropic": lambda: claude.messages.create(model="m", messages=TURNS, max_tokens=999, stream=True),
    }[api]
    if api == "anthropic":
        stock: Any = ChatAnthropic(base_url=root, **shared)
    else:
        stock = ChatOpenAI(base_url=url, use_responses_api=api == "responses", **shared)
    messages = [Message(id="", at="", **turn) for turn in TURNS]
    async with gpt, claude, open_models(Settings(model="m", base_url=url, model_api=api)) as models:

        async def ours() -> bool:
            return (await models.chat.reply("", messages, [])).content == ANSWER

        async def sdk() -> bool:
            return await drained(await create())

        times = [await measure(ask) for ask in (ours, sdk, lambda: drained(stock.astream(TURNS)))]
    print(f"  {api:<10} Scrubjay {times[0]:5.1f}   the SDK {times[1]:5.1f}   LangChain {times[2]:5.1f}")


async def compare_all(url: str) -> None:
    for api in ("chat", "responses", "anthropic"):
        await compare(url, api)


if __name__ == "__main__":
    for label, delay in (("all at once", 0), ("at 100 tokens a second", 0.01)):
        print(f"Milliseconds of CPU for {TOKENS} tokens {label}, after {len(TURNS) - 1} messages:")
        pipe, other_end = multiprocessing.Pipe()
        server = multiprocessing.Process(target=serve, args=(other_end, delay), daemon=True)
        server.start()
        uvloop.run(compare_all(pipe.recv()))
        pipe.send("stop")
        server.join()
