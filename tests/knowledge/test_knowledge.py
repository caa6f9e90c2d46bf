import asyncio
import random
from contextlib import asynccontextmanager
from pathlib import Path

import pytest
from support.documents import page, pdf
from support.servers import free_port

import scrubjay
from scrubjay.infra.errors import Refusal, SetupError
from scrubjay.infra.settings import Settings
from scrubjay.infra.text import estimate_tokens
from scrubjay.knowledge import open_knowledge
from scrubjay.knowledge.chunks import chunks_of
from scrubjay.knowledge.formats import Document, Section
from scrubjay.knowledge.keywords import Keywords
from scrubjay.models.embedder import open_embedder

HELP = Path(scrubjay.__file__).parent / "examples" / "support_desk" / "help"


@pytest.fixture
async def embedder():
    async with open_embedder(Settings()) as opened:
        yield opened


@pytest.fixture
def node(make_settings, db, embedder, monkeypatch):
    # On a busy machine the shared Chroma can take longer than a search waits for it.
    monkeypatch.setattr("scrubjay.knowledge.search._CHROMA_SECONDS", 60)

    @asynccontextmanager
    async def opened(**changes):
        async with open_knowledge(make_settings(**changes), db, embedder) as knowledge:
            yield knowledge
            if "chroma_url" not in changes:
                await knowledge.collection.drop()

    return opened


async def cited(documents, query, limit=1):
    return [passage.citation for passage in await documents.search(query, limit)]


async def in_chroma(collection):
    return set(map(int, (await collection.get([str(id) for id in range(200)]))[0]))


async def chunk_ids(db):
    return set(await db.value("select array(select id from chunks)"))


async def test_it_finds_by_meaning_by_rare_words_and_across_languages(node):
    async with node() as knowledge:
        await knowledge.of("default").mirror(HELP)
        await knowledge.of("default").put(
            "manual.pdf", pdf(page("Welcome to your grinder."), page("E4471 means a jammed burr."))
        )
        await knowledge.of("default").put("假期.txt", "春节期间仓库放假七天，暂停发货。".encode())
        await knowledge.index()
        for query, citation in {
            "How long do I have to send something back?": "[help/en/returns.md § Return window]",
            "Is my skillet dishwasher safe?": "[help/en/warranty.md § Cleaning cast iron]",
            "买多少钱免邮费": "[help/zh/配送.md § 运费]",
            "E4471": "[manual.pdf, p. 2]",
        }.items():
            assert citation in await cited(knowledge.of("default"), query, 2 if "back" in query else 1), query
        assert "[假期.txt]" in await cited(knowledge.of("default"), "Is the warehouse closed for Chinese New Year?", 5)

        # Rewritten text is found by meaning before it is embedded.
        await knowledge.of("default").put("help/zh/配送.md", "# 配送\n## 运费\n满 59 包邮。".encode())
        assert "满 59 包邮。" in [
            passage.text for passage in await knowledge.of("default").search("Is shipping free?", 5)
        ]


async def test_an_update_embeds_only_what_changed_and_a_removal_reaches_chroma(node, db):
    async with node() as knowledge:
        first = await knowledge.of("default").put("a.md", b"# A\n## One\nkettle\n## Two\ntoaster")
        assert (first["status"], first["chunks"], first["changed"]) == ("indexing", 2, True)
        await knowledge.index()
        again = await knowledge.of("default").put("a.md", b"# A\n## One\nkettle\n## Two\ntoaster")
        assert (again["status"], again["changed"], again["updated_at"]) == ("ready", False, first["updated_at"])

        await knowledge.of("default").put("a.md", b"# A\n## One\nkettle\n## Two\nblender")
        assert await db.value("select array(select text from chunks where not embedded)") == ["blender"]
        assert [passage.text for passage in await knowledge.of("default").search("blender", 5)] == ["blender", "kettle"]
        with pytest.raises(Refusal, match=r"a\.md: line 1"):
            await knowledge.of("default").put("a.md", b"\xff")
        await knowledge.index()
        assert await in_chroma(knowledge.collection) == await chunk_ids(db) != set()

        await knowledge.of("default").remove("a.md")
        assert not knowledge.of("default").has_documents and await knowledge.of("default").search("kettle", 5) == []
        await knowledge.index()
        assert await in_chroma(knowledge.collection) == set()


