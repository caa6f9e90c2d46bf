"""One MCP server's tools, over a connection that is made again whenever it is lost."""

import asyncio
import json
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from contextvars import ContextVar
from functools import partial
from typing import Any

import httpx2
import structlog
from jsonschema import Draft202012Validator, SchemaError
from jsonschema.validators import validator_for
from mcp import Client, StdioServerParameters, types
from mcp.client.streamable_http import streamable_http_client
from mcp.client.subscriptions import ListenNotSupportedError
from mcp.shared.exceptions import ConnectionClosedError, MCPError, RequestTimeoutError, SessionNotFoundError
from mcp.shared.inbound import encode_header_value

from ..infra.errors import SetupError
from ..infra.settings.tools import McpServer, Policy
from ..infra.text import storable
from .binding import CallerUnfit, places_of, value_of
from .definition import OutcomeUnknown, Tool, ToolContext, ToolError
from .invocation import TIMEOUT
from .mcp_config import public_name
from .mcp_results import result_text
from .policy import configured, fitted, unknown_name
from .redaction import Redactor
from .shared_bindings import as_far_as_it_fits

log = structlog.get_logger()

# How long the start waits for a server. One that takes longer, such as a first download, joins when it is ready.
START_WAIT = 10
LISTING_TIMEOUT = 120
RELIST_INTERVAL = 30
RELIST_AFTER_CALL = 2
MAX_RECONNECT_DELAY = 30

# All users share one HTTP client. The SDK sends each request in the context of the task that made it.
_CALLER_HEADERS: ContextVar[dict[str, str] | None] = ContextVar("caller_headers", default=None)


async def _add_caller_headers(request: httpx2.Request) -> None:
    request.headers.update(_CALLER_HEADERS.get())


def _as_header(value: Any) -> str:
    return encode_header_value(value if isinstance(value, str) else json.dumps(value))


def _may_change(client: Client) -> bool:
    return bool((tools := client.server_capabilities.tools) and tools.list_changed)


