"""A user's memories: search them, and list, state, correct, forget and import them."""

import asyncio
from datetime import datetime
from typing import Any, Literal
from uuid import UUID

import orjson
from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, Field, SkipValidation, ValidationError

from ...memory.archive import Archive, FactSource, Moment, Zone
from ...memory.prompts import Category
from ...memory.stated_facts import LONGEST_FACT
from ...runtime.importing import Imported, import_archive
from .common import Body, Page, Paging, TheBackend, User, api_router, backend_of, identity_of, takes_uploads, user_of

router = api_router("Memory")


class Search(Body):
    query: str = Field(min_length=1, max_length=100_000)
    limit: int = Field(default=10, ge=1, le=1000)
    since: Moment | None = None
    until: Moment | None = None
    timezone: Zone | None = Field(default=None, description='For dates in the query, such as "yesterday".')


class Source(BaseModel):
    thread_id: str | None
    message_id: str | None


class Found(BaseModel):
    id: str
    kind: Literal["fact", "message", "summary"]
    text: str
    score: float
    source: Source
    at: datetime
    role: str | None
    name: str | None
    why: str
    outdated: bool = Field(description="What it says has been superseded since.")


class Correction(Body):
    text: str = Field(min_length=1, max_length=LONGEST_FACT)


class NewFact(Correction):
    standing: bool = Field(default=False, description="A constraint, which goes into every prompt.")


class Fact(BaseModel):
    id: UUID = Field(description="The same for all versions of a fact.")
    version_id: UUID
    kind: Literal["fact"]
    text: str
    status: Literal["current", "proposed", "rejected", "superseded", "corrected", "merged"]
    category: Category
    subject: str
    attribute: str = Field(description="Empty until the extractor has filed a fact that was stated outright.")
    value: str
    confidence: float
    importance: float
    origin: str = Field(description="`extracted`, `stated` or `operator:NAME`.")
    valid_from: datetime
    valid_to: datetime | None
    confirmed_at: datetime = Field(description="When it was last said.")
    standing: bool = Field(description="It is in every prompt.")
    cold: bool = Field(description="Only an explicit search reaches it.")
    sources: list[FactSource]
    proposed: str | None = Field(default=None, description="A doubtful change that the agent will ask about.")


@router.post("/memories/search", response_model=Page[Found])
async def search_memories(request: Request, search: Search) -> Response:
    """Facts, messages and episodes, best first, as a turn ranks them."""
    found = await backend_of(request).memory.search(
        user_of(request),
        search.query,
        limit=search.limit,
        since=search.since,
        until=search.until,
        timezone=search.timezone,
    )
    page = {"items": [item.as_json() for item in found], "next": None}
    return Response(orjson.dumps(page, option=orjson.OPT_SERIALIZE_NUMPY), media_type="application/json")


@router.get("/memories", response_model=Page[Fact])
async def list_memories(user: User, backend: TheBackend, paging: Paging) -> dict[str, Any]:
    """The facts that hold now, newest first."""
    facts = await backend.memory.facts(user, paging.limit + 1, paging.after(tuple[datetime, UUID]))
    return paging.page(facts, lambda fact: (fact["valid_from"], fact["version_id"]))


@router.post("/memories", status_code=201, response_model=Fact)
async def state_memory(fact: NewFact, user: User, backend: TheBackend) -> dict[str, Any]:
    """Keep a fact. It can be recalled at once."""
    return await backend.memory.store(user, fact.text, pinned=fact.standing)


@router.post("/memories/import")
@takes_uploads
async def import_memories(request: Request, body: SkipValidation[Archive], user: User, backend: TheBackend) -> Imported:
    """Import conversations, or an export. They are searchable when this returns; what is there already is skipped."""
    try:
        # On the event loop, a large one would stall every chat for seconds.
        archive = await asyncio.to_thread(Archive.model_validate, body)
    except ValidationError as error:
        raise RequestValidationError([each | {"loc": ("body", *each["loc"])} for each in error.errors()]) from None
    if not (identity := identity_of(request)).trusted:
        await backend.conversations.screen_import(user, identity.claims, archive)
    return await import_archive(backend.memory, user, archive, trusted=identity.trusted)


@router.patch("/memories/{memory_id}", response_model=Fact)
async def correct_memory(memory_id: str, correction: Correction, user: User, backend: TheBackend) -> dict[str, Any]:
    """Correct a fact. It keeps its id, and the earlier text stays in its history."""
    return await backend.memory.update(user, memory_id, correction.text)


@router.delete("/memories/{memory_id}", status_code=204)
async def forget_memory(memory_id: str, user: User, backend: TheBackend) -> None:
    """Forget a fact with its history, a message or an episode. The transcript stays, but the agent stops seeing it."""
    await backend.memory.forget(user, memory_id)


@router.get("/memories/{memory_id}/history", response_model=Page[Fact])
async def memory_history(memory_id: str, user: User, backend: TheBackend, paging: Paging) -> dict[str, Any]:
    """Every version of a fact, oldest first."""
    start = max(paging.after(int) or 0, 0)
    versions = await backend.memory.history(user, memory_id)
    return paging.page(versions[start:], lambda _: start + paging.limit)
