"""Coordinates for the board's SVG. The markup is in the templates."""

from collections.abc import Sequence
from math import log
from typing import NamedTuple

from cds_service.store.listing import TREND_HOURS, Point
from models.assessment import Value
from models.chart.chart import Chart
from models.chart.measures import HOUR, MEASURES, Measure

WIDTH, RISK_HEIGHT, STRIP_HEIGHT = 960, 150, 54
SPARK_HOURS, SPARK_WIDTH, SPARK_HEIGHT = 24, 120, 30
SHOWN = (
    "heart_rate", "respiratory_rate", "temperature", "mean_bp", "systolic_bp", "spo2", "fio2",
    "lactate", "wbc", "crp", "platelets", "creatinine", "glucose",
)  # fmt: skip
_LEAST_RISK, _MOST_RISK = 0.001, 0.5
_TIER_HEIGHTS = {"low": 0.15, "intermediate": 0.5, "high": 0.85}
_MOST_POINTS = 300


def across(at: float, now: int, hours: float = TREND_HOURS, width: int = WIDTH) -> float:
    return round(max(0, width * (1 - (now - at) / HOUR / hours)), 1)


def up(risk: float, height: int = RISK_HEIGHT) -> float:
    """On a log scale, from the top."""
    share = log(min(max(risk, _LEAST_RISK), _MOST_RISK) / _LEAST_RISK) / log(_MOST_RISK / _LEAST_RISK)
    return round(height * (1 - share), 1)


def risk_path(trend: Sequence[Point], now: int, hours: float, width: int, height: int) -> str:
    """Of the probability, or where there is none of the tier. The line breaks where the tier was unknown."""
    steps, pen = [], "M"
    for at, tier, risk in trend:
        if tier == "unknown" or at < now - hours * HOUR:
            pen = "M"
            continue
        y = up(risk, height) if risk is not None else round(height * (1 - _TIER_HEIGHTS[tier]))
        steps.append(f"{pen}{across(at, now, hours, width)} {y}{'h0' * (pen == 'M')}")
        pen = "L"
    return "".join(steps)


def spark(trend: Sequence[Point], now: int) -> str:
    return risk_path(trend, now, SPARK_HOURS, SPARK_WIDTH, SPARK_HEIGHT)


def direction(trend: Sequence[Point]) -> str:
    """Against about four hours ago."""
    (at, tier, risk), order = trend[-1], list(_TIER_HEIGHTS)
    _, tier_before, risk_before = next((p for p in reversed(trend) if p[0] <= at - 4 * HOUR), (0, "unknown", None))
    if "unknown" in (tier, tier_before):
        return ""
    change = order.index(tier) - order.index(tier_before) or (
        int(log(risk / risk_before, 1.5)) if risk and risk_before else 0
    )
    return "rising" if change > 0 else "falling" if change < 0 else "steady"


def tier_spans(trend: Sequence[Point], now: int) -> list[tuple[float, float, str]]:
    starts = [
        point for before, point in zip([None, *trend], trend, strict=False) if not before or before[1] != point[1]
    ]
    edges = [*(across(at, now) for at, *_ in starts), across(trend[-1][0], now) + 2]
    return [(left, right - left, tier) for (_, tier, _), left, right in zip(starts, edges, edges[1:], strict=False)]


class Strip(NamedTuple):
    measure: Measure
    latest: Value
    points: list[tuple[float, float]]
    lowest: float
    highest: float


def strips(chart: Chart | None, latest: dict[str, Value], now: int) -> list[Strip]:
    """With no chart on hand, as for a patient known only from hooks, each shows its latest value alone."""
    found = []
    for measure in (MEASURES[name] for name in SHOWN if name in latest):
        newest = latest[measure.name]
        series = {int(newest.time.timestamp()): newest.value}
        if chart:
            series = (
                dict(chart.readings[chart.readings["measure"] == measure.index][["time", "value"]].tolist()) | series
            )
        shown = sorted((at, value) for at, value in series.items() if now - TREND_HOURS * HOUR <= at <= now)
        if shown := shown[:: -(len(shown) // _MOST_POINTS + 1)][::-1]:
            lowest, highest = (extreme(value for _, value in shown) for extreme in (min, max))
            # At least the width of the normal range, so that noise does not look like change.
            span = max(highest - lowest, measure.normal_high - measure.normal_low, 1e-9)
            middle = (lowest + highest) / 2
            points = [
                (across(at, now), round(STRIP_HEIGHT / 2 - (STRIP_HEIGHT - 12) * (v - middle) / span, 1))
                for at, v in shown
            ]
            found.append(Strip(measure, newest, points, lowest, highest))
    return found
