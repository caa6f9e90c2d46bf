"""One Chroma collection of vectors under opaque ids.

This speaks Chroma's HTTP API itself: the Python client takes most of a second to import, and has no timeouts.

Chroma asks for no password, but it cannot list its tenants. So our collections are in a tenant with a secret name,
and whoever merely reaches the port finds none. Someone with Chroma's files and the embedder could still test guesses
against the vectors, so every vector is turned by a secret rotation first, which leaves cosines as they are.
"""

import asyncio
import base64
import functools
import hashlib
import hmac
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import Any

import aiohttp
import numpy as np
import orjson
import structlog

from . import metrics
from .errors import SetupError
from .postgres import Database

log = structlog.get_logger()

_TENANTS = "/api/v2/tenants"
_DATABASE = "default_database"


class ChromaDown(Exception):
    pass


class _Gone(ChromaDown):
    pass


class Collection:
    """Made on first use, and again if it was wiped. Each call takes at most a few thousand ids."""

    def __init__(self, session: aiohttp.ClientSession, url: str, family: str, name: str, secret: bytes) -> None:
        self._session = session
        self._url = url
        self._family = family
        self.name = name
        self._secret = secret
        self._collections = collections_path(secret)
        self._rotation: np.ndarray | None = None
        self._id: str | None = None
        # Whether the last request failed, so that callers need not wait for the next.
        self.down = False

    def part(self, key: str) -> "Collection":
        """A collection that is searched apart from this one, and dropped with it."""
        name = f"{self.name}-{_digest(key)}"
        return Collection(self._session, self._url, name, name, self._secret)

    def unrotated(self, family: str, embedder: str) -> "Collection":
        """A collection on the same server that the first release wrote, which had no secret."""
        return Collection(self._session, self._url, *_names(family, embedder, b""), b"")

    async def identify(self) -> str:
        """Chroma's own id for the collection, which changes if its contents were lost."""
        body = {"name": self.name, "get_or_create": True, "configuration": {"hnsw": {"space": "ip"}}}
        # Chroma answers 400 if the tenant's database is missing, and 409 if another node has just made it.
        if not (found := await self._request("POST", self._collections, body, unless=400)):
            tenant = _tenant(self._secret)
            await self._request("POST", _TENANTS, {"name": tenant}, unless=409)
            await self._request("POST", f"{_TENANTS}/{tenant}/databases", {"name": _DATABASE}, unless=409)
            found = await self._request("POST", self._collections, body)
        self._id = found["id"]
        return found["id"]

    async def upsert(
        self, ids: Sequence[str], vectors: Sequence[np.ndarray] | np.ndarray, metadata: Sequence[dict] | None = None
    ) -> None:
        rotated = await self._rotated(np.asarray(vectors, np.float32))
        packed = [base64.b64encode(vector.astype("<f4").tobytes()).decode() for vector in rotated]
        await self._call("upsert", {"ids": ids, "embeddings": packed, "metadatas": metadata})

    async def get(self, ids: Sequence[str]) -> tuple[list[str], np.ndarray]:
        """Those of the ids that it has, and their vectors as Chroma holds them."""
        found = await self._call("get", {"ids": ids, "include": ["embeddings"]})
        return found["ids"], np.array(found["embeddings"], np.float32)

    async def nearest(self, vector: np.ndarray, limit: int, where: dict | None = None) -> dict[str, float]:
        """Approximate: ids with their cosines, best first. `where` is a filter on metadata, in Chroma's syntax."""
        rotated = await self._rotated(vector[None])
        body = {"query_embeddings": rotated.tolist(), "n_results": limit, "where": where, "include": ["distances"]}
        found = await self._call("query", body)
        return {key: 1 - distance for key, distance in zip(found["ids"][0], found["distances"][0], strict=True)}

    async def delete(self, ids: Sequence[str]) -> None:
        await self._call("delete", {"ids": ids})

    async def delete_where(self, where: dict) -> None:
        await self._call("delete", {"where": where})

    async def drop(self, *, keep_current: bool = False) -> None:
        """Delete this collection with its parts, and those that other embedders made for the same purpose."""
        # The first release's are in the default tenant.
        for place in {self._collections, collections_path(b"")}:
            for name in [found["name"] for found in await self._request("GET", place)]:
                kept = keep_current and place == self._collections and name.startswith(self.name)
                if name.startswith(self._family) and not kept:
                    await self._request("DELETE", f"{place}/{name}")

    async def _rotated(self, vectors: np.ndarray) -> np.ndarray:
        if not self._secret:
            return vectors
        if self._rotation is None or len(self._rotation) != vectors.shape[1]:
            self._rotation = await asyncio.to_thread(_rotation, self._secret, vectors.shape[1])
        # A matrix product would wake the threads of BLAS, which then spin on every core.
        return np.einsum("ij,jk->ik", vectors, self._rotation)

    async def _call(self, verb: str, body: dict) -> Any:
        metrics.VECTOR_QUERIES.labels(verb).inc()
        try:
            return await self._request("POST", f"{self._collections}/{self._id or await self.identify()}/{verb}", body)
        except _Gone:
            return await self._request("POST", f"{self._collections}/{await self.identify()}/{verb}", body)

    async def _request(self, method: str, path: str, body: dict | None = None, unless: int | None = None) -> Any:
        """Chroma's answer, or None if its status is `unless`."""
        data = orjson.dumps(body) if body else None
        # Someone may be waiting for a read.
        timeout = aiohttp.ClientTimeout(total=30 if path.endswith(("/upsert", "/delete")) else 5, sock_connect=2)
        try:
            async with self._session.request(method, self._url + path, data=data, timeout=timeout) as response:
                answer = await response.read()
            if response.status == unless:
                return None
            if response.status == 404:
                raise _Gone("Chroma answered 404; check SCRUBJAY_CHROMA_URL.")
            if response.ok:
                self.down = False
                return orjson.loads(answer)
            said = answer.decode(errors="replace").replace(_tenant(self._secret), "…")
            cause = f"HTTP {response.status}: {said[:200]}"
        except (aiohttp.ClientError, TimeoutError, orjson.JSONDecodeError) as error:
            cause = type(error).__name__
        if not self.down:
            log.warning("Chroma failed; keyword search goes on", cause=cause)
        self.down = True
        raise ChromaDown(f"Chroma failed ({cause}); check SCRUBJAY_CHROMA_URL.")


