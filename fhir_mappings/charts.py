"""One patient's resources to a Chart. Whatever is left out is listed in it, with the reason."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import cache

import numpy as np

from fhir_mappings import resources as fhir
from fhir_mappings.deaths import doubt_death
from fhir_mappings.decoding import contained
from fhir_mappings.draft import Draft
from fhir_mappings.mothers import bring_over, mother_of
from fhir_mappings.readers import READERS
from fhir_mappings.readers.patient import BIRTH_TIME, birth_time
from fhir_mappings.references import patient_key
from fhir_mappings.times import UnreadableError
from fhir_mappings.versions import newest_versions
from fhir_mappings.vocabulary import Vocabulary
from models.chart.chart import Chart, Patient
from models.chart.measures import DAY
from models.chart.readings import READING, Readings
from models.chart.skips import CLOCK_SKEW_SECONDS

__all__ = ["BIRTH_TIME", "merged_into", "to_chart"]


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
    found = newest_versions(list(resources))
    names, members = {patient_id, f"urn:uuid:{patient_id}", *former_ids}, []
    for resource in found:
        if type(resource) is fhir.Observation:
            if resource.contained:
                members += _members(resource)
        elif type(resource) is fhir.Patient and _is_patient(resource, patient_id):
            names.update(_other_names(resource))
    found += members
    draft = Draft(Patient(patient_id), _matcher(names, bases), found, vocabulary)
    strangers = _read(draft, range(len(found)))

    if (source := draft.patient_source) is not None and isinstance(patient := found[source], fhir.Patient):
        doubt_death(draft, patient, source)
        if merged_into(patient):
            gaps = [*gaps, "this record was merged into another"]  # which is not named, since a gap may be logged
        if strangers:
            strangers = _read_mother(draft, patient, strangers, bases)
    for source in strangers:
        _skip_stranger(draft, source)
    if any(_may_be_own(found[source], names) for source in strangers):
        gaps = [*gaps, "some results name no patient, or name this one at an address that is not configured"]

    readings = np.fromiter(draft.rows, READING, len(draft.rows))
    return Chart(
        draft.patient,
        readings,
        spells=draft.spells,
        source=draft.name,
        notes=list(draft.notes),
        skipped=draft.skipped,
        gaps=gaps,
        not_offered=not_offered,
        unread=draft.unread,
        stored_at=_stored_before_their_dates(draft, readings),
    ).checked()


def merged_into(patient: fhir.Patient) -> str | None:
    survivors = _linked(patient, "replaced-by")
    return survivors[0] if survivors else None


def _linked(patient: fhir.Patient, link_type: str) -> list[str]:
    keys = (patient_key(link.other.reference) for link in patient.link if link.type == link_type)
    return [key.id for key in keys if key]


def _is_patient(resource: fhir.Patient, patient_id: str) -> bool:
    """A Patient in a transaction may have no id, and then goes by its `fullUrl`."""
    return patient_id in (resource.id, resource.full_url)


def _other_names(patient: fhir.Patient) -> list[str]:
    """By which a subject may mean this patient: the ids of the records that it replaces, and its `fullUrl`."""
    former_ids = _linked(patient, "replaces")
    return [*former_ids, patient.full_url] if patient.full_url else former_ids


def _matcher(names: Collection[str], bases: Collection[str]) -> Callable[[str], bool]:
    @cache
    def is_own(reference: str) -> bool:
        key = patient_key(reference)
        if key is None:
            return reference in names
        on_another_server = key.base and bases and key.base not in bases
        return key.id in names and not on_another_server

    return is_own


def _read(draft: Draft, sources: Iterable[int]) -> list[int]:
    """Gives each reader what is about the draft's patient. Returns the sources that are about someone else."""
    own: dict[type, list[tuple[int, fhir.Resource]]] = defaultdict(list)
    strangers = []
    resources, is_own = draft.resources, draft.is_own
    for source in sources:
        resource = resources[source]
        if isinstance(resource, fhir.Clinical):
            subject = resource.subject.reference
            # What is too broken to say whose it is came with this patient's record, and so may well be theirs.
            if is_own(subject) or (not subject and isinstance(resource, fhir.Unreadable)):
                own[type(resource)].append((source, resource))
            else:
                strangers.append(source)
        elif isinstance(resource, fhir.Patient) and _is_patient(resource, draft.patient.id):
            own[fhir.Patient].append((source, resource))
    for kind, read in READERS.items():
        if kind in own:
            read(draft, own[kind])
    return strangers


def _read_mother(infant: Draft, patient: fhir.Patient, strangers: list[int], bases: Collection[str]) -> list[int]:
    """Returns the sources that are not about her either."""
    if infant.born is None or not (mother_id := mother_of(infant.patient.id, infant.resources)):
        return strangers
    urls = [resource.full_url for resource in infant.resources if resource.id == mother_id and resource.full_url]
    mother = Draft(Patient(mother_id), _matcher({mother_id, *urls}, bases), infant.resources, infant.vocabulary)
    mother.born = infant.born
    strangers = _read(mother, strangers)
    born_by = infant.born if birth_time(patient) else infant.born + DAY
    bring_over(mother, infant, infant.born, born_by)
    return strangers


def _may_be_own(stranger: fhir.Resource, names: Collection[str]) -> bool:
    if not isinstance(stranger, fhir.Observation):
        return False
    key = patient_key(stranger.subject.reference)
    return key.id in names if key else not stranger.subject.reference


def _skip_stranger(draft: Draft, source: int) -> None:
    """With no measure and no time: nothing of another patient's belongs in this one's assessment."""
    resource = draft.resources[source]
    has_subject = isinstance(resource, fhir.Clinical) and resource.subject.reference
    draft.skip(source, UnreadableError("belongs to another patient" if has_subject else "no subject", "other patient"))


def _members(panel: fhir.Observation) -> list[fhir.Resource]:
    """The results that a panel holds within itself. They were stored with it, and are withdrawn with it."""
    members: list[fhir.Resource] = []
    for member in contained(panel):
        if not isinstance(member, fhir.Observation | fhir.Unreadable):
            continue
        member.id = f"{panel.id}#{member.id}"
        member.meta = panel.meta
        if not member.subject.reference:
            member.subject = panel.subject
        if panel.status in ("entered-in-error", "cancelled"):
            member.status = panel.status
        members.append(member)
    return members


def _stored_before_their_dates(draft: Draft, readings: Readings) -> dict[int, int]:
    """A clock that runs ahead shows in the reading that is dated last, so most charts need only that one looked at."""
    if not len(readings):
        return {}

    def is_ahead(source: int, known: int) -> bool:
        return known > draft.stored(source) + CLOCK_SKEW_SECONDS

    last = draft.rows[readings["known"].argmax()]
    if not is_ahead(last.source, last.known):
        return {}
    return {row.source: draft.stored(row.source) for row in draft.rows if is_ahead(row.source, row.known)}
