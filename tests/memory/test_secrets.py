import json
import random
import string

import pytest

from scrubjay.memory.secrets import REMOVED, redact, redact_all


@pytest.mark.parametrize(
    ("template", "secret"),
    [
        ("My password is {} okay", "swordfish"),
        ("my password for the bank is {}", "hunter2"),
        ("my secret password is {}", "butterfly"),
        ("I changed my password to {}", "Tr0ub4dor&3"),
        ("password: {}", '"correct horse battery"'),
        ("DB_PASSWORD={}", "abcdef"),
        ('{{"api_key": {}}}', '"abcdef"'),
        ("我的密码是{}，别忘了", "hunter2"),
        ("我的密码是 {} 。", "woaini"),
        ("我的密码是{}，别忘了", "芝麻开门"),
        ("我的密码是{}", "ａｂｃ１２３"),
        ("密码：{}", "abc123"),
        ("支付密码{}", "884213"),
        ("我的PIN是{}", "4921"),
        ("密码改成了{}", "Abc_12345"),
        ("这是我的{}请保存", "sk-proj-" + "Ab1" * 12),
        ("use {} for it", "ghp_" + "a1" * 18),
        ("id {}", "AKIA" + "A1" * 8),
        ("Authorization: Bearer {}", "abc123def456ghi789"),
        ("postgres://ann:{}@db.example/x", "p@ss"),
        ("{}\nthanks", "-----BEGIN RSA PRIVATE KEY-----\nabc\n-----END RSA PRIVATE KEY-----"),
        ("{} is my password.", "hunter2x9"),
        ("{}是我的密码", "hunter2x9"),
        ('{{"newPassword": {}}}', '"abcdef"'),
        ("the verification code is {}", "482 913"),
        ("my pin {}", "4921"),
        ("my PIN's {}", "4821"),
        ("My PIN is {} and my budget changed to 5000", "4821"),
        ("密码是{}，预算改成5000", "884213"),
        ("my password’s {}", "swordfish"),
        ("my pw is {} pls reset", "Tr0ub4dor&3"),
        ("{} is the verification code", "483920"),
        ("{} is your Acme login code for today", "483920"),
        ("{} was my old wifi password", "hunter2x9"),
        ("{}是短信验证码", "483920"),
        ("我忘了密码，新的是{}", "Cc33dd44"),
        ("My password is {}", "correct horse battery staple"),
        ("My passphrase is {} and I am locked out", "purple monkey 42"),
        ("I forgot my password. The new one is {}", "Cc33dd44"),
        ("Here you go: {}", "Tr0ub4dor&3"),
        ("就是{}这个", "P@ssw0rd2024!"),
        ("I can't log in with {}, can you reset it?", "hunter2x9"),
        ("I tried {} twice. Now I am locked out", "Summer2024!"),
        ("My login is ann@b.example / {}", "hunter2x9"),
        ("我用{}登录不了", "woaini520"),
        ("I typed {} and it won't let me log in", "sunshine99"),
        ("I sign in with {} every day", "Blue$ky77"),
        ("I log in with bo@b.example and {}", "maple4242"),
        ("Try {}", "Admin@123"),
        ("my token is {}", "4921"),
        ("use token {} for it", "f3a9c1d07b"),
        ("CLIENT_SECRET={}", "abcdefgh"),
        ("card {} please", "4111 1111 1111 1111"),
        ("{} 12/28", "4111 1111 1111 1111"),
        ("{} 123", "5555-5555-5555-4444"),
        ("Pay for my order with {}.", "4111111111111111"),
        ("Order 12345678, {}", "4111111111111111"),
        ("use {}", "3782 822463 10005"),
        ("use {}", "2223003122003222"),
        ("My card number is {}", "4111 1111 1111 1112"),
        ("退到{}吧", "6222 0212 3456 7890 128"),
        ("退到{}吧", "４１１１１１１１１１１１１１１１"),
        ("银行卡号：{}", "9558801234567890123"),
        ("张三 {} 已登记", "11010519491231002X"),
        ("我是{}", "110105 19491231 002x"),
        ("身份证号码是{}。", "110105194912310021"),
        ("护照号{}，下月到期", "E12345678"),
        ("It is {}.", "219-09-9999"),
        ("my SSN is {} thanks", "219099999"),
        ("social security number: {}", "219 09 9999"),
        ("Mine is {}.", "JG 10 37 59 A"),
        ("My NI number is {} and I am 40", "QQ 12 34 56 C"),
        ("Passport no. {}, issued in Bonn", "C01X00T47"),
        ("HKID {}", "A123456(3)"),
        ("Aadhaar is {}", "2345 6789 0123"),
        ('{{"national_id": "{}"}}', "12345678Z"),
    ],
)
def test_a_secret_goes_and_the_words_around_it_stay(template, secret):
    assert redact(template.format(secret)) == template.format(REMOVED)


