"""Neonatal SOFA (Wynn and Polin, Pediatr Res 2020;88:85). It grades how ill an infant is, and diagnoses nothing.

The limits are second-hand. The point for platelets of 100 to 149 has not been checked against a source.
"""

import numpy as np

from models.chart.snapshot import Snapshot
from models.criteria.rule import Rule
from models.features.bedside import on_ventilator, vasoactive_count
from models.opinion import Bands, Opinion, Sign, tally

_SF_RATIO = Bands([8, 6, 4, 2, 0], under=[100, 150, 200, 300])  # SpO2 over FiO2, scored only when intubated
_INOTROPES = Bands([0, 2, 3], up_to=[0, 1])  # none, one, more than one
_PLATELETS = Bands([3, 2, 1, 0], under=[50, 100, 150])  # ×10⁹/L


def nsofa(snapshot: Snapshot) -> Opinion:
    sf_ratio = 100 * snapshot["spo2"] / snapshot["fio2"]
    breathing = np.where(on_ventilator(snapshot) == 1, _SF_RATIO(sf_ratio), 0)
    steroid_point = np.where(snapshot["steroid"] == 1, 1, 0)
    return tally(
        Sign("breathing", breathing, ("fio2", "spo2")),
        Sign("circulation", _INOTROPES(vasoactive_count(snapshot)) + steroid_point, ("vasoactive", "steroid")),
        Sign("platelets", _PLATELETS(snapshot["platelets"]), ("platelets",)),
    )


RULE = Rule("nsofa", "nSOFA", nsofa)
