"""The comparisons in the paper on neonatal sepsis: neighbours, logistic regression, and the two fused."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
import pandas as pd

from models.chart.measures import Values
from models.chart.snapshot import Indices
from models.estimators.base import PatientNumbers, Sick
from models.estimators.committee import patient_folds
from models.training import metrics


def fusion(fair: pd.DataFrame) -> pd.DataFrame:
    """From a replay, as in the paper's table 2."""
    sick, patients = fair["sick"].to_numpy() == 1, fair["patient_id"].factorize()[0]
    sub_risks = {member: fair.filter(like=f"sub.{member}.") for member in ("neighbours", "logistic")}
    names = [column.rpartition(".")[2] for column in sub_risks["neighbours"].columns]
    risks = np.array([table.to_numpy().T for table in sub_risks.values()])
    judging = patient_folds(sick, patients, 2, seed=0)[0]
    rows = {"all tests": _fused(np.fmax.reduce(risks, axis=1), sick, patients)}
    if 0 < sick[judging].sum() < sick.sum():
        chosen, _ = best_tests(names, risks[0][:, ~judging], sick[~judging])
        best = np.fmax.reduce(risks[:, [0, *map(names.index, chosen)]], axis=1)
        rows[f"best subset: {', '.join(chosen) or 'none'}"] = _fused(best[:, judging], sick[judging], patients[judging])
    return pd.DataFrame(rows).rename_axis("figure")


def _fused(risks: Values, sick: Sick, patients: PatientNumbers) -> dict[str, float]:
    risks = np.where(np.isnan(risks), sick.mean(), risks)
    both = metrics.wald(risks, sick, patients)
    figures = {}
    for name, risk, p_value in zip(("neighbours", "logistic"), risks, both.p_values, strict=True):
        figures[f"{name}: AUROC"] = metrics.auroc(risk, sick)
        figures[f"{name}: Wald χ²"] = metrics.wald(risk[None], sick, patients).chi_square
        figures[f"{name}: p that it adds nothing"] = float(p_value)
    return figures | {"fused: AUROC": metrics.auroc(both.fitted, sick), "fused: Wald χ²": both.chi_square}


def best_tests(names: Sequence[str], risks: Values, sick: Sick) -> tuple[list[str], float]:
    """Of all subsets of the tests, the one whose worst-wins risk has the largest ROC area, and that area.

    `risks` must come from patients that the sub-models were not fitted on, and that will not judge the choice.
    """
    subsets = [list(chosen) for size in range(len(names)) for chosen in combinations(range(1, len(names)), size)]
    # Ranks commute with the maximum, so one sort serves every subset.
    ranks = np.unique(np.nan_to_num(risks), return_inverse=True)[1].reshape(risks.shape)
    areas = [_area(ranks[[0, *subset]].max(axis=0), sick) for subset in subsets]
    return [names[number] for number in subsets[int(np.argmax(areas))]], float(max(areas))


def _area(ranks: Indices, sick: Sick) -> float:
    well = np.bincount(ranks[~sick], minlength=ranks.max() + 1)
    return float((well.cumsum() - well / 2)[ranks[sick]].mean() / well.sum())
