"""Procedures to yes-or-no measures, such as ventilation, for as long as they were performed."""

from collections.abc import Sequence

from fhir_mappings import statuses
from fhir_mappings.draft import Draft
from fhir_mappings.resources import Procedure
from fhir_mappings.times import UnreadableError

PERFORMED = frozenset({"in-progress", "on-hold", "stopped", "completed"})


def read_procedures(draft: Draft, procedures: Sequence[tuple[int, Procedure]]) -> None:
    for source, procedure in procedures:
        if not (meanings := draft.meanings(procedure.code)):
            continue
        measure = meanings[0].measure
        moment, period = procedure.performed_date_time, procedure.performed_period
        running = procedure.status == "in-progress"
        try:
            if procedure.status not in PERFORMED:
                raise statuses.unusable(procedure.status)
            start, end = draft.span(moment, period, running=running)
        except UnreadableError as problem:
            draft.skip(source, problem, measure.name, draft.span_window(source, moment, period, running=running))
            continue
        if not measure.unit:
            draft.add(measure.name, 1, source, start, end)
