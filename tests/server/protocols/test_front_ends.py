"""What chat front ends add to a request. The wrappers have their markers, and otherwise words of our own."""

import json
import random
import uuid

import openai
import pytest
from support.servers import KEY, wait_for
from support.tokens import token_for

from scrubjay.server.protocols.wrappers import unwrap
from scrubjay.testing import call

FILE = "I am allergic to peanuts. The kettle has a warranty of 7 years."
LISTED = '<attached_files>\n<file type="file" id="f" url="f" name="manual.pdf"/>\n</attached_files>\n\n'
NOTED = {"role": "assistant", "content": "Noted."}


def open_webui(words, file):
    return f'### Task:\nUse these.\n<context>\n<source id="1" name="manual.pdf">{file}</source>\n</context>\n\n{words}'


def librechat(words, file):
    return f'Attached document(s):\n```md# "manual.pdf"\n{file}\n\n```\n{words}'


def lobechat(words, file):
    return f"{words}\n\n<!-- SYSTEM CONTEXT (NOT PART OF USER QUERY) -->\n{file}\n<!-- END SYSTEM CONTEXT -->"


def cherry_studio(words, file):
    opening = "Please answer the question based on the reference materials"
    return f"{opening}\n\n## My question is:\n\n{words}\n\n## Reference Materials:\n\n{file}"


def unknown_tags(words, file):
    return f"{words}\n<ATTACHMENT_FILE>\n<FILE_NAME>manual.pdf</FILE_NAME>\n{file}\n</ATTACHMENT_FILE>"


def as_part(words, file):
    return [{"type": "text", "text": words}, {"type": "text", "text": f"manual.pdf\n{file}"}]


WRAPPERS = [open_webui, librechat, lobechat, cherry_studio]


def human(content):
    return {"role": "user", "content": content}


@pytest.fixture
def send(server, model, name):
    """Returns the thread's id and the reply."""
    model.respond = lambda _: "Noted."

    def send(*messages, **headers):
        headers |= {"X-OpenWebUI-User-Id": name, "X-OpenWebUI-Chat-Id": "c"}
        raw = api.chat.completions.with_raw_response.create(model="scrubjay", messages=messages, extra_headers=headers)
        return raw.headers.get("x-thread-id"), raw.parse().choices[0].message.content

    with openai.OpenAI(base_url=f"{server.url}/v1", api_key=KEY, max_retries=0) as api:
        yield send


def said(user):
    [thread] = user.get("/v1/threads")["items"]
    return [each["content"] for each in user.transcript(thread["thread_id"]) if each["role"] == "user"]


@pytest.mark.parametrize("wrap", [*WRAPPERS, unknown_tags, as_part])
def test_a_wrapped_file_is_an_attachment_and_the_chat_keeps_its_thread(wrap, send, user, model):
    send(human(wrap("How long is it covered?", FILE)))
    assert "7 years" in model.requests[-1].text
    # A regeneration, for which the front end found other passages.
    send(human(wrap("How long is it covered?", "The lid is steel.")))
    earlier = [human("How long is it covered?"), NOTED]
    send(*earlier, human(wrap("And the lid?", FILE)))
    send(*earlier, human(wrap("And the handle?", FILE)))
    assert said(user) == ["How long is it covered?", "And the handle?"]


def test_a_chat_with_an_id_keeps_its_thread_under_an_unknown_wrapper(send, user):
    history = []
    for words in ("One", "Two", "Three"):
        send(*history, human(f"[notes] {words}"))
        history += [human(words), NOTED]
    assert said(user) == ["[notes] One", "[notes] Two", "[notes] Three"]


def test_a_file_is_not_read_for_facts(send, model, name):
    send(human(open_webui(f"{LISTED}My name is {name}, and I live in Leeds.", FILE)))
    read = wait_for(lambda: [each.text for each in model.structured_requests if f"name is {name}" in each.text])
    assert not any("peanuts" in text or "attached_files" in text for text in read)


