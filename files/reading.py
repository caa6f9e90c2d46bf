"""From a file as a user sends it to what is stored of it. Whatever parses it runs in a child process."""

import asyncio
import base64
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Literal

from ..infra.children import Child, Unreadable
from ..infra.errors import Refusal
from ..infra.text import estimate_tokens, storable
from ..knowledge.formats import Document, DocumentReader
from ..knowledge.formats.tables import row_text
from .legacy_text import likely_encoding

MOST_CHARACTERS = 500_000

_OFFICE = "application/vnd.openxmlformats-officedocument"
# A web page is plain text here, so that nothing which is given the type can take the file for a page.
_MEDIA_TYPES = {
    ".pdf": "application/pdf",
    ".docx": f"{_OFFICE}.wordprocessingml.document",
    ".xlsx": f"{_OFFICE}.spreadsheetml.sheet",
    ".pptx": f"{_OFFICE}.presentationml.presentation",
    ".csv": "text/csv",
    ".tsv": "text/tab-separated-values",
    ".txt": "text/plain",
    ".md": "text/markdown",
    ".markdown": "text/markdown",
    ".html": "text/plain",
    ".htm": "text/plain",
}
_ENDINGS = {kind: ending for ending, kind in reversed(_MEDIA_TYPES.items())} | {"text/html": ".html"}
_READ_AS_TEXT = (".log", ".json")
_PICTURE_ENDINGS = (".jpg", ".jpeg", ".png", ".webp", ".gif", ".heic", ".heif", ".avif", ".bmp", ".tif", ".tiff")
_PICTURE_START = re.compile(
    rb"\xff\xd8\xff|\x89PNG|GIF8[79]a|RIFF....WEBP|....ftyp(?:hei[cxms]|hev[cx]|m[is]f1|avi[fs])|BM....\0{4}|II\*\0|MM\0\*",
    re.DOTALL,
)
_TAKEN = "Send a photo (JPEG, HEIC, PNG, WebP or GIF), or a PDF, Word, Excel, PowerPoint, CSV or text file."
# The knowledge base's advice names a flag of its command.
_ENCODING_ADVICE = re.compile(r"(?:Name the file's encoding|Add it without --encoding).*")
_SCANNED = "It is a scan without text, so you cannot read it. If it matters, ask for a photo of it. Staff can see it."
_LONGEST_NAME = 150


@dataclass(frozen=True)
class Contents:
    type: Literal["image", "file"]
    media_type: str
    data: bytes
    tokens: int
    text: str = ""


class Reader:
    """Photos have a process of their own, so that they never wait for a long PDF."""

    def __init__(self) -> None:
        self._pictures = Child(f"{__package__}.pictures")
        self._documents = DocumentReader()

    async def read(
        self, name: str, data: bytes, media_type: str = "", encoding: str | None = None, *, exported: bool = False
    ) -> Contents:
        """Its first bytes say what it is, or else its name's ending, or else the type that the client gave."""
        try:
            if not data:
                raise Unreadable("it is empty.")
            if is_picture(data):
                answer = await self._pictures.ask({"suffix": "picture", "exported": exported}, data)
                return Contents("image", answer["media_type"], base64.b64decode(answer["data"]), answer["tokens"])
            suffix = _suffix(name, data, media_type)
            text = await asyncio.to_thread(_text_of, await self._document(suffix, data, encoding))
        except Unreadable as error:
            cause = _ENCODING_ADVICE.sub("Save it as UTF-8, and send it again.", str(error))
            raise Refusal("unreadable_file", f"{name}: {cause}") from None
        return Contents("file", _MEDIA_TYPES[suffix], data, estimate_tokens(text), text)

    async def _document(self, suffix: str, data: bytes, encoding: str | None) -> Document:
        """It takes more than the knowledge base does, which can ask its keeper for a better file."""
        try:
            return await self._documents.read(suffix, data, encoding)
        except Unreadable as error:
            if str(error).startswith("it is scanned"):
                return Document("", [], [_SCANNED])
            if encoding or not _ENCODING_ADVICE.search(str(error)) or not (likely := likely_encoding(data)):
                raise
        document = await self._documents.read(suffix, data, likely)
        document.warnings.append(f"It names no encoding, and was read as {likely}.")
        return document

    async def read_exported(self, name: str, data: bytes, media_type: str, text: str | None) -> Contents:
        if text is None or media_type not in _MEDIA_TYPES.values() or len(text) > MOST_CHARACTERS:
            return await self.read(name, data, media_type, exported=True)
        return Contents("file", media_type, data, estimate_tokens(text), text)

    async def close(self) -> None:
        await self._pictures.close()
        await self._documents.close()


def is_picture(data: bytes) -> bool:
    return bool(_PICTURE_START.match(data))


def clean_name(given: str) -> str:
    """Without folders, and without characters that cannot be seen, such as those which reverse the writing."""
    name = unicodedata.normalize("NFC", storable(given[-1000:])).replace("\\", "/").rpartition("/")[2]
    name = "".join(each for each in " ".join(name.split()) if each.isprintable()).strip()
    return (name if len(name) <= _LONGEST_NAME else f"{name[: _LONGEST_NAME - 21]}…{name[-20:]}") or "file"


def name_to_save_as(name: str, media_type: str) -> str:
    """With an ending that fits what it holds: a HEIC photo has become a JPEG, and "x.exe" may have been a PDF."""
    suffix = PurePosixPath(name).suffix.lower()
    fitting = {"image/jpeg": (".jpg", ".jpeg"), "image/png": (".png",), "text/plain": (".txt", *_READ_AS_TEXT)}.get(
        media_type, [ending for ending, kind in _MEDIA_TYPES.items() if kind == media_type]
    )
    if suffix in fitting:
        return name
    return (name[: -len(suffix)] if suffix in _PICTURE_ENDINGS else name) + fitting[0]


def _suffix(name: str, data: bytes, media_type: str) -> str:
    suffix = PurePosixPath(name).suffix.lower()
    if data.startswith(b"%PDF-"):
        return ".pdf"
    if suffix in _MEDIA_TYPES:
        return suffix
    if suffix in _READ_AS_TEXT:
        return ".txt"
    if suffix in _PICTURE_ENDINGS:
        raise Unreadable("it is not a picture, although its name says so.")
    if ending := _ENDINGS.get(media_type.partition(";")[0].strip().lower()):
        return ending
    raise Refusal("unsupported_file", f"{name}: this kind of file cannot be read. {_TAKEN}")


def _text_of(document: Document) -> str:
    text = "\n\n".join(filter(None, _paragraphs(document)))
    if len(text) > MOST_CHARACTERS:
        raise Unreadable(f"it is too long, with over {MOST_CHARACTERS:,} characters of text. Send a part of it.")
    return text


def _paragraphs(document: Document) -> Iterator[str]:
    # First, so that they are read even if the text is cut.
    yield from (f"[{_ENCODING_ADVICE.sub('', warning).strip()}]" for warning in document.warnings)
    headings, page = list[str](), None
    if document.title and not any(document.title in each.headings for each in document.sections):
        yield f"# {document.title}"
    for section in document.sections:
        if section.page and section.page != page:
            yield f"[Page {section.page}]"
        for level, heading in enumerate(section.headings, 1):
            if section.headings[:level] != headings[:level]:
                yield f"{'#' * level} {heading}"
        headings, page = section.headings, section.page
        yield "\n".join(filter(None, [section.text, *map(row_text, section.rows)]))
    # Unlike in the knowledge base, the file is its reader's own.
    yield from (f"[Speaker notes of page {slide}]\n{text}" for slide, text in document.speaker_notes)
