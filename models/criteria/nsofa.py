"""Neonatal SOFA (Wynn and Polin, Pediatr Res 2020;88:85). It grades how ill an infant is, and diagnoses nothing."""

import numpy as np

from models.chart.snapshot import Snapshot
from models.features.bedside import on_ventilator, vasoactive_count
from models.opinion import Bands, Opinion, Sign, tally

_OXYGENATION = Bands([8, 6, 4, 2, 0], under=[100, 150, 200, 300])
_INOTROPES = Bands([0, 2, 3], up_to=[0, 1])
_PLATELETS = Bands([3, 2, 1, 0], under=[50, 100, 150])


def nsofa(now: Snapshot) -> Opinion:
    breathing = np.where(on_ventilator(now) == 1, _OXYGENATION(100 * now["spo2"] / now["fio2"]), 0)
    return tally(
        Sign("breathing", breathing, ("fio2", "spo2")),
        Sign("circulation", _INOTROPES(vasoactive_count(now)) + (now["steroid"] == 1), ("vasoactive", "steroid")),
        Sign("platelets", _PLATELETS(now["platelets"]), ("platelets",)),
    )
