"""How often the passage that answers a question is in the first prompt, through a real server with default settings.

    uv run python -m benchmarks.answers [--misses] [--no-headings]

"Plain vectors" fills the same budget with the same chunks, by the same embedder's cosine with the last message.

A model wrote the documents, 224 questions and 100 messages that need no document, and labelled each question with the
text of its answer. The same model wrote the examples in knowledge/chatter.py. Thirty of the documents are manuals that
differ only in their figures. The thresholds were chosen on the tuning half, but the places reserved for passages in the
other language were added after both halves had been seen. Tokens are the server's own estimate, which runs high. Only
the default embedder was measured.
"""

import argparse
import asyncio
import json
import os
import time
from dataclasses import dataclass
from statistics import mean
from typing import Any

import numpy as np
from psycopg.rows import DictRow

from scrubjay.infra.postgres import open_database
from scrubjay.infra.settings import Settings
from scrubjay.infra.text import estimate_tokens
from scrubjay.knowledge.chunks import searched_text
from scrubjay.models.embedder import open_embedder
from scrubjay.testing import ScriptedModel

from ..recall_server import Api, server, stores
from .corpus import HALVES, Case, read_corpus


@dataclass
class Outcome:
    case: Case
    # The prompt's lines, of which each is a passage as JSON.
    ours: list[str]
    plain: list[str]


def has_the_answer(lines: list[str], case: Case) -> bool:
    passages = map(json.loads, lines)
    return any(each["citation"].startswith(f"[{case.document}") and case.answer in each["text"] for each in passages)


def tokens(lines: list[str]) -> int:
    return sum(map(estimate_tokens, lines))


def load(api: Api, documents: dict[str, str]) -> None:
    for name, text in documents.items():
        api.http.put(f"/v1/documents/{name}", content=text).raise_for_status()
    while api.http.get("/v1/documents/status").json()["unindexed"]:
        time.sleep(0.5)


def first_prompt(api: Api, model: ScriptedModel, user: str, case: Case) -> list[str]:
    for message in case.messages:
        model.requests.clear()
        body = {"message": message}
        api.http.post("/v1/threads/help/messages", json=body, headers={"X-User-Id": user}).raise_for_status()
    prompt = next(request for request in model.requests if request.tools).last_user_text
    return [line for line in prompt.split("\n") if line.startswith('{"citation"')]


async def plain_vectors(settings: Settings, cases: list[Case]) -> tuple[int, list[list[str]]]:
    """Returns the number of chunks too."""
    assert settings.postgres_url
    async with open_database(settings.postgres_url.get_secret_value()) as db, open_embedder(settings) as embedder:
        chunks = await db.rows("select name, title, section, text from chunks join documents d on d.id = document")
        vectors = await embedder.documents([searched_text(c["title"], c["section"], c["text"]) for c in chunks])
        cosines = await embedder.documents([case.messages[-1] for case in cases]) @ vectors.T
    lines = np.array([_line(chunk) for chunk in chunks], object)
    costs = np.array([estimate_tokens(line) for line in lines])
    orders = np.argsort(-cosines)
    return len(chunks), [list(lines[order][costs[order].cumsum() <= settings.document_tokens]) for order in orders]


def _line(chunk: DictRow) -> str:
    citation = f"[{chunk['name']} § {chunk['section']}]" if chunk["section"] else f"[{chunk['name']}]"
    return json.dumps({"citation": citation, "title": chunk["title"], "text": chunk["text"]}, ensure_ascii=False)


def report(outcomes: list[Outcome]) -> None:
    def row(*cells: Any) -> None:
        print("|", " | ".join(map(str, cells)), "|")

    for answered, heading in ((True, "Questions"), (False, "Messages that need none")):
        some = [each for each in outcomes if bool(each.case.answer) == answered]
        groups = {half: [each for each in some if each.case.half == half] for half in HALVES}
        for kind in dict.fromkeys(kind for each in some for kind in each.case.kinds):
            groups[kind] = [each for each in some if kind in each.case.kinds]
        print()
        row(heading, "Number", "Right passage" if answered else "Got passages", "Tokens", "Plain vectors", "Tokens")
        row(*["---"] * 6)
        for name, group in groups.items():
            cells = []
            for lines in ([each.ours for each in group], [each.plain for each in group]):
                hits = map(has_the_answer, lines, (each.case for each in group)) if answered else map(bool, lines)
                cells += [f"{mean(hits):.0%}", round(mean(map(tokens, lines)))]
            row(name, len(group), *cells)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--misses", action="store_true", help="list the tuning half's wrong outcomes")
    parser.add_argument("--no-headings", action="store_true", help="leave out the sections, so that chunks are long")
    options = parser.parse_args()
    documents, cases = read_corpus()
    if options.no_headings:
        documents = {name: text.replace("\n## ", "\n\n") for name, text in documents.items()}
    with stores() as settings, ScriptedModel() as model:
        model.respond = lambda _: "Noted."
        os.environ["SCRUBJAY_BASE_URL"] = model.url
        with server(settings) as api:
            load(api, documents)
            ours = [first_prompt(api, model, f"customer-{number}", case) for number, case in enumerate(cases)]
        chunks, plain = asyncio.run(plain_vectors(settings, cases))
    outcomes = list(map(Outcome, cases, ours, plain))
    print(f"{len(documents)} documents, {chunks} chunks")
    report(outcomes)
    for each in outcomes:
        wrong = not has_the_answer(each.ours, each.case) if each.case.answer else each.ours
        if options.misses and wrong and each.case.half == HALVES[0]:
            print(each.case.messages, each.case.answer, [json.loads(line)["citation"] for line in each.ours])


if __name__ == "__main__":
    main()
