"""Observations to readings: panels and components, every coding, every kind of value and time."""

import re
from collections.abc import Sequence
from math import isfinite

from fhir_mappings import cultures, waveforms
from fhir_mappings.draft import Draft
from fhir_mappings.resources import Component, Concept, Observation, Quantity
from fhir_mappings.times import UnreadableError, instant
from fhir_mappings.units import NO_UNIT
from fhir_mappings.vocabulary import LOINC, OWN, SNOMED, Meaning, to_measure
from models import organisms
from models.chart.measures import HOUR, INDEX

KEPT = frozenset({"preliminary", "final", "amended", "corrected"})
UNKNOWN_CODE, UNKNOWN_UNIT = "unknown code", "unknown unit"

_BOUNDS = {None: 0, "<": -1, "<=": 0, "≤": 0, ">=": 0, "≥": 0, ">": 1}
_NUMBER = re.compile(r"\s*(<=|>=|[<>≤≥])?\s*([-+]?(?:\d+(?:[.,]\d+)?|\.\d+))(?![.,]?\d)\s*(.*?)\s*", re.DOTALL)
_POUNDS_AND_OUNCES = re.compile(r"(\d+) ?lbs? ?(\d+(?:\.\d+)?) ?oz")
_WEEKS_AND_DAYS = re.compile(r"(\d\d) ?(?:w[a-z]*,? ?|\+ ?)([0-6]) ?(?:d[a-z]*|/7)?")
_SPO2, _SAO2 = INDEX["spo2"], INDEX["sao2"]
# Charted as 0.4 or as 40 whatever the unit says. No plausible percentage is 1 or less, so this is no guess.
_FRACTION_OR_PERCENT = frozenset({INDEX["fio2"], INDEX["haematocrit"]})
_FEU_PER_UNIT = {"FEU": 1, "DDU": 2}

Plan = tuple[int, float, float]
"""A measure's index, the zero to take off a value, and the factor to apply."""


def read_observations(draft: Draft, observations: Sequence[tuple[int, Observation]]) -> None:
    """The loop runs for every Observation of every hook, so what a code and unit mean is worked out only once."""
    plans: dict[tuple[Concept, str | None, str | None], Plan] = {}
    seconds, add = draft.seconds, draft.rows.append
    for source, observation in observations:
        for part in observation.parts():
            try:
                quantity = part.value_quantity
                plan = quantity and plans.get((part.code, quantity.code, quantity.unit))
                if not plan or quantity is None or type(quantity.value) is not float:
                    if not (found := _first_of_its_kind(draft, source, observation, part)):
                        continue
                    quantity, plan = found
                    if quantity is part.value_quantity:
                        plans[part.code, quantity.code, quantity.unit] = plan
                if observation.status not in KEPT:
                    raise UnreadableError(_status(observation))
                time = seconds(observation.effective_date_time or _effective(draft, observation))
                known = max(time, seconds(observation.issued)) if observation.issued else time
                measure, zero, factor = plan
                value = (quantity.value - zero) * factor  # type: ignore[operator]
                if measure in _FRACTION_OR_PERCENT and value <= 1:
                    value *= 100
                elif measure == _SPO2 and _is_blood_gas(observation, part):
                    measure = _SAO2
                bound = _bound(quantity.comparator) if quantity.comparator else 0
                add((measure, time, time, known, value, source, 0, bound, 0))
            except UnreadableError as reason:
                draft.skip(source, str(reason))


def _first_of_its_kind(
    draft: Draft, source: int, observation: Observation, part: Observation | Component
) -> tuple[Quantity, Plan] | None:
    """The value as a number, and how to convert it. None where there is nothing more to read."""
    meanings = draft.vocabulary.meanings(part.code)
    if meanings is None and part.value_codeable_concept:  # a general code, such as "symptom", whose value is a finding
        named = draft.vocabulary.meanings(part.value_codeable_concept)
        if named and not named[0].measure.unit and named[0].measure.name not in cultures.MEASURES:
            return Quantity(1.0), (named[0].measure.index, 0, 1)
    if meanings is None:
        if part.value_quantity or _worded(part) or part.value_integer is not None:
            coding = next((c for c in part.code.coding if c.system == LOINC and c.code != "8716-3"), None)
            coding = coding or next((c for c in part.code.coding if c.code), None)
            raise UnreadableError(f"{UNKNOWN_CODE} {coding.system}|{coding.code}"[:200] if coding else "no code")
        return None
    if not meanings:
        return None
    if meanings[0].measure.name in cultures.MEASURES:
        if observation.status not in (*KEPT, "registered"):
            raise UnreadableError(_status(observation))
        time = draft.seconds(observation.effective_date_time or _effective(draft, observation))
        cultures.read_culture(draft, source, observation, meanings[0].measure, time, _worded(part))
        return None
    if meanings[0].measure.name == waveforms.MEASURE and not any(coding.system == OWN for coding in part.code.coding):
        if observation.status not in KEPT:
            raise UnreadableError(_status(observation))
        time = draft.seconds(observation.effective_date_time or _effective(draft, observation))
        waveforms.read_intervals(draft, source, observation, part.value_sampled_data, time)
        return None
    if part is observation and observation.component and not (part.value_quantity or part.value_integer):
        return None  # the values are in its components
    quantity = _as_number(draft, part, meanings[0])
    return quantity, _plan(draft, quantity, meanings)


