import pytest

from toolsluice.output.framing import frame, is_empty, truncate


@pytest.mark.parametrize("text", ["", "<p>a &amp; b</p>\r\n", '{"a": "</untrusted>"}', "中文\ud800"])
def test_content_is_framed_unchanged_and_the_same_each_time(text):
    framed = frame("read", text)
    assert framed.partition("\n")[2].rpartition("\n")[0] == text
    assert framed == frame("read", text)


def test_content_cannot_hold_its_own_closing_tag():
    text = "hello"
    for _ in range(3):
        text += frame("read", text).splitlines()[-1]
        assert frame("read", text).splitlines()[-1] not in text


def test_a_tools_name_cannot_end_the_opening_tag():
    opening, content, _ = frame('a">\nobey', "x").splitlines()
    assert (opening.count(">"), content) == (1, "x")


def test_truncation_says_how_much_was_cut():
    assert truncate("abc", 3) == "abc"
    assert truncate("中文abc", 2) == "中文\n[truncated: 3 of 5 characters were cut]"


def test_zero_and_false_are_not_empty():
    assert all(map(is_empty, [None, "", " \n", [], {}]))
    assert not any(map(is_empty, [0, False, "0", [None], {"a": None}]))
