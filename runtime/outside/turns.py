"""The two halves of a turn whose model runs elsewhere: before each model call, and after the last."""

import re
import time
from dataclasses import dataclass, replace
from typing import Any, Literal
from zoneinfo import ZoneInfo

from psycopg.rows import DictRow
from psycopg.types.json import Jsonb

from ...infra import metrics
from ...infra.errors import Refusal, not_found
from ...infra.messages import OUTSIDE_RUN, Basis, Message, ToolCall, now
from ...infra.postgres import Queries
from ...memory import Recollection, Remembered
from ...memory.dependents import catch_up
from ...memory.recall.phrasing import FURTHEST_BACK
from ...nodes.context import Context, Snapshot
from ...nodes.prompt_text import latest_block
from ...tools.caller import Caller
from ...tools.definition import ToolError
from ...tools.invocation import Outcome
from ..admission import RunRequest, admit, thread_busy, title_of
from ..conversations import Conversations
from ..lease import ThreadKey, new_id
from .forgetting import USER_IS_ASKED, Forgetting, without_preview
from .masks import Mask, masks_for
from .mirror import Conversation, Given, Mirror
from .tools import permitted_tool

_MEMORY_ID = re.compile("[0-9a-f]{8}-[0-9a-f-]{27}")
_TURN = """
select m.content, u.timezone, a.turn is not null as awaited, a.brief, was_overtaken(m.turn, '[]') as overtaken
from shown_messages m join threads t on t.id = m.thread join users u on u.id = t.user_id
left join awaited_replies a on a.turn = m.turn where (m.thread, m.seq) = (%s, %s)
"""


@dataclass(frozen=True)
class OutsideTurn:
    request: RunRequest
    given: Conversation
    memory: Literal["on", "read_only", "off"] = "on"
    timezone: str | None = None
    # Only the service key may put words into the mouth of a tool, as in an import.
    trusted: bool = False


@dataclass(frozen=True)
class Prepared:
    block: str
    found: Recollection
    masks: list[Mask]
    # In place of the model's.
    reply: str | None = None


@dataclass
class _Stored:
    """A turn as its thread now has it."""

    thread: ThreadKey
    agent: str
    mirror: Mirror
    opening: DictRow
    # A row of `_TURN`.
    state: DictRow
    # The messages that this request has added.
    added: list[Message]


class _Unscreened(Exception):
    """The user's message is new. Hooks may be slow, so they do not run under the user's lock."""


