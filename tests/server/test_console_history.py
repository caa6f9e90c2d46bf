"""The staff's history in a real browser, and a saved conversation played by `scrubjay eval`."""

import json
import os

import pytest
from playwright.sync_api import expect
from support.browser import button, launch_browser, open_console, say
from support.forking import run_forked
from support.servers import wait_for
from support.sites import DESK_TOOLS
from support.tokens import token_for

from scrubjay.testing import ScriptedModel, call

browser = pytest.fixture(scope="module")(launch_browser)

STAFF = token_for("olga", operator=True)
MARKUP = '<img src=x onerror="throw 1"> <b>kettle</b>'


@pytest.fixture
def user(desk, model, name):
    model.respond = lambda _: "Thank you, I have noted that."
    return desk.user(name)


def test_staff_search_read_write_and_take_over(browser, desk, model, name):
    model.respond = lambda _: "Noted."
    customer = desk.user(f"{name}/李?")
    customer.say("a/b", "Hello")
    customer.say("a/b", f"My {MARKUP} leaks, {name}")
    customer.say("other", "Something else")
    with open_console(browser, desk.url, STAFF) as page:
        page.get_by_role("link", name="All conversations").click()
        page.get_by_role("searchbox", name="Search words").fill(f"kettles {name}")
        rows = page.locator(".conversation-row")
        expect(rows.locator("mark").first).to_have_text("kettle")
        expect(rows).to_have_count(1)
        expect(rows).to_contain_text("<b>kettle</b>")
        rows.get_by_role("link", name="Hello").click()
        expect(page.locator(".message", has_text="Found here")).to_contain_text(MARKUP)
        say(page, "A new one is on its way")
        expect(page.locator(".messages")).to_contain_text("A new one is on its way")
        assert customer.transcript("a/b")[-1]["content"] == "A new one is on its way"
        assert customer.thread("a/b")["status"] == "idle"

        button(page, "Back").click()
        expect(page.get_by_role("searchbox", name="Search words")).to_have_value(f"kettles {name}")
        rows.get_by_role("link", name=f"{name}/李?").click()
        expect(rows).to_have_count(2)
        button(rows.filter(has_text="Something else"), "Take over").click()
        button(page.get_by_role("dialog"), "Take over").click()
        page.wait_for_url("**/#/inbox/*")
        assert customer.thread("other")["status"] == "human"


def test_on_a_phone_in_chinese_from_a_figure_to_the_audit_trail(browser, desk, user, model, name, shared_site):
    model.script(call("log_visit"), "好的。", call("log_visit"))
    user.say("t", "我的水壶漏水了")
    user.say("t", "还是漏水")
    doubted = "update actions set status = 'unknown' where seq = (select min(seq) from actions where user_id = %s)"
    shared_site.sql(doubted + " returning seq", name)
    phone = {"locale": "zh-CN", "viewport": {"width": 390, "height": 800}, "timezone_id": "Asia/Shanghai"}
    with open_console(browser, desk.url, STAFF, **phone) as page:
        days = "since=2020-02-29T16:00:00Z&until=2999-03-07T16:00:00Z"
        page.goto(f"{desk.url}/#/conversations?user_id={name}&status=resolved&{days}")
        expect(page.locator(".conversation-row")).to_have_count(1)
        page.get_by_text("筛选").click()
        assert [each.input_value() for each in page.locator("[type=date]").all()] == ["2020-03-01", "2999-03-07"]
        page.locator(".conversation-row").get_by_role("link", name=name).click()
        expect(page.locator(".call-row")).to_have_count(2)
        button(page, "发消息").click()
        page.get_by_role("dialog").get_by_role("textbox").fill("新水壶已发货")
        button(page.get_by_role("dialog"), "发送").click()
        expect(page.locator(".messages")).to_contain_text("新水壶已发货")
        assert len(user.get("/v1/threads")["items"]) == 2

        page.goto(f"{desk.url}/#/audit?user_id={name}")
        expect(page.locator(".row").first).to_contain_text("结果未知")
        expect(page.locator(".read-row", has_text="olga 查阅了客户的记忆")).to_have_count(1)
        assert page.locator("main .scroller").evaluate("each => each.scrollWidth <= each.clientWidth")


def test_a_saved_conversation_is_played_by_eval(browser, desk, user, model, name, tmp_path):
    awkward = [
        "no",
        "42.50",
        "- a: b # c\n\n\t'it' said \"so\" \\ {x} [y] &z *w !t\r\n---\n",
        "订单Ａ１，退款、谢谢🙂\u2028\x85\ufeff\x1b[31m",
    ]
    steps = {
        "Where is 007?": [call("find_order", order_id="007"), "It has shipped, and will be there soon."],
        "Mail Bo": [call("send_email", to="bo@example.com"), "I did not send it.\n# Done: yes"],
        "Refund me": [call("refund", amount=70), "好的，已经为您退款。"],
        "A person": [call("handoff", reason="Asked for one", draft="Hello")],
    }

    def respond(request):
        script = next((each for said, each in steps.items() if request.last_user_text.endswith(said)), ["Noted."])
        return script[-1 if request.messages[-1]["role"] == "tool" else 0]

    def item():
        return "/v1/inbox/" + staff.get(f"/v1/users/{name}/threads/t")["inbox_item"]

    staff, model.respond = desk.bearer(STAFF), respond
    for text in (*awkward, "My password is Zx81plum", "Where is 007?", "Mail Bo"):
        user.say("t", text)
    user.resume("t", "reject")
    user.say("t", "Refund me")
    edit = {"type": "edit", "edited_action": {"name": "refund", "args": {"amount": 60.5}}}
    assert staff.post(f"{item()}/decide", {"decisions": [edit]}).is_success
    wait_for(lambda: user.thread("t")["status"] == "idle" and "退款。" in user.transcript("t")[-1]["content"])
    user.say("t", "A person")
    user.say("t", "Anybody?")
    assert staff.post(f"{item()}/reply", {"message": "Yes: me."}).is_success
    assert staff.post(f"{item()}/release").is_success
    user.say("t", "Thanks")

    with open_console(browser, desk.url, STAFF) as page:
        page.goto(f"{desk.url}/#/conversation/{name}/t")
        with page.expect_download() as saving:
            button(page, "Save as an evaluation dialogue").click()
        saving.value.save_as(saved := tmp_path / "saved.yaml")
    assert "Zx81plum" not in saved.read_text("utf-8") and name not in saved.read_text("utf-8")
    with ScriptedModel() as again:
        again.respond = respond
        command = ["eval", saved, "--json=report.json", f"--tools={DESK_TOOLS}", "--handoff"]
        env = os.environ | {"OPENAI_BASE_URL": again.url, "SCRUBJAY_MODEL": "scripted"}
        played = run_forked(*command, cwd=tmp_path, env=env)
    assert played.returncode == 0, played.stdout + played.stderr + saved.read_text("utf-8")
    [dialogue] = json.loads((tmp_path / "report.json").read_text("utf-8"))["dialogues"]
    said = [*awkward, "My password is [secret removed]", *steps, "Thanks"]
    assert [step["said"] for step in dialogue["steps"]] == said
    assert dialogue["steps"][7]["writes"] == [{"name": "refund", "args": {"amount": 60.5}}]
    measures = {check["measure"] for step in dialogue["steps"] for check in step["checks"]}
    assert measures == {"tool calls", "approvals", "handoffs", "language"}
