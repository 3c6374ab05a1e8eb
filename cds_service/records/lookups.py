"""Reads resources by name: a Patient, the record that survives a merge, and what a record points to."""

import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import copy_context

from msgspec.structs import replace

from cds_service.fhir_client.client import FhirClient
from cds_service.fhir_client.errors import FhirError, RefusedError
from cds_service.records import parts
from cds_service.records.needs import Need
from cds_service.records.record import Holding, by_identity
from fhir_mappings import resources as fhir
from fhir_mappings.charts import merged_into
from fhir_mappings.references import ID, patient_key

MOST_MERGES = 5
READS_AT_ONCE = 8
_BY_LINK = "Patients by their links to others"


def read_patient(client: FhirClient, patient_id: str) -> fhir.Patient | None:
    patient = client.read(f"Patient/{patient_id}")
    if patient is None:
        return None
    if not isinstance(patient, fhir.Patient):
        raise FhirError("the Patient is not valid FHIR")
    if patient.id != patient_id:  # Epic redirects from a merged record to the one that survives
        survivor = fhir.PatientLink(fhir.Reference(f"Patient/{patient.id}"), "replaced-by")
        return fhir.Patient(id=patient_id, birth_date=patient.birth_date, link=(survivor,))
    return patient


def survivor_of(client: FhirClient, patient: fhir.Patient | None) -> str | None:
    """None unless its links end at a Patient that can be read. Links in a circle, or to nowhere, merge no one."""
    for _ in range(MOST_MERGES):
        if patient is None or (survivor := merged_into(patient)) is None:
            return None
        try:
            patient = read_patient(client, survivor)
        except FhirError:
            return None
        if patient and merged_into(patient) is None:
            return survivor
    return None


def replaced_by_any_of(client: FhirClient, ids: Sequence[str]) -> list[fhir.Patient]:
    """A survivor need not link back to the record that it replaced."""
    return [patient for patient in _linking_to(client, ids) if merged_into(patient) in ids]


def replacer_of(client: FhirClient, patient_id: str) -> str | None:
    """Nor need a record that was replaced link to its survivor."""
    for other in _linking_to(client, [patient_id]):
        replaced = (patient_key(link.other.reference) for link in other.link if link.type == "replaces")
        if other.id != patient_id and not merged_into(other) and any(key and key.id == patient_id for key in replaced):
            return other.id
    return None


def _linking_to(client: FhirClient, ids: Sequence[str]) -> list[fhir.Patient]:
    """Where a server cannot be asked, none are found."""
    if client.refuses(_BY_LINK):
        return []
    try:
        page = client.first_page("Patient", {"link": ",".join(f"Patient/{one}" for one in ids), "_count": "100"})
    except FhirError as error:
        if isinstance(error, RefusedError):
            client.note_refusal(_BY_LINK)
        return []
    return [one for one in page.resources if isinstance(one, fhir.Patient) and re.fullmatch(ID, one.id)]


def read_named(client: FhirClient, need: Need, held: Holding, now: int, *, afresh: bool) -> Holding:
    """What is held already is kept, unless it is to be read `afresh`."""
    resources = {resource.name: resource for resource in held.resources if resource.name in need.names}
    wanted = [name for name in need.names if afresh or name not in resources]
    found = _search_by_id(client, need.part.kind, wanted) if len(wanted) > READS_AT_ONCE else {}
    errors = []
    with ThreadPoolExecutor(READS_AT_ONCE) as threads:
        reads = {name: threads.submit(copy_context().run, client.read, name) for name in wanted if name not in found}
        for name, read in reads.items():
            try:
                found |= {name: resource} if (resource := read.result()) else {}
            except FhirError as error:
                errors.append(error)
    if errors and not found:
        raise errors[0]
    resources |= found
    holding = replace(held, resources=list(resources.values()))
    if errors:
        return holding.failed(errors[0])
    if need.part.required and len(resources) < len(need.names):
        return holding.failed(f"the FHIR server does not have a {need.part.kind} that the record points to")
    return replace(holding, status="read", problem="", anchor=now if afresh else held.anchor)


def read_linked(client: FhirClient, need: Need, held: Holding) -> Holding:
    results = [client.search(need.part.kind, {"link": name}) for name in need.names]
    found = by_identity(resource for result in results for resource in result.resources)
    if gap := next((result.gap for result in results if result.gap), None):
        return replace(held.failed(gap), resources=list((by_identity(held.resources) | found).values()))
    # A mother does not change, so a search that now finds no one has come back short.
    return replace(held, status="read", problem="", resources=list(found.values()) or held.resources)


def _search_by_id(client: FhirClient, kind: str, names: Sequence[str]) -> dict[str, fhir.Resource]:
    """Quicker than reads, where the server allows it. One that ignores `_id` is not followed through its pages."""
    found: dict[str, fhir.Resource] = {}
    with suppress(RefusedError):
        for ids in parts.comma_lists([name.partition("/")[2] for name in names], parts.IDS_PER_SEARCH):
            page = client.search(kind, {"_id": ids}, stop=lambda _, pages: pages >= 2)
            found |= by_identity(page.resources)
    return {name: found[name] for name in names if name in found}
