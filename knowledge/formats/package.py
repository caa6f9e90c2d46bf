"""An Office file, which is a ZIP archive of XML parts, on its way to the converter.

The converter, anydoc, leaves out some things that change what a text says: that it is raised, hidden or a symbol. So
each format's reader first rewrites those in the XML as plain characters.
"""

import io
import posixpath
import zipfile
from collections.abc import Iterable
from typing import Any, Literal

import anydoc
from lxml import etree  # pyright: ignore[reportAttributeAccessIssue]

from .document import Unreadable

# lxml has no type annotations.
Element = Any

_MOST_XML_BYTES = 40_000_000
_PARSER = etree.XMLParser(resolve_entities=False)


class Package:
    def __init__(self, data: bytes, kind: Literal["docx", "pptx", "xlsx"]) -> None:
        if data.startswith(b"\xd0\xcf\x11\xe0"):
            raise Unreadable(f"it is encrypted, or in Office's old format. Save it as .{kind} without a password.")
        self._kind: anydoc.Format = kind
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            # `zipfile` never unpacks more than an entry declares. Pictures are not unpacked at all.
            entries = [entry for entry in archive.infolist() if entry.filename.endswith((".xml", ".rels"))]
            if sum(entry.file_size for entry in entries) > _MOST_XML_BYTES:
                raise Unreadable(f"it is too large: it unpacks to over {_MOST_XML_BYTES // 10**6} MB of text.")
            # A picture stays as an empty part, so that the converter still tells where it stands.
            self._parts = dict.fromkeys(archive.namelist(), b"")
            self._parts |= {entry.filename: archive.read(entry) for entry in entries}
            self.has_pictures = any("/media/" in name for name in archive.namelist())
        self._trees: dict[str, Element] = {}

    def names(self, prefix: str) -> list[str]:
        return [name for name in self._parts if name.startswith(prefix) and name.endswith(".xml")]

    def part(self, name: str) -> Element:
        """Its root. What is changed there reaches the converter."""
        if name not in self._trees:
            self._trees[name] = etree.fromstring(self._parts[name], _PARSER)
        return self._trees[name]

    def target(self, part: str, element: Element) -> str | None:
        """The part or the web address to which an element of `part` refers."""
        wanted = next((value for key, value in element.items() if key.endswith("}id")), None)
        return next((_target(part, each) for each in self._relations(part) if each.get("Id") == wanted), None)

    def related(self, part: str, kind: str) -> list[str]:
        """The parts of one kind that belong to `part`."""
        targets = (_target(part, each) for each in self._relations(part) if each.get("Type", "").endswith(f"/{kind}"))
        return [name for name in targets if self._parts.get(name)]

    def _relations(self, part: str) -> Iterable[Element]:
        name = "{}/_rels/{}.rels".format(*posixpath.split(part))
        return self.part(name).iterfind("{*}Relationship") if name in self._parts else ()

    def converted(self) -> anydoc.Document:
        """The converter's blocks. Its Markdown would no longer say which cells are merged."""
        with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
            for name, content in self._parts.items():
                archive.writestr(
                    name, etree.tostring(self._trees[name], encoding="utf-8") if name in self._trees else content
                )
        try:
            return anydoc.to_document(packed.getvalue(), self._kind)
        except anydoc.ResourceLimitError:
            raise Unreadable("it is too large or too complex. Split it.") from None


def _target(part: str, relation: Element) -> str:
    if relation.get("TargetMode") == "External":
        return relation.get("Target")
    return posixpath.normpath(posixpath.join(posixpath.dirname(part), relation.get("Target"))).lstrip("/")


def value(element: Element, name: str = "val") -> str | None:
    """An attribute in the element's own namespace, as Word writes them."""
    return None if element is None else element.get(f"{element.tag.partition('}')[0]}}}{name}")


def made(like: Element, name: str, text: str | None = None) -> Element:
    """A new element in the namespace of another."""
    element = like.makeelement(f"{like.tag.partition('}')[0]}}}{name}")
    if text is not None:
        element.text = text
        element.set("{http://www.w3.org/XML/1998/namespace}space", "preserve")
    return element


def is_on(element: Element) -> bool:
    """Of a switch such as <strike/> or <w:vanish w:val="0"/>."""
    return element is not None and (element.get("val") or value(element)) not in ("0", "false", "off")
