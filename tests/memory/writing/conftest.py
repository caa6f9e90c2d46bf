"""One database for the tests of a file. Each has a user of its own."""

import pytest
import pytest_asyncio
from support.databases import new_database
from support.remembering import Person

from scrubjay.infra.postgres import open_database
from scrubjay.infra.settings import Settings
from scrubjay.memory import open_memory
from scrubjay.models import open_models
from scrubjay.testing import ScriptedModel

CONTEXT_SIZE = 8192


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def library(stores, migrated_template):
    with new_database(stores, migrated_template) as (_, url), ScriptedModel(context_size=CONTEXT_SIZE) as model:
        settings = Settings(
            chroma_url=stores.chroma_url,
            model=model.name,
            base_url=model.url,
            context_size=CONTEXT_SIZE,
            model_retries=0,
        )
        async with (
            open_database(url) as db,
            open_models(settings) as models,
            open_memory(settings, db, models.extraction) as memory,
        ):
            yield memory, model


@pytest.fixture
def ann(library):
    memory, model = library
    model.reset()
    return Person(memory, model)


@pytest.fixture
def bob(ann):
    return Person(ann.memory, ann.model)
