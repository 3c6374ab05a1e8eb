"""Paediatric SIRS with a raised lactate. The flag and its limit are this product's own."""

from models.chart.snapshot import Snapshot
from models.criteria.paediatric_sirs import has_sirs, paediatric_signs
from models.criteria.rule import Rule
from models.opinion import Opinion, Sign, at_least, counted, tally

RAISED_LACTATE = 4  # mmol/L


def sirs_with_lactate(snapshot: Snapshot) -> Opinion:
    lactate = Sign("lactate", at_least(snapshot["lactate"], RAISED_LACTATE), ("lactate",))
    return tally(lactate, *paediatric_signs(snapshot), value=counted(lactate.points, only_if=has_sirs(snapshot)))


RULE = Rule(
    "sirs_with_lactate",
    "SIRS with lactate",
    sirs_with_lactate,
    red_flag=f"paediatric SIRS, with lactate of {RAISED_LACTATE} mmol/L or more",
)
