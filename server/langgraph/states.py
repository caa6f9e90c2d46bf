"""A thread as LangGraph's state. There is a checkpoint after each message, and its id is that message's position."""

import re
from collections.abc import Iterator
from typing import Any

import orjson
from fastapi import Request
from psycopg.rows import DictRow

from ...infra.errors import not_found
from ...runtime import labels, timeline
from ..routes.common import backend_of, identity_of, user_of
from ..visibility import visible_event
from .bodies import Json
from .messages import as_langchain

_SECONDS_TO_STOP = 2


async def find_thread(request: Request, thread_id: str) -> DictRow:
    backend, user = backend_of(request), user_of(request)
    row = await labels.find(backend.db, user, thread_id)
    if row and row["status"] == "busy" and row["stop_requested"]:
        # `useStream` reads the state right after a stop, and would drop the part of the reply that is not stored yet.
        await backend.runner.wait_for_end(row["id"], row["run"], _SECONDS_TO_STOP)
        row = await labels.find(backend.db, user, thread_id)
    if row is None:
        raise not_found("thread")
    return row


def checkpoint_id(seq: int) -> str:
    """Clients order these as strings."""
    return f"{seq:018d}"


def position_of(checkpoint: str) -> int:
    if not re.fullmatch("[0-9]{18}", checkpoint):
        raise not_found("checkpoint")
    return int(checkpoint)


def interrupt_id(approval: Any) -> str:
    """LangGraph reads a `resume` as answers by id only if its keys are 32 hexadecimal digits."""
    return approval["interrupt_id"].ljust(32, "0")


def interrupts_of(described: DictRow | None) -> list[Json]:
    """What waits for staff is no interrupt, since the client could not answer it and may go on talking."""
    return [
        {
            "id": interrupt_id(each),
            "value": each.get(
                "value", {name: each[name] for name in ("action_requests", "review_configs", "expires_at")}
            ),
        }
        for each in (described["approvals"] if described else ())
        if each["approver"] == "user"
    ]


def beside_messages(described: DictRow | None, internals: bool) -> Json:
    """The state's other keys, each only while it has something to say."""
    if not described:
        return {}
    parked = [visible_event(each, internals) for each in described["approvals"] if each["approver"] == "operator"]
    others = {"parked": parked, "handoff": described["handoff"], "plan": described["plan"]}
    return {name: value for name, value in others.items() if value}


def as_error(event: Any) -> Json:
    return {"error": event["code"], "message": event["message"]}


async def states(request: Request, thread: DictRow, limit: int, through: int = timeline.END) -> Iterator[Json]:
    """The newest first. Each message is encoded once, however many of the states hold it."""
    backend, internals, most = backend_of(request), identity_of(request).sees_internals, timeline.WINDOW + limit
    stored, described, head = [], None, 0
    if thread["id"]:
        stored = await timeline.messages(backend.db, thread["id"], through=through, limit=most)
        described = await backend.conversations.threads.describe(thread["id"])
        latest = stored if through == timeline.END else await timeline.messages(backend.db, thread["id"], limit=1)
        head = latest[-1]["seq"] if latest else 0
    encoded = [orjson.Fragment(orjson.dumps(as_langchain(message, internals))) for message in stored]

    def checkpoint(count: int) -> Json:
        seq = stored[count - 1]["seq"] if count else 0
        return {"thread_id": thread["thread_id"], "checkpoint_ns": "", "checkpoint_id": checkpoint_id(seq)}

    def state(count: int) -> Json:
        last = stored[count - 1] if count else {"seq": 0, "role": "user", "run": None, "at": thread["created_at"]}
        shown = {
            "values": {"messages": encoded[max(count - timeline.WINDOW, 0) : count]},
            "next": ["tool"] if "tool_calls" in last else [] if last["role"] == "assistant" else ["plan"],
            "tasks": [],
            "interrupts": [],
            "checkpoint": checkpoint(count),
            "parent_checkpoint": checkpoint(count - 1) if count else None,
            "metadata": {"source": "input" if last["role"] == "user" else "loop", "run_id": last["run"]},
            "created_at": last["at"],
        }
        if last["seq"] == head:
            shown["checkpoint"]["latest"] = True
            shown["values"] |= beside_messages(described, internals)
            shown |= _pending(thread, interrupts_of(described), internals)
        return shown

    return map(state, range(len(stored), max(len(stored) - limit, -1), -1))


def _pending(thread: DictRow, interrupts: list[Json], internals: bool) -> Json:
    def task(name: str, error: str | None = None) -> Json:
        unused = dict.fromkeys(("checkpoint", "state", "result"))
        return {"id": thread["run"], "name": name, "error": error, "interrupts": interrupts, **unused}

    if interrupts:
        return {"next": ["approval_interrupt"], "tasks": [task("approval_interrupt")], "interrupts": interrupts}
    if thread["status"] == "busy":
        return {"next": ["plan"], "tasks": [task("plan")]}
    if thread["status"] == "error":
        error = as_error(visible_event(thread["last_event"], internals))
        return {"next": [], "tasks": [task("plan", orjson.dumps(error).decode())]}
    return {"next": []}
