"""Systemic inflammatory response syndrome in adults (Bone et al., Chest 1992;101:1644)."""

from typing import NamedTuple

from models.chart.snapshot import Snapshot, once
from models.opinion import Opinion, Sign, above, below, either, outside, tally


class SirsSigns(NamedTuple):
    temperature: Sign
    white_count: Sign
    heart_rate: Sign
    breathing: Sign


@once
def sirs_signs(now: Snapshot) -> SirsSigns:
    white_count = either(outside(now["wbc"], 4, 12), above(now["bands_percent"], 10))
    breathing = either(above(now["respiratory_rate"], 20), below(now["paco2"], 32))
    return SirsSigns(
        Sign("temperature", outside(now["temperature"], 36, 38), ("temperature",)),
        Sign("white count", white_count, ("wbc", "bands_percent")),
        Sign("heart rate", above(now["heart_rate"], 90), ("heart_rate",)),
        Sign("respiratory rate", breathing, ("respiratory_rate", "paco2")),
    )


@once
def sirs(now: Snapshot) -> Opinion:
    return tally(*sirs_signs(now))
