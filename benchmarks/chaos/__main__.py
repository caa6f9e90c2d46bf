"""Chat through nginx and two nodes while clients hang up, nodes are killed, frozen and stopped, and stores restart.

Meanwhile staff decide on customers' requests, or let them expire, and a webhook receives every outgoing message.
Some decisions race a withdrawal or the deadline, and the webhook's receiver fails one delivery in fifty. The model
repeats each result in its prompt, so a reply that lacks it counts as an outcome that the customer was not told.

    python -m benchmarks.chaos                           # 2,000 turns or more
    python -m benchmarks.chaos --turns 100 --faults 6    # the short form

The seed fixes what users do and the order of the faults; where a fault falls depends on the machine. It exits with 1 if
a check fails, and then keeps its folder, with the logs and the tools' record.
"""

import argparse
import asyncio
import itertools
import json
import random
import shutil
import signal
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import Any

import aiohttp

from scrubjay.testing import ScriptedModel

from .chatter import STUCK_AFTER, Chat
from .checks import check, deliveries
from .connection import CANARY, Connection
from .customers import KINDS, Customer
from .faults import Fault, Faults
from .receiver import Receiver, receiving
from .script import Script
from .site import Site, open_site

# Longer than the window, so that summaries are made too.
_THREAD_TURNS = 40


async def drive(
    site: Site, receiver: Receiver, options: argparse.Namespace, tally: Counter[str]
) -> tuple[list[Chat], list[Fault]]:
    await asyncio.gather(*(node.ready() for node in site.nodes))
    chats: list[Chat] = []
    start, calm = time.monotonic(), asyncio.Event()

    def turns() -> int:
        return sum(len(chat.turns) for chat in chats)

    def say(text: str) -> None:
        print(f"{time.monotonic() - start:5.0f} s, turn {turns():5}: {text}", file=sys.stderr)

    async def client(number: int) -> None:
        for count in itertools.count():
            # Two clients to a user, whose threads then contend for the user's row and memory.
            name = f"c{number}t{count}"
            chats.append(chat := Chat(name, options.seed, Connection(http, site.key, f"u{number // 2}", name, tally)))
            while len(chat.turns) < _THREAD_TURNS - 1 and not (calm.is_set() or chat.stuck):
                await chat.take_turn()
            if not chat.stuck:
                await chat.take_turn(last=True)
            if calm.is_set():
                return

    async def customer(number: int) -> None:
        for count in itertools.count():
            name = f"s{number}t{count}"
            chats.append(chat := Customer(name, options.seed, Connection(http, site.key, f"s{number}", name, tally)))
            for kind in random.Random(f"{options.seed} {name}").sample(list(KINDS), len(KINDS)):
                await chat.make_request(kind)
                # The first thread has every kind, however short the run.
                if chat.stuck or (count and calm.is_set()):
                    break
            await chat.wait_until_idle()
            if calm.is_set():
                return

    # A live stream has a heartbeat every 15 s.
    patience = aiohttp.ClientTimeout(sock_read=30)
    async with aiohttp.ClientSession(site.url, connector=aiohttp.TCPConnector(limit=0), timeout=patience) as http:
        faults = Faults(site, options.seed, say)
        async with asyncio.TaskGroup() as group:
            for number in range(options.clients):
                group.create_task(client(number))
            for number in range(options.customers):
                group.create_task(customer(number))
            await faults.run(options.faults, lambda: turns() >= options.turns or any(chat.stuck for chat in chats))
            calm.set()
        # Whatever a frozen node or a late job might still do to a thread has had its chance by now.
        async with asyncio.timeout(STUCK_AFTER):
            await asyncio.gather(*(chat.fetch() for chat in chats))
    await receiver.wait_until(lambda taken: not any(any(deliveries(chat, taken)) for chat in chats), STUCK_AFTER)
    return chats, faults.done


