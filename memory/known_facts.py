"""Which of a user's facts the extractor is shown, so that it can say what a message repeats, replaces or ends."""

import asyncio
import math
from typing import Any

import numpy as np
from psycopg.rows import DictRow

from ..infra.postgres import Database
from . import topics
from .archive import IMPORTED
from .batches import clip, cost, fitting
from .conversation import Said
from .quotes import words
from .recall import Recall
from .recall.index import KINDS
from .recall.matrix import restored, unpacked
from .recall.rows import spelled_id

# Past versions only grow in number, so of those it takes the likeliest: by meaning, by their value, and by their age.
_FACTS = """
    with own as (
        select id, lineage, memory_id, status, category, subject, attribute, value, many, text,
               coalesce(valid_to, confirmed_at) as valid_to
        from facts where user_id = %(user)s and attribute not in ('', %(imported)s) and origin not like 'operator:%%'
          and (origin, attribute) <> ('assistant', 'note'))
    select * from own where status in ('current', 'proposed')
    union all (select * from own where status in ('superseded', 'ended')
               order by memory_id = any(%(near)s::uuid[]) desc, strpos(lower(%(said)s), lower(value)) > 0 desc,
                        valid_to desc limit %(past)s)
    order by valid_to desc, text
"""
_VECTORS = """
    select distinct on (thread, message_id) thread, message_id, embedder, vector from memories
    where thread = any(%s) and message_id = any(%s) and kind = 'message' order by thread, message_id, seq
"""
_MOST_KNOWN, _MOST_PAST, _PAST_CANDIDATES = 70, 8, 50


async def known_facts(db: Database, recall: Recall, user: str, batch: list[Said], room: int) -> list[DictRow]:
    """All of them if they fit in `room` tokens, and otherwise those that the batch is most likely to be about."""
    given = {"user": user, "imported": IMPORTED, "near": [], "said": "", "past": _PAST_CANDIDATES}
    facts = await db.rows(_FACTS, given)
    chosen = _within(facts, room)
    if len(chosen) == len(facts):
        return chosen
    texts, nearness = [said.text for said in batch], await _nearness(db, recall, user, batch)
    if sum(map(is_past, facts)) == _PAST_CANDIDATES:
        facts = await db.rows(_FACTS, given | {"near": list(nearness), "said": "\n".join(texts)[:20_000]})
    return _within(await asyncio.to_thread(_by_relevance, facts, texts, nearness), room)


async def _nearness(db: Database, recall: Recall, user: str, batch: list[Said]) -> dict[str, int]:
    """The memories of the facts that are nearest to any of the batch, each with its best place."""
    index, vectors = await recall.cache.get(user), await _vectors(db, recall, batch)

    def facts() -> np.ndarray:
        return index["alive"] & (index["kind"] == KINDS.index("fact"))

    if not vectors:
        return {}
    await recall.await_vectors(user, index, facts(), in_turn=False)
    positions = np.flatnonzero(facts() & index["embedded"])
    stored, nearness = index.vectors[positions], {}
    for vector in (each for each in vectors if len(each) == stored.shape[1]):
        nearest = positions[np.argsort(-np.einsum("ij,j->i", stored, vector))[: max(3, 30 // len(batch))]]
        for place, id in enumerate(map(spelled_id, index["id"][nearest].tolist())):
            nearness[id] = min(place, nearness.get(id, place))
    return nearness


async def _vectors(db: Database, recall: Recall, batch: list[Said]) -> list[np.ndarray]:
    """A message has had one since its turn. Embedding it again would cost more than all the rest of the job."""
    keys = [[said.thread for said in batch if said.thread], [said.message_id for said in batch if said.thread]]
    rows = await db.rows(_VECTORS, keys) if keys[0] else []
    stamp = recall.embedding.stamp
    stored = {(row["thread"], row["message_id"]): row["vector"] for row in rows if row["embedder"] == stamp}
    vectors = []
    for said in batch:
        if vector := stored.get((said.thread, said.message_id)):
            vectors.append(restored(unpacked(vector, 1))[0])
        elif (vector := await recall.query_vector(clip(said.text, 400))) is not None:
            vectors.append(vector)
        else:
            # The embeddings endpoint is down.
            break
    return vectors


def _by_relevance(facts: list[DictRow], texts: list[str], nearness: dict[str, int]) -> list[DictRow]:
    said = {word for text in texts for word in words(text)}

    def rank(fact: DictRow) -> tuple[Any, ...]:
        place = nearness.get(str(fact["memory_id"]))
        return (
            fact["status"] != "proposed",
            not (fact["subject"] == "user" and topics.is_common(fact["attribute"]) and not is_past(fact)),
            place is None or place > 2,
            not said.issuperset(words(fact["value"])),
            math.inf if place is None else place,
            fact["category"] != "constraint",
        )

    return sorted(facts, key=rank)


def _within(facts: list[DictRow], room: int) -> list[DictRow]:
    past = {fact["id"] for fact in [fact for fact in facts if is_past(fact)][:_MOST_PAST]}
    wanted = [fact for fact in facts if fact["id"] in past or not is_past(fact)][:_MOST_KNOWN]
    return fitting(wanted, lambda fact: cost(shown_fact(fact)), room)


def is_past(fact: DictRow) -> bool:
    return fact["status"] in ("superseded", "ended")


def shown_fact(fact: DictRow) -> dict[str, Any]:
    """The sentence is left out where the attribute and the value say as much."""
    value = clip(fact["value"], 60)
    says_more = len(words(fact["text"])) > len(words(f"{fact['attribute']} {value}")) + 4
    fields = {
        "subject": fact["subject"] != "user" and fact["subject"],
        "attribute": fact["attribute"],
        "value": value,
        "text": says_more and fact["value"] != fact["text"] and clip(fact["text"], 40),
        "unconfirmed": fact["status"] == "proposed",
        "past": is_past(fact) and f"until {fact['valid_to']:%Y-%m}",
    }
    return {name: value for name, value in fields.items() if value}
