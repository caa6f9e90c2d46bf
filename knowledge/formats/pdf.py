"""A PDF's text, page by page."""

import re
import unicodedata
from contextlib import closing

import pypdfium2
from pypdfium2.raw import FPDF_ERR_PASSWORD, FPDF_ERR_SECURITY, FPDF_PAGEOBJ_IMAGE, FPDF_PAGEOBJ_PATH

from .document import Document, Section, Unreadable, brief_step, check_length

_MOST_PAGES = 5000
# A scan may bear a page number or a scanner's stamp.
_STAMP_CHARACTERS = 30
# Glyphs whose font does not say what they mean. A few are bullets and symbols.
_UNMAPPED = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ue000-\uf8ff\ufffd\uffff]")
# Ligatures, and the radicals that fonts put in place of the characters that look the same.
_LOOK_ALIKES = re.compile("[\ufb00-\ufb06\u2e80-\u2fdf\uf900-\ufaff]")
# A short line is a heading, not a wrapped one.
_WRAPPED_CHINESE = re.compile("(?<=.{12}[\u4e00-\u9fff，、])\n(?=[\u4e00-\u9fff])")


def read_pdf(data: bytes) -> Document:
    try:
        pdf = pypdfium2.PdfDocument(data)
    except pypdfium2.PdfiumError as error:
        if error.err_code in (FPDF_ERR_PASSWORD, FPDF_ERR_SECURITY):
            raise Unreadable("it is encrypted. Save a copy without the password.") from None
        raise Unreadable("it is damaged, or not a PDF.") from None
    with closing(pdf):
        if len(pdf) > _MOST_PAGES:
            raise Unreadable(f"it is too large, with over {_MOST_PAGES:,} pages. Split it.")
        sections, scanned, characters = [], [], 0
        for number in range(1, len(pdf) + 1):
            text, pictured = _read_page(pdf, number)
            check_length(characters := characters + len(text))
            if pictured:
                scanned.append(number)
            if text:
                sections.append(Section([], number, text))
        if len(scanned) == len(pdf) or (scanned and all(section.page in scanned for section in sections)):
            raise Unreadable("it is scanned: its pages are pictures, without text. Run it through OCR first.")
        pages = ", ".join(map(str, scanned[:20])) + (" and more" if len(scanned) > 20 else "")
        warning = f"Pages that are only pictures cannot be searched: {pages}." if scanned else None
        # The title in a PDF's metadata is too often a template's or a printer driver's.
        return Document("", sections, warning)


def _read_page(pdf: pypdfium2.PdfDocument, number: int) -> tuple[str, bool]:
    """The page's text, and whether it is a picture of a page."""
    with brief_step(), closing(pdf[number - 1]) as page:
        raw = page.get_textpage().get_text_range().replace("\r\n", "\n")
        # PDFium's marks for a hyphen at a line's end.
        text, unmapped = _UNMAPPED.subn(" ", raw.replace("\ufffe", "").replace("\x02", ""))
        if unmapped > 10 and unmapped * 4 > len("".join(raw.split())):
            raise Unreadable(f"its text is garbled on page {number}, whose fonts name no characters. Use OCR on it.")
        text = _LOOK_ALIKES.sub(lambda found: unicodedata.normalize("NFKC", found[0]), text)
        text = _WRAPPED_CHINESE.sub("", text).strip()
        drawn = page.get_objects([FPDF_PAGEOBJ_IMAGE] if text else [FPDF_PAGEOBJ_IMAGE, FPDF_PAGEOBJ_PATH])
        return text, len(text.encode()) < _STAMP_CHARACTERS and any(True for _ in drawn)
