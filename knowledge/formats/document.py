"""What is left of a file once it is read, and the limits on reading it."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

SUFFIXES = (".md", ".markdown", ".txt", ".html", ".htm", ".pdf", ".docx")
MOST_CHARACTERS = 5_000_000
_STEP_SECONDS = 3


class Unreadable(Exception):
    """The message is the cause, worded to follow the file's name and a colon."""


class Section(NamedTuple):
    # From the outermost inward.
    headings: list[str]
    page: int | None
    text: str


@dataclass
class Document:
    title: str
    sections: list[Section]
    warning: str | None = None


def check_length(characters: int) -> None:
    if characters > MOST_CHARACTERS:
        raise Unreadable(f"it is too large, with over {MOST_CHARACTERS:,} characters of text. Split it.")


@contextmanager
def brief_step() -> Iterator[None]:
    """For native code that needs milliseconds on an honest file. If it takes seconds of CPU, the process dies."""
    signal.setitimer(signal.ITIMER_VIRTUAL, _STEP_SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
