"""The knowledge base: documents that every user's agent can search and cite."""

from .knowledge import Knowledge, open_knowledge
from .search import Passage

__all__ = ["Knowledge", "Passage", "open_knowledge"]
