"""The share of a question's evidence that the model is shown in a real turn, beside plain vector search.

    uv run python benchmarks/recall.py [--age DAYS] [FILE...]

With no file it runs the small Chinese set that lies beside it. docs/recall.md has the results.

Each question is asked with memory `read_only`. A message counts if the prompt has 400 of its characters, or four fifths
of a shorter one. The plain search cuts each message at 700 characters, and spends no tokens on dates and labels.

LoCoMo is read in its own format. Any other set is gzipped JSON in the form below. `conversations` and `background`,
which all users share, have the format of an import, and `evidence` lists message ids.

    {"background": [], "users": [{"conversations": [], "questions": [{"ask": "Where do I live?", "evidence": ["m7"]}]}]}
"""

import argparse
import json
import re
from collections import defaultdict
from datetime import UTC, datetime, timedelta
from pathlib import Path
from statistics import mean
from uuid import uuid4

from recall_server import Api, server, stores
from recall_sets import (
    CHINESE,
    Embeddings,
    History,
    PlainVectors,
    read_set,
    share_found,
    share_shown,
    unrelated_questions,
)

from scrubjay.infra.text import estimate_tokens

BUDGETS = (2000, 500)
GREETINGS = json.loads(CHINESE.read_bytes())["greetings"]
_RECALLED = re.compile(r"^Recalled:\n(?:.+\n)+", re.MULTILINE)

# Each measure's value for each question.
Results = dict[str, list[float]]


def shown_in_a_turn(api: Api, user: str, message: str) -> tuple[list[tuple[str | None, str]], int]:
    """The message ids and texts that the model was shown in a new thread, and the tokens that they took."""
    body = {"message": message, "memory": "read_only"}
    response = api.http.post(f"/v1/threads/{uuid4().hex}/messages", json=body, headers={"X-User-Id": user})
    event = re.search(r"event: ?memory\r?\n(?:id:.*\n)?data: ?(.*)", response.raise_for_status().text)
    assert event, "The turn sent no memory event."
    items = json.loads(event[1])["items"]
    section = _RECALLED.search(api.model.requests[-1].text)
    recalled = section[0] if section else ""
    # The event is trusted for where a text comes from, but not for whether the model saw it.
    texts = [json.loads(line[line.index('"') : line.rindex('"') + 1]) for line in re.findall("(?m)^- .*", recalled)]
    shown = [(item["source"]["message_id"], item["text"]) for item in items if item["text"] in texts]
    return shown, estimate_tokens(recalled) if recalled else 0


def move_in_time(history: History, age: timedelta) -> None:
    shift = datetime.now(UTC) - age - max(datetime.fromisoformat(message["at"]) for message in history.messages)
    history.conversations = [
        each
        | {"messages": [m | {"at": (datetime.fromisoformat(m["at"]) + shift).isoformat()} for m in each["messages"]]}
        for each in history.conversations
    ]


def measure(api: Api, name: str, histories: list[History], tokens: int, embed: Embeddings, results: Results) -> None:
    """What does not depend on the budget is done along with the first one."""
    for number, history in enumerate(histories):
        user, plain = f"{name}-{number}", PlainVectors(history, embed)
        if tokens == BUDGETS[0]:
            api.post(user, "/v1/memories/import", {"conversations": history.conversations})
            for question in history.questions:
                found = [item["source"]["message_id"] for item in api.search(user, question.ask)]
                nearest = [id for id, _ in plain.nearest(question.ask)[:10]]
                results["Recall@10"].append(100 * share_found(question, found))
                results["Recall@10, plain vectors"].append(100 * share_found(question, nearest))
            for ask in unrelated_questions(histories, number):
                results["Tokens, unrelated question"].append(shown_in_a_turn(api, user, ask)[1])
            for greeting in GREETINGS[number :: len(histories)]:
                results["Tokens, greeting"].append(shown_in_a_turn(api, user, greeting)[1])
        for question in history.questions:
            shown, used = shown_in_a_turn(api, user, question.ask)
            assert used <= tokens, f"{used} tokens were recalled for {question.ask!r}."
            nearest = plain.nearest(question.ask, tokens)
            results[f"Evidence in {tokens}"].append(100 * share_shown(history, question, shown))
            results[f"Evidence in {tokens}, plain vectors"].append(100 * share_shown(history, question, nearest))
            results[f"Tokens used of {tokens}"].append(used)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("files", nargs="*", type=Path, default=[CHINESE])
    parser.add_argument("--age", type=int, help="move each history so that its last message is this many days old")
    options = parser.parse_args()
    sets = {path.name.partition(".")[0]: read_set(path) for path in options.files}
    if options.age is not None:
        for history in (history for histories in sets.values() for history in histories):
            move_in_time(history, timedelta(options.age))
    embed, results = Embeddings(), {name: defaultdict(list) for name in sets}
    with stores() as settings:
        for tokens in BUDGETS:
            with server(settings, recall_tokens=tokens, episode_delay=86_400) as api:
                for name, histories in sets.items():
                    measure(api, name, histories, tokens, embed, results[name])
    print(f"| Measure | {' | '.join(sets)} |\n{'|---' * (len(sets) + 1)}|")
    for row in sorted(next(iter(results.values()))):
        print(f"| {row} | {' | '.join(f'{mean(each[row]):.1f}' for each in results.values())} |")


if __name__ == "__main__":
    main()
