"""Shock in a newborn or a neonate. The flag is this product's own.

The EMA criteria count the whole circulation as one sign, so a collapse alone would not reach them.
"""

from models.chart.snapshot import Snapshot
from models.criteria.ema import (
    MEAN_PRESSURE_AT_TERM,
    MEAN_PRESSURE_WITHOUT_GESTATION,
    infant_hypotension,
    laboratory_count,
)
from models.criteria.rule import Rule
from models.opinion import Opinion, Sign, at_least, flag


def infant_shock(snapshot: Snapshot) -> Opinion:
    return flag(
        Sign("hypotension", infant_hypotension(snapshot), ("mean_bp", "vasoactive")),
        Sign("two laboratory signs", at_least(laboratory_count(snapshot), 2), ("crp", "wbc", "platelets", "lactate")),
    )


RULE = Rule(
    "infant_shock",
    "infant shock",
    infant_shock,
    red_flag="two laboratory EMA signs, with a vasoactive drug or a mean pressure in mmHg under the postmenstrual age "
    f"in weeks. That limit stops at {MEAN_PRESSURE_AT_TERM}, and is {MEAN_PRESSURE_WITHOUT_GESTATION} if the "
    "gestation is unknown",
)
