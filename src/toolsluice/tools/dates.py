"""Dates as people say them, in English and Chinese, made absolute.

Each phrase gives all its readings. One reading is the answer; anything else is a question.
"""

import re
import unicodedata
from collections.abc import Callable
from datetime import date, datetime, timedelta

_LONGEST = 80
_RECENT = timedelta(days=60)  # "December 30", said in January, may well look back
_MONDAY, _SUNDAY = 0, 6


class Unclear(ValueError):
    """The text names no single date. The message is the question to put to the user."""


def resolve(text: str, now: datetime) -> date:
    """The one date that `text` means to someone whose own clock shows `now`."""
    said = text.strip()
    if len(said) > _LONGEST:
        raise Unclear("That is too long for a date. Which date do you mean (YYYY-MM-DD)?")
    try:
        readings = sorted(_readings(_tidy(said), now.date()))
    except (ValueError, OverflowError):
        raise Unclear(f'"{said}" is not on the calendar. Which date do you mean (YYYY-MM-DD)?') from None
    if len(readings) == 1:
        return readings[0]
    if not readings:
        raise Unclear(f'Which date do you mean by "{said}" (YYYY-MM-DD)?')
    offers = [f"{day} ({_WEEKDAY_NAMES[day.weekday()].title()})" for day in readings]
    if len(readings) > 3:
        raise Unclear(f'Which day do you mean by "{said}", from {offers[0]} to {offers[-1]}?')
    raise Unclear(f'By "{said}", do you mean {" or ".join(offers)}?')


def _readings(phrase: str, today: date) -> set[date]:
    if phrase in _DAYS_AWAY:
        return {today + timedelta(_DAYS_AWAY[phrase])}
    for pattern, read in _PHRASES:
        if match := re.fullmatch(pattern, phrase, re.ASCII):
            return read(today, **{name: part for name, part in match.groupdict().items() if part})
    return set()


def _tidy(text: str) -> str:
    text = unicodedata.normalize("NFKC", text).lower().translate(_SIMPLIFIED).strip(" .。\ufeff")
    if text.isascii():
        return " ".join(word for word in text.replace(",", " ").split() if word not in ("the", "on"))
    return re.sub(r"(?<!\d)\s|\s(?!\d)", "", text).replace("星期", "周").replace("礼拜", "周")


def _number(word: str) -> int:
    if word.isascii():
        return int(word) if word.isdigit() else _COUNTS[word]
    digits = word.translate(_DIGITS)
    if "十" not in digits:
        return int(digits)
    tens, _, ones = digits.partition("十")
    return int(tens or 1) * 10 + int(ones or 0)


def _steps(word: str) -> int:
    """How many weeks, months or years away "next" or 下下 is."""
    return _STEPS.get(word, word.count("下") - word.count("上"))


def _week_start(today: date, steps: int, first: int = _MONDAY) -> date:
    return today + timedelta(7 * steps - (today.weekday() - first) % 7)


def _in_week(today: date, steps: int, weekday: int, first: int = _MONDAY) -> date:
    return _week_start(today, steps, first) + timedelta((weekday - first) % 7)


def _in_month(today: date, steps: int, day: int) -> date:
    year, month = divmod(today.year * 12 + today.month - 1 + steps, 12)
    return date(year, month + 1, day)


def _existing(*triples: tuple[int, int, int]) -> set[date]:
    days = set()
    for triple in triples:
        try:
            days.add(date(*triple))
        except ValueError:
            continue
    if not days:
        raise ValueError("no such day")
    return days


def _calendar_day(today: date, month: str, day: str, year: str = "", step: str = "") -> set[date]:
    within = (_MONTHS.get(month) or _number(month), _number(day))
    if year or step:
        return {date(_number(year) if year else today.year + _steps(step), *within)}
    this_year = date(today.year, *within)
    others = _existing(*((today.year + offset, *within) for offset in (-1, 0, 1)))
    recent = {other for other in others if today - _RECENT <= other < today}
    coming = {other for other in others if this_year < today <= other}
    return {this_year} | recent | coming


def _either_order(today: date, one: str, other: str, year: str) -> set[date]:
    return _existing((int(year), int(one), int(other)), (int(year), int(other), int(one)))


def _counted(today: date, count: str, unit: str, back: str = "") -> set[date]:
    steps = -_number(count) if back else _number(count)
    days, months = _UNITS[unit]
    return {_in_month(today, steps * months, today.day) + timedelta(steps * days)}


def _weekday_of_week(today: date, weekday: str, step: str) -> set[date]:
    # A Chinese week starts on Monday. An English one starts on Sunday or Monday, by country.
    firsts = (_MONDAY, _SUNDAY) if weekday.isascii() and weekday.isalpha() else (_MONDAY,)
    return {_in_week(today, _steps(step), _WEEKDAYS[weekday], first) for first in firsts}


def _loose_weekday(today: date, weekday: str, step: str = "") -> set[date]:
    """Some count by calendar weeks and some take the nearest such day."""
    target = _WEEKDAYS[weekday]
    ahead = (target - today.weekday()) % 7
    nearest = {"last": ahead - 7, "this": ahead}.get(step, ahead or 7)
    return {_in_week(today, _steps(step), target), today + timedelta(nearest)}


def _whole_week(today: date, step: str) -> set[date]:
    return {_in_week(today, _steps(step), weekday) for weekday in range(7)}


