"""A recorded death takes a patient off the watch, so it is not believed where the rest of the record contradicts it."""

from dataclasses import replace

from fhir_mappings.draft import Draft
from fhir_mappings.readers.patient import birth_time
from fhir_mappings.resources import Patient
from fhir_mappings.times import UnreadableError
from models.chart.measures import BY_INDEX, DAY
from models.chart.skips import ANY_TIME


def doubt_death(draft: Draft, patient: Patient, source: int) -> None:
    """Once all else is read. A death with no date took place before the Patient was last written."""
    if draft.patient.died is None:
        return
    death = (
        draft.window(patient.deceased_date_time)
        if patient.deceased_date_time
        else ANY_TIME.no_later_than(draft.stored(source))
    )
    if contradiction := _contradiction(draft, patient, death.latest):
        draft.patient = replace(draft.patient, died=None)
        draft.skip(source, UnreadableError(f"the death is not believed: {contradiction}", "implausible"), when=death)


def _contradiction(draft: Draft, patient: Patient, died_by: int) -> str | None:
    if died_by < draft.window(birth_time(patient) or patient.birth_date).earliest:
        return "it is dated before the birth"
    if any(died_by < start for start in draft.under_way_since):
        return "it is dated before the start of a stay that is under way"
    # A day is allowed, since charting lags and an organ donor is monitored after death.
    for reading in draft.rows:
        measure = BY_INDEX[reading.measure]
        is_sign_of_life = measure.kind == "vital" and measure.lowest <= reading.value <= measure.highest
        if is_sign_of_life and reading.time > died_by + DAY:
            return "vital signs were charted more than a day after it"
    return None
