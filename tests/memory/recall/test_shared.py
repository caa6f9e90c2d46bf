"""Chroma holds the recent facts and episodes of all users, and nothing that a reader of it could use."""

from datetime import UTC, datetime, timedelta

import httpx
import numpy as np
import pytest
from support.recalling import chroma_contents, embedded_texts, nearest, texts

from scrubjay.infra.chroma import ChromaDown


@pytest.fixture
def assert_holds(make_settings, db):
    async def check(*wanted):
        held = (await chroma_contents(make_settings(), db))["facts"]
        ids = await db.value("select array(select vector_id::text from memories where text = any(%s))", [list(wanted)])
        assert sorted(held["ids"]) == sorted(ids) and len(ids) == len(wanted)
        assert not await db.value("select count(*) from unindexed_memories")
        return held

    return check


async def test_staff_search_by_meaning_across_users(recall, store):
    await store.say("Is allergic to peanuts", "Drives a red van", kind="fact")
    await store.say("对海鲜过敏", user="ben", kind="fact", days_ago=30)
    await store.say("Asked what to do about hay fever", user="cy", thread="t", kind="summary", agent="clinic")
    await store.say("I have an allergy", user="dee")
    await store.say("Is allergic to cats", user="dee", kind="fact", days_ago=91)
    await recall.catch_up()

    async def users(**filters):
        return [match.user_id for match in await recall.shared.search("allergies", **{"limit": 9, **filters})]

    assert sorted(await users(limit=3)) == ["ana", "ben", "cy"]
    assert sorted(await users(since=datetime.now(UTC) - timedelta(7))) == ["ana", "ana", "cy"]
    [episode] = await recall.shared.search("Asked what to do about hay fever", limit=1)
    assert episode.text == "Asked what to do about hay fever"
    assert [match.id for match in await recall.shared.search_threads("pollen", [episode.thread], limit=9)] == [
        episode.id
    ]
    assert episode.closeness > 0.5


async def test_it_follows_changes_forgetting_and_erasure(node, store, db, assert_holds):
    async with node() as recall:
        await store.say("Keeps bees", "Knits", kind="fact")
        await store.say("Rows", user="ben", kind="summary")
        await recall.catch_up()
        await assert_holds("Keeps bees", "Knits", "Rows")
        await db.execute("update memories set text = 'Keeps goats' where text = 'Keeps bees'")
        await db.execute("delete from memories where text = 'Knits'")
        await db.execute("delete from users where id = 'ben'")
        assert await recall.shared.search("Keeps bees", limit=9) == []
        await recall.catch_up()
        await assert_holds("Keeps goats")


async def test_what_grows_old_leaves_and_what_is_confirmed_again_returns(node, endpoint, store, db, assert_holds):
    await store.say("Keeps bees", kind="fact", days_ago=20)
    await store.say("Knits", kind="fact", days_ago=5)
    for days, wanted in [(30, ["Keeps bees", "Knits"]), (10, ["Knits"]), (30, ["Keeps bees", "Knits"]), (1, [])]:
        async with node(cold_after_days=days) as recall:
            await recall.catch_up()
            await assert_holds(*wanted)
    async with node(cold_after_days=1) as recall:
        await db.execute("update memories set at = now() where text = 'Knits'")
        await recall.catch_up()
        await assert_holds("Knits")
        assert texts(await recall.search("ana", "bees", limit=1)) == ["Keeps bees"]
    assert embedded_texts(endpoint).count("Knits") == 1


async def test_a_vector_written_after_its_deletion_goes_too(node, store, db, assert_holds):
    async with node() as recall:
        _, row = await store.say("Keeps bees", "Knits", kind="fact")
        await recall.catch_up()
        await db.execute("delete from memories where text = 'Knits'")
        await recall.catch_up()
        await recall.collection.upsert([row["vector_id"]], await recall.embedder.documents(["Knits"]))
        await db.execute("update removed_memories set at = at - interval '2 hours'")
        await recall.catch_up()
        await assert_holds("Keeps bees")


async def test_it_is_rebuilt_while_the_embedder_is_down(node, endpoint, store, assert_holds):
    async with node() as recall:
        await store.say("Keeps bees", "Knits", kind="fact")
        await recall.catch_up()
    endpoint.status = 500
    async with node() as recall:
        for rebuild in (recall.catch_up, recall.reindex):
            await recall.collection.drop()
            await rebuild()
            await assert_holds("Keeps bees", "Knits")


async def test_recall_by_meaning_does_not_need_it(node, refusing_url, store, db, assert_holds):
    async with node(chroma_url=refusing_url) as recall:
        await store.say("Keeps bees", "Knits", kind="fact")
        await recall.catch_up()
        assert (await recall.cache.get("ana"))["embedded"].all()
        assert (await nearest(recall, "ana", "knits"))[0].text == "Knits"
    async with node() as recall:
        await recall.catch_up()
        await assert_holds("Keeps bees", "Knits")
    async with node(chroma_url=refusing_url) as recall:
        with pytest.raises(ChromaDown):
            await recall.shared.search("bees", limit=1)


async def test_whoever_only_reaches_its_port_finds_no_collection(recall, store, stores, assert_holds):
    await store.say("Has diabetes", kind="fact")
    await recall.catch_up()
    await assert_holds("Has diabetes")
    async with httpx.AsyncClient(base_url=f"{stores.chroma_url}/api/v2") as http:
        assert (await http.get("/tenants")).status_code == 405
        listed = await http.get("/tenants/default_tenant/databases/default_database/collections")
    assert listed.is_success and recall.collection.name not in listed.text


async def test_a_reader_of_chroma_cannot_test_a_guess(recall, store, db, assert_holds):
    facts = ["Has diabetes", "Is getting a divorce", "Lives in Bonn"]
    await store.say(*facts, kind="fact")
    await recall.catch_up()
    held = await assert_holds(*facts)
    assert not any(held["documents"]) and "ana" not in str(held["metadatas"])
    assert {key for each in held["metadatas"] for key in each} == {"kind", "at", "agent"}
    # Random directions in 384 dimensions have cosines of about ±0.05, and the right guess would have 1.
    guesses = await recall.embedder.documents(facts)
    assert np.abs(np.array(held["embeddings"]) @ guesses.T).max() < 0.3
    assert sorted((await recall.collection.nearest(guesses[0], 3)).values()) == pytest.approx(
        sorted(guesses @ guesses[0]), abs=0.01
    )
