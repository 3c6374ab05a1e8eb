"""The Phoenix sepsis score (Schlapbach et al., JAMA 2024;331:665). As published, a missing input scores nothing.

The limits are those of its authors' package, phoenix-sepsis 1.1.3, and the tests compare the two.
"""

from typing import NamedTuple

import numpy as np

from models.chart.measures import Values
from models.chart.snapshot import Snapshot, once
from models.criteria.rule import Rule
from models.features.bedside import on_oxygen, on_ventilator, suspected_infection, vasoactive_count
from models.opinion import Bands, ByAge, Opinion, Sign, above, at_most, below, count, deciding, highest_of, tally, total

_MEAN_PRESSURE = ByAge(
    # under this age in months; one point under this pressure; two points under this one
    (1, 31, 17),
    (12, 39, 25),
    (24, 44, 31),
    (60, 45, 32),
    (144, 49, 36),
    (216, 52, 38),
)
_LACTATE = Bands([0, 1, 2], under=[5, 11])  # mmol/L
_PF_RATIO = Bands([3, 2, 1, 0], under=[100, 200, 400])
_SF_RATIO = Bands([3, 2, 1, 0], under=[148, 220, 292])
HIGHEST_SPO2_FOR_SF = 97  # above it the saturation no longer follows the oxygen in the blood


class PhoenixSigns(NamedTuple):
    mean_pressure: Sign
    lactate: Sign
    vasoactive_drugs: Sign
    breathing: Sign
    coagulation: Sign
    consciousness: Sign


@once
def phoenix(snapshot: Snapshot) -> Opinion:
    """A card asks for what is lacking at one point, and at none if infection is suspected."""
    signs = phoenix_signs(snapshot)
    score = count(*signs)
    suspected = suspected_infection(snapshot).points == 1
    worth_asking = (score == 1) | ((score == 0) & suspected)
    return tally(*deciding(worth_asking, *signs), value=score)


@once
def phoenix_organs(snapshot: Snapshot) -> dict[str, Values]:
    signs = phoenix_signs(snapshot)
    return {
        "circulation": count(signs.mean_pressure, signs.lactate, signs.vasoactive_drugs),
        "breathing": signs.breathing.points,
        "coagulation": signs.coagulation.points,
        "consciousness": signs.consciousness.points,
    }


@once
def phoenix_signs(snapshot: Snapshot) -> PhoenixSigns:
    low, very_low = _MEAN_PRESSURE(12 * snapshot.age_years)
    mean_pressure = below(snapshot["mean_bp"], low) + below(snapshot["mean_bp"], very_low)
    consciousness = highest_of(at_most(snapshot["gcs"], 10), 2 * snapshot["fixed_pupils"])
    return PhoenixSigns(
        Sign("mean pressure", mean_pressure, ("mean_bp",)),
        Sign("lactate", _LACTATE(snapshot["lactate"]), ("lactate",)),
        Sign("vasoactive drugs", np.minimum(vasoactive_count(snapshot), 2), ("vasoactive",)),
        Sign("breathing", _breathing(snapshot), ("fio2", "pf_ratio", "spo2")),
        Sign("coagulation", _coagulation(snapshot), ("platelets", "inr", "d_dimer", "fibrinogen")),
        Sign("consciousness", consciousness, ("gcs", "fixed_pupils")),
    )


def _breathing(snapshot: Snapshot) -> Values:
    """Up to 3 points on invasive ventilation, up to 1 on any other support, and none without support."""
    spo2 = snapshot["spo2"]
    sf_ratio = np.where(spo2 <= HIGHEST_SPO2_FOR_SF, 100 * spo2 / snapshot["fio2"], np.nan)
    points = highest_of(_PF_RATIO(snapshot["pf_ratio"]), _SF_RATIO(sf_ratio))
    when_not_ventilated = np.where(on_oxygen(snapshot) == 1, np.minimum(points, 1), 0)
    return np.where(on_ventilator(snapshot) == 1, points, when_not_ventilated)


def _coagulation(snapshot: Snapshot) -> Values:
    """A point for each abnormal test, up to 2."""
    abnormal_tests = total(
        below(snapshot["platelets"], 100),  # ×10⁹/L
        above(snapshot["inr"], 1.3),
        above(snapshot["d_dimer"], 2),  # mg/L FEU
        below(snapshot["fibrinogen"], 100),  # mg/dL
    )
    return np.minimum(abnormal_tests, 2)


RULE = Rule("phoenix", "Phoenix", phoenix)
