"""Checking what the index proposes against the messages as they are now."""

import asyncio
import re
from collections.abc import Sequence
from typing import Any, LiteralString

from ...infra.postgres import Database
from .index import SPEECH
from .secrecy import BRIEF, TELLING, TELLING_SIZE, Stored, without_secrets
from .sizes import in_steps
from .words import excerpt, found_in, hashed

Snippet = dict[str, Any]

# Emphasis, code and headings, whose marks are only noise on one line.
_MARKDOWN = re.compile(r"\*\*|`+|^#+ ", re.MULTILINE)


def _queries(messages: LiteralString, words: LiteralString, telling: LiteralString, telling_size: LiteralString) -> Any:
    """For one section of each thread that has the words: its size, and its messages."""
    sections = f"""
        from unnest(%(threads)s::bigint[]) t (id), lateral (
            select first_seq, last_seq, size from conversation_words
            where thread = t.id and ({words}) @> %(words)s::integer[] is true
            order by first_seq desc offset %(skip)s limit 1) w"""
    said = f"""
        select {BRIEF} from {messages} m
        where m.thread = t.id and m.seq between w.first_seq and w.last_seq and {SPEECH} order by m.seq"""
    return (
        f"select t.id, w.size + {telling_size} as size {sections}",
        f"select t.id, {telling} as telling, array({said}) as messages {sections}",
    )


_FOR_STAFF = _queries("staff_messages", "words", TELLING, TELLING_SIZE)
_FOR_THE_USER = _queries("transcript", "words || private_words", "null", "0")


async def snippets(db: Database, threads: list[int], wanted: set[str], *, staff: bool) -> dict[int, Snippet]:
    """For those of the threads in which this reader can see all the terms. A later section is tried first."""
    found: dict[int, Snippet] = {}
    sizes, messages = _FOR_STAFF if staff else _FOR_THE_USER
    asked = {"words": list(hashed(wanted)), "skip": 0}
    while threads and wanted:
        sections = await db.rows(sizes, asked | {"threads": threads})
        for step in in_steps(sections):
            rows = await db.rows(messages, asked | {"threads": step})
            checked = (_snippet(row["messages"], wanted, row["telling"]) for row in rows)
            for row, snippet in zip(rows, await asyncio.to_thread(list, checked), strict=True):
                if snippet:
                    found[row["id"]] = snippet
        threads = [row["id"] for row in sections if row["id"] not in found]
        asked["skip"] += 1
    return found


def _snippet(messages: Sequence[Stored], wanted: set[str], telling: Sequence[Stored] | None) -> Snippet | None:
    """The message with the most of the terms, if together they have all. With `telling`, secrets count as absent."""
    best, most, missing = None, 0, set(wanted)
    # What the user said tells more of a conversation than the reply that repeats it.
    for written in sorted(messages, key=lambda message: message["role"] != "user"):
        if not (found := found_in(written["content"], wanted)):
            continue
        [message] = [written] if telling is None else without_secrets([written], telling)
        if message["content"] != written["content"]:
            found = found_in(message["content"], found)
        missing -= found
        if len(found) > most:
            best, most = message, len(found)
        if most == len(wanted):
            break
    if missing or best is None:
        return None
    text = best["content"] if best["role"] == "user" else _MARKDOWN.sub("", best["content"])
    return {"source": "message", "message_id": best["id"], "role": best["role"], **excerpt(text, wanted)}
