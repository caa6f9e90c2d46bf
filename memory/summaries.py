"""The summary of what has left a thread's window, and the job that keeps it.

The model adds and drops facts and open tasks, and rewrites the gist. Constraints it can only add or replace, each with
the user's quote. Code carries all of them forward: that is why repeated summarising cannot wear them away.
"""

import asyncio
import re
from itertools import takewhile
from typing import Any

from psycopg.rows import DictRow

from ..infra.postgres import Database, Queries
from ..infra.text import estimate_tokens
from ..infra.usage import used_for
from ..models import Model
from . import stored_episodes, summary_prompts
from .batches import clip, cost, drain, fitting, pieces, room
from .episodes import STORY, StoryWriting
from .facts import writing_facts
from .plain_constraints import plain_constraints
from .quotes import find_with_negation, words
from .summary_sources import Source, terms
from .summary_turns import GAPS, Turn, as_line, as_turns, may_leave_thread, shown
from .transcript.summaries import Stretch, has_results, in_retired_replies, owner_of, to_summarize
from .unspoken import values_in, without_unspoken

# In tokens. With these the whole summary stays under about 2,000.
_CONSTRAINTS, _GIST, _LINE = 1200, 200, 80
_NOTES = {"facts": 400, "open_tasks": 200}
_MOST_MESSAGES = 400
_NUMBERING = re.compile(r"^\d{1,2}\. ")

# `unread` is the first run of messages that are due. While a summary is rebuilt, others may follow it.
_STATE = """
select summary, sources, summary_read, summarized_through, summary_due, intact::text, lost_tasks,
       lower(unread) as first, upper(unread) - 1 as last
from summaries left join lateral (
    select unnest(int8range(summary_read, greatest(summary_read, summary_due), '(]')::int8multirange - intact) limit 1
) first_run(unread) on true where thread = %s
"""
# What must be the same at the commit as it was when the model was asked.
_READ = ("summary", "sources", "summary_read", "summarized_through", "intact")
_ADVANCE = """
update summaries set summary = %(summary)s, sources = %(sources)s, summary_read = %(through)s,
                     summarized_through = greatest(summarized_through, %(through)s),
                     intact = intact - int8range(0, %(through)s, '[]')::int8multirange,
                     lost_tasks = lost_tasks - int8range(0, %(through)s, '[]')::int8multirange
where thread = %(thread)s
"""


def render(summary: dict[str, Any]) -> str:
    """A thread's summary as prompt text."""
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