class McpConnection:
    def __init__(
        self,
        name: str,
        server: McpServer,
        policies: dict[str, Policy],
        shared_bindings: dict[str, Policy],
        offer: Callable[[str, list[Tool]], None],
        redact: Redactor,
    ) -> None:
        self._name = name
        self._server = server
        self._policies = {key.partition("/")[2]: each for key, each in policies.items() if key.startswith(f"{name}/")}
        self._shared_bindings = shared_bindings
        self._offer = offer
        self._redact = redact
        self._listed: list[types.Tool] | None = None
        self._client: Client | None = None
        self._calls = 0
        self._relisting: asyncio.TimerHandle | None = None
        self._connected = asyncio.Event()
        # Asks `keep_connected` to look again: the tools changed, the connection broke, or a call needs it.
        self._nudge = asyncio.Event()
        self._tried = asyncio.Event()
        self._misconfigured: SetupError | None = None

    async def wait_for_first_try(self) -> None:
        """A server that is down holds nothing up, but a policy that does not fit its tools is an error."""
        with suppress(TimeoutError):
            await asyncio.wait_for(self._tried.wait(), START_WAIT)
        if self._misconfigured:
            raise self._misconfigured

    async def keep_connected(self) -> None:
        """Runs as a task of its own, since the SDK's client must be opened and closed by the same task."""
        delay = 0.25
        while True:
            try:
                async with asyncio.timeout(LISTING_TIMEOUT) as opening, self._open() as client:
                    await self._list(client)
                    opening.reschedule(None)
                    delay = 0.25
                    await self._serve(client)
            except Exception as error:
                while isinstance(error, ExceptionGroup):
                    error = error.exceptions[0]
                cause = self._redact(f"{type(error).__name__}: {error}")[:300]
                log.warning("mcp_server_unreachable", server=self._name, cause=cause)
                self._tried.set()
                await self._rest(delay)
                delay = min(delay * 2, MAX_RECONNECT_DELAY)

    @asynccontextmanager
    async def _open(self) -> AsyncIterator[Client]:
        server = self._server

        async def on_message(message: object) -> None:
            if isinstance(message, types.ToolListChangedNotification):
                self._nudge.set()

        # A result that strays from its output schema is still the result of something that has happened.
        options: dict[str, Any] = {"message_handler": on_message, "validate_tool_results": False}
        if server.url is None:
            # The SDK adds only HOME, PATH and the like: the child gets none of our secrets.
            env = {key: value.get_secret_value() for key, value in server.env.items()}
            child = StdioServerParameters(command=server.command or "", args=server.args, env=env, cwd=server.cwd)
            async with Client(child, **options) as client:
                yield client
            return
        headers = {key: value.get_secret_value() for key, value in server.headers.items()}
        timeout, hooks = httpx2.Timeout(10, read=None), {"request": [_add_caller_headers]}
        async with httpx2.AsyncClient(headers=headers, timeout=timeout, event_hooks=hooks) as http:
            url = server.url.get_secret_value()
            transport = streamable_http_client(url, http_client=http, keep_open_on_network_error=True)
            async with Client(transport, **options) as client:
                yield client

    async def _serve(self, client: Client) -> None:
        self._client = client
        self._connected.set()
        self._tried.set()
        listening = asyncio.create_task(self._listen(client))
        try:
            while True:
                await self._rest(RELIST_INTERVAL)
                if self._client is not client:
                    return
                # A server that is only busy with a call must not be taken for dead, and stopped.
                async with asyncio.timeout(None if self._calls else LISTING_TIMEOUT):
                    await self._list(client)
        finally:
            listening.cancel()
            self._client = None
            self._connected.clear()

    async def _listen(self, client: Client) -> None:
        """Since the protocol of 2026-07-28, a server tells only those who have subscribed that its tools changed."""
        while _may_change(client):
            try:
                async with client.listen(tools_list_changed=True) as changes:
                    # They may have changed since they were listed.
                    self._nudge.set()
                    async for _ in changes:
                        self._nudge.set()
            except ListenNotSupportedError:
                return
            except Exception as error:
                log.debug("mcp_subscription_lost", server=self._name, error=type(error).__name__)
            await asyncio.sleep(RELIST_INTERVAL)

    async def _rest(self, seconds: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._nudge.wait()
        self._nudge.clear()

    def _relist_if_idle(self) -> None:
        """A call may have added tools. If the server announced that in the old way, its own SDK dropped the news."""
        self._relisting = None
        if not self._calls:
            self._nudge.set()

    def _lost(self, client: Client) -> None:
        if self._client is client:
            self._client = None
            self._connected.clear()
            self._nudge.set()

    async def _list(self, client: Client) -> None:
        page = await client.list_tools(cache_mode="refresh")
        listed = list(page.tools)
        while page.next_cursor:
            page = await client.list_tools(cursor=page.next_cursor, cache_mode="refresh")
            listed += page.tools
        if listed == self._listed:
            return
        self._listed = listed
        try:
            names = [each.name for each in listed]
            for key in self._policies.keys() - {"*", *names}:
                raise unknown_name(f"The policy for the MCP server {self._name} names the tool", key, names)
            usable = sorted(filter(self._is_usable, listed), key=lambda each: each.name)
            tools = [self._as_tool(each) for each in usable]
            for path in self._policies.get("*", Policy()).bind if tools else ():
                if all(places_of(each.input_schema, path) == [] for each in usable):
                    known = sorted({name for tool in tools for name in tool.parameters["properties"]})
                    raise unknown_name(f"The policy for the MCP server {self._name} binds the argument", path, known)
            self._offer(self._name, tools)
        except SetupError as error:
            # A rule that was meant for one of these tools is not in force, so none of them is offered.
            self._offer(self._name, [])
            self._misconfigured = error
            log.error("mcp_server_withheld", server=self._name, cause=str(error))

    def _is_usable(self, listed: types.Tool) -> bool:
        try:
            validator_for(listed.input_schema, Draft202012Validator).check_schema(listed.input_schema)
        except SchemaError:
            log.warning("mcp_tool_has_invalid_schema", server=self._name, tool=listed.name)
            return False
        return True

    def _as_tool(self, listed: types.Tool) -> Tool:
        policy = Policy()
        if self._server.trust_hints and (hints := listed.annotations):
            risk = "high" if hints.destructive_hint and not hints.read_only_hint else None
            policy = Policy(read_only=bool(hints.read_only_hint), idempotent=bool(hints.idempotent_hint), risk=risk)

        async def invoke(args: dict[str, Any], context: ToolContext) -> Any:
            return await self._call(listed.name, args, tool.policy, context)

        name, origin = public_name(self._name, listed.name), f"{self._name}/{listed.name}"
        parameters = storable({"properties": {}, **listed.input_schema})
        hinted = Tool(name, storable(listed.description or ""), parameters, invoke, policy, origin)
        if self._server.caller_meta or self._server.caller_headers:
            # So that nobody is asked to approve a call that cannot be sent.
            hinted.checker = lambda _, context: partial(self._check_caller, context)
        own = self._policies.get(listed.name)
        tool = configured(
            hinted,
            fitted(self._shared_bindings.get(f"{self._name}/*", Policy()), hinted, own),
            as_far_as_it_fits(self._shared_bindings.get(origin), hinted),
            fitted(self._policies.get("*", Policy()), hinted, own),
            own,
        )
        return tool

    async def _check_caller(self, context: ToolContext) -> None:
        self._about_caller(context)

    def _about_caller(self, context: ToolContext) -> tuple[Any, dict[str, str]]:
        """A call's `_meta` and headers."""
        server = self._server
        try:
            meta = {key: value_of(source, context) for key, source in server.caller_meta.items()}
            return meta, {key: _as_header(value_of(source, context)) for key, source in server.caller_headers.items()}
        except CallerUnfit as error:
            raise ToolError(str(error)) from None

    async def _call(self, name: str, args: dict[str, Any], policy: Policy, context: ToolContext) -> str:
        meta, headers = self._about_caller(context)
        try:
            # Short of the tool's timeout, so that a write which was never sent is not reported as unknown.
            async with asyncio.timeout(0.8 * (policy.timeout or TIMEOUT)):
                client = await self._live_client(probe=not policy.read_only)
        except TimeoutError:
            raise ToolError(f"Not executed: the server {self._name} cannot be reached now.") from None
        self._calls += 1
        sending = _CALLER_HEADERS.set(headers)
        try:
            result = await client.call_tool(name, args, meta=meta or None)
        except Exception as error:
            gone = isinstance(error, ConnectionClosedError | SessionNotFoundError)
            if gone:
                self._lost(client)
            # An internal error is also how the SDK reports a gateway's 502 or 504.
            answered = isinstance(error, MCPError) and error.code != types.INTERNAL_ERROR
            if answered and not gone and not isinstance(error, RequestTimeoutError):
                raise ToolError(f"The server {self._name} refused the call: {error}") from None
            raise OutcomeUnknown(f"no result came from the server {self._name}: {error}") from None
        finally:
            _CALLER_HEADERS.reset(sending)
            self._calls -= 1
            if _may_change(client) and not self._relisting:
                self._relisting = asyncio.get_running_loop().call_later(RELIST_AFTER_CALL, self._relist_if_idle)
        text = result_text(result)
        if result.is_error:
            raise ToolError(text)
        return text

    async def _live_client(self, *, probe: bool) -> Client:
        while True:
            if (client := self._client) is None:
                self._nudge.set()
                await self._connected.wait()
                continue
            try:
                # A connection that died while idle is found out here, where nothing is at stake yet.
                if probe:
                    await client.list_tools(cache_mode="refresh")
                return client
            except Exception:
                self._lost(client)