def _plan(draft: Draft, quantity: Quantity, meanings: Sequence[Meaning]) -> Plan:
    unit = draft.vocabulary.unit(quantity.code, quantity.unit)
    for measure, scale, site_unit in meanings:
        if convert := to_measure(measure.name, site_unit if unit == NO_UNIT and site_unit else unit):
            if measure.name == "d_dimer" and (
                stated := re.search("FEU|DDU", f"{quantity.code}{quantity.unit}".upper())
            ):
                scale = _FEU_PER_UNIT[stated[0]]  # UCUM ignores the braces that tell these two apart
            return measure.index, convert.zero, convert.factor * scale
    name, sent = meanings[0].measure.name, quantity.code or quantity.unit
    raise UnreadableError(f"{UNKNOWN_UNIT} '{sent[:80]}' for {name}" if sent else f"no unit for {name}")


def _as_number(draft: Draft, part: Observation | Component, meaning: Meaning) -> Quantity:
    name, quantity, worded = meaning.measure.name, part.value_quantity, _worded(part)
    if quantity and isinstance(quantity.value, float):
        return quantity
    if quantity and isinstance(quantity.value, str):
        typed = _typed(quantity.value, name)
        return Quantity(
            typed.value, quantity.comparator or typed.comparator, quantity.unit or typed.unit, quantity.code
        )
    if part.value_integer is not None or part.value_boolean is not None:
        number = int(part.value_integer or part.value_boolean or 0)
        return Quantity(float(max(min(number, 2**53), -(2**53))))
    if worded:
        answer = draft.vocabulary.answer(meaning.measure, worded)
        if answer is None and name == "maternal_gbs":
            answer = organisms.grew(worded.words()[:500])
        return _typed(worded.words(), name) if answer is None else Quantity(answer, code=meaning.measure.unit)
    if ratio := part.value_ratio:
        over, under = ratio.numerator, ratio.denominator
        if isinstance(over.value, float) and isinstance(under.value, float) and under.value:
            units = "/".join(filter(None, (over.code or over.unit, under.code or under.unit)))
            return Quantity(over.value / under.value, over.comparator, units)
    if part.value_date_time and name == "rupture_hours" and draft.born is not None:
        return Quantity((draft.born - draft.seconds(part.value_date_time)) / HOUR, code="h")
    if not meaning.measure.unit and not part.data_absent_reason and part.code.coding[-1].system == SNOMED:
        return Quantity(1.0)  # the code of a finding asserts it
    if part.value_range or part.value_sampled_data:
        raise UnreadableError(f"{'a range' if part.value_range else 'a waveform'} is no single value for {name}")
    raise UnreadableError(f"no value for {name}")


def _typed(text: str, name: str) -> Quantity:
    """A number as someone typed it, such as `<5 mg/L`, `38,5` or `7 lb 4 oz`."""
    if weeks := _WEEKS_AND_DAYS.fullmatch(text[:100].strip().lower()):
        return Quantity(int(weeks[1]) + int(weeks[2]) / 7, code="wk")
    if pounds := _POUNDS_AND_OUNCES.fullmatch(text[:100].strip()):
        return Quantity(float(pounds[1]) + float(pounds[2]) / 16, code="[lb_av]")
    match = _NUMBER.fullmatch(text[:100])
    if not match or not isfinite(value := float(match[2].replace(",", "."))):
        raise UnreadableError(f"unreadable value {text[:40]!r} for {name}")
    if re.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}", match[2]):
        raise UnreadableError(f"ambiguous comma in {match[2]!r} for {name}")
    return Quantity(value, match[1], match[3])


def _worded(part: Observation | Component) -> Concept | None:
    return part.value_codeable_concept or (Concept(text=part.value_string) if part.value_string else None)


def _effective(draft: Draft, observation: Observation) -> str:
    timing, issued = observation.effective_timing, observation.issued
    period = observation.effective_period or (timing and timing.repeat.bounds_period)
    if timing and timing.event:
        return max(timing.event, key=draft.seconds)
    # A period's value is whole at its end, unless it was reported before then: that period is one of validity.
    if period and period.end and not (issued and draft.seconds(issued) < draft.seconds(period.end)):
        return period.end
    if time := observation.effective_instant or (period and period.start) or issued:
        return time
    meanings = draft.vocabulary.meanings(observation.code)
    if draft.born is not None and meanings and meanings[0].measure.name in ("birth_weight", "gestation"):
        return instant(draft.born)
    raise UnreadableError("no time")


def _is_blood_gas(observation: Observation, part: Observation | Component) -> bool:
    """2708-6 is pulse oximetry among vital signs, and an arterial sample among laboratory results."""
    for category in observation.category:
        for coding in category.coding:
            if coding.code == "laboratory":
                return [coding.code for coding in part.code.coding if coding.system == LOINC] == ["2708-6"]
    return False


def _bound(comparator: str) -> int:
    if comparator not in _BOUNDS:
        raise UnreadableError(f"unknown comparator {comparator[:10]!r}")
    return _BOUNDS[comparator]


def _status(observation: Observation) -> str:
    return f"status is {observation.status[:40] or 'missing'}"
