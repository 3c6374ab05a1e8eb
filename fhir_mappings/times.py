"""FHIR's dates and times as seconds since 1970. Where one is vague, we err towards the safer reading."""

import calendar
import re
from datetime import UTC, datetime, tzinfo

from models.chart.measures import DAY, HOUR
from models.chart.skips import ANY_TIME, FIRST_TIME, LAST_TIME, SkipKind, Window

_LENGTH_OF_A_DATE = len("2027-01-02")
_YEAR_OR_MONTH = re.compile(r"(\d{4})(?:-(0[1-9]|1[0-2]))?")
# The world's zones run from UTC+14 to UTC−12.
_MOST_AHEAD_OF_UTC, _MOST_BEHIND_UTC = 14 * HOUR, 12 * HOUR


class UnreadableError(ValueError):
    """One value cannot be used. The message is the reason given under `skipped`."""

    def __init__(self, reason: str, kind: SkipKind = "other", sent: str = "") -> None:
        super().__init__(reason)
        self.kind: SkipKind = kind
        self.sent = sent


def seconds(text: str, zone: tzinfo | None = None) -> int:
    """A day with no time of day counts from its start, so that a value is never taken for fresher than it is."""
    try:
        # Python knows no leap second, which FHIR allows.
        moment = datetime.fromisoformat(f"{text[:17]}59{text[19:]}" if text[16:19] == ":60" else text)
    except ValueError:
        vague = re.fullmatch(r"\d{4}(-\d\d)?", text)
        raise UnreadableError("the date has no day" if vague else f"unreadable time {text[:40]!r}", "time") from None
    if moment.tzinfo is None:
        if zone is None and len(text) > _LENGTH_OF_A_DATE:
            raise UnreadableError("the time has no zone, and the site file names no timezone", "time")
        moment = moment.replace(tzinfo=zone or UTC)
    time = int(moment.timestamp())
    if time < FIRST_TIME:
        raise UnreadableError(f"unreadable time {text[:40]!r}", "time")
    # Servers write the last day of 9999 for "no end", which west of Greenwich runs into a year that UTC cannot write.
    return time if time < LAST_TIME else LAST_TIME


def window(text: str | None, zone: tzinfo | None = None) -> Window:
    """All that a time may mean, however vague or broken it is."""
    if not text:
        return ANY_TIME
    try:
        if vague := _YEAR_OR_MONTH.fullmatch(text):
            first_day = f"{vague[1]}-{vague[2] or '01'}-01"
            return Window(seconds(first_day, zone), seconds(last_day(text), zone) + DAY - 1)
        if len(text) <= _LENGTH_OF_A_DATE:
            return Window(seconds(text, zone), seconds(text, zone) + DAY - 1)
        time = seconds(text, zone)
    except UnreadableError:
        return _in_any_zone(text)
    return Window(time, time)


def _in_any_zone(text: str) -> Window:
    try:
        time = seconds(text, UTC)
    except UnreadableError:
        return ANY_TIME
    return Window(time - _MOST_AHEAD_OF_UTC, time + _MOST_BEHIND_UTC)


def last_day(text: str) -> str:
    """Of a year or a month. A birth date read so never makes a child an adult."""
    if vague := _YEAR_OR_MONTH.fullmatch(text):
        year, month = int(vague[1]), int(vague[2] or 12)
        _, days = calendar.monthrange(year, month)
        return f"{year:04}-{month:02}-{days}"
    return text


def instant(moment: float) -> str:
    """In UTC with Z: in a query, an unescaped + arrives as a space."""
    writable = min(max(moment, FIRST_TIME), LAST_TIME)
    return datetime.fromtimestamp(writable, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
