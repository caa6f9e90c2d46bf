"""What a noisy user, who drives every route at its limits, costs everybody else.

    python -m benchmarks.neighbours                 # about five minutes; exits with 1 if a goal is missed
    python -m benchmarks.neighbours --costs         # only each route's CPU time, which holds on a busy machine
    python -m benchmarks.neighbours every retry     # only the phases and the routes whose names hold these words

Each route is first called once, alone. Then others chat while a noisy user calls all routes in a random order, floods
five of them one by one, and sends the largest imports. Each phase has a new noisy user, who has spent
nothing yet. They have a token of their own, with the operator's role.
"""

import argparse
import asyncio
import io
import math
import os
import random
import signal
import sys
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import aiohttp
import orjson
import psutil
import uvloop

from scrubjay.infra.loops import end_tasks
from scrubjay.infra.settings import Settings
from scrubjay.server.identity import Authority

from . import noisy_requests
from .noisy_requests import DENTIST, DESTRUCTIVE, LIMITS, LONG_THREAD, PASTED_THREAD, USER, Call, chinese, path_of
from .peers import talk
from .peers.load import BadTurn, Load, start_model
from .peers.scenarios import p95
from .peers.servers import CACHE, Scrubjay

NEIGHBOURS = [f"neighbour-{number}" for number in range(4)]
_TURNS_A_SECOND = 15
# One that works in threads and in Postgres, one in slices on the event loop, and a cheap one.
_ALWAYS_FLOODED = ("GET /v1/conversations", "GET /v1/memories/{memory_id}/impact", "GET /v1/threads/{thread_id}")
_ENDLESS = (
    "GET /v1/inbox/events",
    "GET /langgraph/threads/{thread_id}/stream",
    "POST /langgraph/threads/{thread_id}/stream/events",
)
_SUMMARIES = "select count(*) from procrastinate_jobs where task_name = 'summarize_thread' and status <> 'failed'"
_WAITING_JOBS = """
select count(*) from procrastinate_jobs
where status = 'todo' and task_name = 'extract_facts' and args ->> 'user' = 'waiter'
"""


class _EverythingOn(Scrubjay):
    def command(self) -> tuple[list[Any], dict[str, str]]:
        arguments, variables = super().command()
        features = ["--handoff", "--staff-history", "--operators-handle-own", "--visitors"]
        # The last imports are still under way when it is stopped.
        return [*arguments, *features, "--drain-timeout", "1"], variables


@dataclass
class Cost:
    call: Call
    status: int
    # Seconds of CPU: the event loop's, the most of that without a pause, other threads' but the embedder's, Postgres's.
    loop: float
    stall: float
    threads: float
    postgres: float


