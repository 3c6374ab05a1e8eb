"""Observations to readings: panels and components, every coding, and every kind of time."""

import re
from collections.abc import Callable, Sequence
from functools import cache, partial

import msgspec

from fhir_mappings import cultures, statuses, values, waveforms
from fhir_mappings.draft import Draft
from fhir_mappings.resources import Component, Concept, Observation, Quantity
from fhir_mappings.times import UnreadableError, instant
from fhir_mappings.units import NO_UNIT
from fhir_mappings.vocabulary import LOINC, OWN, Meaning, to_measure
from models.chart.measures import BY_INDEX, INDEX
from models.chart.readings import STILL_RUNNING, Reading
from models.chart.skips import SkipKind, UnreadValue, Window

KEPT = frozenset({"preliminary", "final", "amended", "corrected"})

_BOUNDS = {"<": -1, "<=": 0, "≤": 0, ">=": 0, "≥": 0, ">": 1}
_SPO2, _SAO2 = INDEX["spo2"], INDEX["sao2"]
# Charted as 0.4 or as 40 whatever the unit says. No plausible percentage is 1 or less, so this is no guess.
_FRACTION_OR_PERCENT = frozenset({INDEX["fio2"], INDEX["haematocrit"]})
# A D-dimer unit is half the mass of a fibrinogen-equivalent unit.
_FEU_PER_UNIT = {"FEU": 1, "DDU": 2}
_ARTERIAL_SATURATION = "2708-6"
_ANY_VITAL_SIGN = "8716-3"  # Epic adds this LOINC code to every vital sign
_NO_NOTE, _NOT_DERIVED = 0, False
_HIDE_NOTHING: frozenset[SkipKind] = frozenset({"unknown code", "no value"})

Part = Observation | Component
# In half the time that Reading(...) takes.
_as_reading: Callable[[tuple[float, ...]], Reading] = partial(tuple.__new__, Reading)


class _Plan(msgspec.Struct, frozen=True):
    """How the values of one code and unit become readings."""

    measure: int
    zero: float = 0
    """Taken off before the factor is applied."""
    factor: float = 1
    may_be_blood_gas: bool = False


def read_observations(draft: Draft, observations: Sequence[tuple[int, Observation]]) -> None:
    _Reader(draft).read(observations)


