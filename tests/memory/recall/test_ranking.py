import json
from datetime import UTC, datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest
from support.recalling import nearest, texts

from scrubjay.infra.text import estimate_tokens
from scrubjay.memory.recall import as_lines

CHATS = json.loads((Path(__file__).parents[3] / "benchmarks/recall_chinese.json").read_text("utf-8"))
DINNER = ["What should I have for dinner?", "Suggest a restaurant for tonight", "今晚吃什么好？", "推荐一下晚餐"]


async def test_in_a_long_history_what_matters_is_recalled_and_greetings_recall_nothing(recall, store):
    for chat in CHATS["conversations"]:
        await store.say(*chat["turns"], days_ago=chat["days_ago"], alternate=True)
    await store.say("I am allergic to peanuts", "Noted.", days_ago=300, alternate=True)
    for dish in ("pasta", "curry", "tacos", "ramen", "pizza", "stew"):
        await store.say(f"I had {dish} for dinner", f"For dinner you should have {dish} again!", alternate=True)
    await recall.index_user("ana")

    async def recalled(query):
        return (await recall.retrieve("ana", query)).items

    for question in [*DINNER, "I was out all day. What should I have for dinner?"]:
        assert {"I am allergic to peanuts", "我对花生过敏"} <= set(texts(await recalled(question))), question
    for greeting in CHATS["greetings"]:
        assert await recalled(greeting) == []
    unrelated = [estimate_tokens(as_lines(await recalled(question), UTC)) for question in CHATS["unrelated"]]
    assert sum(unrelated) / len(unrelated) < 300
    for query in ("花生", "敏", "What am I allergic to?"):
        assert "我对花生过敏" in texts(await recall.search("ana", query, limit=5)), query

    found = [case["evidence"][0] in texts(await recalled(case["query"])) for case in CHATS["questions"]]
    assert sum(found) / len(found) >= 0.95
    for case in CHATS["orderings"]:
        assert set(case["above"]) & set(texts(await recalled(case["query"]))), case["query"]


@pytest.mark.parametrize("allergy", ["I am allergic to peanuts", "我对花生过敏", "I don’t eat pork"])
async def test_a_single_message_is_recalled_for_its_user_alone(recall, store, allergy):
    await store.say(allergy, "Noted.", thread="first", alternate=True, tell=recall)
    await store.say("My bicycle is green", user="ben")
    for question in DINNER:
        [item] = (await recall.retrieve("ana", question)).items
        assert (item.text, item.source["thread_id"]) == (allergy, "first")
        assert json.loads(json.dumps(item.as_json()))["why"]
        assert allergy not in texts((await recall.retrieve("ben", question)).items)
    assert await recall.search("nobody", "peanuts", limit=5) == []


async def test_the_window_is_not_recalled_again(recall, store):
    await store.say("My kayak is red", thread="t", days_ago=2)
    [inside] = await store.say("My kayak leaks", thread="t", days_ago=1)
    await store.say("My kayak is for sale", thread="other")
    window = {"thread": await store.thread("ana", "t"), "window_since": datetime.fromisoformat(inside["at"])}
    found = await recall.retrieve("ana", "my kayak", **window)
    assert set(texts(found.items)) == {"My kayak is red", "My kayak is for sale"}


async def test_standing_and_outdated_memories(recall, store):
    await store.say("Never phone me", kind="fact", standing=True)
    await store.say("I live in Beijing", outdated=True)
    await store.say("I live in Shenzhen", days_ago=1)
    found = await recall.retrieve("ana", "Which city do I live in?")
    assert [(item.text, item.outdated) for item in found.items] == [
        ("I live in Shenzhen", False),
        ("I live in Beijing", True),
    ]
    assert texts(found.profile) == texts((await recall.retrieve("ana", "hi")).profile) == ["Never phone me"]
    assert "Never phone me" not in texts((await recall.retrieve("ana", "Never phone me")).items)


async def test_recency_and_importance_settle_ties_but_do_not_bury_an_old_match(recall, store):
    await store.say("The safe's code is in the blue folder", days_ago=2000, kind="fact", importance=0)
    await store.say("I adopted a tortoise", kind="fact", importance=1)
    assert "blue folder" in (await recall.search("ana", "Where is the code of the safe?", limit=1))[0].text
    for weaker in ({"days_ago": 90}, {"importance": 0.2}, {"confidence": 0.4}):
        user = str(weaker)
        [strong] = await store.say("Likes jazz", user=user, kind="fact")
        await store.say("Likes jazz", user=user, kind="fact", **weaker)
        assert (await recall.search(user, "jazz", limit=2))[0].id == strong["id"]


async def test_yesterday_is_the_users_yesterday(recall, store, db):
    zone = ZoneInfo("Pacific/Kiritimati")
    midnight = datetime.now(zone).replace(hour=0, minute=0, second=0, microsecond=0)
    for text, hours in [("I sold the sofa", -25), ("The lift is broken", -23.5), ("I found a wallet", 0)]:
        await store.say(text, at=midnight + timedelta(hours=hours))
    first, *_ = (await recall.retrieve("ana", "我昨天说了什么？", timezone=zone.key)).items
    assert (first.text, first.why) == ("The lift is broken", "from the time named")
    await db.execute("update users set timezone = %s", [zone.key])
    assert texts(await recall.search("ana", "yesterday", limit=1)) == ["The lift is broken"]
    assert texts(await recall.search("ana", "sofa", limit=5, since=midnight)) == ["I found a wallet"]
    assert await recall.search("ana", "usual sofa", limit=5, until=datetime(2000, 1, 1, tzinfo=UTC)) == []


async def test_a_long_message_is_found_by_the_meaning_of_its_end_and_listed_once(recall, store):
    await store.say("The quarterly figures were flat again. " * 90 + "\nMy daughter plays the violin.")
    await store.say("The bus was late")
    found = await recall.search("ana", "女儿会什么乐器", limit=5)
    assert len(found) == 2
    assert "violin" in found[0].text


async def test_a_reply_is_found_by_its_meaning_and_by_a_late_word(recall, store):
    advice = (
        "Well, I think that what you could do is to take up the violin. " + "It is what it is. " * 20 + "Ask Zofia."
    )
    await store.say("Any advice", advice, alternate=True)
    await store.say("Any news", "The bus was late because of the snow.", alternate=True)
    for query in ("小提琴", "Who is Zofia?"):
        assert next(item.text for item in await recall.search("ana", query, limit=4) if item.role != "user") == advice


async def test_a_question_about_last_time_recalls_the_last_conversation(recall, store):
    await store.say("Let us talk about gardening", days_ago=9)
    await store.say("The boiler is leaking", days_ago=5)
    for question in ("What did we talk about last time?", "What did I tell you earlier?", "我们上次聊了什么？"):
        assert (await recall.retrieve("ana", question)).items[0].text == "The boiler is leaking"


async def test_similar_gives_cosines_of_one_kind(recall, store):
    await store.say("Lives in Beijing", "Owns a dog", kind="fact")
    await store.say("Lives in Beijing")
    same, other = await nearest(recall, "ana", "Lives in Beijing", kind="fact")
    assert (same.kind, same.score, other.text) == ("fact", pytest.approx(1, abs=0.01), "Owns a dog")


async def test_odd_queries_are_answered(recall, store):
    await store.say("I keep bees", "???", name="(a+")
    for query in ("", " ", "?", "\0\ud800", "the", "(a+", "蜂" * 100_000, "in May " * 10_000):
        assert len(await recall.search("ana", query, limit=5)) == 2
        await recall.retrieve("ana", query)
