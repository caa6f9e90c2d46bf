"""Small but real PDF and DOCX files, written byte by byte, and what the agent would read of a file."""

import asyncio
import io
import zipfile
import zlib

import pptx

from scrubjay.knowledge.chunks import chunks_of
from scrubjay.knowledge.formats.child import read

PICTURE = b"q 500 0 0 700 0 0 cm BI /W 1 /H 1 /BPC 8 /CS /G ID \x80 EI Q"


def passages_of(suffix, content):
    """The texts of a file's passages."""
    document = read(suffix, content.encode() if isinstance(content, str) else content, None)
    return [chunk["text"] for chunk in asyncio.run(chunks_of(document, document.title))]


def page(text, x=50, y=700):
    return b"BT /F 12 Tf %d %d Td (%s) Tj ET " % (x, y, text.encode())


def stream(content, keys=b""):
    packed = zlib.compress(content, 1)
    return b"<< %s /Filter /FlateDecode /Length %d >>\nstream\n%s\nendstream" % (keys, len(packed), packed)


def pdf(*pages, encrypted=False, forms=0):
    """Each page is a content stream. With `forms`, /X draws a form that draws the next ten times, that many deep."""
    first_form = 4 + 2 * len(pages)
    kids = b" ".join(b"%d 0 R" % (4 + 2 * number) for number in range(len(pages)))
    objects = [
        b"<< /Type /Catalog /Pages 2 0 R >>",
        b"<< /Type /Pages /Kids [%s] /Count %d >>" % (kids, len(pages)),
        b"<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica >>",
    ]
    resources = b"/Resources << /Font << /F 3 0 R >> /XObject << /X %d 0 R >> >>"
    for content in pages:
        keys = b"/Type /Page /Parent 2 0 R /MediaBox [0 0 612 792] /Contents %d 0 R" % (len(objects) + 2)
        objects += [b"<< %s %s >>" % (keys, resources % first_form), stream(content)]
    for depth in range(1, forms + 1):
        keys = b"/Subtype /Form /BBox [0 0 612 792] " + resources % (first_form + depth)
        objects.append(stream(b"/X Do " * 10 if depth < forms else page("again"), keys))
    lock = b"/ID [<00><00>] /Encrypt << /Filter /Standard /V 1 /R 2 /P -4 /O <%s> /U <%s> >>" % (b"ab" * 32, b"cd" * 32)
    file, table = b"%PDF-1.4\n", b"xref\n0 %d\n0000000000 65535 f \n" % (len(objects) + 1)
    for number, body in enumerate(objects, 1):
        table += b"%010d 00000 n \n" % len(file)
        file += b"%d 0 obj\n%s\nendobj\n" % (number, body)
    trailer = b"trailer\n<< /Size %d /Root 1 0 R %s >>\n" % (len(objects) + 1, lock if encrypted else b"")
    return file + table + trailer + b"startxref\n%d\n%%%%EOF\n" % len(file)


def paragraph(text, style="Normal"):
    return f'<w:p><w:pPr><w:pStyle w:val="{style}"/></w:pPr><w:r><w:t>{text}</w:t></w:r></w:p>'


def run(text, style=""):
    return f'<w:r><w:rPr>{style}</w:rPr><w:t xml:space="preserve">{text}</w:t></w:r>'


def docx(*blocks, picture=False, **parts):
    """Styles 1 and 2 are headings, under the ids that a Chinese Word gives them. `parts` go by their root's name."""
    space = 'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main"'
    space += ' xmlns:w14="http://schemas.microsoft.com/office/word/2010/wordml"'
    styles = "".join(
        f'<w:style w:type="paragraph" w:styleId="{level}"><w:name w:val="heading {level}"/></w:style>' for level in "12"
    )
    parts |= {"document": f"<w:body>{''.join(blocks)}</w:body>", "styles": styles}
    files = {f"word/{name}.xml": f"<w:{name} {space}>{xml}</w:{name}>" for name, xml in parts.items()}
    return zipped(files | ({"word/media/image1.png": b"\x89PNG"} if picture else {}))


def slide_with_notes(title, notes):
    deck = pptx.Presentation()
    slide = deck.slides.add_slide(deck.slide_layouts[0])
    slide.shapes.title.text, slide.notes_slide.notes_text_frame.text = title, notes
    deck.save(saved := io.BytesIO())
    return saved.getvalue()


def zipped(files):
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return packed.getvalue()
