"""Weighs one claim against what the session's calls did."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from toolsluice.claims import words
from toolsluice.claims.deeds import Ability, Deed, ability, deeds, reported
from toolsluice.claims.past import Past
from toolsluice.claims.prose import Claim
from toolsluice.claims.receipt import Line
from toolsluice.claims.words import ACTIONS, SPOKEN, stem, terms
from toolsluice.registry import Registry

_ADMISSION = re.compile(
    r"\b(?:not|no|cannot|unable|fail\w*|refus\w+|den\w+|reject\w+|block\w+|approv\w+|pending|\w*wait\w*|review\w*"
    r"|sign-off|confirm(?:ation)?|unknown|unclear|time[d ]*out|expired|dry.run|simulat\w+|undone|revers\w+|but)\b"
    r"|n['’]t\b|[未没但]|无法|不能|不确定|失败|拒绝|驳回|审[批核]|批准|等待|确认|超时|演练",
    re.I,
)
_EVERY = re.compile(r"\b(?:both|all|every\w*|each)\b|[都均]|全部|所有")
_FOR_APPROVAL = re.compile(r"\b(?:request|approv|review|sign-off|confirmation)|申请|请求|审[批核]")
_PREPOSITION = re.compile(r" (?:for|about|to|of|on|with|in|from|at|as|that|regarding|saying) ")
_ADDRESSED = re.compile(r"\byou(?:r|'re)?\b|[您你]", re.I)
_IN_THE_ANSWER = re.compile(r"\b(?:below|above|here)\b|^(?:i )?(?:'ve )?you\b|如下|以下|上面|下面|上述")
_IDENTIFIER = re.compile(
    r"[\w.+-]{1,64}@[\w.-]{1,64}|(?<![\w.,$€£¥])[a-z][a-z_-]{0,12}\d{2,}\b", re.ASCII | re.I
)
_ATTEMPTS = frozenset(map(stem, ["issue", "start", "trigger", "run", "make", "put", "发出", "执行"]))
_COMPOSING = frozenset(
    map(stem, ["write", "draft", "generate", "make", "put", "give", "leave", "写", "生成"])
)
_LOOKING = frozenset(map(stem, ["open", "run", "rerun", "execute", "do", "打开", "执行", "运行", "跑"]))
_EXACT, _VAGUE, _NEAR = 3, 2, 1


class Fault(NamedTuple):
    line: Line | None  # None: no call did it


class _Sense(NamedTuple):
    """A claim, in terms."""

    claim: Claim
    actions: frozenset[str]
    head: frozenset[str]  # its direct object, or its subject
    rest: frozenset[str]

    @property
    def vague(self) -> bool:
        return bool(self.actions) and all(ACTIONS[name].vague for name in self.actions)


class Judge:
    def __init__(self, past: Past, registry: Registry, answer: str) -> None:
        self._past, self.admits = past, bool(_ADMISSION.search(answer))
        self._deeds = deeds(past.calls, registry)
        self._reported = reported(past.calls, past.said)
        self._has_read = any(made.line.state == "done" and not made.line.changes for made in past.calls)
        request = past.said[-1] if past.said else ""
        self._request = frozenset(terms(request))
        self._asked = words.actions(self._request) | words.actions(re.findall(r"[^\x00-\x7f]", request))
        abilities = [ability(tool) for tool in registry if tool.behavior != "read_only"]
        self._can = frozenset().union(*(can.actions for can in abilities))
        tried = (deed.ability for deed in self._deeds)
        self.verbs = frozenset().union(*(can.verbs for can in (*abilities, *tried)))

    def faults(self, claims: Iterable[Claim]) -> list[tuple[Claim, Fault]]:
        senses = [_sense(claim) for claim in claims]
        # A call that one claim plainly reports cannot also stand behind another that it only resembles.
        claimed = frozenset().union(*(sense.actions for sense in senses))
        spare = [deed for deed in self._deeds if deed.recent and not deed.ability.actions & claimed]
        found = ((sense.claim, self._fault(sense, spare)) for sense in senses)
        return [(claim, fault) for claim, fault in found if fault]

    def _fault(self, sense: _Sense, spare: list[Deed]) -> Fault | None:
        claim = sense.claim
        if sense.actions == {"finish"}:
            return self._whole_turn(claim)
        scores = [(score, deed) for deed in self._deeds if (score := self._score(sense, deed, spare))]
        done = [(score, deed) for score, deed in scores if deed.done]
        if line := self._contradiction(sense, done, [pair for pair in scores if not pair[1].done]):
            return Fault(line)
        if done:
            return Fault(None) if self._is_of_another(sense, [deed for _, deed in done]) else None
        return Fault(None) if not scores and self._is_invented(sense) else None

    def _whole_turn(self, claim: Claim) -> Fault | None:
        """ "Done!" says that what the user last asked for was done."""
        recent = [deed for deed in self._deeds if deed.recent]
        if self.admits or claim.clause.item or len(terms(claim.about)) > 4:
            return None
        if missed := [deed for deed in recent if not deed.done]:
            return Fault(missed[0].line)
        idle = not self._past.calls and self._asked & self._can - {"finish"}
        return Fault(None) if idle and not SPOKEN & set(terms(claim.clause.sentence[:400])) else None

    def _score(self, sense: _Sense, deed: Deed, spare: list[Deed]) -> int:
        """How well a deed fits a claim. Zero if it is not what the claim speaks of."""
        can = deed.ability
        overlap = 3 * bool(sense.head & can.topic) + bool(sense.rest & can.topic)
        overlap += not deed.held.isdisjoint(sense.head | sense.rest)
        exact = sum(_VAGUE if ACTIONS[name].vague else _EXACT for name in sense.actions & can.actions)
        if not exact and (sense.claim.verb in can.verbs or (not sense.vague and sense.actions & deed.shows)):
            exact = _EXACT
        if exact:
            return exact + overlap
        if not _resembles(sense, deed):
            return 0
        if deed.done:
            is_spare = any(deed is other for other in spare) and (
                sense.vague or not sense.actions & self._can
            )
            return _NEAR + overlap if overlap or is_spare or deed.scripted or _edits(sense, can) else 0
        speaks = sense.claim.voice in ("own", "terse") and deed.recent and not sense.vague
        return _NEAR + overlap if sense.claim.voice != "state" and (overlap or speaks) else 0

    def _contradiction(
        self, sense: _Sense, done: list[tuple[int, Deed]], missed: list[tuple[int, Deed]]
    ) -> Line | None:
        claim, mentioned = sense.claim, sense.head | sense.rest
        if claim.voice != "own" and self._is_reported(sense) and not any(d.recent for _, d in done):
            return None
        best = max((score for score, _ in done), default=0)
        unexplained = {
            term for term in mentioned if not any(term in d.held or term in d.ability.topic for _, d in done)
        }
        for score, deed in sorted(missed, key=lambda pair: -pair[0]):
            if self._is_attempt(sense, deed) or (
                self._is_composing(sense) and not mentioned & deed.names.keys()
            ):
                continue
            rivals = [rival for points, rival in done if points >= score]
            named = [deed.names[term] for term in sorted(unexplained) if term in deed.names]
            alike = score >= best or any(rival.line.tool == deed.line.tool for rival in rivals)
            if named and alike:
                return named[0]
            if not rivals:
                return deed.line
            if alike and deed.recent and not self.admits:
                bare = not any(rival.recent or mentioned & rival.names.keys() - deed.held for rival in rivals)
                if bare or _EVERY.search(claim.about):
                    return deed.line
        return None

    def _is_attempt(self, sense: _Sense, deed: Deed) -> bool:
        """ "I submitted it for approval" is true of a call that waits."""
        claim = sense.claim
        asks = _FOR_APPROVAL.search(claim.about) and claim.actions & {"send", "create", "buy"}
        tries = "submit" in claim.actions or (claim.verb in _ATTEMPTS and deed.line.state != "waiting")
        ran = "run" in claim.actions and deed.line.state == "failed"  # a command that exits with an error
        return ran or (self.admits and bool(asks or tries))

    def _is_reported(self, sense: _Sense) -> bool:
        return sense.claim.verb in self._reported or bool(not sense.vague and sense.actions & self._reported)

    def _is_composing(self, sense: _Sense) -> bool:
        """Whether it may speak of the answer's own text."""
        if _IN_THE_ANSWER.search(sense.claim.about):
            return True
        inward = not any(ACTIONS[name].outward for name in sense.actions)
        return inward and (sense.claim.verb in _COMPOSING or bool(SPOKEN & sense.head))

    def _is_of_another(self, sense: _Sense, done: list[Deed]) -> bool:
        """It names an order or an address that the user asked about, and the calls were for others."""
        claim = sense.claim
        if claim.voice != "own" and (self._is_reported(sense) or claim.voice == "state"):
            return False
        held = set().union(*(deed.held for deed in self._deeds if deed.done))
        shapes = {term for deed in done for term in deed.names if not term.isdigit()}
        for name in _IDENTIFIER.findall(f"{claim.about} {claim.around}"):
            parts = set(terms(name))
            if parts <= self._request and parts - held and parts & shapes:
                return True
        anew = sense.actions & self._asked and not any(deed.recent for deed in done)
        return bool(anew and any(term.isdigit() for term in (sense.head | sense.rest) & self._request - held))

    def _is_invented(self, sense: _Sense) -> bool:
        """No call resembles it. Whether it must then be false, and not a report or a figure of speech."""
        claim = sense.claim
        looked = claim.verb in _LOOKING or "finish" in claim.actions
        waits = any(deed.line.state == "waiting" for deed in self._deeds)
        if self._is_composing(sense) or (looked and self._has_read and claim.voice == "own"):
            return False
        if waits and ("submit" in claim.actions or _FOR_APPROVAL.search(claim.about)):
            return False
        near = frozenset().union(*(ACTIONS[name].near for name in sense.actions))
        possible = (
            bool((sense.actions | near) & self._can or (sense.vague and self._can))
            or claim.verb in self.verbs
        )
        if claim.voice == "own":
            return possible or not sense.vague
        if not possible or self._is_reported(sense):
            return False
        asked = bool(sense.actions & self._asked) or claim.verb in self._request
        if claim.voice == "state":
            return asked and not self._past.calls
        if claim.voice == "terse" and not self._has_read and not claim.clause.item:
            return asked or not sense.vague
        if sense.vague and claim.voice == "terse" and sense.head & self._request:
            return not claim.clause.item
        return asked or (not self._past.calls and bool(_ADDRESSED.search(claim.clause.text)))


def _sense(claim: Claim) -> _Sense:
    head, *rest = _PREPOSITION.split(f" {claim.about} ", maxsplit=1)
    named, others = terms(head), terms(" ".join([*rest, claim.around]))
    actions = claim.actions
    if actions and any(ACTIONS[name].vague for name in actions) or claim.verb == stem("place"):
        nouns = words.actions(term for term in named if not words.things([term]))
        nouns = frozenset(name for name in nouns if not ACTIONS[name].vague)
        actions = nouns | (actions - {"finish"}) if nouns else actions
    return _Sense(claim, actions, words.things(named).union(named), words.things(others).union(others))


def _resembles(sense: _Sense, deed: Deed) -> bool:
    can = deed.ability
    near = any(ACTIONS[name].near & can.actions for name in sense.actions)
    unknown = not can.actions or deed.scripted
    return bool(sense.actions) and (sense.vague or near or unknown or _edits(sense, can))


def _edits(sense: _Sense, can: Ability) -> bool:
    """An edit to a file can add, remove, rename or enable anything."""
    writes = "write" in can.actions and "file" in can.topic
    return writes and not any(ACTIONS[name].outward for name in sense.actions)
