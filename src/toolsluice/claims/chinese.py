"""Finds where Chinese clauses say that something was done."""

import re
from collections.abc import Container, Iterator, Sequence

from toolsluice.claims.prose import Claim, Clause, Voice
from toolsluice.claims.words import VERBS

_HEDGE = re.compile(
    r"[未没無无别勿请将若]|不(?![过用])|失败|拒绝|等待?|待|需要?|可以|可能|能否|是否|应该|如果|一旦|准备|打算|正在|尝试|试图"
    r"|想|(?<![机开周例晨年审盘])会(?![议员:])|才|再|显示|提示|表示|称|据|吗"
)
_NOT_HEDGES = re.compile(
    r"申请|邀请|请假|请求|别的|分别|数据|单据|名称|昵称|没问题|没用|无用|不需要的|待办|未读|将(?=.{1,30}[为到至成给])"
)
_UNDOES = re.compile(
    r"失败|不了|不成|不上|未|没|被拒|超时|中|前|时|.{0,4}?(?:之?后|的话|吗|没有?$)|[^,]{0,3}的(?!确)"
)
_ALREADY = re.compile(r"已|成功|刚")
_ENDED = re.compile(
    r"(?:[好完掉过上到出下回]|成功|完成|完毕|上去|过去|出去|回去|下来)?[了啦]|成功|完成|完毕|[好完]$"
)
_COMPLEMENT = re.compile(r"[了啦好完掉过上到出给为成至]")
_OWN = re.compile(r"我(?![的们])|[为帮替给][您你]")
_JOINED = re.compile(r"(?:并且?|且|和|然后|同时|又|也|还|、)")
_ELSEWHEN = re.compile(r"已于|之前|此前|昨天已|上周|被.|由.|[您你](?:已|之前|刚)")
_REACH = 60  # characters before and after a verb


def claims(clauses: Sequence[Clause], tool_verbs: Container[str]) -> Iterator[Claim]:
    """`tool_verbs` are pairs of characters that count as verbs although the table lacks them."""
    carried: Voice | None = None
    for clause in clauses:
        if clause.text.isascii() or clause.supposed:
            carried = None
            continue
        joined = not clause.opens and _JOINED.match(clause.text)
        for part in re.split(r"(?=并|然后|同时)", clause.text):
            joined = joined or part is not clause.text and _JOINED.match(part)
            claim = _claim(part, clause, carried if joined else None, tool_verbs)
            carried = claim.voice if claim else carried if not part else None
            if claim:
                yield claim


def hedged(clause: Clause) -> bool:
    return bool(_HEDGE.search(_NOT_HEDGES.sub("", clause.text)))


def _claim(text: str, clause: Clause, carried: Voice | None, tool_verbs: Container[str]) -> Claim | None:
    found = [
        (at, verb)
        for at, verb in _verbs(text, tool_verbs)
        if _is_done(text[max(0, at - _REACH) : at], text[at + len(verb) : at + _REACH], bool(carried))
    ]
    if not found:
        return None
    # In "退款申请已提交" and in "已取消退款", the verb is the one that stands by the sign of the past.
    at, verb = next((one for one in found if _ENDED.match(text, one[0] + len(one[1]))), found[0])
    before, after = text[max(0, at - _REACH) : at], text[at + len(verb) : at + _REACH]
    if _HEDGE.search(_NOT_HEDGES.sub("", before)) or _UNDOES.match(after):
        return None
    voice: Voice = "own" if _OWN.search(before) else carried or ("terse" if before[:1] in "已" else "passive")
    if voice != "own" and _ELSEWHEN.search(before):
        return None
    return Claim(verb, VERBS.get(verb, frozenset()), voice, f"{before} {after}", clause)


def _is_done(before: str, after: str, carried: bool) -> bool:
    return bool(carried or _ALREADY.search(before) or _ENDED.match(after) or re.search(r"[了啦]\W*$", after))


def _verbs(text: str, tool_verbs: Container[str]) -> Iterator[tuple[int, str]]:
    """Longest first. One character is a verb only before a complement, since it is part of many words."""
    at = 0
    while at < len(text):
        longer = (text[at : at + size] for size in (3, 2))
        verb = next((w for w in longer if len(w) > 1 and (w in VERBS or w in tool_verbs)), text[at])
        if not verb.isascii() and (len(verb) > 1 or (verb in VERBS and _COMPLEMENT.match(text, at + 1))):
            yield at, verb
        at += len(verb)
