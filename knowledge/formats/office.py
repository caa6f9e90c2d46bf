"""Word documents and PowerPoint decks."""

import itertools
import re
from collections.abc import Iterable
from html import escape

import anydoc

from .document import Document, Section, Unreadable, listed, with_symbols_named
from .marks import CHECKED, UNCHECKED, UNKNOWN_SYMBOL, lowered, raised, symbols
from .outline import outline, parsed
from .package import Element, Package, is_on, made, value

_LIST_TYPES = {"decimal": "1", "lower_alpha": "a", "upper_alpha": "A", "lower_roman": "i", "upper_roman": "I"}
# The converter does not say where a slide ends, so each gets a last text box that holds this and its number.
_SLIDE_END = "\U0010fffd"
_DRAWING = "{http://schemas.openxmlformats.org/drawingml/2006/main}"


def read_docx(data: bytes) -> Document:
    package = Package(data, "docx")
    styles = {
        value(style, "styleId"): style.find("{*}rPr")
        for name in package.names("word/styles.xml")
        for style in package.part(name).iterfind("{*}style")
    }
    for name in (name for part in ("document", "footnotes", "endnotes") for name in package.names(f"word/{part}")):
        for run in list(package.part(name).iter("{*}r")):
            _spell_out_word_run(run, styles)
    tabbed = [line for name in package.names("word/document") for line in _mark_tabbed_columns(package.part(name))]
    converted = package.converted()
    document = outline(parsed(_Html(converted).blocks(converted.blocks)).body)
    if tabbed:
        document.warnings.append(f"Columns that are lined up with tabs may have slipped, so check “{tabbed[0]}”.")
    if any(package.part(name).find(".//{*}altChunk") is not None for name in package.names("word/document")):
        document.warnings.append("It embeds a web page or another file, which may be missing. Save it again in Word.")
    if package.has_pictures and not document.sections:
        raise Unreadable("it is scanned: it holds pictures, and no text. Run it through OCR first.")
    return with_symbols_named(document)


def _mark_tabbed_columns(root: Element) -> list[str]:
    """Puts a bar for each tab in lines that make a table, and returns the first line of each such table."""

    def line(paragraph: Element) -> str:
        parts = (each for each in paragraph.iterfind("{*}r/{*}*") if each.tag.endswith(("}t", "}tab")))
        return "".join("\t" if each.tag.endswith("}tab") else each.text or "" for each in parts).strip()

    firsts = []
    for is_table, group in itertools.groupby(root.iter("{*}p"), lambda each: line(each).count("\t") > 1):
        if is_table and len(rows := list(group)) > 1:
            firsts.append(" ".join(line(rows[0]).split()))
            for tab in (tab for row in rows for tab in row.findall("{*}r/{*}tab")):
                tab.getparent().replace(tab, made(tab, "t", " | "))
    return firsts


def _spell_out_word_run(run: Element, styles: dict[str | None, Element]) -> None:
    paragraph = next(run.iterancestors("{*}p"), run)
    named = (value(run.find("{*}rPr/{*}rStyle")), value(paragraph.find("{*}pPr/{*}pStyle")))
    layers = [each for each in (run.find("{*}rPr"), *map(styles.get, named)) if each is not None]

    def setting(name: str) -> Element:
        return next((found for layer in layers if (found := layer.find("{*}" + name)) is not None), None)

    hidden, font = is_on(setting("vanish")), value(setting("rFonts"), "ascii") or ""
    shift = {"superscript": raised, "subscript": lowered}.get(value(setting("vertAlign")) or "", str)
    # LibreOffice raises a digit by moving it. Longer text is moved only to line it up.
    if re.fullmatch(r"[1-9]\d*", value(setting("position")) or "") and _follows_lower_text(run):
        shift = raised
    for child in list(run):
        kind = child.tag.rpartition("}")[2] if isinstance(child.tag, str) else ""
        if kind == "t":
            text = symbols(font, child.text or "") or shift(child.text or "")
        elif kind == "sym":
            code = chr(int(value(child, "char") or "F0FF", 16))
            text = symbols(value(child, "font") or "", code) or (
                UNKNOWN_SYMBOL if "\ue000" <= code <= "\uf8ff" else code
            )
        elif kind == "noBreakHyphen":
            text = "-"
        else:
            if kind == "fldChar" and not hidden and (box := child.find("{*}ffData/{*}checkBox")) is not None:
                state = box.find("{*}checked") if box.find("{*}checked") is not None else box.find("{*}default")
                run.addprevious(shown := made(run, "r"))
                shown.append(made(run, "t", CHECKED if is_on(state) else UNCHECKED))
            continue
        run.replace(child, made(run, "t", "" if hidden else text))
    # A ticked content control is drawn as ☒, which in a text would read as "no".
    for control in run.iterancestors("{*}sdt"):
        if (box := control.find("{*}sdtPr/{*}checkbox")) is not None:
            for shown in run.iterfind("{*}t"):
                shown.text = CHECKED if is_on(box.find("{*}checked")) else UNCHECKED


