"""Users' files in Postgres, and the limits on them."""

import asyncio
import base64
import hashlib
import secrets
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from weakref import WeakValueDictionary

from psycopg.rows import DictRow

from ..infra.errors import Refusal, not_found
from ..infra.messages import Attachment
from ..infra.postgres import Database, Queries
from ..infra.settings.files import FileSettings
from ..infra.users import lock_user
from ..infra.visitors import VISITOR_PREFIX, is_visitor
from ..memory.masking import FORGOTTEN
from .reading import Contents, Reader, clean_name, is_picture

# So that a user cannot store a million tiny files.
_LEAST_WEIGHT = 50_000
# Of the files that wait on this node to be read.
_MOST_WAITING_BYTES = 256_000_000
# A visitor's photo is scaled down before it counts towards their total, so it may be larger than that.
_LARGEST_VISITORS_FILE = 10_000_000
_MOST_VISITORS_ATTACHMENTS = 3
_VISITORS_UPLOADS_PER_MINUTE = 6

_STORED = """
select (select coalesce(sum(weight), 0) from files where user_id = %(user)s) as own,
       coalesce(sum(weight), 0) as by_visitors,
       visitor_limit('network', 'file_bytes') - coalesce(
           sum(weight) filter (where visitor_network(user_id) = visitor_network(%(user)s)), 0) as left_for_network
from files where user_id like 'visitor~%%' and is_visitor(%(user)s)
"""
_INSERT = """
insert into files (id, user_id, name, type, media_type, data, digest, shown_name, text, forgotten, tokens, weight,
                   expires_at)
values (%(id)s, %(user)s, %(name)s, %(type)s, %(media_type)s, %(data)b, %(digest)s, %(shown_name)s, %(text)s,
        %(forgotten)s, %(tokens)s, %(weight)s, now() + interval '1 day')
on conflict (id) do update set name = files.name returning as_attachment(files)
"""
# Beside the count of the user's runs, in a row of its own. It outlives an erasure, and names nobody.
_COUNT_UPLOAD = """
insert into allowances as a (user_hash, minute, runs) values (sha256(user_hash(%s)), date_trunc('minute', now()), 1)
on conflict (user_hash) do update
set minute = excluded.minute, runs = 1 + case when a.minute = excluded.minute then a.runs else 0 end returning runs
"""


@dataclass(frozen=True)
class Upload:
    name: str
    data: bytes
    # As the client gave it. It counts only where neither the bytes nor the name tell.
    media_type: str = ""
    # Of a text file that is not UTF-8.
    encoding: str | None = None

    def digest(self) -> bytes:
        return hashlib.sha256(clean_name(self.name).encode() + hashlib.sha256(self.data).digest()).digest()


