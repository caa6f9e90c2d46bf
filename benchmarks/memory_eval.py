"""How well a model and a prompt remember: extraction, conflicts and answers, on dialogues whose facts are known.

    OPENAI_BASE_URL=… SCRUBJAY_MODEL=… python benchmarks/memory_eval.py [DIALOGUES.json …] [--json FILE]

The models and the prompt come from your usual settings. Your stores and tools are left alone: it runs on embedded
stores in a temporary folder. docs/testing.md describes the dialogues' format.
"""

import argparse
import asyncio
import json
import re
import sys
import tempfile
import uuid
from collections import defaultdict
from datetime import timedelta
from pathlib import Path
from typing import Any, Literal

import httpx
from pydantic import AwareDatetime, BaseModel, ConfigDict, SecretStr, TypeAdapter, ValidationError

from scrubjay.infra.errors import SetupError
from scrubjay.infra.settings import Settings
from scrubjay.infra.settings.load import load_settings
from scrubjay.infra.settings.models import require_model
from scrubjay.memory import Memory
from scrubjay.memory.batches import PATIENCE
from scrubjay.models import ModelError
from scrubjay.server.app import create_app

Pattern = re.Pattern[str]
# For each measure, what was checked and whether it passed.
Checks = dict[str, list[tuple[str, bool]]]

MEASURES = ("extraction precision", "extraction recall", "traps avoided", "conflicts handled", "answers")


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Line(Strict):
    role: Literal["user", "assistant"]
    content: str


class Session(Strict):
    at: AwareDatetime
    messages: list[Line]


class Conflict(Strict):
    old: Pattern
    new: Pattern
    outcome: Literal["replaced", "both", "asks"]


class Question(Strict):
    ask: str
    expect: list[Pattern] = []
    avoid: list[Pattern] = []


class Dialogue(Strict):
    id: str
    timezone: str = "UTC"
    sessions: list[Session]
    facts: list[Pattern] = []
    optional: list[Pattern] = []
    traps: list[Pattern] = []
    conflicts: list[Conflict] = []
    questions: list[Question] = []


def matches(pattern: Pattern, text: str | None) -> bool:
    return bool(re.search(pattern.pattern, text or "", re.IGNORECASE))


def score_facts(dialogue: Dialogue, facts: list[dict[str, Any]]) -> Checks:
    texts = [f"{fact['text']} [{fact['value']}]" for fact in facts]
    right = dialogue.facts + dialogue.optional
    return {
        "extraction precision": [(text, any(matches(each, text) for each in right)) for text in texts],
        "extraction recall": [(each.pattern, any(matches(each, text) for text in texts)) for each in dialogue.facts],
        "traps avoided": [(each.pattern, not any(matches(each, text) for text in texts)) for each in dialogue.traps],
        "conflicts handled": [
            (f"{each.old.pattern} → {each.new.pattern}: {each.outcome}", outcome(each, facts) == each.outcome)
            for each in dialogue.conflicts
        ],
    }


def outcome(conflict: Conflict, facts: list[dict[str, Any]]) -> str:
    # By value, since the sentence "moved from Leeds to York" names both.
    old = [fact for fact in facts if matches(conflict.old, fact["value"])]
    if any(matches(conflict.new, fact["proposed"]) for fact in old):
        return "asks"
    if not any(matches(conflict.new, fact["value"]) for fact in facts):
        return "missed"
    return "both" if old else "replaced"


async def play(client: httpx.AsyncClient, memory: Memory, dialogue: Dialogue) -> Checks:
    """Each session is a thread, extracted before the next. Each question is asked in a new thread."""
    user = uuid.uuid4().hex

    async def send(method: str, path: str, body: Any = None) -> Any:
        response = await client.request(method, path, json=body, headers={"X-User-Id": user})
        if response.is_error:
            raise SetupError(f"{dialogue.id}: {response.text}")
        return response.json()

    for number, session in enumerate(dialogue.sessions):
        messages = [
            line.model_dump() | {"id": str(n), "at": (session.at + timedelta(seconds=n)).isoformat()}
            for n, line in enumerate(session.messages)
        ]
        conversation = {"id": f"session-{number}", "messages": messages}
        archive = {"conversations": [conversation], "extract": True, "timezone": dialogue.timezone}
        await send("POST", "/v1/memories/import", archive)
        await extract(memory, user)

    checks = score_facts(dialogue, (await send("GET", "/v1/memories?limit=1000"))["items"]) | {"answers": []}
    for number, question in enumerate(dialogue.questions):
        thread = f"/v1/threads/question-{number}/messages"
        await send("POST", thread, {"message": question.ask, "memory": "read_only"})
        reply = (await send("GET", thread))["items"][-1]["content"]
        right = all(matches(each, reply) for each in question.expect)
        right = right and not any(matches(each, reply) for each in question.avoid)
        checks["answers"].append((f"{question.ask} → {reply[:200]!r}", right))
    return checks


async def extract(memory: Memory, user: str) -> None:
    """What the job queue would do, without its pauses."""
    attempts = 0
    while True:
        try:
            return await memory.extract(user, attempts)
        except ModelError as error:
            attempts += 1
            if attempts > 2 * PATIENCE:
                raise SetupError(error.message) from None


async def evaluate(settings: Settings, dialogues: list[Dialogue]) -> Checks:
    key = uuid.uuid4().hex
    apart = {"api_key": SecretStr(key), "worker": False, "handoff": False, "tools": [], "mcp_servers": {}, "policy": {}}
    app = create_app(settings.model_copy(update=apart))
    headers = {"Authorization": f"Bearer {key}", "Accept": "application/json"}
    checks: Checks = defaultdict(list)
    async with (
        app.router.lifespan_context(app),
        httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://localhost", headers=headers) as client,
    ):
        for dialogue in dialogues:
            print(f"Playing {dialogue.id}", file=sys.stderr)
            for measure, results in (await play(client, app.state.backend.agent.memory, dialogue)).items():
                checks[measure] += [(f"{dialogue.id}: {what}", passed) for what, passed in results]
    return checks


def report(checks: Checks) -> str:
    lines = [f"missed  {measure}  {what}" for measure in MEASURES for what, passed in checks[measure] if not passed]
    for measure in MEASURES:
        passed, total = sum(passed for _, passed in checks[measure]), len(checks[measure])
        lines.append(f"{measure:22}{passed:4} of {total:<4}" + (f"{passed / total:5.0%}" if total else ""))
    return "\n".join(lines)


def read_dialogues(path: Path) -> list[Dialogue]:
    try:
        return TypeAdapter(list[Dialogue]).validate_python(json.loads(path.read_bytes()))
    except (OSError, ValueError, ValidationError) as error:
        raise SetupError(f"Cannot read {path}: {error}") from None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("dialogues", nargs="*", type=Path, default=[Path(__file__).with_suffix(".json")])
    parser.add_argument("--json", type=Path, help="also write every check to this file")
    arguments = parser.parse_args()
    try:
        dialogues = [dialogue for path in arguments.dialogues for dialogue in read_dialogues(path)]
        settings = load_settings()
        require_model(settings)
        with tempfile.TemporaryDirectory() as folder:
            stores = dict.fromkeys(("postgres_url", "postgres_direct_url", "redis_url", "chroma_url"))
            checks = asyncio.run(evaluate(settings.model_copy(update=stores | {"data_dir": Path(folder)}), dialogues))
    except SetupError as error:
        sys.exit(str(error))
    print(report(checks))
    if arguments.json:
        arguments.json.write_text(json.dumps(checks, ensure_ascii=False, indent=1), "utf-8")


if __name__ == "__main__":
    main()
