"""The Phoenix sepsis score (Schlapbach et al., JAMA 2024;331:665). As published, a missing input scores nothing."""

import numpy as np

from models.chart.measures import Values
from models.chart.snapshot import Snapshot, once
from models.features.bedside import on_oxygen, on_ventilator, suspected_infection, vasoactive_count
from models.opinion import Bands, Opinion, Sign, above, at_most, below, count, deciding, either, tally

_UNDER_MONTHS = np.array([1, 12, 24, 60, 144])
_MEAN_PRESSURES = np.array([(31, 17), (39, 25), (44, 31), (45, 32), (49, 36), (52, 38)])
_BY_PF = Bands([3, 2, 1, 0], under=[100, 200, 400])
_BY_SF = Bands([3, 2, 1, 0], under=[148, 220, 292])
_LACTATE = Bands([0, 1, 2], under=[5, 11])


@once
def phoenix_signs(now: Snapshot) -> list[Sign]:
    """The three cardiovascular signs come first."""
    low, very_low = _MEAN_PRESSURES[_UNDER_MONTHS.searchsorted(12 * now.age_years, "right")].T
    # Above 97% the saturation no longer follows the oxygen in the blood.
    sf_ratio = np.where(now["spo2"] <= 97, 100 * now["spo2"] / now["fio2"], np.nan)
    most = np.where(on_ventilator(now) == 1, 3, on_oxygen(now) == 1)
    breathing = np.where(most > 0, np.minimum(either(_BY_PF(now["pf_ratio"]), _BY_SF(sf_ratio)), most), 0)
    clotting = count(
        Sign("", below(now["platelets"], 100)),
        Sign("", above(now["inr"], 1.3)),
        Sign("", above(now["d_dimer"], 2)),
        Sign("", below(now["fibrinogen"], 100)),
    )
    return [
        Sign("mean pressure", below(now["mean_bp"], low) + below(now["mean_bp"], very_low), ("mean_bp",)),
        Sign("lactate", _LACTATE(now["lactate"]), ("lactate",)),
        Sign("vasoactive drugs", np.minimum(vasoactive_count(now), 2), ("vasoactive",)),
        Sign("breathing", breathing, ("fio2", "pf_ratio", "spo2")),
        Sign("coagulation", np.minimum(clotting, 2), ("platelets", "inr", "d_dimer", "fibrinogen")),
        Sign("consciousness", either(at_most(now["gcs"], 10), 2 * now["fixed_pupils"]), ("gcs", "fixed_pupils")),
    ]


@once
def phoenix(now: Snapshot) -> Opinion:
    total = count(*phoenix_signs(now))
    return tally(*deciding((total == 1) | ((total == 0) & (suspected_infection(now).points == 1)), *phoenix_signs(now)))


def phoenix_organs(now: Snapshot) -> dict[str, Values]:
    signs = phoenix_signs(now)
    return {"circulation": count(*signs[:3]), **{sign.name: sign.points for sign in signs[3:]}}
