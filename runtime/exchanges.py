"""Bringing a thread in line with a client's history, and sending it the new message. Nothing is stored twice."""

from dataclasses import dataclass, replace
from typing import Any

from psycopg.rows import DictRow
from psycopg.types.json import Jsonb

from ..infra.messages import Message, now
from ..infra.postgres import Queries
from ..memory.facts import FactWriter
from ..memory.forgetting import hide_turns
from ..server.protocols.history import History, Said
from . import turns
from .admission import RunRequest, Started, admitted, begin_run, thread_busy, title_of
from .approvals import is_overdue
from .lease import Claim, Invocation, ThreadKey, new_id
from .matching import Exchange, Match, match
from .runner import Runner

# As many as a run ever reads.
_MOST_EARLIER_MESSAGES = 400


@dataclass(frozen=True)
class Entered:
    thread: ThreadKey
    started: Started | None
    # What was said in the thread since the client's last request: by an operator, say.
    news: list[Message]
    # The approval that waited for the user when the request came.
    approval: dict[str, Any] | None = None
    # The run is that of an earlier request.
    joined: bool = False


async def count_request(db: Queries, ask: RunRequest, budget: int | None) -> RunRequest:
    """Lock the user, and hold them to the limits of a run. Returns an ask that is not counted again."""
    answer = await db.value("select admit(%s)", [{**ask.for_sql(), "key": None, "budget": budget}])
    admitted(ask, answer | {"thread": 0})
    return replace(ask, per_minute=None)


async def send(runner: Runner, ask: RunRequest, history: History, *, may_supersede: bool = True) -> Entered:
    """Without `may_supersede`, no run starts on a thread that waits for the user's approval."""
    runner.require_room()
    settings, budget = runner.agent.settings, runner.agent.settings.daily_token_budget
    for _ in range(3):
        async with runner.agent.db.transaction() as tx:
            ask = await count_request(tx, ask, budget)
            found = await match(tx, ask.user, history)
            thread = await _thread(tx, ask.user, history, found)
            again = found.repeats
            boundary = again.boundary if again else found.continues and found.continues.next_boundary
            [state] = await tx.rows("select * from state_after(%s, %s)", [thread.id, boundary])
            if again and again.run and _still_stands(again, found.retry, state):
                return Entered(thread, Started(thread.id, again.run), await _news(tx, again), joined=True)
            if not state["running"]:
                if state["approval"] and not may_supersede and not is_overdue(state["approval"]):
                    return Entered(thread, None, await record(tx, thread, history, new_id()), state["approval"])
                # A retry of a run that failed needs a key of its own.
                key = history.key if history.key and not found.retry else new_id()
                ask = replace(ask, thread_id=thread.name, idempotency_key=key, body=history.text)
                claim, news = await _make_way(tx, ask, thread, history, found, state, settings.max_message_chars)
                break
        # Only a run whose message is being replaced is stopped.
        if boundary is not None and not state["settled"]:
            await runner.stop(thread.id, state["running"])
        await runner.wait_for_end(thread.id, state["running"], 5)
    else:
        raise thread_busy()
    if claim:
        runner.start(claim)
    started = Started(thread.id, claim.run) if claim else await turns.send_message(runner, ask, history.text)
    return Entered(thread, started, news, None if again else state["approval"])


def _still_stands(earlier: Exchange, retry: bool, state: DictRow) -> bool:
    """Whether a repeated request gets the earlier run's answer. What a tool or a person has done is not done again."""
    if earlier.status == "running":
        return not state["stopping"]
    return state["settled"] or (retry and earlier.status in ("completed", "waiting"))


async def _make_way(
    tx: Queries, ask: RunRequest, thread: ThreadKey, history: History, found: Match, state: DictRow, longest: int
) -> tuple[Claim | None, list[Message]]:
    key = ask.idempotency_key or ""
    if again := found.repeats:
        await tx.execute("update exchanges set key = %s where thread = %s and seq = %s", [key, thread.id, again.seq])
        news = await _news(tx, again)
        asked = (await _questions(tx, thread.id, again.boundary))[-1:]
        if not again.run or state["settled"] or not asked or asked[0]["message"]["content"] != history.text:
            return None, news
        if state["approval"] or asked[0]["hidden"]:
            await hide_turns(FactWriter(tx, thread.user), asked, own=asked)
            return None, news
        return await _answer_again(tx, ask, thread, asked[0]["message"]), news

    earlier = history.said[found.rest : -1]
    if (anchor := found.continues) and anchor.next_boundary is not None and not state["settled"]:
        replaced = await _questions(tx, thread.id, anchor.next_boundary)
        await hide_turns(FactWriter(tx, thread.user), replaced, own=replaced)
        await tx.execute("delete from exchanges where thread = %s and seq > %s", [thread.id, anchor.seq])
    elif not anchor and await tx.value("select exists (select from messages where thread = %s)", [thread.id]):
        earlier = []  # the client named a thread, which knows its own past
    news = await record(tx, thread, history, key)
    if earlier:
        rows = [_as_context(each, longest) for each in earlier[-_MOST_EARLIER_MESSAGES:] if each.text.strip()]
        await tx.execute("select append_messages(%s, null, %s)", [thread.id, Jsonb(rows)])
    return None, news


async def _answer_again(tx: Queries, ask: RunRequest, thread: ThreadKey, message: Message) -> Claim:
    """The reply goes and the user's message stays, so that it is neither stored nor read for facts a second time."""
    params = {"thread": thread.id, "seq": message.get("seq")}
    await tx.execute(
        """delete from memories where thread = %(thread)s and kind = 'message'
           and message_id in (select id from messages where thread = %(thread)s and seq >= %(seq)s)""",
        params,
    )
    await tx.execute("delete from messages where thread = %(thread)s and seq > %(seq)s", params)
    await tx.execute("update threads set claims = %s where id = %s", [ask.claims, thread.id])
    return await begin_run(
        tx, thread, new_id(), Invocation(number=0, memory=message.get("memory", "on"), message=message), [], ask
    )


def _as_context(said: Said, longest: int) -> Message:
    """Never remembered: it may be what the user has had erased, which their front end still holds."""
    message = Message(id=new_id(), role=said.role, content=said.text[:longest], at=now())
    return {**message, "memory": "read_only"} if said.role == "user" else message


async def record(tx: Queries, thread: ThreadKey, history: History, key: str) -> list[Message]:
    """Note the request, so that the next one finds this thread. Returns the news for it."""
    depth = len(history.said) - 1
    return await tx.value(
        "select record_exchange(%s, %s, %s, %s, %s::bigint[], %s)",
        [thread.id, thread.user, key, history.chat, history.trail(depth), depth],
    )


async def _news(tx: Queries, exchange: Exchange) -> list[Message]:
    return await tx.value("select news_before(%s, %s, %s)", [exchange.thread, exchange.seq, exchange.boundary])


async def _questions(tx: Queries, thread: int, boundary: int) -> list[DictRow]:
    return await tx.rows(
        """select thread, seq, id, hidden, as_message(m) as message from messages m
           where thread = %s and seq > %s and role = 'user' order by seq""",
        [thread, boundary],
    )


async def _thread(tx: Queries, user: str, history: History, found: Match) -> ThreadKey:
    if known := found.repeats or found.continues:
        return ThreadKey(known.thread, user, known.name)
    name = history.thread_id or f"chat-{new_id()}"
    title = title_of(history.said[history.questions[0]].text)
    admission = await tx.value("select admit(%s)", [{"user": user, "thread": name, "title": title}])
    return ThreadKey(admission["thread"], user, name)
