"""Everything that can be done with a conversation. Every protocol and every job comes in here."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ..files.store import Files
from ..infra.errors import Refusal
from ..infra.grouping import GroupedFunction
from ..infra.messages import Attachment, MemoryMode, Message, Part, now
from ..infra.postgres import Queries
from ..infra.settings.agents import DEFAULT_AGENT
from ..infra.text import storable
from ..memory.archive import Archive
from ..nodes.context import Snapshot
from ..nodes.own_tools import may_use
from ..tools.caller import Caller
from ..tools.definition import ToolError
from ..tools.hooks import HookFailed
from . import approvals, handoffs, parking
from .admission import RunRequest, Started, admit, admitted, begin_run, live_run, lock_thread, thread_busy, title_of
from .commit import ended, store_ended_run
from .inbox import Inbox
from .inbox.replies import add_memories
from .interrupts import open_interrupts
from .lease import Invocation, Lease, ThreadKey, new_id
from .reader import Reader
from .replacing import can_stay, replace_turns, users_message
from .runner import Runner
from .signals import INBOX
from .threads import Threads
from .waking import Waking

_LIVE_RUN = "select id, invocation ? 'parked' as by_staff from runs where thread = %s and status = 'running'"


@dataclass(frozen=True)
class NewMessage:
    text: str
    timezone: str | None = None
    # By default it is on, or as it was for the message that this one replaces.
    memory: MemoryMode | None = None
    context: dict[str, Any] | None = None
    # The id of an earlier message of the user's, from which the conversation is answered again.
    replaces: str | None = None
    # With None, an edit keeps those of the message that it replaces.
    attachments: list[Attachment] | None = None
    client_id: str = ""


def title_for(first: Message) -> str:
    """A file's name is marked as one, since it is not what the user said."""
    names = ", ".join(each["name"] for each in first.get("attachments", ()))
    return title_of(first["content"] if first["content"].strip() or not names else f"📎 {names}")


