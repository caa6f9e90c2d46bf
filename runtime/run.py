"""One run: start the graph, commit what it did, and again until the run ends or waits for a person.

Nothing of a leg is stored until its commit, apart from the ledger. So after a crash the leg is simply repeated.
"""

import asyncio
from typing import Any

import structlog
from langgraph.graph.state import CompiledStateGraph
from langgraph.types import Command, GraphOutput
from psycopg import OperationalError
from psycopg.errors import ObjectNotInPrerequisiteState

from ..graph.checkpointer import Checkpointer
from ..infra.messages import Message, last_user_message, strictest
from ..infra.usage import total_tokens
from ..models import ModelError
from ..nodes.agent import Agent
from ..nodes.context import Context, Snapshot
from ..nodes.events import Failed, text_events
from ..nodes.memory_write import memories_of
from ..tools.caller import Caller
from .commit import Commit, approval_interrupt, ended, handoff_interrupt
from .lease import Claim, Invocation
from .log import RunLog
from .meter import Meter
from .reader import opening_events
from .server_messages import Notice, notice

logger = structlog.get_logger()

MAX_CRASHES = 5

_CRASHED = Failed(
    event="error",
    code="run_crashed",
    message=f"The server went down {MAX_CRASHES} times during this run, so it was given up.",
    retryable=False,
)
_INTERNAL = Failed(
    event="error", code="internal_error", message="The run failed; see the server's log.", retryable=True
)


