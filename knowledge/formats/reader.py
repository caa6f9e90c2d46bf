"""Reading a document, in the process of child.py."""

from ...infra.children import Child
from .document import Document, Row, Section


class DocumentReader(Child):
    def __init__(self) -> None:
        super().__init__(f"{__package__}.child")

    async def read(self, suffix: str, data: bytes, encoding: str | None) -> Document:
        answer = await self.ask({"suffix": suffix, "encoding": encoding}, data)
        sections = [
            Section(headings, page, text, [Row(*row) for row in rows])
            for headings, page, text, rows in answer["sections"]
        ]
        notes = [(slide, text) for slide, text in answer["speaker_notes"]]
        return Document(answer["title"], sections, answer["warnings"], answer["url"], notes)