class Bench:
    def __init__(self, load: Load, http: aiohttp.ClientSession, options: argparse.Namespace) -> None:
        self.load, self.server, self.http, self.options = load, load.server, http, options
        self.failed_turns = 0
        # Others' p95 first token with no noise, once it is known.
        self.quiet = 0.0
        self.process = psutil.Process(self.server.process.pid)
        self.known = {"model": "scrubjay", "name": "noisy.md"}

    def signed_in(self, user: str) -> dict[str, str]:
        token = Authority(Settings.model_validate({"api_key": Scrubjay.key})).token(user, 3600, operator=True)
        return {"Authorization": f"Bearer {token}"}

    async def ask(self, user: str, method: str, path: str, body: Any = None) -> Any:
        """With the service key."""
        headers = {"Authorization": f"Bearer {Scrubjay.key}"} | ({"X-User-Id": user} if user else {})
        data = io.BytesIO(orjson.dumps(body)) if body else None
        async with self.http.request(method, path, data=data, headers=headers) as answer:
            assert answer.ok, await answer.text()
            return await answer.json()

    async def become(self, user: str) -> None:
        """Make this the noisy user, with a long thread and a fact that all its messages mention."""
        await self.ask(user, "POST", "/v1/memories/import", talk.history(user, 100))
        await self.ask(user, "POST", "/v1/memories/import", noisy_requests.archive(LONG_THREAD, self.options.messages))
        fact = await self.ask(user, "POST", "/v1/memories", {"text": f"My dentist is {DENTIST}."})
        await self.load.turn(user, LONG_THREAD)
        [run] = await self.ask(user, "GET", f"/langgraph/threads/{LONG_THREAD}/runs?limit=1")
        [reply] = (await self.ask(user, "GET", f"/v1/threads/{LONG_THREAD}/messages?order=desc&limit=1"))["items"]
        if user == USER:
            await self.server.drain()
        # Only now, since its deadline is a job that would never drain.
        takeover = {"user_id": user, "thread_id": "history-2"}
        async with self.http.post("/v1/inbox", json=takeover, headers=self.signed_in(user)) as answer:
            item = await answer.json()
        self.known |= {"user_id": user, "memory_id": fact["id"], "item_id": item["id"]}
        self.known |= {"run_id": run["run_id"], "message_id": reply["id"]}

    async def prepare_for(self, calls: Sequence[Call]) -> None:
        if any(call.thread == PASTED_THREAD for call in calls):
            body = orjson.dumps({"message": chinese(LIMITS.max_message_chars)})
            paste = Call("POST /v1/threads/{thread_id}/messages", body, thread=PASTED_THREAD)
            await self.send(paste, self.signed_in(self.known["user_id"]))

    async def let_summaries_end(self) -> None:
        """Those of the new user's long thread, which are no part of the phase. This model writes them in no time."""
        give_up = time.monotonic() + 5
        while time.monotonic() < give_up and self.server.value(_SUMMARIES):  # noqa: ASYNC110
            await asyncio.sleep(0.1)

    async def send(self, call: Call, caller: dict[str, str]) -> int:
        method, path = call.route.partition(" ")[0], path_of(call, self.known)
        body = call.chunks() if call.body else None
        headers = caller | {"Content-Type": "application/json", "Content-Length": str(len(call.body or b""))}
        headers |= call.headers
        async with self.http.request(method, path, params=call.query, data=body, headers=headers) as answer:
            if call.route == "POST /v1/files" and answer.ok:
                self.known["file_id"] = (await answer.json())["id"]
            with suppress(TimeoutError):
                async with asyncio.timeout(0.3 if call.route in _ENDLESS else None):
                    async for _ in answer.content.iter_any():
                        pass
            return answer.status

    def thread_seconds(self) -> dict[int, float]:
        return {each.id: each.user_time + each.system_time for each in self.process.threads()}

    def seconds(self) -> tuple[float, float, float]:
        """Of the event loop, of the other threads and of Postgres. The embedder's threads are the batch ones."""
        threads, others = self.thread_seconds(), 0.0
        loop = threads.pop(self.process.pid)
        for thread, seconds in threads.items():
            with suppress(ProcessLookupError):
                others += seconds * (os.sched_getscheduler(thread) == os.SCHED_OTHER)
        return loop, others, self.server.cpu()["postgres"]

    async def cost(self, call: Call) -> Cost:
        """It includes whatever background work earlier calls have left."""
        await self.prepare_for([call])
        caller, pid = self.signed_in(self.known["user_id"]), self.process.pid
        before, stall = self.seconds(), 0.0
        began, sending = time.monotonic(), asyncio.create_task(self.send(call, caller))
        while not sending.done():
            so_far = self.thread_seconds()[pid]
            await self.ask("", "GET", "/healthz")
            await asyncio.wait([sending], timeout=0.02)
            stall = max(stall, self.thread_seconds()[pid] - so_far)
        print(f"{call.name}: {sending.result()} in {time.monotonic() - began:.2f} s", file=sys.stderr)
        loop, threads, postgres = (now - then for now, then in zip(self.seconds(), before, strict=True))
        return Cost(call, sending.result(), loop, stall, threads, postgres)

    async def first_token(self, user: str) -> float:
        try:
            return (await self.load.turn(user)).first_token
        except BadTurn as error:
            print(error, file=sys.stderr)
            self.failed_turns += 1
            return math.inf

    async def beside(self, calls: Sequence[Call], seconds: float) -> tuple[float, float, str]:
        """Others' p95 first token, their jobs' longest wait, and what the noisy user was answered."""
        caller, answers, routes, waits = self.signed_in(self.known["user_id"]), Counter[int](), set[str](), [0.0]

        async def send(call: Call) -> int:
            status = 0
            with suppress(aiohttp.ClientError):  # a refusal may close the connection in the middle of an upload
                status = await self.send(call, caller)
            routes.add(call.route)
            answers[status] += 1
            return status

        async def flood(call: Call) -> None:
            while True:
                status = await send(call)
                await asyncio.sleep(0.1 if status == 429 else 0)

        async def call_in_random_order() -> None:
            """As often as the limit on requests allows. One that is made to wait keeps no other from being sent."""
            dice = random.Random(0)
            async with asyncio.TaskGroup() as sending:
                while True:
                    for call in dice.sample(calls, len(calls)):
                        sending.create_task(send(call))
                        await asyncio.sleep(60 / LIMITS.requests_per_minute)

        async def queue_jobs() -> None:
            while True:
                began = time.monotonic()
                await asyncio.to_thread(
                    self.server.value, "select queue_extraction('waiter'), hurry_extraction('waiter')"
                )
                waits.append(0.0)
                while await asyncio.to_thread(self.server.value, _WAITING_JOBS):
                    await asyncio.sleep(0.05)
                    waits[-1] = time.monotonic() - began
                await asyncio.sleep(0.5)

        if len(calls) == 1:
            noise = [asyncio.create_task(flood(calls[0])) for _ in range(self.options.connections)]
        else:
            noise = [asyncio.create_task(call_in_random_order())] if calls else []
        noise.append(asyncio.create_task(queue_jobs()))
        # Turns arrive by the clock, so that a stall counts for all who would have met it.
        began, turns = time.monotonic(), []
        for number in range(int(seconds * _TURNS_A_SECOND)):
            await asyncio.sleep(began + number / _TURNS_A_SECOND - time.monotonic())
            turns.append(asyncio.create_task(self.first_token(NEIGHBOURS[number % len(NEIGHBOURS)])))
        first_tokens = await asyncio.gather(*turns)
        for task in noise:
            if task.done():
                task.result()
        await end_tasks(noise)
        told = ", ".join(f"{count} × {status}" for status, count in sorted(answers.items()))
        return p95(first_tokens), max(waits), f"{len(routes)} routes; {told}" if len(calls) > 1 else told

    async def peak_memory(self, peaks: list[float]) -> None:
        """Of the server and the processes that read its files."""
        while True:
            with suppress(psutil.NoSuchProcess):
                family = [self.process, *await asyncio.to_thread(self.process.children, recursive=True)]
                peaks[-1] = max(peaks[-1], sum(each.memory_info().rss for each in family) / 1e6)
            await asyncio.sleep(0.5)


