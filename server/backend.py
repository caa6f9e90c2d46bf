"""One node's resources, built once and passed down to routes and jobs."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

from redis.asyncio import Redis

from ..graph.agent import open_agent
from ..infra.loops import kept_running
from ..infra.postgres import Database
from ..infra.redis import redis_client
from ..infra.settings import Settings
from ..nodes.agent import Agent
from ..runtime.reader import Reader
from ..runtime.runner import Runner
from ..runtime.signals import Signals
from ..runtime.streams import Streams
from .identity import Authority


@dataclass(frozen=True)
class Backend:
    settings: Settings
    db: Database
    redis: Redis
    agent: Agent
    authority: Authority
    signals: Signals
    runner: Runner
    reader: Reader


@asynccontextmanager
async def open_backend(settings: Settings) -> AsyncIterator[Backend]:
    """While it is open, this process takes over orphaned runs. Leaving it drains them."""
    assert settings.redis_url
    authority = Authority(settings)
    async with open_agent(settings) as agent, redis_client(settings.redis_url.get_secret_value()) as redis:
        signals = Signals(redis, agent.db.installation)
        streams = Streams(redis, agent.db.installation, signals)
        runner = Runner(agent, streams, signals)
        loops = signals.listen_forever, signals.publish_forever, streams.publish_forever, runner.keep_leases_forever
        async with kept_running(*loops):
            try:
                yield Backend(
                    settings, agent.db, redis, agent, authority, signals, runner, Reader(agent.db, streams, signals)
                )
            finally:
                await runner.drain()
