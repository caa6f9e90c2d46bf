"""Which of users' files an operator may see."""

from .backend import Backend
from .history import note_read
from .inbox.items import IN_INBOX
from .runner import OURS

_HAS_IT = "m.thread = t.id and m.details -> 'attachments' @> jsonb_build_array(jsonb_build_object('id', s.file))"
# Staff may see a file where they may see its message. The history also leaves out one with something forgotten in it.
_THREADS = f"""
select t.id, exists (select from transcript m where {_HAS_IT} and {IN_INBOX}) as in_inbox,
       (select forgotten is null from files where id = s.file)
           and exists (select from staff_messages m where {_HAS_IT}) as in_history
from thread_files s join threads t on t.id = s.thread where s.file = %(file)s and {OURS} order by t.id
"""


async def may_read_file(backend: Backend, operator: str, file: str) -> bool:
    """Whether it was sent in a conversation that they may read. A read by way of the history is put on record."""
    threads = await backend.db.rows(_THREADS, backend.runner.ours | {"file": file})
    if any(thread["in_inbox"] for thread in threads):
        return True
    browsable = [thread["id"] for thread in threads if thread["in_history"] and backend.settings.staff_history]
    if browsable:
        await note_read(backend.db, operator, "file", thread=browsable[0])
    return bool(browsable)
