import json
from uuid import uuid4

import pytest
from support.databases import new_database
from support.exports import AT, mem0
from support.recalling import nearest
from support.remembering import fact

from scrubjay.infra.postgres import open_database
from scrubjay.memory.archive import Archive
from scrubjay.memory.imports import Reading, batches
from scrubjay.memory.known_facts import known_facts
from scrubjay.runtime import importing

pytestmark = pytest.mark.asyncio(loop_scope="module")


async def test_mem0s_memories_keep_their_dates_when_filed_and_stay_forgotten(ann, tmp_path, monkeypatch):
    monkeypatch.setattr(ann.memory.settings, "facts_never_kept", "religion")
    memories = [
        mem0(updated_at="2024-05-01T00:00:00Z"),
        mem0("m2", memory="Lives in Lisbon", expiration_date="2099-12-31"),
        mem0("m3", memory="Is staying in Oslo", expiration_date="2024-04-01"),
        mem0("m4", memory="Has no religion"),
    ]
    (path := tmp_path / "mem0.json").write_text(json.dumps({"results": memories}))

    async def load(extract=True):
        [batch] = batches(Reading(ann.id, "me").parts([path]))
        return await importing.import_archive(ann.memory, ann.id, Archive.model_validate_json(batch.body(extract)))

    async def dates():
        keys = ("valid_from", "confirmed_at", "ends_at")
        return {each["text"]: [each[key] and each[key][:7] for key in keys] for each in await ann.facts()}

    await load(extract=False)
    unfiled = "select count(*) from facts where user_id = %s and attribute = ''"
    assert await ann.memory.db.value(unfiled, [ann.id]) == 0
    assert await known_facts(ann.memory.db, ann.memory.recall, ann.id, ["Lisbon"], 1000) == []
    before = await dates()
    assert before.keys() == {"Is allergic to peanuts", "Lives in Lisbon"}
    assert before["Is allergic to peanuts"] == ["2024-03", "2024-05", None]
    assert before["Lives in Lisbon"][2]
    await load()
    await ann.extract(
        fact("Is allergic to peanuts", "allergy", "peanuts", category="constraint"),
        fact("Lives in Lisbon", "city", "Lisbon"),
    )
    assert await dates() == before
    assert set(await ann.profile()) >= {"Is allergic to peanuts"}

    await ann.learn(fact("I moved to Porto", "city", "Porto", replaces="Lisbon"))
    await ann.memory.forget(ann.id, next(each["id"] for each in await ann.facts() if each["value"] == "peanuts"))
    assert (await load()).facts == 0
    assert await ann.values() == ["Porto"]


def changing_facts(size):
    """Each has replaced an earlier value, and has a message of its own."""
    messages = [{"id": n, "role": "user", "content": f"My code is c{n}x", "at": AT} for n in range(size)]
    common = {"category": "preference", "subject": "user", "many": False, "confidence": 1, "importance": 0.5}
    common |= {"origin": "stated", "valid_from": AT, "confirmed_at": AT}
    facts = [
        common
        | {"id": id, "version_id": uuid4(), "status": status, "attribute": f"code_{n}", "value": value, "text": value}
        | {"sources": [{"thread_id": n // 20, "message_id": n, "quote": value, "at": AT}]}
        for n, id in enumerate(uuid4() for _ in range(size))
        for status, value in (("superseded", f"c{n}x"), ("current", f"c{n}y"))
    ]
    threads = [{"id": n // 20, "messages": messages[n : n + 20]} for n in range(0, size, 20)]
    return Archive.model_validate({"conversations": threads, "facts": facts})


async def test_an_import_does_not_read_the_history_again_for_each_fact(stores, migrated_template):
    size = 1000
    with new_database(stores, migrated_template) as (_, url):
        async with open_database(url, pool_size=1) as db:
            # The statistics stay as they were, as they do in the first minute of any import.
            for table in await db.value("select array(select relname::text from pg_stat_user_tables)"):
                await db.execute(f"alter table {table} set (autovacuum_enabled = off)")
            await importing.Importing(db, "ann", changing_facts(size), trusted=True).run()
            await db.execute("select pg_stat_force_next_flush()")
            rows_read = await db.value("select sum(seq_tup_read + idx_tup_fetch) from pg_stat_user_tables")
            assert await db.value("select count(*) from facts where retired") == size

            # Nor does storing facts read the memories of others.
            read = "select seq_tup_read + idx_tup_fetch from pg_stat_user_tables where relname = 'memories'"
            await importing.Importing(db, "bo", changing_facts(200), trusted=True).run()
            await db.execute("select pg_stat_force_next_flush()")
            before = await db.value(read)
            await db.execute("select store_facts('bo', array(select lineage from facts where user_id = 'bo'))")
            await db.execute("select pg_stat_force_next_flush()")
            assert await db.value(read) - before < size
    assert size < rows_read < 300 * size


async def test_a_mem0_memory_that_was_never_filed_is_recalled_and_stays_forgotten(ann, tmp_path):
    (path := tmp_path / "mem0.json").write_text(json.dumps([mem0()]))
    [batch] = batches(Reading(ann.id, "me").parts([path]))
    await importing.import_archive(ann.memory, ann.id, Archive.model_validate_json(batch.body(False)))
    [found] = await nearest(ann.memory.recall, ann.id, "allergic to peanuts", kind="fact", limit=5)
    await ann.memory.forget(ann.id, found.id)
    await importing.import_archive(ann.memory, ann.id, Archive.model_validate_json(batch.body(True)))
    assert await ann.facts() == []
