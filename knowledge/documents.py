"""One agent's documents: put, remove, list, read and search."""

import asyncio
import hashlib
import re
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Any, Literal
from urllib.parse import urljoin

import structlog
from psycopg.types.json import Jsonb

from ..infra.chroma import ChromaDown, Collection
from ..infra.errors import Refusal, not_found
from ..infra.postgres import Database
from ..infra.settings import Settings
from ..infra.settings.knowledge import WEB_ADDRESS
from ..models.embedder import Embedder
from .chunks import chunks_of
from .formats import EDITION, SUFFIXES, Document, DocumentReader, Section, Unreadable
from .formats.document import listed
from .formats.folders import address_in, document_name, documents_in
from .keywords import Keywords
from .search import Search

log = structlog.get_logger()

# As the SQL function `as_document` shows it.
Stored = dict[str, Any]
Origin = Literal["upload", "folder", "answer"]

_BAD_NAME = re.compile(r"[\x00-\x1f\x7f]|(^|/)\.{0,2}(/|$)")
_LONGEST_NAME = 500
_LONGEST_URL = 2000
# A project that was moved or renamed finds its unchanged files under its former name.
_ADOPT = """
    with forgotten as (
        delete from overruled_files where agent = %(agent)s and project = %(project)s and name <> all(%(names)s)
    )
    update documents set project = %(project)s
    where agent = %(agent)s and origin = 'folder' and project is distinct from %(project)s and name = any(%(names)s)
"""
_GONE = """
    select array_agg(name) from documents
    where agent = %(agent)s and origin = 'folder' and coalesce(project = %(project)s, true) and name <> all(%(names)s)
"""
_KNOWN = """
    select (select as_document(d, %(edition)s) from documents d where agent = %(agent)s and name = %(name)s) as stored,
           (select sha256 from overruled_files where agent = %(agent)s and name = %(name)s) as overruled
"""
_PASSAGES = """
    select (select coalesce(json_agg(c), '[]') from (
                select section, page, text from chunks where document = d.id order by position, id offset %s limit %s
            ) c)
    from documents d where agent = %s and name = %s
"""