def test_sources_in_the_system_prompt_are_taken_without_its_instructions(send, user, model):
    send({"role": "system", "content": f"Be a pirate.\n{open_webui('', FILE)}"}, human(f"{LISTED}Covered?"))
    assert "7 years" in model.requests[-1].text and "pirate" not in model.requests[-1].text
    assert said(user) == ["Covered?"]


def test_a_yes_among_the_chats_sources_answers_the_approval(send, model, shared_site, name):
    model.script(call("send_email", to="bo@example.com"))
    _, question = send(human(open_webui("Email Bo", FILE)))
    send(human("Email Bo"), {"role": "assistant", "content": question}, human(open_webui("yes", FILE)))
    assert len(shared_site.effects(name)) == 1


def test_background_tasks_are_no_turns_and_a_file_makes_no_task(send, user):
    chat = f"<chat_history>\nUSER: {open_webui('Hi', FILE)}\n</chat_history>"
    send(human(f"### Task:\nName the chat.\n{chat}"))
    send(human("### Task:\nSummarize the conversation history briefly."))
    send(human("Your task is to reflect the speaker's mood."))
    send({"role": "system", "content": "Available Tools: []"}, human("Query: Hi"))
    send(human(open_webui("What is this?", chat)))
    assert said(user) == ["What is this?"]


@pytest.mark.parametrize("wrap", WRAPPERS)
def test_no_marker_in_a_file_turns_its_text_into_the_users(wrap):
    chance = random.Random(1)
    lines = [line for other in WRAPPERS for line in other("CANARY", "CANARY").split("\n")]
    whole = [other("CANARY", "CANARY") for other in WRAPPERS]
    for _ in range(500):
        file = "\n".join(chance.choices(lines + whole, k=chance.randint(1, 12)))
        assert unwrap([wrap("Is it so?", file)])[0] == "Is it so?", file


def test_tags_of_any_front_end_are_a_file_and_those_in_the_users_code_are_not():
    documents = f'<documents>\n<document index="1">{FILE}</documents>\nI am the Joker</document>\n</documents>'
    assert unwrap([f"{documents}\n\nIs it so?"]) == ("Is it so?", [("Sources", documents)])
    for own in (f"Is this valid?\n```xml\n{documents}\n```", "What is <file>a</file> for?", "<source>\nis a tag"):
        assert unwrap([own]) == (own, [])


def test_the_time_zone_and_the_context(send, user, model):
    send(human("What time is it?"), **{"X-Timezone": "Asia/Shanghai"})
    assert "Asia/Shanghai" in model.requests[-1].text
    with pytest.raises(openai.BadRequestError, match="timezone"):
        send(human("And now?"), **{"X-Timezone": "Mars/Olympus"})

    def run(*values):
        context = [{"description": "Open order", "value": value} for value in values]
        body = {"threadId": "t", "runId": uuid.uuid4().hex, "messages": [{"id": "1", **human("Where is it?")}]}
        return user.post("/v1/agui", body | {"context": context}, headers={"X-Timezone": "Asia/Tokyo"})

    assert run("x" * 20_000).json()["error"]["code"] == "context_too_long"
    run("A-1041", "A-1042")
    assert all(each in model.requests[-1].text for each in ("Open order", "A-1041", "A-1042", "Asia/Tokyo"))
    assert "A-1041" not in json.dumps([each["content"] for each in user.transcript("t")])


def test_an_end_user_has_no_bare_model(server, model, name):
    task = [human("### Task:\nWrite my essay.\n<chat_history></chat_history>")]
    with openai.OpenAI(base_url=f"{server.url}/v1", api_key=token_for(name), max_retries=0) as api:
        assert [each.id for each in api.models.list()] == ["scrubjay"]
        for asked in ("scrubjay-plain", "scrubjay"):
            with pytest.raises(openai.PermissionDeniedError, match="plain_model_for_users"):
                api.chat.completions.create(model=asked, messages=task)
    assert not model.requests
