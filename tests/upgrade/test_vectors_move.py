"""The first release kept every memory's vector in Chroma. They move into Postgres without being embedded again."""

import hashlib
import socket
from types import SimpleNamespace

import httpx
import numpy as np
import psycopg
import pytest
from support import first_release
from support.recalling import chroma_contents, embedded_texts, embeddings_endpoint, nearest

from scrubjay.infra import metrics
from scrubjay.infra.migrate import migrate
from scrubjay.infra.postgres import open_database
from scrubjay.infra.settings import Settings
from scrubjay.memory.recall import open_recall

UNMOVED = "select count(*) from memories where vector is null"


def requests_to_chroma():
    return metrics.REGISTRY.get_sample_value("scrubjay_vector_queries_total", {"verb": "get"})


@pytest.fixture
async def upgraded(stores, empty_database_url):
    """The first release's data, with the collection that it would have made: a vector for each row but `unindexed`."""
    first_release.load(empty_database_url)
    with psycopg.connect(empty_database_url) as connection:
        # The recorded data has one id, and the tests share a Chroma.
        [installation] = connection.execute("update installation set id = left(md5(random()::text), 12) returning id")
        rows = connection.execute("select id::text, vector_id::text, text, user_id from memories").fetchall()
    unindexed, *indexed = rows
    vectors = np.random.default_rng(0).normal(size=(len(indexed), 64))
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    async with embeddings_endpoint() as endpoint:
        digest = hashlib.sha256(f"{endpoint.url} words".encode()).hexdigest()[:12]
        url = f"{stores.chroma_url}/api/v2/tenants/default_tenant/databases/default_database/collections"
        async with httpx.AsyncClient() as http:
            name = f"scrubjay-{installation[0]}-memories-{digest}"
            made = await http.post(url, json={"name": name, "configuration": {"hnsw": {"space": "ip"}}})
            body = {"ids": [row[1] for row in indexed], "embeddings": vectors.tolist()}
            (await http.post(f"{url}/{made.json()['id']}/upsert", json=body)).raise_for_status()
        await migrate(empty_database_url)
        settings = Settings(chroma_url=stores.chroma_url, embedding_url=endpoint.url, embedding_model="words")
        async with open_database(empty_database_url) as db:
            yield SimpleNamespace(
                db=db,
                endpoint=endpoint,
                node=lambda **changes: open_recall(settings.model_copy(update=changes), db),
                chroma=lambda: chroma_contents(settings, db),
                vectors={row[0]: vector for row, vector in zip(indexed, vectors, strict=True)},
                indexed=indexed,
                unindexed=unindexed,
            )


async def test_the_move_can_be_cut_off_and_ends_by_deleting_the_collection(upgraded, monkeypatch):
    db, unmoved = upgraded.db, await upgraded.db.value(UNMOVED)
    monkeypatch.setattr("scrubjay.memory.recall.backlog._BATCH", 10)

    def cut_off(done, total):
        raise InterruptedError

    async with upgraded.node() as recall:
        with pytest.raises(InterruptedError):
            await recall.reindex(cut_off)
    assert await db.value(UNMOVED) == unmoved - 10
    assert "memories" in await upgraded.chroma()

    async with upgraded.node() as recall:
        await recall.catch_up()
        await recall.catch_up()
    assert not await db.value("select count(*) from memories where vector is null or terms is null")
    for row in await db.rows("select id::text, vector from memories where id <> %s", [upgraded.unindexed[0]]):
        moved = np.frombuffer(row["vector"], np.int8).astype(float)
        assert moved @ upgraded.vectors[row["id"]] / np.linalg.norm(moved) > 0.999
    assert len(embedded_texts(upgraded.endpoint)) == 1
    held = await upgraded.chroma()
    assert list(held) == ["facts"]
    assert len(held["facts"]["ids"]) == await db.value("select count(*) from memories where kind <> 'message'") > 0


async def test_recall_by_meaning_works_before_the_move_and_moves_its_user(upgraded):
    id, _, _, user = upgraded.indexed[-1]
    upgraded.endpoint.vector = lambda text: upgraded.vectors[id].tolist() if text == "zzz" else [1.0] + [0.0] * 63
    async with upgraded.node() as recall:
        assert (await nearest(recall, user, "zzz"))[0].id == id
        await recall.flush()
    assert not await upgraded.db.value(f"{UNMOVED} and user_id = %s", [user])
    assert len(embedded_texts(upgraded.endpoint)) <= 10  # The query, eight texts to calibrate by, and one row.


async def test_what_is_forgotten_during_the_move_leaves_the_old_collection(upgraded):
    id, vector_id, _, _ = upgraded.indexed[0]
    await upgraded.db.execute("delete from memories where id = %s", [id])
    async with upgraded.node() as recall:
        await recall.catch_up(seconds=0)
    held = (await upgraded.chroma())["memories"]["ids"]
    assert vector_id not in held and len(held) == len(upgraded.indexed) - 1


async def test_without_chroma_the_move_waits_and_keywords_serve(upgraded):
    with socket.socket() as refusing:
        refusing.bind(("127.0.0.1", 0))
        async with upgraded.node(chroma_url=f"http://127.0.0.1:{refusing.getsockname()[1]}") as recall:
            await recall.catch_up()
            assert "Bern" in (await recall.search("ana", "Bern", limit=1))[0].text
            await recall.flush()
            # A later search does not wait for Chroma again.
            asked = requests_to_chroma()
            await recall.search("ana", "Bern", limit=1)
            assert requests_to_chroma() == asked
    assert not await upgraded.db.value("select count(vector) from memories")
    assert not any("Bern" in text and text != "Bern" for text in embedded_texts(upgraded.endpoint))


@pytest.mark.parametrize("change", ["model", "dimensions"])
async def test_the_vectors_of_another_embedder_are_not_taken_over(upgraded, change):
    upgraded.endpoint.dimensions = dimensions = 32 if change == "dimensions" else 64
    async with upgraded.node(embedding_model="other" if change == "model" else "words") as recall:
        await recall.catch_up()
        await recall.catch_up()
    assert await upgraded.db.rows("select distinct length(vector) from memories") == [{"length": dimensions}]
    assert len(embedded_texts(upgraded.endpoint)) > len(upgraded.indexed) / 2
    assert list(await upgraded.chroma()) == ["facts"]