class Documents:
    def __init__(
        self,
        agent: str,
        settings: Settings,
        db: Database,
        embedder: Embedder,
        collection: Collection,
        reader: DocumentReader,
        changed: Callable[[], Awaitable[None]],
    ) -> None:
        # At most a second old, so that a turn need not ask.
        self.has_documents = False
        self._agent = agent
        self._project = settings.project or ""
        self._largest = settings.max_upload_bytes
        self._db = db
        self._collection = collection
        self._reader = reader
        self._changed = changed
        self._keywords = Keywords(db, agent)
        self.search = Search(db, embedder, collection, self._keywords)

    async def put(
        self,
        name: str,
        data: bytes,
        encoding: str | None = None,
        *,
        url: str | None = None,
        folder_url: str | None = None,
        replace: bool = True,
    ) -> Stored:
        """Add or replace a file. Its words can be searched at once, and its meaning once a job has embedded it.

        `url` overrules the address that the file gives, and `folder_url` serves if it gives none. Each is kept from
        the version before, unless it is "".
        """
        for given in filter(None, (url, folder_url)):
            if not _is_web_address(given):
                raise Refusal("invalid_request", f"{given[:80]!r} is not a URL that begins with http:// or https://.")
        links = {"given_url": url, "folder_url": folder_url}
        stored = await self._put_file(name, data, "upload", {"encoding": encoding, **links}, replace)
        assert stored
        if stored["changed"]:
            await self._changed()
        return stored

    async def _put_file(
        self, name: str, data: bytes, origin: Origin, options: dict[str, str | None], replace: bool = True
    ) -> Stored | None:
        """None for a folder's file that an operator has overruled."""
        name = document_name(name)
        suffix = _suffix_of(name)
        self.check_size(name, len(data))
        sha256 = (await asyncio.to_thread(hashlib.sha256, data)).hexdigest()
        [known] = await self._db.rows(_KNOWN, {"agent": self._agent, "name": name, "edition": EDITION})
        if origin == "folder" and known["overruled"] == sha256:
            return None
        before = known["stored"] or {}
        same = before.get("sha256") == sha256
        if before and not same and not replace:
            raise _exists(name)
        kept = {
            key: before.get(key) if same or key != "encoding" else None
            for key in ("encoding", "given_url", "folder_url")
        }
        wanted = kept | {key: value or None for key, value in options.items() if value is not None}
        # A file that was read without an encoding needs none, so naming one for a whole folder leaves it as it is.
        if same and not kept["encoding"]:
            wanted["encoding"] = None
        if same and wanted == kept and not before["outdated"]:
            return before | {"changed": False}
        try:
            document = await self._reader.read(suffix, data, wanted["encoding"])
        except Unreadable as error:
            raise Refusal("unreadable_document", f"{name}: {error}") from None
        if slides := [slide for slide, _ in document.speaker_notes]:
            document.warnings.append(f"Speaker notes were left out. Slides: {listed(slides)}.")
        about = {"origin": before["origin"] if same else origin, "size": len(data), "sha256": sha256}
        url = wanted["given_url"] or _own_url(document, wanted["folder_url"])
        return await self._store(name, document, about | wanted | {"url": url, "keep": not (same or replace)})

    async def put_answer(self, name: str, title: str, text: str) -> Stored:
        """Add or replace an operator's words, as they are."""
        about = {"origin": "answer", "size": len(text.encode()), "sha256": hashlib.sha256(text.encode()).hexdigest()}
        stored = await self._store(name, Document(title, [Section([], None, text)]), about)
        await self._changed()
        return stored

    async def _store(self, name: str, document: Document, about: dict[str, Any]) -> Stored:
        title = document.title or PurePosixPath(name).stem
        row = about | {
            "agent": self._agent,
            "project": self._project,
            "name": name,
            "title": title,
            "warning": " ".join(list(dict.fromkeys(document.warnings))[:10]) or None,
            "edition": EDITION,
        }
        stored = await self._db.value("select put_document(%s, %s)", [row, Jsonb(await chunks_of(document, title))])
        if stored is None:
            raise _exists(name)
        self.has_documents = True
        return stored | {"changed": True}

    def check_size(self, name: str, size: int) -> None:
        if size > self._largest:
            raise Refusal("body_too_large", f"{name}: it is too large, with over {self._largest:,} bytes. Split it.")

    async def remove(self, name: str) -> None:
        """A folder's file stays gone until it changes."""
        if not await self._db.value("select remove_document(%s, %s)", [self._agent, document_name(name)]):
            raise not_found("document")
        self.has_documents = await self._db.value(
            "select exists (select from documents where agent = %s)", [self._agent]
        )
        await self._changed()

    async def documents(self, limit: int, after: str = "", file: str | None = None) -> list[Stored]:
        """With `file`, only those whose name is that, or ends in it after a folder."""
        rows = await self._db.rows(
            """select as_document(d, %(edition)s) from (
                   select * from documents where agent = %(agent)s and name > %(after)s
                   and (%(file)s::text is null or right('/' || name, length(%(file)s) + 1) = '/' || %(file)s)
                   order by name limit %(limit)s
               ) d""",
            {
                "edition": EDITION,
                "agent": self._agent,
                "after": after,
                "file": file and document_name(file),
                "limit": limit,
            },
        )
        return [row["as_document"] for row in rows]

    async def passages(self, name: str, limit: int, skip: int = 0) -> list[dict[str, Any]]:
        """A document as the agent reads it, in order. Each passage has its `number`, from 1."""
        found = await self._db.value(_PASSAGES, [skip, limit, self._agent, document_name(name)])
        if found is None:
            raise not_found("document")
        return [passage | {"number": number} for number, passage in enumerate(found, skip + 1)]

    async def backlog(self) -> dict[str, int]:
        [counts] = await self._db.rows(
            """select (select count(*) from documents where agent = %(agent)s) as documents, count(*) as chunks,
                      count(*) filter (where not embedded) as unindexed from chunks where agent = %(agent)s""",
            {"agent": self._agent},
        )
        return counts

    async def mirror(self, folder: Path, url: str | None = None) -> None:
        """Add and update a folder's documents, and remove those that it gave earlier and no longer has."""
        files = await asyncio.to_thread(lambda: documents_in(folder, folder.resolve().name))
        for name, path in files.items():
            link = address_in(url, path.relative_to(folder)) if url else ""
            try:
                self.check_size(name, (await asyncio.to_thread(path.stat)).st_size)
                data = await asyncio.to_thread(path.read_bytes)
                stored = await self._put_file(name, data, "folder", {"folder_url": link})
                if stored is None:
                    log.info("A file is passed over until it changes: an operator deleted or replaced it", name=name)
                elif stored["changed"] and stored["warning"]:
                    log.warning("A document was loaded in part", name=name, cause=stored["warning"])
            except (Refusal, OSError) as error:
                log.warning("A document was not loaded", cause=str(error))
        mirror = {"agent": self._agent, "project": self._project, "names": list(files)}
        await self._db.execute(_ADOPT, mirror)
        if gone := await self._db.value(_GONE, mirror):
            await self._db.execute("select remove_documents(%s, %s)", [self._agent, gone])
        await self._changed()

    async def follow(self, version: int, removed_at: int) -> None:
        """Catch up with what other nodes have changed, and look for the end of an outage of Chroma."""
        await self._keywords.follow(version, removed_at)
        if self._collection.down:
            with suppress(ChromaDown, TimeoutError):
                await asyncio.wait_for(self._collection.identify(), 2)


def _suffix_of(name: str) -> str:
    """Refuses a name that no document may have."""
    if len(name) > _LONGEST_NAME or _BAD_NAME.search(name):
        raise Refusal("invalid_name", f"{name[:80]!r}: a name is a relative path of up to {_LONGEST_NAME} characters.")
    if (suffix := PurePosixPath(name).suffix.lower()) not in SUFFIXES:
        raise Refusal("unsupported_document", f"{name}: save it as one of {', '.join(SUFFIXES)}.")
    return suffix


def _exists(name: str) -> Refusal:
    return Refusal("document_exists", f"{name}: another file has this name. Replace it, or choose another name.")


def _is_web_address(text: str) -> bool:
    return len(text) <= _LONGEST_URL and bool(re.fullmatch(WEB_ADDRESS, text))


def _own_url(document: Document, folder_url: str | None) -> str | None:
    """The address that the file gives, such as `/help/returns`, on the site of its folder. Else the folder's own."""
    if document.url:
        with suppress(ValueError):
            if _is_web_address(whole := urljoin(folder_url or "", document.url).replace(" ", "%20")):
                return whole
        document.warnings.append(
            f"Its address {document.url[:80]!r} is not a whole http or https URL, and is not used."
        )
    return folder_url
