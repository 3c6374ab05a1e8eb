"""The value of an Observation, in whichever form it was charted, as a number with a unit."""

import re

from fhir_mappings.draft import Draft
from fhir_mappings.resources import Component, Concept, Observation, Quantity, Ratio
from fhir_mappings.times import UnreadableError
from fhir_mappings.vocabulary import SNOMED
from models import organisms
from models.chart.measures import HOUR, Measure

_NUMBER = re.compile(
    r"\s*(?P<comparator><=|>=|[<>≤≥])?"
    r"\s*(?P<number>[-+]?(?:\d+(?:[.,]\d+)?|\.\d+))(?![.,]?\d)"
    r"\s*(?P<unit>.*?)\s*",
    re.DOTALL,
)
_THOUSANDS_OR_DECIMALS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
_POUNDS_AND_OUNCES = re.compile(r"(?P<pounds>\d+) ?lbs? ?(?P<ounces>\d+(?:\.\d+)?) ?oz")
_WEEKS_AND_DAYS = re.compile(r"(?P<weeks>\d\d) ?(?:w[a-z]*,? ?|\+ ?)(?P<days>[0-6]) ?(?:d[a-z]*|/7)?")
_LONGEST_NUMBER_TEXT = 100


def worded(part: Observation | Component) -> Concept | None:
    if part.value_codeable_concept:
        return part.value_codeable_concept
    return Concept(text=part.value_string) if part.value_string else None


def as_number(draft: Draft, part: Observation | Component, measure: Measure) -> Quantity:
    name, quantity = measure.name, part.value_quantity
    if quantity and isinstance(quantity.value, float):
        return quantity
    if quantity and isinstance(quantity.value, str):  # not FHIR, but interface engines pass text through
        typed = _typed(quantity.value, name)
        comparator, unit = quantity.comparator or typed.comparator, quantity.unit or typed.unit
        return Quantity(typed.value, comparator, unit, quantity.code)
    if part.value_integer is not None:
        return Quantity(float(part.value_integer))
    if part.value_boolean is not None:
        return Quantity(float(part.value_boolean))
    if words := worded(part):
        return _answer(draft, words, measure)
    if part.value_ratio and (quotient := _quotient(part.value_ratio)):
        return quotient
    if part.value_date_time and name == "rupture_hours" and draft.born is not None:
        return Quantity((draft.born - draft.seconds(part.value_date_time)) / HOUR, code="h")
    if not measure.unit and not part.data_absent_reason and part.code.coding[-1].system == SNOMED:
        return Quantity(1.0)  # the code of a finding asserts it
    if part.value_range:
        raise UnreadableError(f"a range is no single value for {name}", "unreadable value")
    if part.value_sampled_data:
        raise UnreadableError(f"a waveform is no single value for {name}", "unreadable value")
    raise UnreadableError(f"no value for {name}", "no value")


def _answer(draft: Draft, words: Concept, measure: Measure) -> Quantity:
    answer = draft.vocabulary.answer(measure, words)
    if answer is None and measure.name == "maternal_gbs":  # a swab is reported as a culture is
        answer = organisms.grew(words.words()[:500])
    if answer is None:
        return _typed(words.words(), measure.name)
    return Quantity(answer, code=measure.unit)


def _quotient(ratio: Ratio) -> Quantity | None:
    over, under = ratio.numerator, ratio.denominator
    if not isinstance(over.value, float) or not isinstance(under.value, float) or under.value == 0:
        return None
    units = [unit for unit in (over.code or over.unit, under.code or under.unit) if unit]
    return Quantity(over.value / under.value, over.comparator, "/".join(units))


def _typed(text: str, name: str) -> Quantity:
    """A number as someone typed it, such as `<5 mg/L`, `38,5` or `7 lb 4 oz`."""
    text = text[:_LONGEST_NUMBER_TEXT]
    if age := _WEEKS_AND_DAYS.fullmatch(text.strip().lower()):
        return Quantity(int(age["weeks"]) + int(age["days"]) / 7, code="wk")
    if weight := _POUNDS_AND_OUNCES.fullmatch(text.strip()):
        return Quantity(float(weight["pounds"]) + float(weight["ounces"]) / 16, code="[lb_av]")
    if not (match := _NUMBER.fullmatch(text)):
        raise UnreadableError(f"unreadable value {text[:40]!r} for {name}", "unreadable value")
    if _THOUSANDS_OR_DECIMALS.fullmatch(match["number"]):
        raise UnreadableError(f"ambiguous comma in {match['number']!r} for {name}", "unreadable value")
    return Quantity(float(match["number"].replace(",", ".")), match["comparator"], match["unit"])
