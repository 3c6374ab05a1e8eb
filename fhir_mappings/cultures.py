"""Cultures. Drawing one and its result are separate events, and the result is as often text as a code."""

from fhir_mappings.draft import Draft
from fhir_mappings.resources import Concept, Observation
from fhir_mappings.times import UnreadableError
from models import organisms
from models.chart import measures
from models.chart.measures import HOUR, Measure

MEASURES = frozenset({"blood_culture", *(name for name in measures.MEASURES if name.endswith("_culture_growth"))})
USUAL_HOURS_TO_GROW = 48

_INTERPRETED = {"POS": 1.0, "DET": 1.0, "A": 1.0, "AA": 1.0, "NEG": 0.0, "ND": 0.0}


def read_culture(
    draft: Draft, source: int, culture: Observation, measure: Measure, drawn: int, result: Concept | None
) -> None:
    if measure.name.startswith("blood_culture"):
        draft.add("blood_culture", 1, source, drawn)
        measure = measures.MEASURES["blood_culture_growth"]
    members = [found for member in culture.has_member if isinstance(found := draft.find(member), Observation)]
    # An isolate is a member that names the organism in its value, or else in its code.
    isolates = [m.value_codeable_concept or m.code for m in members if m.status != "entered-in-error"]
    words = "; ".join(concept.text or concept.words() for concept in (result, *isolates) if concept)[:500]
    answers = (
        culture.value_boolean,
        draft.vocabulary.answer(measure, result) if result else None,
        organisms.grew(words),
        *(_INTERPRETED.get(coding.code) for concept in culture.interpretation for coding in concept.coding),
    )
    grew = next((float(answer) for answer in answers if answer is not None), None)
    if grew is None:
        if (result or culture.has_member or culture.value_quantity) and not organisms.is_pending(words):
            raise UnreadableError(f"unreadable result {words[:40]!r} for {measure.name}")
    elif culture.issued:
        draft.add(measure.name, grew, source, max(drawn, draft.seconds(culture.issued)), note=words * int(grew))
    else:
        # With no time of report, it counts as news for as long as a bottle may take to grow.
        draft.add(measure.name, grew, source, drawn, drawn + USUAL_HOURS_TO_GROW * HOUR, note=words * int(grew))
