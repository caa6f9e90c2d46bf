"""One run: invoke the graph, commit its state, and again until the run ends or waits for a person.

Nothing of an invocation is stored until its commit, apart from the ledger. So after a crash it is simply repeated.
"""

import asyncio
from dataclasses import replace
from typing import Any

import structlog
from langgraph.types import Command
from psycopg import OperationalError
from psycopg.errors import ObjectNotInPrerequisiteState

from ..graph.agent import Agents
from ..graph.checkpointer import Unsaved
from ..graph.own_nodes import GraphMisuse
from ..infra.errors import Refusal
from ..infra.grouping import GroupedFunction
from ..infra.messages import last_user_message, opens_turn, request_context
from ..infra.usage import Tally, counting, no_usage, total_tokens
from ..infra.visitors import is_visitor
from ..memory.dependents import catch_up
from ..models import ModelError
from ..nodes.context import Context, Snapshot
from ..nodes.events import Failed
from ..nodes.refusals import TurnRefused
from ..tools.caller import Caller
from ..tools.hooks import HookFailed
from .admission import check_visitor
from .commit import Commit
from .endings import Ending
from .lease import Lease
from .log import RunLog
from .meter import Meter
from .reader import opening_events
from .unanswered import question_without_document
from .usage import store_calls

logger = structlog.get_logger()

MAX_CRASHES = 5


def _failed(code: str, message: str, retryable: bool = False) -> Failed:
    return Failed(event="error", code=code, message=message, retryable=retryable)


