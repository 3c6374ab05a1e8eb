"""Replays history, moment by moment, through the very models and tiers that serve."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from models.assessment import TIERS
from models.chart.snapshot import Snapshot
from models.policy.cohorts import Cohort
from models.policy.concerns import concerns, treated_at
from models.policy.tiers import Verdict, judge
from models.training.cases import Case, snapshots

Array = np.typing.NDArray[Any]


def replay(cases: Iterable[Case], cohorts: Sequence[Cohort], name: str) -> pd.DataFrame:
    """A row for each moment. `probability` is that of the fitted model `name`, and `value.*` each model's value."""
    frames = []
    for batch, snapshot in snapshots(cases):
        columns = _facts(batch, snapshot) | {
            "tier": np.zeros(len(snapshot), int),
            "probability": np.full(len(snapshot), np.nan),
        }
        for verdict in judge(snapshot, cohorts):
            for column, values in _said(verdict, snapshot, name).items():
                blank: Any = None if values.dtype == object else np.nan
                columns[column] = np.where(verdict.members, values, columns.get(column, blank))
        frames.append(pd.DataFrame(columns))
    table = pd.concat(frames, ignore_index=True)
    return table.assign(tier=pd.Categorical.from_codes(table["tier"].to_numpy(int), pd.Index(TIERS)))


def _facts(batch: Sequence[Case], snapshot: Snapshot) -> dict[str, Array]:
    return {
        "patient_id": np.array([case.chart.patient.id for case in batch], object)[snapshot.chart],
        "hour": np.concatenate([case.hours for case in batch]),
        "at": snapshot.at,
        "sick": np.concatenate([case.sick for case in batch]),
        "fair": np.concatenate([case.fair for case in batch]),
        "onset": np.array([case.onset for case in batch], float)[snapshot.chart],
        "site": np.array([case.site for case in batch], object)[snapshot.chart],
        "age": snapshot.age_years,
        "male": snapshot.male,
        "lactate": snapshot["lactate"],
        "treated_at": treated_at(snapshot),
    }


def _said(verdict: Verdict, snapshot: Snapshot, name: str) -> dict[str, Array]:
    models = verdict.cohort.models
    names = np.array([model.name for model in models], object)
    worrying = np.full(len(snapshot), frozenset(), object)
    for row, found in concerns(snapshot, verdict).items():
        worrying[row] = frozenset(found)
    said = {
        "tier": verdict.tier,
        "contributing_model": np.where(verdict.tier > 0, names[verdict.contributing], ""),
        "rule_tier": verdict.model_tiers[names != name].max(axis=0),
        "concerns": worrying,
    }
    said |= {f"value.{model.name}": opinion.value for model, opinion in zip(models, verdict.opinions, strict=True)}
    for fitted in (model.fitted for model in models if model.fitted and model.name == name):
        prediction, committee = fitted.predict(snapshot), fitted.committee
        said["probability"] = prediction.risk
        for member, risk in zip(committee.names_, prediction.member_risks, strict=True):
            said[f"value.{member}"] = risk
        for member, risks in prediction.votes.sub_risks.items():
            for sub_model, risk in zip(committee.sub_model_names(member), risks, strict=True):
                said[f"sub.{member}.{sub_model}"] = risk
    return said
