"""Finds where English clauses say that something was done."""

import re
from collections.abc import Container, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from toolsluice.claims.prose import Claim, Clause, Voice
from toolsluice.claims.words import INQUIRING, IRREGULAR, PARTICLES, STATES, VERBS, stem


def _among(words: str) -> frozenset[str]:
    return frozenset(words.split())


_ADVERBS = _among("just already now also then all both even first still indeed since again therefore so but")
_HAVE = _among("have has had 've 's 'd")
_HEDGES = _among("""
    not n't never no nothing none neither nor nobody without cannot unable fail failed fails
    will 'll would 'd could can should shall may might must want wants need needs please going ready
    if whether once when whenever unless until before after assuming ensure sure unclear unsure
    said says say wrote shows show showed indicates reports claims mentioned think thought believe
    tried attempted almost nearly
""")
_UNDOES = _among("nothing no none neither not zero once when if unless until pending awaiting")
_AFTER_PARTICIPLE = _among("to for on in at with from as and successfully too now ✅ ✔ ✓")
_NOT_A_SUBJECT = _among(
    "a an the your my their its his her of to for in on as be being get with by two three"
)
_LOOK_ALIKE = _among("set reset put run rerun shut let read")  # the past is spelled like an order
_MOST_WORDS = 60  # before and after a verb

_WORD = re.compile(r"n't|'(?:ve|s|re|ll|d|m)\b|\w+?(?=n't)|\w+(?:[-.@/,:]\w+)*|[✅✔✓]", re.ASCII)
_IDIOMS = [
    (re.compile(pattern), words)
    for pattern, words in (
        (r"\b(?:went|gone) ahead and |\bno (?:problem|worries)\b", ""),
        (r"\b(?:managed|(?:was|were|been) able) to (\w+)", r"\1ed"),
        (r"\bon (?:its|their|the) way\b", "underway"),
        (r"\bin place\b", "inplace"),
        (r"\ball set\b(?! to)|\btaken care of\b|\b(?:complete|success(?:ful)?)\b(?=\W*$)", "done"),
        (r"\blet ((?!me\b)\S+(?: \S+)?) know\b", r"told \1"),
        (
            r"\bput together\b|\bmade sure\b|\bran into\b|\badded up\b|\bleft (?:\S+ ){0,3}(?:alone|un\w+ed|as)\b",
            "checked",
        ),
    )
]
_ELSEWHEN = re.compile(r"\bby (?!me\b|us\b|\W?\d)|\b(?:ago|yesterday|previously|originally|last)\b")


class _Verb(NamedTuple):
    at: int
    term: str
    voice: Voice | None  # None: it claims nothing, and nor do those that "and" joins to it


def claims(clauses: Sequence[Clause], tool_verbs: Container[str]) -> Iterator[Claim]:
    """`tool_verbs` are terms that count as verbs although the table lacks them."""
    words = [_words(clause.text) for clause in clauses]
    carried: _Verb | None = None
    for number, clause in enumerate(clauses):
        carried = None if clause.opens else carried
        verbs = list(_verbs(words[number], clause, carried))
        carried = verbs[-1] if verbs else carried
        spans = _spans(words[number], verbs)
        for verb, (start, end) in zip(verbs, spans, strict=True):
            actions = VERBS.get(verb.term) or STATES.get(verb.term, frozenset())
            if verb.voice and verb.term not in INQUIRING and (actions or verb.term in tool_verbs):
                about = words[number][start : verb.at] + words[number][verb.at + 1 : end]
                elsewhen = verb.voice != "own" and _ELSEWHEN.search(" ".join(about))
                if not elsewhen and (verb.voice == "own" or not clause.supposed) and not _asked(clause):
                    yield Claim(verb.term, actions, verb.voice, " ".join(about), clause)


def hedged(clause: Clause) -> bool:
    return clause.supposed or not _HEDGES.isdisjoint(_words(clause.text))


def _asked(clause: Clause) -> bool:
    return clause.supposed and (clause.item or clause.text.endswith("?"))


def _words(text: str) -> list[str]:
    text = text.lower()
    for pattern, words in _IDIOMS:
        text = pattern.sub(words, text)
    return _WORD.findall(text)


def _spans(words: list[str], verbs: list[_Verb]) -> list[tuple[int, int]]:
    """The words between two verbs go to the first, as far as the last "and"."""
    cuts = [
        max((at for at in range(one.at, next.at) if words[at] == "and"), default=next.at)
        for one, next in pairwise(verbs)
    ]
    return [
        (max(start, verb.at - _MOST_WORDS), min(end, verb.at + _MOST_WORDS))
        for verb, start, end in zip(verbs, [0, *cuts], [*cuts, len(words)], strict=False)
    ]


def _verbs(words: list[str], clause: Clause, last: _Verb | None) -> Iterator[_Verb]:
    hedge = False
    for at, word in enumerate(words):
        if word == "and" and words[at + 1 : at + 2] in (["i"], ["we"], ["the"], ["your"], ["it"]):
            hedge = False
        is_past = word in IRREGULAR or (word.endswith("ed") and len(word) > 3 and word.isalpha())
        if is_past or stem(word) in STATES:
            before = [w for w in words[max(0, at - 8) : at] if w not in _ADVERBS and not w.endswith("ly")]
            after = words[at + 1 : at + 6]
            term = next((PARTICLES[stem(word), w] for w in after if (stem(word), w) in PARTICLES), stem(word))
            voice = _voice(word, before, after, clause, last)
            if voice == "state" and "now" in words[max(0, at - 3) : at + 2]:
                voice = "passive"
            if word == "did" or (not is_past and voice not in ("state", "passive")):
                continue
            if voice or before[-1:] != ["and"]:
                denied = hedge or not _UNDOES.isdisjoint(after[: 1 if voice == "own" else 3])
                last = _Verb(at, term, None if denied else voice)
                if voice or before[-1:] == [] or before[-1] not in _NOT_A_SUBJECT:
                    yield last
        hedge = hedge or word in _HEDGES


def _voice(
    word: str, before: list[str], after: list[str], clause: Clause, last: _Verb | None
) -> Voice | None:
    previous = before[-1] if before else ""
    subject = before[-2] if previous in _HAVE and len(before) > 1 else previous
    if subject == "i":
        return "own"
    if subject == "we" or previous in ("been", "was", "were", "got"):  # "we" may be the whole company
        return "passive"
    if previous in ("is", "are", "'s", "'re"):
        return "state"
    if word in ("went", "gone", "succeeded"):
        return "passive"
    if previous in ("", "and", "✅", "✔", "✓"):
        if last:
            return last.voice
        if word in _LOOK_ALIKE and not (set(after) | {previous}) & {"✅", "✔", "✓"} and word != "done":
            return None
        return "terse"
    alone = not after or after[0] in _AFTER_PARTICIPLE
    finite = not {"is", "are", "was", "has", "have", "you", "he", "she", "they", "who", "that"}.isdisjoint(
        before
    )
    if alone and previous not in _NOT_A_SUBJECT and previous not in _HAVE:
        if "and" in before[-5:] and last:
            return last.voice and "terse"
        return None if finite else "terse"
    return None