class Summarizing:
    """One run of the job, for one thread."""

    def __init__(self, db: Database, model: Model, thread: int) -> None:
        self.db = db
        self.model = model
        self.id = thread
        self.room = room(model, summary_prompts.SUMMARY + summary_prompts.READ_AGAIN)
        # On a small model the summary shrinks, so that half the room is left for new turns.
        self.scale = min(1, self.room / 2 / (_CONSTRAINTS + sum(_NOTES.values()) + _GIST))
        self.thread: DictRow = {}

    async def run(self, attempts: int = 0) -> None:
        await self.db.execute("update summaries set summary_queued = false where thread = %s", [self.id])
        await drain(self._load, self._digest, self._set_aside, attempts)
        await StoryWriting(self.db, self.model, self.id).run(attempts)

    async def _load(self, limit: int) -> tuple[list[Turn], bool]:
        while True:
            state, owner = await self.db.row(_STATE, [self.id]), await owner_of(self.db, self.id)
            if state is None or owner is None:
                return [], False
            self.thread = state | owner
            through = state["summarized_through"]
            rebuilding = state["summary_read"] < through
            # Old turns and new ones are never read together.
            first, last = state["first"] or through + 1, state["last"] or through
            last = min(last, through) if rebuilding else last
            rows = await to_summarize(self.db, Stretch(self.id, first, last), _MOST_MESSAGES)
            if rows:
                break
            if not rebuilding:
                return [], False
            await self._pass_over(last)
        turns = await asyncio.to_thread(as_turns, rows, owner["timezone"], self.room)
        cut_short = len(rows) == _MOST_MESSAGES
        whole = turns[:-1] if cut_short and len(turns) > 1 else turns
        # A batch gives one episode, which belongs to one agent.
        whole = list(takewhile(lambda turn: turn.first["agent"] == turns[0].first["agent"], whole))
        batch = fitting(whole[:limit], lambda turn: cost(shown([turn])), self.room // 2) or whole[:1]
        return batch, rebuilding or cut_short or len(batch) < len(turns)

    async def _pass_over(self, through: int) -> None:
        """Up to here, a rebuild has nothing left to read."""
        async with writing_facts(self.db, self.thread["user_id"]) as writer:
            if await self._is_unchanged(writer.tx, 0):
                await writer.tx.execute(_ADVANCE, self.thread | {"thread": self.id, "through": through})

    async def _is_unchanged(self, tx: Queries, through: int) -> bool:
        state = await tx.row(_STATE, [self.id])
        return bool(state and state["summary_due"] >= through and all(state[k] == self.thread[k] for k in _READ))

    async def _digest(self, turns: list[Turn]) -> bool:
        before = self.thread["summary"] or {}
        summary, sources, stories = before, dict(self.thread["sources"]), []
        earlier = await asyncio.to_thread(lambda: terms(render(before)) - terms(str(shown(turns))))
        for part in self._parts(turns):
            answer = await self._ask(summary, part, turns)
            summary = summary | {
                "constraints": self._constraints(summary, answer, turns),
                "gist": as_line(answer.gist, int(_GIST * self.scale)) or summary.get("gist", ""),
                **self._notes(summary, answer, turns, sources, earlier),
            }
            stories.append(answer.episode)
        if any(turn.private for turn in turns):
            summary["private"] = True
        story = await self._fit_for_the_user(as_line(" ".join(stories), STORY), before, turns)
        return await self._commit(summary, sources, turns, story, sorted(terms(story) & earlier))

    async def _fit_for_the_user(self, story: str, before: dict[str, Any], turns: list[Turn]) -> str:
        """Unlike an episode's own call, this one has seen tools' values: in these turns, and in the notes so far."""
        from_tools = [value for turn in turns for value in turn.from_tools]
        story = await asyncio.to_thread(without_unspoken, story, from_tools, turns) if from_tools else story
        notes = "\n".join([before.get("gist", ""), *(line for _, line in _all_notes(before))])
        careful = await asyncio.to_thread(without_unspoken, story, values_in(notes), turns)
        return careful if careful != story and await has_results(self.db, self.id) else story

    def _is_old(self, turns: list[Turn]) -> bool:
        return turns[0].first["seq"] <= self.thread["summarized_through"]

    def _parts(self, turns: list[Turn]) -> list[list[dict[str, Any]]]:
        if len(turns) > 1 or cost(shown(turns)) <= self.room // 2:
            return [shown(turns)]
        return [[shown(turns)[0] | {"user": piece}] for piece in pieces(turns[0].user, self.room // 4)]

    async def _ask(
        self, summary: dict[str, Any], part: list[dict[str, Any]], turns: list[Turn]
    ) -> summary_prompts.Summary:
        so_far: dict[str, Any] = {"gist": summary["gist"]} if summary.get("gist") else {}
        for n, (name, line) in enumerate(_all_notes(summary), 1):
            so_far.setdefault(name, []).append(f"{n}. {line}")
        question = {
            "constraints": [
                {"n": n, "topic": constraint["topic"], "quote": constraint["quote"]}
                for n, constraint in enumerate(summary.get("constraints", []), 1)
            ],
            "so_far": so_far,
            "turns": part,
        }
        instructions = summary_prompts.SUMMARY + (summary_prompts.READ_AGAIN if self._is_old(turns) else "")
        with used_for("summary"):
            return await self.model.structured_from(instructions, question, summary_prompts.Summary)

    def _notes(
        self,
        summary: dict[str, Any],
        answer: summary_prompts.Summary,
        turns: list[Turn],
        sources: dict[str, Source],
        earlier: set[str],
    ) -> dict[str, list[str]]:
        """The facts and open tasks, oldest first. The new ones are entered in `sources`."""
        first, last = turns[0].first["seq"], turns[-1].messages[-1]["seq"]
        written, dropped = {"facts": answer.facts, "open_tasks": answer.open_tasks}, answer.drop
        if self._is_old(turns):
            # Old turns overrule nothing, and later ones may have done their tasks. Only a lost one is replaced.
            dropped = []
            lost = any(span.lower <= last and span.upper > first for span in self.thread["lost_tasks"])
            if not lost and last < self.thread["summarized_through"]:
                written["open_tasks"] = []
        old = _all_notes(summary)
        notes = {}
        for name, tokens in _NOTES.items():
            tokens = int(tokens * self.scale)
            lines = [line for n, (kind, line) in enumerate(old, 1) if kind == name and n not in dropped]
            new = (as_line(_NUMBERING.sub("", text), min(_LINE, tokens - 1)) for text in written[name])
            for line in fitting([line for line in dict.fromkeys(new) if line], estimate_tokens, tokens):
                if line not in lines:
                    lines.append(line)
                    # One that the model has dropped and written again still rests on its first source.
                    if (name, line) not in old:
                        sources[line] = Source(first=first, last=last, borrowed=sorted(terms(line) & earlier))
            lines.sort(key=lambda line: sources[line]["last"] if line in sources else 0)
            notes[name] = fitting(lines[::-1], estimate_tokens, tokens)[::-1]
        return notes

    def _constraints(
        self, summary: dict[str, Any], answer: summary_prompts.Summary, turns: list[Turn]
    ) -> list[dict[str, Any]]:
        # A rebuild reads old turns again. Their constraints were taken the first time, and may have changed since.
        new_turns = [] if self._is_old(turns) else turns
        old = dict(enumerate(summary.get("constraints", []), 1))
        added = []
        for constraint in answer.new_constraints:
            for turn in reversed(new_turns):
                if (quote := find_with_negation(constraint.quote, turn.user)) and not _has_gap(quote):
                    # A slip in the number must not end a constraint on something else.
                    replaced = old.get(number := constraint.replaces or 0)
                    if replaced and set(words(replaced["topic"])) & set(words(constraint.topic)):
                        del old[number]
                    entry = {"topic": as_line(constraint.topic, 20), "quote": clip(quote, 2 * _LINE)}
                    added.append((turn.first["seq"], entry | {"firm": constraint.firm, "message_id": turn.first["id"]}))
                    break
        in_order = list(old.values())
        for turn in new_turns:
            reported = [entry for seq, entry in added if seq == turn.first["seq"]]
            in_order = [*in_order, *reported] if reported else _with_overlooked(in_order, turn)
        return _kept(in_order, int(_CONSTRAINTS * self.scale))

    async def _set_aside(self, turn: Turn) -> None:
        """The model cannot summarise this turn, so the start of what the user said stands in for it."""
        summary, sources = self.thread["summary"] or {}, dict(self.thread["sources"])
        answer = summary_prompts.Summary(gist="", facts=[f"The user said: {turn.user[:1000]}"])
        summary = summary | self._notes(summary, answer, [turn], sources, set())
        await self._commit(summary | ({"private": True} if turn.private else {}), sources, [turn], "", [])

    async def _commit(
        self, summary: dict[str, Any], sources: dict[str, Source], turns: list[Turn], story: str, borrowed: list[str]
    ) -> bool:
        read = [message for turn in turns for message in turn.messages]
        stretch = Stretch(self.id, read[0]["seq"], read[-1]["seq"])
        sources = {line: sources[line] for _, line in _all_notes(summary) if line in sources}
        async with writing_facts(self.db, self.thread["user_id"]) as writer:
            tx = writer.tx
            # Nothing is stored if something that the model saw has been deleted, replaced or forgotten since.
            if not await self._is_unchanged(tx, stretch.last) or await to_summarize(tx, stretch) != read:
                return False
            await tx.execute(
                _ADVANCE, {"thread": self.id, "summary": summary, "sources": sources, "through": stretch.last}
            )
            await stored_episodes.update_thread(tx, self.id, stretch.last)
            # The call has told this stretch too. If it had in view what must stay in the thread, it is told again.
            fit_to_leave = not summary.get("private") and all(map(may_leave_thread, read))
            if story and fit_to_leave and not (borrowed and await in_retired_replies(tx, self.id, borrowed)):
                for episode in await stored_episodes.load(tx, "(thread, first_seq, last_seq) = (%s, %s, %s)", stretch):
                    if episode.state == "due":
                        episode.story, episode.borrowed, episode.state = story, borrowed, "written"
                        await stored_episodes.save(tx, writer.user, [episode])
        return True


def _all_notes(summary: dict[str, Any]) -> list[tuple[str, str]]:
    """In the order in which they are numbered for the model."""
    return [(name, line) for name in _NOTES for line in summary.get(name, [])]


def _has_gap(quote: str) -> bool:
    """A quote that ends at a gap lacks its last bracket."""
    return any(gap[:-1] in quote for gap in GAPS)


def _with_overlooked(constraints: list[dict[str, Any]], turn: Turn) -> list[dict[str, Any]]:
    for topic, quote, changes in plain_constraints(turn.user):
        if _has_gap(quote):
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
