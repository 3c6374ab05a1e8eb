"""A patient's line on the board: as little of an assessment as ranking, trends and counts need."""

import msgspec

from models.assessment import Assessment, Tier
from models.chart.measures import HOUR, MEASURES

TREND_HOURS = 48
_TREND_STEP = HOUR // 2
VITAL_MEASURES = frozenset(name for name, measure in MEASURES.items() if measure.kind == "vital")
# Glucose and blood gases, the short-lived results, come from bedside machines that have feeds of their own.
_FROM_THE_LABORATORY = frozenset(name for name, m in MEASURES.items() if m.kind == "lab" and m.shelf_hours > 24)

Point = tuple[int, Tier, float | None]
"""A time, with the tier and probability then."""


class Listing(msgspec.Struct):
    assessment: Assessment
    """With only its contributing model, and none of its values."""
    vitals_at: int | None
    skipped: int
    current: list[str]
    """The measures that have a current value."""
    trend: list[Point]
    labs_at: int | None = None
    charted_since: int | None = None
    """The oldest vital sign in view."""

    @classmethod
    def of(cls, assessment: Assessment, charted_since: int | None, earlier: "Listing | None") -> "Listing":
        at, latest = int(assessment.at.timestamp()), assessment.latest
        trend = [point for point in (earlier.trend if earlier else ()) if at - TREND_HOURS * HOUR < point[0] <= at]
        if trend and trend[-1][0] // _TREND_STEP == at // _TREND_STEP:
            trend.pop()
        contributing = [result for result in assessment.models if result.name == assessment.contributing_model]
        return cls(
            msgspec.structs.replace(assessment, models=contributing, latest={}, skipped=[], findings=[], missing=[]),
            _newest(assessment, VITAL_MEASURES),
            len(assessment.skipped),
            [name for name, value in latest.items() if not value.stale],
            [*trend, (at, assessment.tier, assessment.probability)],
            _newest(assessment, _FROM_THE_LABORATORY),
            charted_since,
        )


def _newest(assessment: Assessment, measures: frozenset[str]) -> int | None:
    times = [value.time for name, value in assessment.latest.items() if name in measures]
    return int(max(times).timestamp()) if times else None
