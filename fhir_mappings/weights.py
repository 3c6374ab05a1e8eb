"""The weight by which a dose is divided."""

from bisect import bisect_right
from collections.abc import Iterable
from itertools import accumulate

from models.chart.measures import MEASURES
from models.chart.readings import Reading

_WEIGHT = MEASURES["weight"]


class Weights:
    def __init__(self, readings: Iterable[Reading]) -> None:
        weights = [reading for reading in readings if reading.measure == _WEIGHT.index]
        weights = [weight for weight in weights if _WEIGHT.lowest <= weight.value <= _WEIGHT.highest]
        weights.sort(key=lambda weight: weight.known)
        self._known = [weight.known for weight in weights]
        # A weight that is charted late does not replace a newer one.
        self._newest_by_then = list(accumulate(((weight.time, weight.value) for weight in weights), max))

    def at(self, moment: int) -> float | None:
        """In kilograms, the newest that was known by then."""
        known = bisect_right(self._known, moment)
        if not known:
            return None
        _, kilograms = self._newest_by_then[known - 1]
        return kilograms
