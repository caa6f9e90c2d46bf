"""Telling card numbers and national id numbers from order numbers, tracking numbers and the like.

A checksum alone cannot, since one number in ten passes it by chance and every IMEI does by design. So the words beside
a number decide first. A number with no label is a secret only if its issuer, length and checksum all fit.
"""

import re
import unicodedata
from collections.abc import Iterator
from typing import Literal

from .scans import scanned_once

# The start and the end of a secret in its text.
Span = tuple[int, int]

CARD_NAMES = r"""
    (?<![a-z]) (?: card | visa | mastercard | amex | maestro | unionpay | cc ) | 卡"""
ID_NAMES = r"""
    (?<![a-z]) (?: ssn | itin | nino | ni(?=[ _]n) | social[ _](?:security|insurance) | national[ _](?:insurance|id)
                 | (?:id|identity|resident)[ _]card | (?:national[ _])?identity(?=[ _]n) | (?:resident|tax)[ _]id
                 | passport | driv(?:ing|er['’]?s?)[ _]licen[sc]e | aadhaa?r | nric | hkid | cpf | dni | (?-i:SIN) )
    | 身[份分][证證]件?字? | 证件 | 护照 | 護照 | 社保卡? | 驾驶证 | 驾照 | 通行证 | 居留证"""
HARMLESS_NAMES = r"""
    (?<![a-z]) (?: order | tracking | parcel | package | shipment | waybill | invoice | receipt | ticket | booking
                 | confirmation | ref(?:erence)? | transaction | case | serial | imei[12]? | iccid | sku | part | isbn
                 | barcode | (?:sim|loyalty|library|membership)(?:[ _]?card)? ) s?
    | 订单 | 訂單 | 单号 | 單號 | 运单 | 快递 | 物流 | 包裹 | 发票 | 流水 | 交易 | 序列 | 串号 | 条码 | 会员卡?"""
# What may stand between a label and its number, as in `order no. is #` or `"order_id": "`.
_LINK = r"""(?: [\s:：=\#"'’*`_.-] | number | num | no | id | code | is | was | 's
              | [编編]?[号號][码碼]? | 就?是 | 为 ){0,12}"""
_LABEL_REACH = 60

_FLAGS = re.VERBOSE | re.IGNORECASE
_CARD_LABEL = re.compile(rf"(?:{CARD_NAMES}) {_LINK} \Z", _FLAGS)
_HARMLESS_LABEL = re.compile(rf"(?:{HARMLESS_NAMES}) {_LINK} (?: \d+ (?:\ and\ |和|、) )? \Z", _FLAGS)
_HARMLESS_LABEL_AFTER = re.compile(rf"\ ?(?: is\ (?:my|the)\ | 是我?的? ) (?:{HARMLESS_NAMES})", _FLAGS)
_NAMED_ID = re.compile(
    rf"""(?:{ID_NAMES}) {_LINK}
    (?P<number> (?!\d{{4}}-\d\d-\d\d(?!\d)) (?:[a-z]{{2}}\ (?=\d\d\ ))? [a-z]{{0,5}} \d [a-z\d]{{0,19}}
                (?: [ .-] \d{{1,8}} x? ){{0,5}} (?: \ ?\([a\d]\) | -[a-z](?![a-z]) | (?-i:\ [A-D])(?![a-z]) )? )""",
    _FLAGS,
)

