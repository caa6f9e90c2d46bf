"""Charging callers for the CPU time that their requests take. One may cost as much as a thousand others."""

import asyncio
import math
import time
import types
from collections import defaultdict
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Generator
from contextlib import aclosing, asynccontextmanager, nullcontext, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from ..infra.errors import Refusal
from ..infra.giving_way import Chatting, Courtesy, giving_way
from ..infra.text import estimate_tokens

T = TypeVar("T")

# A message up to this many bytes is charged nothing. The limit on runs is enough for those.
SHORT_BODY = 4000
# A request that costs fewer seconds does not wait for its caller's share, so that a page still opens after an import.
CHEAP = 0.01
MOST_WAITING = 1000
# Seconds that a caller may spend at once, before their share applies.
_ALLOWANCE = 3
_LONGEST_WAIT = 30
# Costly requests at once. More would all start before their cost is known, and wait for the user's lock on the pool.
_AT_ONCE = 2
# Once a caller has spent so many seconds beyond their share, their cheap requests may take this part of the time.
_CHEAP_ALLOWANCE, _CHEAP_SHARE = 0.2, 0.2
# Each turn that comes during a long step on the event loop waits for its end, so that time counts so many times over.
_LONG_STEP, _LONG_STEP_WEIGHT = 0.01, 10
_LOOK_AGAIN_SECONDS = 0.1
# A first call may itself be waiting for the request behind it, as a run does for its cancellation.
_SECONDS_FOR_A_FIRST_CALL = 1
# A request for a run has done its work by then, and only waits for the model.
_SECONDS_TO_BEGIN_A_RUN = 0.2
_SECONDS_TO_EMBED_A_TOKEN = 25e-6
# Passing on a few tokens takes less, and is part of a run.
_FREE_CHUNK = 0.002
# A stream that pauses for so long had nothing to send. Hours of its polling must not be charged to its next chunk.
_IDLE_SECONDS = 0.5


@dataclass
class Bill:
    """What one request has cost so far."""

    seconds: float = 0


# That of the request at hand, if it is charged.
BILL: ContextVar[Bill | None] = ContextVar("bill", default=None)


@dataclass(frozen=True)
class _Request(Generic[T]):
    user: str
    route: str
    # A guess from its size.
    cost: float
    work: Callable[[], Awaitable[T]]
    # For so many seconds at most, it keeps its caller's other requests waiting.
    holds_for: float


@dataclass
class _Account:
    # When all that they have spent will have been earned back.
    even_at: float = 0
    # What each route has lately cost them.
    costs: dict[str, float] = field(default_factory=dict)
    # Those that wait or run.
    requests: int = 0
    # Until when each costly one that runs holds its place.
    places: list[float] = field(default_factory=list)
    costly_line: asyncio.Lock = field(default_factory=asyncio.Lock)
    cheap_line: asyncio.Lock = field(default_factory=asyncio.Lock)
    first_call_lines: dict[str, asyncio.Lock] = field(default_factory=lambda: defaultdict(asyncio.Lock))


