import re
import tomllib
from datetime import date, datetime
from pathlib import Path

import pytest

from toolsluice.tools.dates import Unclear, resolve

CASES = [
    (datetime.fromisoformat(today), text, meaning)
    for today, phrases in tomllib.loads(Path(__file__).with_name("dates.toml").read_text("utf-8")).items()
    for text, meaning in phrases.items()
]


@pytest.mark.parametrize(("now", "text", "day"), [case for case in CASES if isinstance(case[2], date)])
def test_a_phrase_with_one_reading_is_that_date(now, text, day):
    assert resolve(text, now) == day


@pytest.mark.parametrize(("now", "text", "offers"), [case for case in CASES if isinstance(case[2], list)])
def test_any_other_phrase_is_a_question_that_offers_its_readings(now, text, offers):
    with pytest.raises(Unclear, match=r"\?$") as question:
        resolve(text, now)
    assert re.findall(r"([\d-]{10}) \(", str(question.value)) == [str(day) for day in offers]


def test_today_is_the_day_on_the_users_clock():
    assert resolve("today", datetime.fromisoformat("2027-01-01T00:30+08:00")) == date(2027, 1, 1)
