"""A user's memories: list, state, correct and import them."""

from datetime import datetime
from typing import Any, Literal
from uuid import UUID

from fastapi import Request
from pydantic import BaseModel, Field

from ...memory.archive import Archive, FactEnding, FactSource, FactStatus
from ...memory.prompts import Category
from ...memory.stated_facts import LONGEST_FACT
from ...runtime.importing import Imported, import_archive
from .common import Body, Page, Paging, TheBackend, User, api_router, identity_of, takes_uploads

router = api_router("Memory")
_SECONDS_TO_WAIT = 3


class Correction(Body):
    text: str = Field(min_length=1, max_length=LONGEST_FACT)


class NewFact(Correction):
    standing: bool = Field(default=False, description="A constraint, which goes into every prompt.")


class Fact(BaseModel):
    id: UUID = Field(description="The same for all versions of a fact.")
    version_id: UUID
    kind: Literal["fact"]
    text: str
    status: FactStatus
    category: Category
    subject: str
    attribute: str = Field(description="Empty until the extractor has filed a fact that was stated outright.")
    value: str
    confidence: float
    importance: float
    origin: str = Field(description="`extracted`, `stated`, `operator:NAME`, or `assistant` for a note over MCP.")
    valid_from: datetime
    valid_to: datetime | None
    ends_at: datetime | None = Field(description="When it stops being true, if that was known beforehand.")
    end_is_estimate: bool
    ended_by: FactEnding | None
    confirmed_at: datetime = Field(description="When it was last said.")
    standing: bool = Field(description="It is in every prompt.")
    cold: bool = Field(default=False, deprecated=True, description="Always false: age hides no memory.")
    sources: list[FactSource]
    proposed: str | None = Field(default=None, description="A doubtful change that the agent will ask about.")


class Facts(Page[Fact]):
    pending: bool = Field(description="Some of what the user said has not been read for facts yet. Ask again later.")


@router.get("/memories", response_model=Facts)
async def list_memories(
    user: User, backend: TheBackend, paging: Paging, status: Literal["current", "ended"] = "current"
) -> dict[str, Any]:
    """The facts that hold now, or those that have ended, newest first.

    The first page waits up to three seconds for the user's latest messages to be read.
    """
    after = paging.after(tuple[datetime, UUID])
    up_to_date = await backend.memory.bring_up_to_date(user, 0 if after or status == "ended" else _SECONDS_TO_WAIT)
    facts = await backend.memory.facts(user, paging.limit + 1, after, ended=status == "ended")
    return paging.page(facts, lambda fact: (fact["valid_from"], fact["version_id"])) | {"pending": not up_to_date}


@router.post("/memories", status_code=201, response_model=Fact)
async def state_memory(fact: NewFact, user: User, backend: TheBackend) -> dict[str, Any]:
    """Keep a fact. It can be recalled at once."""
    return await backend.memory.store(user, fact.text, pinned=fact.standing)


@router.post("/memories/import")
@takes_uploads
async def import_memories(request: Request, archive: Archive, user: User, backend: TheBackend) -> Imported:
    """Import conversations, or an export. They are searchable when this returns; what is there already is skipped."""
    if not (identity := identity_of(request)).trusted:
        await backend.conversations.screen_import(user, identity.claims, archive)
    return await import_archive(backend.memory, user, archive, trusted=identity.trusted, files=backend.files)


@router.patch("/memories/{memory_id}", response_model=Fact)
async def correct_memory(memory_id: str, correction: Correction, user: User, backend: TheBackend) -> dict[str, Any]:
    """Correct a fact. It keeps its id, and the earlier text stays in its history."""
    return await backend.memory.update(user, memory_id, correction.text)


@router.get("/memories/{memory_id}/history", response_model=Page[Fact])
async def memory_history(memory_id: str, user: User, backend: TheBackend, paging: Paging) -> dict[str, Any]:
    """Every version of a fact, oldest first."""
    start = max(paging.after(int) or 0, 0)
    versions = await backend.memory.history(user, memory_id)
    return paging.page(versions[start:], lambda _: start + paging.limit)
