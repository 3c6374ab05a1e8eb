"""A Patient to birth, sex and death."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

from fhir_mappings.draft import Draft
from fhir_mappings.resources import Patient
from fhir_mappings.times import UnreadableError, last_day
from models.chart.readings import STILL_RUNNING

BIRTH_TIME = "http://hl7.org/fhir/StructureDefinition/patient-birthTime"
SIMULATED = ("urn:sepsis-cds:tag", "simulated")
_SEXES: dict[str | None, Literal["female", "male"]] = {"female": "female", "male": "male"}
_AT_SOME_TIME_PAST = -STILL_RUNNING


def read_patient(draft: Draft, versions: Sequence[tuple[int, Patient]]) -> None:
    """Of versions that are equally new, the one with the latest birth counts: it never makes a child an adult."""
    source, patient = max(versions, key=lambda version: (version[1].birth_date or "", version[1].gender or ""))

    def moment(text: str | None) -> int | None:
        try:
            return draft.seconds(last_day(text)) if text else None
        except UnreadableError as problem:
            draft.skip(source, problem)
            return None

    born, died = moment(birth_time(patient)), moment(patient.deceased_date_time)
    if born is None:
        born = moment(patient.birth_date)
    tags = patient.meta.tag if patient.meta else ()
    draft.patient = replace(
        draft.patient,
        born=born,
        sex=_SEXES.get(patient.gender),
        died=_AT_SOME_TIME_PAST if patient.deceased_boolean else died,
        simulated=any((tag.system, tag.code) == SIMULATED for tag in tags),
    )
    draft.born, draft.patient_source = born, source


def birth_time(patient: Patient) -> str | None:
    extensions = patient.birth_extensions.extension
    return next((extension.value_date_time for extension in extensions if extension.url == BIRTH_TIME), None)
