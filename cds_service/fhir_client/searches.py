"""The parts of a patient's record that the models need, and how to ask any server for each."""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from cds_service.fhir_client.client import FhirClient, Found, Query
from cds_service.fhir_client.errors import FhirError, RefusedError
from fhir_mappings import resources as fhir
from fhir_mappings.mothers import DAYS_BEFORE_BIRTH, mother_of, mother_roles
from fhir_mappings.references import ID, relative
from fhir_mappings.times import instant
from fhir_mappings.vocabulary import Vocabulary
from models.chart.derived import NEW_COURSE_AFTER_HOURS
from models.chart.measures import BY_INDEX, DAY, HOUR, LOOK_BACK_HOURS

CODES_PER_SEARCH = 40
_LASTING = [measure for measure in BY_INDEX if measure.shelf_hours > LOOK_BACK_HOURS and measure.kind != "birth"]


class Part(NamedTuple):
    name: str
    kind: str
    date: str | None = None
    """Its search parameter for time."""
    hours: float = LOOK_BACK_HOURS
    measures: frozenset[str] = frozenset()
    """If any, only these are asked for."""
    optional: bool = True
    """A server need not offer it."""
    under_days: float | None = None
    """It is fetched only for patients younger than this."""


PATIENT = Part("patient", "Patient", optional=False)
OBSERVATIONS = Part("observations", "Observation", "date", optional=False)
ENCOUNTERS = Part("encounters", "Encounter", "date")
CONDITIONS = Part("conditions", "Condition")
DRUGS = Part("drugs", "MedicationAdministration", "effective-time", LOOK_BACK_HOURS + NEW_COURSE_AFTER_HOURS)
# A culture is dated by its collection and may turn positive days later; a weight is seldom repeated.
LASTING = Part(
    "weights and cultures",
    "Observation",
    "date",
    max(measure.shelf_hours for measure in _LASTING),
    frozenset({"blood_culture", *(measure.name for measure in _LASTING)}),
)
BIRTH = Part(
    "facts of birth", "Observation", measures=frozenset(m.name for m in BY_INDEX if m.kind == "birth"), under_days=183
)
MOTHER = Part("mother's record", "RelatedPerson", under_days=BIRTH.under_days)  # gestation may be on hers alone
NEWBORN_MOTHER = MOTHER._replace(under_days=4)
PARTS = (
    PATIENT,
    OBSERVATIONS,
    LASTING,
    ENCOUNTERS,
    DRUGS,
    Part("procedures", "Procedure", "date"),
    CONDITIONS,
    BIRTH,
    MOTHER,
)
# Servers file these under any category, so neither `vital-signs` nor `laboratory` is sure to bring them.
BEDSIDE = Part(
    "bedside observations",
    "Observation",
    "date",
    measures=frozenset(m.name for m in BY_INDEX if m.kind in ("bedside", "finding", "monitor")) - LASTING.measures,
)


def applies(part: Part, resources: Iterable[fhir.Resource], patient: str, now: float) -> bool:
    """Going by the Patient among `resources`."""
    if part.under_days is None:
        return True
    born = next((r.birth_date for r in resources if type(r) is fhir.Patient and r.id == patient), None)
    return (born or "") >= instant(now - (part.under_days + 1) * DAY)[:10]


def queries(part: Part, patients: Sequence[str], now: float, vocabulary: Vocabulary) -> list[Query]:
    query = {"_id" if part is PATIENT else "patient": ",".join(patients)}
    if part.date:
        query[part.date] = f"ge{instant(now - part.hours * HOUR)}"
    codes = vocabulary.search_codes(part.measures) if part.measures else []
    chunks = (codes[start : start + CODES_PER_SEARCH] for start in range(0, len(codes), CODES_PER_SEARCH))
    return [query | {"code": ",".join(chunk)} for chunk in chunks] or [query]


def fetch(client: FhirClient, part: Part, patient: str, now: float, vocabulary: Vocabulary) -> Found | None:
    """None if the server does not offer this part."""
    if part is PATIENT:
        return Found([_patient(client, patient)])
    asked = queries(part, [patient], now, vocabulary)
    if part is OBSERVATIONS:
        return _observations(client, asked[0], lambda: fetch(client, BEDSIDE, patient, now, vocabulary))
    try:
        if part is MOTHER:
            return _mothers_record(client, patient, now, vocabulary)
        found = joined(client.search(part.kind, query) for query in asked)
    except RefusedError as error:
        if error.status in (401, 403):
            raise
        return None
    return joined([found, medications(client, found.resources)]) if part is DRUGS else found


def medications(client: FhirClient, resources: Sequence[fhir.Resource]) -> Found:
    """Those that the administrations among `resources` point to, and that are not among them yet."""
    held = {resource.name for resource in resources}
    wanted = {
        match[0]
        for given in resources
        if isinstance(given, fhir.MedicationAdministration)
        and (match := re.search(f"Medication/{ID}", given.medication_reference.reference))
    }
    try:
        return Found([drug for name in sorted(wanted - held) if (drug := client.read(name))])
    except RefusedError:
        return Found([])  # then a reference's display has to do, and one without any is listed as unknown


def joined(results: Iterable[Found | None]) -> Found:
    resources, gap = dict[object, fhir.Resource](), None
    for found in filter(None, results):
        resources |= {resource.name if resource.id else id(resource): resource for resource in found.resources}
        gap = gap or found.gap
    return Found(list(resources.values()), gap)


def _patient(client: FhirClient, patient_id: str) -> fhir.Patient:
    patient = client.read(f"Patient/{patient_id}")
    if not isinstance(patient, fhir.Patient):
        raise FhirError("the FHIR server has no such patient" if patient is None else "the Patient is not valid FHIR")
    if patient.id != patient_id:  # Epic redirects from a merged record to the one that survives
        survivor = fhir.PatientLink(fhir.Reference(f"Patient/{patient.id}"), "replaced-by")
        return fhir.Patient(id=patient_id, birth_date=patient.birth_date, link=(survivor,))
    return patient


def _observations(client: FhirClient, query: Query, bedside: Callable[[], Found | None]) -> Found:
    """All at once, which also finds those with no category. Epic insists on a category or a code."""
    if "no category" not in client.refuses:
        try:
            return client.search("Observation", query)
        except RefusedError as error:
            if error.status != 400:
                raise
    found = [client.search("Observation", {**query, "category": name}) for name in ("vital-signs", "laboratory")]
    client.refuses.add("no category")
    return joined([*found, bedside()])


def _mothers_record(client: FhirClient, infant: str, now: float, vocabulary: Vocabulary) -> Found:
    links = joined([fetch(client, ENCOUNTERS, infant, now, vocabulary)])
    wholes = {relative(r.part_of.reference) for r in links.resources if isinstance(r, fhir.Encounter)}
    found = [links, Found([r for name in wholes if re.fullmatch(f"Encounter/{ID}", name) and (r := client.read(name))])]
    if not mother_of(infant, joined(found).resources):
        found.append(client.search("RelatedPerson", {"patient": infant}))
        found += [client.search("Patient", {"link": role.name}) for role in mother_roles(infant, found[-1].resources)]
    if mother := mother_of(infant, joined(found).resources):
        in_labour = Part("", "Observation", "date", 6 * 24, frozenset({"temperature"}))
        of_birth = BIRTH._replace(date="date", hours=(DAYS_BEFORE_BIRTH + (MOTHER.under_days or 0)) * 24)
        found += [
            fetch(client, part, mother, now, vocabulary) or Found([])
            for part in (in_labour, of_birth, DRUGS, CONDITIONS)
        ]
    return joined(found)
