"""The summary of what has left a thread's window, and the job that keeps it.

The model rewrites facts, open tasks and gist each time. Constraints it can only add or replace, each with a quote
from the user, and code carries them forward: that is why repeated summarising cannot wear them away.
"""

import asyncio
from dataclasses import dataclass, field
from typing import Any
from uuid import uuid4
from zoneinfo import ZoneInfo

from psycopg.rows import DictRow
from psycopg.types.json import Jsonb

from ..infra.postgres import Database, Queries
from ..infra.text import estimate_tokens, storable
from ..models import Model
from . import prompts
from .batches import clip, cost, drain, fitting, pieces, room
from .facts import writing_facts
from .plain_constraints import plain_constraints
from .quotes import find_quote, find_with_negation, words
from .secrets import REMOVED, redact, redact_all

# In tokens. With these the whole summary stays under about 2,000.
_CONSTRAINTS, _FACTS, _TASKS, _GIST, _LINE = 1200, 400, 200, 200, 80
_MOST_MESSAGES = 400


def render(summary: dict[str, Any]) -> str:
    """`threads.summary` as prompt text."""
    sections = {
        "The user's constraints, in their own words (a later one wins)": [
            f'{constraint["topic"]}: "{constraint["quote"]}"' for constraint in summary.get("constraints", [])
        ],
        "Facts": summary.get("facts", []),
        "Open tasks": summary.get("open_tasks", []),
    }
    parts = [f"{title}:\n" + "\n".join(f"- {line}" for line in lines) for title, lines in sections.items() if lines]
    if gist := summary.get("gist"):
        parts.append(f"Gist: {gist}")
    return "\n".join(parts)


async def drop_constraints(tx: Queries, fact: DictRow) -> None:
    """The user has corrected this version of a fact from outside the threads whose summaries quote it."""
    sources = await tx.rows(
        """select t.id, t.summary, array_agg(s.message_id) as messages from fact_sources s
           join threads t on t.id = s.thread where s.fact = %s and t.summary ? 'constraints' group by t.id""",
        [fact["id"]],
    )
    for thread in sources:
        kept = [
            each
            for each in thread["summary"]["constraints"]
            if each["message_id"] not in thread["messages"] or not find_quote(fact["value"], each["quote"])
        ]
        summary = thread["summary"] | {"constraints": kept}
        await tx.execute("update threads set summary = %s where id = %s", [summary, thread["id"]])


async def rewind_summary(tx: Queries, thread: int, message_ids: list[str]) -> None:
    """These messages have left the transcript. If the summary covered one, all turns return to the window."""
    row = await tx.row(
        """select summary from threads t where id = %s and summarized_through >= (
               select min(seq) from messages where thread = t.id and id = any(%s))""",
        [thread, message_ids],
    )
    if row:
        summary = row["summary"] or {}
        kept = [each for each in summary.get("constraints", []) if each["message_id"] not in message_ids]
        await tx.execute(
            "update threads set summary = %s, summary_read = 0, summary_due = 0, summarized_through = 0 where id = %s",
            [{"constraints": kept, "private": summary.get("private", False)}, thread],
        )
        await tx.execute("delete from memories where thread = %s and kind = 'summary'", [thread])


@dataclass
class Turn:
    first: DictRow
    sent: str
    # Its memory mode was not "on", so it may reach this thread's summary and nothing else.
    private: bool
    user: str = ""
    replies: list[str] = field(default_factory=list)
    messages: list[DictRow] = field(default_factory=list)

    def shown(self) -> dict[str, Any]:
        return {"sent": self.sent, "user": self.user, "replies": self.replies}