@pytest.mark.parametrize(
    "text",
    [
        "My password is wrong and I forgot my password again.",
        "The password is not working",
        "The secret is butter.",
        "My password is correct but the page hangs",
        "My password is getting rejected constantly",
        "A rent of 250 pw is steep, says ticket PW-1234",
        "A1001 is my password reset ticket",
        "2049 is the token, and GPIO17 is the pin",
        "I forgot my password for the order, the new one is A100234",
        "I lost my password and my email, the new one is ann99@b.example",
        "I had that password from 2019 to 2024",
        "I need a password to login",
        "我忘记密码了，密码是多少？",
        "我的密码是不是过期了",
        "密码是错的",
        "Order 4111111111111112, phone 13800138000, budget 5000",
        "See https://example.com:8080/a@b and my task-management-application-notes",
        "Write to Ann99@Mail.example about Order#12345 and Ticket#A1001, or see x.example/a?Size2=big&Page3=on",
        "I can't sign in with Office365 on my phone, nor with iPhone15, nor with ann1990@b.example",
        "I log in with WebAuthn and pay with coupon SAVE2024, in R&D2024 and on React@18.2",
        "I can't log in with jsmith84, it says no such user",
        "Login fails with chrome120 and with err_code_1603, and signing in with Pixel8Pro fails too",
        "I logged in and entered summer2024 at the checkout, and have a problem with order12345",
        "我用zhangsan88登录，用mate60pro也不行",
        "Tracking#1Z999AA10123456784 has not moved, and I live in Unit#12a",
        "My Wi-Fi is called Tom&Jerry5G, and my tag is Night0wl#21734",
        "Send the refund for my Black&Decker20V to Priya88@paytm",
        "Copy Sheet1!B2, install React@18 and record in 4K@60fps",
        "I model it with resnet50 and post to my blog",
        "I use sk-learn-and-other-libraries",
        "I am attending Token 2049",
        "下个月去TOKEN2049，见token2049.com",
        "The token is ERC-721, and max_token=4096",
        "The secret is 350 degrees. I wear Victoria's Secret 34B.",
        "Connect pin 101, and pin 1.26.4 in the lock file",
        "I typed my password 100 times. The password is 16 characters long.",
        "验证码120秒后失效",
        "My order number is 3812345678901234569",
        "Where is 3812345678901234569?",
        "IMEI 490154203237518, and the other phone is 356938035643809",
        "Order #4111111111111111 is late, and I paid by card",
        "4111111111111111 is my order number",
        "Orders 5555555555554444 and 4111111111111111",
        '{"order_id": "4111111111111111"}',
        "快递单号是6222021234567890128",
        "My loyalty card number is 6011111111111117",
        "USPS 9400 4111 1111 1111 1111 00",
        "pi is not 3.4111111111111111",
        "110105194912310021 has a wrong check digit",
        "订单号11010519491231002X",
        "Part no. 219-09-9999, ref JG103759A, call 415-555-0132",
        "My passport expires 2031-04-05. Passport: 2031-04-05. My social security is 1850.50 a month",
    ],
)
def test_ordinary_text_is_left_alone(text):
    assert redact(text) == text


@pytest.mark.parametrize(
    ("template", "old", "new"),
    [
        ("My old password was {} and the new one is {}", "Aa11bb22", "Cc33dd44"),
        ("My PIN was {} but I changed it to {} today", "4821", "9034"),
        ("Change my password from {} to {} please", "Aa11bb22", "Cc33dd44"),
        ("旧密码是{}，新的是{}。", "Aa11bb22", "Cc33dd44"),
        ("把密码从{}改成{}吧", "Aa11bb22", "Cc33dd44"),
    ],
)
def test_a_second_secret_goes_though_only_the_first_is_named(template, old, new):
    assert redact(template.format(old, new)) == template.format(REMOVED, REMOVED)


def test_a_mark_is_not_taken_for_a_secret():
    chance = random.Random(1)
    parts = ["password", "密码", "是", " is ", ":", " ", '"', "abc123", "token", "sk-", "A1" * 10, "://a:", "@", "\n"]
    for _ in range(3000):
        once = redact("".join(chance.choices(parts, k=8)))
        assert "[secret [secret" not in redact(once)


