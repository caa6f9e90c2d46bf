"""Each row gets its vector and its terms, and keeps neither when its text, the embedder or the tokenizer changes."""

import asyncio
import threading

import pytest
from support.recalling import embedded_texts, nearest, texts

from scrubjay.infra.errors import SetupError
from scrubjay.memory.recall.rows import packed_terms
from scrubjay.memory.recall.words import TOKENIZER

PASTE = "\n".join(f"Clause {number} binds both parties to the terms above. " * 16 for number in range(130))


async def assert_complete(db, dimensions=64):
    rows = await db.rows("select text, name, vector, terms, tokenizer from memories")
    assert rows
    for row in rows:
        assert len(row["vector"]) == dimensions
        assert (row["terms"], row["tokenizer"]) == (packed_terms(row["text"], row["name"]), TOKENIZER)


async def test_another_node_loads_what_a_turn_stored_without_embedding_it(node, endpoint, store, db):
    async with node() as recall:
        await store.say("I keep bees", "Bees are lovely", alternate=True, tell=recall)
    await assert_complete(db)
    endpoint.requests.clear()
    async with node() as recall:
        assert (await recall.cache.get("ana"))["embedded"].all()
        [best, _] = await nearest(recall, "ana", "bees keep I")
    assert (best.text, best.score) == ("I keep bees", pytest.approx(1, abs=0.001))
    assert "I keep bees" not in embedded_texts(endpoint)


async def test_a_vector_that_another_node_wrote_late_is_fetched(node, endpoint, store):
    async with node() as a, node() as b:
        endpoint.held.add("I keep bees")
        await store.say("I keep bees", tell=a)
        assert not (await b.cache.get("ana"))["embedded"].any()
        endpoint.held.clear()
        await a.flush()
        assert texts(await nearest(b, "ana", "bees")) == ["I keep bees"]
    assert embedded_texts(endpoint).count("I keep bees") == 1


async def test_what_a_crashed_node_left_is_found_at_once_and_completed_later(recall, store, db):
    await store.say("My cat is called Mochi", "The bus was late")
    await store.say("I row", user="ben")
    assert texts(await recall.search("ana", "我的猫", limit=1)) == ["My cat is called Mochi"]
    await recall.catch_up()
    await assert_complete(db, 384)


async def test_nothing_of_an_old_text_stays_in_its_row_or_arrives_late(node, endpoint, store, db):
    async with node() as recall:
        await store.say("I keep bees", tell=recall)
        await recall.flush()
        endpoint.held.add("I knit")
        await store.say("I knit", tell=recall)
        await db.execute("update memories set text = 'I keep goats'")
        endpoint.held.clear()
        await recall.flush()
        assert await db.rows("select vector, terms from memories") == [{"vector": None, "terms": None}] * 2
        assert [item.score for item in await nearest(recall, "ana", "I keep goats")] == [pytest.approx(1, abs=1e-3)] * 2
        await recall.flush()
    await assert_complete(db)


async def test_saving_does_not_wait_for_a_row_that_is_being_changed(node, store, db):
    async with node() as recall:
        await store.say("I keep bees", "I knit")
        async with db.transaction() as tx:
            await tx.execute("update memories set outdated = true where text = 'I knit'")
            await recall.catch_up()
        assert await db.value("select array(select text from memories where vector is null)") == ["I knit"]
        await recall.catch_up()
    await assert_complete(db)


async def test_importing_reports_progress_and_reindexing_embeds_only_when_told_to(node, endpoint, store, db):
    async with node() as recall:
        await store.say(*[f"note {number}" for number in range(300)])
        steps = []
        await recall.index_user("ana", lambda *step: steps.append(step))
        await recall.reindex(lambda *step: steps.append(step))
        assert embedded_texts(endpoint).count("note 8") == 1
        await recall.reindex(lambda *step: steps.append(step), embed_again=True)
        assert embedded_texts(endpoint).count("note 8") == 2
    assert steps == [(128, 300), (256, 300), (300, 300)] * 2
    await assert_complete(db)


async def test_vectors_of_two_embedders_never_mix(node, endpoint, store, db):
    await store.say("I keep bees", "The bus was late")
    await store.say("I row", user="ben")
    for model, endpoint.dimensions in [("one", 64), ("two", 64), ("three", 32), ("three", 48)]:
        endpoint.requests.clear()
        async with node(embedding_model=model) as recall:
            assert (await nearest(recall, "ana", "keep bees"))[0].text == "I keep bees"
            await recall.catch_up()
        assert {"The bus was late", "I row"} <= set(embedded_texts(endpoint))
        await assert_complete(db, endpoint.dimensions)


