"""Charts in, explained assessments out: the one path that hooks, rounds and `score` share."""

from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime
from math import isnan

import numpy as np

from models.assessment import HIGH, TIERS, UNKNOWN, Assessment, ModelResult
from models.chart.chart import Chart, Spell
from models.chart.skips import Skipped
from models.chart.snapshot import WARD_KINDS, Snapshot
from models.chart.unread import as_of
from models.findings import findings, latest, plain
from models.opinion import Reasons
from models.policy.cohorts import Cohort, Model
from models.policy.concerns import concerns, treated_at
from models.policy.tiers import NEEDED_FOR_LOW, Verdict, judge

MOST_SKIPPED = 200


def assess(charts: Sequence[Chart], at: datetime, cohorts: Sequence[Cohort], *, live: bool = True) -> list[Assessment]:
    """`live` says that `at` came from a clock, which may run a little behind the record's."""
    if not charts:
        return []
    moment = int(at.timestamp())
    charts = [as_of(chart, moment, live=live) for chart in charts]
    snapshot = Snapshot(charts, [np.array([moment])] * len(charts))  # so row and chart have the same number
    policy = cohorts[0].policy if cohorts else ""
    assessments = [_unjudged(snapshot, row, policy) for row in range(len(snapshot))]
    for verdict in judge(snapshot, cohorts):
        concerns_by_row = concerns(snapshot, verdict)
        for row in verdict.members.nonzero()[0].tolist():
            assessment = assessments[row]
            _add_tier(assessment, verdict, row)
            _add_models(assessment, verdict, snapshot, row)
            assessment.concerns = sorted(concerns_by_row.get(row, ()))
    return assessments


def _unjudged(snapshot: Snapshot, row: int, policy: str) -> Assessment:
    """What can be said without any model. It is all there is for a patient whom no cohort takes."""
    chart, moment = snapshot.charts[row], int(snapshot.at[row])
    spell = _current_spell(chart, moment)
    ward_kind, treated = snapshot.ward_kind[row], treated_at(snapshot)[row]
    return Assessment(
        patient=chart.patient.id,
        at=datetime.fromtimestamp(moment, UTC),
        tier="unknown",
        reason=_why_in_no_cohort(chart, dead=snapshot.dead[row]),
        policy=policy,
        latest=latest(snapshot, row),
        skipped=_rarest_first(chart.skipped)[:MOST_SKIPPED],
        gaps=list(chart.gaps),
        not_offered=list(chart.not_offered),
        treated_at=None if isnan(treated) else datetime.fromtimestamp(treated, UTC),
        ward=spell.ward if spell else "",
        bed=spell.bed if spell else "",
        stay=spell.stay if spell else "",
        ward_kind=None if isnan(ward_kind) else WARD_KINDS[int(ward_kind)],
    )


def _current_spell(chart: Chart, moment: int) -> Spell | None:
    """Where stays overlap, the one that began last."""
    current = [spell for spell in chart.spells if spell.start <= moment <= spell.end]
    return max(current, key=lambda spell: (spell.start, spell.bed), default=None)


def _why_in_no_cohort(chart: Chart, *, dead: bool) -> str:
    if dead:
        return "the patient is recorded as deceased"
    if chart.gaps:
        return "; ".join(chart.gaps)
    if chart.patient.born is None:
        return "the birth date is missing"
    return "the birth date is in the future"


def _add_tier(assessment: Assessment, verdict: Verdict, row: int) -> None:
    assessment.cohort = verdict.cohort.name
    assessment.tier = TIERS[verdict.tier[row]]
    if assessment.tier != "unknown":
        assessment.reason = None
    elif assessment.gaps:
        assessment.reason = "; ".join(assessment.gaps)
    else:
        assessment.reason = f"it needs {NEEDED_FOR_LOW}"
    if not isnan(verdict.probability[row]):
        assessment.probability = _to_six_figures(verdict.probability[row])


def _add_models(assessment: Assessment, verdict: Verdict, snapshot: Snapshot, row: int) -> None:
    """What each model said, what they lack, and the findings of the contributing one."""
    cohort = verdict.cohort
    contributing = None if assessment.tier == "unknown" else cohort.models[verdict.contributing[row]]
    missing = _without_value(cohort.key_measures, snapshot, row)
    model_tiers = verdict.model_tiers[:, row].tolist()
    for model, opinion, model_tier in zip(cohort.models, verdict.opinions, model_tiers, strict=True):
        value = float(opinion.value[row])
        if model.red_flag and value != 1:
            continue
        if isnan(value):
            missing += _without_value(model.needs, snapshot, row)
            continue
        reasons = opinion.reasons(row)
        assessment.models.append(_result(model, model_tier, value, reasons))
        if assessment.tier != "high":  # at high, no further value could raise the tier
            missing += [measure for measure in reasons.asks if measure not in missing]
        if model.critical and model_tier == HIGH:
            assessment.critical = True
        if model is contributing:
            assessment.contributing_model = model.name
            assessment.findings = findings(reasons.measures(), snapshot, row)
    assessment.missing = missing


def _result(model: Model, tier: int, value: float, reasons: Reasons) -> ModelResult:
    return ModelResult(
        name=model.name,
        tier=None if tier == UNKNOWN else TIERS[tier],
        value=plain(_to_six_figures(value)),
        version=model.pack.manifest.version if model.pack else None,
        leader=reasons.leader,
        sub_model=reasons.sub_model,
        met=list(reasons.met),
        lacking=list(reasons.lacking),
    )


def _without_value(measures: Sequence[str], snapshot: Snapshot, row: int) -> list[str]:
    return [measure for measure in measures if isnan(snapshot[measure][row])]


def _to_six_figures(number: float) -> float:
    return float(f"{number:.6g}")


def _rarest_first(skipped: Sequence[Skipped]) -> list[Skipped]:
    """So that one reason, a thousand times over, does not crowd out the others."""
    count = Counter(entry.reason for entry in skipped)
    return sorted(set(skipped), key=lambda entry: (count[entry.reason], entry.resource, entry.reason))
