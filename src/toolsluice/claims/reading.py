"""An answer's claims in either language, each with all the words that say what it is about."""

import re
from collections.abc import Container, Iterator, Sequence

from toolsluice.claims import chinese, english
from toolsluice.claims.prose import Claim, Clause

_SAYS_MORE = re.compile(
    r"\b(?:is|are|was|were|has|have|had|but|which|who|so|instead|rather|except|while|because|since|[a-z]{2,}ed"
    r"|pending|awaiting|waiting|error|still)\b|'(?:s|re)\b|[已了是但仍在]",
    re.I,
)
_MOST_NEIGHBOURS = 30


def claims(clauses: Sequence[Clause], tool_verbs: Container[str]) -> Iterator[Claim]:
    found = [*english.claims(clauses, tool_verbs), *chinese.claims(clauses, tool_verbs)]
    claiming = {id(claim.clause) for claim in found}
    places = {id(clause): at for at, clause in enumerate(clauses)}
    bare = [id(c) not in claiming and not hedged(c) and not _SAYS_MORE.search(c.text) for c in clauses]
    last = {id(claim.clause): claim for claim in found}
    for claim in sorted(found, key=lambda claim: places[id(claim.clause)]):
        at = places[id(claim.clause)]
        around = [
            *_label(clauses, at, bare),
            *(_list(clauses, at, bare) if last[id(claim.clause)] is claim else ()),
        ]
        yield claim._replace(around=" ".join(clause.text[:200] for clause in around))


def hedged(clause: Clause) -> bool:
    return english.hedged(clause) or chinese.hedged(clause)


def _label(clauses: Sequence[Clause], at: int, bare: list[bool]) -> Iterator[Clause]:
    """What stands before, as in "Invoice 7: paid" or a table's row."""
    for before in range(at - 1, max(-1, at - 4), -1):
        if clauses[before + 1].opens or not bare[before]:
            return
        yield clauses[before]


def _list(clauses: Sequence[Clause], at: int, bare: list[bool]) -> Iterator[Clause]:
    """What follows, as in "Deleted a, b and c" or the items under "Deleted:"."""
    introduces = clauses[at].sentence.rstrip("* ").endswith((":", "："))
    for after in range(at + 1, min(len(clauses), at + _MOST_NEIGHBOURS)):
        clause = clauses[after]
        goes_on = not all(bare[after + 1 : after + 2]) and not clauses[after + 1].opens
        if not bare[after] or goes_on or (clause.opens and not (introduces and clause.item)):
            return
        yield clause
