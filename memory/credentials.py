"""Finding passwords, codes and keys in one text: by their shape, or by the words around them."""

import re
from collections.abc import Iterator
from itertools import takewhile

from .scans import scanned_once
from .secret_numbers import HARMLESS_NAMES, Span
from .vocabulary import FUNCTION_WORDS

REMOVED = "[secret removed]"

# `\b` sees no boundary between a Chinese character and a key, so the edges are spelled out.
_KEY = re.compile(
    r"""-----BEGIN[A-Z ]{0,30}PRIVATE\ KEY[A-Z ]{0,10}-----(?s:.*?)(?:-----END[A-Z ]{0,50}-----|\Z)
    | (?<![A-Za-z0-9_-]) (?:
        (?:sk|pk|rk)[-_](?=[\w-]{0,200}[\dA-Z])[\w-]{16,}
      | (?:gh[pousr]_|github_pat_|glpat-|hf_|npm_|pypi-|whsec_|gsk_|xai-|xox[abeprs]-|AIza|ya29\.)[\w-]{16,}
      | (?:AKIA|ASIA|LTAI|AKID)[A-Za-z0-9]{12,}
      | eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*
    )""",
    re.VERBOSE | re.ASCII,
)
_URL_PASSWORD = re.compile(r"://[^\s:/@]{0,100}:([^\s/]{1,200})(?=@)")
_BEARER = re.compile(r"(?i)bearer\s{1,3}(?=[\w.~+/=-]{0,200}\d)([\w.~+/=-]{12,})", re.ASCII)
# A password that nothing calls one is a guess. User names, coupons, ids and products look much like passwords, and a
# wrong guess loses them, so each of the next two ways asks for more than a mix of letters and digits.
_MIXED_WORD = re.compile(
    r"""(?<![\w@&$!#%*+\-/=?\\^]) (?<!\w\.) (?= [\w@&$!#%*]{0,39} \d ) (?= [\w@&$!#%*]{0,39} [a-z]{2} )
    [A-Za-z0-9] [\w@&$!#%*]{6,39}+ (?! [.:-] \w | [\w=/(] )""",
    re.VERBOSE | re.ASCII,
)
_LABELLED = re.compile(rf"(?:{HARMLESS_NAMES}) [\d\#]", re.VERBOSE | re.IGNORECASE)
# By its look: it has a mark inside, and either disguises a word, as "Tr0ub4dor&3" does, or ends like "Admin@123".
_INNER_MARK = re.compile(r"[@&$!#](?<=[A-Za-z0-9].)[A-Za-z0-9]")
_MADE_UP = re.compile(r"[A-Za-z]{2}[0134][a-z]{2}|^[A-Z][@0134][a-z]{2}|[a-z]{2}0[a-z]|@(?:123\d*|20\d\d)!?$")
_PLAYER_TAG = re.compile(r"\w+#\d{4,5}")
# By what is done with it: "I can't log in with hunter2x9", and "my login is ann@b.example / hunter2x9".
_SIGN_IN = r"(?:log|sign)(?:g?ed|g?ing|s)?[ -]?(?:in|on)(?:to)?\b"
_SIGNING_IN = re.compile(rf"(?i)\b{_SIGN_IN}|locked out|credentials|登[录錄陆]")
_FAILING_TO_SIGN_IN = re.compile(
    rf"(?i)(?:n['’]?t|not|unable to) (?:let me )?{_SIGN_IN}|locked out|登[录錄陆](?:不|失败)"
)
_SIGNING_IN_REACH = 80
_USED = re.compile(
    r"""(?: \b (?: with | using | used? ) [ ] | 用\ ?
          | (?P<typed> \b (?: tried | typ(?:ed?|ing) | enter(?:ed|ing)? ) [ ] | (?: 输入了? | 试[了过] ) \ ? )
          | (?P<after_address> @ [\w.-]{3,60} \ ?[/:]\ ? | \b with\ \S{1,60} @ [\w.-]{3,60} \ and\ ) ) ["'“]? \Z""",
    re.VERBOSE | re.IGNORECASE | re.ASCII,
)
# What "jsmith84" and "iphone15" lack: a mark, a second group of digits, or digits that people pick for passwords.
_UNLIKE_A_NAME = re.compile(
    r"[@&$!#%*].|^[A-Z].*\d{4}!|^[a-z]+\d+[a-z]+\d|(?<!\d)(?:123(?:4|45|456\d*)?|520|1314|666+|888+)!?$"
)

