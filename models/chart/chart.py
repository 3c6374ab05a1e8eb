"""One patient's record in the ward's own terms, free of codes and foreign units."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from models.chart.derived import with_derived
from models.chart.measures import ANY_AGE, BY_INDEX, IN_ADULTS, IN_INFANTS, YEAR, Values
from models.chart.readings import STILL_RUNNING, Reading, Readings, plausible, rounded
from models.chart.skips import Skipped, UnreadValue, Window

WardKind = Literal[
    "medical_icu", "surgical_icu", "icu", "neonatal_icu", "paediatric_icu", "ward", "emergency", "outpatient"
]
INTENSIVE_CARE = ("medical_icu", "surgical_icu", "icu")
_ADULT_YEARS = 18
_ZERO_FAHRENHEIT = -17.8


@dataclass(frozen=True)
class Spell:
    """Time in one kind of ward, within a stay in hospital that began at `admitted`."""

    admitted: int
    start: int
    end: int = STILL_RUNNING
    ward_kind: WardKind | None = None
    ward: str = ""
    bed: str = ""
    stay: str = ""
    """The name of that stay's Encounter."""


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
    spells: Sequence[Spell] = ()
    source: Callable[[int], str] = lambda number: ""
    """Names the resource that a reading came from."""
    notes: Sequence[str] = ("",)
    skipped: Sequence[Skipped] = ()
    gaps: Sequence[str] = ()
    """Parts of the record that a fault kept from us. With any, the patient is never `low`."""
    not_offered: Sequence[str] = ()
    """Parts of the record that the server never gives. The patient may be `low` without them."""
    unread: Sequence[UnreadValue] = ()
    """What lies behind some of the skips. `as_of` makes a gap of any that may be the newest of a decisive measure."""
    stored_at: Mapping[int, int] = field(default_factory=dict)
    """By source, when a reading was stored, for those that are dated later than that: by a clock that runs ahead."""

    def checked(self) -> "Chart":
        """Ready to assess: rounded, rid of implausible values, in order, and with the values that can be derived."""
        readings = rounded(self.readings)
        fit = plausible(readings, self._bounds())
        skipped, unread = list(self.skipped), list(self.unread)
        for refused in map(Reading._make, readings.compress(~fit).tolist()):
            name, when = BY_INDEX[refused.measure].name, self.window_of(refused)
            reason = f"implausible value {refused.value:g} for {name}"
            skipped.append(Skipped(self.source(refused.source), reason, "implausible", name, time=when.latest_time()))
            if not _is_lead_off(name, refused.value):
                unread.append(UnreadValue((name,), "implausible", when))
        readings = with_derived(readings.compress(fit))
        # "<100" must fall below a limit of 100.
        readings["value"] += readings["bound"] * 1e-9
        return replace(self, readings=readings, skipped=skipped, unread=unread)

    def window_of(self, reading: Reading) -> Window:
        """From when it was known to the latest that it can have been measured, or given."""
        if reading.until == STILL_RUNNING:
            return Window(reading.known, STILL_RUNNING)
        return Window(reading.known, min(reading.until, self.stored_at.get(reading.source, STILL_RUNNING)))

    def _bounds(self) -> Values:
        """The narrower bounds of an age hold only if the patient was of that age at every reading."""
        if self.patient.born is None or not len(self.readings):
            return ANY_AGE
        years_at_first = (self.readings["time"].min() - self.patient.born) / YEAR
        years_at_last = (self.readings["time"].max() - self.patient.born) / YEAR
        if years_at_last < 1:
            return IN_INFANTS
        if years_at_first >= _ADULT_YEARS:
            return IN_ADULTS
        return ANY_AGE


def _is_lead_off(measure: str, value: float) -> bool:
    """A monitor sends 0, in whichever unit, while a lead or a probe is off. No measurement lies behind that."""
    return value == 0 or (measure == "temperature" and value == _ZERO_FAHRENHEIT)
