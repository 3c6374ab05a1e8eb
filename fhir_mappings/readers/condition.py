"""Conditions to yes-or-no measures. One counts from when it was noted, for its shelf life: lists are seldom tidied."""

from collections.abc import Sequence

from fhir_mappings import statuses
from fhir_mappings.draft import Draft
from fhir_mappings.resources import Condition
from fhir_mappings.times import UnreadableError

_OVER = frozenset({"resolved", "inactive", "remission"})


def read_conditions(draft: Draft, conditions: Sequence[tuple[int, Condition]]) -> None:
    for source, condition in conditions:
        if not (meanings := draft.meanings(condition.code)):
            continue
        measure = meanings[0].measure
        noted = condition.abatement_date_time or condition.recorded_date or condition.onset_date_time
        try:
            present = _is_present(condition)
            time, _ = draft.span(noted, None, running=False)
        except UnreadableError as problem:
            draft.skip(source, problem, measure.name, draft.span_window(source, noted, None, running=False))
            continue
        if not measure.unit:
            draft.add(measure.name, 1 if present else 0, source, time)


def _is_present(condition: Condition) -> bool:
    verification = {coding.code for coding in condition.verification_status.coding}
    if "entered-in-error" in verification:
        raise statuses.unusable("entered-in-error")
    if "refuted" in verification or condition.abatement_date_time:
        return False
    return not any(coding.code in _OVER for coding in condition.clinical_status.coding)
