"""Fever with too few neutrophils to fight an infection. The flag and its limits are this product's own."""

from models.chart.snapshot import Snapshot, once
from models.criteria.rule import Rule
from models.opinion import Opinion, Sign, at_least, below, either, flag

FEVER_CELSIUS = 38
FEWEST_NEUTROPHILS = 0.5  # ×10⁹/L


@once
def neutropenic_fever(snapshot: Snapshot) -> Opinion:
    # Neutrophils are white cells, so a white count under the limit settles it without a differential.
    neutropenia = either(below(snapshot["neutrophils"], FEWEST_NEUTROPHILS), below(snapshot["wbc"], FEWEST_NEUTROPHILS))
    return flag(
        Sign("neutropenia", neutropenia, ("neutrophils", "wbc")),
        Sign("fever", at_least(snapshot["temperature"], FEVER_CELSIUS), ("temperature",)),
    )


RULE = Rule(
    "neutropenic_fever",
    "neutropenic fever",
    neutropenic_fever,
    red_flag=f"{FEVER_CELSIUS} °C or more, with neutrophils or all white cells under {FEWEST_NEUTROPHILS} ×10⁹/L",
)
