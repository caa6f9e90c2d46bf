"""The metrics of one run, all taken when it has ended."""

import time
from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any

from ..infra import metrics
from ..memory.recall.passages import is_speech
from ..memory.recall.words import terms
from .commit import Commit
from .lease import Lease

# How much of each text is looked at in judging a recall.
_JUDGED_CHARS = 2000


class Meter:
    def __init__(self, lease: Lease) -> None:
        self._asked = asked = lease.invocation.get("message")
        # The message's own time, so that a wait for Postgres or for another node to take over counts too.
        self._began = datetime.fromisoformat(asked["at"]).timestamp() if asked else time.time()
        # Judging costs more than all else here, so it is done for one run in sixteen. An id's last digit is random.
        self._judged = lease.run.endswith("0")

    def ended(self, state: Mapping[str, Any], commit: Commit, first_words_at: float | None) -> None:
        status = commit["status"]
        metrics.RUNS.labels(status).inc()
        if "interrupt" in commit:
            metrics.INTERRUPTS.labels(commit["interrupt"]["kind"]).inc()
        if status in ("completed", "waiting"):
            metrics.TURN.observe(max(0, time.time() - self._began))
        # A run that is stopped while the model is silent counts with the time that its user put up with.
        if first_words_at:
            metrics.FIRST_TOKEN.observe(max(0, first_words_at - self._began))

        found = state["known"].memories if state.get("known") else None
        if found is None or self._asked is None or self._asked["role"] != "user":
            return
        metrics.RECALLS.labels("yes" if found.items else "no").inc()
        if self._judged and found.items and status == "completed":
            said = [each["content"] for each in commit["messages"] if each["role"] == "assistant" and is_speech(each)]
            used = uses_a_memory(self._asked["content"], " ".join(said), (item.text for item in found.items))
            metrics.RECALLS_JUDGED.labels("yes" if used else "no").inc()


def uses_a_memory(question: str, reply: str, memories: Iterable[str]) -> bool:
    """Whether the reply has a word, or a pair of Chinese characters, that a memory has and the question lacks."""
    new = {term for term in terms(reply[:_JUDGED_CHARS]) if len(term) > 1} - set(terms(question[:_JUDGED_CHARS]))
    return any(not new.isdisjoint(terms(text[:_JUDGED_CHARS])) for text in memories)
