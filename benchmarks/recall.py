"""Evidence recall through the HTTP API, beside simpler rankings on the same embedder. No model is called.

    uv run python benchmarks/recall.py [LOCOMO.json]

LoCoMo (Maharana et al., 2024; CC BY-NC 4.0) is `data/locomo10.json` in github.com/snap-research/LoCoMo.
The Chinese and mixed-language set, recall_chinese.json, always runs.
"""

import argparse
import json
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from statistics import mean
from typing import Any

import numpy as np
from recall_server import Api, server, stores

from scrubjay.infra.settings.recall import RecallSettings
from scrubjay.memory.recall.words import WordIndex, terms
from scrubjay.models.embedder import load_encoder

CATEGORIES = {1: "several pieces of evidence", 2: "time", 3: "inference", 4: "one piece of evidence"}


@dataclass
class History:
    user: str
    # As the import route takes them.
    conversations: list[dict[str, Any]]
    # Each has `query`, `evidence` (message ids) and `group`.
    questions: list[dict[str, Any]]

    @property
    def messages(self) -> list[dict[str, Any]]:
        return [message for conversation in self.conversations for message in conversation["messages"]]


def read_locomo(path: Path) -> Iterator[History]:
    for sample in json.loads(path.read_bytes()):
        sessions, conversations = sample["conversation"], []
        for name in filter(re.compile(r"session_\d+").fullmatch, sessions):
            at = datetime.strptime(sessions[f"{name}_date_time"], "%I:%M %p on %d %B, %Y").replace(tzinfo=UTC)
            messages = [
                {
                    "id": turn["dia_id"],
                    "role": "user",
                    "name": turn["speaker"],
                    "content": f"{turn['text']} {turn.get('blip_caption') or ''}".strip(),
                    "at": at.isoformat(),
                }
                for turn in sessions[name]
            ]
            conversations.append({"id": name, "messages": messages})
        questions = [
            {"query": qa["question"], "evidence": set(qa["evidence"]), "group": CATEGORIES[qa["category"]]}
            for qa in sample["qa"]
            if qa["category"] in CATEGORIES and qa.get("evidence")
        ]
        yield History(sample["sample_id"], conversations, questions)


def read_chinese(data: dict[str, Any]) -> History:
    conversations, ids = [], {}
    for number, chat in enumerate(data["conversations"]):
        at = (datetime.now(UTC) - timedelta(chat["days_ago"])).isoformat()
        messages = [
            {"id": f"{number}-{turn}", "role": "assistant" if turn % 2 else "user", "content": text, "at": at}
            for turn, text in enumerate(chat["turns"])
        ]
        ids |= {message["content"]: message["id"] for message in messages}
        conversations.append({"id": str(number), "messages": messages})
    questions = [
        {
            "query": case["query"],
            "evidence": {ids[text] for text in case["evidence"]},
            "group": "same language"
            if case["query"].isascii() == case["evidence"][0].isascii()
            else "across languages",
        }
        for case in data["questions"]
    ]
    return History("chinese", conversations, questions)


def embed(texts: list[str]) -> np.ndarray:
    encoder = load_encoder(RecallSettings().embedding_model)
    return np.concatenate([encoder.encode([encoder.tokenize(text, 512)]) for text in texts])


def simpler_rankings(history: History, k: int) -> Iterator[dict[str, list[str]]]:
    """For each question, the best message ids by each method. Age counts from the last message."""
    messages = history.messages
    texts = [f"{m['name']}: {m['content']}" if "name" in m else m["content"] for m in messages]
    vectors, words = embed(texts), WordIndex()
    words.add(texts)
    times = np.array([datetime.fromisoformat(message["at"]).timestamp() for message in messages])
    days = (times.max() - times) / 86_400
    for question in history.questions:
        dense = vectors @ embed([question["query"]])[0]
        scores = {
            "0.5·similarity + 0.3·exp(−0.05·days) + constant": 0.5 * dense + 0.3 * np.exp(-0.05 * days),
            "similarity·exp(−0.01·days)": dense * np.exp(-0.01 * days),
            "Dense only": dense,
            "BM25 only": words.scores(terms(question["query"])),
        }
        yield {
            method: [messages[at]["id"] for at in np.argsort(-score)[:k] if score[at] > 0]
            for method, score in scores.items()
        }


def compare(api: Api, histories: list[History], k: int) -> None:
    shares = defaultdict(list)
    for history in histories:
        api.post(history.user, "/v1/memories/import", {"conversations": history.conversations})
        for question, found in zip(history.questions, simpler_rankings(history, k), strict=True):
            ours = [item["source"]["message_id"] for item in api.search(history.user, question["query"], k)]
            found |= {"Scrubjay": ours, f"Scrubjay, {question['group']}": ours}
            if len(histories) > 1:
                found[f"Scrubjay, user {history.user}"] = ours
            for method, ids in found.items():
                shares[method].append(len(question["evidence"].intersection(ids)) / len(question["evidence"]))
    print(f"\n| Method | Recall@{k} | Questions |\n|---|---|---|")
    for method in sorted(shares, key=lambda name: name if name.startswith("Scrubjay") else ""):
        print(f"| {method} | {100 * mean(shares[method]):.1f} | {len(shares[method])} |")


def recalled_in_a_turn(api: Api, message: str) -> list[dict[str, Any]]:
    """The `memory` event of a new thread, which is then deleted so that it cannot be recalled itself."""
    headers = {"X-User-Id": "chinese"}
    body = {"message": message, "memory": "read_only"}
    stream = api.http.post("/v1/threads/probe/messages", json=body, headers=headers).raise_for_status().text
    api.http.delete("/v1/threads/probe", headers=headers).raise_for_status()
    event = re.search(r"event: ?memory\r?\n(?:id:.*\n)?data: ?(.*)", stream)
    assert event, "The turn sent no memory event."
    return json.loads(event[1])["items"]


def check_turns(api: Api, data: dict[str, Any]) -> None:
    def prompt(message: str) -> list[str]:
        return [item["text"] for item in recalled_in_a_turn(api, message)]

    def in_order(case: dict[str, Any]) -> bool:
        rivals = [text for text in prompt(case["query"]) if text in (*case["above"], case["below"])]
        return bool(rivals) and rivals[0] != case["below"]

    checks = {
        "The evidence is in the prompt": [case["evidence"][0] in prompt(case["query"]) for case in data["questions"]],
        "A correction or recent habit comes before the old message": [in_order(case) for case in data["orderings"]],
        "A greeting recalls nothing": [not prompt(message) for message in data["greetings"]],
        "A general-knowledge question recalls nothing": [not prompt(message) for message in data["unrelated"]],
    }
    print("\n| In a chat turn | Passed |\n|---|---|")
    for name, results in checks.items():
        print(f"| {name} | {sum(results)} of {len(results)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("locomo", nargs="?", type=Path)
    path = parser.parse_args().locomo
    if path and not path.is_file():
        parser.error(f"{path} is not a file")
    chinese = json.loads(Path(__file__).with_name("recall_chinese.json").read_bytes())
    with stores() as settings, server(settings) as api:
        if path:
            compare(api, list(read_locomo(path)), 10)
        compare(api, [read_chinese(chinese)], 5)
        check_turns(api, chinese)


if __name__ == "__main__":
    main()
