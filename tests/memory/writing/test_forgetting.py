import re

import pytest
from support.remembering import days_ago, fact, parrot, summarizer

from scrubjay.infra.errors import Refusal
from scrubjay.memory.masking import Masker
from scrubjay.memory.traces import traces_of

pytestmark = pytest.mark.asyncio(loop_scope="module")

DOG = fact("My dog is called Rex", "dog_name", "Rex", "Has a dog called Rex")
BERLIN = fact("I live in Berlin", "hometown", "Berlin", "Lives in Berlin")
PEANUTS = fact("allergic to peanuts", "allergy", "peanuts", "Allergic to peanuts", category="constraint", many=True)


async def id_of(person, value):
    return next(each["id"] for each in await person.facts() if each["value"] == value)


async def forget_fact(person, value, **options):
    return await person.memory.forget(person.id, await id_of(person, value), **options)


async def said(person, role="user"):
    return {item.text for item in await person.memories("message") if item.role == role}


def a_write(request, args, result, reply, **details):
    return (
        {"role": "user", "content": request},
        {"role": "assistant", "content": "", "tool_calls": [{"id": "c", "name": "cancel", "args": args}], **details},
        {"role": "tool", "content": result, "call_id": "c", "name": "cancel", "status": "ok"},
        {"role": "assistant", "content": reply, **details},
    )


async def test_a_forgotten_fact_comes_back_by_no_route_until_it_is_said_anew(ann):
    ann.model.on_structured("Summary", parrot)
    await ann.learn(DOG, "What a regal name.")
    await ann.learn(fact("I studied in Wrexham", "school", "Wrexham"))
    await ann.say("Any gift ideas?", "A bone for rex.")
    await ann.summarize()
    id = await id_of(ann, "Rex")
    await ann.say("And my pet?", "It is Latin for king.", thread="other", recalled=[id])
    await ann.add(
        "third",
        {"role": "user", "content": "Look it up"},
        {"role": "assistant", "content": "", "tool_calls": [{"id": "c", "name": "recall", "args": {}}]},
        {"role": "tool", "name": "recall", "content": f'[{{"id": "{id}", "text": "a pup"}}]', "call_id": "c"},
        {"role": "assistant", "content": "Three letters."},
    )
    await ann.say("Rex barks a lot", thread="not extracted yet")
    await ann.db.execute("""update threads set plan = '[{"step": "Walk Rex"}]' where user_id = %s""", [ann.id])
    transcript = [[each["content"] for each in thread["messages"]] for thread in (await ann.export())["conversations"]]

    await ann.memory.forget(ann.id, id)
    await ann.extract(DOG, fact("Rex barks", "dog_name", "Rex"))
    assert "Wrexham" in (await ann.summarize())["gist"]
    assert not re.search(r"(?i)\brex|a pup", await ann.reachable())
    assert not re.search("regal|Latin|letters", str(await ann.memories()))
    assert await said(ann) == {"I studied in Wrexham", "Any gift ideas?", "And my pet?", "Look it up"}
    assert await ann.values() == ["Wrexham"]
    after = (await ann.export())["conversations"]
    assert [[each["content"] for each in thread["messages"]] for thread in after] == transcript

    await ann.learn(DOG)
    assert await ann.values() == ["Rex", "Wrexham"]


@pytest.mark.parametrize(
    ("message", "left"),
    [
        ("I live in Berlin. I am allergic to peanuts.", "[forgotten] I am allergic to peanuts."),
        ("I live in Berlin and I am allergic to peanuts", "[forgotten] and I am allergic to peanuts"),
        ("I live in Berlin allergic to peanuts", "I live in [forgotten] allergic to peanuts"),
    ],
)
async def test_the_other_fact_of_a_message_stays(ann, message, left):
    await ann.say(message)
    await ann.extract(BERLIN, PEANUTS)
    await forget_fact(ann, "Berlin")
    assert (await said(ann), await ann.values()) == ({left}, ["peanuts"])
    assert left in await ann.reachable() and "Berlin" not in await ann.reachable()


async def test_the_record_of_a_write_loses_only_the_value(ann):
    await ann.learn(DOG, thread="earlier")
    turn = a_write(
        "Cancel my dog food order",
        {"order": "A1001", "pet": "Rex"},
        '{"cancelled": "A1001", "note": "Food for\\nRex"}',
        "Done. Rex gets no more deliveries.",
        recalled=[await id_of(ann, "Rex")],
    )
    await ann.add("t", *turn)
    impact = await forget_fact(ann, "Rex")
    shown = (await ann.db.value("select snapshot_of(latest_turn(%s))", [await ann.thread("t")]))["history"]
    assert [each["content"] for each in shown] == [
        "Cancel my dog food order",
        "",
        '{"cancelled":"A1001","note":"Food for\\n[forgotten]"}',
        "Done. [forgotten]",
    ]
    assert shown[1]["tool_calls"][0]["args"] == {"order": "A1001", "pet": "[forgotten]"}
    assert [each.tool for each in impact.actions] == ["cancel", "cancel"]