@asynccontextmanager
async def open_collection(url: str | None, family: str, embedder: str, secret: bytes) -> AsyncIterator[Collection]:
    """`family` names the installation and the purpose, and `secret` is `rotation_secret`. It sends nothing yet."""
    if not url or not url.startswith(("http://", "https://")):
        raise SetupError("SCRUBJAY_CHROMA_URL must look like http://HOST:PORT.")
    async with aiohttp.ClientSession(headers={"Content-Type": "application/json"}) as session:
        yield Collection(session, url.rstrip("/"), *_names(family, embedder, secret), secret)


async def rotation_secret(db: Database) -> bytes:
    return await db.value("select uuid_send(vector_secret) from installation")


def collections_path(secret: bytes) -> str:
    return f"{_TENANTS}/{_tenant(secret)}/databases/{_DATABASE}/collections"


def _tenant(secret: bytes) -> str:
    return f"scrubjay-{hmac.digest(secret, b'tenant', 'sha256')[:16].hex()}" if secret else "default_tenant"


@functools.lru_cache(2)
def _rotation(secret: bytes, dimensions: int) -> np.ndarray:
    """A uniformly random orthogonal matrix. It is drawn from a hash, since NumPy's generators may change."""
    bits = np.frombuffer(hashlib.shake_256(secret).digest(8 * dimensions**2), "<u4")
    radius, angle = (bits.reshape(2, dimensions, dimensions) + 0.5) / 2**32
    q, r = np.linalg.qr(np.sqrt(-2 * np.log(radius)) * np.cos(2 * np.pi * angle))
    # With these signs, every implementation of QR gives the same matrix.
    return (q * np.sign(np.diag(r))).astype(np.float32)


def _names(family: str, embedder: str, secret: bytes) -> tuple[str, str]:
    """What the names of a family begin with, and the name of one of its collections."""
    prefix = f"scrubjay-{family}-"
    # Vectors under another secret are as useless as those of another embedder.
    return prefix, prefix + _digest(embedder + secret.hex())


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:12]
