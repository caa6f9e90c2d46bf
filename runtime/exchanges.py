"""For clients that resend their history: bringing a thread in line with it, and sending it the new message."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from psycopg.rows import DictRow
from psycopg.types.json import Jsonb

from ..infra.errors import Refusal
from ..infra.messages import Message, now
from ..infra.postgres import Queries
from .admission import RunRequest, Started, admit, thread_busy
from .client_files import with_files_stored
from .client_history import History, Said
from .conversations import Conversations, NewMessage, title_for
from .interrupts import is_overdue
from .lease import Lease, ThreadKey, new_id
from .matching import Exchange, Match, match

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


class Exchanges:
    def __init__(self, conversations: Conversations) -> None:
        self._conversations = conversations
        self._runner = conversations.runner
        self._db = conversations.agents.db

    async def send(self, request: RunRequest, history: History, *, may_supersede: bool = True) -> Entered:
        """Nothing is stored twice. Without `may_supersede`, no run starts while an approval waits for the user."""
        self._runner.require_room()
        if any(each.files for each in history.said):
            request = await self._conversations.count(request)
            history = await with_files_stored(self._conversations.files, self._db, request.user, history)
        texts = await self._screened(request, history)
        for _ in range(3):
            async with self._db.transaction() as tx:
                request = await self._conversations.count(request, tx)
                found = await match(tx, request.user, history)
                first = history.said[history.questions[0]]
                title = title_for(_as_context(first, texts.get(first.text, texts[history.text])))
                thread = await _thread(tx, request, history, found, title)
                again, boundary = found.repeats, found.boundary
                [state] = await tx.rows("select * from state_after(%s, %s)", [thread.id, boundary])
                if again and again.run and _still_stands(again, found.retry, state):
                    return Entered(thread, Started(thread.id, again.run), await _news(tx, again), joined=True)
                if not state["running"]:
                    if state["approval"] and not may_supersede and not is_overdue(state["approval"]):
                        return Entered(thread, None, await _record(tx, thread, history, new_id()), state["approval"])
                    # A retry of a run that failed needs a key of its own.
                    key = history.key if history.key and not found.retry else new_id()
                    request = replace(request, thread_id=thread.name, idempotency_key=key, body=history.text)
                    lease, news = await self._make_way(tx, request, thread, history, found, state, texts)
                    break
            # Only a run whose message is being replaced is stopped.
            if boundary is not None and not state["settled"]:
                await self._runner.stop(thread.id, state["running"])
            await self._runner.wait_for_end(thread.id, state["running"], 5)
        else:
            raise thread_busy()
        if lease:
            self._runner.start(lease)
            return Entered(thread, Started(thread.id, lease.run), news)
        last = history.said[-1]
        new = NewMessage(texts[last.text], history.timezone, history.memory, history.context)
        new = replace(new, attachments=list(last.attachments), client_id=last.id)
        started = await self._conversations.send_screened(request, new)
        return Entered(thread, started, news, None if again else state["approval"])

    async def _screened(self, request: RunRequest, history: History) -> dict[str, str]:
        """What the message hooks make of each text of the user's that may be stored. A refused one is left out."""
        if not self._conversations.screens_messages:
            return {each.text: each.text for each in history.said if each.role == "user"}
        found = await match(self._db, request.user, history)
        known = found.repeats or found.continues
        request = replace(request, thread_id=known.name if known else history.thread_id or "")
        replaces = None
        if known and found.boundary is not None:
            [state] = await self._db.rows("select * from state_after(%s, %s)", [known.thread, found.boundary])
            asked = await _questions(self._db, known.thread, found.boundary)
            replaces = asked[0]["id"] if asked and not state["settled"] else None
        screened = partial(self._conversations.screened, request, context=history.context, replaces=replaces)
        texts = {history.text: await screened(history.text, attachments=history.said[-1].attachments)}
        for each in [] if found.repeats else history.said[found.rest : -1][-_MOST_EARLIER_MESSAGES:]:
            if each.role == "user":
                with suppress(Refusal):
                    texts[each.text] = await screened(each.text, attachments=each.attachments)
        return texts

    async def _make_way(
        self,
        tx: Queries,
        request: RunRequest,
        thread: ThreadKey,
        history: History,
        found: Match,
        state: DictRow,
        texts: dict[str, str],
    ) -> tuple[Lease | None, list[Message]]:
        key = request.idempotency_key or ""
        if again := found.repeats:
            await tx.execute(
                "update exchanges set key = %s where thread = %s and seq = %s", [key, thread.id, again.seq]
            )
            news, asked = await _news(tx, again), await _questions(tx, thread.id, again.boundary)
            if again.run and not state["settled"] and asked and asked[-1]["content"] == texts[history.text]:
                return await self._conversations.begin_again(tx, request, thread, new_id()), news
            return None, news

        earlier = history.said[found.rest : -1]
        if (anchor := found.continues) and anchor.next_boundary is not None and not state["settled"]:
            if asked := await _questions(tx, thread.id, anchor.next_boundary):
                await self._conversations.take_back(tx, request, thread, asked[0]["id"], again=False)
            await tx.execute("delete from exchanges where thread = %s and seq > %s", [thread.id, anchor.seq])
        elif not anchor and await tx.value("select exists (select from messages where thread = %s)", [thread.id]):
            earlier = []  # the client named a thread, which knows its own past
        news = await _record(tx, thread, history, key)
        longest = self._conversations.agents.settings.max_message_chars
        kept = [
            (each, texts.get(each.text, "") if each.role == "user" else each.text)
            for each in earlier[-_MOST_EARLIER_MESSAGES:]
        ]
        if rows := [
            _as_context(each, text[:longest])
            for each, text in kept
            if text.strip() or (each.attachments and each.text in texts)
        ]:
            await tx.execute("select append_messages(%s, null, %s)", [thread.id, Jsonb(rows)])
        return None, news

    async def note_answer(self, request: RunRequest, thread: ThreadKey, history: History, key: str) -> list[Message]:
        """Note a request that only answers an approval. Returns the news for it."""
        async with self._db.transaction() as tx:
            # No budget: a user who has used it up may still decide.
            await self._conversations.count(request, tx, budget=False)
            return await _record(tx, thread, history, key)

    async def approval_by_code(self, user: str, thread_name: str | None, code: str) -> DictRow | None:
        return await self._db.row(
            """select i.id, i.event, i.closed_at, i.thread, t.name from interrupts i join threads t on t.id = i.thread
               where t.user_id = %s and t.name = coalesce(%s, t.name) and i.approver = 'user' and right(i.id, 6) = %s
               order by i.seq desc limit 1""",
            [user, thread_name, code],
        )

    async def users_approval(self, thread: int, named: list[str]) -> tuple[dict[str, Any] | None, bool]:
        """The `approval` event with one of these ids or, failing that, the user's open one, and whether it is open."""
        row = await self._db.row(
            """select event, closed_at is null and expires_at > now() as is_open from interrupts
               where thread = %s and approver = 'user' and (closed_at is null or id = any(%s))
               order by id = any(%s) desc, seq desc limit 1""",
            [thread, named, named],
        )
        return (row["event"], row["is_open"]) if row else (None, False)

    async def thread_knowing(self, user: str, thread_name: str, last: Said | None) -> DictRow | None:
        """The thread's `id`, and whether the message is one of its own (`from_snapshot`) or was `answered` before."""
        return await self._db.row(
            """select id, exists (select from messages where thread = t.id and id = %s) as from_snapshot,
                      exists (select from exchanges e join runs r on (r.thread, r.idempotency_key) = (e.thread, e.key)
                              where e.thread = t.id and trail[cardinality(trail)] = %s) as answered
               from threads t where user_id = %s and name = %s""",
            [last and last.id, last and last.digest, user, thread_name],
        )


