"""Threads that go idle, calls in the ledger, and changed messages, for a `Person` of support.remembering."""

import json
import uuid

from scrubjay.memory.episodes import StoryWriting, record_actions
from scrubjay.memory.facts import writing_facts
from scrubjay.memory.stored_summaries import invalidate

from .remembering import asked


def storyteller(request):
    """Writes an episode that keeps all it can."""
    return {"episode": " ".join(" ".join([turn["user"], *turn["replies"]]) for turn in asked(request)["turns"])}


async def go_idle(person, thread="t"):
    """Do what the sweep's job does. Returns the thread's episodes."""
    id = await person.thread(thread)
    await record_actions(person.db, id, idle=True)
    await StoryWriting(person.db, person.memory.model, id).run()
    return await episodes(person, thread)


async def episodes(person, thread="t"):
    return await person.db.value(
        """select array(select text from memories e join messages m on (m.thread, m.id) = (e.thread, e.message_id)
                        where e.thread = %s and kind = 'summary' order by m.seq)""",
        [await person.thread(thread)],
    )


async def act(person, said, tool, args, result, *, status="ok", write=True, thread="t", entry=(), **details):
    """A turn with one call. A write is in the ledger, with the columns of `entry`. Returns the call's message's id."""
    id = uuid.uuid4().hex
    result = result if isinstance(result, str) else json.dumps(result, ensure_ascii=False)
    if write:
        row = {"thread": await person.thread(thread), "message_id": id, "user_id": person.id, "tool": tool}
        row |= {"args": args, "decision": "approve", "status": status, "result": result, **dict(entry)}
        await person.db.execute(
            """insert into actions (thread, message_id, position, user_id, tool, proposed_args, args, decision,
                                    decided_by, started_at, status, result, job)
               select thread, message_id, 0, user_id, tool, args, args, decision, 'user', now(), status, result, job
               from jsonb_populate_record(null::actions, %s)""",
            [row],
        )
    await person.add(
        thread,
        {"role": "user", "content": said, **details},
        {"role": "assistant", "content": "", "id": id, "tool_calls": [{"id": id, "name": tool, "args": args}]},
        {"role": "tool", "content": result, "id": f"{id}-0", "call_id": id, "name": tool, "status": status},
        {"role": "assistant", "content": "That is seen to."},
        remembered="memory" not in details,
    )
    return id


async def change(person, holding, how="mask", carries=False):
    """Mask this text in the user's messages, or mark those that hold it, and invalidate. Returns the episodes gone."""
    setting = {
        "mask": """masked = jsonb_strip_nulls(jsonb_build_object(
                       'content', replace(coalesce(masked ->> 'content', content), %(text)s, '[forgotten]'),
                       'tool_calls', replace(coalesce(masked, details) ->> 'tool_calls', %(text)s, '[forgotten]')::jsonb
                   ))""",
        "retire": "retired = true",
        "outdate": "outdated = true",
    }[how]
    async with writing_facts(person.db, person.id) as writer:
        rows = await writer.tx.rows(
            f"""update messages set {setting} where thread in (select id from threads where user_id = %(user)s)
                and strpos(concat(content, details -> 'tool_calls'), %(text)s) > 0 returning thread, seq""",
            {"user": person.id, "text": holding},
        )
        changed = [(row["thread"], row["seq"]) for row in rows]
        threads = await writer.tx.value("select array(select id from threads where user_id = %s)", [person.id])
        return await invalidate(writer.tx, person.id, threads, changed, lambda text: carries and holding in text)