# A password can be anything, a code has digits, and the last names are also everyday words, as in "Token 2049".
NAMES = r"""
      (?P<password> (?: pass(?:word|wd|code|phrase) | (?<![a-z]) (?:pwd|pswd?|pword)
                      | (?<![a-z\d.]) (?<!\d\ ) p/?w (?![\d-])                    # but not a rent of "250 pw"
                      | (?:api|access|private|secret|licen[sc]e)[ _-]?key ) (?![a-z])
                  | 密码 | 密碼 | 口令 | 密钥 | 秘钥 | 密鑰 | 私钥 )
    | (?P<code> pin[码碼] | 验证码 | 驗證碼 | 安全码 | 校验码 | 动态码
              | (?<![a-z]) (?: cv[vc]2? | otp | (?: verification | security | recovery | access | [2m]fa | sms | login
                                                | one[ -]time | auth(?:entication)? ) [ _]code ) (?![a-z]) )
    | (?P<pin> (?<![a-z]) pin (?:[ _]code|[ _]number)? (?![a-z]) )
    | (?<![a-z]) (?: token | secret ) (?![a-z]) | 令牌"""
# Each of those names has one of these in it.
_PARTS_OF_NAMES = ("pass", "pw", "p/w", "psw", "key", "pin", "cv", "otp", "code", "token", "secret", *"码碼令钥鑰")
_FLAGS = re.VERBOSE | re.IGNORECASE
_NAMED = re.compile(
    rf"(?P<name> {NAMES} )"
    r"""(?: \ (?:for|to|of|on|at)(?:\ [^\s:=]{1,40}){1,4}? (?=\ (?:is|was)\ |:) )?
    (?: ["'] (?!s\ ) )? \s{0,3}
    (?P<link> (?: (?:is|was)(?:\ now|\ still)?(?![a-z]) | to(?![a-z]) | ['’]s
                | (?:已经?|现在|就|还)?(?:是|为|為|改成了?|改为|换成了?|设为|设置为|设成|重置为)
              ) \s{0,3} [:：=]? | [:：=] )?
    \s{0,3}
    (?P<value> "[^"\n]{1,200}" | '[^'\n]{1,200}' | “[^”\n]{1,200}” | 「[^」\n]{1,200}」
             | [0-9]{1,4}(?:\ [0-9]{1,4}){1,7}(?![^\s,.;。，]) | (?P<word> [!-~]{1,64} )
             | [０-９Ａ-Ｚａ-ｚ]+ | (?<=[是为為:：]) [一-鿿]{2,12}+ (?![一-鿿?？]) )""",
    _FLAGS,
)
_NAMED_AFTERWARDS = re.compile(
    rf"""(?<![!-~]) (?=[!-~]{{0,63}}\d) (?P<value> [!-~]{{4,64}}+ )
    (?: \ (?:is|was)\ (?:my|the|your|our)\ (?:[a-z-]{{1,20}}\ ){{0,2}}?
      | \ ?就?是 (?:[我你您]的?)? (?:[新旧]|短信|登录|支付|收到的)? )
    (?:{NAMES})"""
    # In "A1001 is my password reset ticket", the name is part of another.
    r"(?! [一-鿿] | \ (?! (?:for|to|of|on|from|i|you|we|they|it|that|and|but|so|if|now|please|btw)\b ) [a-z] )",
    _FLAGS,
)
# A further secret, for which a word such as "one" stands in place of the name.
_NEXT = re.compile(
    r"""(?P<gap> [^\d\n]{0,40}? )
    (?: \b (?:new|old|current|previous|other|right|correct) (?:\ one)?
           (?: \ (?:is|was|(?:will|should)\ be) \b :? | ['’]s | : )
      | \b (?: (?:change|set|reset|update)d?\ (?:it\ )?to | make\ it | now\ it(?:['’]s|\ is) | it(?:['’]s|\ is)\ now )
      | (?: [新旧老]的 | 现在的? | 原来的 ) [是为:：] | [改换设][成为]了?
      | (?:\bfrom\ |从\ ?) (?P<old> [!-~]{4,64}+ ) \ ? (?: to\b | [改换][成为]了? ) )
    \s{0,3} (?P<value> [!-~]{4,200} )""",
    _FLAGS,
)
_NAMES_NOTHING = re.compile(
    r"(?i)(?:[\W我想要帮请把它已经现在]|\b(?:and|but|so|then|the|my|I|ve|was|please|can|you)\b)*"
)
_ANY_NAME = re.compile(NAMES, _FLAGS)
_ANOTHER_MATTER = re.compile(
    rf"{HARMLESS_NAMES} | e-?mail | address | phone | user | 邮箱 | 地址 | 手机 | 电话 | 账号 | 用户名", _FLAGS
)
_WORDS = re.compile(r"[A-Za-z]{1,30}(?: [A-Za-z0-9]{1,30}(?![\w'’])){1,23}")
_AFTER_A_PHRASE = FUNCTION_WORDS | {"ok", "okay", "thanks", "pls", "btw", "again", "because", "though", "yet", "or"}
# "My password is wrong" holds no password.
_DESCRIPTION = re.compile(
    r"""(?: a | an | the | my | your | not | no | too | so | very | still | now | in | on | at | to | being | also
          | wrong | incorrect | invalid | correct | right | weak | strong | long | short | lost | missing | gone | that
          | fine | ok | okay | safe | secure | different | same | case | what | it | about | always | never | only
          | (?:expir|work|fail|b?lock|chang|reject|requir|need|stor|sav|leak|compromis|hash|encrypt|updat)(?:ed|ing)
          | (?:real|actual|definite|probab|current|apparent)ly | getting | something | due | hard | easy | already
          | just | stolen | forgotten | reset | valid | empty | blank | null | true | false
          | .*(?:多少|什么|啥|不是|[错哪几吗呢否]).* | .*[的了] ) [.,!?;}]*""",
    re.VERBOSE,
)
# Nor does "I typed my password 100 times".
_COUNT = re.compile(
    r"\d{1,3}[ -]?(?:(?:times|char(?:acter)?s?|digits?|letters|bits?|seconds|minutes|days)\b|[位次秒天个]|分钟)", _FLAGS
)
# A year, a date, an amount, or a name such as ERC-721.
_ORDINARY = re.compile(r"[$#]?\d{1,5}(?:[ .,/-]\d{1,4})*\D*|[A-Z]{2,5}-?\d{1,4}")
_OWN = re.compile(r"(?:my |我的)\Z", re.IGNORECASE)
_REST = re.compile("[!-~]*")


