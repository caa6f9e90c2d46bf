"""Memory from outside, beside the native routes: over MCP, and in a LangChain agent that runs in this process."""

from collections.abc import AsyncIterator, Callable
from contextlib import ExitStack, asynccontextmanager
from functools import partial
from typing import Any

import httpx2
import orjson
from anyio.from_thread import start_blocking_portal
from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from scrubjay.langchain import MemoryMiddleware

from . import seed
from .bench import Bench, Site
from .features import Times, chat, stored, through, timed
from .interfaces import Http, Interface
from .script import prose


class Native(Http):
    def search(self, query: str) -> list[Any]:
        return orjson.loads(self.call("POST", "/v1/memories/search", {"query": query, "limit": 20}))["items"]

    def remember(self, text: str) -> Any:
        return orjson.loads(self.call("POST", "/v1/memories", {"text": text}))


class Mcp(Interface):
    name = "MCP"

    def __init__(self, site: Site, user: str | None, stack: ExitStack) -> None:
        super().__init__(site, user, stack)
        self._portal = stack.enter_context(start_blocking_portal())
        self._client = stack.enter_context(self._portal.wrap_async_context_manager(self._connected()))

    @asynccontextmanager
    async def _connected(self) -> AsyncIterator[Client]:
        async with (
            httpx2.AsyncClient(headers=dict(self.http.headers), timeout=600, trust_env=False) as http,
            Client(streamable_http_client(f"{self.site.url}/mcp", http_client=http)) as client,
        ):
            yield client

    def _use(self, tool: str, **arguments: Any) -> Any:
        result = self._portal.call(self._client.call_tool, tool, arguments)
        assert not result.is_error, result.content
        return result.structured_content

    def search(self, query: str) -> list[Any]:
        return self._use("search_memories", query=query)["items"]

    def remember(self, text: str) -> Any:
        return self._use("remember", text=text)

    def forget(self, memory: str) -> None:
        self._use("forget", id=memory)

    def read(self, name: str) -> list[str]:
        pages = [self._use("list_memories", limit=1000)]
        while cursor := pages[-1]["next"]:
            pages.append(self._use("list_memories", limit=1000, cursor=cursor))
        return [item["text"] for page in pages for item in page["items"]]


class LangChain(Interface):
    name, with_memory = "LangChain", True

    def __init__(self, site: Site, user: str | None, stack: ExitStack) -> None:
        super().__init__(site, user, stack)
        middleware = MemoryMiddleware(site.url, site.key, required=True, timeout=600)
        stack.callback(middleware.memory.close)
        model = ChatOpenAI(model="scripted", base_url=site.bench.model_url, api_key=lambda: "none")
        self._agent = create_agent(model, middleware=[middleware] * self.with_memory, checkpointer=InMemorySaver())

    def say(self, thread: str, text: str) -> str:
        config: Any = {"configurable": {"thread_id": thread}}
        return self._agent.invoke({"messages": text}, config, context={"user_id": self.user})["messages"][-1].text


class LangChainAlone(LangChain):
    name, with_memory = "LangChain, without memory", False


def own_agent(bench: Bench, size: int) -> Times:
    """A turn in a thread that has so many turns already."""

    def work(interface: Interface) -> float:
        if not interface.chats:
            interface.chats["long"] = []
            for _ in range(size):
                chat(interface, thread="long")
            interface.site.rest()
        before = stored(interface.site, interface.user)[0]
        seconds = chat(interface, thread="long")
        assert stored(interface.site, interface.user)[0] == before + 2 * getattr(interface, "with_memory", True)
        return seconds

    return through(bench.chat, [Native, LangChain, LangChainAlone], seed.new_user, work, 8)


def memory_tool(bench: Bench, size: int, *, work: Callable[[Any], float]) -> Times:
    return through(bench.bulk, [Native, Mcp], partial(seed.user_with, bench.bulk, messages=size, facts=size), work, 6)


def _search(interface: Any) -> float:
    return timed(
        interface, "search", prose(2), check=lambda found: len(found) == min(20, _count(interface, "memories"))
    )


def _list(interface: Any) -> float:
    return timed(interface, "read", "memories", check=lambda found: len(set(found)) == _count(interface, "facts"))


def _remember(interface: Any) -> float:
    text = f"Owns the kayak K{_count(interface, 'facts')}"
    return timed(interface, "remember", text, check=lambda fact: fact["text"] == text)


def _forget(interface: Any) -> float:
    fact, facts = interface.remember("Owns a zorblax"), _count(interface, "facts")
    return timed(interface, "forget", fact["id"], check=lambda _: _count(interface, "facts") == facts - 1)


def _count(interface: Interface, what: str) -> int:
    return stored(interface.site, interface.user)[("messages", "facts", "memories").index(what)]


FEATURES: dict[str, tuple[Callable[[Bench, int], Times], int, str]] = {
    "own-agent": (own_agent, 10, "earlier turns"),
    **{
        f"mcp-{work.__name__[1:]}": (partial(memory_tool, work=work), 500, "facts and messages")
        for work in (_search, _list, _remember, _forget)
    },
}
