"""LangChain's tools as ours. They say nothing of their effects, so each is a write until policy says otherwise.

A tool finds the `ToolContext` in `runtime.context` and in `config["configurable"]["tool_context"]`. Its `runtime.state`
is empty and its `runtime.store` is None. The thread's id in `configurable` is the graph's, and changes with each turn.
"""

import sys
import warnings
from contextlib import suppress
from typing import Any, get_origin, get_type_hints

from pydantic import PydanticUserError, TypeAdapter

from ..infra.settings.tools import Policy
from .binding import hide
from .definition import Tool, ToolContext, ToolError


def is_langchain_tool(value: Any) -> bool:
    # If nobody has imported the class, nothing is an instance of it, and the import can be spared.
    module = sys.modules.get("langchain_core.tools.base")
    return module is not None and isinstance(value, module.BaseTool)


def from_langchain(foreign: Any, origin: str) -> Tool:
    from langchain_core.tools import BaseTool
    from langchain_core.utils.function_calling import convert_to_openai_tool

    parameters = convert_to_openai_tool(foreign)["function"]["parameters"]
    # Closed, or the model could set the arguments that LangChain hides from it.
    parameters = {"additionalProperties": False, **parameters}
    configs, runtimes, injected = _injected_arguments(foreign)
    # For a subclass with no `args_schema`, LangChain lists the config among the arguments.
    for name in configs:
        parameters = (hide(parameters, name, "") or (parameters,))[0]
    aliases = _aliases(foreign.args_schema)
    if runtimes:
        # LangChain serializes the runtime, and pydantic would then print the caller to the log on each call.
        warnings.filterwarnings("ignore", r"Pydantic serializer warnings:\n.*input_type=ToolContext")

    def as_call(args: dict[str, Any], context: ToolContext) -> tuple[dict[str, Any], Any]:
        config, id = _config(context), context.idempotency_key
        runtime = {"state": {}, "context": context, "config": config, "tool_call_id": id, "store": None}
        args = {aliases.get(name, name): value for name, value in args.items()}
        args |= {name: kind(**runtime, stream_writer=lambda _: None) for name, kind in runtimes.items()}
        return {"type": "tool_call", "id": id, "name": foreign.name, "args": args}, config

    def invoke(args: dict[str, Any], context: ToolContext) -> Any:
        return _content(foreign.invoke(*as_call(args, context)))

    async def invoke_async(args: dict[str, Any], context: ToolContext) -> Any:
        return _content(await foreign.ainvoke(*as_call(args, context)))

    # LangChain would run a plain function on the loop's own executor, where it could starve the server.
    is_async = getattr(foreign, "coroutine", type(foreign)._arun is not BaseTool._arun)
    run = invoke_async if is_async else invoke
    return Tool(foreign.name, foreign.description, parameters, run, Policy(), origin, injected=injected)


def _config(context: ToolContext) -> dict[str, Any]:
    from langchain_core.runnables import ensure_config

    # The second name is the one that LangGraph's server gives. Tracers record plain values, and so not the claims.
    caller = {"user_id": context.user_id, "langgraph_auth_user_id": context.user_id, "tool_context": context}
    return {"configurable": ensure_config().get("configurable", {}) | caller}


def _aliases(schema: Any) -> dict[str, str]:
    """LangChain offers a field by its name and reads it by its alias, so a value would be dropped for the default."""
    fields = getattr(schema, "model_fields", {})
    if not fields or schema.model_config.get("validate_by_alias") is False:
        return {}
    aliases = {}
    for name, field in fields.items():
        choices = getattr(field.validation_alias, "choices", [field.validation_alias])
        aliases[name] = next((each for each in choices if isinstance(each, str)), name)
    return aliases


def _injected_arguments(foreign: Any) -> tuple[list[str], dict[str, Any], dict[str, Any]]:
    """The `RunnableConfig` parameters, each `ToolRuntime`'s class, and each `InjectedToolArg`'s JSON Schema."""
    from langchain_core.runnables import RunnableConfig
    from langchain_core.tools.base import InjectedToolArg, InjectedToolCallId, get_all_basemodel_annotations

    hints: dict[str, Any] = {}
    for function in (foreign._run, foreign._arun, getattr(foreign, "func", None), getattr(foreign, "coroutine", None)):
        # A hint may name what was imported only for a type checker.
        with suppress(NameError, TypeError):
            hints |= get_type_hints(function, include_extras=True)
    if isinstance(foreign.args_schema, type):
        hints |= get_all_basemodel_annotations(foreign.args_schema)
    runtimes, injected = {}, {}
    for name, hint in hints.items():
        kind = get_origin(hint) or hint
        marks = [mark if isinstance(mark, type) else type(mark) for mark in getattr(hint, "__metadata__", ())]
        # By its name, since this package does not import LangGraph.
        if getattr(kind, "__name__", None) == "ToolRuntime":
            runtimes[name] = kind
        elif any(issubclass(mark, InjectedToolArg) and mark is not InjectedToolCallId for mark in marks):
            # One that JSON cannot hold, such as a connection, cannot be bound.
            with suppress(PydanticUserError):
                injected[name] = TypeAdapter(hint.__origin__).json_schema()
    return [name for name, hint in hints.items() if hint is RunnableConfig], runtimes, injected


def _content(result: Any) -> Any:
    if getattr(result, "status", None) == "error":
        raise ToolError(result.content)
    return getattr(result, "content", result)
