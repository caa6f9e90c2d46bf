"""MCP's wire, in every version that the SDK speaks, around the tools of mcp_tools.py."""

import json
from importlib.metadata import version
from typing import Any

import structlog
from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from mcp import types
from mcp.server import Server, ServerRequestContext
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.shared.exceptions import MCPError
from pydantic import ValidationError
from starlette.types import Message

from ...infra.errors import Refusal
from ...models.schemas import portable
from ..errors import as_refusal
from .mcp_tools import INSTRUCTIONS, TOOLS, McpTool, document_agents

log = structlog.get_logger()


def _described(tool: McpTool) -> types.Tool:
    hints = types.ToolAnnotations(
        read_only_hint=tool.effect == "reads",
        destructive_hint=tool.effect == "destroys",
        idempotent_hint=True,
        open_world_hint=False,
    )
    return types.Tool(
        name=tool.run.__name__,
        title=tool.title,
        description=" ".join((tool.run.__doc__ or "").split()),
        input_schema=tool.arguments.model_json_schema(),
        # A client checks each result against this, which is most of a list's time, and slower with references.
        output_schema=portable(tool.result.model_json_schema(mode="serialization")),
        annotations=hints,
    )


_DESCRIBED = {name: _described(tool) for name, tool in TOOLS.items()}


async def _list_tools(context: ServerRequestContext[Any, Any], _: Any) -> types.ListToolsResult:
    assert context.request
    tools = dict(_DESCRIBED)
    search = tools.pop("search_documents")
    if agents := await document_agents(context.request):
        listed = "; ".join(f"{name}: {each.settings.description}".rstrip(": ") for name, each in agents.items())
        description = f"{search.description} The agents that have documents are: {listed}"
        tools[search.name] = search.model_copy(update={"description": description})
    return types.ListToolsResult(tools=list(tools.values()))


async def _call_tool(
    context: ServerRequestContext[Any, Any], call: types.CallToolRequestParams
) -> types.CallToolResult:
    if (tool := TOOLS.get(call.name)) is None:
        raise MCPError(types.INVALID_PARAMS, f"There is no tool named {call.name[:100]!r}.")
    try:
        try:
            arguments = tool.arguments.model_validate(call.arguments or {})
        except ValidationError as error:
            raise RequestValidationError(error.errors()) from None
        result = tool.result.model_validate(await tool.run(context.request, arguments), from_attributes=True)
    except Exception as error:
        if (refusal := as_refusal(error)).code == "internal_error":
            log.error("MCP tool failed", tool=call.name, exc_info=error)
        return _failure(refusal)
    text = types.TextContent(type="text", text=result.model_dump_json())
    return types.CallToolResult(content=[text], structured_content=result.model_dump(mode="json"))


def _failure(refusal: Refusal) -> types.CallToolResult:
    """A result and not a protocol error, since only a result is shown to the model."""
    text = types.TextContent(type="text", text=f"{refusal.message} ({refusal.code})")
    return types.CallToolResult(content=[text], is_error=True)


_SERVER = Server(
    "scrubjay",
    version=version("scrubjay"),
    instructions=INSTRUCTIONS,
    get_tool_input_schema=lambda name: _DESCRIBED[name].input_schema if name in _DESCRIBED else None,
    on_list_tools=_list_tools,
    on_call_tool=_call_tool,
)
# Its only one traces each request, with the text of any error.
_SERVER.middleware.clear()


async def answer(request: Request, message: Any) -> Response:
    """The whole answer, so that the work is done while the request holds its caller's place."""
    body, sent = json.dumps(message).encode(), list[Message]()
    unread: list[Message] = [{"type": "http.request", "body": body}]

    async def receive() -> Message:
        """After the body, the SDK may listen for a disconnect."""
        return unread.pop() if unread else await request.receive()

    async def send(part: Message) -> None:
        sent.append(part)

    # Our router has checked the body's size, and has put in front a Content-Type of its own.
    headers = [each for each in request.scope["headers"] if each[0] not in (b"content-type", b"content-length")]
    scope = {**request.scope, "headers": [(b"content-type", b"application/json"), *headers]}
    manager = StreamableHTTPSessionManager(_SERVER, json_response=True, stateless=True, max_request_body_size=len(body))
    async with manager.run():
        await manager.handle_request(scope, receive, send)
    response = Response(b"".join(part.get("body", b"") for part in sent), sent[0]["status"])
    response.raw_headers = list(sent[0]["headers"])
    return response