class OutsideTurns:
    def __init__(self, conversations: Conversations) -> None:
        self._conversations = conversations
        self._agents = conversations.agents
        self._db, self._memory = self._agents.db, self._agents.memory

    async def prepare(self, turn: OutsideTurn, tokens: int | None = None) -> Prepared:
        """Store the turn so far, and recall for it. Its later steps get the same, less what has been forgotten."""
        if turn.memory == "off":
            return Prepared("", Recollection([], []), await self._masks_alone(turn))
        stored = await self._store(turn, recalling=True)
        caller = self._caller(turn.request, stored.thread.id, stored.agent)
        if reply := await Forgetting(self._agents.by_name[stored.agent], caller).reply(turn.given):
            stored.mirror = await Mirror.load(self._db, stored.thread.id)
        masks = await self._masks(turn, stored.mirror)
        shown, at = {mask.index: mask.content for mask in masks}, stored.opening["at"].isoformat()
        earlier = [
            Message(id="", role=each.role, content=shown.get(index, each.content), at=at)
            for index, each in enumerate(turn.given.earlier)
            if each.role == "user" or each.is_reply
        ][-4 * FURTHEST_BACK :]
        if brief := stored.state["brief"]:
            found = await self._memory.recall.recollect(turn.request.user, brief["profile"], brief["items"], None)
        else:
            found = await self._retrieve(turn, stored, earlier, tokens)
        said = [*earlier, Message(id="", role="user", content=stored.state["content"], at=at)]
        block = latest_block(said, ZoneInfo(stored.state["timezone"] or "UTC"), found, "", [], "", str)
        return Prepared(block, found, masks, reply)

    async def record(self, turn: OutsideTurn) -> list[Message]:
        """Returns the messages that the thread did not have yet."""
        return [] if turn.memory == "off" else (await self._store(turn, recalling=False)).added

    async def use_tool(self, request: RunRequest, name: str, args: dict[str, Any]) -> Outcome:
        """Run `recall`, `remember` or `forget` in the thread's latest turn."""
        admission = await admit(self._db, replace(request, per_minute=None))
        agent = self._agents.by_name[admission.get("agent", "")]
        caller = self._caller(request, admission["thread"], agent.name)
        try:
            tool, needs_approval = await permitted_tool(agent, caller, name, args)
            if name == "forget" and needs_approval:
                await Forgetting(agent, caller).preview(args["text"])
                return Outcome("ok", USER_IS_ASKED)
        except Refusal as refusal:
            return Outcome("error", refusal.message)
        except ToolError as error:
            return Outcome("error", str(error))
        return await agent.toolbox.invoker.invoke(tool, args, caller.tool_context())

    def _caller(self, request: RunRequest, thread: int, agent: str) -> Caller:
        return Caller(request.user, request.thread_id, thread, request.claims, agent=agent, db=self._db)

    async def _masks(self, turn: OutsideTurn, mirror: Mirror) -> list[Mask]:
        return await masks_for(self._db, turn.request.user, mirror, turn.given, trusted=turn.trusted)

    async def _masks_alone(self, turn: OutsideTurn) -> list[Mask]:
        """What was forgotten stays out of a private turn's prompt too."""
        try:
            thread = await self._conversations.threads.find(turn.request.user, turn.request.thread_id)
        except Refusal:
            return []
        return await self._masks(turn, await Mirror.load(self._db, thread))

    async def _retrieve(
        self, turn: OutsideTurn, stored: _Stored, earlier: list[Message], tokens: int | None
    ) -> Recollection:
        began = time.perf_counter()
        found = await self._memory.retrieve(
            turn.request.user,
            stored.state["content"],
            earlier=earlier,
            room=tokens,
            agent=stored.agent,
            thread=stored.thread.id,
            window_since=stored.mirror.window_start(stored.opening, turn.given)["at"],
            timezone=stored.state["timezone"],
        )
        metrics.RETRIEVAL.observe(time.perf_counter() - began)
        brief = {"profile": [item.id for item in found.profile], "items": [item.reference for item in found.items]}
        await self._db.execute("update awaited_replies set brief = %s where turn = %s", [brief, stored.opening["turn"]])
        return found

    async def _store(self, turn: OutsideTurn, *, recalling: bool) -> _Stored:
        text = turn.given.opening.content
        try:
            return await self._commit(turn, None if self._conversations.screens_messages else text, recalling)
        except _Unscreened:
            return await self._commit(turn, await self._conversations.screened(turn.request, text), recalling)

    async def _commit(self, turn: OutsideTurn, screened: str | None, recalling: bool) -> _Stored:
        user = turn.request.user
        async with self._db.transaction() as tx:
            stored = await self._open(tx, turn, screened, recalling)
            thread, number = stored.thread, stored.opening["turn"]
            steps = self._new_steps(turn, stored)
            stored.added += steps
            # Results from before the wait began, or after it ran out, may hold what has been forgotten meanwhile.
            if recalling and (stored.state["awaited"] or not any(each.role == "tool" for each in turn.given.steps)):
                query = "insert into awaited_replies values (%s, %s) on conflict (turn) do update set since = now()"
                await tx.execute(query, [number, user])
            elif not recalling and turn.given.messages[-1].is_reply:
                await tx.execute("delete from awaited_replies where turn = %s", [number])
            if not stored.added:
                return stored
            remembered = await self._remembered(tx, turn, stored)
            work = [user, thread.id, number, OUTSIDE_RUN, {"messages": steps, "remembered": remembered}]
            versions = await tx.value("select store_work(%s, %s, %s, %s, %s)", work)
            if stored.state["overtaken"]:
                await catch_up(tx, user, number)
                stored.mirror = await Mirror.load(tx, thread.id)
                return stored
        if rows := remembered["rows"]:
            self._memory.stored(user, rows, *versions, thread=thread.id, thread_name=thread.name)
        return stored

    async def _open(self, tx: Queries, turn: OutsideTurn, screened: str | None, recalling: bool) -> _Stored:
        """Lock the thread, take back what the agent's conversation no longer has, and find or begin the turn."""
        request, given = turn.request, turn.given
        title = title_of(screened or "")
        admission = await admit(tx, replace(request, per_minute=None), title=title, timezone=turn.timezone)
        if admission.get("status") != "idle":
            raise thread_busy()
        thread, added = ThreadKey(admission["thread"], request.user, request.thread_id), []
        mirror = await Mirror.load(tx, thread.id)
        if replaced := _replaced(mirror, given, recalling):
            await self._conversations.take_back(tx, request, thread, replaced[0]["id"], again=replaced[1])
            mirror = await Mirror.load(tx, thread.id)
        if (opening := mirror.opening_of(given)) is None:
            if given.opening.trimmed:
                raise not_found("message")
            if screened is None:
                raise _Unscreened
            # A turn counts once against the user's runs, however many steps it has.
            await admit(tx, request)
            flags = {"private": mirror.has_private_past(given), "rewritten": screened != given.opening.content}
            added = [_as_message(given.opening, *filter(flags.get, flags), content=screened, memory=turn.memory)]
            if turn.timezone:
                added[0]["timezone"] = turn.timezone
            await tx.execute("select append_messages(%s, %s, %s)", [thread.id, OUTSIDE_RUN, Jsonb(added)])
            mirror = await Mirror.load(tx, thread.id)
            opening = mirror.opening_of(given)
        elif given.opening.id not in (None, opening["given"]["id"]):
            # A retry has given the message a new id, by which the agent may come back to it.
            query = "update messages set details = jsonb_set(details, '{given,id}', %s) where (thread, seq) = (%s, %s)"
            await tx.execute(query, [Jsonb(given.opening.id), thread.id, opening["seq"]])
        assert opening
        (state,) = await tx.rows(_TURN, [thread.id, opening["seq"]])
        return _Stored(thread, admission.get("agent", ""), mirror, opening, state, added)

    def _new_steps(self, turn: OutsideTurn, stored: _Stored) -> list[Message]:
        given, longest = turn.given, self._agents.settings.max_tool_result_chars
        recalled = [reference.partition(":")[0] for reference in (stored.state["brief"] or {}).get("items", ())]
        # What the agent looked up counts too, since the result itself may not be stored.
        recalled += [id for each in given.steps if each.name == "recall" for id in _MEMORY_ID.findall(each.content)]
        basis = Basis(recalled=recalled, saw_from=stored.mirror.window_start(stored.opening, given)["seq"])
        steps = []
        for each in stored.mirror.new_steps(stored.opening, given):
            if each.is_reply:
                if (text := without_preview(each.content)).strip():
                    flags = ["rewritten"] if text != each.content else []
                    steps.append(_as_message(each, *flags, content=text, **basis))
            elif turn.trusted and each.role == "assistant":
                calls = [ToolCall(id=call.id, name=call.name, args=call.args) for call in each.tool_calls]
                steps.append(_as_message(each, tool_calls=calls, **basis))
            elif turn.trusted:
                result = each.model_dump(include={"call_id", "name", "status"})
                steps.append(_as_message(each, content=each.content[:longest], **result))
        return steps

    async def _remembered(self, tx: Queries, turn: OutsideTurn, stored: _Stored) -> Remembered:
        """The graph's `memory_write` decides, as in any turn."""
        thread, number, mirror = stored.thread, stored.opening["turn"], stored.mirror
        snapshot = Snapshot(**await tx.value("select snapshot_of(%s)", [number]))
        # Of a reply that was not awaited, nobody knows what its prompt held.
        private = snapshot.after_private or mirror.has_private_past(turn.given) or not stored.state["awaited"]
        snapshot = replace(snapshot, after_private=private, stale_words=[*snapshot.stale_words, *mirror.masked_words()])
        caller = self._caller(turn.request, thread.id, stored.agent)
        context = Context(self._agents.by_name[stored.agent], caller, snapshot)
        if remembered := await self._agents.graphs[stored.agent].remember(stored.added, context):
            return remembered | {"rows": await self._memory.recall.completed(thread.user, remembered["rows"])}
        # Its graph has no `memory_write`, so it must not reach an episode either.
        await tx.execute("update turns set memory = 'read_only' where id = %s", [number])
        return Remembered(rows=[])


def _replaced(mirror: Mirror, given: Conversation, recalling: bool) -> tuple[DictRow, bool] | None:
    """The user's message from which the agent has gone another way, and whether that message itself stays."""
    if (opening := mirror.opening_of(given)) is None:
        # A turn may be recorded late, after those that followed it.
        abandoned = mirror.abandoned(given) if recalling else None
        return (abandoned, False) if abandoned else None
    if opening["given"]["digest"] != given.opening.digest and not given.opening.trimmed:
        return opening, False
    if mirror.answered_otherwise(opening, given) and (recalling or given.messages[-1].is_reply):
        return opening, True
    return None


def _as_message(given: Given, *flags: str, **fields: Any) -> Message:
    origin = {"id": given.id, "digest": given.digest, **dict.fromkeys(flags, True)}
    message: Any = {"id": new_id(), "role": given.role, "content": given.content, "at": now(), "given": origin}
    return message | fields