async def test_another_node_sees_each_version_whole(node):
    async with node() as writer, node() as reader:

        async def write(version):
            text = "".join(f"## Part {part}\nkettle v{version}\n" for part in range(3))
            await writer.of("default").put("a.md", text.encode())

        async def keep_writing():
            # Until the reader has met several versions, however slow its searches are.
            version = 0
            while version < 30 or len(seen) < 3:
                await write(version := version + 1)
            return version

        await write(0)
        writing, seen = asyncio.create_task(keep_writing()), set()
        while not writing.done():
            texts = [passage.text for passage in await reader.of("default").search("kettle", 10)]
            assert len(texts) == 3 and len(set(texts)) == 1
            seen.update(texts)
        assert (await reader.of("default").search("kettle", 1))[0].text == f"kettle v{await writing}"
        await reader.refresh()
        assert reader.of("default").has_documents
        await writer.of("default").remove("a.md")
        assert await reader.of("default").search("kettle", 10) == []
        await reader.refresh()
        assert not reader.of("default").has_documents


async def test_keywords_serve_while_chroma_is_down_and_vectors_catch_up(node, db):
    async with node(chroma_url=f"http://127.0.0.1:{free_port()}") as knowledge:
        await knowledge.of("default").mirror(HELP)
        await db.execute("delete from procrastinate_jobs")
        await knowledge.index()
        assert await db.value("select task_name from procrastinate_jobs") == "index_documents"
        assert await cited(knowledge.of("default"), "limescale") == ["[help/en/warranty.md § Warranty]"]
        assert await cited(knowledge.of("default"), "水垢") == ["[help/zh/保修与保养.md § 保修期]"]
        with pytest.raises(SetupError, match="Chroma"):
            await knowledge.reindex()
    async with node() as knowledge:
        await knowledge.index()
        assert await in_chroma(knowledge.collection) == await chunk_ids(db)
        for repair in (knowledge.index, knowledge.reindex):
            await knowledge.collection.drop()
            await repair()
            assert await in_chroma(knowledge.collection) == await chunk_ids(db)


async def test_the_docs_folder_is_mirrored_and_uploads_are_left_alone(node, tmp_path):
    folder = tmp_path / "help"
    folder.mkdir()
    for name, content in {"a.md": b"kettle", "b.md": b"toaster", "bad.txt": b"\xff", "big.txt": b"x" * 999}.items():
        (folder / name).write_bytes(content)
    async with node(max_upload_bytes=100) as knowledge:
        await knowledge.of("default").put("mine.txt", b"blender")
        await knowledge.of("default").mirror(folder)
        (folder / "b.md").unlink()
        await knowledge.of("default").mirror(folder)
        assert [each["name"] for each in await knowledge.of("default").documents(10)] == ["help/a.md", "mine.txt"]
    with pytest.raises(SetupError, match="not a folder"):
        async with node(docs=tmp_path / "missing"):
            pass


async def test_each_change_is_announced_once_it_is_committed(node, db):
    counts = []

    async def count():
        counts.append(await db.value("select count(*) from documents"))

    async with node() as knowledge:
        knowledge.on_change, documents = count, knowledge.of("default")
        await documents.put("a.md", b"kettle")
        await documents.put("a.md", b"kettle")
        await documents.put_answer("answers/1.txt", "Toasters", "We sell none.")
        await documents.remove("a.md")
        await documents.mirror(HELP)
    assert counts == [1, 2, 1, 1 + len(list(HELP.rglob("*.md")))]


async def names(documents):
    return [each["name"] for each in await documents.documents(100)]


