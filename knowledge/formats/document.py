"""What is left of a file once it is read, and the limits on reading it."""

import re
import signal
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

from ...infra.children import Unreadable
from .marks import UNKNOWN_SYMBOL

SUFFIXES = (".md", ".markdown", ".txt", ".html", ".htm", ".pdf", ".docx", ".pptx", ".xlsx", ".csv", ".tsv")
# Raise it when the readers have improved so much that stored documents should be read again.
EDITION = 2
MOST_CHARACTERS = 5_000_000
# What a numbered step begins with, as in "3. ", "b) ", "(2)", "Step 4:", "三、" and "第二步".
STEP = re.compile(
    r"(?:\d{1,3}(?:\.\d{1,2})*|[a-zA-Z])[.)]\s|[(（]\d{1,3}[)）]|[\d一二三四五六七八九十]{1,3}[、）]|[①-⑳]"
    r"|Step \d+[.:]?|第[\d一二三四五六七八九十]+步[：:]?|步骤 ?[\d一二三四五六七八九十]+[：:]?"
)
_STEP_SECONDS = 3


class Row(NamedTuple):
    # Each column's name and value. A table whose names are in doubt has none, and keeps its empty cells instead.
    cells: list[tuple[str, str]]
    # A question with its answer, which is a passage of its own.
    alone: bool = False


class Section(NamedTuple):
    """Prose, or a table. Several in a row can have the same headings."""

    # From the outermost inward.
    headings: list[str]
    page: int | None
    # Of a table, this is what each of its passages begins with, such as its title.
    text: str
    rows: Sequence[Row] = ()

    def all_text(self) -> str:
        return "\n".join([self.text, *(f"{name} {value}" for row in self.rows for name, value in row.cells)])


@dataclass
class Document:
    title: str
    sections: list[Section]
    # Whole sentences, each naming something that could not be read, or only by a guess.
    warnings: list[str] = field(default_factory=list)
    # The address that the file gives as its own. It may be relative.
    url: str | None = None
    # Each with its slide's number. They were not written for the audience, so they are in no section.
    speaker_notes: list[tuple[int, str]] = field(default_factory=list)


def listed(places: Iterable[object]) -> str:
    names = list(dict.fromkeys(map(str, places)))
    return ", ".join(names[:10]) + (" and more" if len(names) > 10 else "")


def with_symbols_named(document: Document) -> Document:
    if any(UNKNOWN_SYMBOL in section.all_text() for section in document.sections):
        document.warnings.append(f"Some signs of a symbol font are unknown. Each reads {UNKNOWN_SYMBOL}.")
    return document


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
