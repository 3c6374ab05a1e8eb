"""Cultures. Drawing one and its result are separate events, and the result is as often text as a code."""

from typing import NamedTuple

from fhir_mappings.draft import Draft
from fhir_mappings.resources import Component, Concept, Observation
from fhir_mappings.times import UnreadableError
from fhir_mappings.values import worded
from models import organisms
from models.chart import measures
from models.chart.measures import HOUR, Measure

BLOOD_DRAWN, BLOOD_RESULT = "blood_culture", "blood_culture_growth"
MEASURES = frozenset({BLOOD_DRAWN, *(name for name in measures.MEASURES if name.endswith("_culture_growth"))})
USUAL_HOURS_TO_GROW = 48

# Codes of http://terminology.hl7.org/CodeSystem/v3-ObservationInterpretation
_INTERPRETED = {"POS": 1.0, "DET": 1.0, "A": 1.0, "AA": 1.0, "NEG": 0.0, "ND": 0.0}
_LONGEST_RESULT = 500


class _Report(NamedTuple):
    """What a culture says besides its value. It holds for each of its components alike."""

    isolates: list[str]
    interpreted: float | None


class Cultures:
    """Reads those of one draft."""

    def __init__(self, draft: Draft) -> None:
        self._draft = draft
        self._reports: dict[int, _Report] = {}
        self._organisms: dict[int, str] = {}

    def read(self, source: int, culture: Observation, measure: Measure, drawn: int, result: Concept | None) -> None:
        draft = self._draft
        if measure.name in (BLOOD_DRAWN, BLOOD_RESULT):
            draft.add(BLOOD_DRAWN, 1, source, drawn)
            measure = measures.MEASURES[BLOOD_RESULT]
        words = self._words(source, culture, result)
        answers = (
            culture.value_boolean,
            draft.vocabulary.answer(measure, result) if result else None,
            organisms.grew(words),
            self._report(source, culture).interpreted,
        )
        grew = next((float(answer) for answer in answers if answer is not None), None)
        if grew is None:
            if (result or culture.has_member or culture.value_quantity) and not organisms.is_pending(words):
                raise UnreadableError(f"unreadable result {words[:40]!r} for {measure.name}", "unreadable value")
            return
        organism = words if grew else ""
        if culture.issued:
            draft.add(measure.name, grew, source, max(drawn, draft.seconds(culture.issued)), note=organism)
        else:
            # With no time of report, it counts as news for as long as a bottle may take to grow.
            draft.add(measure.name, grew, source, drawn, drawn + USUAL_HOURS_TO_GROW * HOUR, note=organism)

    def has_result(self, source: int, culture: Observation, part: Observation | Component) -> bool:
        """Whether or not it can be understood."""
        if culture.value_boolean is not None or self._report(source, culture).interpreted is not None:
            return True
        words = self._words(source, culture, worded(part))
        if organisms.grew(words) is not None:
            return True
        return bool(worded(part) or culture.has_member or culture.value_quantity) and not organisms.is_pending(words)

    def _words(self, source: int, culture: Observation, result: Concept | None) -> str:
        stated = [_text(result)] if result else []
        return "; ".join([*stated, *self._report(source, culture).isolates])[:_LONGEST_RESULT]

    def _report(self, source: int, culture: Observation) -> _Report:
        if source not in self._reports:
            members = (self._draft.find(reference) for reference in culture.has_member)
            isolates = [
                self._organism(member)
                for member in members
                if isinstance(member, Observation) and member.status != "entered-in-error"
            ]
            codes = (coding.code for concept in culture.interpretation for coding in concept.coding)
            interpreted = next((_INTERPRETED[code] for code in codes if code in _INTERPRETED), None)
            self._reports[source] = _Report(isolates[:_LONGEST_RESULT], interpreted)
        return self._reports[source]

    def _organism(self, isolate: Observation) -> str:
        """An isolate names the organism in its value or else, as MIMIC's do, in its code."""
        if id(isolate) not in self._organisms:
            self._organisms[id(isolate)] = _text(isolate.value_codeable_concept or isolate.code)
        return self._organisms[id(isolate)]


def _text(concept: Concept) -> str:
    return (concept.text or concept.words())[:_LONGEST_RESULT]
