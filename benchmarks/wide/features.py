"""The features. Each takes a size, and yields the seconds that it took through each interface."""

import itertools
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from typing import Any

import orjson

from . import seed
from .bench import Bench, Site
from .console import Console
from .interfaces import Agui, Cli, Http, Interface, OpenAI, Python, command
from .langgraph_runs import LangGraph
from .script import prose, request

Times = Iterator[tuple[str, float]]
ALL = (Http, OpenAI, Agui, LangGraph, Python, Cli, Console)
_numbers = itertools.count()


def through(site: Site, kinds: Any, user: Callable[[], str | None], work: Callable[[Any], float], tries: int) -> Times:
    """Of several tries, the first only warms up. The CLI and the console are slow, and get four at most."""
    for kind in kinds:
        with ExitStack() as stack:
            interface = kind(site, user(), stack)
            site.rest()
            times = [work(interface) for _ in range(min(tries, 4) if kind in (Cli, Console) else tries)]
        yield kind.name, statistics.median(times[1:] or times)


def timed(interface: Interface, method: str, *arguments: Any, check: Callable[[Any], bool]) -> float:
    interface.start_clock()
    result = getattr(interface, method)(*arguments)
    seconds = time.perf_counter() - interface.began
    assert check(result), f"{interface.name}: {method} gave a wrong result: {str(result)[:300]}"
    return seconds


def chat(interface: Interface, method: str = "say", thread: str = "", **order: Any) -> float:
    message, reply = request(number := next(_numbers), **order)
    return timed(interface, method, thread or f"chat{number}", message, check=reply.__eq__)


def turn(bench: Bench, size: int) -> Times:
    return through(bench.chat, ALL, seed.new_user, partial(chat, reply=size), 10)


def long_message(bench: Bench, size: int) -> Times:
    """Two tries, since a third message of the greatest length would wait for its user's share of the CPU."""
    return through(bench.bulk, ALL, seed.new_user, partial(chat, length=size), 2)


def approval(bench: Bench, size: int) -> Times:
    return through(bench.chat, ALL, seed.new_user, partial(chat, method="approve", calls=size, tool="ship_0"), 6)


def late_approval(bench: Bench, size: int) -> Times:
    user = partial(seed.user_with, bench.bulk, threads=size, messages=0, also=seed.DECISIONS)
    return through(bench.bulk, [Http], user, partial(chat, method="approve", calls=1, tool="ship_0"), 6)


def tools(bench: Bench, size: int) -> Times:
    with bench.site("tools", tools=size).ready() as site:
        kinds = [Http, OpenAI, Agui, LangGraph]
        yield from through(site, kinds, seed.new_user, partial(chat, calls=1, tool="ship_1"), 10)


