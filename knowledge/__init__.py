"""The knowledge base: each agent's documents, which it can search and cite for any of its users."""

from .documents import Documents
from .knowledge import Knowledge, open_knowledge
from .search import Passage

__all__ = ["Documents", "Knowledge", "Passage", "open_knowledge"]
