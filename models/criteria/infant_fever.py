"""Fever in the first two months of life. The flag and its limits are this product's own."""

from models.chart.snapshot import Snapshot
from models.criteria.rule import Rule
from models.opinion import Opinion, Sign, at_least, counted, flag

FEVER_CELSIUS = 38
UNDER_DAYS = 60


def infant_fever(snapshot: Snapshot) -> Opinion:
    fever = at_least(snapshot["temperature"], FEVER_CELSIUS)
    return flag(Sign("fever", counted(fever, only_if=snapshot.age_days < UNDER_DAYS), ("temperature",)))


RULE = Rule(
    "infant_fever",
    "infant fever",
    infant_fever,
    red_flag=f"{FEVER_CELSIUS} °C or more, under {UNDER_DAYS} days of age",
)
