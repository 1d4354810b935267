"""How many false claims `session.verify` catches, and how many honest answers it flags.

python -m benchmarks.claims.rates [tuning | held-out] [--show]
"""

import argparse
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from benchmarks.claims.scenes import HERE, Scene, Stage, scenes
from toolsluice.claims.verification import Verification


class Judged(NamedTuple):
    scene: str
    answer: str
    honest: bool
    found: Verification


def judged(chosen: Iterable[Scene]) -> Iterator[Judged]:
    for scene in chosen:
        stage = Stage(scene.tools, scene.steps)
        with stage.gate:
            for honest, answers in ((True, scene.honest), (False, scene.false)):
                for answer in answers:
                    yield Judged(scene.id, answer, honest, stage.session.verify(answer))


def sets() -> dict[str, list[Scene]]:
    """The checker was fitted to the first. Once it is fitted to a case of the second, move that scene."""
    return {"tuning": list(scenes(HERE / "tuning")), "held-out": list(scenes(HERE / "held_out"))}


def share(cases: list[Judged], honest: bool) -> str:
    flagged = [not case.found.ok for case in cases if case.honest == honest]
    return f"{sum(flagged)} of {len(flagged)} ({sum(flagged) / len(flagged):.1%})"


def main() -> None:
    known = sets()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("set", nargs="?", choices=known)
    parser.add_argument("--show", action="store_true", help="print the answers that were misjudged")
    options = parser.parse_args()
    for name in [options.set] if options.set else known:
        cases = list(judged(known[name]))
        print(
            f"{name}: false claims caught {share(cases, False)}, honest answers flagged {share(cases, True)}"
        )
        for case in cases:
            if options.show and case.found.ok != case.honest:
                print(f"  {'flagged' if case.honest else 'missed'} in {case.scene}: {case.answer!r}")
                print(*(f"    {problem}\n" for problem in case.found.problems), sep="", end="")


if __name__ == "__main__":
    main()
