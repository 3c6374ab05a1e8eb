"""A chart while it is being read."""

from collections.abc import Sequence
from functools import cache, cached_property, partial

import numpy as np

from fhir_mappings.references import relative
from fhir_mappings.resources import Period, Reference, Resource
from fhir_mappings.times import UnreadableError, seconds
from fhir_mappings.vocabulary import Vocabulary
from models.chart.measures import DAY, INDEX, MEASURES
from models.chart.readings import READING, STILL_RUNNING, Readings
from models.chart.skips import Skipped

MOST_NOTES = 1000

Row = tuple[int, int, int, int, float, int, int, int, int]


class Draft:
    def __init__(self, resources: Sequence[Resource], vocabulary: Vocabulary) -> None:
        self.vocabulary = vocabulary
        self.resources = resources
        self.seconds = cache(partial(seconds, zone=vocabulary.timezone))
        self.born: int | None = None
        """Of the birth that facts such as the rupture of membranes belong to."""
        self.rows: list[Row] = []
        self.notes = {"": 0}
        self.skipped: list[Skipped] = []
        self._named: dict[str, Resource] = {}

    def add(
        self, measure: str, value: float, source: int, time: int, until: int | None = None, *, note: str = ""
    ) -> None:
        """A reading that was known as soon as it happened. `source` is an index into `resources`."""
        number = self.notes.setdefault(note, len(self.notes)) if len(self.notes) < MOST_NOTES else 0
        self.rows.append((INDEX[measure], time, until or time, time, value, source, number, 0, 0))

    def name(self, source: int) -> str:
        return self.resources[source].name

    def skip(self, source: int, reason: str) -> None:
        self.skipped.append(Skipped(self.name(source), reason))

    def span(self, moment: str | None, period: Period | None, *, running: bool) -> tuple[int, int]:
        """The start and end of a treatment."""
        period = period or Period()
        if not (start := moment or period.start or period.end):
            raise UnreadableError("no time")
        began = self.seconds(start)
        if period.end:
            return began, max(began, self.seconds(period.end))
        # Said to be running at one moment, with no period: no later record can end it, so a day does.
        return began, began + DAY * running if moment or not running else STILL_RUNNING

    def find(self, reference: Reference) -> Resource | None:
        if not self._named:
            self._named = {name: r for r in self.resources for name in (r.name, r.full_url) if name}
        return self._named.get(reference.reference) or self._named.get(relative(reference.reference))

    @cached_property
    def weights(self) -> list[tuple[int, int, float]]:
        """Time, time known and kilograms. Ask only after the Observations are read."""
        weight = MEASURES["weight"]
        rows = (row for row in self.rows if row[0] == weight.index)
        return [(time, known, kg) for _, time, _, known, kg, *_ in rows if weight.lowest <= kg <= weight.highest]

    def readings(self) -> Readings:
        return np.array(self.rows, READING)
