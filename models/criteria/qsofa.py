"""Quick SOFA (Seymour et al., JAMA 2016;315:762): a point for each of three signs."""

from models.chart.snapshot import Snapshot
from models.criteria.rule import Rule
from models.features.bedside import altered_mind
from models.opinion import Opinion, Sign, at_least, at_most, tally


def qsofa(snapshot: Snapshot) -> Opinion:
    return tally(
        Sign("respiratory rate", at_least(snapshot["respiratory_rate"], 22), ("respiratory_rate",)),
        Sign("systolic pressure", at_most(snapshot["systolic_bp"], 100), ("systolic_bp",)),
        Sign("consciousness", altered_mind(snapshot), ("not_alert", "gcs")),
    )


RULE = Rule("qsofa", "qSOFA", qsofa)