def history(bench: Bench, size: int, *, known: bool) -> Times:
    def work(interface: Interface) -> float:
        thread = "known" if known else f"unseen{next(_numbers)}"
        if not interface.chats[thread]:
            roles = enumerate(["user", "assistant"] * (size // 2))
            interface.chats[thread] = [{"id": str(n), "role": role, "content": prose(n, 300)} for n, role in roles]
        # The earlier messages are summarised in the background.
        interface.site.rest()
        return chat(interface, thread=thread)

    return through(bench.chat, [OpenAI, Agui, LangGraph], seed.new_user, work, 6)


def rejoin(bench: Bench, size: int) -> Times:
    user, (message, reply) = seed.new_user(), request(next(_numbers), reply=size)
    with ExitStack() as stack:
        Http(bench.chat, user, stack).say("t1", message)
    work = lambda interface: timed(interface, "rejoin", "t1", check=reply.__eq__)  # noqa: E731
    return through(bench.chat, [Http, Agui, LangGraph, Python, Console], lambda: user, work, 6)


def listing(bench: Bench, size: int, *, name: str) -> Times:
    """The console, AG-UI and LangGraph show the start of a list, or the end of a transcript. Others read it all."""
    past, query = seed.long_list(name, size)
    user = seed.user_with(bench.bulk, **past)
    wanted = [row[0] for row in bench.bulk.db.execute(query.encode(), {"user": user})]
    assert len(wanted) == size

    def work(interface: Interface) -> float:
        def check(found: list[str]) -> bool:
            part = wanted[-len(found) :] if name == "transcript" else wanted[: len(found)]
            return found == part and len(found) >= min(interface.shows, len(wanted))

        return timed(interface, "read", name, check=check)

    kinds = [kind for kind in ALL if name in kind.lists]
    return through(bench.bulk, kinds, lambda: None if name in ("inbox", "audit") else user, work, 3)


_RETIRED = """
select count(*) from messages join threads t on t.id = thread where user_id = %s and role = 'assistant' and retired
"""


def stored(site: Site, user: str | None) -> tuple[int, ...]:
    """How many messages, facts and memories the user has. Episodes come later, from a job."""
    tables = ["messages join threads t on t.id = thread", "facts", "(select * from memories where kind <> 'summary') m"]
    counts = ", ".join(f"(select count(*) from {table} where user_id = %(user)s)" for table in tables)
    return site.db.execute(f"select {counts}".encode(), {"user": user}).fetchall()[0]


def importing(bench: Bench, messages: int, facts: int) -> Times:
    site, versions = bench.bulk, facts + facts // 2
    (file := site.folder / "archive.json").write_bytes(orjson.dumps(seed.archive(messages, facts)))

    def work(interface: Interface) -> float:
        def is_whole(_: object) -> bool:
            # Replies that rest on a replaced fact are kept out of recall.
            [(retired,)] = site.db.execute(_RETIRED, [interface.user]).fetchall()
            return stored(site, interface.user) == (messages, versions, messages - retired + versions)

        seconds = timed(interface, "load", file, check=is_whole)
        unembedded = "select from memories where vector is null and kind <> 'summary' and user_id = %s"
        assert not site.db.execute(unembedded, [interface.user]).rowcount
        return seconds

    return through(site, [Http, Cli], seed.new_user, work, 1)


def _busy_user(site: Site, size: int) -> str:
    return seed.user_with(site, threads=size // 20, messages=20, facts=size // 10)


def export(bench: Bench, size: int) -> Times:
    def check(found: Any) -> bool:
        messages = [
            message for thread in found["conversations"] for message in thread["messages"] if message["memories"]
        ]
        return (len(messages), len(found["facts"])) == (size, size // 10)

    user = _busy_user(bench.bulk, size)
    return through(
        bench.bulk, [Http, Python, Cli, Console], lambda: user, partial(timed, method="export", check=check), 1
    )


def change_fact(bench: Bench, size: int, *, method: str) -> Times:
    site, user = bench.bulk, seed.user_with(bench.bulk, messages=size, facts=size // 10, also=seed.LIVED_IN)

    def oldest() -> tuple[str, str]:
        facts = "facts where user_id = %s and status = 'current' and category = 'fact' and text like 'Note%%'"
        return site.db.execute(f"select lineage::text, text from {facts} order by lineage", [user]).fetchall()[0]

    def work(interface: Interface) -> float:
        fact, _ = oldest()
        texts = "select array(select text from memories where id = %s)"
        new = [prose(next(_numbers))] if method == "correct" else []
        return timed(interface, method, fact, *new, check=lambda _: site.db.execute(texts, [fact]).fetchone() == (new,))

    return through(site, [Http, Python, Cli], lambda: user, work, 3)


def impact(bench: Bench, size: int) -> Times:
    """Of a name that every reply uses."""
    site, user, at = bench.bulk, seed.new_user(), "2026-01-01T00:00:00Z"
    texts = [f"Of course, Thandiwe. {prose(n)}" if n % 2 else prose(n) for n in range(size)]
    messages = [{"id": n, "role": ("user", "assistant")[n % 2], "content": texts[n], "at": at} for n in range(size)]
    with ExitStack() as stack:
        http = Http(site, user, stack)
        conversations = [{"id": start, "messages": messages[start : start + 20]} for start in range(0, size, 20)]
        http.call("POST", "/v1/memories/import", {"conversations": conversations})
        fact = orjson.loads(http.call("POST", "/v1/memories", {"text": "My name is Thandiwe"}))["id"]
    work = lambda each: timed(each, "impact", fact, check=lambda found: found["replies"] == size // 2)  # noqa: E731
    return through(site, [Http, Python], lambda: user, work, 3)


def _emptying(method: str, interface: Interface) -> float:
    assert all(stored(interface.site, interface.user))
    return timed(interface, method, check=lambda _: not any(stored(interface.site, interface.user)))


def delete_thread(bench: Bench, size: int) -> Times:
    user = partial(seed.user_with, bench.bulk, messages=size, facts=size // 10)
    return through(bench.bulk, [Http, LangGraph, Python, Console], user, partial(_emptying, "delete_thread"), 1)


def erase(bench: Bench, size: int) -> Times:
    user = partial(_busy_user, bench.bulk, size)
    return through(bench.bulk, [Http, Python, Cli, Console], user, partial(_emptying, "erase"), 1)


def upload_photo(bench: Bench, size: int) -> Times:
    check = lambda found: found["type"] == "image" and found["size"] > 1000  # noqa: E731
    photo = seed.photo(1000 * size)
    work = lambda each: timed(each, "upload", "kettle.jpg", photo, check=check)  # noqa: E731
    return through(bench.bulk, [Http, Python], seed.new_user, work, 4)


def upload_document(bench: Bench, size: int) -> Times:
    site, rows = bench.bulk, [f'A{number},"{prose(number % 200, 40)}"' for number in range(size)]
    table = "\n".join(["Order,Note", *rows]).encode()
    read = "select regexp_count(text, 'Order: A') from files where id = %s"
    check = lambda found: site.db.execute(read, [found["id"]]).fetchone() == (size,)  # noqa: E731
    work = lambda each: timed(each, "upload", "orders.csv", table, check=check)  # noqa: E731
    return through(site, [Http, Python], seed.new_user, work, 4)


def merge(bench: Bench, size: int) -> Times:
    """Into an account with as much, whose threads have the same ids."""
    site = bench.bulk
    with_a_past = partial(seed.user_with, site, threads=max(size // 20, 1), messages=20, facts=size // 10)

    def work(interface: Interface) -> float:
        visitor = interface.http.post("/v1/visitors").json()
        with_a_past(visitor=visitor["user_id"])
        both = zip(stored(site, interface.user), stored(site, visitor["user_id"]), strict=True)
        wanted = tuple(map(sum, both))
        return timed(interface, "merge", visitor["token"], check=lambda _: stored(site, interface.user) == wanted)

    return through(site, [Http, Python], with_a_past, work, 1)


def reindex(bench: Bench, size: int) -> Times:
    with bench.site(f"reindex{size}", embeds=False).ready() as site:
        seed.user_with(site, threads=size // 20, messages=20)
        site.rest()
        began = time.perf_counter()
        command("reindex", "--data-dir", site.folder, "--embedding-url", bench.model_url)
        seconds = time.perf_counter() - began
        site.rest()
        assert site.value("select count(vector) from memories") == size
    yield "CLI", seconds


def start_up(bench: Bench, size: int) -> Times:
    """With the stores, until a message is answered."""
    site = bench.site(f"start{size}")
    for interface in ("CLI, with no data folder", "CLI"):
        began = time.perf_counter()
        with site.ready(), ExitStack() as stack:
            chat(Http(site, seed.new_user(), stack))
            yield interface, time.perf_counter() - began
            if interface != "CLI":
                _busy_user(site, size)


# With its usual size, and what that counts.
FEATURES: dict[str, tuple[Callable[[Bench, int], Times], int, str]] = {
    "turn": (turn, 500, "characters of reply"),
    "long-message": (long_message, 10_000, "characters"),
    "approval": (approval, 1, "action"),
    "late-approval": (late_approval, 1000, "past decisions"),
    "tools": (tools, 10, "tools, one called"),
    "known-history": (partial(history, known=True), 200, "messages resent"),
    "unseen-history": (partial(history, known=False), 200, "messages"),
    "rejoin": (rejoin, 2000, "characters"),
    "threads": (partial(listing, name="threads"), 1000, "threads"),
    "transcript": (partial(listing, name="transcript"), 1000, "messages"),
    "memories": (partial(listing, name="memories"), 1000, "facts"),
    "rules": (partial(listing, name="rules"), 100, "rules"),
    "audit": (partial(listing, name="audit"), 1000, "actions"),
    "inbox": (partial(listing, name="inbox"), 200, "items"),
    "import": (lambda bench, size: importing(bench, size, 0), 2000, "messages"),
    "import-facts": (lambda bench, size: importing(bench, size, size), 500, "facts and messages"),
    "export": (export, 2000, "messages"),
    "correct": (partial(change_fact, method="correct"), 1000, "messages in its thread"),
    "impact": (impact, 1000, "messages, half with the value"),
    "forget": (partial(change_fact, method="forget"), 1000, "messages in its thread"),
    "delete-thread": (delete_thread, 1000, "messages"),
    "erase": (erase, 2000, "messages"),
    "upload-photo": (upload_photo, 4000, "thousand pixels"),
    "upload-document": (upload_document, 500, "rows"),
    "merge": (merge, 200, "messages"),
    "reindex": (reindex, 2000, "memories"),
    "start-up": (start_up, 10_000, "messages"),
}
