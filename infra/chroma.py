"""One Chroma collection of vectors under opaque ids.

This speaks Chroma's HTTP API itself: the Python client takes most of a second to import, and has no timeouts.
"""

import base64
import hashlib
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import Any

import aiohttp
import numpy as np
import orjson
import structlog

from . import metrics
from .errors import SetupError

log = structlog.get_logger()

_COLLECTIONS = "/api/v2/tenants/default_tenant/databases/default_database/collections"


class ChromaDown(Exception):
    pass


class _Gone(ChromaDown):
    pass


class Collection:
    """Made on first use, and again if it was wiped. Each call takes at most a few thousand ids."""

    def __init__(self, session: aiohttp.ClientSession, url: str, family: str, name: str, hnsw: dict) -> None:
        self._session = session
        self._url = url
        self._family = family
        self.name = name
        self._hnsw = {"space": "ip", **hnsw}
        self._id: str | None = None
        # Whether the last request failed, so that callers need not wait for the next.
        self.down = False

    def part(self, key: str) -> "Collection":
        """A collection that is searched apart from this one, and dropped with it."""
        name = f"{self.name}-{_digest(key)}"
        return Collection(self._session, self._url, name, name, self._hnsw)

    async def identify(self) -> str:
        """Chroma's own id for the collection, which changes if its contents were lost."""
        body = {"name": self.name, "get_or_create": True, "configuration": {"hnsw": self._hnsw}}
        self._id = found = (await self._request("POST", "", body))["id"]
        return found

    async def upsert(self, ids: Sequence[str], vectors: Sequence[np.ndarray] | np.ndarray) -> None:
        packed = [base64.b64encode(vector.astype("<f4").tobytes()).decode() for vector in vectors]
        await self._call("upsert", {"ids": ids, "embeddings": packed})

    async def get(self, ids: Sequence[str]) -> tuple[list[str], np.ndarray]:
        """Those of the ids that it has, and their vectors."""
        found = await self._call("get", {"ids": ids, "include": ["embeddings"]})
        return found["ids"], np.array(found["embeddings"], np.float32)

    async def nearest(self, vector: np.ndarray, limit: int) -> dict[str, float]:
        """Approximate: ids with their cosines, best first."""
        body = {"query_embeddings": [vector.tolist()], "n_results": limit, "include": ["distances"]}
        found = await self._call("query", body)
        return {key: 1 - distance for key, distance in zip(found["ids"][0], found["distances"][0], strict=True)}

    async def delete(self, ids: Sequence[str]) -> None:
        await self._call("delete", {"ids": ids})

    async def drop(self, *, keep_current: bool = False) -> None:
        """Delete this collection with its parts, and those that other embedders made for the same purpose."""
        for name in [found["name"] for found in await self._request("GET", "")]:
            if name.startswith(self._family) and not (keep_current and name.startswith(self.name)):
                await self._request("DELETE", f"/{name}")

    async def _call(self, verb: str, body: dict) -> Any:
        metrics.VECTOR_QUERIES.labels(verb).inc()
        try:
            return await self._request("POST", f"/{self._id or await self.identify()}/{verb}", body)
        except _Gone:
            return await self._request("POST", f"/{await self.identify()}/{verb}", body)

    async def _request(self, method: str, path: str, body: dict | None = None) -> Any:
        data = orjson.dumps(body) if body else None
        # Someone may be waiting for a read.
        timeout = aiohttp.ClientTimeout(total=30 if path.endswith(("/upsert", "/delete")) else 5, sock_connect=2)
        try:
            async with self._session.request(method, self._url + path, data=data, timeout=timeout) as response:
                answer = await response.read()
            if response.status == 404:
                raise _Gone("Chroma answered 404; check SCRUBJAY_CHROMA_URL.")
            if response.ok:
                self.down = False
                return orjson.loads(answer)
            cause = f"HTTP {response.status}: {answer[:200].decode(errors='replace')}"
        except (aiohttp.ClientError, TimeoutError, orjson.JSONDecodeError) as error:
            cause = type(error).__name__
        if not self.down:
            log.warning("Chroma failed; keyword search goes on", cause=cause)
        self.down = True
        raise ChromaDown(f"Chroma failed ({cause}); check SCRUBJAY_CHROMA_URL.")


@asynccontextmanager
async def open_collection(url: str | None, family: str, embedder: str, **hnsw: int) -> AsyncIterator[Collection]:
    """`family` names the installation and the purpose. Nothing is sent until the first call."""
    if not url or not url.startswith(("http://", "https://")):
        raise SetupError("SCRUBJAY_CHROMA_URL must look like http://HOST:PORT.")
    async with aiohttp.ClientSession(headers={"Content-Type": "application/json"}) as session:
        prefix = f"scrubjay-{family}-"
        yield Collection(session, url.rstrip("/") + _COLLECTIONS, prefix, prefix + _digest(embedder), hnsw)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:12]
