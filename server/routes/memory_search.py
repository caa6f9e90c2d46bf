"""Searching a user's memories."""

import re
from datetime import date, datetime
from typing import Annotated, Any, Literal

import orjson
from fastapi import Request, Response
from pydantic import BaseModel, Discriminator, Field, Tag

from ...memory.archive import Moment, Zone
from .common import Body, Page, api_router, backend_of, user_of

router = api_router("Memory")


def _day_or_moment(value: Any) -> str:
    """Left to itself, Pydantic takes a day for midnight in UTC, or midnight for a day."""
    return "day" if isinstance(value, str) and re.fullmatch(r"\d{4}-\d\d-\d\d", value) else "moment"


DayOrMoment = Annotated[Annotated[date, Tag("day")] | Annotated[Moment, Tag("moment")], Discriminator(_day_or_moment)]


class Search(Body):
    query: str = Field(min_length=1, max_length=100_000)
    limit: int = Field(default=10, ge=1, le=1000)
    since: DayOrMoment | None = Field(default=None, description="A moment, or a day from its start in the user's zone.")
    until: DayOrMoment | None = Field(default=None, description="A moment, or a day to its end in the user's zone.")
    timezone: Zone | None = Field(default=None, description='For days, and for dates in the query such as "yesterday".')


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
