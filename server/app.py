"""The FastAPI application."""

import asyncio
import math
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI
from fastapi.middleware.cors import CORSMiddleware

from ..infra.embedded import embedded_services
from ..infra.embedded.projects import with_own_data
from ..infra.giving_way import Courtesy, giving_way
from ..infra.settings import Settings
from ..infra.settings.load import load_settings
from ..infra.tracing import tracer
from ..runtime.backend import open_backend
from ..runtime.jobs import working
from . import langgraph
from .errors import handle_errors
from .identity import Authority
from .logs import keep_user_text_out
from .message_webhook import pushing_messages
from .metering import RequestMeter
from .routes import (
    agui,
    chat,
    completions,
    console,
    corrections,
    documents,
    files,
    forgetting,
    health,
    history,
    inbox,
    mcp,
    me,
    memories,
    memory_search,
    metrics,
    notifications,
    outside,
    ratings,
    rules,
    screens,
    stats,
    threads,
    visitors,
    widget,
)


class _App(FastAPI):
    def openapi(self) -> dict[str, Any]:
        """Tokens are checked by the routers, where FastAPI does not see it."""
        document = super().openapi()
        document["components"]["securitySchemes"] = {
            "token": {"type": "http", "scheme": "bearer", "description": "The service key or a JWT."},
            "user": {"type": "apiKey", "in": "header", "name": "X-User-Id", "description": "With the service key."},
        }
        for path, operations in document["paths"].items():
            for operation in operations.values():
                if path not in ("/healthz", "/readyz", "/v1/visitors"):
                    operation["security"] = [{"token": [], "user": []}, {"token": []}]
        return document


def create_app(settings: Settings | None = None) -> FastAPI:
    """The server as an ASGI application. Its lifespan starts whatever the settings leave to be embedded."""
    settings = settings or load_settings()
    keep_user_text_out()
    tracer()  # now, so that the first turn does not wait for its imports

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        async with AsyncExitStack() as stack:
            own = await asyncio.to_thread(with_own_data, settings)
            running = await asyncio.to_thread(stack.enter_context, embedded_services(own))
            app.state.authority = Authority(running)
            backend = app.state.backend = await stack.enter_async_context(open_backend(running))
            await stack.enter_async_context(pushing_messages(backend, deliver=settings.worker))
            if settings.worker:
                with giving_way(Courtesy(app.state.meter.chatting, None, patience=math.inf)):
                    await stack.enter_async_context(working(backend))
            yield

    app = _App(
        title="Scrubjay",
        version=version("scrubjay"),
        lifespan=lifespan,
        # Both pages would load scripts from a CDN.
        docs_url=None,
        redoc_url=None,
        generate_unique_id_function=lambda route: route.name,
        # FastAPI's own would record URLs, which hold tickets, and the values that fail validation.
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    app.state.meter = RequestMeter(settings)
    app.state.thread_lines = langgraph.Lines()
    handle_errors(app)
    if settings.cors_origins:
        app.add_middleware(
            CORSMiddleware,
            allow_origins=settings.cors_origins,
            allow_methods=["*"],
            allow_headers=["*"],
            expose_headers=["Retry-After", "X-Thread-Id", "Content-Disposition", *langgraph.HEADERS],
        )
    for routes in (
        notifications,
        chat,
        screens,
        threads,
        ratings,
        memory_search,
        outside,
        mcp,
        memories,
        forgetting,
        me,
        visitors,
        rules,
        inbox,
        history,
        corrections,
        stats,
        documents,
        files,
        completions,
        agui,
        health,
        metrics,
        console,
        widget,
    ):
        app.include_router(routes.router)
    app.mount("/langgraph", langgraph.serve)
    return app
