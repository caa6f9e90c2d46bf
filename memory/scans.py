"""Keeping what was found in a text, since each turn looks through its whole window again, and so do the jobs."""

from collections.abc import Callable, Iterable
from typing import TypeVar

Found = TypeVar("Found")

_MOST_TEXTS = 50_000


def scanned_once(scan: Callable[[str], Iterable[Found]]) -> Callable[[str], tuple[Found, ...]]:
    """Unlike `functools.cache`, it keeps a hash and no text. So `scan` must give positions, and no text either."""
    kept: dict[int, tuple[Found, ...]] = {}

    def scanned(text: str) -> tuple[Found, ...]:
        if (found := kept.get(key := hash(text))) is None:
            if len(kept) >= _MOST_TEXTS:
                kept.clear()
            found = kept[key] = tuple(scan(text))
        return found

    return scanned
