"""The inbox over HTTP with 100,000 conversations: its lists, and what five watchers cost while 2,000 items arrive.

    uv run python benchmarks/inbox.py

It takes about two minutes, stays on loopback, and leaves nothing behind. On two shared cores, opening an item and
telling the five took 5 to 10 ms of CPU, however many were open.
"""

import sys
import tempfile
import threading
import time
from pathlib import Path

import httpx
import numpy as np
import psutil
import psycopg
import uvloop
from recall_server import drop_own_settings, serving, stores_in

from scrubjay.infra.migrate import migrate

THREADS, CLOSED, MISSED, ARRIVING, WATCHERS = 100_000, 40_000, 2000, 2000, 5
_SEED = f"""
insert into users (id) select 'customer-' || n from generate_series(1, {THREADS}) n;
insert into threads (user_id, name, title) select 'customer-' || n, 'chat', 'Where is order ' || n
from generate_series(1, {THREADS}) n;
insert into turns (thread) select id from threads;
insert into messages (thread, turn, id, role, content, at)
select thread, id, 'm' || n, (array['user', 'assistant'])[1 + n % 2], repeat('Some words about an order. ', 5),
       now() - interval '100 days'
from turns, generate_series(0, 3) n;
insert into interrupts (id, thread, kind, approver, event, details, created_at, expires_at, closed_at, closed_by,
                        missed_at)
select 'item-' || n, n, 'handoff', 'operator', '{{"reason": "Wants a person"}}', '{{"draft": "Hello"}}', at, at, at,
       case when n > {CLOSED} then 'expiry' else 'operator:sam' end, case when n > {CLOSED} then at end
from generate_series(1, {CLOSED + MISSED}) n, lateral (select now() - n * interval '1 minute' as at) moment;
delete from inbox_changes;
-- As if the background work on these conversations were long done.
update threads set indexed_at = updated_at;
analyze
"""


def cpu_seconds(folder: Path) -> float:
    """Of the node and its stores, all of which work in the folder."""
    ours = (each.info for each in psutil.process_iter(["cwd", "cpu_times"]))
    return sum(sum(each["cpu_times"][:4]) for each in ours if (each["cwd"] or "").startswith(str(folder)))


def watch(http: httpx.Client, heard: list[int], place: int, ready: threading.Barrier) -> None:
    with http.stream("GET", "/v1/inbox/events") as response:
        for line in response.iter_lines():
            if line == "event: ready":
                ready.wait(60)
            heard[place] += line == "event: item"
            if heard[place] == ARRIVING:
                return


def let_items_arrive(http: httpx.Client, folder: Path) -> None:
    heard, ready = [0] * WATCHERS, threading.Barrier(WATCHERS + 1)
    for place in range(WATCHERS):
        threading.Thread(target=watch, args=(http, heard, place, ready), daemon=True).start()
    ready.wait(60)
    print("| Open items | CPU for each new one, ms |\n|---|--:|")
    for start in range(0, ARRIVING, 500):
        cpu = cpu_seconds(folder)
        for number in range(start, start + 500):
            body = {"user_id": f"customer-{THREADS - number}", "thread_id": "chat"}
            http.post("/v1/inbox", json=body).raise_for_status()
        give_up = time.monotonic() + 60
        while min(heard) < start + 500:
            if time.monotonic() > give_up:
                sys.exit(f"The watchers have heard only {heard} items.")
            time.sleep(0.05)
        print(f"| {start} to {start + 500} | {1000 * (cpu_seconds(folder) - cpu) / 500:.1f} |", flush=True)


def time_lists(http: httpx.Client, folder: Path) -> None:
    print("\n| Request | p50, ms | p95, ms | CPU, ms |\n|---|--:|--:|--:|")
    lists = [f"inbox?status={status}&limit=50" for status in ("open", "missed", "closed")]
    for path in (*lists, "inbox/summary", "inbox/item-7"):
        cpu, times, cursor = cpu_seconds(folder), [], None
        for _ in range(40):
            started = time.perf_counter()
            answer = http.get(f"/v1/{path}{f'&cursor={cursor}' if cursor else ''}").raise_for_status().json()
            times.append(1000 * (time.perf_counter() - started))
            assert path not in lists or len(answer["items"]) == 50, f"{path}: page {len(times)} is short"
            cursor = answer.get("next")
        p50, p95 = np.percentile(times, [50, 95])
        print(f"| `{path}` | {p50:.0f} | {p95:.0f} | {1000 * (cpu_seconds(folder) - cpu) / 40:.0f} |", flush=True)


def main() -> None:
    drop_own_settings()
    with tempfile.TemporaryDirectory() as name, stores_in(folder := Path(name)) as settings:
        assert settings.postgres_url
        uvloop.run(migrate(url := settings.postgres_url.get_secret_value()))
        with psycopg.connect(url) as connection:
            connection.execute(_SEED.encode())
        with serving(folder, "--handoff", "--handoff-timeout=86400") as http:
            let_items_arrive(http, folder)
            time_lists(http, folder)


if __name__ == "__main__":
    main()
