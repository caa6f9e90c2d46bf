"""The checks of `scrubjay doctor`. Each says what it found, or raises an error that says how to mend it."""

import asyncio
from collections.abc import Iterator
from functools import partial

import aiohttp
from redis.exceptions import AuthenticationError, ResponseError

from ..infra import inspection
from ..infra.errors import SetupError
from ..infra.redis import REDIS_DOWN, redis_client, refuse_cluster
from ..infra.settings import Settings
from ..models.embedder import EmbedderDown, open_embedder
from ..server.signing_keys import KeysUnavailable, fetch_keys
from .model_checks import Check, model_checks


def checks(settings: Settings) -> Iterator[tuple[str, Check]]:
    """The settings name running stores. No check changes any data."""
    yield "Postgres", lambda: asyncio.to_thread(_postgres, settings)
    yield "Redis", partial(_redis, settings)
    yield "Chroma", partial(_chroma, settings)
    yield "Embedder", partial(_embedder, settings)
    if settings.jwks_url:
        yield "Sign-in", lambda: asyncio.to_thread(_sign_in, settings)
    yield from model_checks(settings)


def _postgres(settings: Settings) -> str:
    assert settings.postgres_url
    inspection.connect(settings.postgres_url.get_secret_value()).close()
    with inspection.connect(inspection.direct_url(settings)) as connection:
        inspection.require_fit(connection)
        inspection.refuse_newer(applied := inspection.applied_migrations(connection), "This database")
        if connection.execute("show transaction_read_only").fetchone() == ("on",):
            raise SetupError("The database is read-only. Point SCRUBJAY_POSTGRES_URL at the primary.")
        state = "with Scrubjay's tables" if applied else "the first start will create the tables"
        if "scrubjay/016_vectors.sql" in applied:
            [(waiting,)] = connection.execute("select count(*) from memories where embedder <= 0")
            state += f"; memories that wait for their vectors: {waiting:,}" if waiting else ""
        return f"version {connection.info.server_version // 10_000}, {state}"


async def _redis(settings: Settings) -> str:
    assert settings.redis_url
    async with redis_client(settings.redis_url.get_secret_value()) as redis:
        try:
            await redis.ping()
            await refuse_cluster(redis)
            # A write that needs the same rights as a run's stream, and makes nothing.
            await redis.xadd("scrubjay:doctor", {"check": "1"}, nomkstream=True)
            await redis.publish("scrubjay:doctor", "")
        except AuthenticationError:
            raise SetupError("It refuses the password. Set SCRUBJAY_REDIS_URL=redis://:PASSWORD@HOST:6379/0.") from None
        except ResponseError as error:
            raise SetupError(f"It answered: {error}. Use a primary that allows streams and publishing.") from None
        except REDIS_DOWN as error:
            raise SetupError(f"No answer ({type(error).__name__}). Start Redis, or check SCRUBJAY_REDIS_URL.") from None
    return "takes streams and signals"


async def _chroma(settings: Settings) -> str:
    url = f"{(settings.chroma_url or '').rstrip('/')}/api/v2/tenants/default_tenant/databases/default_database"
    try:
        async with aiohttp.request("GET", url, timeout=aiohttp.ClientTimeout(total=5)) as response:
            if response.ok:
                return "answers"
            cause = f"HTTP {response.status}"
    except (aiohttp.ClientError, TimeoutError) as error:
        cause = type(error).__name__
    raise SetupError(f"No answer ({cause}). Start Chroma 1.x, or check SCRUBJAY_CHROMA_URL, such as http://HOST:8000.")


def _sign_in(settings: Settings) -> str:
    try:
        keys = fetch_keys(settings.jwks_url or "")
    except KeysUnavailable as error:
        raise SetupError(
            f"No signing keys ({error}). SCRUBJAY_JWKS_URL must be the `jwks_uri` that your provider lists at "
            "/.well-known/openid-configuration."
        ) from None
    operators = f"operators have {settings.jwt_operator_role} in the claim {settings.jwt_operator_claim}"
    return f"signing keys: {len(keys)}; {operators}"


async def _embedder(settings: Settings) -> str:
    async with open_embedder(settings) as embedder:
        try:
            return f"{settings.embedding_model}, {(await embedder.documents(['Hello'])).shape[1]} dimensions"
        except EmbedderDown as error:
            raise SetupError(f"{error} Check SCRUBJAY_EMBEDDING_URL, its model and its key.") from None
