"""One agent's tools under their policy, and its hooks: what the graph and the server talk to."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any

import structlog

from ..infra.errors import SetupError
from ..infra.loops import kept_running
from ..infra.messages import Message
from ..infra.postgres import Database, Queries
from ..infra.settings.tools import McpServer, Policy, ToolSettings
from ..models.schemas import Unportable
from . import ledger
from .caller import Caller
from .decisions import SecretFilter, record
from .definition import Tool
from .execution import Step, result_message
from .gate import Gate
from .hooks import Hooks
from .invocation import Invoker, Outcome
from .loading import load_tools
from .mcp_config import configured_servers
from .pending import beside_pending
from .policy import configured, unknown_name
from .redaction import Redactor, redactor
from .reviews import CallReview, Decision, check_decision, review_call
from .shared_bindings import as_far_as_it_fits, shared_bindings
from .user_code import HookRunner

log = structlog.get_logger()


class Toolbox:
    def __init__(
        self,
        settings: ToolSettings,
        db: Database,
        hooks: Sequence[Callable[..., Any]],
        redact: Redactor,
        remove_secrets: SecretFilter,
    ) -> None:
        self.db = db
        runner = HookRunner(settings.hook_timeout)
        self.hooks = Hooks(hooks, runner)
        self.gate = Gate(runner, redact, db)
        self.invoker = Invoker(settings.max_tool_result_chars, redact)
        self.tools: dict[str, Tool] = {}
        # Replaced, never changed in place, when an MCP server's tools come or change.
        self.schemas: list[dict[str, Any]] = []
        # The tools that no model could be offered, each with its origin and the reason.
        self.unportable: dict[str, str] = {}
        self._settings = settings
        self._quotable: SecretFilter = lambda texts: list(map(redact, remove_secrets(texts)[-1:]))
        self._sources: dict[str, list[Tool]] = {}

    def offer(self, source: str, tools: list[Tool]) -> None:
        """Set the tools of one source: an MCP server by its name, or "" for those in this process."""
        sources = self._sources | {source: tools}
        by_name: dict[str, Tool] = {}
        # Sorted, so that the prompt's prefix does not depend on which server answered first.
        for each in (each for name in sorted(sources) for each in sources[name]):
            if (first := by_name.setdefault(each.name, each)) is not each:
                raise SetupError(f"Two tools are named {each.name}: {first.origin} and {each.origin}. Rename one.")
        self._sources, self.tools = sources, by_name
        schemas, unportable = [], {}
        for each in (each for each in by_name.values() if not each.policy.deny or each.policy.rules):
            try:
                schemas.append(each.schema)
            except Unportable as error:
                unportable[each.name] = f"{each.origin}: {error}"
                if each.name not in self.unportable:
                    log.warning("No model takes this tool's schema, so it is withheld", tool=each.name, why=str(error))
        self.schemas, self.unportable = schemas, unportable

    async def withheld_from(self, caller: Caller) -> set[str]:
        """The names of the tools whose `offer` keeps them from this caller."""
        return await self.gate.withheld(self.tools.values(), caller)

    async def review(self, message: Message, caller: Caller, earlier: list[Message]) -> list[CallReview]:
        """One review for each call. `earlier` is this turn so far. Plain reads cost no query."""
        reviews: list[CallReview] = []
        calls = message.get("tool_calls", [])
        for position, call in enumerate(calls):
            tool = self.tools.get(call["name"])
            ahead = [each for each, review in zip(calls, reviews, strict=False) if review["kind"] != "refuse"]
            review = await review_call(call, tool, caller, earlier, self.db, self.gate, self._settings, ahead)
            if tool and review["kind"] in ("ask", "allow"):
                review = await beside_pending(self.db, caller, tool, call, review)
            review["position"] = position
            reviews.append(review)
        return reviews

    async def check_decision(self, review: CallReview, decision: Decision, by: str, caller: Caller) -> None:
        """Raise a `Refusal` unless `by`, "user" or "operator", may decide so."""
        tool = self.tools.get(review.get("request", {}).get("name", ""))
        await check_decision(review, decision, by, tool, caller, self.gate)

    async def record_decisions(
        self,
        tx: Queries,
        caller: Caller,
        message_id: str,
        reviews: Sequence[CallReview],
        decisions: Sequence[Decision | None],
        by: str,
    ) -> None:
        """Call it in the transaction that closes an approval.

        `reviews` may be all of the message's or only those that were decided; `decisions` align, and None is skipped.
        `by` is "user", "operator:NAME", "expiry", "superseded", "cancel", "takeover" or "withdrawn".
        """
        await record(tx, caller, message_id, reviews, decisions, by, self._quotable)

    async def run(
        self,
        message: Message,
        reviews: Sequence[CallReview],
        decisions: Sequence[Decision | None],
        caller: Caller,
        on_result: Callable[[Message], object],
    ) -> list[Message]:
        """The calls' results, in call order. Safe to repeat. A cancellation waits for a write that has started."""
        return await Step(self.db, self.invoker, self.gate, self.tools, caller, message, reviews, decisions).run(
            on_result
        )

    async def settle(self, q: Queries, thread: int, message: Message, reason: str) -> list[Message]:
        """Truthful results for a message whose run has ended early. `reason` reads like "the user stopped the run"."""
        skipped = Outcome("rejected", f"Not executed: {reason.rstrip('.')}.")
        entries = await ledger.close_open(q, thread, message["id"], skipped.content)
        results: list[Message] = []
        for position, call in enumerate(message.get("tool_calls", [])):
            if entry := entries.get(position):
                outcome = ledger.recorded(entry) or ledger.INTERRUPTED
            elif (tool := self.tools.get(call["name"])) and tool.policy.read_only:
                # Reads are not in the ledger, so this one may have run.
                outcome = Outcome(
                    "error", f"No result: {reason.rstrip('.')}. It changes nothing, so it can be repeated."
                )
            else:
                outcome = skipped
            results.append(result_message(message, position, outcome, entry))
        return results


