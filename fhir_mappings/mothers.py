"""Finds a newborn's mother, and brings what her record says of the birth onto the infant's chart."""

from collections.abc import Iterable, Sequence

from fhir_mappings import resources as fhir
from fhir_mappings.draft import Draft
from fhir_mappings.references import patient_key, relative
from models.chart.measures import BY_INDEX, DAY, HOUR, INDEX, MEASURES

LABOUR_HOURS = 24
"""Before the birth, for the highest temperature. Antibiotics count for twice as long."""
DAYS_BEFORE_BIRTH = 60
"""Anything older may be of an earlier pregnancy."""

# As the Kaiser calculator classes them. Clindamycin, vancomycin and erythromycin count as neither.
_FOR_GBS = frozenset({"penicillin", "ampicillin", "amoxicillin", "cefazolin"})
_BROAD = frozenset({"piperacillin", "meropenem", "ertapenem", "imipenem", "ciprofloxacin", "levofloxacin"})
_AMINOGLYCOSIDES = frozenset({"gentamicin", "amikacin", "tobramycin"})
_NOT_HERS_TO_GIVE = frozenset({INDEX["birth_weight"], INDEX["apgar_5"]})  # on her record they may be a twin's


def mother_of(infant: str, resources: Iterable[fhir.Resource]) -> str | None:
    """By a RelatedPerson that her Patient links to, or by the Encounter of which the infant's is a part."""
    links = [r for r in resources if isinstance(r, fhir.Patient | fhir.RelatedPerson | fhir.Encounter)]
    as_mother = {name for r in mother_roles(infant, links) for name in (r.name, r.full_url)}
    for woman in (r for r in links if isinstance(r, fhir.Patient) and r.id != infant):
        if any(relative(link.other.reference) in as_mother for link in woman.link if link.other.reference):
            return woman.id
    visits = [(r, key.id) for r in links if isinstance(r, fhir.Encounter) and (key := patient_key(r.subject.reference))]
    wholes = {relative(visit.part_of.reference) for visit, whose in visits if whose == infant}
    return next((whose for visit, whose in visits if visit.name in wholes and whose != infant), None)


def mother_roles(infant: str, resources: Iterable[fhir.Resource]) -> list[fhir.RelatedPerson]:
    return [
        role
        for role in resources
        if isinstance(role, fhir.RelatedPerson)
        and (key := patient_key(role.patient.reference))
        and key.id == infant
        and any(coding.code in ("MTH", "NMTH", "GESTM") for concept in role.relationship for coding in concept.coding)
    ]


def bring_over(mother: Draft, infant: Draft, born: int, born_by: int) -> None:
    """None of her values may pass for the infant's own, so only facts of the birth cross.

    With only a day of birth, `born` is its start and `born_by` its end, and each fact is read the more cautious way.
    """
    temperatures, doses, drugs = [], [], list(mother.notes)
    last_given: dict[str, int] = {}
    for row in mother.rows:
        index, time, until, known, value, source, note, *_ = row
        if BY_INDEX[index].kind == "birth" and index not in _NOT_HERS_TO_GIVE:
            if born - DAYS_BEFORE_BIRTH * DAY <= time <= born + 3 * DAY:
                infant.rows.append(row)
        elif index == INDEX["temperature"] and born - LABOUR_HOURS * HOUR <= time <= born_by + HOUR:
            temperatures.append((value, max(known, born), source))
        elif index == INDEX["antibiotic"] and born - 2 * LABOUR_HOURS * HOUR <= time <= born:
            doses.append((time, drugs[note], source))
            last_given[drugs[note]] = max(until, last_given.get(drugs[note], 0))
    bounds, highest = MEASURES["maternal_temperature"], 0.0
    for value, known, source in sorted(temperatures, key=lambda reading: reading[1]):
        if max(highest, bounds.lowest) < value <= bounds.highest:
            highest = value
            infant.add("maternal_temperature", value, source, known)
    _antibiotics(infant, sorted(dose for dose in doses if last_given[dose[1]] >= born - _lasts(dose[1])), born)
    infant.skipped += [entry for entry in mother.skipped if not entry.reason.startswith("unknown")]


def _lasts(drug: str) -> int:
    """About the time between two doses. A course that stopped earlier than that before the birth gave no cover."""
    return (24 if drug in ("ceftriaxone", "ertapenem", "levofloxacin", *_AMINOGLYCOSIDES) else 8) * HOUR


def _antibiotics(infant: Draft, doses: Sequence[tuple[int, str, int]], born: int) -> None:
    """Of several readings at one time the largest counts here, which is that of the earliest dose."""
    given = set()
    for time, drug, source in doses:
        given.add(drug)
        paired = given & _AMINOGLYCOSIDES and given & {*_FOR_GBS, "clindamycin"}
        if drug in _BROAD or (drug.startswith("cef") and drug not in _FOR_GBS) or paired:
            infant.add("broad_antibiotic_hours", (born - time) / HOUR, source, born)
        infant.add("gbs_antibiotic_hours", (born - time) / HOUR * (drug in _FOR_GBS), source, born)
        infant.add("maternal_antibiotic", 1, source, born, note=drug)