class Conversations:
    def __init__(self, runner: Runner) -> None:
        self.runner = runner
        self.agents = runner.agents
        self.threads = Threads(runner)
        self.files = Files(runner.agents.db, runner.agents.settings)
        self.inbox = Inbox(runner)
        self.waking = Waking(runner)
        self.reader = Reader(runner.agents.db, runner.streams, runner.signals)
        self.screens_messages = any(agent.toolbox.hooks.has_message for agent in self.agents.by_name.values())
        self._db = runner.agents.db
        self._open_turn = GroupedFunction(self._db, "open_turn(call -> 0, call -> 1)")
        self._budget = runner.agents.settings.daily_token_budget

    def request(self, user: str, thread_id: str, claims: dict[str, Any], **details: Any) -> RunRequest:
        agents = {name: may_use(agent.settings, claims) for name, agent in self.agents.by_name.items()}
        return RunRequest(user, thread_id, claims, agents=agents, project=self.runner.project, **details)

    async def count(self, request: RunRequest, db: Queries | None = None, *, budget: bool = True) -> RunRequest:
        """Hold a user to a run's limits before its thread is known. The request returned is not counted again."""
        await admit(db or self._db, replace(request, thread_id=""), key=None, budget=self._budget if budget else None)
        return replace(request, per_minute=None)

    async def send(self, request: RunRequest, new: NewMessage, *, interrupt_if_busy: bool = False) -> Started:
        """Once this returns, the message is in Postgres and some node will answer it."""
        self.runner.require_room()
        text = await self.screened(request, new.text, new.context, new.replaces, new.attachments or ())
        return await self.send_screened(request, replace(new, text=text), interrupt_if_busy=interrupt_if_busy)

    async def screened(
        self,
        request: RunRequest,
        text: str,
        context: dict[str, Any] | None = None,
        replaces: str | None = None,
        attachments: Sequence[Attachment] = (),
    ) -> str:
        """The text as the message hooks leave it. An edit goes to the agent that got the message which it replaces."""
        if not self.screens_messages:
            return text
        caller = await self._hook_caller(request, context, replaces)
        return await self._hooked(replace(caller, attachments=attachments), text)

    async def _hook_caller(
        self, request: RunRequest, context: dict[str, Any] | None = None, replaces: str | None = None
    ) -> Caller:
        query = """select coalesce((select agent from transcript where thread = t.id and id = %s), agent)
                   from threads t where user_id = %s and name = %s"""
        name = await self._db.value(query, [replaces, request.user, request.thread_id])
        name = name or request.agent or DEFAULT_AGENT
        request.require_agent(name)
        return Caller(request.user, request.thread_id, 0, request.claims, agent=name, context=context or {})

    async def _hooked(self, caller: Caller, text: str) -> str:
        try:
            return storable(await self.agents.by_name[caller.agent].toolbox.hooks.message(text, caller.tool_context()))
        except ToolError as refusal:
            raise Refusal("message_refused", str(refusal) or "This message was refused.") from None
        except HookFailed as failure:
            raise Refusal("hook_failed", f"{failure.message} The message was not stored.") from None

    async def screen_import(self, user: str, claims: dict[str, Any], archive: Archive) -> None:
        """An end user's import must be no way to an agent that they may not use, nor past the hooks."""
        request = self.request(user, "", claims)
        named = {part.agent for each in archive.conversations for part in (each, *each.messages, *each.episodes)}
        # An export from another installation may name agents that this one lacks.
        for name in request.agents.keys() & named:
            request.require_agent(name)
        for conversation in archive.conversations if self.screens_messages else ():
            caller = await self._hook_caller(self.request(user, conversation.id, claims, agent=conversation.agent))
            for message in conversation.messages:
                if message.role == "user":
                    message.content = await self._hooked(caller, message.content)

    async def send_screened(self, request: RunRequest, new: NewMessage, *, interrupt_if_busy: bool = False) -> Started:
        run = new_id()
        message = Message(id=f"{run}-0", role="user", content=new.text, at=now(), memory=new.memory or "on")
        if new.timezone:
            message["timezone"] = new.timezone
        if new.context:
            message["parts"] = [Part(type="context", data=new.context)]
        if new.attachments:
            message["attachments"] = new.attachments
        if new.client_id:
            message["client_id"] = new.client_id
        invocation = Invocation(number=0, message=message)
        if new.replaces is None:
            if new.memory != "off":
                self.agents.memory.recall.anticipate(request.user, new.text)
            opening = request.for_sql(title=title_for(message), timezone=new.timezone, budget=self._budget)
            row = {"id": run, "invocation": invocation, "key": request.idempotency_key, "hash": request.hash}
            admission = admitted(request, await self._open_turn(opening, row))
            if "snapshot" in admission:
                thread = ThreadKey(admission["thread"], request.user, request.thread_id)
                self.runner.start(Lease(run, thread, invocation, Snapshot(**admission["snapshot"])))
            if "snapshot" in admission or "repeats" in admission:
                return Started(admission["thread"], admission.get("repeats", run))
            request = replace(request, per_minute=None)
        elif interrupt_if_busy:
            # An edit that will be refused must not stop the live run first.
            await users_message(self._db, await self.threads.find(request.user, request.thread_id), new.replaces)

        async def begin(tx: Queries, thread: ThreadKey) -> Lease | None:
            if new.replaces is None:
                return await self._add(tx, request, thread, run, message)
            old = await self.take_back(tx, request, thread, new.replaces, again=False)
            message["memory"] = new.memory or old["memory"]
            if new.attachments is None and (kept := old["details"].get("attachments")):
                message["attachments"] = kept
            if not (new.text.strip() or "attachments" in message):
                raise Refusal("invalid_request", "message: must not be empty.")
            await tx.execute(
                "update threads set title = %s where id = %s and title = %s",
                [title_for(message), thread.id, title_for(old["message"])],
            )
            return await begin_run(tx, thread, run, invocation, [message], request)

        return await self._enter(request, run, begin, interrupt_if_busy, timezone=new.timezone)

    async def retry(self, request: RunRequest, *, interrupt_if_busy: bool = False) -> Started:
        """Answer the user's last message again."""
        self.runner.require_room()
        run = new_id()
        return await self._enter(
            request, run, lambda tx, thread: self.begin_again(tx, request, thread, run), interrupt_if_busy
        )

    async def begin_again(self, tx: Queries, request: RunRequest, thread: ThreadKey, run: str) -> Lease:
        """The user's last message stays, so that it is neither stored nor read for facts a second time."""
        old = await self.take_back(tx, request, thread, None, again=True)
        message: Any = old["message"] | (old["masked"] or {})
        if not old["stays"]:
            message = {**message, "id": f"{run}-0", "at": now(), "memory": old["memory"]}
        unremembered = [message] if message.pop("refused", False) or not old["stays"] else []
        invocation = Invocation(number=0, message=message, unremembered=unremembered)
        return await begin_run(tx, thread, run, invocation, [message], request)

    async def _enter(
        self,
        request: RunRequest,
        run: str,
        begin: Callable[[Queries, ThreadKey], Awaitable[Lease | None]],
        interrupt_if_busy: bool,
        **more: Any,
    ) -> Started:
        """The way into a thread that is not simply idle. `begin` is called under its lock, once no run is live."""
        for _ in range(4):
            async with self._db.transaction() as tx:
                admission = await admit(tx, request, budget=self._budget, **more)
                thread = ThreadKey(admission["thread"], request.user, request.thread_id)
                if "repeats" in admission:
                    return Started(thread.id, admission["repeats"])
                busy = await tx.row(_LIVE_RUN, [thread.id]) if admission.get("status") == "running" else None
                lease = None if busy else await begin(tx, thread)
            if not busy:
                if lease:
                    self.runner.start(lease)
                else:
                    self.runner.signals.send(thread.id, INBOX)
                return Started(thread.id, run)
            request = replace(request, per_minute=None)
            if busy["by_staff"]:
                # The user could not see this run coming, and their message must not stop what staff have approved.
                await self.runner.wait_for_end(thread.id, busy["id"], 5)
            elif interrupt_if_busy:
                await self.runner.stop(thread.id, busy["id"])
                await self.runner.wait_for_end(thread.id, busy["id"])
            else:
                break
        raise thread_busy()

    async def _add(
        self, tx: Queries, request: RunRequest, thread: ThreadKey, run: str, message: Message
    ) -> Lease | None:
        """A new message ends the user's own pending approval. In a handoff it is stored without an answer."""
        waits, results = await open_interrupts(tx, thread.id), []
        if waits.users_approval:
            results = await approvals.withdraw(self.agents, tx, thread, waits.users_approval, "superseded")
        await parking.end_undecided(self.agents, tx, thread)
        if not waits.handoff:
            return await begin_run(tx, thread, run, Invocation(number=0, message=message), [*results, message], request)
        commit = ended("waiting", [*results, message], waits.handoff["event"])
        await add_memories(self.agents, tx, thread, commit, message.get("memory", "on"))
        await store_ended_run(tx, thread, run, commit, request)
        return None

    async def take_back(
        self, tx: Queries, request: RunRequest, thread: ThreadKey, message_id: str | None, *, again: bool
    ) -> Any:
        """Replace the turns from that message of the user's on. Returns its row of `transcript`, with `stays`."""
        old, waits = await users_message(tx, thread.id, message_id), await open_interrupts(tx, thread.id)
        request.require_agent(old["agent"])  # the thread goes back to it, from wherever it was transferred since
        if waits.handoff:
            raise Refusal("with_operator", "The conversation waits for an operator. Send a new message instead.")
        if waits.users_approval:
            results = await approvals.withdraw(self.agents, tx, thread, waits.users_approval, "superseded")
            await store_ended_run(tx, thread, new_id(), ended("cancelled", results))
        await parking.withdraw_from(self.agents, tx, thread, old["turn"])
        old["stays"] = again and await can_stay(tx, old)
        for untold in await replace_turns(tx, thread, old, again=old["stays"]):
            await parking.tell_outcome(self.agents, tx, thread, untold)
        return old

    async def resume(self, request: RunRequest, interrupt_id: str, answer: approvals.Answer) -> Started:
        """The user's answer to the approval that waits for them."""
        self.runner.require_room()
        thread = ThreadKey(await self.threads.find(request.user, request.thread_id), request.user, request.thread_id)
        approval = (await open_interrupts(self._db, thread.id)).find(interrupt_id)
        if approval and approval["approver"] == "user":
            await approvals.check(self.agents, self._db, thread, approval, answer, request.claims)
        async with self._db.transaction() as tx:
            if "repeats" in (admission := await admit(tx, request)):
                return Started(thread.id, admission["repeats"])
            still_open = (await open_interrupts(tx, thread.id)).find(interrupt_id)
            if not (approval and still_open and approval["kind"] == "approval"):
                raise approvals.not_pending()
            if approval["approver"] != "user":
                raise Refusal("operator_required", "An operator must decide this approval.")
            lease = await approvals.decide(self.agents, tx, thread, approval, answer, "user", request)
        assert lease, "only staff's decisions queue"
        self.runner.start(lease)
        return Started(thread.id, lease.run)

    async def withdraw(self, request: RunRequest, interrupt_id: str) -> int:
        """Take back a request that waits for staff, or leave a handoff. Returns the thread."""
        async with self._db.transaction() as tx:
            # Leaving may begin a run. No budget, since a user who has used it up may still withdraw.
            thread_id = (await admit(tx, request))["thread"]
            thread = ThreadKey(thread_id, request.user, request.thread_id)
            waits, answering = await open_interrupts(tx, thread_id), None
            if waits.find(interrupt_id) and await parking.close(tx, interrupt_id, "withdrawn"):
                await parking.end_undecided(self.agents, tx, thread)
            else:
                answering = await handoffs.leave(tx, thread, interrupt_id)
        if answering:
            self.runner.start(answering)
        self.runner.signals.send(thread_id, INBOX)
        return thread_id

    async def cancel(self, thread_id: int) -> None:
        """Stop the live run and wait until it has stopped, or close the approval that waits for the user."""
        if await self.runner.stop_and_wait(thread_id):
            return
        async with self._db.transaction() as tx:
            if thread := await lock_thread(tx, thread_id):
                await approvals.cancel(self.agents, tx, thread)
        self.runner.signals.send(thread_id)

    async def live_run(self, thread: int) -> str | None:
        return await live_run(self._db, thread)
