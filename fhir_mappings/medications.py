"""MedicationAdministration to antibiotics, vasoactives, insulin and feeds.

Records name products, whose codes run to tens of thousands, so a drug is also recognised by its ingredient's name.
"""

import re

from fhir_mappings.draft import Draft
from fhir_mappings.resources import Concept, Medication, MedicationAdministration, Quantity, contained
from fhir_mappings.times import UnreadableError
from fhir_mappings.units import conversion
from fhir_mappings.vocabulary import DRUGS, RXNORM, Drug
from models.chart.measures import HOUR, MEASURES

GIVEN = frozenset({"in-progress", "on-hold", "completed", "stopped"})
BOLUS_HOURS = 0.5

_BY_WORD = {word.removesuffix("e"): drug for drug in DRUGS.values() for word in (drug.name, *drug.other_names.split())}
_BY_RXNORM = {code: drug for drug in DRUGS.values() for code in drug.rxnorm.split()}
_ORDER = {drug: place for place, drug in enumerate(DRUGS.values())}
_ATC, _ATC_SYSTEMIC_ANTIBIOTICS = "http://www.whocc.no/atc", "J01"
_DEXTROSE = re.compile(
    r"(?:dextrose|glucose)\D{0,12}(\d+(?:\.\d+)?) ?%|(\d+(?:\.\d+)?) ?% (?:dextrose|glucose)|"
    r"\bd(5|10|20|25|50)(?:w|ns|lr|\b)"
)
_STEMS = re.compile(r"ce(f|ph)[a-z]{4,}|[a-z]+(cillin|penem|floxacin)e?|meronem")
# Words, and SNOMED CT routes, of a use that reaches the whole body, of one that does not, and of one not by vein.
_SYSTEMIC = re.compile(r"\b(intravenous|iv|im|intramuscular|oral|po|gastric|enteral|47625008|78421000|26643006)\b")
_LOCAL = re.compile(
    r"ophth|\b(eyes?|ears?|otic|topical|cream|oint|ointment|gel|drops|nasal|vaginal)\b|nebul|inhal|irrigat|"
    r"\b(6064005|54485002|10547007|46713006|447694001|16857009)\b"
)
_NOT_BY_VEIN = re.compile(r"\boral\b|tablet|subcut|intramusc|injector|racemic|caine\b|\b(26643006|34206005|78421000)\b")


def read_administration(draft: Draft, source: int, given: MedicationAdministration) -> None:
    product = _product(draft, given)
    words = product.words().lower()[:1000]
    own = draft.vocabulary.site_code(product)
    drug = DRUGS.get(own.measure) if own else _recognise(product, words)
    dextrose = None if own or drug else _DEXTROSE.search(words)
    if not (drug or dextrose):
        if not (own or words):
            code = next((f" {coding.system}|{coding.code}" for coding in product.coding), "")
            raise UnreadableError(f"unknown drug{code}"[:200])
        return
    if given.status not in GIVEN:
        raise UnreadableError(f"status is {given.status[:40] or 'missing'}")
    route = given.dosage.route
    manner = " ".join([words, route.words().lower(), *(coding.code for coding in route.coding)])
    start, end = draft.span(given.effective_date_time, given.effective_period, running=given.status == "in-progress")

    def rate(unit: str) -> float | None:
        return _rate(draft, given, unit, (end - start) / HOUR)

    if drug is None or drug.kind.endswith("feed"):
        strength = float(next(filter(None, dextrose.groups()))) if dextrose else own.carbohydrate if own else None
        _feed(draft, source, given, drug, strength, start, end)
        if drug and drug.kind == "parenteral_feed":
            draft.add("parenteral_nutrition", 1, source, start, end)
    elif drug.kind == "insulin":
        units = None if _NOT_BY_VEIN.search(manner) or end == start else rate("U/h")
        draft.add("insulin_dose" if units is None else "insulin", 1 if units is None else units, source, start, end)
    elif _LOCAL.search(manner) and not _SYSTEMIC.search(manner):
        return
    elif drug.kind in ("antibiotic", "steroid"):
        draft.add(drug.kind, 1, source, start, end, note=drug.name)
    elif not _NOT_BY_VEIN.search(manner):
        stated = given.dosage.rate_quantity
        draft.add("vasoactive", not (stated and stated.value == 0), source, start, end, note=drug.name)
        dose, flow, weight = rate("ug/kg/min"), rate("ug/min"), _weight(draft, start)
        if dose is None and flow is not None and weight:
            dose = flow / weight
        if dose is not None and drug.name in MEASURES:
            draft.add(drug.name, dose, source, start, end)


