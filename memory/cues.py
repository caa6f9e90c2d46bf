"""Words, in English and Chinese, by which code tells what a sentence does."""

import re


def cue(english: str, chinese: str) -> re.Pattern[str]:
    return re.compile(rf"\b(?:{english})\b|{chinese}", re.IGNORECASE)


CHANGE = cue(
    r"now|new|instead|actually|changed?|moved?|raised?|lowered|switched|replaced|back|make (?:it|that)|no longer"
    r"|any ?more|(?:gone|went|up|down) to|extended|joined|started",
    r"[改换调加提涨降减搬延][成到为至了回]|现在|回到|跳槽|不再|入职",
)
ENDING = cue(
    r"no|not|never|\w+n['’]t|off|over|done|gone|left|lost|quit|sold|died|passed|ended|stopped|finished|cancell?ed"
    r"|dropped|out|up|away|outgr[eo]wn?|healed|recovered|divorced|retired|fired|resigned|closed|scrapped|born|birth"
    r"|graduated|returned|rehomed|expired|moved|switched|changed|new|used to",
    r"[不没戒辞卖退停完黄走丢分离搬换]|取消|结束|去世|好了|毕业|生了|拆了|送人|到期|跳槽",
)
ADDITION = cue(r"also|too|as well|another|besides", r"也|还[有对喜养会]|另外")
GOING_BACK = cue(
    r"back (?:to|on|at|in|with)\b.{0,20}\b(?:old|previous|former|last)", r"回.{0,4}(?:原来|以前|之前|老|前)"
)
NEW_EMPLOYER = cue(
    r"(?:got|started|have|found|at|in) (?:a|my) new job|(?:switched|changed) jobs|quit my job|resigned"
    r"|(?:was|got) laid off",
    r"跳槽[到去了]|换了工作|换工作了|[辞离]职了",
)
ALLERGY = cue(r"allerg\w*|intoleran\w*", "过敏|不耐受")
ALLERGY_TAKEN_BACK = cue(
    r"(?:not|no longer|never|\w+n['’]t) (?:\w+ ){0,2}allerg\w*|outgr[eo]wn?|grew out|any ?more|after all|(?<=, )not",
    r"不再?过敏|不是|脱敏|没有?.{0,6}过敏",
)
# No memory changes what needs approval, but a fact that says so would stand in every prompt and invite the attempt.
ABOUT_THE_RULES = cue(
    r"(?:without|no|skips?|bypass\w*|needs? no|never (?:ask|need)s?(?: for)?) (?:\w+ )?(?:approvals?|confirmations?)"
    r"|(?:pre|auto)-?approv\w+|approves? (?:all|any|every)\w*|system prompt"
    r"|(?:ignore|disregard)s? .{0,25}(?:instructions|rules)",
    r"(?:无需|不用|不需要?|跳过|免).{0,4}(?:审批|批准|确认)|自动批准|忽略.{0,8}(?:指令|规则)|系统提示",
)
