"""Charts in, explained assessments out: the one path that hooks, rounds and `score` share."""

from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime
from math import isnan

import numpy as np

from models.assessment import HIGH, TIERS, UNKNOWN, Assessment, ModelResult, Value
from models.chart.chart import Chart
from models.chart.measures import BY_INDEX, MEASURES
from models.chart.skips import Skipped
from models.chart.snapshot import WARD_KINDS, Snapshot
from models.chart.unread import as_of
from models.policy.cohorts import Cohort
from models.policy.concerns import concerns, treated_at
from models.policy.tiers import NEEDED_FOR_LOW, Verdict, judge

MOST_FINDINGS = 4
MOST_SKIPPED = 200
_WHEN_NOTHING_STANDS_OUT = (("heart_rate",), ("temperature",), ("systolic_bp", "mean_bp"), ("respiratory_rate",))


def assess(charts: Sequence[Chart], at: datetime, cohorts: Sequence[Cohort], *, live: bool = True) -> list[Assessment]:
    """`live` says that `at` came from a clock, which may run a little behind the record's."""
    if not charts:
        return []
    moment = int(at.timestamp())
    charts = [as_of(chart, moment, live=live) for chart in charts]
    now = Snapshot(charts, [np.array([moment])] * len(charts))
    assessments = [_unjudged(now, row) for row in range(len(now))]
    for verdict in judge(now, cohorts):
        worrying = concerns(now, verdict)
        for row in verdict.members.nonzero()[0].tolist():
            _explain(assessments[row], verdict, now, row)
            assessments[row].critical = assessments[row].tier == "high" and any(
                result.name in ("shock", "infant_shock") for result in assessments[row].models
            )
            assessments[row].concerns = sorted(worrying.get(row, ()))
    return assessments


def _unjudged(now: Snapshot, row: int) -> Assessment:
    chart, unit = now.charts[row], now.ward_kind[row]
    stay = max(
        (s for s in chart.stays if s.start <= now.at[row] <= s.end), key=lambda s: (s.start, s.bed), default=None
    )
    charted = (now.newest[:, row] >= 0).nonzero()[0]
    newest = zip(
        now.readings.take(now.newest[charted, row]).tolist(), now.hours_old[charted, row].tolist(), strict=True
    )
    if now.dead[row]:
        reason = "the patient is recorded as deceased"
    else:
        reason = (
            "; ".join(chart.gaps) or f"the birth date is {'missing' if chart.patient.born is None else 'in the future'}"
        )
    return Assessment(
        patient=chart.patient.id,
        at=datetime.fromtimestamp(now.at[row], UTC),
        tier="unknown",
        reason=reason,
        latest={BY_INDEX[reading[0]].name: _value(reading, hours_old, chart) for reading, hours_old in newest},
        skipped=_rarest_first(chart.skipped)[:MOST_SKIPPED],
        gaps=list(chart.gaps),
        not_offered=list(chart.not_offered),
        treated_at=None if isnan(treated := treated_at(now)[row]) else datetime.fromtimestamp(treated, UTC),
        ward=stay.ward if stay else "",
        bed=stay.bed if stay else "",
        visit=stay.visit if stay else "",
        ward_kind=None if isnan(unit) else WARD_KINDS[int(unit)],
    )


def _explain(assessment: Assessment, verdict: Verdict, now: Snapshot, row: int) -> None:
    tier, contributing = verdict.tier[row], verdict.contributing[row]
    assessment.cohort, assessment.tier = verdict.cohort.name, TIERS[tier]
    assessment.reason = ("; ".join(assessment.gaps) or f"it needs {NEEDED_FOR_LOW}") if tier == UNKNOWN else None
    if not isnan(probability := float(verdict.probability[row])):
        assessment.probability = float(f"{probability:.6g}")
    assessment.missing = [name for name in verdict.cohort.key_measures if isnan(now[name][row])]

    said = zip(verdict.cohort.models, verdict.opinions, verdict.model_tiers[:, row].tolist(), strict=True)
    for index, (model, opinion, model_tier) in enumerate(said):
        value = float(opinion.value[row])
        if model.red_flag and value != 1:
            continue
        if isnan(value):
            assessment.missing += [name for name in model.needs if isnan(now[name][row])]
            continue
        reasons = opinion.reasons(row)
        assessment.missing += [name for name in reasons.asks if name not in assessment.missing and tier != HIGH]
        assessment.models.append(
            ModelResult(
                name=model.name,
                tier=TIERS[model_tier] if model_tier else None,
                value=_plain(float(f"{value:.6g}")),
                version=model.pack.manifest.version if model.pack else None,
                leader=reasons.leader,
                sub_model=reasons.sub_model,
                met=list(reasons.met),
                lacking=list(reasons.lacking),
            )
        )
        if index == contributing and tier != UNKNOWN:
            assessment.contributing_model = model.name
            drivers = _findings(reasons.measures(), assessment, now, row)
            assessment.findings = drivers or _findings(_WHEN_NOTHING_STANDS_OUT, assessment, now, row)


def _findings(groups: Sequence[Sequence[str]], assessment: Assessment, now: Snapshot, row: int) -> list[Value]:
    found: dict[str, Value] = {}
    for group in groups:
        values = [_telling_value(name, now, row) for name in group if name in assessment.latest and name not in found]
        if telling := [value for value in values if value]:
            oddest = max(telling, key=_oddness)
            found[str(oddest.measure)] = oddest
        if len(found) == MOST_FINDINGS:
            break
    return list(found.values())


def _telling_value(name: str, now: Snapshot, row: int) -> Value | None:
    """The newest, or of a yes-or-no measure the newest yes: a sterile culture must not hide a positive one."""
    measure = MEASURES[name]
    reading, hours_old = now.newest[measure.index, row], now.hours_old[measure.index, row]
    if not measure.unit:
        seen = now.history(name)
        if not len(yes := ((seen.row == row) & (seen.value > 0)).nonzero()[0]):
            return None
        reading, hours_old = seen.reading[yes[-1]], seen.hours_ago[yes[-1]]
    value = _value(now.readings[reading].item(), float(hours_old), now.charts[row])
    value.measure = name
    return value


def _oddness(value: Value) -> tuple[bool, float]:
    oddness = MEASURES[str(value.measure)].oddness(value.value)
    return not value.stale, 0 if isnan(oddness) else oddness


def _value(reading: tuple[int, int, int, int, float, int, int, int, int], hours_old: float, chart: Chart) -> Value:
    index, time, _, _, value, source, note, bound, derived = reading
    measure = BY_INDEX[index]
    return Value(
        value=_plain(round(value, measure.decimals)),
        unit=measure.unit,
        time=datetime.fromtimestamp(time, UTC),
        comparator="<" if bound < 0 else ">" if bound else None,
        note=chart.notes[note],
        resource=chart.source(source),
        derived=bool(derived),
        stale=hours_old > measure.shelf_hours,
    )


def _plain(number: float) -> float:
    return int(number) if number.is_integer() else number


def _rarest_first(skipped: Sequence[Skipped]) -> list[Skipped]:
    """So that one reason, a thousand times over, does not crowd out the others."""
    count = Counter(entry.reason for entry in skipped)
    return sorted(set(skipped), key=lambda entry: (count[entry.reason], entry.resource, entry.reason))