def _follows_lower_text(run: Element) -> bool:
    before = next(run.itersiblings("{*}r", preceding=True), None)
    return len(run.findtext("{*}t") or "") <= 3 and before is not None and before.find("{*}rPr/{*}position") is None


def read_pptx(data: bytes) -> Document:
    package, main = Package(data, "pptx"), "ppt/presentation.xml"
    hidden, pictured, notes = [], set(), []
    for number, entry in enumerate(package.part(main).findall("{*}sldIdLst/{*}sldId"), 1):
        slide = package.part(name := package.target(main, entry) or "")
        if slide.get("show") in ("0", "false"):
            hidden.append(number)
            entry.getparent().remove(entry)
            continue
        if slide.find(".//{*}pic") is not None:
            pictured.add(number)
        if text := _take_speaker_notes(package, name):
            notes.append((number, text))
        for group in list(slide.iter("{*}spTree", "{*}grpSp")):
            _put_in_reading_order(group)
        _end_slide(slide.find("{*}cSld/{*}spTree"), number)
    for name in package.names("ppt/slides/"):
        for run in package.part(name).iter(f"{_DRAWING}r"):
            if (style := run.find("{*}rPr")) is not None and (text := run.find("{*}t")) is not None:
                shift = float(style.get("baseline", "0").rstrip("%"))
                font = "".join(each.get("typeface", "") for each in style.iterfind("{*}latin"))
                plain = text.text or ""
                text.text = symbols(font, plain) or (raised if shift > 0 else lowered if shift < 0 else str)(plain)
    document = _slides(package.converted())
    document.speaker_notes = notes
    if pictured and not document.sections:
        raise Unreadable("its slides are pictures, without text. Run it through OCR first.")
    if wordless := sorted(pictured - {section.page for section in document.sections}):
        document.warnings.append(f"Slides that are only pictures cannot be searched: {listed(wordless)}.")
    if hidden:
        document.warnings.append(f"Hidden slides were left out: {listed(hidden)}.")
    return with_symbols_named(document)


def _take_speaker_notes(package: Package, slide: str) -> str:
    """Removes their text from the package, so that the converter cannot mix it with the slide's."""
    lines = []
    for notes in map(package.part, package.related(slide, "notesSlide")):
        for paragraph in list(notes.iter(f"{_DRAWING}p")):
            # Not its fields, which hold the slide's number or a date.
            runs = paragraph.iterchildren("{*}r", "{*}br")
            lines.append("".join(run.findtext("{*}t", "\n") for run in runs))
            paragraph.clear()
    return "\n".join(filter(str.strip, lines))


def _put_in_reading_order(group: Element) -> None:
    """Boxes are stored in the order in which they were added. Each must follow those above it and to its left."""
    areas: dict[Element, tuple[int, int, int, int]] = {}
    for shape in group:
        frame = next(shape.iter("{*}xfrm"), None)
        if frame is not None and len(frame) > 1 and shape.find(".//{*}t") is not None:
            x, y = int(frame[0].get("x", 0)), int(frame[0].get("y", 0))
            areas[shape] = x, y, x + int(frame[1].get("cx", 0)), y + int(frame[1].get("cy", 0))

    def place(shape: Element) -> None:
        left, top, right, bottom = areas.pop(shape)
        for other, (other_left, other_top, other_right, other_bottom) in list(areas.items()):
            above = other_bottom < (top + bottom) / 2 and other_left < right and left < other_right
            beside = other_right < (left + right) / 2 and other_top < bottom and top < other_bottom
            if other in areas and ((above and other_top < top) or (beside and other_left < left)):
                place(other)
        group.append(shape)

    while areas:
        place(next(iter(areas)))


