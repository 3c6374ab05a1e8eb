"""Draft orders for the tests that are still undone. Never a drug or a dose."""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from cds_service.store.events import new_id
from fhir_mappings.outbound import service_request
from fhir_mappings.vocabulary import LOINC
from models.assessment import Assessment
from models.chart.measures import HOUR


class Test(NamedTuple):
    label: str
    loinc: str
    fresh_hours: float
    cohorts: tuple[str, ...] = ("newborn", "neonate", "child", "adult")


# By the measure that shows a test to have been done.
TESTS = {
    "blood_culture": Test("Blood culture", "600-7", 24),
    "lactate": Test("Lactate", "32693-4", 6, ("neonate", "child", "adult")),  # it is high after any birth
    "wbc": Test("Blood count with differential", "57021-8", 12),
    "crp": Test("CRP", "1988-5", 24),
}


def suggestions(
    assessment: Assessment, encounter: str | None, drafted: Collection[str], site_codes: Mapping[Any, str]
) -> list[dict[str, Any]]:
    """`drafted` holds the `system|code`s of orders that are being signed. Epic takes one action to a suggestion."""
    found = []
    for measure, test in TESTS.items():
        done = assessment.latest.get(measure)
        codes = [*filter(None, [site_codes.get(measure)]), f"{LOINC}|{test.loinc}"]
        undone = not done or (assessment.at - done.time).total_seconds() > test.fresh_hours * HOUR
        if undone and assessment.cohort in test.cohorts and not any(code in drafted for code in codes):
            order = service_request(assessment.patient, encounter, codes, test.label)
            action = {"type": "create", "description": f"Order: {test.label}", "resource": order}
            found.append({"label": test.label, "uuid": new_id(), "actions": [action]})
    return found
