"""Real stores for every test. They are started once; each test that asks gets a database of its own."""

import asyncio
import gc
import os

import psycopg
import pytest
from support.databases import new_database
from support.servers import Stream

from scrubjay.infra.embedded import embedded_services
from scrubjay.infra.migrate import migrate
from scrubjay.infra.postgres import open_database
from scrubjay.infra.settings import Settings

# A developer's own model and stores must never be reached by a test.
for name in list(os.environ):
    if name.startswith(("SCRUBJAY_", "OPENAI_", "ANTHROPIC_")):
        del os.environ[name]

# Many containers turn Python's bytecode cache off. Each of the many processes that the tests start would then compile
# every library anew, which takes several times as long as the rest of its start.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Imports make millions of objects that are there to stay, which the garbage collector need never look at."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


@pytest.fixture(autouse=True)
def close_streams():
    earlier = len(Stream.opened)
    yield
    while len(Stream.opened) > earlier:
        Stream.opened.pop().close()


@pytest.fixture(scope="session")
def stores(tmp_path_factory):
    """Settings that point at running stores: embedded ones, unless TEST_POSTGRES_URL and the like name others."""
    urls = {f"{store}_url": os.environ.get(f"TEST_{store.upper()}_URL") for store in ("postgres", "redis", "chroma")}
    # Workers of one run have their folders side by side, and so join the same services.
    run = tmp_path_factory.getbasetemp()
    run = run.parent if "PYTEST_XDIST_WORKER" in os.environ else run
    with embedded_services(Settings(data_dir=run / "stores", **urls)) as settings:
        if not urls["postgres_url"]:
            with psycopg.connect(settings.postgres_url.get_secret_value(), autocommit=True) as admin:
                admin.execute("alter system set fsync = off")
                admin.execute("select pg_reload_conf()")
        yield settings


@pytest.fixture
def empty_database_url(stores):
    with new_database(stores) as (_, url):
        yield url


@pytest.fixture(scope="session")
def migrated_template(stores):
    with new_database(stores) as (name, url):
        asyncio.run(migrate(url))
        yield name


@pytest.fixture
def make_settings(stores, migrated_template, tmp_path):
    """`make_settings(**changes)`: settings for one fresh, migrated database."""
    with new_database(stores, migrated_template) as (_, url):
        shared = {"postgres_url": url, "redis_url": stores.redis_url, "chroma_url": stores.chroma_url}
        yield lambda **changes: Settings(**{"data_dir": tmp_path / "data", **shared, **changes})


@pytest.fixture
async def db(make_settings):
    async with open_database(make_settings().postgres_url.get_secret_value()) as database:
        yield database
