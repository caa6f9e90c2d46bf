"""Fit the weights in memory/recall/weights.py, and score each set with the weights that were fitted without it.

    uv run python benchmarks/recall_fit.py FILE...

It runs the product's ranking on indexes that it builds in memory, with no server and no store.
"""

import argparse
import asyncio
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC
from pathlib import Path
from statistics import mean
from types import SimpleNamespace
from typing import Any

import numpy as np
from recall_sets import Embeddings, History, Question, read_set, share_found, share_shown, unrelated_questions

from scrubjay.infra.text import estimate_tokens
from scrubjay.memory.recall import as_lines, prepare
from scrubjay.memory.recall.choosing import Choice
from scrubjay.memory.recall.embedding import REPLY_TOKENS
from scrubjay.memory.recall.fusion import unrelated_cosine
from scrubjay.memory.recall.index import UserIndex
from scrubjay.memory.recall.matching import Query
from scrubjay.memory.recall.matrix import quantized
from scrubjay.memory.recall.ranking import Ranking
from scrubjay.memory.recall.rows import from_stored, searched_text
from scrubjay.memory.recall.weights import FITTED, RELATED
from scrubjay.memory.recall.words import content_words

# Pulls each weight towards zero.
_PENALTY = 0.0007


@dataclass
class Case:
    history: History
    index: UserIndex
    query: Query
    # With no evidence if it is one of the unrelated questions.
    question: Question

    def ranking(self) -> Ranking:
        return Ranking(self.index, self.query, self.index["alive"])


def build_index(history: History, embed: Embeddings) -> UserIndex:
    index = UserIndex()
    for number, conversation in enumerate(history.conversations, 1):
        rows = prepare(conversation["messages"])
        vectors = [
            embed([content_words(row["text"], REPLY_TOKENS)], REPLY_TOKENS)
            if row["role"] == "assistant"
            else embed([searched_text(row["text"], row["name"])])
            for row in rows
        ]
        positions = index.put(from_stored(rows, number, conversation["id"], 0), all_new=True)
        index.set_vectors(positions, quantized(np.concatenate(vectors)))
    return index


def read_cases(path: Path, embed: Embeddings) -> Iterator[Case]:
    async def documents(texts: list[str]) -> np.ndarray:
        return embed(texts)

    embedder: Any = SimpleNamespace(documents=documents)
    histories, unrelated = read_set(path), asyncio.run(unrelated_cosine(embedder))
    for number, history in enumerate(histories):
        index = build_index(history, embed)
        for question in history.questions + [Question(ask, set()) for ask in unrelated_questions(histories, number)]:
            query = Query.read(question.ask, index, None)
            query.vector, query.unrelated_cosine = embed([query.subject])[0], unrelated
            yield Case(history, index, query, question)


@dataclass
class Example:
    """A choice among alternatives, each a row of signals. `right` gives each one's share of being the right one."""

    signals: np.ndarray
    right: np.ndarray


def ranking_example(case: Case) -> Example:
    """Among the user's passages on the shortlist, since no set labels replies."""
    ranking = case.ranking()
    signals = {name: values[ranking.positions] for name, values in ranking.match.signals.items()} | ranking.signals
    table = np.array([signals.get(name, np.zeros(len(ranking.positions))) for name in FITTED], float).T
    # Talk between people has the same weights as a chat, plus differences of its own.
    table = np.hstack([table, table * ranking.between_people])
    # Of a long message, the passage that matches best.
    passages = {}
    for at in np.argsort(ranking.match.strength[ranking.positions]).tolist():
        if not ranking.reply[at]:
            passages[case.index.entry(ranking.positions[at]).message_id] = at
    right = np.array([id in case.question.evidence for id in passages]) / len(case.question.evidence)
    return Example(table[list(passages.values())], right)


def relatedness_example(case: Case) -> Example:
    signs, related = case.ranking().relatedness(), bool(case.question.evidence)
    table = np.array([[signs[name] for name in RELATED], np.zeros(len(RELATED))])
    return Example(table, np.array([related, not related], float))


def fit(sets: list[list[Example]]) -> np.ndarray:
    """A conditional logit, by Newton's method. A set counts by the square root of its size, so that none rules."""
    examples = [(example, len(each) ** -0.5) for each in sets for example in each]
    signals = np.concatenate([example.signals for example, _ in examples])
    right = np.concatenate([example.right * weight for example, weight in examples])
    sizes = [len(example.right) for example, _ in examples]
    starts, right = np.cumsum([0, *sizes[:-1]]), right / right.sum()
    mass, weights = np.add.reduceat(right, starts), np.zeros(signals.shape[1])
    for _ in range(20):
        odds = np.exp(signals @ weights)
        chances = odds / np.add.reduceat(odds, starts).repeat(sizes)
        centred = signals - np.add.reduceat(signals * chances[:, None], starts).repeat(sizes, axis=0)
        curvature = (centred.T * chances * mass.repeat(sizes)) @ centred + _PENALTY * np.eye(len(weights))
        step = np.linalg.solve(curvature, right @ centred - _PENALTY * weights)
        weights += step * min(1, 1 / np.abs(step).max(initial=1e-9))
    return weights


def scores(cases: list[Case]) -> str:
    found: dict[str, list[float]] = {"2000": [], "500": [], "ten": [], "unrelated": []}
    for case in cases:
        ranking = case.ranking()
        chosen = {tokens: Choice(ranking, case.index["alive"], [], tokens, None).items for tokens in (2000, 500)}
        if not case.question.evidence:
            found["unrelated"].append(estimate_tokens(as_lines(chosen[2000], UTC)))
            continue
        for tokens, items in chosen.items():
            shown = [(item.source["message_id"], item.text) for item in items]
            found[str(tokens)].append(100 * share_shown(case.history, case.question, shown))
        found["ten"].append(100 * share_found(case.question, [item.source["message_id"] for item in ranking.best(10)]))
    return " | ".join(f"{mean(values):.1f}" for values in found.values())


def report(sets: dict[str, list[Case]]) -> None:
    ranked = {name: [ranking_example(case) for case in cases if case.question.evidence] for name, cases in sets.items()}
    related = {name: list(map(relatedness_example, cases)) for name, cases in sets.items()}

    def use_weights_of(names: list[str]) -> None:
        shared, differences = fit([ranked[name] for name in names]).reshape(2, -1)
        pairs = np.array([shared, shared + differences]).round(2).T.tolist()
        FITTED.update(zip(FITTED, map(tuple, pairs), strict=True))
        RELATED.update(zip(RELATED, fit([related[name] for name in names]).round(2).tolist(), strict=True))

    print("| Set | Fitted on | 2,000 tokens | 500 tokens | Recall@10 | Tokens if unrelated |\n" + "|---" * 6 + "|")
    for name, cases in sets.items():
        if others := [other for other in sets if other != name]:
            use_weights_of(others)
            print(f"| {name} | the others | {scores(cases)} |", flush=True)
    use_weights_of(list(sets))
    for name, cases in sets.items():
        print(f"| {name} | all | {scores(cases)} |", flush=True)
    print(f"\nFITTED = {FITTED}\nRELATED = {RELATED}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("files", nargs="+", type=Path)
    paths, embed = parser.parse_args().files, Embeddings()
    report({path.name: list(read_cases(path, embed)) for path in paths})


if __name__ == "__main__":
    main()
