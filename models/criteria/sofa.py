"""Sequential Organ Failure Assessment (Vincent et al., Intensive Care Med 1996;22:707), and its acute rise."""

from collections.abc import Callable

import numpy as np

from models.chart.measures import Values
from models.chart.snapshot import Snapshot, once
from models.features.bedside import on_respiratory_support, on_vasoactive, urine_ml_per_day, urine_rate
from models.opinion import Bands, Opinion, Sign, either, tally

BASELINE_AFTER_HOURS = 24

# organ: its measure, the points for it, and whether a higher value is the healthier
_ORGANS = {
    "circulation": ("mean_bp", Bands([1, 0], under=[70]), True),
    "lungs": ("pf_ratio", Bands([4, 3, 2, 1, 0], under=[100, 200, 300, 400]), True),
    "kidneys": ("creatinine", Bands([0, 1, 2, 3, 4], under=[1.2, 2, 3.5, 5]), False),
    "platelets": ("platelets", Bands([4, 3, 2, 1, 0], under=[20, 50, 100, 150]), True),
    "liver": ("bilirubin", Bands([0, 1, 2, 3, 4], under=[1.2, 2, 6, 12]), False),
    "consciousness": ("gcs", Bands([4, 3, 2, 1, 0], under=[6, 10, 13, 15]), True),
}
_ALSO_SHOWN = {"circulation": ("vasoactive",), "kidneys": ("daily_urine",)}
_URINE = Bands([4, 3, 0], under=[200, 500])
_DOPAMINE = Bands([0, 2, 3, 4], up_to=[0, 5, 15])
_CATECHOLAMINE = Bands([0, 3, 4], up_to=[0, 0.1])


@once
def organ_points(now: Snapshot) -> dict[str, Values]:
    points = {organ: bands(now[measure]) for organ, (measure, bands, _) in _ORGANS.items()}
    points["lungs"] = np.minimum(points["lungs"], _lung_ceiling(now))
    points["kidneys"] = either(points["kidneys"], _URINE(urine_ml_per_day(now)))
    points["circulation"] = either(
        points["circulation"],
        _drug_points(on_vasoactive(now), now.ongoing),
    )
    return points


def sofa(now: Snapshot) -> Opinion:
    return _tally(organ_points(now))


@once
def sofa_rise(now: Snapshot) -> Opinion:
    """Points above each organ's best of the last 72 hours, so that a chronic failure does not count.

    An organ with under a day of history starts from zero, as Sepsis-3 assumes of an unknown baseline.
    """
    rise = dict(organ_points(now))
    for organ, (measure, bands, higher_is_better) in _ORGANS.items():
        if (rise[organ] > 0).any():
            best = bands((now.highest if higher_is_better else now.lowest)(measure, 72))
            baseline = np.where(now.hours_charted(measure) >= BASELINE_AFTER_HOURS, best, 0)
            rise[organ] = np.maximum(rise[organ] - np.fmax(baseline, _standing(now, organ)), 0)
    return _tally(rise)


def _drug_points(on_any: Values, dose: Callable[[str], Values]) -> Values:
    """Two is the least that any listed drug scores, for one whose dose is unknown."""
    return either(
        2 * on_any, _DOPAMINE(dose("dopamine")), _CATECHOLAMINE(either(dose("norepinephrine"), dose("epinephrine")))
    )


def _standing(now: Snapshot, organ: str) -> Values | float:
    """The points of a drug or a low urine output that has been there for the whole three days."""
    if organ == "circulation":
        throughout = now.hours_running("vasoactive") >= 72
        return (
            np.where(throughout, _drug_points(on_vasoactive(now), lambda drug: now.lowest(drug, 72)), 0)
            if throughout.any()
            else 0
        )
    if organ == "kidneys":
        return either(
            _URINE(24 * urine_rate(now, 74, 68)),
            _URINE(now.highest("daily_urine")) * (now.hours_charted("daily_urine") >= 48),
        )
    return 0


def _lung_ceiling(now: Snapshot) -> Values:
    """Three and four points need respiratory support."""
    return np.where(on_respiratory_support(now) == 1, 4, 2)


def _tally(points: dict[str, Values]) -> Opinion:
    return tally(*(Sign(o, points[o], (*_ALSO_SHOWN.get(o, ()), measure)) for o, (measure, *_) in _ORGANS.items()))