@pytest.mark.parametrize(
    ("said", "template", "repeated"),
    [
        ("My password is hunter2x9, reset it", "Done: {} no longer works.", "hunter2x9"),
        ("My password is hunter2x9,thanks", "I saw {}.", "Hunter2x9"),
        ("My password is hunter2x9!", "I saw {} there", "hunter2x9!"),
        ("My password is hunter2x9", '{{"log": "tried\\n{}"}}', "hunter2x9"),
        ("My password is a\\b/c#12", '{{"old": "{}"}}', "a\\\\b/c#12"),
        ("My password is a\\b/c#12", "GET /login?p={}", "a%5Cb%2Fc%2312"),
        ('password: "correct horse battery"', "So {} it is.", "correct horse battery"),
        ("My password is swordfish and I am locked out", "I tried {} for you.", "swordfish"),
        ("My password is woaini", "I tried {} for you.", "woaini"),
        ("My password is dragon.", '{{"old": "{}"}}', "dragon"),
        ("My password is dragon.", "{}", "dragon"),
        ("My password is dragon.", "You can no longer log in with {}. Have some dragon fruit.", "dragon"),
        ("我的密码是芝麻开门，帮我改掉", "{}已经失效了", "芝麻开门"),
        ("我的密码是芝麻开门，帮我改掉", '{{"old": "{}"}}', json.dumps("芝麻开门")[1:-1]),
        ("my SSN is 219-09-9999", "Found {}.", "219099999"),
        ("postgres://ann:s3cr3t@db.example/x", "Is {} right?", "s3cr3t"),
    ],
)
def test_a_repeat_goes_however_many_texts_lie_between(said, template, repeated):
    texts = [said, *["Nothing here."] * 30, template.format(repeated)]
    assert redact_all(texts)[1:] == [*texts[1:-1], template.format(REMOVED)]


@pytest.mark.parametrize(
    "texts",
    [
        ["My password is dragon.", "I like dragon fruit."],
        ["My password is chocolate.", "A chocolate cake, then."],
        ["我的密码是苹果。", "苹果五块一斤。"],
        ["My password is bothering me", "Sorry that the password keeps bothering you."],
        ["My PIN is 4921", "Order 149215 costs 49 21."],
        ["My order number is 4111111111111111", "I have cancelled 4111111111111111."],
        ["To reset your password, what is your order number?", "A1001"],
        ["What is your password?", "no"],
    ],
)
def test_what_only_resembles_a_repeat_stays(texts):
    assert redact_all(texts)[1] == texts[1]


@pytest.mark.parametrize(
    ("question", "answer"),
    [
        ("Sure. What is your current password?", "hunter2x9"),
        ("请提供您的短信验证码。", "482913"),
        ("May I have your social security number, please?", "219099999"),
    ],
)
def test_a_bare_answer_to_a_request_for_a_secret_goes(question, answer):
    assert redact_all([question, answer, f"Thanks for {answer}"]) == [question, REMOVED, f"Thanks for {REMOVED}"]


def test_a_secret_that_is_named_only_later_goes_too():
    assert redact_all(["Change it to hunter2x9", '{"new_password": "hunter2x9"}'])[0] == f"Change it to {REMOVED}"


def with_luhn(digits):
    doubled = "".join(str(int(digit) * (2 - place % 2)) for place, digit in enumerate(reversed(digits)))
    return digits + str(-sum(map(int, doubled)) % 10)


def test_random_conversations_lose_their_secrets_and_nothing_else():
    chance = random.Random(7)

    def drawn(alphabet, count):
        return "".join(chance.choices(alphabet, k=count))

    def number(start, length):
        return with_luhn(start + drawn(string.digits, length - len(start) - 1))

    for _ in range(300):
        birth = f"4401{drawn('0123', 2)}19{chance.randrange(10, 99)}0{chance.randrange(1, 9)}15{drawn('0123456789', 3)}"
        weights = [7, 9, 10, 5, 8, 4, 2, 1, 6, 3, 7, 9, 10, 5, 8, 4, 2]
        resident = birth + "10X98765432"[sum(int(d) * w for d, w in zip(birth, weights, strict=True)) % 11]
        password = drawn(string.ascii_letters, 3) + drawn(string.ascii_letters + "#$%@_+-", 5) + drawn("0123456789", 2)
        card = number(*chance.choice([("4", 16), ("51", 16), ("37", 15), ("62", 19), ("2221", 16)]))
        naming, secret = chance.choice(
            [("My password is {} now.", password), ("密码：{}。", password), ("Use {}.", card), ("我是{}。", resident)]
        )
        harmless = [
            f"Order number {number(chance.choice('3456'), chance.randrange(13, 20))}.",
            f"运单号{number('62', 19)}。",
            f"It shows {number(chance.choice(['35', '86']), 15)}.",
            f"See you at Token {chance.randrange(1000, 9999)}.",
            "I forgot my password again.",
        ]
        repeats = ["I tried {} for you.", "已收到{}。", '{{"value": "{}"}}', "**{}**"]
        templates = [
            " ".join(chance.sample([*chance.sample(harmless, 2), each], 3))
            for each in [naming, *chance.choices([*repeats, "Hello."], k=chance.randrange(12))]
        ]
        redacted = redact_all([each.format(secret) for each in templates])
        assert redacted == [each.format(REMOVED) for each in templates]
        assert redact_all(redacted) == redacted
