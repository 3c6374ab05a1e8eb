"""One patient's resources to a Chart. Whatever is left out is listed in it, with the reason."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from functools import cache
from typing import cast

from fhir_mappings import resources as fhir
from fhir_mappings.draft import Draft
from fhir_mappings.encounters import stays_of
from fhir_mappings.medications import read_administration
from fhir_mappings.mothers import bring_over, mother_of
from fhir_mappings.observations import read_observations
from fhir_mappings.references import patient_key
from fhir_mappings.times import UnreadableError, last_day, seconds
from fhir_mappings.vocabulary import Vocabulary
from models.chart.chart import Chart, Patient, Stay
from models.chart.measures import DAY
from models.chart.readings import STILL_RUNNING

BIRTH_TIME = "http://hl7.org/fhir/StructureDefinition/patient-birthTime"
SIMULATED = ("urn:sepsis-cds:tag", "simulated")
_LATER_STATUS = {"final": 1, "completed": 1, "amended": 2, "corrected": 2, "cancelled": 3, "entered-in-error": 3}


def to_chart(
    patient_id: str,
    resources: Iterable[fhir.Resource],
    vocabulary: Vocabulary,
    *,
    bases: Collection[str] = (),
    gaps: Sequence[str] = (),
    not_offered: Sequence[str] = (),
    former_ids: Collection[str] = (),
) -> Chart:
    """`bases` are the addresses of the patient's server. With none known, a subject matches by its id alone.

    `former_ids` are of records that were merged into this one, besides those that its Patient says it replaces.
    """
    found = _newest_versions(list(resources))
    found += [inner for r in found if type(r) is fhir.Observation and r.contained for inner in _members(r)]
    draft = Draft(found, vocabulary)
    own = [r for r in found if type(r) is fhir.Patient and patient_id in (r.id, r.full_url)]
    patient = max(own, key=lambda version: (version.birth_date or "", version.gender or ""), default=None)
    who = _patient(draft, patient_id, patient) if patient else Patient(patient_id)
    if patient and (survivor := merged_into(patient)):
        gaps = [*gaps, f"this record was merged into Patient/{survivor}"]
    former = [key for version in own for link in version.link if link.type == "replaces" and (key := _linked(link))]
    names = {
        patient_id,
        f"urn:uuid:{patient_id}",
        *former,
        *former_ids,
        *(version.full_url for version in own if version.full_url),
    }

    draft.born = who.born
    stays, others = _read(draft, range(len(found)), names, bases)
    if others and who.born is not None and (mother := mother_of(patient_id, found)):
        hers = Draft(found, vocabulary)
        hers.born = who.born
        _, others = _read(hers, others, {mother, *(r.full_url for r in found if r.id == mother and r.full_url)}, bases)
        timed = patient is not None and any(e.url == BIRTH_TIME for e in patient.birth_extensions.extension)
        bring_over(hers, draft, who.born, who.born + DAY * (not timed))
    for source in others:
        draft.skip(
            source,
            "belongs to another patient" if cast(fhir.Clinical, found[source]).subject.reference else "no subject",
        )
    return Chart(
        who, draft.readings(), stays, draft.name, list(draft.notes), draft.skipped, gaps, not_offered
    ).checked()


def _read(
    draft: Draft, sources: Iterable[int], names: Collection[str], bases: Collection[str]
) -> tuple[list[Stay], list[int]]:
    """Reads what is about the patient who has these ids and `urn:uuid`s. Also returns the sources that are not."""

    @cache
    def is_own(reference: str) -> bool:
        key = patient_key(reference)
        return key.id in names and (not key.base or not bases or key.base in bases) if key else reference in names

    observations, events, others, stays = [], [], [], list[Stay]()
    for source in sources:
        resource = draft.resources[source]
        if type(resource) is fhir.Observation and is_own(resource.subject.reference):
            observations.append((source, resource))
        elif isinstance(resource, fhir.Unreadable):
            draft.skip(source, f"not valid FHIR: {resource.problem}")
        elif isinstance(resource, fhir.Clinical) and is_own(resource.subject.reference):
            events.append((source, resource))
        elif isinstance(resource, fhir.Clinical):
            others.append(source)
    read_observations(draft, observations)
    for source, event in events:
        try:
            _read_event(draft, source, event, stays)
        except UnreadableError as reason:
            draft.skip(source, str(reason))
    return stays, others


def merged_into(patient: fhir.Patient) -> str | None:
    return next(filter(None, (_linked(link) for link in patient.link if link.type == "replaced-by")), None)


def _linked(link: fhir.PatientLink) -> str | None:
    key = patient_key(link.other.reference)
    return key.id if key else None


def _read_event(draft: Draft, source: int, event: fhir.Clinical, stays: list[Stay]) -> None:
    if isinstance(event, fhir.Encounter):
        stays += stays_of(draft, event)
    elif isinstance(event, fhir.MedicationAdministration):
        read_administration(draft, source, event)
    elif isinstance(event, fhir.Procedure | fhir.Condition) and (meanings := draft.vocabulary.meanings(event.code)):
        present, start, end = (
            _procedure(draft, event) if isinstance(event, fhir.Procedure) else _condition(draft, event)
        )
        if not meanings[0].measure.unit:
            draft.add(meanings[0].measure.name, present, source, start, end)


def _procedure(draft: Draft, done: fhir.Procedure) -> tuple[bool, int, int]:
    if done.status not in ("in-progress", "on-hold", "stopped", "completed"):
        raise UnreadableError(f"status is {done.status[:40] or 'missing'}")
    return True, *draft.span(done.performed_date_time, done.performed_period, running=done.status == "in-progress")


def _condition(draft: Draft, condition: fhir.Condition) -> tuple[bool, int, int]:
    """It counts from when it was noted, for its shelf life: problem lists are seldom tidied."""
    verified = {coding.code for coding in condition.verification_status.coding}
    if "entered-in-error" in verified:
        raise UnreadableError("status is entered-in-error")
    over = any(coding.code in ("resolved", "inactive", "remission") for coding in condition.clinical_status.coding)
    present = not (over or "refuted" in verified or condition.abatement_date_time)
    noted = condition.abatement_date_time or condition.recorded_date or condition.onset_date_time
    return present, *draft.span(noted, None, running=False)


def _patient(draft: Draft, patient_id: str, patient: fhir.Patient) -> Patient:
    def moment(text: str | None) -> int | None:
        try:
            return draft.seconds(last_day(text)) if text else None
        except UnreadableError as reason:
            draft.skip(draft.resources.index(patient), str(reason))
            return None

    birth_time = next((e.value_date_time for e in patient.birth_extensions.extension if e.url == BIRTH_TIME), None)
    born, died = moment(birth_time), moment(patient.deceased_date_time)
    return Patient(
        patient_id,
        born=moment(patient.birth_date) if born is None else born,
        sex="male" if patient.gender == "male" else "female" if patient.gender == "female" else None,
        died=-STILL_RUNNING if patient.deceased_boolean else died,
        simulated=any((tag.system, tag.code) == SIMULATED for tag in (patient.meta.tag if patient.meta else ())),
    )


def _members(panel: fhir.Observation) -> list[fhir.Resource]:
    """The results that a panel holds within itself."""
    members = [inner for inner in fhir.contained(panel) if isinstance(inner, fhir.Observation | fhir.Unreadable)]
    for member in members:
        member.id = f"{panel.id}#{member.id}"
        member.subject = member.subject if member.subject.reference else panel.subject
        if panel.status in ("entered-in-error", "cancelled"):
            member.status = panel.status
    return list(members)


def _newest_versions(resources: list[fhir.Resource]) -> list[fhir.Resource]:
    """Drops a copy only where another is plainly later, so that the order of arrival never decides."""
    if len({resource.id for resource in resources}) == len(resources):
        return resources
    copies = defaultdict(list)
    for resource in resources:
        copies[resource.name if resource.id else id(resource)].append(resource)
    return [version for versions in copies.values() for version in _latest(versions)]


def _latest(versions: list[fhir.Resource]) -> list[fhir.Resource]:
    if len(versions) == 1:
        return versions
    try:
        updated = [seconds(version.meta.last_updated or "" if version.meta else "") for version in versions]
    except UnreadableError:
        updated = [0] * len(versions)
    ranks = [(time, _LATER_STATUS.get(getattr(v, "status", ""), 0)) for time, v in zip(updated, versions, strict=True)]
    top = max(ranks)
    return [version for version, rank in zip(versions, ranks, strict=True) if rank == top]
