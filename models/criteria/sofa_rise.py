"""The acute rise in SOFA, by which Sepsis-3 defines organ dysfunction (Singer et al., JAMA 2016;315:801).

How the baseline is found is this product's own. It is each organ's best of the last three days, so that a chronic
failure does not count. An organ with under a day of history starts from zero.
"""

import numpy as np

from models.chart.measures import Values
from models.chart.snapshot import Snapshot
from models.criteria import sofa
from models.criteria.rule import Rule
from models.features.bedside import on_vasoactive, urine_rate
from models.opinion import Opinion, counted, highest_of

BASELINE_HOURS = 72
LEAST_HISTORY_HOURS = 24

# For each organ: its measure, how to find the healthiest value of that, and the points for a value.
_BEST = {
    "circulation": ("mean_bp", Snapshot.highest, sofa.MEAN_PRESSURE),
    "lungs": ("pf_ratio", Snapshot.highest, sofa.PF_RATIO),
    "kidneys": ("creatinine", Snapshot.lowest, sofa.CREATININE),
    "platelets": ("platelets", Snapshot.highest, sofa.PLATELETS),
    "liver": ("bilirubin", Snapshot.lowest, sofa.BILIRUBIN),
    "consciousness": ("gcs", Snapshot.highest, sofa.GCS),
}


def sofa_rise(snapshot: Snapshot) -> Opinion:
    rise = {}
    for organ, points in sofa.organ_points(snapshot).items():
        if (points > 0).any():
            rise[organ] = np.maximum(points - _baseline(snapshot, organ), 0)
        else:  # nothing can have risen, so the search for a baseline is spared
            rise[organ] = points
    return sofa.tally_organs(rise)


def _baseline(snapshot: Snapshot, organ: str) -> Values:
    """Unknown for kidneys whose only creatinine is over three days old, unless the urine gives a baseline."""
    measure, healthiest, points_for = _BEST[organ]
    at_best = points_for(healthiest(snapshot, measure, BASELINE_HOURS))
    baseline = np.where(snapshot.hours_charted(measure) >= LEAST_HISTORY_HOURS, at_best, 0)
    if organ == "circulation":
        baseline = highest_of(baseline, _standing_drugs(snapshot))
    if organ == "kidneys":
        baseline = highest_of(baseline, _standing_oliguria(snapshot))
    return baseline


def _standing_drugs(snapshot: Snapshot) -> Values:
    """The points for the lowest dose of vasoactive drugs that have run for the whole three days."""
    throughout = snapshot.hours_running("vasoactive") >= BASELINE_HOURS
    if not throughout.any():
        return np.zeros(len(snapshot))
    at_lowest_dose = sofa.drug_points(
        on_vasoactive(snapshot),
        dopamine=snapshot.lowest("dopamine", BASELINE_HOURS),
        epinephrine=snapshot.lowest("epinephrine", BASELINE_HOURS),
        norepinephrine=snapshot.lowest("norepinephrine", BASELINE_HOURS),
    )
    return np.where(throughout, at_lowest_dose, 0)


def _standing_oliguria(snapshot: Snapshot) -> Values:
    """The points for the mean output of about three days, or for the best of daily totals that go back two days."""
    ml_per_hour = urine_rate(snapshot, 74, 68)  # volumes of the last 74 hours, if they span at least 68
    at_best_total = sofa.URINE(snapshot.highest("daily_urine"))
    return highest_of(
        sofa.URINE(24 * ml_per_hour),
        counted(at_best_total, only_if=snapshot.hours_charted("daily_urine") >= 48),
    )


RULE = Rule("sofa_rise", "SOFA rise", sofa_rise)
