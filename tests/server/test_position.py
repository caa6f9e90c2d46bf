import random

import pytest

from scrubjay.runtime.position import STORED, Position
from scrubjay.runtime.streams import Span

RUN = "abc"


def attempt(rng, epoch):
    events = [{"event": "run"}]
    for number in range(1, rng.randint(1, 4)):
        events += [
            {"event": "message", "message_id": f"{RUN}-{number}", "delta": f"<{epoch}.{number}.{piece}>"}
            for piece in range(rng.randint(1, 4))
        ]
    return events


def assemble(events):
    texts = {}
    for event in events:
        if event["event"] == "reset":
            texts.pop(event["message_id"], None)
        elif event["event"] == "message":
            texts[event["message_id"]] = texts.get(event["message_id"], "") + event["delta"]
    return texts


@pytest.mark.parametrize("seed", range(5))
def test_the_text_comes_out_right_wherever_a_reader_drops_and_whatever_it_is_offered(seed):
    rng = random.Random(seed)
    for _ in range(400):
        attempts = {epoch: attempt(rng, epoch) for epoch in (1, 2, 3)}
        attempts[3].append({"event": "done"})
        whole = [{"event": "message", "message_id": id, "delta": text} for id, text in assemble(attempts[3]).items()]
        attempts[STORED] = [{"event": "run"}, *whole, {"event": "done"}]
        heard, last_id = [], None
        while not (position := Position.parse(last_id) if last_id else Position(RUN)).ended:
            epoch = rng.choice(list(attempts))
            start = rng.choice([0, rng.randrange(len(attempts[epoch]))])
            piece = Span(epoch, start, attempts[epoch][start : start + rng.randint(1, 12)])
            batch = position.advance(Span(STORED, 0, attempts[STORED]) if epoch == STORED else piece)
            for event_id, event in batch[: rng.randint(0, 6)]:
                heard.append(event)
                last_id = event_id

        assert assemble(heard) == assemble(attempts[3])
        assert [event["event"] for event in heard if event["event"] in ("run", "done")] == ["run", "done"]