class Run:
    def __init__(
        self, claim: Claim, log: RunLog, agent: Agent, graph: CompiledStateGraph[Any, Context, Any, Any]
    ) -> None:
        self.claim = claim
        self.log = log
        self._agent = agent
        self._graph = graph
        self._walk: asyncio.Task[GraphOutput[Any]] | None = None
        for event in opening_events(claim.run, claim.thread.name, claim.stored):
            log.emit(event)
        log.release()

    def stop(self) -> None:
        if not self.claim.stop_requested:
            self.claim.stop_requested = True
            if self._walk:
                self._walk.cancel()

    async def execute(self) -> Commit:
        """Returns the last commit. An OperationalError means that the run is no longer ours to finish."""
        claim, meter = self.claim, Meter(self.claim)
        while True:
            context = self._new_context()
            commit = await self._run_leg(context)
            if not await self._commit(context, commit):
                # A stop came first, so the leg may not pause. What readers have heard is in the context.
                commit = await self._cut_short(context, None)
                await self._commit(context, commit)
            if "leg" not in commit:
                for event in commit.get("ending", []):
                    self.log.emit(event)
                meter.ended(context, commit, self.log.first_words_at)
                return commit
            claim.leg = commit["leg"]
            claim.background = Snapshot(**await self._agent.db.value("select thread_background(%s)", [claim.thread.id]))

    def _new_context(self) -> Context:
        claim, leg, thread = self.claim, self.claim.leg, self.claim.thread
        background = claim.background
        caller = Caller(thread.user, thread.name, thread.id, background.claims, claim.run, claim.epoch)
        # The user may have written again while an operator decided, and the reply then answers both messages.
        latest = last_user_message(background.history) or {}
        mode = strictest(leg["memory"], latest.get("memory", "on"))
        context = Context(self._agent, caller, background, self.log.emit, claim.run, leg.get("messages_begun", 0), mode)
        context.usage.update(leg.get("usage", {}))
        if "message" in leg:
            context.new_messages.append(leg["message"])
        return context

    async def _run_leg(self, context: Context) -> Commit:
        claim, leg = self.claim, self.claim.leg
        if claim.stop_requested or claim.crashes >= MAX_CRASHES:
            return await self._cut_short(context, None if claim.stop_requested else _CRASHED)
        start: Any = {"messages": [leg["message"]]} if "message" in leg else Command(resume=leg.get("resume"))
        config: Any = {
            "configurable": {"thread_id": str(claim.thread.id)},
            "recursion_limit": 3 * self._agent.settings.max_steps + 10,
        }
        assert isinstance(self._graph.checkpointer, Checkpointer)
        with self._graph.checkpointer.collecting(resuming="resume" in leg) as unsaved:
            self._walk = asyncio.create_task(
                self._graph.ainvoke(start, config, context=context, durability="exit", version="v2")
            )
        try:
            output = await self._walk
        except asyncio.CancelledError:
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            return await self._cut_short(context, None)
        except ModelError as error:
            # What the provider said may quote the conversation.
            logger.warning("run failed", code=error.code, reason=error.message.partition("It said:")[0].strip())
            failure = Failed(event="error", code=error.code, message=error.message, retryable=error.retryable)
            return await self._cut_short(context, failure)
        except OperationalError:
            raise
        except Exception:
            logger.exception("run failed")
            return await self._cut_short(context, _INTERNAL)

        commit = self._conclude(context, output)
        if unsaved.head:
            commit["head"] = unsaved.head
        if unsaved.writes:
            commit["writes"] = unsaved.writes
        return commit

    def _conclude(self, context: Context, output: GraphOutput[Any]) -> Commit:
        leg, messages = self.claim.leg, context.new_messages
        if not output.interrupts:
            return ended("completed", messages, usage=context.usage)
        state, asked = output.value, output.interrupts[0].value
        found = context.recollection
        recalled = {item.id: item.why for item in (*found.items, *found.profile)} if found else {}
        if held := state.get("held"):
            self._say(context, "person_coming")
            details = {**held, "recalled": recalled}
            interrupt = handoff_interrupt(held["reason"], details, self._agent.settings.handoff_timeout)
        elif asked["action_requests"]:
            details = {"message": state["messages"][-1], "rulings": state["rulings"], "memory": context.memory_mode}
            interrupt = approval_interrupt(asked, {**details, "recalled": recalled})
        else:
            following = Invocation(
                number=leg["number"] + 1,
                memory=context.memory_mode,
                resume={"decisions": []},
                paused=state["messages"][-1],
                messages_begun=context.messages_begun,
                usage=context.usage,
            )
            return Commit(status="running", messages=messages, leg=following)
        return {**ended("waiting", messages, interrupt["event"], usage=context.usage), "interrupt": interrupt}

    async def _cut_short(self, context: Context, failure: Failed | None) -> Commit:
        """End a stopped or failed run so that the transcript is true, and the next turn can build on it."""
        partial = context.partial
        answered = {message.get("call_id") for message in context.new_messages}
        paused = [self.claim.leg["paused"]] if "paused" in self.claim.leg else []
        for message in (*paused, *context.new_messages):
            if any(call["id"] not in answered for call in message.get("tool_calls", ())):
                reason = "the run failed" if failure else "the user stopped the run"
                for result in await self._agent.toolbox.settle(self._agent.db, self.claim.thread.id, message, reason):
                    if result.get("call_id") not in answered:
                        context.add(result)
        if partial and partial["content"]:
            partial.pop("tool_calls", None)
            context.add({**partial, "stopped": True})
        elif not failure:
            self._say(context, "stopped")["stopped"] = True
        if failure:
            return Commit(status="failed", messages=context.new_messages, ending=[failure])
        return ended("cancelled", context.new_messages, usage=context.usage)

    def _say(self, context: Context, kind: Notice) -> Message:
        message = notice(kind, context.next_message_id(), context.background.history)
        for event in text_events(message):
            context.emit(event)
        context.add(message)
        return message

    async def _commit(self, context: Context, commit: Commit) -> bool:
        claim, thread = self.claim, self.claim.thread
        if memories := memories_of(context):
            commit["memories"] = memories
        if context.refused:
            commit["refused"] = context.refused
        # Not while the turn is paused, since a new summary would change its prompt.
        if context.summarize_through and commit["status"] not in ("running", "waiting"):
            commit["summarize_through"] = context.summarize_through
        if context.plan is not None:
            commit["plan"] = context.plan
        if self._agent.settings.daily_token_budget and "leg" not in commit:
            commit["tokens"] = total_tokens(context.usage)
        params = [thread.user, thread.id, claim.run, claim.epoch, claim.leg["number"], commit]
        while True:
            try:
                stored = await self._agent.db.value("select commit_leg(%s, %s, %s, %s, %s, %s)", params)
                break
            except ObjectNotInPrerequisiteState:
                raise
            except OperationalError as error:
                # The reply is paid for and has been heard, so it waits for Postgres. A real refusal will not pass.
                if error.sqlstate and error.sqlstate.startswith("54"):
                    raise
                await asyncio.sleep(0.5)
        if stored and memories:
            self._agent.memory.stored(
                thread.user, memories, *stored["versions"], thread=thread.id, thread_name=thread.name
            )
        return stored is not None
