"""Plain text, and the formats with headings. Markdown and DOCX become HTML, so one outline serves all three."""

import io
import re
import unicodedata
import zipfile

import mammoth
import webencodings
from markdown_it import MarkdownIt
from selectolax.lexbor import LexborHTMLParser

from .document import Document, Section, Unreadable, brief_step, check_length
from .outline import outline

_MOST_XML_BYTES = 40_000_000
_FRONT_MATTER = re.compile(r"\s*(---|\+\+\+)[ \t]*\n(\s*[\w-]+ *[:=].*?)\n\1[ \t]*(?:\n|$)", re.DOTALL)
_TITLE = re.compile(r"""^title *[:=] *["']?(.*?)["']?[ \t]*$""", re.MULTILINE)
# Chinese has no spaces, so a wrapped line must not gain one.
_WRAPPED_CHINESE = re.compile("(?<=[\u3001-\u9fff\uff01-\uff1f])\n(?=[\u3001-\u9fff\uff01-\uff1f])")
_MARKDOWN = MarkdownIt("commonmark").enable("table")


def read_text(data: bytes, encoding: str | None) -> Document:
    return Document("", [Section([], None, "\n".join(map(str.rstrip, _decoded(data, encoding).strip().splitlines())))])


def read_markdown(data: bytes, encoding: str | None) -> Document:
    text, title = _decoded(data, encoding), None
    check_length(len(text))
    if front := _FRONT_MATTER.match(text):
        text, title = text[front.end() :], _TITLE.search(front[2])
    html = _WRAPPED_CHINESE.sub("", _MARKDOWN.render(text))
    return outline(_parsed(html), title[1] if title else "")


def read_html(data: bytes, encoding: str | None) -> Document:
    return outline(_parsed(_decoded(data, encoding) if encoding else data))


def read_docx(data: bytes) -> Document:
    if data.startswith(b"\xd0\xcf\x11\xe0"):
        raise Unreadable("it is encrypted, or in Word's old format. Save it as .docx without a password.")
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        # `zipfile` never unpacks more than an entry declares. Pictures are not unpacked at all.
        parts = [part for part in archive.infolist() if "/media/" not in part.filename]
        pictured = len(parts) < len(archive.infolist())
    if sum(part.file_size for part in parts if part.filename.endswith((".xml", ".rels"))) > _MOST_XML_BYTES:
        raise Unreadable(f"it is too large: it unpacks to over {_MOST_XML_BYTES // 10**6} MB of text.")
    html = mammoth.convert_to_html(
        io.BytesIO(data),
        style_map="p[style-name='Title'] => h1:fresh",
        include_embedded_style_map=False,
        convert_image=lambda _: [],
    ).value
    document = outline(_parsed(html))
    if pictured and not document.sections:
        raise Unreadable("it is scanned: it holds pictures, and no text. Run it through OCR first.")
    return document


def _parsed(html: str | bytes) -> LexborHTMLParser:
    """Bytes are decoded as the page declares."""
    with brief_step():
        return LexborHTMLParser(html, encoding=True)


def _decoded(data: bytes, encoding: str | None) -> str:
    if not (named := webencodings.lookup(encoding or "utf-8")):
        raise Unreadable(f"{encoding!r} is not a known encoding. Try gb18030, big5 or windows-1252.")
    # Most legacy encodings accept UTF-8's bytes, and make nonsense of them. A byte order mark overrules them.
    if named.name != "utf-8" and not data.isascii() and data.decode("utf-8-sig", "ignore").encode() == data:
        raise Unreadable(f"it is UTF-8, not {encoding}. Add it without --encoding.")
    try:
        text, _ = webencodings.decode(data, named, errors="strict")
    except UnicodeDecodeError as error:
        line = error.object[: error.start].count(b"\n") + 1
        raise Unreadable(
            f"line {line} is not valid {encoding or 'UTF-8'}. Name the file's encoding, as in --encoding gb18030."
        ) from None
    return unicodedata.normalize("NFC", text.replace("\r\n", "\n").replace("\r", "\n").replace("\xa0", " "))