class _Reader:
    def __init__(self, draft: Draft) -> None:
        self._draft = draft
        self._cultures = cultures.Cultures(draft)
        self._plans: dict[tuple[Concept, str | None, str | None], _Plan] = {}
        self._is_laboratory = cache(partial(_is_laboratory, draft))

    def read(self, observations: Sequence[tuple[int, Observation]]) -> None:
        """The loop runs for every Observation of every hook, so what a code and unit mean is worked out only once."""
        draft, plans = self._draft, self._plans
        seconds, add = draft.seconds, draft.rows.append
        untimed: list[tuple[Reading, Window]] = []
        for source, observation in observations:
            effective = observation.effective_date_time or effective_time(draft, observation)
            parts: tuple[Part, ...] = observation.parts() if observation.component else (observation,)
            for part in parts:
                try:
                    quantity, plan = part.value_quantity, None
                    if quantity is not None and type(quantity.value) is float:
                        plan = plans.get((part.code, quantity.code, quantity.unit))
                    if quantity is None or plan is None:
                        if not (planned := self._plan_for(source, observation, part, effective)):
                            continue
                        quantity, plan = planned
                    if observation.status not in KEPT:
                        raise statuses.unusable(observation.status)
                    if effective is None:
                        raise _no_time()
                    time = seconds(effective)
                    known = max(time, seconds(observation.issued)) if observation.issued else time
                    measure = plan.measure
                    value = (quantity.value - plan.zero) * plan.factor  # type: ignore[operator]  # a float by now
                    if measure in _FRACTION_OR_PERCENT and value <= 1:
                        value *= 100
                    elif plan.may_be_blood_gas and self._is_laboratory(source):
                        measure = _SAO2
                    bound = _bound(quantity.comparator) if quantity.comparator else 0
                    add(_as_reading((measure, time, time, known, value, source, _NO_NOTE, bound, _NOT_DERIVED)))
                    if "T" not in effective:
                        untimed.append((draft.rows[-1], window_of(draft, source, "", effective, observation.issued)))
                except UnreadableError as problem:
                    self._skip(source, observation, part, effective, problem)
        if untimed:
            _doubt_the_order(draft, untimed)

    def _plan_for(
        self, source: int, observation: Observation, part: Part, effective: str | None
    ) -> tuple[Quantity, _Plan] | None:
        """The value as a number, and how to convert it. None where there is nothing more to read."""
        draft = self._draft
        meanings = draft.meanings(part.code)
        if meanings is None:
            return _of_unknown_code(draft, part)
        if not meanings:  # the site file says to ignore it
            return None
        measure = meanings[0].measure
        if measure.name in cultures.MEASURES:
            # A culture that is only registered has been drawn, which is a fact in itself.
            drawn = self._time(observation, effective, KEPT | {"registered"})
            self._cultures.read(source, observation, measure, drawn, values.worded(part))
            return None
        if measure.name == waveforms.MEASURE and not any(coding.system == OWN for coding in part.code.coding):
            time = self._time(observation, effective, KEPT)
            waveforms.read_intervals(draft, source, observation, part.value_sampled_data, time)
            return None
        if part is observation and observation.component and not (part.value_quantity or part.value_integer):
            return None  # the values are in its components
        quantity = values.as_number(draft, part, measure)
        plan = _conversion(draft, part.code, quantity, meanings)
        if quantity is part.value_quantity:
            self._plans[part.code, quantity.code, quantity.unit] = plan
        return quantity, plan

    def _time(self, observation: Observation, effective: str | None, usable: frozenset[str]) -> int:
        if observation.status not in usable:
            raise statuses.unusable(observation.status)
        if effective is None:
            raise _no_time()
        return self._draft.seconds(effective)

    def _skip(
        self, source: int, observation: Observation, part: Part, effective: str | None, problem: UnreadableError
    ) -> None:
        measure = "" if problem.kind == "unknown code" else measure_of(self._draft, part.code)
        only_ordered = observation.status == "registered" and not part.value_quantity
        stands = observation.status not in statuses.WITHDRAWN and not only_ordered
        holds_a_value = stands and problem.kind not in _HIDE_NOTHING and not part.data_absent_reason
        if measure == "spo2" and _may_be_blood_gas(part.code) and self._is_laboratory(source):
            measure = "sao2"
        elif measure == cultures.BLOOD_RESULT and not self._cultures.has_result(source, observation, part):
            measure, holds_a_value = cultures.BLOOD_DRAWN, False
        when = window_of(self._draft, source, measure, effective, observation.issued)
        self._draft.skip(source, problem, measure, when, hides=[measure] if holds_a_value else [])


def _doubt_the_order(draft: Draft, untimed: Sequence[tuple[Reading, Window]]) -> None:
    """A value with only a day stands at the start of it, and so is hidden by one of that day that may be older."""
    newest: dict[int, int] = {}
    for reading in draft.rows:
        newest[reading.measure] = max(reading.time, newest.get(reading.measure, reading.time))
    for reading, when in untimed:
        measure = BY_INDEX[reading.measure]
        if newest[reading.measure] > reading.time and measure.oddness(reading.value) > 0:
            draft.unread.append(UnreadValue((measure.name,), "time", when))


def measure_of(draft: Draft, code: Concept) -> str:
    """The likeliest, or empty if the code is unknown or ignored. Of a blood culture, its result."""
    meanings = draft.meanings(code)
    name = meanings[0].measure.name if meanings else ""
    return cultures.BLOOD_RESULT if name == cultures.BLOOD_DRAWN else name