async def test_facts_that_carry_it_go_and_those_that_only_name_the_user_stay(ann):
    await ann.learn(fact("I'm Priya", "name", "Priya", "Is called Priya"))
    await ann.learn(fact("I have diabetes", "condition", "diabetes", "Has diabetes"))
    await ann.learn(fact("I take metformin for my diabetes", "medicine", "metformin", "Takes metformin for diabetes"))
    await ann.learn(fact("I play the oboe", "instrument", "oboe", "Priya plays the oboe"))
    await ann.memory.store(ann.id, "I am diabetic. I keep bees.")
    await forget_fact(ann, "diabetes")
    await forget_fact(ann, "Priya")
    assert {each["text"] for each in await ann.facts()} == {"[forgotten] plays the oboe", "[forgotten] I keep bees."}
    assert not re.search("diabet|metformin|Priya", await ann.reachable())


async def test_an_allergy_outlasts_the_name_of_whoever_has_it(ann):
    await ann.say("My son Tobias is allergic to penicillin")
    await ann.extract(
        fact("My son Tobias", "son_name", "Tobias", "Has a son called Tobias"),
        fact("allergic to penicillin", "allergy", "penicillin", "Son Tobias is allergic to penicillin", subject="son"),
    )
    impact = await forget_fact(ann, "Tobias")
    assert [each.text for each in impact.masked_facts] == ["Son [forgotten] is allergic to penicillin"]
    assert (await ann.values(), await said(ann)) == (["penicillin"], {"My son [forgotten] is allergic to penicillin"})


async def test_a_corrected_fact_takes_both_its_values_with_it(ann):
    await ann.learn(BERLIN)
    id = await id_of(ann, "Berlin")
    await ann.memory.update(ann.id, id, "I live in Hamburg")
    await ann.say("Hamburg winters are wet. I like hamburgers.")
    await ann.memory.forget(ann.id, id)
    assert await said(ann) == {"[forgotten] I like hamburgers."}


async def test_a_preview_changes_nothing_and_says_what_then_goes(ann):
    await ann.learn(BERLIN, "Berlin is lively. What do you need?")
    await ann.say("I need a kettle. Deliver it in Berlin please.")
    before = await ann.export()
    preview = await forget_fact(ann, "Berlin", preview=True)
    assert await ann.export() == before
    assert [each.text for each in preview.facts] == ["Lives in Berlin"]
    assert [(each.role, each.text) for each in preview.sentences] == [
        ("user", "I live in Berlin"),
        ("assistant", "Berlin is lively."),
        ("user", "Deliver it in Berlin please."),
    ]
    assert await forget_fact(ann, "Berlin") == preview


async def test_a_fact_in_the_profile_takes_only_the_replies_that_show_it(ann):
    await ann.learn(PEANUTS)
    await ann.say("What is 2 + 2?", "Four.")
    await ann.say("A snack?", "Anything peanut-free.")
    await forget_fact(ann, "peanuts")
    assert (await said(ann), await said(ann, "assistant")) == ({"What is 2 + 2?", "A snack?"}, {"Four."})
    assert await ann.profile() == []


async def test_a_change_spreads_only_through_replies_that_repeat_one_another(ann):
    await ann.learn(DOG, thread="0")
    recalled = [await id_of(ann, "Rex")]
    for thread, reply in enumerate(["It is Latin for king.", "The Latin for king, I said.", "Boil it for 3 minutes."]):
        await ann.say("Go on", reply, thread=f"t{thread}", recalled=recalled)
        recalled = [next(item.id for item in await ann.memories() if item.text == reply)]
    await forget_fact(ann, "Rex")
    assert await said(ann, "assistant") == {"Boil it for 3 minutes."}


async def test_a_reply_with_the_old_value_leaves_recall_when_a_fact_changes(ann):
    await ann.learn(BERLIN, at=days_ago(9), thread="first")
    await ann.say("Where am I?", "You live in Berlin. It is Friday.", at=days_ago(8), thread="asked")
    await ann.say("A joke?", "Knock knock.", at=days_ago(7), thread="asked")
    await ann.learn(fact("I moved to Lisbon", "hometown", "Lisbon", replaces="Berlin"), thread="moved")
    assert all(item.outdated for item in await ann.memories() if "Berlin" in item.text)
    assert await said(ann, "assistant") == {"Knock knock.", "Noted."}
    assert "[outdated] It is Friday." in await ann.reachable()

    await ann.delete("moved")
    assert not any(item.outdated for item in await ann.memories())
    assert not await ann.db.value(
        "select bool_or(outdated) from messages where thread = %s", [await ann.thread("first")]
    )


async def test_postgres_picks_the_texts_that_may_carry_a_value_in_any_spelling_and_no_others(ann):
    picked = ["ZURICH is far", "Zürich", "Ｚurich", "Zu\u1e5bich", '{"to": "Z\\u00fcrich"}', "我有1，500块"]
    others = ["This is Bern, isn’t it?", "我住在北京，你呢？"]
    masker = Masker([*traces_of("Zurich", "Lives in Zurich"), *traces_of("1500", "Has 1500")])
    query = "select array(select text from unnest(%s::text[]) text where may_match(text, %s))"
    assert await ann.db.value(query, [picked + others, masker.pattern]) == picked


