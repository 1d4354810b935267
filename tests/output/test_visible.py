import pytest

from toolsluice.output.visible import visible


@pytest.mark.parametrize(
    "char", "\x00\x1b\x7f\x9b\xa0\xad\r\n\t\u200b\u202e\u2066\u2028\u3164\ufe0f\ufeff\ud800\U000e0041"
)
def test_an_invisible_character_is_shown_as_its_escape(char):
    assert visible(f"a{char}b") == f"a{char.encode('unicode_escape').decode()}b"


def test_readable_text_stays():
    assert visible("订单，café e\u0301 مرحبا 🙂 C:\\x") == "订单，café e\u0301 مرحبا 🙂 C:\\x"


def test_kept_newlines_do_not_include_carriage_returns():
    assert visible("a\r\nb", keep_newlines=True) == "a\\r\nb"
