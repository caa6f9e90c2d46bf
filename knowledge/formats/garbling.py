"""Telling text that went through a wrong encoding, now or before it was saved."""

import re

from ftfy.badness import BADNESS_RE

from ...infra.text import HAN
from .document import Document, Unreadable

# Marks of bytes that a decoder gave up on, the same marks read as GBK, and what no text file holds.
_LOST = re.compile("[\ufffd\x00-\x08\x0e-\x19\x80-\x9f]|锟斤拷")
_HAN_RUN = re.compile(r"[^\x00-\x7f]{12,60}")


def check_legible(document: Document) -> None:
    for section in document.sections:
        text = "\n".join([document.title, *section.headings, section.text])
        if found := _LOST.search(text) or _misread_as_western(text) or _misread_as_gbk(text):
            sample = " ".join(text[max(found.start() - 10, 0) : found.start() + 20].split())
            place = f" on page {section.page}" if section.page else ""
            raise Unreadable(
                f"its text is garbled{place}, as in {sample!r}. It was read or once saved in the wrong encoding: "
                "name the right one with --encoding, or export it again."
            )


def _misread_as_western(text: str) -> re.Match[str] | None:
    """As in "donâ€™t". A lone oddity among many sound accents or symbols is let through."""
    unusual = len(text) - len(text.encode("ascii", "ignore")) - len(HAN.findall(text))
    found = list(BADNESS_RE.finditer(text)) if unusual else []
    return found[0] if found and len(found) * 15 >= unusual else None


def _misread_as_gbk(text: str) -> re.Match[str] | None:
    """As in "鏀跨瓥". Undoing the mistake gives Chinese again, which it does not for real Chinese."""
    for run in _HAN_RUN.finditer(text):
        recovered = len(HAN.findall(run[0].encode("gb18030", "ignore").decode("utf-8", "ignore")))
        if recovered >= 7 and recovered * 3 >= len(run[0]) * 2 * 0.75:
            return run
    return None
