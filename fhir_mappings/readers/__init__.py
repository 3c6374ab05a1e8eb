"""A reader for each kind of resource. It is given a draft and the patient's resources of its kind, with their sources.

To read a new kind, give it a struct in `resources.py`, a reader here, and a row in the table.
"""

from collections.abc import Callable, Sequence
from typing import Any

from fhir_mappings import resources as fhir
from fhir_mappings.draft import Draft
from fhir_mappings.readers.condition import read_conditions
from fhir_mappings.readers.encounter import read_encounters
from fhir_mappings.readers.medication_administration import read_administrations
from fhir_mappings.readers.observation import read_observations
from fhir_mappings.readers.patient import read_patient
from fhir_mappings.readers.procedure import read_procedures
from fhir_mappings.readers.unreadable import read_unreadable

Reader = Callable[[Draft, Sequence[tuple[int, Any]]], None]

# They run in this order: some Observations are timed from the birth, and some doses are divided by the weight.
READERS: dict[type[fhir.Base], Reader] = {
    fhir.Patient: read_patient,
    fhir.Unreadable: read_unreadable,
    fhir.Encounter: read_encounters,
    fhir.Observation: read_observations,
    fhir.MedicationAdministration: read_administrations,
    fhir.Procedure: read_procedures,
    fhir.Condition: read_conditions,
}