def effective_time(draft: Draft, observation: Observation) -> str | None:
    """Of the times that it states, the one at which its value holds."""
    if observation.effective_date_time:
        return observation.effective_date_time
    timing, issued = observation.effective_timing, observation.issued
    if timing and timing.event:
        return max(timing.event, key=lambda event: draft.window(event).latest)
    period = observation.effective_period or (timing.repeat.bounds_period if timing else None)
    if period and period.end:
        # A period's value is whole at its end, unless it was reported before then: that period is one of validity.
        reported_within = issued and draft.window(issued).earliest < draft.window(period.end).earliest
        if not reported_within:
            return period.end
    if stated := observation.effective_instant or (period.start if period else None) or issued:
        return stated
    if draft.born is not None and measure_of(draft, observation.code) in ("birth_weight", "gestation"):
        return instant(draft.born)
    return None


def window_of(draft: Draft, source: int, measure: str, effective: str | None, issued: str | None) -> Window:
    """For an Observation that is skipped: see `UnreadValue.when`."""
    taken = draft.window(effective)
    if not issued:
        return taken.no_later_than(draft.stored(source))
    reported = draft.window(issued)
    if measure == cultures.BLOOD_RESULT and reported.latest != STILL_RUNNING:
        taken = reported  # a culture's result dates from its report
    taken = taken.no_later_than(min(reported.latest, draft.stored(source)))
    return Window(max(taken.earliest, reported.earliest), taken.latest)


def has_category(observation: Observation, code: str) -> bool:
    return any(coding.code == code for category in observation.category for coding in category.coding)


def _may_be_blood_gas(code: Concept) -> bool:
    """One code is pulse oximetry among vital signs, and an arterial sample among laboratory results."""
    return [coding.code for coding in code.coding if coding.system == LOINC] == [_ARTERIAL_SATURATION]


def _is_laboratory(draft: Draft, source: int) -> bool:
    observation = draft.resources[source]
    return isinstance(observation, Observation) and has_category(observation, "laboratory")


def _of_unknown_code(draft: Draft, part: Part) -> tuple[Quantity, _Plan] | None:
    """A general code, such as "symptom", may have a finding for its value. With no value it only heads a panel."""
    if part.value_codeable_concept and (findings := draft.meanings(part.value_codeable_concept)):
        finding = findings[0].measure
        if not finding.unit and finding.name not in cultures.MEASURES:
            return Quantity(1.0), _Plan(finding.index)
    if not (part.value_quantity or values.worded(part) or part.value_integer is not None):
        return None
    loinc = [coding for coding in part.code.coding if coding.system == LOINC and coding.code != _ANY_VITAL_SIGN]
    telling = loinc or [coding for coding in part.code.coding if coding.code]
    if not telling:
        raise UnreadableError("no code", "unknown code")
    sent = f"{telling[0].system}|{telling[0].code}"[:200]
    raise UnreadableError(f"unknown code {sent}"[:200], "unknown code", sent)


def _conversion(draft: Draft, code: Concept, quantity: Quantity, meanings: Sequence[Meaning]) -> _Plan:
    """To the first of the measures that the unit fits."""
    unit = draft.vocabulary.unit(quantity.code, quantity.unit)
    for measure, scale, site_unit in meanings:
        convert = to_measure(measure.name, site_unit if site_unit and unit == NO_UNIT else unit)
        if convert is None:
            continue
        # UCUM ignores the braces that tell the two kinds of D-dimer unit apart.
        if measure.name == "d_dimer" and (stated := re.search("FEU|DDU", f"{quantity.code}{quantity.unit}".upper())):
            scale = _FEU_PER_UNIT[stated[0]]
        may_be_blood_gas = measure.index == _SPO2 and _may_be_blood_gas(code)
        return _Plan(measure.index, convert.zero, convert.factor * scale, may_be_blood_gas)
    name = meanings[0].measure.name
    if sent := (quantity.code or quantity.unit or "")[:80]:
        raise UnreadableError(f"unknown unit '{sent}' for {name}", "unknown unit", sent)
    raise UnreadableError(f"no unit for {name}", "no unit")


def _bound(comparator: str) -> int:
    if comparator not in _BOUNDS:
        raise UnreadableError(f"unknown comparator {comparator[:10]!r}", "unreadable value")
    return _BOUNDS[comparator]


def _no_time() -> UnreadableError:
    return UnreadableError("no time", "time")
