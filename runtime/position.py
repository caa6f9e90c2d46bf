"""A reader's place in a run, which is also the id of the last event that it got."""

import re
from dataclasses import dataclass
from typing import Self

from ..infra.errors import Refusal
from ..nodes.events import Event, MessageReset
from .log import ENDINGS
from .streams import Span

# The epoch of the events that are rebuilt from Postgres once a run has ended. No owner's is later.
STORED = 999_999

Batch = list[tuple[str, Event]]

_ID = re.compile(r"(?P<run>[0-9a-f]{1,32})\.(?:end|(?P<epoch>\d{1,6})\.(?P<count>\d{1,9})\.(?P<messages>\d{1,4}))")


@dataclass
class Position:
    run: str
    # Epoch 0 is nowhere: the reader has no text, or is part-way through dropping it.
    epoch: int = 0
    count: int = 0
    # How many of the run's numbered messages the reader may hold text or calls of.
    messages: int = 0
    greeted: bool = False
    ended: bool = False

    @classmethod
    def parse(cls, event_id: str) -> Self:
        if not (match := _ID.fullmatch(event_id)):
            raise Refusal("invalid_request", "Last-Event-ID is not the id of an event.")
        if match["epoch"] is None:
            return cls(match["run"], greeted=True, ended=True)
        return cls(match["run"], int(match["epoch"]), int(match["count"]), int(match["messages"]), greeted=True)

    def advance(self, span: Span) -> Batch:
        """The events that take the reader to the end of this span. None, if it is older or leaves a gap."""
        batch: Batch = []
        if span.epoch == self.epoch == STORED and self.count >= len(span.events):
            self.epoch = 0  # a place past the run's end, which we never gave out
        if span.epoch > self.epoch and span.start == 0 and span.events:
            for number in range(1, self.messages + 1):
                reset = MessageReset(event="reset", message_id=f"{self.run}-{number}")
                batch.append((f"{self.run}.0.{number}.{self.messages}", reset))
            self.epoch, self.count, self.messages = span.epoch, 0, 0
        elif span.epoch != self.epoch or span.start > self.count:
            return batch
        for event in span.events[self.count - span.start :]:
            self.count += 1
            if event["event"] == "run" and self.greeted:
                continue
            self.greeted = True
            if message_id := event.get("message_id"):
                self.messages = max(self.messages, int(message_id.rpartition("-")[2]))
            self.ended = event["event"] in ENDINGS
            place = "end" if self.ended else f"{self.epoch}.{self.count}.{self.messages}"
            batch.append((f"{self.run}.{place}", event))
        return batch
