"""The middleware for LangChain's `create_agent`."""

import logging
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Annotated, Any, NotRequired

from langchain.agents.middleware import AgentMiddleware, AgentState, ModelRequest, ModelResponse
from langchain.agents.middleware.types import PrivateStateAttr
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage
from langgraph.prebuilt import ToolRuntime
from langgraph.runtime import Runtime

from ..client.errors import ScrubjayError
from .memory import Memory, Recalled, Turn
from .messages import Trimmed, as_shown, opening_of, with_instructions
from .tools import memory_tools

log = logging.getLogger("scrubjay.langchain")

_MOST_UNRECORDED = 20
_ALL_TOOLS = ("recall", "remember", "forget")
# These come from how the middleware was set up, so going on without memory would only hide them.
_MISTAKES = {"unauthorized", "user_required", "invalid_user", "wrong_user", "sign_in_required", "invalid_request"}
_MISTAKES |= {"agent_not_found", "agent_not_allowed"}
_HISTORY_WITHHELD = (
    "[The earlier messages of this conversation cannot be shown just now. If you need something from them, say so and "
    "ask the user to repeat it.]"
)

Update = dict[str, Any] | None


class MemoryState(AgentState):
    """Ids and modes only, so that no block of memories is ever in a checkpoint."""

    # The `message_id` and the `memory` mode of this run's turn, and the id of the conversation's `first` message.
    # None if the turn has no memory.
    scrubjay_turn: NotRequired[Annotated[dict[str, Any] | None, PrivateStateAttr]]
    # The same for turns that ended while the server was away, each with the id of its `last` message.
    scrubjay_unrecorded: NotRequired[Annotated[list[dict[str, Any]], PrivateStateAttr]]


