"""A blood culture that has newly grown something. The flag and its limit are this product's own."""

from models.chart.snapshot import Snapshot, once
from models.criteria.rule import Rule
from models.opinion import Opinion, Sign, flag

NEWLY_POSITIVE_HOURS = 24


@once
def positive_blood_culture(snapshot: Snapshot) -> Opinion:
    # The highest and not the newest, so that a sterile bottle cannot hide one that grew.
    growth = snapshot.highest("blood_culture_growth", NEWLY_POSITIVE_HOURS)
    return flag(Sign("blood culture positive", growth, ("blood_culture_growth",)))


RULE = Rule(
    "positive_blood_culture",
    "positive blood culture",
    positive_blood_culture,
    red_flag=f"growth in a blood culture, reported in the last {NEWLY_POSITIVE_HOURS} hours",
)
