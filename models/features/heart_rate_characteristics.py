"""Reduced variability and decelerations, from RR intervals. A charted heart rate cannot show either.

Sample asymmetry is that of Kovatchev et al., Pediatr Res 2003. No coefficients of the published index are public, so
these four are only ever given apart.
"""

from math import ceil
from typing import NamedTuple

import numpy as np
from scipy.ndimage import median_filter

from models.chart.measures import Values

WINDOW_BEATS = 4096
FEWEST_BEATS = 1000
PLAUSIBLE_MS = (200, 2000)
LARGEST_JUMP = 0.2
MOST_ARTEFACTS = 0.1


class Characteristics(NamedTuple):
    rr_sd: float
    rr_sample_entropy: float
    rr_r1: float
    """The mean square by which intervals fall short of the median: accelerations."""
    rr_r2: float
    """The mean square by which they exceed it: decelerations."""


def characteristics(intervals: Values) -> Characteristics | None:
    """Of one window, in milliseconds. None if too much of it is artefact.

    A missed or doubled beat stands apart from its neighbours. A true deceleration builds over several, and stays.
    """
    clean = intervals[(intervals >= PLAUSIBLE_MS[0]) & (intervals <= PLAUSIBLE_MS[1])]
    local = median_filter(clean, 5, mode="mirror")
    clean = clean[np.abs(clean - local) <= LARGEST_JUMP * local]
    if len(clean) < (1 - MOST_ARTEFACTS) * len(intervals):
        return None
    deviation = clean - np.median(clean)
    r1 = float(np.mean(np.minimum(deviation, 0) ** 2))
    r2 = float(np.mean(np.maximum(deviation, 0) ** 2))
    return Characteristics(float(clean.std()), sample_entropy(clean), r1, r2)


def sample_entropy(series: Values, m: int = 3, r: float = 0.2) -> float:
    """With a tolerance of `r` standard deviations, Chebyshev distance and no self-matches.

    Row i of `near` is the set of beats close to beat i, as bits. Bit b of word w stands for beat b × `stride` + w, so
    moving along by one beat is moving along by one word, and templates are matched 64 at a time.
    """
    count, tolerance = len(series), r * series.std()
    if not tolerance:
        return 0
    stride, templates = max(ceil(count / 64), m), count - m
    order = series.argsort()
    bit, word = np.divmod(order, stride)
    members = np.zeros((count + 1, stride + m), np.uint64)
    members[np.arange(1, count + 1), word] = np.uint64(1) << bit.astype(np.uint64)
    members[:, stride:] = members[:, :m] >> np.uint64(1)
    # The beats close to one are a run of the sorted beats: the difference of two running unions.
    running, ranked = np.bitwise_xor.accumulate(members), series[order]
    near = running[ranked.searchsorted(series + tolerance)] ^ running[ranked.searchsorted(series - tolerance, "right")]

    matching = near[:templates, :stride] & np.bitwise_or.reduce(members[1:][order < templates, :stride])
    for step in range(1, m):
        matching &= near[step : templates + step, step : stride + step]
    # Each template matches itself, which does not count.
    shorter = int(np.bitwise_count(matching).sum()) - templates
    longer = int(np.bitwise_count(matching & near[m:, m:]).sum()) - templates
    return float(np.log(shorter / longer)) if longer > 0 else np.inf
