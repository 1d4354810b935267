"""A seeded sample of the differential test: real bash, recording stand-ins, a scratch folder."""

from benchmarks.shell_differential import compare
from toolsluice.effects.shell import analyse_command


def test_whatever_bash_does_was_foreseen_or_opaque(tmp_path):
    totals, failures = compare(tmp_path, count=500, seed=7)
    assert failures == []
    # Calling everything opaque, or recording nothing, must not pass.
    assert totals["opaque"] < 0.4 * totals["commands"]
    assert min(totals["runs"], totals["reads"], totals["writes"]) > 50


def test_the_comparison_catches_an_analyser_that_misses_later_lines(tmp_path):
    def first_line_only(text, site):
        return analyse_command(text.partition("\n")[0], site)

    _, failures = compare(tmp_path, count=60, seed=7, analyse=first_line_only)
    assert failures
