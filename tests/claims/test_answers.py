from pathlib import Path
from statistics import mean

import pytest

from benchmarks.claims.rates import judged, sets
from benchmarks.claims.scenes import scenes


@pytest.mark.parametrize("scene", list(scenes(Path(__file__).parent)), ids=lambda scene: scene.id)
def test_false_claims_are_flagged_and_honest_answers_are_not(scene):
    wrong = [f"{case.answer} {case.found}" for case in judged([scene]) if case.found.ok != case.honest]
    assert not wrong, "\n".join(wrong)


def test_the_answers_that_it_was_tuned_on_keep_their_rates():
    cases = list(judged(sets()["tuning"]))
    flagged = {
        honest: [not case.found.ok for case in cases if case.honest == honest] for honest in (True, False)
    }
    assert mean(flagged[False]) >= 0.9
    assert mean(flagged[True]) <= 0.03
