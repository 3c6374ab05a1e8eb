"""Hypotension for a child's age. Phoenix alone would miss it: it needs a mean pressure, and one point is not enough.

The systolic limits are those of Pediatric Advanced Life Support, second-hand.
"""

import numpy as np

from models.chart.snapshot import Snapshot
from models.criteria.phoenix import phoenix_signs
from models.criteria.rule import Rule
from models.opinion import Opinion, Sign, at_least, below, either, flag

INFANT_SYSTOLIC, RISE_A_YEAR, ADULT_SYSTOLIC = 70, 2, 90  # mmHg


def child_hypotension(snapshot: Snapshot) -> Opinion:
    whole_years = np.floor(snapshot.age_years)
    lowest_systolic = np.minimum(INFANT_SYSTOLIC + RISE_A_YEAR * whole_years, ADULT_SYSTOLIC)
    low_systolic = below(snapshot["systolic_bp"], lowest_systolic)
    low_mean = at_least(phoenix_signs(snapshot).mean_pressure.points, 1)
    return flag(Sign("hypotension", either(low_systolic, low_mean), ("systolic_bp", "mean_bp")))


RULE = Rule(
    "child_hypotension",
    "hypotension for age",
    child_hypotension,
    red_flag=f"a systolic pressure under {INFANT_SYSTOLIC} mmHg plus {RISE_A_YEAR} for each year of age, up to "
    f"{ADULT_SYSTOLIC}; or a mean pressure that scores a Phoenix point",
)
