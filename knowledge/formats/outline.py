"""From an HTML tree to its text, section by section."""

import re
import unicodedata

from selectolax.lexbor import LexborHTMLParser, LexborNode

from .document import Document, Section

# What is merely `hidden` stays, since help centres fold their answers away like that.
_NOT_CONTENT = (
    "script, style, template, noscript, svg, iframe, select, nav, body > footer, [role=navigation], [role=contentinfo],"
    " a.headerlink"
)
_BLOCKS = re.compile(
    "address|article|aside|blockquote|br|d[dlt]|details|div|fig.*|[ou]l|p|section|summary|t(able|r|d|h)|hr"
)
_HEADING = re.compile("h[1-6]")
_LONGEST_HEADING = 200


def outline(page: LexborHTMLParser, title: str = "") -> Document:
    for node in reversed(page.css(_NOT_CONTENT)):
        node.decompose()
    root = page.css_first("main") or page.body
    named = (root and root.css_first("h1")) or page.css_first("title")
    title = title or (_one_line(named) if named else "")
    walk = _Walk()
    if root:
        walk.through(root)
    return Document(title[:_LONGEST_HEADING], walk.sections)


class _Walk:
    def __init__(self) -> None:
        self.sections: list[Section] = []
        self._headings: dict[str, str] = {}
        self._pieces: list[str] = []

    def through(self, root: LexborNode) -> None:
        # A stack of nodes and of the text that closes them, since pages nest deeper than Python recurses.
        stack: list[LexborNode | str] = [root]
        while stack:
            node = stack.pop()
            if isinstance(node, str):
                self._pieces.append(node)
            elif node.is_text_node:
                self._pieces.append(re.sub(r"\s+", " ", unicodedata.normalize("NFC", node.text_content or "")))
            elif node.is_element_node and (closing := self._open(node)) is not None:
                stack += [closing, *reversed(list(node.iter(include_text=True)))]
        self._close_section("h0")

    def _open(self, node: LexborNode) -> str | None:
        """Returns what follows the element's children, or None if it has dealt with them."""
        tag = node.tag or ""
        if _HEADING.fullmatch(tag) and 0 < len(heading := _one_line(node)) <= _LONGEST_HEADING:
            self._close_section(tag)
            self._headings = {level: text for level, text in self._headings.items() if level < tag} | {tag: heading}
            return None
        if tag == "pre":
            # No-break spaces carry the indentation past the tidying of lines.
            self._pieces.append("\n" + node.text().replace(" ", "\xa0") + "\n")
            return None
        if tag == "table" and (rows := _labelled_rows(node)):
            self._pieces.append("\n" + "\n".join(rows) + "\n")
            return None
        if tag == "a":
            link = node.attributes.get("href") or ""
            return f" ({link})" if link.startswith(("http://", "https://", "mailto:")) and link != node.text() else ""
        if tag == "li":
            self._pieces.append("\n- ")
            return "\n"
        if tag in ("td", "th"):
            return " | "
        if _BLOCKS.fullmatch(tag) or _HEADING.fullmatch(tag):
            self._pieces.append("" if self._pieces[-1:] == ["\n- "] else "\n")
            return "\n"
        return ""

    def _close_section(self, next_level: str) -> None:
        lines = (re.sub(" +", " ", line).strip(" |") for line in "".join(self._pieces).split("\n"))
        text = "\n".join(line for line in lines if line.strip("- ")).replace("\xa0", " ")
        headings = list(self._headings.values())
        # A heading with nothing under it may be the whole message.
        if not text and headings and max(self._headings) >= next_level:
            text = headings[-1]
        if text:
            self.sections.append(Section(headings, None, text))
        self._pieces = []


def _labelled_rows(table: LexborNode) -> list[str] | None:
    """Each cell under its column's name, so that a row makes sense wherever a long table is cut."""
    if table.css_first("td table, td a, caption, h1, h2, h3, [rowspan], [colspan]"):
        return None
    rows = [[cell for cell in row.iter() if cell.tag in ("td", "th")] for row in table.css("tr")]
    if len(rows) < 2 or any(len(row) != len(rows[0]) for row in rows):
        return None
    names, *body = ([" ".join(cell.text(separator=" ").split()) for cell in row] for row in rows)
    if any(cell.tag == "td" for cell in rows[0]):
        return [" | ".join(row) for row in (names, *body)]
    return [
        "; ".join(f"{name}: {cell}" if name else cell for name, cell in zip(names, row, strict=True)) for row in body
    ]


def _one_line(node: LexborNode) -> str:
    return " ".join(unicodedata.normalize("NFC", node.text()).split())
