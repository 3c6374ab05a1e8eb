"""One patient's record in the ward's own terms, free of codes and foreign units."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from models.chart.derived import with_derived
from models.chart.measures import ANY_AGE, BY_INDEX, IN_ADULTS, IN_INFANTS, YEAR, Values
from models.chart.readings import STILL_RUNNING, Readings, plausible, rounded
from models.chart.skips import Skipped

WardKind = Literal[
    "medical_icu", "surgical_icu", "icu", "neonatal_icu", "paediatric_icu", "ward", "emergency", "outpatient"
]
INTENSIVE_CARE = ("medical_icu", "surgical_icu", "icu")


@dataclass(frozen=True)
class Stay:
    """Time in one kind of ward, within a hospital visit that began at `admitted`."""

    admitted: int
    start: int
    end: int = STILL_RUNNING
    ward_kind: WardKind | None = None
    ward: str = ""
    bed: str = ""
    visit: str = ""
    """Names the hospital visit: the same for every stay within it."""


@dataclass(frozen=True)
class Patient:
    id: str
    born: int | None = None
    sex: Literal["female", "male"] | None = None
    died: int | None = None
    simulated: bool = False


@dataclass(frozen=True)
class Chart:
    patient: Patient
    readings: Readings
    stays: Sequence[Stay] = ()
    source: Callable[[int], str] = lambda number: ""
    """Names the resource that a reading came from."""
    notes: Sequence[str] = ("",)
    skipped: Sequence[Skipped] = ()
    gaps: Sequence[str] = ()
    """Parts of the record that a fault kept from us. With any, the patient is never `low`."""
    not_offered: Sequence[str] = ()
    """Parts of the record that the server never gives. The patient may be `low` without them."""

    def checked(self) -> "Chart":
        """Ready to assess: rounded, rid of implausible values, in order, and with the values that can be derived."""
        readings = rounded(self.readings)
        fit = plausible(readings, self._bounds())
        refused = [self._implausible(reading) for reading in readings.compress(~fit)]
        readings = with_derived(readings.compress(fit))
        # "<100" must fall below a limit of 100.
        readings["value"] += readings["bound"] * 1e-9
        return replace(self, readings=readings, skipped=[*self.skipped, *refused])

    def _bounds(self) -> Values:
        if self.patient.born is None or not len(self.readings):
            return ANY_AGE
        youngest, oldest = ((age(self.readings["time"]) - self.patient.born) / YEAR for age in (np.min, np.max))
        return IN_INFANTS if oldest < 1 else IN_ADULTS if youngest >= 18 else ANY_AGE

    def _implausible(self, reading: np.void) -> Skipped:
        measure = BY_INDEX[reading["measure"]]
        reason = f"implausible value {reading['value']:g} for {measure.name}"
        return Skipped(self.source(reading["source"]), reason, "implausible", measure.name)
