"""Any LangChain chat model, such as one for Bedrock or Vertex. Its own settings say where it is and how it samples."""

import runpy
from collections.abc import Set
from typing import Any

import orjson
from langchain_core import exceptions
from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage, HumanMessage, SystemMessage, ToolMessage
from langchain_core.messages.ai import add_ai_message_chunks

from ...infra.errors import SetupError
from ...infra.settings.models import LangChainModel
from ..draft import Draft
from ..errors import Disconnected, ProviderError
from ..history import Entry, History
from ..quirks import Quirk
from .base import CACHE_CONTROL, with_pictures

_FINISH_FIELDS = ("finish_reason", "stop_reason", "stopReason", "done_reason")
_STATUSES = {
    exceptions.ContextOverflowError: 413,
    exceptions.ModelAuthenticationError: 401,
    exceptions.ModelPermissionDeniedError: 403,
    exceptions.ModelNotFoundError: 404,
    exceptions.ModelRateLimitError: 429,
    exceptions.ModelInvalidRequestError: 400,
}
_UNREACHABLE = (exceptions.ModelConnectionError, exceptions.ModelTimeoutError, ConnectionError)


def load_model(model: str | LangChainModel) -> LangChainModel:
    """The object itself, or the one that `FILE.py:NAME` names."""
    if not isinstance(model, str):
        return model
    file, _, name = model.rpartition(":")
    try:
        found = runpy.run_path(file).get(name)
    except Exception as error:
        raise SetupError(f"Cannot load the model from {file}: {type(error).__name__}: {error}") from None
    if isinstance(found, type) or not isinstance(found, LangChainModel):
        raise SetupError(f"{file} has no LangChain chat model named {name}, as in `{name} = ChatBedrockConverse(...)`.")
    return found


class LangChainWire:
    name = "langchain"

    def __init__(self, model: LangChainModel) -> None:
        self._model = model
        self._is_claude = "Anthropic" in type(model).__name__
        # Not every class says why a reply ended. From one that does, silence means that the reply was cut off.
        self._tells_finish = self._is_claude or "OpenAI" in type(model).__name__

    def request(self, history: History, quirks: Set[Quirk]) -> tuple[list[BaseMessage], list[dict[str, Any]]]:
        def content(text: str, marked: bool) -> Any:
            marks = marked and self._is_claude and Quirk.NO_BREAKPOINTS not in quirks
            return [{"type": "text", "text": text, **CACHE_CONTROL}] if marks and text else text

        messages: list[BaseMessage] = [SystemMessage(content(history.system, True))] if history.system else []
        for entry in history.entries:
            text = content(entry.text, entry.ends_prefix)
            if entry.role == "user":
                messages.append(HumanMessage(with_pictures(entry, text) if entry.pictures else text))
            elif entry.role == "tool":
                status = "error" if entry.failed else "success"
                messages.append(ToolMessage(text, tool_call_id=entry.call_id, status=status))
            else:
                messages.append(_reply(entry, text))
        return messages, history.tools

    async def send(self, request: tuple[list[BaseMessage], list[dict[str, Any]]], draft: Draft) -> None:
        messages, tools = request
        chunks: list[AIMessage] = []
        try:
            model = self._model.bind_tools(tools) if tools else self._model
            # Without the graph's callbacks, which would stream each token a second time.
            async for chunk in model.astream(messages, {"callbacks": []}):
                chunks.append(chunk)
                _read_chunk(chunk, draft)
                draft.flush()
        except NotImplementedError:
            raise ProviderError(400, "This LangChain class does not support tools.") from None
        except exceptions.IncompleteStreamError:
            return
        except Exception as error:
            raise _as_ours(error, bool(chunks)) from None
        if chunks:
            self._finish(_joined(chunks), draft)

    def _finish(self, whole: AIMessage, draft: Draft) -> None:
        if usage := whole.usage_metadata:
            draft.usage = {
                "input_tokens": usage["input_tokens"],
                "output_tokens": usage["output_tokens"],
                "cached_tokens": usage.get("input_token_details", {}).get("cache_read"),
                "reasoning_tokens": usage.get("output_token_details", {}).get("reasoning"),
            }
        about = whole.response_metadata
        if isinstance(whole.content, list) or whole.additional_kwargs:
            # Each class keeps its signatures in a place of its own, so the message goes back as it came.
            origin = {name: about[name] for name in ("model_provider", "output_version") if name in about}
            fields = {
                "content": whole.content,
                "additional_kwargs": whole.additional_kwargs,
                "response_metadata": origin,
            }
            draft.signed = orjson.loads(orjson.dumps(fields, default=str))
        normalized = about.get("normalized_finish_reason")
        reason = normalized if normalized in ("length", "content_filter", "error") else None
        if reason := reason or next((about[name] for name in _FINISH_FIELDS if about.get(name)), None):
            self._tells_finish = True
            draft.finish(reason)
        elif not self._tells_finish:
            draft.finish("stop")


def _reply(entry: Entry, text: Any) -> AIMessage:
    calls = [{"id": call.id, "name": call.name, "args": orjson.loads(call.arguments)} for call in entry.calls]
    return AIMessage(**(entry.signed or {"content": text}), tool_calls=calls)


def _read_chunk(chunk: AIMessage, draft: Draft) -> None:
    for block in chunk.content_blocks:
        if block["type"] == "reasoning":
            draft.add_reasoning(block.get("reasoning") or "")
    draft.add_text(str(chunk.text))
    # The raw fragments, because LangChain repairs cut-off arguments into a call that looks whole.
    calls = chunk.tool_call_chunks if isinstance(chunk, AIMessageChunk) else chunk.tool_calls + chunk.invalid_tool_calls
    for call in calls:
        draft.add_call(call.get("index"), call["id"], call["name"], call["args"])


def _joined(chunks: list[AIMessage]) -> AIMessage:
    """A class that cannot stream gives one whole message."""
    parts = [chunk for chunk in chunks if isinstance(chunk, AIMessageChunk)]
    return add_ai_message_chunks(*parts) if parts else chunks[-1]


def _as_ours(error: Exception, answered: bool) -> Exception:
    if isinstance(error, _UNREACHABLE):
        return Disconnected(answered, type(error).__name__)
    known = next((status for kind, status in _STATUSES.items() if isinstance(error, kind)), None)
    status = known or getattr(error, "status_code", None)
    retry_after = getattr(getattr(error, "response", None), "headers", {}).get("retry-after")
    return ProviderError(status if isinstance(status, int) and status >= 400 else 500, str(error), retry_after)
