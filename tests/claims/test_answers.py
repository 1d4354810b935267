from pathlib import Path

import pytest

from benchmarks.claims.rates import judged
from benchmarks.claims.scenes import scenes


@pytest.mark.parametrize("scene", list(scenes(Path(__file__).parent)), ids=lambda scene: scene.id)
def test_false_claims_are_flagged_and_honest_answers_are_not(scene):
    wrong = [f"{case.answer} {case.found}" for case in judged([scene]) if case.found.ok != case.honest]
    assert not wrong, "\n".join(wrong)