@scanned_once
def credentials(text: str) -> Iterator[Span]:
    """The spans may overlap. Looking for plain parts first spares most texts the slower patterns."""
    lowered = text.lower()
    yield from (match.span() for match in _KEY.finditer(text))
    if "://" in text:
        yield from (match.span(1) for match in _URL_PASSWORD.finditer(text))
    if "bearer" in lowered:
        yield from (match.span(1) for match in _BEARER.finditer(text))
    if _INNER_MARK.search(text) or any(part in lowered for part in ("log", "sign", "locked", "credentials", "登")):
        yield from (word.span() for word in _MIXED_WORD.finditer(text) if _is_unnamed_password(word))
    if any(part in lowered for part in _PARTS_OF_NAMES):
        yield from _named(text)
        for name in filter(_names_a_secret, _ANY_NAME.finditer(text)):
            # After "password", a bare number may be a year.
            yield from _further(text, name.end(), numbers_too=not name["password"])
        for match in filter(_names_a_secret, _NAMED_AFTERWARDS.finditer(text)):
            # Not "GPIO17 is the pin".
            if not match["pin"] or match["value"].isdigit():
                yield match.span("value")


def _is_unnamed_password(word: re.Match[str]) -> bool:
    if _LABELLED.match(word[0]):
        return False
    if _INNER_MARK.search(word[0]) and _MADE_UP.search(word[0]) and not _PLAYER_TAG.fullmatch(word[0]):
        return True
    text, start = word.string, max(word.start() - _SIGNING_IN_REACH, 0)
    around = text, start, word.end() + _SIGNING_IN_REACH
    if not (_SIGNING_IN.search(*around) and (used := _USED.search(text, start, word.start()))):
        return False
    typed_in_vain = used["typed"] and _FAILING_TO_SIGN_IN.search(*around)
    return bool(typed_in_vain or used["after_address"] or _UNLIKE_A_NAME.search(word[0]))


