"""What a search returns."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, TypedDict


class Source(TypedDict):
    # The client's name for the thread.
    thread_id: str | None
    message_id: str | None


@dataclass(frozen=True, slots=True)
class Recalled:
    id: str
    kind: str
    text: str
    at: datetime
    role: str | None
    name: str | None
    score: float
    why: str
    outdated: bool
    source: Source

    def as_json(self) -> dict[str, Any]:
        return {field: getattr(self, field) for field in self.__slots__} | {"at": self.at.isoformat()}


@dataclass(frozen=True, slots=True)
class Recollection:
    # What is pinned to every prompt: constraints and important preferences.
    profile: list[Recalled]
    # What bears on this message, best first.
    items: list[Recalled]
