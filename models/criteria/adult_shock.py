"""Shock in an adult, whether or not anyone has recorded a suspicion of infection. The flag is this product's own."""

from models.chart.snapshot import Snapshot
from models.criteria.rule import Rule
from models.criteria.sirs import sirs, sirs_signs
from models.opinion import Opinion, Sign, above, at_least, below, either, flag

LOWEST_MEAN, LOWEST_SYSTOLIC = 65, 90  # mmHg; hypotension in the SEP-1 measure, second-hand
HIGHEST_LACTATE = 2  # mmol/L; that of septic shock in Sepsis-3, second-hand


def adult_shock(snapshot: Snapshot) -> Opinion:
    signs = sirs_signs(snapshot)
    hypotension = either(below(snapshot["mean_bp"], LOWEST_MEAN), below(snapshot["systolic_bp"], LOWEST_SYSTOLIC))
    inflamed = either(signs.temperature.points, signs.white_count.points)
    return flag(
        Sign("hypotension", hypotension, ("mean_bp", "systolic_bp")),
        Sign("lactate", above(snapshot["lactate"], HIGHEST_LACTATE), ("lactate",)),
        Sign("temperature or white count", inflamed, ("temperature", "wbc")),
        Sign("SIRS", at_least(sirs(snapshot).value, 2), ("heart_rate", "respiratory_rate")),
    )


RULE = Rule(
    "adult_shock",
    "shock red flag",
    adult_shock,
    red_flag=f"a mean pressure under {LOWEST_MEAN} or a systolic under {LOWEST_SYSTOLIC} mmHg, with lactate over "
    f"{HIGHEST_LACTATE} mmol/L and two SIRS signs, one of them the temperature or the white count",
)