class Summarizing:
    """One run of the job, for one thread."""

    def __init__(self, db: Database, model: Model, thread: int) -> None:
        self.db = db
        self.model = model
        self.id = thread
        self.room = room(model, prompts.SUMMARY)
        # On a small model the summary shrinks, so that half the room is left for new turns.
        self.scale = min(1, self.room / 2 / (_CONSTRAINTS + _FACTS + _TASKS + _GIST))
        self.thread: DictRow = {}

    async def run(self, attempts: int = 0) -> None:
        await self.db.execute("update threads set summary_queued = false where id = %s", [self.id])
        await drain(self._load, self._digest, self._set_aside, attempts)
        # A rebuild is also complete if all that is left of it is hidden.
        await self.db.execute(
            """update threads t set summary_read = summarized_through
               where id = %s and summary_read < summarized_through and not exists (
                   select from messages
                   where thread = t.id and seq > t.summary_read and seq <= t.summarized_through and not hidden)""",
            [self.id],
        )

    async def _load(self, limit: int) -> tuple[list[Turn], bool]:
        thread = await self.db.row(
            """select t.*, u.timezone, (select details ->> 'memory' from messages where thread = t.id and role = 'user'
                                        and seq <= t.summary_read order by seq desc limit 1) as mode
               from threads t join users u on u.id = t.user_id where t.id = %s""",
            [self.id],
        )
        if thread is None:
            return [], False
        self.thread = thread
        rows = await self.db.rows(
            """select seq, id, role, at, details,
                      case when details ? 'refused' then '' when role = 'user' then content
                           else left(content, 3000) end as content
               from messages where thread = %s and seq > %s and seq <= %s and not hidden order by seq limit %s""",
            [self.id, thread["summary_read"], thread["summary_due"], _MOST_MESSAGES],
        )
        turns = await asyncio.to_thread(self._turns, rows)
        cut_short = len(rows) == _MOST_MESSAGES
        whole = turns[:-1] if cut_short and len(turns) > 1 else turns
        batch = fitting(whole[:limit], lambda turn: cost(turn.shown()), self.room // 2) or whole[:1]
        return batch, cut_short or len(batch) < len(turns)

    def _turns(self, messages: list[DictRow]) -> list[Turn]:
        turns: list[Turn] = []
        mode = self.thread["mode"] or "on"
        for message, text in zip(messages, redact_all([each["content"] for each in messages]), strict=True):
            role, details = message["role"], message["details"]
            if role == "user":
                mode = details.get("memory", "on")
            if role == "user" or not turns:
                zone = ZoneInfo(details.get("timezone") or self.thread["timezone"] or "UTC")
                turns.append(Turn(message, f"{message['at'].astimezone(zone):%Y-%m-%d %A}", private=mode != "on"))
            turn = turns[-1]
            turn.messages.append(message)
            if role == "user":
                turn.user = text
            elif text:
                speaker = f"tool {details.get('name', '')} ({details.get('status')})" if role == "tool" else role
                turn.replies.append(f"{speaker}: {clip(text, min(self.room // 8, 120 if role == 'tool' else 500))}")
        for turn in turns:
            # The last of a long turn is its outcome.
            turn.replies = fitting(turn.replies[::-1], cost, self.room // 4)[::-1]
        return turns

    async def _digest(self, turns: list[Turn]) -> bool:
        summary = self.thread["summary"] or {}
        private = summary.get("private") or any(turn.private for turn in turns)
        episodes = []
        for part in self._parts(turns):
            answer = await self._ask(summary, part)
            summary = self._fold(summary, answer, turns)
            episodes.append(answer.episode or answer.gist)
        public = [turn for turn in turns if not turn.private]
        if private:
            # Whatever the model wrote with private turns in view may hold them, so episodes get calls of their own.
            summary["private"] = True
            answers = [await self._ask({}, part) for part in self._parts(public)] if public else []
            episodes = [answer.episode or answer.gist for answer in answers]
        return await self._commit(summary, turns, _line(" ".join(episodes), 2 * _GIST), public)

    def _parts(self, turns: list[Turn]) -> list[list[dict[str, Any]]]:
        if len(turns) > 1 or cost(turns[0].shown()) <= self.room // 2:
            return [[turn.shown() for turn in turns]]
        return [[turns[0].shown() | {"user": piece}] for piece in pieces(turns[0].user, self.room // 4)]

    async def _ask(self, summary: dict[str, Any], turns: list[dict[str, Any]]) -> prompts.Summary:
        question = {
            "constraints": [
                {"n": n, "topic": constraint["topic"], "quote": constraint["quote"]}
                for n, constraint in enumerate(summary.get("constraints", []), 1)
            ],
            "so_far": {name: summary[name] for name in ("facts", "open_tasks", "gist") if summary.get(name)},
            "turns": turns,
        }
        return await self.model.structured_from(prompts.SUMMARY, question, prompts.Summary)

    def _fold(self, summary: dict[str, Any], answer: prompts.Summary, turns: list[Turn]) -> dict[str, Any]:
        # A rebuild reads old turns again. Their constraints were taken the first time, and may have changed since.
        new_turns = [turn for turn in turns if turn.first["seq"] > self.thread["summarized_through"]]
        old = dict(enumerate(summary.get("constraints", []), 1))
        added = []
        for constraint in answer.new_constraints:
            for turn in reversed(new_turns):
                if (quote := find_with_negation(constraint.quote, turn.user)) and REMOVED not in quote:
                    # A slip in the number must not end a constraint on something else.
                    replaced = old.get(number := constraint.replaces or 0)
                    if replaced and set(words(replaced["topic"])) & set(words(constraint.topic)):
                        del old[number]
                    entry = {"topic": _line(constraint.topic, 20), "quote": clip(quote, 2 * _LINE)}
                    added.append((turn.first["seq"], entry | {"firm": constraint.firm, "message_id": turn.first["id"]}))
                    break
        in_order = list(old.values())
        for turn in new_turns:
            reported = [entry for seq, entry in added if seq == turn.first["seq"]]
            in_order = [*in_order, *reported] if reported else _with_overlooked(in_order, turn)
        return summary | {
            "constraints": _kept(in_order, int(_CONSTRAINTS * self.scale)),
            "facts": _lines(answer.facts, int(_FACTS * self.scale)),
            "open_tasks": _lines(answer.open_tasks, int(_TASKS * self.scale)),
            "gist": _line(answer.gist, int(_GIST * self.scale)) or summary.get("gist", ""),
        }

    async def _set_aside(self, turn: Turn) -> None:
        """The model cannot summarise this turn, so the start of what the user said stands in for it."""
        summary = self.thread["summary"] or {}
        facts = _lines([f"The user said: {turn.user}", *summary.get("facts", [])], int(_FACTS * self.scale))
        private = {"private": True} if turn.private else {}
        await self._commit(summary | {"facts": facts} | private, [turn], "", [])

    async def _commit(self, summary: dict[str, Any], turns: list[Turn], episode: str, public: list[Turn]) -> bool:
        read = [message["seq"] for turn in turns for message in turn.messages]
        user = self.thread["user_id"]
        async with writing_facts(self.db, user) as writer:
            # Nothing is stored if the thread is gone, or if something that the model saw has been forgotten since.
            stored = await writer.tx.value(
                """
                update threads set summary = %(summary)s, summary_read = %(through)s,
                                   summarized_through = greatest(summarized_through, %(through)s)
                where id = %(id)s and summary_read = %(from)s
                  and not exists (select from messages where thread = %(id)s and seq = any(%(read)s) and hidden)
                  and summary is not distinct from %(before)s
                returning true
                """,
                {"id": self.id, "summary": summary, "before": self.thread["summary"]}
                | {"from": self.thread["summary_read"], "through": read[-1], "read": read},
            )
            if stored and episode:
                row = {"id": uuid4(), "kind": "summary", "text": episode, "message_id": public[0].first["id"]}
                row["at"] = public[-1].messages[-1]["at"]
                await writer.tx.execute("select store_memories(%s, %s, %s)", [user, self.id, Jsonb([row])])
        return bool(stored)


def _with_overlooked(constraints: list[dict[str, Any]], turn: Turn) -> list[dict[str, Any]]:
    for topic, quote, changes in plain_constraints(turn.user):
        if REMOVED in quote:
            continue
        # With two budgets in force, only the model could tell which one has changed. Then the later one wins.
        earlier = [entry for entry in constraints if entry["topic"] == topic]
        kept = [entry for entry in constraints if not (changes and [entry] == earlier)]
        found = {"topic": topic, "quote": clip(quote, 2 * _LINE), "firm": topic != "preference"}
        constraints = [*kept, found | {"message_id": turn.first["id"]}]
    return constraints


def _kept(constraints: list[dict[str, Any]], tokens: int) -> list[dict[str, Any]]:
    """In their order, without repeats. If they do not fit, mere preferences leave first, and the oldest of them."""
    places = {(entry["topic"], *words(entry["quote"])): place for place, entry in enumerate(constraints)}
    ranked = sorted(places.values(), key=lambda place: (constraints[place].get("firm", True), place), reverse=True)
    sizes = [estimate_tokens(entry["topic"] + entry["quote"]) + 3 for entry in constraints]
    return [constraints[place] for place in sorted(fitting(ranked, sizes.__getitem__, tokens))]


def _line(text: str, tokens: int) -> str:
    return clip(redact(" ".join(storable(text).split())), tokens)


def _lines(texts: list[str], tokens: int) -> list[str]:
    return fitting([line for text in texts if (line := _line(text, min(_LINE, tokens - 1)))], estimate_tokens, tokens)