async def test_more_traces_than_postgres_takes_in_a_pattern_are_still_found(ann):
    names = [f"Qv{first}{second}ton" for first in "abcdefghijklmnop" for second in "abcdefghijklmnop"]
    stated = await ann.memory.store(ann.id, ", ".join(names)[:2000])
    await ann.say("Where next?", "Try Qvbcton. Or stay.", thread="other")
    await ann.memory.forget(ann.id, stated["id"])
    assert "[forgotten] Or stay." in await ann.reachable()


async def test_a_fact_is_forgotten_in_chinese_messages_of_the_longest_size(ann):
    stated = await ann.memory.store(ann.id, "我的狗叫旺财")
    talk = "".join("。" if at % 20 == 19 else chr(0x4E00 + at * at % 7919) for at in range(49_500))
    await ann.add("long", *[{"role": "user", "content": f"{talk}我的狗叫旺财。{talk}"}] * 10, remembered=False)
    await ann.memory.forget(ann.id, stated["id"])
    shown = await ann.db.rows("select content from shown_messages where thread = %s", [await ann.thread("long")])
    assert [("旺财" in row["content"], row["content"].startswith(talk)) for row in shown] == [(False, True)] * 10


async def test_a_rebuilt_summary_keeps_the_other_constraints_and_revives_none(ann):
    ann.model.on_structured("Summary", summarizer(budget=["at most $500", "make it $800"], taboo=["no pork"]))
    for text in ("Spend at most $500", "Remember, no pork", "Well, make it $800"):
        await ann.say(text)
        await ann.summarize()
    await ann.extract(fact("no pork", "taboo", "pork"))
    await forget_fact(ann, "pork")
    assert [each["quote"] for each in (await ann.summarize())["constraints"]] == ["make it $800"]


async def test_forgetting_one_constraint_of_a_message_keeps_the_other(ann):
    ann.model.on_structured("Summary", summarizer(budget=["at most $500"], party=["只有5个人"]))
    await ann.say("Spend at most $500, 我们只有5个人")
    await ann.summarize()
    await ann.extract(fact("我们只有5个人", "party", "5"))
    await forget_fact(ann, "5")
    assert [each["quote"] for each in (await ann.summarize())["constraints"]] == ["at most $500"]


async def test_forgetting_a_message_takes_the_facts_that_rest_on_it_alone(ann):
    oboe = fact("I play the oboe", "instrument", "oboe")
    await ann.say("My dog is called Rex. I play the oboe")
    await ann.say("I play the oboe")
    await ann.extract(DOG, oboe)
    await ann.memory.forget(ann.id, next(item.id for item in await ann.memories("message") if "Rex" in item.text))
    (kept,) = await ann.facts()
    assert (kept["value"], len(kept["sources"])) == ("oboe", 1)
    assert "Rex" not in await ann.reachable() and await said(ann) == {"I play the oboe"}


async def test_forgetting_an_episode_takes_its_turns_and_no_others(ann):
    ann.model.on_structured("Summary", parrot)
    at = days_ago(1)
    for text in ("trains", "twin", "boats"):
        await ann.say(text, at=at)
        await ann.summarize()
    await ann.memory.forget(ann.id, next(item.id for item in await ann.memories("summary") if "twin" in item.text))
    await ann.summarize()
    assert "twin" not in await ann.reachable()
    assert await said(ann) == {"trains", "boats"}


async def test_nobody_forgets_or_corrects_anothers_memory(ann, bob):
    await ann.learn(DOG)
    await bob.say("Hello")
    for item in await ann.memories():
        for attempt in (bob.memory.forget, bob.memory.history, lambda user, id: bob.memory.update(user, id, "Mine")):
            with pytest.raises(Refusal, match="no such"):
                await attempt(bob.id, item.id)
    assert len(await ann.memories()) == 3


async def test_deleting_a_thread_leaves_memory_as_if_it_had_never_been(ann):
    oboe = fact("I play the oboe", "instrument", "oboe")
    await ann.learn(oboe, thread="kept")
    await ann.learn(fact("I live in Leeds", "home_city", "Leeds"), thread="kept")
    for one in (oboe, DOG, fact("I moved to Mars", "home_city", "Mars")):
        await ann.learn(one, thread="deleted")
    await ann.say("I had a secret plan", thread="deleted")
    plan = next(item.id for item in await ann.memories() if "secret plan" in item.text)
    await ann.say("Where do I live?", "On Mars.", thread="third")
    await ann.say("What did I have?", "A hidden scheme.", thread="third", recalled=[plan])
    await ann.delete("deleted")
    assert await ann.values() == ["Leeds", "oboe"]
    assert {item.text for item in await ann.memories("fact")} == {"home_city: Leeds", "instrument: oboe"}
    assert not any(item.outdated for item in await ann.memories())
    assert not re.search("Mars|Rex|scheme", str(await ann.memories()))
