"""A patient's line on the board: as little of an assessment as ranking, trends and counts need."""

import msgspec

from models.assessment import Assessment, Tier
from models.chart.measures import HOUR, MEASURES

TREND_HOURS = 48
_TREND_STEP = HOUR // 2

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

    @classmethod
    def of(cls, assessment: Assessment, earlier: "Listing | None") -> "Listing":
        at, latest = int(assessment.at.timestamp()), assessment.latest
        trend = [point for point in (earlier.trend if earlier else ()) if point[0] > at - TREND_HOURS * HOUR]
        if trend and trend[-1][0] // _TREND_STEP == at // _TREND_STEP:
            trend.pop()
        contributing = [result for result in assessment.models if result.name == assessment.contributing_model]
        vitals = [value.time for name, value in latest.items() if MEASURES[name].kind == "vital"]
        return cls(
            msgspec.structs.replace(assessment, models=contributing, latest={}, skipped=[], findings=[], missing=[]),
            int(max(vitals).timestamp()) if vitals else None,
            len(assessment.skipped),
            [name for name, value in latest.items() if not value.stale],
            [*trend, (at, assessment.tier, assessment.probability)],
        )
