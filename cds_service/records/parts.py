"""The parts of a patient's record that the models need, and the searches that ask for each."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from cds_service.fhir_client.client import Query
from fhir_mappings.mothers import DAYS_BEFORE_BIRTH
from fhir_mappings.times import instant
from fhir_mappings.vocabulary import Vocabulary
from models.chart.derived import NEW_COURSE_AFTER_HOURS
from models.chart.measures import BY_INDEX, HOUR, LOOK_BACK_HOURS

CODES_PER_SEARCH = 40
IDS_PER_SEARCH = 40
INFANCY_DAYS = 183
"""For so long the facts of birth, and the mother's record, can bear on an assessment."""


class Part(NamedTuple):
    name: str
    """As a card gives it. Stored copies hold it too."""
    kind: str
    way: Literal["search", "read", "link"] = "search"
    """A search by patient, a read of resources that others point to, or a search for those that point to others."""
    date: str | None = None
    """Its search parameter for time."""
    hours: float = LOOK_BACK_HOURS
    category: str | None = None
    measures: frozenset[str] = frozenset()
    """If any, only these are asked for."""
    required: bool = False
    """No patient is `low` without it, even on a server that never offers it."""
    large: bool = False
    """Worth asking only for its changes, even for one patient."""
    withdrawn_after_hours: float = 7 * 24
    """When it has been refused to everyone for so long, it counts as no longer offered."""


def _measures(*kinds: str) -> frozenset[str]:
    return frozenset(measure.name for measure in BY_INDEX if measure.kind in kinds)


_LONG_LIVED = [measure for measure in BY_INDEX if measure.shelf_hours > LOOK_BACK_HOURS and measure.kind != "birth"]

PATIENT = Part("patient", "Patient", required=True)
# One search with no category also finds the Observations that have none. Without it little is lost.
OBSERVATIONS = Part("observations", "Observation", date="date", large=True, withdrawn_after_hours=1)
# A culture is dated by its collection and may turn positive days later; a weight is seldom repeated.
OLDER_RESULTS = Part(
    "older cultures and weights",
    "Observation",
    date="date",
    hours=max(measure.shelf_hours for measure in _LONG_LIVED),
    measures=frozenset({"blood_culture", *(measure.name for measure in _LONG_LIVED)}),
)
ENCOUNTERS = Part("encounters", "Encounter", date="date")
DRUGS = Part(
    "drugs",
    "MedicationAdministration",
    date="effective-time",
    hours=LOOK_BACK_HOURS + NEW_COURSE_AFTER_HOURS,
    large=True,
)
PROCEDURES = Part("procedures", "Procedure", date="date")
CONDITIONS = Part("conditions", "Condition")
OF_EVERYONE = (PATIENT, OBSERVATIONS, OLDER_RESULTS, ENCOUNTERS, DRUGS, PROCEDURES, CONDITIONS)

# A result may be dated only by when it was issued, and then no search by `date` finds it.
UNDATED = Part("undated results", "Observation")

# Epic refuses an Observation search with no category or code (its error 59108), and a prefetch comes by category too.
VITAL_SIGNS = OBSERVATIONS._replace(name="vital signs", category="vital-signs", required=True)
LABORATORY = OBSERVATIONS._replace(name="laboratory results", category="laboratory", required=True)
# Servers file these under any category, so neither of those two is sure to bring them.
BEDSIDE = Part(
    "bedside observations",
    "Observation",
    date="date",
    measures=_measures("bedside", "finding", "monitor") - OLDER_RESULTS.measures,
)
IN_PLACE_OF_OBSERVATIONS = (VITAL_SIGNS, LABORATORY, BEDSIDE)

# An administration may only point to its Medication. If it gives no name either, it could be a vasopressor.
DRUG_NAMES = Part("names of drugs", "Medication", "read", required=True)
DRUG_DETAILS = Part("details of drugs", "Medication", "read")

BIRTH = Part("facts of birth", "Observation", measures=_measures("birth"))
BIRTH_ENCOUNTER = Part("mother's encounter", "Encounter", "read")
RELATIVES = Part("relatives", "RelatedPerson")
MOTHER = Part("link to the mother", "Patient", "link")
OF_THE_MOTHER = (
    Part("mother's temperature", "Observation", date="date", hours=6 * 24, measures=frozenset({"temperature"})),
    BIRTH._replace(name="mother's facts of birth", date="date", hours=(DAYS_BEFORE_BIRTH + INFANCY_DAYS) * 24),
    DRUGS._replace(name="mother's drugs"),
    CONDITIONS._replace(name="mother's conditions"),
)

_OF_SOME = (UNDATED, DRUG_NAMES, DRUG_DETAILS, BIRTH, BIRTH_ENCOUNTER, RELATIVES, MOTHER)
PARTS = {part.name: part for part in (*OF_EVERYONE, *IN_PLACE_OF_OBSERVATIONS, *_OF_SOME, *OF_THE_MOTHER)}


def window_start(part: Part, anchor: int) -> int:
    return anchor - int(part.hours * HOUR)


def queries(part: Part, patients: Sequence[str], anchor: int, vocabulary: Vocabulary) -> list[Query]:
    """The searches that together give this part, looking back from `anchor`."""
    query: Query = {"_id" if part is PATIENT else "patient": ",".join(patients)}
    if part is UNDATED:
        query["date:missing"] = "true"
    if part.category:
        query["category"] = part.category
    if part.date:
        query[part.date] = f"ge{instant(window_start(part, anchor))}"
    if not part.measures:
        return [query]
    return [query | {"code": codes} for codes in comma_lists(vocabulary.search_codes(part.measures), CODES_PER_SEARCH)]


def comma_lists(values: Sequence[str], most: int) -> list[str]:
    """A URL has room for only so many."""
    return [",".join(values[start : start + most]) for start in range(0, len(values), most)]