@asynccontextmanager
async def open_toolbox(
    settings: ToolSettings,
    db: Database,
    builtins: Sequence[Tool] = (),
    remove_secrets: SecretFilter = list,
    agents: Iterable[ToolSettings] = (),
) -> AsyncIterator[Toolbox]:
    """`remove_secrets` is memory's filter, for what a person typed in a decision: that, too, outlives its thread.

    `agents` are the settings of all the server's agents, whose bindings hold here too.
    """
    servers = await asyncio.to_thread(configured_servers, settings)
    shared = await asyncio.to_thread(shared_bindings, settings, servers, agents)
    redact = redactor(settings, servers)
    async with AsyncExitStack() as stack:
        tools, hooks = await load_tools(settings, stack, redact)
        toolbox = Toolbox(settings, db, hooks, redact, remove_secrets)
        local = [
            configured(each, as_far_as_it_fits(shared.get(each.name), each), settings.policy.get(each.name))
            for each in (*(configured(each, Policy(visitors=True)) for each in builtins), *tools)
        ]
        toolbox.offer("", local)
        for key in settings.policy:
            server, slash, _ = key.partition("/")
            if slash and server not in servers:
                raise unknown_name("The policy names the MCP server", server, list(servers))
            if not slash and key not in toolbox.tools:
                raise unknown_name("The policy names the tool", key, [*toolbox.tools, *(f"{s}/TOOL" for s in servers)])
        if enabled := {name: server for name, server in servers.items() if not server.disabled}:
            await stack.enter_async_context(_connected(enabled, settings, shared, toolbox, redact))
        # Last in, so that tools have stopped before their resources close.
        stack.push_async_callback(toolbox.invoker.close)
        yield toolbox


@asynccontextmanager
async def _connected(
    servers: dict[str, McpServer], settings: ToolSettings, shared: dict[str, Policy], toolbox: Toolbox, redact: Redactor
) -> AsyncIterator[None]:
    # The SDK is slow to import, which only those who use it should pay for.
    from .mcp_client import McpConnection

    connections = [
        McpConnection(name, each, settings.policy, shared, toolbox.offer, redact) for name, each in servers.items()
    ]
    # The SDK needs a few seconds to stop a server on stdio that does not end by itself.
    async with kept_running(*(connection.keep_connected for connection in connections), grace=10):
        await asyncio.gather(*(connection.wait_for_first_try() for connection in connections))
        yield
