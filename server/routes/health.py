"""For load balancers and supervisors. No token is needed, so the answers say next to nothing."""

import asyncio
from typing import Literal

from fastapi import APIRouter
from pydantic import BaseModel

from ...infra.errors import Refusal
from .common import ErrorAnswer, TheBackend

router = APIRouter(tags=["Health"])


class Health(BaseModel):
    status: Literal["ok"] = "ok"


@router.get("/healthz")
async def healthz() -> Health:
    """The process is alive."""
    return Health()


@router.get("/readyz", responses={503: {"model": ErrorAnswer}})
async def readyz(backend: TheBackend) -> Health:
    """A chat can be served. That takes Postgres; it goes on without Redis and Chroma."""
    if backend.runner.draining:
        raise Refusal("shutting_down", "This node is shutting down.")
    try:
        await asyncio.wait_for(backend.db.ping(), 2)
    except TimeoutError:
        raise Refusal("database_unavailable", "Postgres does not answer.") from None
    return Health()
