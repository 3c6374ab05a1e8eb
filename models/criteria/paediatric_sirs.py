"""SIRS in children (Goldstein et al., Pediatr Crit Care Med 2005;6:2)."""

import numpy as np

from models.chart.snapshot import Snapshot, once
from models.opinion import Opinion, Rows, Sign, above, at_least, count, deciding, either, outside, tally

_UNDER_YEARS = np.array([7 / 365, 1 / 12, 1, 6, 13])
# For each of those ages and then to 18 years: heart rate from and to, respiratory rate to, white count from and to.
_LIMITS = np.array([
    (100, 180, 50, 0, 34),
    (100, 180, 40, 5, 19.5),
    (90, 180, 34, 5, 17.5),
    (0, 140, 22, 6, 15.5),
    (0, 130, 18, 4.5, 13.5),
    (0, 110, 14, 4.5, 11),
])  # fmt: skip


@once
def paediatric_signs(now: Snapshot) -> list[Sign]:
    """Temperature and white count come first."""
    slowest, fastest, breaths, fewest, most = _LIMITS[_UNDER_YEARS.searchsorted(now.age_years, "right")].T
    return [
        Sign("temperature", outside(now["temperature"], 36, 38.5), ("temperature",)),
        Sign(
            "white count",
            either(outside(now["wbc"], fewest, most), above(now["bands_percent"], 10)),
            ("wbc", "bands_percent"),
        ),
        Sign("heart rate", outside(now["heart_rate"], slowest, fastest), ("heart_rate",)),
        Sign("respiratory rate", above(now["respiratory_rate"], breaths), ("respiratory_rate",)),
    ]


@once
def has_sirs(now: Snapshot) -> Rows:
    """Two signs, one of them the temperature or the white count."""
    signs = paediatric_signs(now)
    return (count(*signs) >= 2) & (count(*signs[:2]) >= 1)


def paediatric_sirs(now: Snapshot) -> Opinion:
    signs = paediatric_signs(now)
    return tally(*deciding((count(*signs) >= 1) & ~has_sirs(now), *signs))


def sirs_with_lactate(now: Snapshot) -> Opinion:
    lactate = Sign("lactate", at_least(now["lactate"], 4), ("lactate",))
    return tally(lactate, *paediatric_signs(now), value=lactate.points * has_sirs(now))
