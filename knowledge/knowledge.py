"""The knowledge base's public face: put, remove, list and search."""

import asyncio
import hashlib
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import Any, Literal

import psycopg
import structlog
from psycopg.types.json import Jsonb

from ..infra.chroma import ChromaDown, Collection, open_collection
from ..infra.errors import Refusal, SetupError, not_found
from ..infra.formats import SUFFIXES, Document, DocumentReader, Section, Unreadable
from ..infra.formats.folders import document_name, documents_in
from ..infra.loops import end_tasks, kept_running
from ..infra.postgres import Database
from ..infra.settings import Settings
from ..memory.recall.vectors import Progress
from ..models.embedder import Embedder, EmbedderDown
from .chunks import chunks_of
from .indexing import index_chunks
from .keywords import Keywords
from .search import Search

log = structlog.get_logger()

# As the SQL function `as_document` shows it.
Stored = dict[str, Any]
Origin = Literal["upload", "folder", "answer"]

_BAD_NAME = re.compile(r"[\x00-\x1f\x7f]|(^|/)\.{0,2}(/|$)")
_LONGEST_NAME = 500
_WATCH_SECONDS = 1
# How long a start waits for the `docs` folder. The rest of a large one loads while the server serves.
_START_SECONDS = 5


class Knowledge:
    def __init__(self, settings: Settings, db: Database, embedder: Embedder, collection: Collection) -> None:
        # At most a second old, so that a turn need not ask.
        self.has_documents = False
        self.collection = collection
        self.reader = DocumentReader()
        self._db = db
        self._embedder = embedder
        self._largest = settings.max_upload_bytes
        self._keywords = Keywords(db)
        self.search = Search(db, embedder, collection, self._keywords)

    async def put(self, name: str, data: bytes, encoding: str | None = None, origin: Origin = "upload") -> Stored:
        """Add or replace a file. Its words can be searched at once, and its meaning once a job has embedded it."""
        name = document_name(name)
        suffix = PurePosixPath(name).suffix.lower()
        if len(name) > _LONGEST_NAME or _BAD_NAME.search(name):
            raise Refusal(
                422, "invalid_name", f"{name[:80]!r}: a name is a relative path of up to {_LONGEST_NAME} characters."
            )
        if suffix not in SUFFIXES:
            raise Refusal(415, "unsupported_document", f"{name}: save it as one of {', '.join(SUFFIXES)}.")
        self.check_size(name, len(data))
        sha256 = (await asyncio.to_thread(hashlib.sha256, data)).hexdigest()
        if same := await self._db.value(
            """select as_document(d) from documents d
               where name = %s and sha256 = %s and coalesce(encoding = %s, true)""",
            [name, sha256, encoding],
        ):
            return same | {"changed": False}
        try:
            document = await self.reader.read(suffix, data, encoding)
        except Unreadable as error:
            raise Refusal(422, "unreadable_document", f"{name}: {error}") from None
        about = {"origin": origin, "size": len(data), "sha256": sha256, "encoding": encoding}
        return await self._store(name, document, about)

    async def put_answer(self, name: str, title: str, text: str) -> Stored:
        """Add or replace an operator's words, as they are."""
        about = {"origin": "answer", "size": len(text.encode()), "sha256": hashlib.sha256(text.encode()).hexdigest()}
        return await self._store(name, Document(title, [Section([], None, text)]), about)

    async def _store(self, name: str, document: Document, about: dict[str, Any]) -> Stored:
        title = document.title or PurePosixPath(name).stem
        row = about | {"name": name, "title": title, "warning": document.warning}
        stored = await self._db.value("select put_document(%s, %s)", [row, Jsonb(await chunks_of(document, title))])
        self.has_documents = True
        return stored | {"changed": True}

    def check_size(self, name: str, size: int) -> None:
        if size > self._largest:
            raise Refusal(
                413, "body_too_large", f"{name}: it is too large, with over {self._largest:,} bytes. Split it."
            )

    async def remove(self, name: str) -> None:
        if not await self._db.value("select remove_documents(%s)", [[document_name(name)]]):
            raise not_found("document")
        self.has_documents = await self._db.value("select exists (select from documents)")

    async def documents(self, limit: int, after: str = "") -> list[Stored]:
        rows = await self._db.rows(
            "select as_document(d) from (select * from documents where name > %s order by name limit %s) d",
            [after, limit],
        )
        return [row["as_document"] for row in rows]

    async def mirror(self, folder: Path) -> None:
        """Add and update a folder's documents, and remove those that it gave earlier and no longer has."""
        files = await asyncio.to_thread(lambda: documents_in(folder, folder.resolve().name))
        for name, path in files.items():
            try:
                self.check_size(name, (await asyncio.to_thread(path.stat)).st_size)
                stored = await self.put(name, await asyncio.to_thread(path.read_bytes), origin="folder")
                if stored["changed"] and stored["warning"]:
                    log.warning("A document was loaded in part", name=name, cause=stored["warning"])
            except (Refusal, OSError) as error:
                log.warning("A document was not loaded", cause=str(error))
        mirrored = await self._db.value("select array(select name from documents where origin = 'folder')")
        if gone := list(set(mirrored) - files.keys()):
            await self._db.execute("select remove_documents(%s)", [gone])

    async def index(self, seconds: float = 20) -> None:
        """The job that `queue_indexing` queues. It queues itself again for whatever is left."""
        await self._db.execute("update knowledge set indexing_queued = false")
        try:
            if not await index_chunks(self._db, self._embedder, self.collection, None, seconds):
                await self._db.execute("select queue_indexing()")
        except (ChromaDown, EmbedderDown):
            await self._db.execute("select queue_indexing('5 seconds')")

    async def reindex(self, progress: Progress | None = None) -> None:
        """Rebuild Chroma's part from Postgres. Searches go on meanwhile."""
        try:
            # Fail before anything is dropped if nothing could take its place.
            await self._embedder.documents(["ping"])
            await self.collection.drop()
            while not await index_chunks(self._db, self._embedder, self.collection, progress, float("inf")):
                pass
        except (ChromaDown, EmbedderDown) as error:
            raise SetupError(str(error)) from None

    async def refresh(self) -> None:
        """Learn what other nodes have changed."""
        [state] = await self._db.rows(
            "select version, removed_at, exists (select from documents) as any from knowledge"
        )
        self.has_documents = state["any"]
        await self._keywords.follow(state["version"], state["removed_at"])
        if self.collection.down:
            with suppress(ChromaDown, TimeoutError):
                await asyncio.wait_for(self.collection.identify(), 2)

    async def watch(self) -> None:
        while True:
            with suppress(psycopg.OperationalError):
                await self.refresh()
            await asyncio.sleep(_WATCH_SECONDS)


async def _mirror_at_start(knowledge: Knowledge, folder: Path) -> None:
    while True:
        try:
            return await knowledge.mirror(folder)
        except psycopg.OperationalError:
            await asyncio.sleep(_WATCH_SECONDS)
        except Exception:
            return log.exception("Loading the docs folder failed")


@asynccontextmanager
async def open_knowledge(settings: Settings, db: Database, embedder: Embedder) -> AsyncIterator[Knowledge]:
    if settings.docs and not await asyncio.to_thread(settings.docs.is_dir):
        raise SetupError(f"The setting `docs` names {settings.docs}, which is not a folder.")
    async with open_collection(settings.chroma_url, f"{db.installation}-documents", embedder.name) as collection:
        knowledge = Knowledge(settings, db, embedder, collection)
        knowledge.has_documents = await db.value("select exists (select from documents)")
        mirroring = [asyncio.create_task(_mirror_at_start(knowledge, settings.docs))] if settings.docs else []
        try:
            async with kept_running(knowledge.watch):
                if mirroring:
                    await asyncio.wait(mirroring, timeout=_START_SECONDS)
                yield knowledge
        finally:
            await end_tasks(mirroring)
            await knowledge.reader.close()