async def test_each_agent_has_its_own_documents_and_a_large_one_crowds_out_no_other(node, db, tmp_path):
    (tmp_path / "book").mkdir()
    (tmp_path / "book" / "leave.md").write_text("Staff get thirty days of leave.")
    async with node(agents={"staff": {}, "empty": {}}) as knowledge:
        shop, staff, empty = map(knowledge.of, ("default", "staff", "empty"))
        await shop.put("a.md", "".join(f"## Part {n}\nTime off and vacation, rule {n}.\n" for n in range(60)).encode())
        await staff.put("a.md", b"The kettle is in the kitchen.")
        await staff.mirror(tmp_path / "book")
        await knowledge.index()
        await knowledge.refresh()
        # No word matches, so only Chroma can find it.
        assert await cited(staff, "time off vacation", 100) == ["[book/leave.md]", "[a.md]"]
        assert all("rule" in passage.text for passage in await shop.search("kettle kitchen", 100))
        assert await empty.search("kettle", 5) == [] and [staff.has_documents, empty.has_documents] == [True, False]
        assert await staff.backlog() == {"documents": 2, "chunks": 2, "unindexed": 0}

        with pytest.raises(Refusal, match="no such document"):
            await shop.remove("book/leave.md")
        await shop.remove("a.md")
        assert (await names(shop), await names(staff)) == ([], ["a.md", "book/leave.md"])
        await staff.remove("a.md")
        for repair in (knowledge.index, knowledge.reindex):
            await repair()
            assert await cited(staff, "time off vacation", 100) == ["[book/leave.md]"]
            assert await in_chroma(knowledge.collection.part("staff")) == await chunk_ids(db)
            assert await in_chroma(knowledge.collection) == set()


async def test_a_project_removes_only_what_it_mirrored(node, db, tmp_path):
    shop, school = tmp_path / "shop" / "help", tmp_path / "school" / "help"
    for folder in (shop, school):
        folder.mkdir(parents=True)
        (folder / f"{folder.parent.name}.md").write_text("kettle")
    async with node() as first, node(project="school") as second, node(project="renamed") as third:
        await first.of("default").mirror(shop)
        await second.of("default").mirror(school)
        await first.of("default").mirror(shop)
        assert await names(first.of("default")) == ["help/school.md", "help/shop.md"]
        await third.of("default").mirror(school)
        (school / "school.md").unlink()
        await third.of("default").mirror(school)
        assert await names(first.of("default")) == ["help/shop.md"]

        # As after an upgrade, before which the file was deleted.
        await db.execute("update documents set project = null")
        await third.of("default").mirror(school)
        assert await names(first.of("default")) == []


async def test_chunks_lose_nothing_and_end_with_a_sentence():
    chance = random.Random(6)
    for ending, alphabet in (("。", "退货运费保修咖啡机"), (". ", "abcdefg  ")):
        text = "".join("".join(chance.choices(alphabet, k=chance.randint(5, 60))) + ending for _ in range(300))
        chunks = [row["text"] for row in await chunks_of(Document("", [Section([], None, text)]), "Title")]
        assert "".join(chunks).replace(" ", "") == text.replace(" ", "")
        assert all(chunk.endswith(ending.strip()) and estimate_tokens(chunk) <= 300 for chunk in chunks)


async def test_a_user_who_has_borrowed_their_whole_share_keeps_nobody_from_new_documents(node, db):
    async def as_noisy(work):
        db.work_for("noisy")
        return await work

    async with node() as knowledge:
        await knowledge.of("default").put("burr.md", b"E4471 means a jammed burr.")
        keywords, [state] = Keywords(db, "default"), await db.rows("select version, removed_at from knowledge")
        async with db.transaction() as tx:
            await tx.execute("select pg_advisory_xact_lock(1)")
            waits = [db.execute("select pg_advisory_xact_lock(1)") for _ in range(4)]
            noisy = asyncio.gather(*map(as_noisy, [*waits, keywords.follow(**state)]))
            await asyncio.sleep(0)
            await keywords.follow(**state)
        await noisy
        assert keywords.matches("E4471", 1, [])
