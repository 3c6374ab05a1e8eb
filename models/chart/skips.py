"""An input that was left out of a chart."""

from datetime import UTC, datetime
from typing import Literal, NamedTuple

import msgspec

from models.chart.readings import STILL_RUNNING

CLOCK_SKEW_SECONDS = 300
"""By how much two clocks may differ before either is doubted."""
FIRST_TIME = int(datetime(1800, 1, 1, tzinfo=UTC).timestamp())
"""Earlier dates stand for no date: .NET writes the year 1, and SQL Server 1753."""
LAST_TIME = int(datetime(9999, 12, 31, 23, 59, 59, tzinfo=UTC).timestamp())
"""The last that FHIR, or Python, can write."""

SkipKind = Literal[
    "invalid",  # it breaks FHIR's rules
    "other patient",
    "withdrawn",  # cancelled, entered in error, or not done
    "status",  # neither withdrawn nor one that we can rely on
    "time",
    "future",
    "unknown code",
    "unknown drug",
    "unknown unit",
    "no unit",
    "no value",
    "unreadable value",
    "implausible",
    "other",
]


class Skipped(msgspec.Struct, frozen=True, omit_defaults=True):
    resource: str
    reason: str
    """For people. Code goes by the fields below."""
    kind: SkipKind = "other"
    measure: str = ""
    sent: str = ""
    """The unknown `system|code` or unit, as it came."""
    time: datetime | None = None
    """The latest at which it can have been measured, where that can be told."""


class Window(NamedTuple):
    """The earliest and the latest that a time may be. By default it may be any."""

    earliest: int = -STILL_RUNNING
    latest: int = STILL_RUNNING

    def no_later_than(self, moment: int) -> "Window":
        """`moment` is by another clock, so it is heeded only where the two plainly differ."""
        if self.latest <= moment + CLOCK_SKEW_SECONDS:
            return self
        return Window(min(self.earliest, moment), moment)

    def latest_time(self) -> datetime | None:
        return datetime.fromtimestamp(self.latest, UTC) if FIRST_TIME <= self.latest <= LAST_TIME else None


ANY_TIME = Window()


class UnreadValue(NamedTuple):
    """A value that the record holds and stands by, but that we could not read."""

    measures: tuple[str, ...]
    """The one that it is of, or all that it may be of."""
    kind: SkipKind
    when: Window
    """From the earliest that it can have reached the record, to the latest that it can have been measured."""
