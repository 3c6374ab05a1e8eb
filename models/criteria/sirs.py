"""Systemic inflammatory response syndrome in adults (Bone et al., Chest 1992;101:1644).

The limits are second-hand, from table 1 in the appendix of Parente et al., whom `sepsis_score.py` cites. Band forms
stand for immature white cells.
"""

from typing import NamedTuple

from models.chart.snapshot import Snapshot, once
from models.criteria.rule import Rule
from models.opinion import Opinion, Sign, above, below, either, outside, tally


class SirsSigns(NamedTuple):
    temperature: Sign
    white_count: Sign
    heart_rate: Sign
    breathing: Sign


@once
def sirs_signs(snapshot: Snapshot) -> SirsSigns:
    white_count = either(outside(snapshot["wbc"], 4, 12), above(snapshot["bands_percent"], 10))
    breathing = either(above(snapshot["respiratory_rate"], 20), below(snapshot["paco2"], 32))
    return SirsSigns(
        Sign("temperature", outside(snapshot["temperature"], 36, 38), ("temperature",)),
        Sign("white count", white_count, ("wbc", "bands_percent")),
        Sign("heart rate", above(snapshot["heart_rate"], 90), ("heart_rate",)),
        Sign("respiratory rate", breathing, ("respiratory_rate", "paco2")),
    )


@once
def sirs(snapshot: Snapshot) -> Opinion:
    return tally(*sirs_signs(snapshot))


RULE = Rule("sirs", "SIRS", sirs)