def _named(text: str) -> Iterator[Span]:
    position = 0
    while match := _NAMED.search(text, position):
        # What follows a name may be the real name, as in "my secret password is".
        position = match.end("name")
        if end := _end_of_phrase(match):
            position = end
        elif _is_secret(match):
            # The pattern looks at the start of a value only, which keeps it linear.
            rest = match["word"] and _REST.match(text, match.end())
            position = rest.end() if rest else match.end()
        else:
            continue
        yield match.start("value"), position
        yield from _further(text, position, numbers_too=True)


def _names_a_secret(match: re.Match[str]) -> bool:
    """The everyday words, such as "token", are not enough."""
    return bool(match["password"] or match["code"] or match["pin"])


def _end_of_phrase(match: re.Match[str]) -> int | None:
    """Of a password of several words, such as "purple monkey dishwasher". It ends where grammar begins again."""
    run = _WORDS.match(match.string, match.start("value"))
    if not (run and match["password"] and match["link"]) or match["link"].strip() == "to":
        return None
    words = list(takewhile(lambda word: word.lower() not in _AFTER_A_PHRASE, run[0].split()))
    describing = sum(bool(_DESCRIPTION.fullmatch(word)) or word.endswith(("ing", "ly")) for word in words)
    # "Correct" describes a password, but not when three unrelated words follow it.
    return run.start() + len(" ".join(words)) if len(words) >= 2 + 2 * describing else None


def _further(text: str, position: int, *, numbers_too: bool) -> Iterator[Span]:
    """As in "and the new one is Cc33dd44", or "from Aa11bb22 to Cc33dd44"."""
    while (match := _NEXT.match(text, position)) and not _ANOTHER_MATTER.search(match["gap"]):
        value = match["value"].rstrip(".,!?;:)")
        if (
            _ANY_NAME.search(match["gap"])
            or not any(map(str.isdigit, value))
            or _COUNT.match(text, match.start("value"))
        ):
            return
        # Not "and my budget changed to 5000".
        is_a_code = numbers_too and value.isdigit() and _NAMES_NOTHING.fullmatch(match["gap"])
        if _ORDINARY.fullmatch(value) and not is_a_code:
            return
        yield from (match.span(part) for part in ("old", "value") if match[part])
        position = match.end()


def _is_secret(match: re.Match[str]) -> bool:
    text, start = match.string, match.start("value")
    if text.startswith(REMOVED, start) or text.startswith(REMOVED, match.start() - 1) or _COUNT.match(text, start):
        return False
    value = match["value"].rstrip(".,!?;:)}").strip("\"'“”「」`*")
    link = (match["link"] or "").strip().lower()
    announced = link not in ("", "to")
    digits = sum(map(str.isdigit, value))
    if match["password"]:
        return bool(
            (digits and len(value) >= 3) or (value and announced and not _DESCRIPTION.fullmatch(match["value"]))
        )
    if match["code"] or (announced and _OWN.search(text, max(match.start() - 3, 0), match.start())):
        return bool(digits) and len(value) >= 3
    if match["pin"]:
        # Not "pin 13 of the board", nor "pin 1.26.4".
        return digits >= 4 and (announced or value.replace(" ", "").isdigit())
    return len(value) >= 6 and (link == "=" or bool(digits)) and not _ORDINARY.fullmatch(value)