class Files:
    def __init__(self, db: Database, settings: FileSettings) -> None:
        self._db = db
        self._settings = settings
        self._reader = Reader()
        self._queues = WeakValueDictionary[tuple[str, bool], asyncio.Lock]()
        self._waiting_bytes = 0

    async def close(self) -> None:
        await self._reader.close()

    def largest(self, user: str) -> int:
        largest = self._settings.max_file_bytes
        return min(largest, _LARGEST_VISITORS_FILE) if is_visitor(user) else largest

    def check_size(self, user: str, size: int, name: str = "") -> None:
        if size > (largest := self.largest(user)):
            raise Refusal("file_too_large", f"{name and f'{name}: '}A file may have {_megabytes(largest)} at most.")

    def check_count(self, user: str, count: int) -> None:
        most = self._settings.max_attachments
        if not most:
            raise Refusal("files_off", "This server takes no photos or files.")
        if count > (most := min(most, _MOST_VISITORS_ATTACHMENTS) if is_visitor(user) else most):
            raise Refusal("too_many_files", f"A message may have {most} photos or files at most.")

    async def admit(self, user: str) -> None:
        """Before an upload is received. One that is refused later counts too, since it takes work to refuse."""
        self.check_count(user, 1)
        most = self._settings.uploads_per_minute
        most = min(most, _VISITORS_UPLOADS_PER_MINUTE) if is_visitor(user) else most
        if await self._db.value(_COUNT_UPLOAD, [user]) > most:
            message = f"You can upload {most} files a minute at most."
            raise Refusal("rate_limited", message, retry_after=60 - int(time.time() % 60))
        await self._check_room(self._db, user, _LEAST_WEIGHT)

    async def add(self, user: str, upload: Upload) -> Attachment:
        """Read and store a file. Unless it is sent with a message within a day, it is deleted again."""
        name = clean_name(upload.name)
        async with self._queued(user, upload):
            contents = await self._reader.read(name, upload.data, upload.media_type, upload.encoding)
            return await self._insert(user, f"file-{secrets.token_hex(16)}", upload, contents, name)

    async def restore(
        self, user: str, id: str, upload: Upload, text: str | None, shown_name: str | None, forgotten: str | None
    ) -> Attachment:
        """Store a file from an export. A document keeps its `text`, since reading it again would undo forgetting."""
        self.check_count(user, 1)
        name = clean_name(upload.name)
        async with self._queued(user, upload):
            contents = await self._reader.read_exported(name, upload.data, upload.media_type, text)
            if forgotten == "hidden":
                contents, shown_name = replace(contents, text=""), FORGOTTEN
            return await self._insert(user, id, upload, contents, clean_name(shown_name or name), forgotten)

    async def same_as(self, user: str, upload: Upload) -> Attachment | None:
        """The user's stored copy of a file that their client has sent before."""
        return await self._db.value(
            """select as_attachment(f) from files f where user_id = %s and digest = %s and forgotten is null
               and coalesce(expires_at > now() + interval '1 hour', true) order by id limit 1""",
            [user, await asyncio.to_thread(upload.digest)],
        )

    async def owned(self, user: str, ids: Sequence[str]) -> dict[str, Attachment]:
        query = "select id, as_attachment(f) as attachment from files f where user_id = %s and id = any(%s)"
        return {row["id"]: row["attachment"] for row in await self._db.rows(query, [user, list(ids)])}

    async def described(self, user: str, ids: Sequence[str]) -> list[Attachment]:
        """The user's own files with these ids, each once, for a message."""
        found = await self.owned(user, ids)
        if missing := [id for id in ids if id not in found]:
            raise Refusal(
                "file_not_found", f"You have no file {missing[0][:50]!r}. If it has expired, upload it again."
            )
        return [found[id] for id in dict.fromkeys(ids)]

    async def owner_of(self, id: str) -> str | None:
        return await self._db.value("select user_id from files where id = %s", [id])

    async def contents(self, id: str) -> DictRow:
        if row := await self._db.row("select name, type, media_type, data from files where id = %s", [id]):
            return row
        raise not_found("file")

    async def discard(self, user: str, id: str) -> None:
        """Delete a file that was never sent."""
        query = "delete from files where user_id = %s and id = %s and expires_at is not null returning true"
        if not await self._db.value(query, [user, id]):
            if await self.owner_of(id) != user:
                raise not_found("file")
            raise Refusal("file_in_use", "This file is part of a conversation, and is deleted with that.")

    async def delete_unsent(self) -> None:
        await self._db.execute("delete from files where expires_at < now()")

    @asynccontextmanager
    async def _queued(self, user: str, upload: Upload) -> AsyncIterator[None]:
        """A user's photos queue one at a time, as do their documents, so nobody waits behind all of somebody else's.

        Anybody can be many visitors, so they all count as one user, and cannot take all the room to wait.
        """
        who, room = (VISITOR_PREFIX, _MOST_WAITING_BYTES // 2) if is_visitor(user) else (user, _MOST_WAITING_BYTES)
        self.check_size(user, size := len(upload.data), clean_name(upload.name))
        if self._waiting_bytes + size > room:
            raise Refusal("overloaded", "Too many files are being read. Try again shortly.", retry_after=5)
        self._waiting_bytes += size
        try:
            async with self._queues.setdefault((who, is_picture(upload.data)), asyncio.Lock()):
                yield
        finally:
            self._waiting_bytes -= size

    async def _insert(
        self, user: str, id: str, upload: Upload, contents: Contents, shown_name: str, forgotten: str | None = None
    ) -> Attachment:
        weight = max(len(contents.data) + len(contents.text.encode()), _LEAST_WEIGHT)
        row = vars(contents) | {"id": id, "user": user, "weight": weight, "forgotten": forgotten}
        row |= {"name": clean_name(upload.name), "shown_name": shown_name}
        row["digest"] = await asyncio.to_thread(upload.digest)
        async with self._db.transaction() as tx:
            # So that uploads on two nodes cannot both take the last room.
            await lock_user(tx, user, create=True)
            await self._check_room(tx, user, weight)
            return await tx.value(_INSERT, row)

    async def _check_room(self, db: Queries, user: str, weight: int) -> None:
        settings, visitor, [stored] = self._settings, is_visitor(user), await db.rows(_STORED, {"user": user})
        most = settings.visitor_file_bytes if visitor else settings.user_file_bytes
        if stored["own"] + weight > most:
            advice = "Sign in to send more." if visitor else "Delete a conversation that has some."
            raise Refusal("files_full", f"Your files may take {_megabytes(most)} together. {advice}")
        room = [settings.all_visitors_file_bytes - stored["by_visitors"], stored["left_for_network"]]
        if visitor and any(left is not None and weight > left for left in room):
            raise Refusal("files_full", "There is no room for more files from visitors. Sign in to send one.")


async def from_base64(data: str, name: str) -> bytes:
    """As programs write it: in lines, without padding, or with the alphabet for URLs."""

    def decode() -> bytes:
        bare = "".join(data.split()).rstrip("=").replace("-", "+").replace("_", "/")
        return base64.b64decode(bare + "=" * (-len(bare) % 4), validate=True)

    try:
        return await asyncio.to_thread(decode)
    except ValueError:
        raise Refusal("unreadable_file", f"{clean_name(name)}: its data is not valid base64.") from None


def _megabytes(size: int) -> str:
    return f"{size / 1e6:g} MB"
