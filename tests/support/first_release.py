"""The data that the first release wrote (see tests/upgrade/README.md), and the model that it was written with."""

import hashlib
import json
import re
import zlib
from datetime import UTC, datetime
from pathlib import Path

import psycopg
from langgraph.checkpoint.postgres import PostgresSaver
from procrastinate.schema import SchemaManager

from scrubjay.infra.inspection import MIGRATIONS
from scrubjay.testing import call, reply

from .remembering import extractor, fact, parrot

FOLDER = Path(__file__).parents[1] / "upgrade"
# Each of these words is said only in turns that were forgotten or kept out of memory.
FORGOTTEN, PRIVATE = "Zanzibar", "Quokka"
_TIME = re.compile(r"(\d{4}-\d\d-\d\d)([ T])(\d\d:\d\d:\d\d)")


def set_up(model, folder):
    """Teach the scripted model its part, and return the settings of a server that uses it."""
    model.respond = answer
    model.embed = lambda texts: [_vector(text) for text in texts]
    model.on_structured("Summary", parrot)
    model.on_structured(
        "Extraction",
        extractor(
            fact("I live in Bonn", "city", "Bonn", "Lives in Bonn"),
            fact("I have moved to Bern", "city", "Bern", "Lives in Bern", replaces="Bonn"),
            fact("My budget is 5000 euros", "budget", "5000", category="constraint"),
            fact("My budget is 50000 euros", "budget", "50000", category="constraint", repeats="5000"),
            fact("我对花生过敏", "allergy", "花生", "对花生过敏", category="constraint"),
            fact("I keep bees", "hobby", "bees", "Keeps bees"),
        ),
    )
    return {
        "base_url": model.url,
        "model": "scripted",
        "embedding_url": model.url,
        "embedding_model": "words",
        "tools": [Path(__file__).with_name("desk_tools.py")],
        "data_dir": folder / "data",
        "handoff": True,
        "handoff_timeout": 86_400,
        "approval_timeout": 86_400,
        "extraction_delay": 0,
        "window_turns": 4,
    }


def said(request):
    return request.last_user_text.rpartition("</context>\n\n")[2]


def answer(request):
    text = said(request)
    if "The background call" in text:
        return "Your report is ready."
    if request.tool_results:
        return f"The result: {request.tool_results[0]}"
    if found := re.match(r"Write to (\S+)(?: after (\w+))?", text):
        email = call("send_email", to=found[1], wait_for=found[2] or "")
        return reply(calls=[email], reasoning="They want an email sent.")
    if found := re.match(r"Refund (\d+)", text):
        return reply("I will ask.", calls=[call("refund", amount=int(found[1]))], reasoning="A refund is due.")
    if found := re.match(r"Make a report after (\w+)", text):
        return call("report", wait_for=found[1])
    if text.startswith("Get me a person"):
        return call("handoff", reason="The user asked for a person.", draft="We can replace the kettle.")
    if "yours again" in text:
        return f"About the {PRIVATE}: it is in hand."
    return f"You said: {text}"


def _vector(text):
    vector = [0.01] * 64
    for word in re.findall(r"[a-z]+|\w", text.lower()):
        vector[zlib.crc32(word.encode()) % 64] += 1
    return vector


def create_schema(url):
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute("create table migrations (name text primary key, at timestamptz default now())")
        connection.execute(SchemaManager.get_schema())
        PostgresSaver(connection).setup()
        names = [f"procrastinate/{path.name}" for path in Path(SchemaManager.get_migrations_path()).glob("*.sql")]
        for path in sorted(MIGRATIONS.glob("00[1-8]_*.sql")):
            connection.execute(path.read_text("utf-8"))
            names.append(f"scrubjay/{path.name}")
        connection.execute("insert into migrations (name) select unnest(%s::text[])", [names])


def load(url, model_url=""):
    """Fill an empty database, as if it had been written a minute ago. Returns what the API answered then."""
    answers = (FOLDER / "answers.json").read_text("utf-8")
    age = datetime.now(UTC).timestamp() - 60 - datetime.fromisoformat(json.loads(answers)["at"]).timestamp()

    def shifted(found):
        then = datetime.fromisoformat(f"{found[0]}Z").timestamp()
        return datetime.fromtimestamp(then + int(age), UTC).strftime(f"%Y-%m-%d{found[2]}%H:%M:%S")

    # Reasoning goes back only to the endpoint that gave it, and the scripted model has another port by now.
    origin = hashlib.sha256(f"{model_url.removesuffix('/v1')} scripted".encode()).hexdigest()[:12]

    def moved(text):
        return re.sub(r'"origin": "[0-9a-f]{12}"', f'"origin": "{origin}"', _TIME.sub(shifted, text))

    create_schema(url)
    with psycopg.connect(url) as connection:
        # The rows are as the triggers left them, so those must not fire again.
        connection.execute("set session_replication_role = replica")
        connection.execute("delete from installation; delete from knowledge; delete from memory_collection")
        connection.execute(moved((FOLDER / "data.sql").read_text("utf-8")))
    return json.loads(moved(answers))
