"""Finds a newborn's mother, and brings what her record says of the birth onto the infant's chart."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from fhir_mappings import resources as fhir
from fhir_mappings.draft import Draft
from fhir_mappings.references import patient_key, relative
from models.chart.measures import BY_INDEX, DAY, HOUR, INDEX, MEASURES
from models.chart.readings import Reading
from models.chart.skips import Window

LABOUR_HOURS = 24
"""Before the birth, for the highest temperature. Antibiotics count for twice as long."""
DAYS_BEFORE_BIRTH = 60
"""Anything older may be of an earlier pregnancy."""
DAYS_AFTER_BIRTH = 3
"""Facts of the birth are often charted afterwards."""

# Mother, natural mother and gestational mother, in http://terminology.hl7.org/CodeSystem/v3-RoleCode
_MOTHER_ROLES = frozenset({"MTH", "NMTH", "GESTM"})
# As the Kaiser calculator classes them. Clindamycin, vancomycin and erythromycin count as neither.
_FOR_GBS = frozenset({"penicillin", "ampicillin", "amoxicillin", "cefazolin"})
_BROAD = frozenset({"piperacillin", "meropenem", "ertapenem", "imipenem", "ciprofloxacin", "levofloxacin"})
_AMINOGLYCOSIDES = frozenset({"gentamicin", "amikacin", "tobramycin"})
_BROAD_WITH_AN_AMINOGLYCOSIDE = _FOR_GBS | {"clindamycin"}
_ONCE_A_DAY = _AMINOGLYCOSIDES | {"ceftriaxone", "ertapenem", "levofloxacin"}
_NOT_HERS_TO_GIVE = frozenset({INDEX["birth_weight"], INDEX["apgar_5"]})  # on her record they may be a twin's
# Most of her record has no bearing on the infant, so what we do not know in it is not worth listing.
_NOT_LISTED = frozenset({"unknown code", "unknown drug", "unknown unit"})


class _MothersDose(NamedTuple):
    time: int
    drug: str
    source: int


def mother_of(infant: str, resources: Iterable[fhir.Resource]) -> str | None:
    """By a RelatedPerson that her Patient links to, or by the Encounter of which the infant's is a part."""
    links = [link for link in resources if isinstance(link, fhir.Patient | fhir.RelatedPerson | fhir.Encounter)]
    return _by_role(infant, links) or _by_encounter(infant, links)


def mother_roles(infant: str, resources: Iterable[fhir.Resource]) -> list[fhir.RelatedPerson]:
    roles = []
    for role in resources:
        if isinstance(role, fhir.RelatedPerson) and _patient_id(role.patient) == infant:
            codes = {coding.code for concept in role.relationship for coding in concept.coding}
            if codes & _MOTHER_ROLES:
                roles.append(role)
    return roles


def _by_role(infant: str, resources: Sequence[fhir.Resource]) -> str | None:
    roles = {name for role in mother_roles(infant, resources) for name in (role.name, role.full_url) if name}
    for woman in resources:
        if isinstance(woman, fhir.Patient) and woman.id != infant:
            linked = {relative(link.other.reference) for link in woman.link}
            if linked & roles:
                return woman.id
    return None


def _by_encounter(infant: str, resources: Sequence[fhir.Resource]) -> str | None:
    encounters = [resource for resource in resources if isinstance(resource, fhir.Encounter)]
    outer = {relative(own.part_of.reference) for own in encounters if _patient_id(own.subject) == infant}
    for encounter in encounters:
        if encounter.name in outer and (whose := _patient_id(encounter.subject)) and whose != infant:
            return whose
    return None


def _patient_id(reference: fhir.Reference) -> str | None:
    key = patient_key(reference.reference)
    return key.id if key else None


def bring_over(mother: Draft, infant: Draft, born: int, born_by: int) -> None:
    """None of her values may pass for the infant's own, so only facts of the birth cross.

    With only a day of birth, `born` is its start and `born_by` its end, and each fact is read the more cautious way.
    """
    infant.rows += [reading for reading in mother.rows if _is_fact_of_birth(reading, born)]
    _bring_temperatures(mother, infant, born, born_by)
    _bring_antibiotics(_doses_in_labour(mother, born), infant, born)
    infant.skipped += [entry for entry in mother.skipped if entry.kind not in _NOT_LISTED]


def _is_fact_of_birth(reading: Reading, born: int) -> bool:
    if BY_INDEX[reading.measure].kind != "birth" or reading.measure in _NOT_HERS_TO_GIVE:
        return False
    return born - DAYS_BEFORE_BIRTH * DAY <= reading.time <= born + DAYS_AFTER_BIRTH * DAY


def _bring_temperatures(mother: Draft, infant: Draft, born: int, born_by: int) -> None:
    """Each that was the highest yet when it became known."""
    in_labour = [
        reading._replace(known=max(reading.known, born))
        for reading in mother.rows
        if reading.measure == INDEX["temperature"] and born - LABOUR_HOURS * HOUR <= reading.time <= born_by + HOUR
    ]
    for value in mother.unread:
        near_the_birth = value.when.latest >= born - LABOUR_HOURS * HOUR and value.when.earliest <= born_by + HOUR
        if "temperature" in value.measures and near_the_birth:
            infant.unread.append(value._replace(measures=("maternal_temperature",), when=Window(born, born)))
    plausible = MEASURES["maternal_temperature"]
    highest = plausible.lowest
    for reading in sorted(in_labour, key=lambda reading: reading.known):
        if highest < reading.value <= plausible.highest:
            highest = reading.value
            infant.add("maternal_temperature", reading.value, reading.source, reading.known)


def _doses_in_labour(mother: Draft, born: int) -> list[_MothersDose]:
    """Earliest first. A course that stopped more than one dose's interval before the birth gave no cover."""
    drugs = list(mother.notes)
    doses, covering = [], set()
    for reading in mother.rows:
        if reading.measure == INDEX["antibiotic"] and born - 2 * LABOUR_HOURS * HOUR <= reading.time <= born:
            drug = drugs[reading.note]
            doses.append(_MothersDose(reading.time, drug, reading.source))
            hours_between_doses = 24 if drug in _ONCE_A_DAY else 8
            if reading.until >= born - hours_between_doses * HOUR:
                covering.add(drug)
    return sorted(dose for dose in doses if dose.drug in covering)


def _bring_antibiotics(doses: Sequence[_MothersDose], infant: Draft, born: int) -> None:
    """Of several readings at one time the largest counts here, which is that of the earliest dose."""
    given = set()
    for time, drug, source in doses:
        given.add(drug)
        hours_before = (born - time) / HOUR
        is_later_cephalosporin = drug.startswith("cef") and drug not in _FOR_GBS
        is_broad_pair = given & _AMINOGLYCOSIDES and given & _BROAD_WITH_AN_AMINOGLYCOSIDE
        if drug in _BROAD or is_later_cephalosporin or is_broad_pair:
            infant.add("broad_antibiotic_hours", hours_before, source, born)
        infant.add("gbs_antibiotic_hours", hours_before if drug in _FOR_GBS else 0, source, born)
        infant.add("maternal_antibiotic", 1, source, born, note=drug)
