"""Which drug a MedicationAdministration gives.

Records name products, whose codes run to tens of thousands, so a drug is also recognised by its ingredient's name.
"""

import re
from functools import cache
from typing import NamedTuple

from fhir_mappings.decoding import contained
from fhir_mappings.draft import Draft
from fhir_mappings.resources import (
    Coding,
    Concept,
    Medication,
    MedicationAdministration,
    Reference,
    Resource,
    Unreadable,
)
from fhir_mappings.vocabulary import DRUGS, RXNORM, Drug

_BY_WORD = {word.removesuffix("e"): drug for drug in DRUGS.values() for word in (drug.name, *drug.other_names.split())}
_BY_RXNORM = {code: drug for drug in DRUGS.values() for code in drug.rxnorm.split()}
_ANY_ANTIBIOTIC = DRUGS["antibiotic"]
_PLACE_IN_TABLE = {drug: place for place, drug in enumerate(DRUGS.values())}
_ATC, _ATC_SYSTEMIC_ANTIBIOTICS = "http://www.whocc.no/atc", "J01"
_ANTIBIOTIC_STEMS = re.compile(r"ce(f|ph)[a-z]{4,}|[a-z]+(cillin|penem|floxacin)e?|meronem")
_DEXTROSE = re.compile(
    r"(?:dextrose|glucose)\D{0,12}(\d+(?:\.\d+)?) ?%"  # dextrose 10%
    r"|(\d+(?:\.\d+)?) ?% (?:dextrose|glucose)"  # 10% dextrose
    r"|\bd(5|10|20|25|50)(?:w|ns|lr|\b)"  # D10W
)
_LONGEST_NAME = 1000
_MOST_CODINGS = 500


class Product(NamedTuple):
    words: str
    """Its names, in lower case."""
    code: str
    """Its first `system|code`, if it has any."""
    drug: Drug | None
    carbohydrate: float | None
    """In grams per 100 mL, of dextrose or of a feed that the site file describes."""
    in_site_file: bool
    is_lost: bool = False
    """The Medication that would say what it is breaks FHIR's rules."""


class Products:
    """Those of one draft. A stay has many doses of few products, so each is worked out once."""

    def __init__(self, draft: Draft) -> None:
        self._draft = draft
        self._of_concept = cache(self._recognise)
        self._of_reference = cache(self._look_up)
        self._concepts: dict[int, Concept] = {}

    def given_in(self, given: MedicationAdministration) -> Product:
        if given.medication_codeable_concept:
            return self._of_concept(given.medication_codeable_concept)
        reference = given.medication_reference
        inner = {f"#{resource.id}": resource for resource in contained(given)}
        if medication := inner.get(reference.reference):
            return self._described(medication, _as_concept(medication), reference.display)
        return self._of_reference(reference)

    def _look_up(self, reference: Reference) -> Product:
        medication = self._draft.find(reference)
        if id(medication) not in self._concepts:
            self._concepts[id(medication)] = _as_concept(medication)
        return self._described(medication, self._concepts[id(medication)], reference.display)

    def _described(self, medication: Resource | None, concept: Concept, display: str) -> Product:
        product = self._of_concept(Concept(concept.coding, f"{display} {concept.text}"))
        if isinstance(medication, Unreadable) and not (product.words or product.code):
            return product._replace(is_lost=True)
        return product

    def _recognise(self, concept: Concept) -> Product:
        words = concept.words().lower()[:_LONGEST_NAME]
        code = next((f"{coding.system}|{coding.code}"[:200] for coding in concept.coding), "")
        if own := self._draft.vocabulary.site_code(concept):
            return Product(words, code, DRUGS.get(own.measure), own.carbohydrate, in_site_file=True)
        drug = _drug_in(concept, words)
        return Product(words, code, drug, None if drug else _dextrose_percent(words), in_site_file=False)


def _as_concept(medication: Resource | None) -> Concept:
    """Its own code and those of its ingredients, as one. It is read for each dose, and so is kept short."""
    if isinstance(medication, Unreadable):
        medication = medication.remains
    if not isinstance(medication, Medication):
        return Concept()
    parts = [medication.code, *(ingredient.item_codeable_concept for ingredient in medication.ingredient)]
    codings = [coding for part in parts for coding in part.coding][:_MOST_CODINGS]
    return Concept(
        tuple(Coding(coding.system, coding.code, coding.display[:_LONGEST_NAME]) for coding in codings),
        " ".join(part.text for part in parts)[:_LONGEST_NAME],
    )


def named(word: str) -> Drug | None:
    """In lower case, with or without the final e of other languages."""
    if drug := _BY_WORD.get(word.removesuffix("e")):
        return drug
    return Drug(word, "antibiotic") if _ANTIBIOTIC_STEMS.fullmatch(word) else None


def _drug_in(product: Concept, words: str) -> Drug | None:
    found = [_BY_RXNORM.get(coding.code) for coding in product.coding if coding.system == RXNORM]
    found += [named(word) for word in re.findall(r"[a-z]+", words)]
    if any(coding.system == _ATC and coding.code.startswith(_ATC_SYSTEMIC_ANTIBIOTICS) for coding in product.coding):
        found.append(_ANY_ANTIBIOTIC)
    return min((drug for drug in found if drug), key=_precedence, default=None)


def _precedence(drug: Drug) -> float:
    """Of a mixture, the first in `drugs.csv` counts. One known by its stem alone goes just before "antibiotic"."""
    return _PLACE_IN_TABLE.get(drug, _PLACE_IN_TABLE[_ANY_ANTIBIOTIC] - 0.5)


def _dextrose_percent(words: str) -> float | None:
    if match := _DEXTROSE.search(words):
        return float(match[1] or match[2] or match[3])
    return None
