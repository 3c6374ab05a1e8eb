"""An input that was left out of a chart."""

from datetime import datetime
from typing import Literal

import msgspec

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