def print_costs(costs: list[Cost]) -> None:
    print("| Route | Status | The loop's CPU, ms | … without a pause | Other threads | Postgres |")
    print("|---|--:|--:|--:|--:|--:|")
    for cost in sorted(costs, key=lambda cost: -cost.loop - cost.threads):
        spent = cost.loop, cost.stall, cost.threads, cost.postgres
        figures = " | ".join(f"{1000 * seconds:,.0f}" for seconds in spent)
        print(f"| `{cost.call.name}` | {cost.status} | {figures} |")


def phases_for(
    calls: list[Call], costs: list[Cost], options: argparse.Namespace
) -> list[tuple[str, list[Call], float]]:
    """Each one's name, its calls and its seconds. The imports come last, since they go on long after their phase."""
    costliest = [cost.call for cost in sorted(costs, key=lambda cost: -cost.stall)[: options.floods]]
    floods = calls if options.words else [*costliest, *(call for call in calls if call.route in _ALWAYS_FLOODED)]
    phases = [("Every route", calls, 2.5 * options.seconds)]
    phases += [(f"`{call.name}`", [call], options.seconds) for call in (*floods, *noisy_requests.largest_imports())]
    return [each for each in phases if not options.words or any(word in each[0].lower() for word in options.words)]


async def time_others(bench: Bench, name: str, calls: list[Call], seconds: float) -> tuple[float, float]:
    """Prints a row of the table, and returns its first token and its job's start."""
    peaks = [0.0]
    watching = asyncio.create_task(bench.peak_memory(peaks))
    wait, job, answers = await bench.beside(calls, seconds)
    await end_tasks([watching])
    bench.quiet = bench.quiet or wait
    print(f"| {name} | {1000 * wait:.1f} | {wait / bench.quiet:.2f}x | {job:.2f} | {peaks[0]:,.0f} | {answers} |")
    return wait, job


