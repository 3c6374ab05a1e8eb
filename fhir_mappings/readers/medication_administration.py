"""MedicationAdministrations to antibiotics, vasoactive drugs, steroids, insulin and feeds."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from fhir_mappings import statuses
from fhir_mappings.draft import Draft
from fhir_mappings.medications import Product, Products
from fhir_mappings.resources import Dosage, MedicationAdministration, Quantity
from fhir_mappings.times import UnreadableError
from fhir_mappings.units import conversion
from fhir_mappings.weights import Weights
from models.chart.measures import HOUR, MEASURES
from models.chart.skips import Window

GIVEN = frozenset({"in-progress", "on-hold", "completed", "stopped"})
BOLUS_HOURS = 0.5
"""A feed that was given at one moment is spread over this time."""
_LONGEST_DOSE_HOURS = 30 * 24

# Words, and SNOMED CT routes, of a use that reaches the whole body, of one that does not, and of one not by vein.
_SYSTEMIC = re.compile(r"\b(intravenous|iv|im|intramuscular|oral|po|gastric|enteral|47625008|78421000|26643006)\b")
_LOCAL = re.compile(
    r"ophth|\b(eyes?|ears?|otic|topical|cream|oint|ointment|gel|drops|nasal|vaginal)\b|nebul|inhal|irrigat|"
    r"\b(6064005|54485002|10547007|46713006|447694001|16857009)\b"
)
_NOT_BY_VEIN = re.compile(r"\boral\b|tablet|subcut|intramusc|injector|racemic|caine\b|\b(26643006|34206005|78421000)\b")


class _Dose(NamedTuple):
    source: int
    product: Product
    dosage: Dosage
    start: int
    end: int


def read_administrations(draft: Draft, administrations: Sequence[tuple[int, MedicationAdministration]]) -> None:
    products, weights = Products(draft), Weights(draft.rows)
    for source, given in administrations:
        product = products.given_in(given)
        try:
            _read(draft, source, given, product, weights)
        except UnreadableError as problem:
            measure = measure_of(product, given.dosage)
            hides = ["vasoactive" if product.is_lost else measure]
            when = window_of(draft, source, given, given.status)
            draft.skip(source, problem, measure, when, hides=[] if given.status in statuses.WITHDRAWN else hides)


def measure_of(product: Product, dosage: Dosage) -> str:
    """The measure that a dose chiefly bears on. Empty if it bears on none."""
    if product.drug is None:
        return "iv_glucose" if _is_dextrose(product) else ""
    kind, manner = product.drug.kind, _manner(product, dosage)
    if kind == "enteral_feed":
        return "enteral_glucose"
    if kind == "parenteral_feed":
        return "iv_glucose"
    if kind == "insulin":
        return "insulin_dose" if _NOT_BY_VEIN.search(manner) else "insulin"
    if _LOCAL.search(manner) and not _SYSTEMIC.search(manner):
        return ""
    if kind == "vasoactive" and _NOT_BY_VEIN.search(manner):  # such as epinephrine in a local anaesthetic
        return ""
    return kind


def window_of(draft: Draft, source: int, given: MedicationAdministration, status: str) -> Window:
    """For a dose that is skipped. A period with no end may still be running, unless the status says that it is not."""
    period = given.effective_period
    is_open = period is not None and not period.end
    running = status == "in-progress" or (is_open and status not in GIVEN | statuses.WITHDRAWN)
    return draft.span_window(source, given.effective_date_time, period, running=running)


def _read(draft: Draft, source: int, given: MedicationAdministration, product: Product, weights: Weights) -> None:
    drug = product.drug
    if drug is None and not _is_dextrose(product):
        if product.words or product.in_site_file:
            return  # it is known to be none of ours
        reason = f"unknown drug {product.code}".strip()[:200]
        raise UnreadableError(reason, "invalid" if product.is_lost else "unknown drug", product.code)
    if given.status not in GIVEN:
        raise statuses.unusable(given.status)
    start, end = draft.span(given.effective_date_time, given.effective_period, running=given.status == "in-progress")
    dose, measure = _Dose(source, product, given.dosage, start, end), measure_of(product, given.dosage)
    if drug is None or measure in ("enteral_glucose", "iv_glucose"):
        _read_feed(draft, dose, measure)
    elif measure in ("insulin", "insulin_dose"):
        _read_insulin(draft, dose, by_vein=measure == "insulin")
    elif measure == "vasoactive":
        _read_vasoactive(draft, dose, drug.name, weights.at(start))
    elif measure:
        draft.add(measure, 1, source, start, end, note=drug.name)


def _is_dextrose(product: Product) -> bool:
    return product.drug is None and product.carbohydrate is not None and not product.in_site_file


def _manner(product: Product, dosage: Dosage) -> str:
    """All that may tell by which route it was given."""
    return " ".join([product.words, dosage.route.words().lower(), *(coding.code for coding in dosage.route.coding)])


def _read_vasoactive(draft: Draft, dose: _Dose, name: str, kilograms: float | None) -> None:
    stated = dose.dosage.rate_quantity
    paused = stated is not None and stated.value == 0
    draft.add("vasoactive", 0 if paused else 1, dose.source, dose.start, dose.end, note=name)
    if name not in MEASURES:
        return
    per_kilogram = _rate(draft, dose, "ug/kg/min")
    if per_kilogram is None and kilograms and (in_all := _rate(draft, dose, "ug/min")) is not None:
        per_kilogram = in_all / kilograms
    if per_kilogram is not None:
        draft.add(name, per_kilogram, dose.source, dose.start, dose.end)


def _read_insulin(draft: Draft, dose: _Dose, *, by_vein: bool) -> None:
    is_infusion = by_vein and dose.end > dose.start
    units_an_hour = _rate(draft, dose, "U/h") if is_infusion else None
    if units_an_hour is None:
        draft.add("insulin_dose", 1, dose.source, dose.start, dose.end)
    else:
        draft.add("insulin", units_an_hour, dose.source, dose.start, dose.end)


def _read_feed(draft: Draft, dose: _Dose, measure: str) -> None:
    feed = dose.product.drug
    spread = dose if dose.end > dose.start else dose._replace(end=dose.start + int(BOLUS_HOURS * HOUR))
    millilitres_an_hour = _rate(draft, spread, "mL/h")
    grams_an_hour = None
    if dose.product.carbohydrate and millilitres_an_hour is not None:
        grams_an_hour = millilitres_an_hour * dose.product.carbohydrate / 100
    elif feed is None:  # grams of dextrose are grams of carbohydrate, and grams of a feed are not
        grams_an_hour = _rate(draft, spread, "g/h")
    if grams_an_hour is None:
        draft.add("unmeasured_feed", 1, dose.source, spread.start, spread.end)
    else:
        draft.add(measure, grams_an_hour, dose.source, spread.start, spread.end)
    if feed and feed.kind == "parenteral_feed":
        draft.add("parenteral_nutrition", 1, dose.source, dose.start, dose.end)


def _rate(draft: Draft, dose: _Dose, unit: str) -> float | None:
    """As stated, or else the amount over the time that it ran."""
    dosage = dose.dosage
    if dosage.rate_quantity:
        return _in_unit(draft, dosage.rate_quantity, unit)
    amount: Quantity | None
    if dosage.rate_ratio:
        amount, hours = dosage.rate_ratio.numerator, _in_unit(draft, dosage.rate_ratio.denominator, "h")
    else:
        amount, hours = dosage.dose, (dose.end - dose.start) / HOUR
        if hours >= _LONGEST_DOSE_HOURS:  # it has no true end yet
            return None
    if amount is None or not hours or not isinstance(amount.value, float):
        return None
    hourly = Quantity(amount.value / hours, unit=f"{amount.unit}/h", code=f"{amount.code}/h")
    return _in_unit(draft, hourly, unit)


def _in_unit(draft: Draft, quantity: Quantity, unit: str) -> float | None:
    convert = conversion(draft.vocabulary.unit(quantity.code, quantity.unit), unit)
    if convert is None or not isinstance(quantity.value, float):
        return None
    return quantity.value * convert.factor