class Run:
    def __init__(self, lease: Lease, log: RunLog, agents: Agents, commit_invocation: GroupedFunction) -> None:
        self.lease = lease
        self.log = log
        self._agents = agents
        self._commit_invocation = commit_invocation
        self._usage = no_usage() | lease.invocation.get("usage", {})
        self.tally = Tally(self._usage, check_budget=self._check_budget if is_visitor(lease.thread.user) else None)
        self._walk: asyncio.Task[None] | None = None
        for event in opening_events(lease.run, lease.thread.name, lease.stored):
            log.emit(event)
        log.release()

    def stop(self) -> None:
        if not self.lease.stop_requested:
            self.lease.stop_requested = True
            if self._walk:
                self._walk.cancel()

    async def execute(self) -> Commit:
        """Returns the last commit. An OperationalError means that the run is no longer ours to finish."""
        meter = Meter(self.lease)
        while True:
            ending = Ending(self.lease, self._new_context(), self.log, self._usage)
            try:
                commit = await self._invoke(ending)
                if not await self._commit(ending, commit):
                    # A stop came first, so the run may neither pause nor go on.
                    await self._commit(ending, commit := await ending.cut_short(None))
            except Exception as error:
                if _passes(error):
                    raise
                # Anything else would happen again on the next node, so it ends the run here.
                commit = await ending.cut_short(_explained(error))
                if isinstance(error, TurnRefused):
                    commit["refused"] = error.message_ids
                await self._commit(ending, commit)
            if "next" not in commit:
                for event in commit.get("ending", []):
                    self.log.emit(event)
                meter.ended(ending.state, commit, self.log.first_words_at)
                return commit

    async def _check_budget(self) -> None:
        """Before each model call for a visitor, since a run may take many steps, or begin without being admitted."""
        db, user, opening = self._agents.db, self.lease.thread.user, self.lease.invocation.get("message")
        if opening and opening["role"] == "user" and not total_tokens(self._usage):
            return  # it has just been admitted
        project = self._agents.settings.project or ""
        await asyncio.shield(store_calls(db, self.tally, user, project, self.lease.snapshot.agent))
        await check_visitor(db, "select past_token_limit(%s)", user)

    def _new_context(self) -> Context:
        lease, thread, snapshot = self.lease, self.lease.thread, self.lease.snapshot
        opening = next(
            (each for each in snapshot.history[::-1] if opens_turn(each) and each["id"] in snapshot.stored), None
        )
        given = request_context(opening) if opening else {}
        # After a transfer, the turn opens with news, and the user's message is the one before.
        asked = opening if opening and opening["role"] == "user" else last_user_message(snapshot.history)
        who = (thread.user, thread.name, thread.id, snapshot.claims, lease.run, lease.epoch, snapshot.agent)
        caller = Caller(*who, given, asked.get("attachments", ()) if asked else (), self._agents.db)
        if then := lease.invocation.get("parked"):
            caller = replace(caller, claims=then["claims"], context=then["context"], attachments=then["attachments"])
        begun = lease.invocation.get("messages_begun", 0)
        return Context(self._agents.by_name[snapshot.agent], caller, snapshot, self.log.emit, lease.run, begun)

    async def _invoke(self, ending: Ending) -> Commit:
        lease, invocation, turn = self.lease, self.lease.invocation, self.lease.snapshot.turn
        if lease.stop_requested:
            return await ending.cut_short(None)
        if lease.crashes >= MAX_CRASHES:
            message = f"The server went down {MAX_CRASHES} times during this run, so it was given up."
            return await ending.cut_short(_failed("run_crashed", message))
        assert turn
        checkpointer = self._agents.graphs[lease.snapshot.agent].checkpointer
        with checkpointer.collecting(turn, resuming="resume" in invocation) as unsaved, counting(self.tally):
            self._walk = asyncio.create_task(self._walk_graph(ending, unsaved))
        try:
            await self._walk
        except asyncio.CancelledError:
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            return await ending.cut_short(None)
        commit, context = await ending.conclude(), ending.context
        if context.agent.knowledge.has_documents and "resume" not in invocation:
            commit["unanswered"] = await question_without_document(context, ending.state)
        # A turn that has ended needs a checkpoint only for what the user's own graph carries on.
        if ending.interrupts or checkpointer.own_keys:
            commit["checkpoint"] = checkpointer.as_json(unsaved)
        return commit

    async def _walk_graph(self, ending: Ending, unsaved: Unsaved) -> None:
        invocation, context = self.lease.invocation, ending.context
        start: Any = (
            Command(resume=invocation["resume"]) if "resume" in invocation else {"messages": ending.state["messages"]}
        )
        graph: Any = self._agents.graphs[context.agent.name].compiled
        config: Any = {
            "configurable": {"thread_id": f"turn-{unsaved.turn}"},
            "recursion_limit": (context.agent.settings.max_steps + 2) * len(graph.nodes),
        }
        # Step by step, so that the state is at hand if the run is stopped or a node fails.
        async for step in graph.astream(
            start, config, context=context, stream_mode="values", durability="exit", version="v2"
        ):
            ending.state, ending.interrupts = step["data"], step["interrupts"]

    async def _commit(self, ending: Ending, commit: Commit) -> bool:
        lease, thread, agent = self.lease, self.lease.thread, ending.context.agent
        await self._add_memories(ending, commit)
        pauses = "interrupt" in commit or "resume" in commit.get("next", {})
        if not pauses and ("checkpoint" in commit or "resume" in lease.invocation):
            commit["releases_checkpoint"] = True
        if (plan := ending.state.get("steps", lease.snapshot.plan)) != lease.snapshot.plan:
            commit["plan"] = plan
        if self.tally.unstored:
            commit["calls"] = self.tally.unstored
            if agent.settings.daily_token_budget or is_visitor(thread.user):
                commit["tokens"] = sum(map(total_tokens, self.tally.unstored))
        if "remembered" in commit:
            rows = await agent.memory.recall.completed(thread.user, commit["remembered"]["rows"])
            commit["remembered"] = commit["remembered"] | {"rows": rows}
        while True:
            try:
                stored = await self._store(commit)
                break
            except OperationalError as error:
                # The reply is paid for and has been heard, so it waits for Postgres.
                if isinstance(error, ObjectNotInPrerequisiteState) or not _passes(error):
                    raise
                # It may have been stored before the connection broke, and its calls must not count twice.
                self.tally.unstored = []
                await asyncio.sleep(0.5)
        if stored is None:
            return False
        self.tally.unstored = []
        if "remembered" in commit and (rows := commit["remembered"]["rows"]) and "checked" not in commit:
            agent.memory.stored(thread.user, rows, *stored["versions"], thread=thread.id, thread_name=thread.name)
        if "next" in commit:
            lease.invocation, lease.snapshot = commit["next"], Snapshot(**stored["snapshot"])
        return True

    async def _store(self, commit: Commit) -> Any:
        lease, thread, db = self.lease, self.lease.thread, self._agents.db
        arguments = thread.user, thread.id, lease.run, lease.epoch, lease.invocation["number"], commit
        stored = await self._commit_invocation(*arguments)
        if not stored or "overtaken" not in stored:
            return stored
        commit["checked"] = True
        async with db.transaction() as tx:
            if stored := await self._commit_invocation.within(tx, *arguments):
                assert lease.snapshot.turn
                await catch_up(tx, thread.user, lease.snapshot.turn)
                if "snapshot" in stored:
                    stored["snapshot"] = await tx.value("select snapshot_of(%s)", [stored["snapshot"]["turn"]])
        return stored

    async def _add_memories(self, ending: Ending, commit: Commit) -> None:
        """What the user said is remembered even if their turn pauses or stops before `memory_write`."""
        invocation, refused = self.lease.invocation, commit.get("refused", ())
        opening = [invocation["message"]] if "message" in invocation else []
        new = [
            each
            for each in (*invocation.get("unremembered", opening), *commit["messages"])
            if each["id"] not in refused
        ]
        remembered: Any = ending.state.get("remembered")
        if not ending.reached_the_end or commit["status"] in ("cancelled", "failed"):
            graph = self._agents.graphs[ending.context.agent.name]
            remembered = await graph.remember(new, replace(ending.context, emit=lambda _: None))
        if remembered:
            ids = {message["id"] for message in new}
            commit["remembered"] = remembered | {
                "rows": [row for row in remembered["rows"] if row["message_id"] in ids]
            }


def _passes(error: Exception) -> bool:
    """Whether it is an outage or a takeover. Postgres's refusal of something too large is neither."""
    return isinstance(error, OperationalError) and not (error.sqlstate or "").startswith("54")


def _explained(error: Exception) -> Failed:
    match error:
        case ModelError():
            # What the provider said may quote the conversation.
            logger.warning("run failed", code=error.code, reason=error.message.partition("It said:")[0].strip())
            return _failed(error.code, error.message, error.retryable)
        case Refusal():
            return _failed(error.code, error.message)
        case HookFailed():
            return _failed("hook_failed", error.message)
        case GraphMisuse():
            logger.error("run failed", reason=str(error))
            return _failed("graph_error", str(error))
    logger.error("run failed", exc_info=error)
    return _failed("internal_error", "The run failed; see the server's log.", True)