def summarise(
    site: Site, receiver: Receiver, chats: list[Chat], faults: list[Fault], tally: Counter[str]
) -> dict[str, Any]:
    turns = [turn for chat in chats for turn in chat.turns]
    readings = [reading for turn in turns for reading in turn.readings]
    statuses = Counter(message.get("status") for chat in chats for message in chat.transcript)
    notices = Counter(message.get("notice") for chat in chats for message in chat.transcript)
    effects, logs = site.effects(), site.node_logs()
    payments = Counter(effect["ref"] for effect in effects if effect["tool"] == "pay")
    recovery: dict[str, dict[str, Any]] = {}
    for fault in faults:
        caught = [reading for reading in readings if reading.began < fault.began < reading.ended]
        row = recovery.setdefault(fault.kind, {"times": 0, "runs_caught": 0, "slowest_seconds": 0, "alone_seconds": 0})
        row["times"] += 1
        row["runs_caught"] += len(caught)
        for reading in caught:
            seconds = round(reading.ended - fault.over, 1)
            row["slowest_seconds"] = max(row["slowest_seconds"], seconds)
            others = (each for each in faults if each is not fault)
            if not any(reading.began < each.over and each.began < reading.ended for each in others):
                row["alone_seconds"] = max(row["alone_seconds"], seconds)
    return {
        "work": {
            "turns": len(turns),
            "turns with an approval": sum(bool(turn.posts[0].all("approval")) for turn in turns),
            "requests for staff": notices["parked"],
            "requests decided": notices["parked"] - notices["withdrawn"] - notices["expired"],
            "requests withdrawn": notices["withdrawn"],
            "requests expired": notices["expired"],
            "webhooks delivered": sum(map(len, receiver.taken.values())),
            "threads": len(chats),
            "writes that ran": len({effect["ref"] for effect in effects}),
            "calls rejected": statuses["rejected"],
            "second posts of a decision refused": sum(bool(each.refused) for turn in turns for each in turn.resumes),
            "runs cancelled": len({reading.run for reading in readings if reading.ending == "cancelled"}),
        },
        "hits": {
            "takeovers": logs.count("run adopted"),
            "resets": sum(len(reading.all("reset")) for reading in readings),
            "unknown outcomes": statuses["unknown"],
            "idempotent writes tried again": sum(times > 1 for times in payments.values()),
            "rejoins": sum(reading.rejoins for reading in readings),
            "webhooks that the receiver failed": receiver.failed,
            "webhooks that came again": receiver.repeats,
            **{name: count for name, count in tally.items() if name != "500"},
            "tracebacks in the nodes' logs": logs.count("Traceback"),
        },
        "faults": recovery,
    }


def show(report: dict[str, Any]) -> None:
    for title, part in (("Work", "work"), ("What the faults hit", "hits")):
        print(f"{title}:", ", ".join(f"{name} {count:,}" for name, count in report[part].items()), end="\n\n")
    print(
        "Recovery is the time from a fault's end (a node's loss, if the other is up) until a run that it caught ends."
    )
    print("\n| Fault | Times | Runs caught | Slowest recovery, s | … of runs that no other fault hit |")
    print("| --- | ---: | ---: | ---: | ---: |")
    for kind, row in report["faults"].items():
        print(f"| {kind} | {' | '.join(map(str, row.values()))} |")
    print()
    for name, violations in report["violations"].items():
        print(f"{len(violations):5}  {name}", *(f"\n         {each[:600]}" for each in violations[:5]))


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.chaos", description=__doc__)
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    parser.add_argument("--turns", type=int, default=2000, help="the least number of turns (2000)")
    parser.add_argument("--faults", type=int, default=17, help="the least number of faults; 17 has every kind (17)")
    parser.add_argument("--clients", type=int, default=20, help="how many chat at once (20)")
    parser.add_argument("--customers", type=int, default=6, help="how many more make requests for staff (6)")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--json", type=Path, help="write the report here too")
    parser.add_argument("--keep", action="store_true", help="keep the folder though every check passes")
    options = parser.parse_args()

    # The stores are in sessions of their own, and would outlive a plain SIGTERM.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    folder, script, tally = Path(tempfile.mkdtemp(prefix="chaos-")), Script(options.seed), Counter[str]()
    print(f"Seed {options.seed}, in {folder}", file=sys.stderr)
    with (
        ScriptedModel(keep_requests=False) as model,
        receiving(options.seed) as receiver,
        open_site(folder, model.url, message_webhook_url=receiver.url, webhook_secret=receiver.secret) as site,
    ):
        model.respond = script
        chats, faults = asyncio.run(drive(site, receiver, options, tally))
    report = {"seed": options.seed, **summarise(site, receiver, chats, faults, tally)}
    report["violations"] = check(chats, site.effects(), script.said, receiver.taken) | {
        "prompts that a strict provider refuses": model.refused,
        "answers of 500": ["see the nodes' logs"] * tally["500"],
        "queries in nginx's logs": [line for line in site.nginx_log().splitlines() if CANARY in line],
    }
    show(report)
    if options.json:
        options.json.write_text(json.dumps(report, indent=1) + "\n")
    failed = any(report["violations"].values())
    print("\nFAILED" if failed else "\nPassed")
    if failed or options.keep:
        events = {turn.name: [each.events for each in turn.readings] for chat in chats for turn in chat.turns}
        seen = {"events": events, "transcripts": {chat.name: chat.transcript for chat in chats}}
        seen["webhooks"] = receiver.taken
        (folder / "clients.json").write_text(json.dumps(seen))
    else:
        shutil.rmtree(folder)
    sys.exit(failed)


main()
