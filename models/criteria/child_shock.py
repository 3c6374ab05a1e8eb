"""Shock in a child. The flag is this product's own.

It is the septic shock of Phoenix, but a temperature or a white count stands in for the suspected infection, which may
not have been recorded yet.
"""

from models.chart.snapshot import Snapshot
from models.criteria.paediatric_sirs import paediatric_signs
from models.criteria.phoenix import phoenix, phoenix_organs, phoenix_signs
from models.criteria.rule import Rule
from models.opinion import Opinion, Sign, all_of, at_least, either, tally


def child_shock(snapshot: Snapshot) -> Opinion:
    sirs, signs = paediatric_signs(snapshot), phoenix_signs(snapshot)
    inflamed = either(sirs.temperature.points, sirs.white_count.points)
    organs_failing = at_least(phoenix(snapshot).value, 2)
    circulation_failing = at_least(phoenix_organs(snapshot)["circulation"], 1)
    return tally(
        signs.mean_pressure,
        signs.lactate,
        signs.vasoactive_drugs,
        Sign("temperature or white count", inflamed, ("temperature", "wbc")),
        signs.breathing,
        signs.coagulation,
        signs.consciousness,
        value=all_of(inflamed, organs_failing, circulation_failing),
    )


RULE = Rule(
    "child_shock",
    "shock red flag",
    child_shock,
    red_flag="a Phoenix score of 2 or more that includes a point for mean pressure, lactate or a vasoactive drug, "
    "with a temperature or white count that is abnormal by paediatric SIRS",
)
