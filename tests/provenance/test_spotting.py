import pytest

from toolsluice.provenance.spotting import places


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("Mail Ann@Example.org, now.", ["vann@example.org"]),
        ("See HTTPS://Example.org/A_(b)/.", ["lexample.org/A_(b)", "hexample.org"]),
        ("访问ｅｘａｍｐｌｅ.org，谢谢", ["lexample.org", "hexample.org"]),
        ("1.5/example.org-", ["lexample.org", "hexample.org"]),
        ("at 10.0.0.1:80/x", ["l10.0.0.1:80/x", "h10.0.0.1"]),
        ("Edit /etc/../opt/rc.", ["p/opt/rc"]),
        ("e.g. report.pdf, v1.2.3, and/or 3.14", []),
    ],
)
def test_places_are_found_whole(text, found):
    assert list(places(text)) == found
