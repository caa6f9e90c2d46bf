"""Storing messages as a turn does, and an embeddings endpoint that is as fussy as real ones."""

import asyncio
import uuid
import zlib
from contextlib import asynccontextmanager
from datetime import UTC, datetime, timedelta

import httpx
from aiohttp import web
from psycopg.types.json import Jsonb

from scrubjay.infra.chroma import collections_path, rotation_secret
from scrubjay.memory.recall import prepare
from scrubjay.memory.recall.items import Recalled


def texts(items):
    return [item.text for item in items]


class Store:
    def __init__(self, db):
        self.db = db

    async def thread(self, user, name):
        await self.db.execute("insert into users (id) values (%s) on conflict do nothing", [user])
        return await self.db.value(
            """insert into threads (user_id, name, title) values (%s, %s, '')
               on conflict (user_id, name) do update set title = '' returning id""",
            [user, name],
        )

    async def say(self, *contents, user="ana", thread=None, days_ago=0, at=None, tell=None, alternate=False, **columns):
        """Store messages, in a new thread unless one is named. `tell` is a Recall that gets the hint."""
        name = thread or uuid.uuid4().hex
        thread = await self.thread(user, name)
        at = (at or datetime.now(UTC) - timedelta(days_ago)).isoformat()
        roles = ["user", "assistant" if alternate else "user"]
        messages = [
            {"id": uuid.uuid4().hex, "role": roles[number % 2], "content": content, "at": at}
            for number, content in enumerate(contents)
        ]
        rows = [row | columns for row in prepare(messages)]
        rows = await tell.completed(user, rows) if tell else rows
        versions = await self.db.value("select store_memories(%s, %s, %s)", [user, thread, Jsonb(rows)])
        if tell:
            tell.stored(user, rows, *versions, thread=thread, thread_name=name)
        return rows

    async def version(self, user="ana"):
        return await self.db.value("select memory_version from users where id = %s", [user])


class Endpoint:
    """Embeds by hashed words. It takes strings only, a few at a time, and answers out of order."""

    def __init__(self, dimensions, batch):
        self.dimensions, self.batch = dimensions, batch
        self.status = 200
        self.requests = []
        # A request with one of these texts waits until it is taken out.
        self.held = set()

    async def embed(self, request):
        inputs = (await request.json())["input"]
        self.requests.append((request.headers.get("Authorization"), inputs))
        while self.held.intersection(inputs):
            await asyncio.sleep(0.005)
        if self.status != 200:
            return web.Response(status=self.status)
        if len(inputs) > self.batch or not all(isinstance(text, str) and 0 < len(text) <= 400 for text in inputs):
            return web.Response(status=400)
        data = [{"index": index, "embedding": self.vector(text)} for index, text in enumerate(inputs)]
        return web.json_response({"data": data[::-1]})

    def vector(self, text):
        vector = [0.0] * self.dimensions
        for word in text.lower().split():
            vector[zlib.crc32(word.encode()) % self.dimensions] += 3.0
        return vector


@asynccontextmanager
async def embeddings_endpoint(dimensions=64, batch=10):
    endpoint = Endpoint(dimensions, batch)
    app = web.Application()
    app.router.add_post("/v1/embeddings", endpoint.embed)
    runner = web.AppRunner(app)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    endpoint.url = f"http://127.0.0.1:{runner.addresses[0][1]}/v1"
    try:
        yield endpoint
    finally:
        await runner.cleanup()


async def chroma_contents(settings, db):
    """Everything that Chroma holds for this installation, by the purpose of each collection."""
    # The first release's tenant, and this installation's own.
    urls = [settings.chroma_url + collections_path(secret) for secret in (b"", await rotation_secret(db))]
    everything = {"include": ["documents", "metadatas", "embeddings"]}
    async with httpx.AsyncClient() as http:
        ours = [
            (url, found) for url in urls for found in (await http.get(url)).json() if db.installation in found["name"]
        ]
        contents = {
            found["name"].split("-")[2]: (await http.post(f"{url}/{found['id']}/get", json=everything)).json()
            for url, found in ours
        }
    assert len(contents) == len(ours)
    return contents


def embedded_texts(endpoint):
    return [text for _, inputs in endpoint.requests for text in inputs]


async def nearest(recall, user, text, kind=None, limit=10):
    """By their vectors alone, with the cosine as `score`. A search would also find a memory by its words."""
    index = await recall.cache.get(user)
    if (vector := await recall.query_vector(text)) is None:
        return []
    await recall.await_vectors(user, index, index["alive"], in_turn=False)
    cosines, positions = index.cosines(vector), (index["alive"] & index["embedded"]).nonzero()[0].tolist()
    found = [Recalled.of(index, position, float(cosines[position])) for position in positions]
    return sorted((item for item in found if kind in (None, item.kind)), key=lambda item: -item.score)[:limit]