def _day_of_month(today: date, day: str, step: str) -> set[date]:
    return {_in_month(today, _steps(step), _number(day))}


def _end_of_month(today: date, step: str = "") -> set[date]:
    return {_in_month(today, _steps(step) + 1, 1) - timedelta(1)}


def _end_of_year(today: date, step: str = "") -> set[date]:
    return {date(today.year + _steps(step), 12, 31)}


_SIMPLIFIED = str.maketrans("後週禮個號這兩", "后周礼个号这两")
_DIGITS = str.maketrans("〇零一二两三四五六七八九", "001223456789")
_DAYS_AWAY = {
    phrase: days
    for days, phrases in {
        -3: ["大前天"],
        -2: ["day before yesterday", "前天"],
        -1: ["yesterday", "昨天", "昨日"],
        0: ["today", "今天", "今日"],
        1: ["tomorrow", "明天", "明日"],
        2: ["day after tomorrow", "后天"],
        3: ["大后天"],
    }.items()
    for phrase in phrases
}
_STEPS = {"last": -1, "next": 1, "前": -2, "去": -1, "明": 1, "后": 2}
_UNITS = {"day": (1, 0), "week": (7, 0), "month": (0, 1), "year": (0, 12)}
_UNITS |= {"天": (1, 0), "周": (7, 0), "个周": (7, 0), "个月": (0, 1), "年": (0, 12)}
_COUNT_NAMES = ("one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")
_COUNTS = {"a": 1} | {name: count for count, name in enumerate(_COUNT_NAMES, 1)}
_WEEKDAY_NAMES = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_WEEKDAYS = {"tues": 1, "thur": 3, "thurs": 3, "天": 6} | {
    spelling: index
    for index, name in enumerate(_WEEKDAY_NAMES)
    for spelling in (name, name[:3], "一二三四五六日"[index], str(index + 1))
}
_MONTH_NAMES = ("january", "february", "march", "april", "may", "june", "july")
_LATER_MONTH_NAMES = ("august", "september", "october", "november", "december")
_MONTHS = {"sept": 9} | {
    spelling: index
    for index, name in enumerate(_MONTH_NAMES + _LATER_MONTH_NAMES, 1)
    for spelling in (name, name[:3])
}

_YEAR = r"(?P<year>\d{4})"
_MONTH = rf"(?P<month>{'|'.join(_MONTHS)})\.?"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
_WEEKDAY = f"(?P<weekday>{'|'.join(name for name in _WEEKDAYS if len(name) > 1)})"
_STEP = "(?P<step>this|next|last)"
_SPAN = rf"(?P<count>\d+|{'|'.join(_COUNTS)}) (?P<unit>day|week|month|year)s?"
_ZH_NUMBER = r"\d{1,3}|[一二两三四五六七八九]|[一二三四五六七八九]?十[一二三四五六七八九]?"
_ZH_YEAR = r"(?:(?P<year>\d{4}|[〇零一二三四五六七八九]{4})年|(?P<step>[前去今明后])年)?"
_ZH_STEP = "(?P<step>本|这|下{1,3}|上{1,3})个?"
_ZH_WEEKDAY = "周(?P<weekday>[一二三四五六日天1-7])"

# Patterns are compiled on first use, so an ISO date pays for one.
_PHRASES: list[tuple[str, Callable[..., set[date]]]] = [
    (rf"{_YEAR}[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)", _calendar_day),
    (rf"(?P<one>\d\d?)[-/.](?P<other>\d\d?)[-/.]{_YEAR}", _either_order),
    (rf"{_MONTH} {_DAY}(?: {_YEAR}| {_STEP} year)?", _calendar_day),
    (rf"{_DAY} (?:of )?{_MONTH}(?: {_YEAR}| {_STEP} year)?", _calendar_day),
    (rf"in {_SPAN}", _counted),
    (rf"{_SPAN} (?:from now|from today|(?P<back>ago))", _counted),
    (rf"{_WEEKDAY} (?:of )?{_STEP} week", _weekday_of_week),
    (rf"{_STEP} week(?:'s)? {_WEEKDAY}", _weekday_of_week),
    (rf"(?:{_STEP} )?{_WEEKDAY}", _loose_weekday),
    (rf"{_STEP} week", _whole_week),
    (rf"{_DAY} of {_STEP} month", _day_of_month),
    (rf"(?:end|last day) of (?:{_STEP} )?month", _end_of_month),
    (rf"(?:end|last day) of (?:{_STEP} )?year", _end_of_year),
    (rf"{_ZH_YEAR}(?P<month>{_ZH_NUMBER})月(?P<day>{_ZH_NUMBER})[日号]?", _calendar_day),
    (rf"(?P<count>{_ZH_NUMBER})(?P<unit>天|个?周|个月|年)[以之]?(?:后|(?P<back>前))", _counted),
    (rf"{_ZH_STEP}{_ZH_WEEKDAY}", _weekday_of_week),
    (_ZH_WEEKDAY, _loose_weekday),
    (rf"{_ZH_STEP}周", _whole_week),
    (rf"{_ZH_STEP}月的?(?P<day>{_ZH_NUMBER})[日号]", _day_of_month),
    (rf"(?:{_ZH_STEP}月?)?月(?:底|末|最后一天)", _end_of_month),
    (r"(?:(?P<step>[前去今明后])年?)?年[底末]", _end_of_year),
]
