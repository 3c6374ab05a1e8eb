"""Which parts a record needs. That depends on what it already holds: a birth date, a link, a drug's reference."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from cds_service.records import parts
from cds_service.records.parts import Part
from cds_service.records.record import Record, holding_key
from fhir_mappings import resources as fhir
from fhir_mappings.charts import merged_into
from fhir_mappings.mothers import mother_of, mother_roles
from fhir_mappings.references import ID, patient_key, relative
from fhir_mappings.times import instant
from models.chart.measures import DAY

MOST_FORMER_IDS = 20
_NOT_GIVEN = ("entered-in-error", "not-done")


class Need(NamedTuple):
    part: Part
    subject: str
    names: tuple[str, ...] = ()
    """For a part that is not searched by patient: the resources to read, or to find the links to."""
    of_merged_record: bool = False

    @property
    def key(self) -> str:
        return holding_key(self.part, self.subject)


def needs_of(record: Record, now: int) -> list[Need]:
    pointers = _all_but_observations(record)
    infant = _is_infant(record.patient, pointers, now)
    needs = [Need(part, record.patient) for part in _own_parts(record, record.patient, infant)]
    # A server may leave a merged record's resources under its old id. Its Patient is read to see if the merge stands.
    needs += [Need(parts.PATIENT, former, of_merged_record=True) for former in record.merged]
    for former in former_ids(record):
        needs += [Need(part, former, of_merged_record=True) for part in _own_parts(record, former, infant)]
    if infant:
        needs += _of_the_mother(record.patient, pointers)
    needs += _of_drugs(record, pointers)
    return list(dict.fromkeys(needs))


def former_ids(record: Record) -> list[str]:
    """The other ids under which this patient has been charted."""
    found: list[str] = []
    waiting = [record.patient, *(former for former in record.merged if not is_unmerged(record, former))]
    while waiting and len(found) <= MOST_FORMER_IDS:
        if (subject := waiting.pop(0)) in found:
            continue
        found.append(subject)
        waiting += replaced_by(record, subject)
    return found[1:]


def is_unmerged(record: Record, former: str) -> bool:
    """Neither Patient speaks of the merge any more."""
    patient = record.patient_resource(former)
    return patient is not None and merged_into(patient) is None and former not in replaced_by(record, record.patient)


def replaced_by(record: Record, subject: str) -> list[str]:
    """The ids of the records that this one's Patient says it replaces."""
    patient = record.patient_resource(subject)
    references = [link.other.reference for link in patient.link if link.type == "replaces"] if patient else []
    return [key.id for reference in references if (key := patient_key(reference))]


def _own_parts(record: Record, subject: str, infant: bool) -> Iterator[Part]:
    yield from parts.OF_EVERYONE
    in_one_search = record.holding(parts.OBSERVATIONS, subject)
    if in_one_search.status == "not offered" or (in_one_search.status == "failed" and in_one_search.refused):
        yield from parts.IN_PLACE_OF_OBSERVATIONS
    if in_one_search.status == "read" or record.holding(parts.UNDATED, subject).resources:
        yield parts.UNDATED
    if infant:
        yield parts.BIRTH


def _of_the_mother(infant: str, pointers: Sequence[fhir.Resource]) -> Iterator[Need]:
    encounters = [resource for resource in pointers if isinstance(resource, fhir.Encounter)]
    own = [e for e in encounters if (key := patient_key(e.subject.reference)) and key.id == infant]
    wholes = {relative(encounter.part_of.reference) for encounter in own} - {encounter.name for encounter in own}
    if names := sorted(name for name in wholes if re.fullmatch(f"Encounter/{ID}", name)):
        yield Need(parts.BIRTH_ENCOUNTER, infant, tuple(names))
    if not mother_of(infant, encounters):
        yield Need(parts.RELATIVES, infant)
        if roles := sorted({role.name for role in mother_roles(infant, pointers) if re.fullmatch(ID, role.id)}):
            yield Need(parts.MOTHER, infant, tuple(roles))
    mother = mother_of(infant, pointers)
    if mother and re.fullmatch(ID, mother):
        yield from (Need(part, mother) for part in parts.OF_THE_MOTHER)


def _of_drugs(record: Record, pointers: Sequence[fhir.Resource]) -> Iterator[Need]:
    named, nameless = set[str](), set[str]()
    for given in pointers:
        if isinstance(given, fhir.MedicationAdministration) and given.status not in _NOT_GIVEN:
            product = given.medication_reference
            if match := re.search(f"Medication/{ID}", product.reference):
                (named if product.display else nameless).add(match[0])
    if not (named or nameless):
        return
    sent = {resource.name for resource in record.prefetched if type(resource) is fhir.Medication}
    for part, names in ((parts.DRUG_NAMES, nameless - sent), (parts.DRUG_DETAILS, named - nameless - sent)):
        if names:
            yield Need(part, record.patient, tuple(sorted(names)))


def _all_but_observations(record: Record) -> list[fhir.Resource]:
    held = [r for holding in record.holdings.values() if holding.part.kind != "Observation" for r in holding.resources]
    return held + [resource for resource in record.prefetched if type(resource) is not fhir.Observation]


def _is_infant(patient: str, resources: Sequence[fhir.Resource], now: int) -> bool:
    earliest = instant(now - (parts.INFANCY_DAYS + 1) * DAY)
    births = [r.birth_date for r in resources if isinstance(r, fhir.Patient) and r.id == patient and r.birth_date]
    # A birth date may be only a month or a year.
    return any(born[:10] >= earliest[: len(born[:10])] for born in births)