def _still_stands(earlier: Exchange, retry: bool, state: DictRow) -> bool:
    """Whether a repeated request gets the earlier run's answer. One that a person took part in is not run again."""
    if earlier.status == "running":
        return not state["stopping"]
    return state["settled"] or (retry and earlier.status in ("completed", "waiting"))


def _as_context(said: Said, text: str) -> Message:
    """Never remembered: it may be what the user has had erased, which their front end still holds."""
    message = Message(id=new_id(), role=said.role, content=text, at=now(), memory="read_only")
    if said.id:
        message["client_id"] = said.id
    return Message(message, attachments=list(said.attachments)) if said.attachments else message


async def _record(tx: Queries, thread: ThreadKey, history: History, key: str) -> list[Message]:
    """Note the request, so that the next one finds this thread. Returns the news for it."""
    depth = len(history.said) - 1
    return await tx.value(
        "select record_exchange(%s, %s, %s, %s, %s::bigint[], %s)",
        [thread.id, thread.user, key, history.chat, history.trail(depth), depth],
    )


async def _news(tx: Queries, exchange: Exchange) -> list[Message]:
    return await tx.value("select news_before(%s, %s, %s)", [exchange.thread, exchange.seq, exchange.boundary])


async def _questions(tx: Queries, thread: int, boundary: int) -> list[DictRow]:
    query = "select id, content from transcript where thread = %s and seq > %s and role = 'user' order by seq"
    return await tx.rows(query, [thread, boundary])


async def _thread(tx: Queries, request: RunRequest, history: History, found: Match, title: str) -> ThreadKey:
    known = found.repeats or found.continues
    name = known.name if known else history.thread_id or f"chat-{new_id()}"
    admission = await admit(tx, replace(request, thread_id=name), title=title)
    return ThreadKey(admission["thread"], request.user, name)