class MemoryMiddleware(AgentMiddleware[MemoryState, Any]):
    """Recalls before each model call, records each turn, and offers the tools `recall`, `remember` and `forget`.

    The run's context gives `user_id`, and may give `memory` and `timezone`. `user` finds the id somewhere else.
    While the server is away the agent answers without memory or earlier turns, unless memory is `required`.
    """

    state_schema = MemoryState

    def __init__(
        self,
        url: str,
        token: str,
        *,
        user: Callable[[Any], str | None] | None = None,
        agent: str | None = None,
        max_tokens: int | None = None,
        tools: bool = True,
        required: bool = False,
        timeout: float = 10,
    ) -> None:
        self.memory = Memory(url, token, agent=agent, max_tokens=max_tokens, timeout=timeout)
        self._user, self._required = user, required
        self.tools = memory_tools(self.memory, lambda runtime: self._turn(runtime.state, runtime)) if tools else []

    def before_agent(self, state: MemoryState, runtime: Runtime[Any]) -> Update:
        waiting = list(state.get("scrubjay_unrecorded", ()))
        for messages, turn in self._backlog(state, runtime, waiting):
            with self._tolerating() as errors:
                self.memory.record(messages, **turn)
            if _may_pass(errors):
                break
        return {"scrubjay_turn": _new_turn(state, runtime), "scrubjay_unrecorded": waiting}

    async def abefore_agent(self, state: MemoryState, runtime: Runtime[Any]) -> Update:
        waiting = list(state.get("scrubjay_unrecorded", ()))
        for messages, turn in self._backlog(state, runtime, waiting):
            with self._tolerating() as errors:
                await self.memory.arecord(messages, **turn)
            if _may_pass(errors):
                break
        return {"scrubjay_turn": _new_turn(state, runtime), "scrubjay_unrecorded": waiting}

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse]
    ) -> ModelResponse:
        messages, recalled = _in_prompt(request), None
        if turn := self._turn(request.state, request.runtime):
            with self._tolerating() as errors:
                recalled = self.memory.recall(messages, **turn)
            if _was_refused(errors):
                with self._tolerating():
                    recalled = self.memory.recall(messages, **_masks_only(turn))
        if recalled and recalled.reply:
            return ModelResponse([AIMessage(recalled.reply)])
        return handler(self._prompted(request, messages, recalled))

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse]]
    ) -> ModelResponse:
        messages, recalled = _in_prompt(request), None
        if turn := self._turn(request.state, request.runtime):
            with self._tolerating() as errors:
                recalled = await self.memory.arecall(messages, **turn)
            if _was_refused(errors):
                with self._tolerating():
                    recalled = await self.memory.arecall(messages, **_masks_only(turn))
        if recalled and recalled.reply:
            return ModelResponse([AIMessage(recalled.reply)])
        return await handler(self._prompted(request, messages, recalled))

    def after_agent(self, state: MemoryState, runtime: Runtime[Any]) -> Update:
        with self._tolerating() as errors:
            if turn := self._turn(state, runtime):
                self.memory.record(_with_opening(state["messages"], state), **turn)
        return _for_later(state) if _may_pass(errors) else None

    async def aafter_agent(self, state: MemoryState, runtime: Runtime[Any]) -> Update:
        with self._tolerating() as errors:
            if turn := self._turn(state, runtime):
                await self.memory.arecord(_with_opening(state["messages"], state), **turn)
        return _for_later(state) if _may_pass(errors) else None

    def _turn(self, state: Mapping[str, Any], runtime: Runtime[Any] | ToolRuntime[Any, Any]) -> Turn | None:
        if not (begun := state.get("scrubjay_turn")):
            return None
        user = self._user(runtime) if self._user else _of_context(runtime, "user_id")
        thread = runtime.execution_info and runtime.execution_info.thread_id
        return Turn(
            thread_id=str(thread or f"agent-{begun['first']}"),
            user=None if user is None else str(user),
            memory=begun["memory"],
            timezone=_of_context(runtime, "timezone"),
            message_id=begun["message_id"],
        )

    def _backlog(
        self, state: MemoryState, runtime: Runtime[Any], waiting: list[dict[str, Any]]
    ) -> Iterator[tuple[Sequence[BaseMessage], Turn]]:
        """Each turn leaves `waiting` when the next is asked for."""
        ids = [message.id for message in state["messages"]]
        while waiting:
            then = {"scrubjay_turn": waiting[0]}
            if waiting[0]["last"] in ids and (turn := self._turn(then, runtime)):
                yield _with_opening(state["messages"][: ids.index(waiting[0]["last"]) + 1], then), turn
            del waiting[0]

    def _prompted(self, request: ModelRequest[Any], sent: list[BaseMessage], recalled: Recalled | None) -> Any:
        """The request with memory in it, and with only those of our tools that can be used now."""
        begun: Any = request.state.get("scrubjay_turn")
        if begun and not recalled:
            request = request.override(messages=_since_outage(request))
        places = {message.id: place for place, message in enumerate(request.messages)}
        if not (recalled and (recalled.block or recalled.masks) and places):
            return request.override(tools=self._without(request.tools, *_ALL_TOOLS))
        masks = {places[sent[place].id]: mask for place, mask in recalled.masks.items() if sent[place].id in places}
        # Another middleware may have made the user's message anew, under another id.
        opening = places.get(begun["message_id"], opening_of(request.messages) or 0)
        messages: Any = as_shown(request.messages, masks, recalled.block, opening)
        if not recalled.block:
            return request.override(messages=messages, tools=self._without(request.tools, *_ALL_TOOLS))
        return request.override(
            system_message=with_instructions(request.system_message, recalled.instructions),
            messages=messages,
            tools=request.tools if begun["memory"] == "on" else self._without(request.tools, "remember", "forget"),
        )

    def _without(self, tools: list[Any], *names: str) -> list[Any]:
        withheld = {id(tool) for tool in self.tools if tool.name in names}
        return [tool for tool in tools if id(tool) not in withheld]

    @contextmanager
    def _tolerating(self) -> Iterator[list[ScrubjayError]]:
        """The list gets the error, if it is one that the agent can go on after."""
        errors: list[ScrubjayError] = []
        try:
            yield errors
        except ScrubjayError as error:
            if error.code == "user_required":
                raise ValueError('Memory needs a user. Run the agent with context={"user_id": ...}.') from None
            if self._required or error.code in _MISTAKES:
                raise
            log.warning("The agent goes on without memory: %s", error)
            errors.append(error)