def _feed(
    draft: Draft,
    source: int,
    given: MedicationAdministration,
    feed: Drug | None,
    grams_per_100_ml: float | None,
    start: int,
    end: int,
) -> None:
    end = end if end > start else start + int(BOLUS_HOURS * HOUR)
    grams, millilitres = (_rate(draft, given, unit, (end - start) / HOUR) for unit in ("g/h", "mL/h"))
    if grams_per_100_ml and millilitres is not None:
        grams = millilitres * grams_per_100_ml / 100
    elif feed:
        grams = None  # grams of a feed are not grams of carbohydrate
    measure = "enteral_glucose" if feed and feed.kind == "enteral_feed" else "iv_glucose"
    draft.add("unmeasured_feed" if grams is None else measure, 1 if grams is None else grams, source, start, end)


def _product(draft: Draft, given: MedicationAdministration) -> Concept:
    if given.medication_codeable_concept:
        return given.medication_codeable_concept
    reference = given.medication_reference
    inner = {f"#{resource.id}": resource for resource in contained(given)}
    medication = inner.get(reference.reference) or draft.find(reference)
    if not isinstance(medication, Medication):
        return Concept(text=reference.display)
    parts = [medication.code, *(ingredient.item_codeable_concept for ingredient in medication.ingredient)]
    text = " ".join([reference.display, *(part.text for part in parts)])
    return Concept(tuple(coding for part in parts for coding in part.coding), text)


def named(word: str) -> Drug | None:
    """In lower case, with or without the final e of other languages."""
    if drug := _BY_WORD.get(word.removesuffix("e")):
        return drug
    return Drug(word, "antibiotic") if _STEMS.fullmatch(word) else None


def _recognise(product: Concept, words: str) -> Drug | None:
    found = [_BY_RXNORM.get(coding.code) for coding in product.coding if coding.system == RXNORM]
    found += map(named, re.findall(r"[a-z]+", words))
    if any(coding.system == _ATC and coding.code.startswith(_ATC_SYSTEMIC_ANTIBIOTICS) for coding in product.coding):
        found.append(DRUGS["antibiotic"])
    return min(filter(None, found), key=lambda drug: _ORDER.get(drug, _ORDER[DRUGS["antibiotic"]] - 0.5), default=None)


def _rate(draft: Draft, given: MedicationAdministration, unit: str, hours: float) -> float | None:
    """As stated, or else the dose over the time that it ran."""
    dosage = given.dosage
    if dosage.rate_quantity:
        return _in_unit(draft, dosage.rate_quantity, unit)
    amount, per = dosage.dose, hours if 0 < hours < 24 * 30 else None
    if dosage.rate_ratio:
        amount, per = dosage.rate_ratio.numerator, _in_unit(draft, dosage.rate_ratio.denominator, "h")
    if not amount or not per or not isinstance(amount.value, float):
        return None
    hourly = Quantity(amount.value / per, unit=f"{amount.unit}/h", code=f"{amount.code}/h")
    return _in_unit(draft, hourly, unit)


def _in_unit(draft: Draft, quantity: Quantity, unit: str) -> float | None:
    convert = conversion(draft.vocabulary.unit(quantity.code, quantity.unit), unit)
    return quantity.value * convert.factor if convert and isinstance(quantity.value, float) else None


def _weight(draft: Draft, moment: int) -> float | None:
    return max(((time, kg) for time, known, kg in draft.weights if known <= moment), default=(0, None))[1]
