import json
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psycopg

from scrubjay.testing import ScriptedModel

from .databases import new_database
from .servers import Server

DESK_TOOLS = Path(__file__).with_name("desk_tools.py")


class Site:
    """One database and one scripted model, with as many nodes as a test starts."""

    def __init__(self, folder, model, stack, **settings):
        self.folder = folder
        self.model = model
        self.settings = {
            "base_url": model.url,
            "model": "scripted",
            "tools": [DESK_TOOLS],
            "model_retries": 0,
            **settings,
        }
        self._stack = stack

    def launch(self, *flags, **changes):
        """A node that is starting."""
        return self._stack.push(Server(self.folder, *flags, **self.settings | changes).launch())

    def nodes(self, count, *flags, **changes):
        return [server.wait_until_ready() for server in [self.launch(*flags, **changes) for _ in range(count)]]

    def node(self, *flags, **changes):
        return self.nodes(1, *flags, **changes)[0]

    def effects(self, user):
        """What the tools of support/desk_tools.py really did for this user."""
        path = self.folder / "effects.jsonl"
        lines = path.read_text().splitlines() if path.exists() else []
        return [effect for effect in map(json.loads, lines) if effect["user"] == user]

    def sql(self, statement, *params):
        with psycopg.connect(self.settings["postgres_url"]) as connection:
            return connection.execute(statement, params).fetchall()

    def open_gate(self, name):
        (self.folder / name).touch()


@contextmanager
def open_site(stores, template, folder):
    with new_database(stores, template) as (_, url), ScriptedModel() as model, ExitStack() as stack:
        yield Site(folder, model, stack, postgres_url=url, redis_url=stores.redis_url, chroma_url=stores.chroma_url)