def _may_pass(errors: list[ScrubjayError]) -> bool:
    """Whether a later try is worth it."""
    return any(each.status is None or each.status in (409, 429) or each.status >= 500 for each in errors)


def _was_refused(errors: list[ScrubjayError]) -> bool:
    return any(each.status is not None and each.status < 500 for each in errors)


def _masks_only(turn: Turn) -> Turn:
    """A server that refuses a turn, for its hooks or its limits, can still say what has been forgotten."""
    return {**turn, "memory": "off"}


def _of_context(runtime: Runtime[Any] | ToolRuntime[Any, Any], name: str) -> Any:
    context = runtime.context
    return context.get(name) if isinstance(context, Mapping) else getattr(context, name, None)


def _new_turn(state: MemoryState, runtime: Runtime[Any]) -> dict[str, Any] | None:
    """Settled at the start, so that a resumed run keeps its mode, and no tool can speak as the user later on."""
    mode = _of_context(runtime, "memory")
    if mode not in (None, "on", "read_only", "off"):
        raise ValueError(f'The context\'s `memory` must be "on", "read_only" or "off", not {mode!r}.')
    # An agent that a tool runs gets its task from a model, and not from the user.
    nodes = runtime.execution_info.checkpoint_ns.split("|") if runtime.execution_info else []
    if any(node.startswith("tools:") for node in nodes):
        return None
    spoken = [message for message in state["messages"] if not isinstance(message, SystemMessage)]
    # It names the thread of an application that passes its history in, and gives no `thread_id`.
    first = next((message.id for message in spoken if isinstance(message, HumanMessage)), None)
    if opening_of(spoken[-1:]) is not None:
        return {"message_id": spoken[-1].id, "memory": mode or "on", "first": first}
    # The user has said nothing new, so their last message keeps the mode that it had.
    if "scrubjay_turn" in state:
        begun = state["scrubjay_turn"]
        return begun | {"memory": "off"} if begun and mode == "off" else begun
    place = opening_of(spoken)
    return None if place is None else {"message_id": spoken[place].id, "memory": mode or "on", "first": first}


def _with_opening(messages: Sequence[BaseMessage], state: Mapping[str, Any]) -> list[BaseMessage]:
    """In a long tool loop, a summary or a trim takes the user's own message away. The server knows the turn by it."""
    begun = state.get("scrubjay_turn")
    if not begun or any(message.id == begun["message_id"] for message in messages):
        return list(messages)
    place = next((place for place, each in enumerate(messages) if isinstance(each, AIMessage)), len(messages))
    return [*messages[:place], Trimmed(content="", id=begun["message_id"]), *messages[place:]]


def _in_prompt(request: ModelRequest[Any]) -> list[BaseMessage]:
    """From the state, since another middleware may have put documents into the request's copy of a message."""
    shown, messages = {message.id for message in request.messages}, request.state["messages"]
    start = next((place for place, each in enumerate(messages) if each.id in shown), 0)
    return _with_opening(messages[start:], request.state)


def _since_outage(request: ModelRequest[Any]) -> list[Any]:
    """Only the server knows what has been forgotten, so without it the model gets no turn that it has recorded."""
    state: Any = request.state
    messages = request.messages
    openings = {turn["message_id"] for turn in (*state.get("scrubjay_unrecorded", ()), state["scrubjay_turn"])}
    start = next((place for place, each in enumerate(messages) if each.id in openings), opening_of(messages))
    if start is None:
        # A summary has taken the place of the user's message.
        start = next((place for place, each in enumerate(messages) if isinstance(each, AIMessage)), len(messages))
    system = [each for each in messages[:start] if isinstance(each, SystemMessage)]
    return messages if len(system) == start else [*system, HumanMessage(_HISTORY_WITHHELD), *messages[start:]]


def _for_later(state: MemoryState) -> Update:
    turn = {**(state.get("scrubjay_turn") or {}), "last": state["messages"][-1].id}
    return {"scrubjay_unrecorded": [*state.get("scrubjay_unrecorded", ()), turn][-_MOST_UNRECORDED:]}