async def measure(bench: Bench) -> bool:
    """Returns whether every goal is met."""
    options, figures, costs = bench.options, [], []
    for user in NEIGHBOURS:
        await bench.ask(user, "POST", "/v1/memories/import", talk.history(user, 100))
    await bench.become(USER)
    every = noisy_requests.every_call(await bench.ask("", "GET", "/openapi.json"), options.messages)
    if not options.costs:
        await bench.ask("waiter", "POST", "/v1/memories/import", talk.history("waiter", 2))
        await bench.beside([], 1)
        print("| The noisy user calls | Others' p95 first token, ms | ÷ quiet | Job start, s | Peak MB | Answers |")
        print("|---|--:|--:|--:|--:|---|")
        figures.append(await time_others(bench, "Nothing", [], options.seconds))
    if options.costs or not options.words:
        costs = [await bench.cost(call) for call in every]
    if not options.costs:
        repeatable = [call for call in every if call.route not in DESTRUCTIVE]
        phases = phases_for(repeatable, [cost for cost in costs if cost.call in repeatable], options)
        for number, (name, calls, seconds) in enumerate(phases):
            await bench.become(f"{USER}-{number}")
            await bench.prepare_for(calls)
            await bench.let_summaries_end()
            figures.append(await time_others(bench, name, calls, seconds))
    print(f"\nOthers' turns that failed: {bench.failed_turns}\n")
    if costs:
        print_costs(costs)
    fair = all(wait <= 2 * bench.quiet and job <= 2 for wait, job in figures)
    return fair and not bench.failed_turns and all(cost.status != 500 for cost in costs)


async def run(options: argparse.Namespace, stack: ExitStack) -> bool:
    model = start_model(stack)
    CACHE.mkdir(parents=True, exist_ok=True)
    folder = Path(stack.enter_context(TemporaryDirectory(prefix="run-", dir=CACHE)))
    server = stack.enter_context(_EverythingOn(folder, model.url).running())
    server.wait_until_ready()
    print(f"Scrubjay is process {server.process.pid}, with its log in {server.log}", file=sys.stderr)
    connector, patience = aiohttp.TCPConnector(limit=0), aiohttp.ClientTimeout(total=120)
    async with aiohttp.ClientSession(server.url, connector=connector, timeout=patience) as http:
        return await measure(Bench(Load(server, model), http, options))


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.neighbours", description=__doc__)
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    parser.add_argument("words", nargs="*", type=str.lower)
    parser.add_argument("--costs", action="store_true", help="call each route once, and time nobody's turns")
    for flag, default, meaning in [
        ("--seconds", 12.0, "the length of a phase; that of all routes is two and a half times as long"),
        ("--connections", 16, "the noisy user's requests at once in a flood"),
        ("--floods", 2, "how many of the routes that stall the event loop longest are flooded"),
        ("--messages", 1000, "in the noisy user's long thread, and in each import but the largest"),
    ]:
        parser.add_argument(flag, type=type(default), default=default, metavar="N", help=f"{meaning} ({default})")
    options = parser.parse_args()
    # The stores are in sessions of their own, and would outlive a plain SIGTERM.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with ExitStack() as stack:
        met = uvloop.run(run(options, stack))
    sys.exit(0 if met else "A goal is missed.")


if __name__ == "__main__":
    main()
