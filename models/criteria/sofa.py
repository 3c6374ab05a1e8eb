"""Sequential Organ Failure Assessment (Vincent et al., Intensive Care Med 1996;22:707).

The limits are second-hand, from table 1 of Sepsis-3 (Singer et al., JAMA 2016;315:801).
"""

from collections.abc import Mapping

import numpy as np

from models.chart.measures import Values
from models.chart.snapshot import Snapshot, once
from models.criteria.rule import Rule
from models.features.bedside import on_respiratory_support, on_vasoactive, urine_ml_per_day
from models.opinion import Bands, Opinion, Sign, highest_of, tally

MEAN_PRESSURE = Bands([1, 0], under=[70])  # mmHg
PF_RATIO = Bands([4, 3, 2, 1, 0], under=[100, 200, 300, 400])  # mmHg
CREATININE = Bands([0, 1, 2, 3, 4], under=[1.2, 2, 3.5, 5])  # mg/dL
URINE = Bands([4, 3, 0], under=[200, 500])  # mL a day
PLATELETS = Bands([4, 3, 2, 1, 0], under=[20, 50, 100, 150])  # ×10⁹/L
BILIRUBIN = Bands([0, 1, 2, 3, 4], under=[1.2, 2, 6, 12])  # mg/dL
GCS = Bands([4, 3, 2, 1, 0], under=[6, 10, 13, 15])
_DOPAMINE = Bands([0, 2, 3, 4], up_to=[0, 5, 15])  # µg/kg/min
_EPINEPHRINE_OR_NOREPINEPHRINE = Bands([0, 3, 4], up_to=[0, 0.1])  # µg/kg/min

_SHOWN = {
    "circulation": ("vasoactive", "mean_bp"),
    "lungs": ("pf_ratio",),
    "kidneys": ("daily_urine", "creatinine"),
    "platelets": ("platelets",),
    "liver": ("bilirubin",),
    "consciousness": ("gcs",),
}


def sofa(snapshot: Snapshot) -> Opinion:
    return tally_organs(organ_points(snapshot))


@once
def organ_points(snapshot: Snapshot) -> dict[str, Values]:
    drugs = drug_points(
        on_vasoactive(snapshot),
        dopamine=snapshot.ongoing("dopamine"),
        epinephrine=snapshot.ongoing("epinephrine"),
        norepinephrine=snapshot.ongoing("norepinephrine"),
    )
    most_for_lungs = np.where(on_respiratory_support(snapshot) == 1, 4, 2)  # 3 and 4 need respiratory support
    return {
        "circulation": highest_of(MEAN_PRESSURE(snapshot["mean_bp"]), drugs),
        "lungs": np.minimum(PF_RATIO(snapshot["pf_ratio"]), most_for_lungs),
        "kidneys": highest_of(CREATININE(snapshot["creatinine"]), URINE(urine_ml_per_day(snapshot))),
        "platelets": PLATELETS(snapshot["platelets"]),
        "liver": BILIRUBIN(snapshot["bilirubin"]),
        "consciousness": GCS(snapshot["gcs"]),
    }


def drug_points(on_any: Values, *, dopamine: Values, epinephrine: Values, norepinephrine: Values) -> Values:
    """The table's least for a drug is 2. This product gives that for any vasoactive drug, even of unknown dose."""
    return highest_of(
        2 * on_any,
        _DOPAMINE(dopamine),
        _EPINEPHRINE_OR_NOREPINEPHRINE(highest_of(epinephrine, norepinephrine)),
    )


def tally_organs(points: Mapping[str, Values]) -> Opinion:
    return tally(*(Sign(organ, points[organ], measures) for organ, measures in _SHOWN.items()))


RULE = Rule("sofa", "SOFA", sofa)
