"""Quick SOFA (Singer et al., JAMA 2016;315:801)."""

from models.chart.snapshot import Snapshot
from models.features.bedside import altered_mind
from models.opinion import Opinion, Sign, at_least, at_most, tally


def qsofa(now: Snapshot) -> Opinion:
    return tally(
        Sign("respiratory rate", at_least(now["respiratory_rate"], 22), ("respiratory_rate",)),
        Sign("systolic pressure", at_most(now["systolic_bp"], 100), ("systolic_bp",)),
        Sign("consciousness", altered_mind(now), ("not_alert", "gcs")),
    )
