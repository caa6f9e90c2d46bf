"""Reading Markdown, text, HTML, PDF and DOCX. The parsers are imported only in the process that runs them."""

from .document import SUFFIXES, Document, Section, Unreadable
from .reader import DocumentReader

__all__ = ["SUFFIXES", "Document", "DocumentReader", "Section", "Unreadable"]