def _end_slide(shapes: Element, number: int) -> None:
    shapes.append(inner := made(shapes, "sp"))
    inner.append(inner := made(shapes, "txBody"))
    for name in ("p", "r", "t"):
        inner.append(inner := inner.makeelement(_DRAWING + name))
    inner.text = f"{_SLIDE_END}{number}"


def _slides(converted: anydoc.Document) -> Document:
    html, slides = _Html(converted), dict[int, list[str]]()
    content: list[str] = []
    for block in converted.blocks:
        text = html.blocks([block])
        if end := re.search(rf"{_SLIDE_END}(\d+)", text):
            slides[int(end[1])], content = content, []
        else:
            # The title names the whole slide, wherever its box comes in the order.
            content.insert(0 if block.kind == "heading" else len(content), text)
    document = Document("", [])
    for page, parts in slides.items():
        slide = outline(parsed("".join(parts)).body)
        document.sections += [section._replace(page=page) for section in slide.sections]
        document.warnings += slide.warnings
    first = next(iter(document.sections), Section([], None, ""))
    document.title = first.headings[0] if first.page == 1 and first.headings else ""
    return document


class _Html:
    """The converter's blocks as the HTML that Markdown would give, with the merged cells that Markdown lacks."""

    def __init__(self, document: anydoc.Document) -> None:
        self._notes = {note.id: note.blocks for note in document.notes}

    def blocks(self, blocks: Iterable[anydoc.Block] | None) -> str:
        return "".join(map(self._block, blocks or ()))

    def _block(self, block: anydoc.Block) -> str:
        if block.table:
            return self._table(block.table)
        if block.list:
            items = "".join(
                f'<li data-marker="{escape(item.marker_label or "")}">{self.blocks(item.blocks)}</li>'
                for item in block.list.items
            )
            kind = _LIST_TYPES.get(block.list.marker)
            return f'<ol type="{kind}" start="{block.list.start}">{items}</ol>' if kind else f"<ul>{items}</ul>"
        if block.text is not None:
            return f"<pre>{escape(block.text)}</pre>"
        tag = f"h{block.level}" if block.kind == "heading" else "p"
        return self.blocks(block.blocks) or f"<{tag}>{self._inlines(block.content)}</{tag}>"

    def _table(self, table: anydoc.Table) -> str:
        # The converter's `header_rows` is partly a guess. A first row that is all bold is a surer sign.
        grid = [[slot.cell for slot in row if slot.cell] for row in table.grid]
        rows = []
        for at, cells in enumerate(grid):
            tag = "th" if not at and _is_bold(cells) and not _is_bold(grid[-1]) else "td"
            spans = (f'<{tag} colspan="{cell.col_span}" rowspan="{cell.row_span}">' for cell in cells)
            rows.append(
                "<tr>" + "".join(span + self.blocks(cell.blocks) for span, cell in zip(spans, cells, strict=True))
            )
        return f"<table>{''.join(rows)}</table>"

    def _inlines(self, inlines: list[anydoc.Inline] | None) -> str:
        return "".join(map(self._inline, inlines or ()))

    def _inline(self, inline: anydoc.Inline) -> str:
        match inline.kind:
            case "link" if inline.target and inline.target.kind != "anchor":
                return f'<a href="{escape(inline.target.value)}">{self._inlines(inline.content)}</a>'
            case "image":
                return f'<img alt="{escape(inline.alt or "")}">'
            case "line_break":
                return "<br>"
            case "checkbox":
                return CHECKED if inline.checked else UNCHECKED
            case "note_ref":
                # A footnote goes where it is cited, or a passage would give the rule without its exception.
                note = " ".join(
                    self._inlines(block.content) or self._block(block)
                    for block in self._notes.pop(inline.note_id or "", [])
                )
                return f" [{note.strip()}]" if note else ""
        text = escape(inline.text or "") + self._inlines(inline.content)
        return f"<s>{text}</s>" if inline.style and inline.style.strike else text


def _is_bold(cells: list[anydoc.Cell]) -> bool:
    inlines = [inline for cell in cells for block in cell.blocks for inline in block.content or ()]
    bold = [inline.style.bold for inline in inlines if inline.style and (inline.text or "").strip()]
    return bool(bold) and all(bold)
