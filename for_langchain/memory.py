"""The two calls for any graph: `recall` before a model call, and `record` when the turn has its reply."""

import asyncio
from collections.abc import Callable, Coroutine, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, Literal, Required, Self, TypedDict, TypeVar, Unpack

from langchain_core.messages import BaseMessage, MessageLikeRepresentation, SystemMessage, convert_to_messages

from ..client.asynchronous import AsyncClient
from ..client.blocking import Client
from ..client.errors import ScrubjayError, Unreachable
from .messages import Json, as_shown, for_server, opening_of, with_instructions

T = TypeVar("T")
Messages = Sequence[MessageLikeRepresentation]

# Long enough to replace a connection that has gone stale, and short enough for a user who waits.
_RECONNECT_SECONDS = 0.2


class Turn(TypedDict, total=False):
    thread_id: Required[str]
    # With the service key. A JWT names its own user.
    user: str | None
    memory: Literal["on", "read_only", "off"]
    timezone: str | None
    # The id of the user's message, if it is not simply their last.
    message_id: str | None


@dataclass(frozen=True)
class Recalled:
    """For one model call. Keep it out of your graph's state, where it would outlive a wish to have it forgotten."""

    # The whole prompt: the instructions, your messages without what was forgotten, and the block before the user's.
    messages: list[BaseMessage]
    block: str = ""
    instructions: str = ""
    # The memories in the block.
    items: list[Json] = field(default_factory=list)
    # What to show in place of some of your messages, by their places.
    masks: dict[int, Json] = field(default_factory=dict)
    # The server's own reply, in place of the model's: it asks the user to confirm a `forget`, or tells the outcome.
    reply: str | None = None


class Memory:
    """`token` is the service key or a JWT. Threads and event loops may share one instance."""

    def __init__(
        self, url: str, token: str, *, agent: str | None = None, max_tokens: int | None = None, timeout: float = 10
    ) -> None:
        self._client = Client(url, token, reconnect_for=_RECONNECT_SECONDS)
        self._agent, self._max_tokens, self._timeout = agent, max_tokens, timeout

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._client.close()

    def recall(self, messages: Messages, **turn: Unpack[Turn]) -> Recalled:
        """What is known that bears on the user's last message. Call it before every model call of the turn."""
        return self._start(lambda client: self._recall(client, messages, turn)).result()

    async def arecall(self, messages: Messages, **turn: Unpack[Turn]) -> Recalled:
        return await asyncio.wrap_future(self._start(lambda client: self._recall(client, messages, turn)))

    def record(self, messages: Messages, **turn: Unpack[Turn]) -> None:
        """Store the last turn of these messages. A repeat stores nothing."""
        self._start(lambda client: self._record(client, messages, turn)).result()

    async def arecord(self, messages: Messages, **turn: Unpack[Turn]) -> None:
        await asyncio.wrap_future(self._start(lambda client: self._record(client, messages, turn)))

    def start_tool(self, name: str, arguments: Json, turn: Turn) -> Future[Json]:
        """Run `recall`, `remember` or `forget` for the model, in a turn that has been recalled for."""
        return self._start(lambda client: client.memory_tool(turn["thread_id"], name, arguments, user=turn.get("user")))

    def _start(self, work: Callable[[AsyncClient], Coroutine[Any, Any, T]]) -> Future[T]:
        async def in_time(client: AsyncClient) -> T:
            try:
                return await asyncio.wait_for(work(client), self._timeout)
            except TimeoutError:
                raise Unreachable("unreachable", f"Scrubjay did not answer within {self._timeout:g} s.") from None

        return self._client.submit(in_time)

    async def _recall(self, client: AsyncClient, given: Messages, turn: Turn) -> Recalled:
        messages = convert_to_messages(given)
        if (opening := _opening(messages, turn)) is None:
            return Recalled(messages)
        sent = for_server(messages, opening)
        try:
            answer = await client.recall(
                turn["thread_id"], list(sent.values()), max_tokens=self._max_tokens, **self._options(turn)
            )
        except ScrubjayError as error:
            if error.code == "user_required" and turn.get("memory") == "off":
                # Someone who has no id has had nothing forgotten.
                return Recalled(messages)
            raise
        places = list(sent)
        masks = {places[mask["index"]]: mask for mask in answer["masks"]}
        shown = as_shown(messages, masks, answer["block"], opening)
        if not answer["block"]:
            return Recalled(shown, masks=masks)
        system = first if isinstance(first := shown[0], SystemMessage) else None
        prompt = [with_instructions(system, answer["instructions"]), *shown[bool(system) :]]
        return Recalled(prompt, answer["block"], answer["instructions"], answer["items"], masks, answer["reply"])

    async def _record(self, client: AsyncClient, given: Messages, turn: Turn) -> None:
        messages = convert_to_messages(given)
        if turn.get("memory") != "off" and (opening := _opening(messages, turn)) is not None:
            await client.record(turn["thread_id"], list(for_server(messages, opening).values()), **self._options(turn))

    def _options(self, turn: Turn) -> Any:
        return {name: turn.get(name) for name in ("user", "memory", "timezone") if name in turn} | {
            "agent": self._agent
        }


def _opening(messages: list[BaseMessage], turn: Turn) -> int | None:
    if id := turn.get("message_id"):
        return next((place for place, message in enumerate(messages) if message.id == id), None)
    return opening_of(messages)
