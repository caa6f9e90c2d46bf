"""The process that parses documents."""

import pkgutil

from ...infra.children import Json, serve
from .document import Document, Unreadable, check_length
from .garbling import check_legible

# Each module is imported when its first file comes, so that a folder of Markdown waits for no other parser.
_BINARY = {
    ".pdf": "pdf:read_pdf",
    ".docx": "office:read_docx",
    ".pptx": "office:read_pptx",
    ".xlsx": "sheets:read_xlsx",
}
_TEXT = {
    ".md": "markdown:read_markdown",
    ".markdown": "markdown:read_markdown",
    ".txt": "markdown:read_text",
    ".html": "webpage:read_html",
    ".htm": "webpage:read_html",
    ".csv": "sheets:read_csv",
    ".tsv": "sheets:read_csv",
}


def read(suffix: str, data: bytes, encoding: str | None) -> Document:
    if not data:
        raise Unreadable("it is empty.")
    reader = pkgutil.resolve_name(f"{__package__}.{(_BINARY | _TEXT)[suffix]}")
    document: Document = reader(data) if suffix in _BINARY else reader(data, encoding)
    texts = [section.all_text() for section in document.sections]
    if not any(character.isalnum() for text in texts for character in text):
        raise Unreadable(" ".join(["it is empty: it holds no text.", *document.warnings]))
    headings = [name for section in document.sections for name in section.headings]
    check_length(sum(map(len, [*texts, *headings, *(text for _, text in document.speaker_notes)])))
    check_legible(document)
    return document


def _answer(request: Json, data: bytes) -> Json:
    document = read(request["suffix"], data, request["encoding"])
    sections = [
        [*start, [[list(map(list, cells)), alone] for cells, alone in rows]] for *start, rows in document.sections
    ]
    return vars(document) | {"sections": sections, "speaker_notes": list(map(list, document.speaker_notes))}


if __name__ == "__main__":
    serve(_answer)