# Each shape in which people write a card, the longer before the shorter, since an expiry date may follow the number.
_CARD_SHAPES = [
    re.compile(shape.replace(" ", r"[ \xa0\u3000.-]{1,2}") + r"(?![\dA-Za-z]|-\d)")
    for shape in (r"\d{13,19}", r"\d{4} \d{4} \d{4} \d{4} \d{3}", r"\d{4} \d{4} \d{4} \d{3,4}", r"\d{4} \d{6} \d{4,5}")
] + [re.compile(r"\d{6} \d{13}(?!\d)")]
_NUMBER_START = re.compile(r"(?<![\dA-Za-z])(?<!\d[.-])(?:(?<!\d{4} )\d{4}|\d{13})")
_ISSUED = re.compile(
    r"""[456]\d{15}                   # Visa, Mastercard, Maestro, Discover and RuPay
    | 2[2-7]\d{14}                    # Mastercard and Mir
    | 35\d{14}                        # JCB
    | 3[47]\d{13}                     # American Express
    | 3[0689]\d{12}                   # Diners Club
    | 62\d{14,17}                     # UnionPay""",
    re.VERBOSE,
)
_ID_SHAPES = re.compile(
    r"""(?<![\dA-Za-z-]) (?:
        (?P<chinese> \d{6} \ ? \d{4} \ ? \d{4} \ ? \d{3}[\dXxＸ] )
      | (?!000|666|9) \d{3} - (?!00) \d\d - (?!0000) \d{4}                       # US Social Security
      | [A-CEGHJ-PR-TW-Z]{2} \ ? \d\d \ ? \d\d \ ? \d\d \ ? [A-D]                # UK National Insurance
    ) (?![\dA-Za-z]|-\d)""",
    re.VERBOSE,
)
_REGION_AND_BIRTHDAY = re.compile(r"[1-8]\d{5}(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])")
_ENOUGH_DIGITS = re.compile(r"\d(?:[A-Za-z .-]?\d){4}")


def secret_numbers(texts: list[str]) -> list[list[Span]]:
    """For each text. A number that one of them calls an order number, say, is one in all of them."""
    found: list[list[Span]] = [[] for _ in texts]
    unlabelled: list[tuple[list[Span], Span, str]] = []
    harmless: set[str] = set()
    for text, spans in zip(texts, found, strict=True):
        for span, label in _numbers_in(text):
            if label == "secret":
                spans.append(span)
            elif label == "harmless":
                harmless.add(_bare(text[slice(*span)]))
            else:
                unlabelled.append((spans, span, _bare(text[slice(*span)])))
    for spans, span, number in unlabelled:
        if number not in harmless:
            spans.append(span)
    return found


@scanned_once
def _numbers_in(text: str) -> Iterator[tuple[Span, Literal["secret", "harmless"] | None]]:
    """Those that could be secrets, each with what its label says."""
    if not _ENOUGH_DIGITS.search(text):
        return
    for span in _named_ids(text):
        yield span, "secret"
    for match in (*_possible_cards(text), *_possible_ids(text)):
        before = text, max(match.start() - _LABEL_REACH, 0), match.start()
        if _HARMLESS_LABEL.search(*before) or _HARMLESS_LABEL_AFTER.match(text, match.end()):
            yield match.span(), "harmless"
        elif _CARD_LABEL.search(*before):
            # Even with a wrong checksum, since a mistyped card is one guess away from the real one.
            yield match.span(), "secret"
        elif match.re is _ID_SHAPES or _is_issued(_bare(match[0])):
            yield match.span(), None


def _named_ids(text: str) -> Iterator[Span]:
    for match in _NAMED_ID.finditer(text):
        number = _bare(match["number"])
        if len(number) >= 7 and sum(map(str.isdecimal, number)) >= 5:
            yield match.span("number")


def _possible_cards(text: str) -> Iterator[re.Match[str]]:
    for start in _NUMBER_START.finditer(text):
        if matches := [match for shape in _CARD_SHAPES if (match := shape.match(text, start.start()))]:
            yield next((match for match in matches if _is_issued(_bare(match[0]))), matches[0])


def _possible_ids(text: str) -> Iterator[re.Match[str]]:
    return (each for each in _ID_SHAPES.finditer(text) if not each["chinese"] or _is_resident_id(_bare(each[0])))


def _bare(number: str) -> str:
    """Without separators, and with full-width digits as plain ones."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", number))).upper()


def _is_issued(number: str) -> bool:
    if not _ISSUED.fullmatch(number):
        return False
    digits = [int(digit) for digit in reversed(number)]
    luhn = sum(digits[::2]) + sum(sum(divmod(2 * digit, 10)) for digit in digits[1::2])
    return luhn % 10 == 0


def _is_resident_id(number: str) -> bool:
    """China's 18 characters end in a check digit by ISO 7064 MOD 11-2, where X stands for ten."""
    weighted = sum((10 if each == "X" else int(each)) * 2**place for place, each in enumerate(reversed(number)))
    return bool(_REGION_AND_BIRTHDAY.match(number)) and weighted % 11 == 1