class Charges:
    """Nobody waits unless others are chatting."""

    def __init__(self, share: float, chatting: Chatting) -> None:
        self._share = share
        self._chatting = chatting
        self._accounts: dict[str, _Account] = {}

    async def run(
        self, user: str | None, route: str, size: int, work: Callable[[], Awaitable[T]], *, lasts_a_run: bool = False
    ) -> T:
        """Do a request's work, once its user can afford it. `size` is that of its body."""
        if self._share == 1:
            return await work()
        if user is None:
            # The service key alone is a whole backend, whose users cannot be told apart.
            return await self._billed(None, work(), Bill())
        if (account := self._accounts.get(user)) is None:
            account = self._accounts[user] = _Account()
        if account.requests >= MOST_WAITING:
            raise too_many_waiting()
        account.requests += 1
        holds_for = _SECONDS_TO_BEGIN_A_RUN if lasts_a_run else _LONGEST_WAIT
        request = _Request(user, route, _cost_of_body(size), work, holds_for)
        try:
            if route not in account.costs and self._chatting.others_than(user):
                # A route's first call goes alone, so that its cost is known before a flood of them starts.
                async with _behind(account.first_call_lines[route], holds_for) as is_alone:
                    if not is_alone:
                        account.costs.setdefault(route, 2 * CHEAP)
                    elif route not in account.costs:
                        return await self._run_first(account, request)
            return await self._run(account, request)
        finally:
            account.requests -= 1

    async def _run_first(self, account: _Account, request: _Request[T]) -> T:
        """Any that look cheap may turn out costly, so a busy caller tries one route after another."""
        one_by_one = request.cost <= CHEAP and self._debt(account) > _CHEAP_ALLOWANCE
        async with _behind(account.first_call_lines[""], request.holds_for) if one_by_one else nullcontext():
            return await self._run(account, request)

    async def _run(self, account: _Account, request: _Request[T]) -> T:
        user, route = request.user, request.route
        expected = max(request.cost, account.costs.get(route, 0))
        if costly := expected > CHEAP:
            async with account.costly_line:
                while self._must_wait(user, account):  # noqa: ASYNC110
                    await asyncio.sleep(_LOOK_AGAIN_SECONDS)
        elif self._debt(account) > _CHEAP_ALLOWANCE and self._chatting.others_than(user):
            async with account.cheap_line:
                await asyncio.sleep(account.costs.get(route, CHEAP) / _CHEAP_SHARE)
        # In advance, so that those who wait do not all start together.
        self._charge(account, expected)
        bill, held_until = Bill(), time.monotonic() + request.holds_for
        if costly:
            account.places.append(held_until)
        try:
            return await self._billed(user, request.work(), bill)
        finally:
            if costly:
                account.places.remove(held_until)
            cost = request.cost + bill.seconds
            self._charge(account, max(0, cost - expected))
            account.costs[route] = max(cost, expected / 2)

    def follow(self, user: str | None, route: str, chunks: AsyncGenerator[T]) -> AsyncGenerator[T]:
        """A stream of events works after its route has returned. It never waits, but its user's next ones may."""
        return chunks if user is None or self._share == 1 else self._charged(user, route, chunks)

    async def _charged(self, user: str, route: str, chunks: AsyncGenerator[T]) -> AsyncGenerator[T]:
        async with aclosing(chunks):
            while (chunk := await _timed(anext(chunks, None), bill := Bill(), _IDLE_SECONDS)) is not None:
                if bill.seconds > _FREE_CHUNK:
                    account = self._accounts.setdefault(user, _Account())
                    self._charge(account, bill.seconds)
                    account.costs[route] = max(account.costs.get(route, 0), bill.seconds)
                yield chunk

    async def _billed(self, user: str | None, work: Awaitable[T], bill: Bill) -> T:
        token = BILL.set(bill)
        try:
            with giving_way(Courtesy(self._chatting, user)):
                return await _timed(work, bill)
        finally:
            BILL.reset(token)

    def forget_the_even(self) -> None:
        self._accounts = {user: each for user, each in self._accounts.items() if self._debt(each) > 0 or each.requests}

    def _debt(self, account: _Account) -> float:
        """The seconds that they have spent beyond their share."""
        return (account.even_at - time.monotonic()) * self._share

    def _charge(self, account: _Account, seconds: float) -> None:
        now = time.monotonic()
        latest = now + _ALLOWANCE / self._share + _LONGEST_WAIT
        account.even_at = min(max(account.even_at, now) + seconds / self._share, latest)

    def _must_wait(self, user: str, account: _Account) -> bool:
        now = time.monotonic()
        running = sum(held_until > now for held_until in account.places)
        return (self._debt(account) > _ALLOWANCE or running >= _AT_ONCE) and self._chatting.others_than(user)


@asynccontextmanager
async def _behind(line: asyncio.Lock, seconds: float) -> AsyncIterator[bool]:
    """Yields False, without the lock, if those in front take too long."""
    held = False
    with suppress(TimeoutError):
        async with asyncio.timeout(min(seconds, _SECONDS_FOR_A_FIRST_CALL)):
            held = await line.acquire()
    try:
        yield held
    finally:
        if held:
            line.release()


def too_many_waiting() -> Refusal:
    return Refusal("rate_limited", f"This caller has {MOST_WAITING:,} requests waiting.", retry_after=1)


def charge_for_message(text: str) -> None:
    """All of it will be embedded in the background, which for a long one costs far more than its turn."""
    if (bill := BILL.get()) is not None:
        bill.seconds += estimate_tokens(text) * _SECONDS_TO_EMBED_A_TOKEN


def _cost_of_body(size: int) -> float:
    """A guess at what the embedder, Postgres and the readers of files do. A text's start costs most."""
    return min(0.25, min(size, SHORT_BODY) * 1e-5 + size * 1e-6)


@types.coroutine
def _timed(work: Awaitable[T], bill: Bill, forgiven_after: float = math.inf) -> Generator[Any, Any, T]:
    """Note the CPU time from each pause to the next. The clock would also count a slow client, and others' work.

    A pause of more than `forgiven_after` seconds clears the bill.
    """
    inner = work.__await__()
    resume: Callable[[Any], Any] = inner.send
    value: Any = None
    while True:
        began = time.thread_time()
        try:
            awaited = resume(value)
        except StopIteration as end:
            return end.value
        finally:
            step = time.thread_time() - began
            bill.seconds += step + max(0, step - _LONG_STEP) * (_LONG_STEP_WEIGHT - 1)
        paused = time.monotonic()
        try:
            resume, value = inner.send, (yield awaited)
        except BaseException as error:
            resume, value = inner.throw, error
        if time.monotonic() - paused > forgiven_after:
            bill.seconds = 0