async def test_an_endpoint_may_change_its_dimension_while_a_node_runs(node, endpoint, store, db):
    async with node() as recall:
        await store.say("I keep bees", "The bus was late", kind="fact")
        for endpoint.dimensions in (64, 32, 64):
            await store.say("I knit", "Good", alternate=True, tell=recall)
            assert "I keep bees" in texts((await recall.retrieve("ana", "Do I keep bees")).items)
            assert (await nearest(recall, "ana", "keep bees"))[0].text == "I keep bees"
            await recall.flush()
            await recall.catch_up()
            await assert_complete(db, endpoint.dimensions)
            assert texts(await recall.shared.search("keep bees", limit=1)) == ["I keep bees"]


async def test_terms_of_another_tokenizer_are_not_used_and_are_replaced_without_embedding(node, endpoint, store, db):
    async with node() as recall:
        await store.say("I keep bees", "I knit")
        await recall.catch_up()
        stale = packed_terms("goats", None)
        await db.execute("update memories set terms = %s, tokenizer = 7 where text = 'I keep bees'", [stale])
        words = (await recall.cache.get("ana")).words
        assert [words.matches([term]).documents.tolist() for term in ("bee", "goat", "knit")] == [[0], [], [1]]
        await recall.catch_up()
    await assert_complete(db)
    assert embedded_texts(endpoint).count("I keep bees") == 1


async def test_an_outage_of_the_endpoint_leaves_keyword_recall_and_loses_nothing(node, refusing_url, store, db):
    async with node(embedding_url=refusing_url) as recall:
        await store.say("I keep bees", *[f"note {number}" for number in range(40)], tell=recall)
        await store.say("我对花生过敏")
        await recall.flush()
        await recall.index_user("ana")
        await recall.catch_up()
        for query, text in [("How are my bees doing?", "I keep bees"), ("花生过敏怎么办", "我对花生过敏")]:
            assert text in texts((await recall.retrieve("ana", query)).items)
        with pytest.raises(SetupError, match="failed"):
            await recall.reindex()
    async with node() as recall:
        await recall.catch_up()
    await assert_complete(db)


async def test_a_turn_does_not_wait_for_a_backlog(recall, store, monkeypatch):
    await store.say("warm up", user="ben")
    await recall.retrieve("ben", "warm up")
    await store.say("I keep bees")
    monkeypatch.setattr("scrubjay.memory.recall.storage._TURN_PATIENCE", 0.01)
    monkeypatch.setattr(recall.embedder, "documents", lambda *_, **__: asyncio.Event().wait())
    assert texts((await recall.retrieve("ana", "my bees")).items) == ["I keep bees"]


async def test_a_turn_does_not_wait_for_the_endpoint_to_embed_what_others_said(node, endpoint, store):
    async with node() as recall:
        await store.say("I keep bees", tell=recall)
        await recall.flush()
        endpoint.held.add("I row")
        await store.say("I row", user="ben", tell=recall)
        await store.say("I knit", tell=recall)
        try:
            await asyncio.wait_for(recall.retrieve("ana", "What do I keep?"), 20)
        finally:
            endpoint.held.clear()
        assert recall.cache.peek("ana")["embedded"].tolist() == [True, True]


@pytest.mark.parametrize("on_this_node", [True, False])
async def test_a_pasted_document_holds_up_no_turn(on_this_node, recall, store, monkeypatch):
    """The real embedder, whose work on any passage of the document does not end until the turns have."""
    encoder, turns_are_over = recall.embedder._encoder, threading.Event()
    encode = encoder.encode

    def slowly(batch):
        if max(map(len, batch)) > 100:
            turns_are_over.wait()
            batch = [tokens[:3] for tokens in batch]
        return encode(batch)

    monkeypatch.setattr(encoder, "encode", slowly)
    assert len(PASTE) > 100_000
    try:
        await store.say(PASTE, tell=recall if on_this_node else None)
        for user in ("ana", "ben", "ana"):
            await store.say("My cat is called Mochi", "A fine name", user=user, alternate=True, tell=recall)
            found = await asyncio.wait_for(recall.retrieve(user, "我的猫叫什么"), 20)
            assert "My cat is called Mochi" in texts(found.items)
        assert "Clause 77 " in (await asyncio.wait_for(recall.search("ana", "clause 77", limit=1), 10))[0].text
    finally:
        turns_are_over.set()
    await recall.flush()
    await recall.search("ana", "clause 77", limit=1)
    assert recall.cache.peek("ana")["embedded"].all()
