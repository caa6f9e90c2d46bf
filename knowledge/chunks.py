"""Cutting a document into the passages that are searched and cited."""

import asyncio
import hashlib
from typing import Any

from ..memory.recall.passages import passages
from .formats import Document

# About 170 English words or 250 Chinese characters.
_CHUNK_TOKENS = 300


async def chunks_of(document: Document, title: str) -> list[dict[str, Any]]:
    """Rows for `put_document`. No chunk crosses a section or a page, so its citation is exact."""
    rows: dict[str, dict[str, Any]] = {}
    for section in document.sections:
        headings = section.headings[1:] if section.headings[:1] == [title] else section.headings
        path = " › ".join(headings) or None
        for text in passages(section.text, _CHUNK_TOKENS):
            digest = hashlib.blake2b(searched_text(title, path, text).encode(), digest_size=12).hexdigest()
            rows.setdefault(digest, {"digest": digest, "section": path, "page": section.page, "text": text})
            await asyncio.sleep(0)
    return list(rows.values())


def searched_text(title: str, section: str | None, text: str) -> str:
    """ "Within 30 days" means little without the headings above it."""
    return f"{title} › {section}\n{text}" if section else f"{title}\n{text}"
