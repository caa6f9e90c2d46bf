"""CPU that the model client spends on a reply, beside stock ChatOpenAI: python benchmarks/model_client.py"""

import asyncio
import subprocess
import sys
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil
import uvloop
from langchain_openai import ChatOpenAI
from model_server import expected_reply, marker
from pydantic import SecretStr

from scrubjay.infra.messages import Message
from scrubjay.infra.settings.models import ModelSettings
from scrubjay.models import open_models

TOKENS = 100
HISTORY = [
    Message(id=str(n), role="assistant" if n % 2 else "user", content=expected_reply(n, 100 if n % 2 else 20), at="")
    for n in range(40)
]
MESSAGES = [*HISTORY, Message(id="last", role="user", content=marker(7), at="")]


@contextmanager
def model_server(rate: int) -> Iterator[tuple[str, psutil.Process]]:
    command = [sys.executable, Path(__file__).with_name("model_server.py"), f"--tokens-per-second={rate}"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout
            yield process.stdout.readline().strip(), psutil.Process(process.pid)
        finally:
            process.terminate()


async def measure(name: str, ask: Callable[[], Awaitable[str]], server: psutil.Process, rounds: int) -> None:
    users = 32
    await asyncio.gather(*(ask() for _ in range(users)))
    client_before, server_before = time.process_time(), sum(server.cpu_times()[:2])
    for _ in range(rounds):
        assert set(await asyncio.gather(*(ask() for _ in range(users)))) == {expected_reply(7, TOKENS)}
    client, served = time.process_time() - client_before, sum(server.cpu_times()[:2]) - server_before
    scale = 1000 / (rounds * users)
    print(f"  {name:<20} {client * scale:6.2f} ms of CPU a reply (the model server: {served * scale:.2f})")


async def compare(url: str, server: psutil.Process, rounds: int) -> None:
    stock = ChatOpenAI(model="bench", base_url=url, api_key=SecretStr("none"))
    async with open_models(ModelSettings.model_validate({"model": "bench", "OPENAI_BASE_URL": url})) as models:

        async def ours() -> str:
            return (await models.chat.reply("Be helpful.", MESSAGES, [])).content

        async def theirs() -> str:
            prompt = [("system", "Be helpful."), *((each["role"], each["content"]) for each in MESSAGES)]
            return "".join([chunk.text async for chunk in stock.astream(prompt)])

        await measure("Scrubjay", ours, server, rounds)
        await measure("ChatOpenAI.astream", theirs, server, max(1, rounds // 10))


if __name__ == "__main__":
    for label, rate, rounds in (("all at once", 0, 50), ("at 50 tokens a second", 50, 2)):
        print(f"{TOKENS} tokens {label}, after {len(HISTORY)} messages:")
        with model_server(rate) as (url, server):
            uvloop.run(compare(url, server, rounds))
